"""People's labels, and the evidence that all labels give together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sc_core.data.verdicts import Verdict
from sc_core.evaluation.cases import Case
from sc_core.repair.evidence import Evidence, Observation
from sc_core.repair.policy import GUESSING, RULES
from sc_core.repair.trust import kind_of, shared_words


@dataclass(frozen=True)
class Label:
    """What a person said of one text, on the review page."""

    #: That of the row.
    id: str
    text: str
    right: bool
    #: The text as it should have been.
    rewrite: str | None = None
    #: For a text from the gateway's log, which no case holds: the checkpoint that was served, the
    #: step that wrote the text, the feedback that this step was given, and a digest of the prompt.
    iteration: int | None = None
    step: str | None = None
    feedback: str | None = None
    asks: str | None = None

    def as_verdicts(self) -> list[Verdict]:
        verdicts = [Verdict(self.id, "accept" if self.right else "reject", self.text)]
        return verdicts + ([Verdict(self.id, "accept", self.rewrite)] if self.rewrite else [])


def apply_verdicts(cases: Sequence[Case], verdicts: Iterable[Verdict]) -> None:
    """The latest verdict on a text stands, whichever step wrote it."""
    by_id: dict[str, list[Case]] = {}
    for case in cases:
        by_id.setdefault(case.id, []).append(case)
    for verdict in verdicts:
        for case in by_id.get(verdict.id, ()):
            said = {verdict.text or case.logged_text: verdict.verdict != "reject"}
            if verdict.verdict == "replace":
                said = {case.logged_text: False} | said
            for answer in case.answers.values():
                answer.verdict = said.get(answer.text, answer.verdict)


def observe(
    cases: Sequence[Case], iteration: int, labels: Sequence[Label] = ()
) -> tuple[Evidence, list[Case | None]]:
    """The evidence for a checkpoint, and the case behind each of its observations.

    What it repaired in production it had not learned from either, so those `labels` count too.
    """
    words = shared_words((case.asks, case.feedback) for case in cases)
    prompts: dict[str, int] = {}
    judged: list[tuple[Observation, Case | None]] = []
    served: list[tuple[Observation, Case | None]] = []
    others: list[tuple[Observation, Case | None]] = []
    for case in sorted(cases, key=lambda case: case.order):
        passing = [step for step in GUESSING if step in case.answers and case.answers[step].passes]
        for step in passing:
            answer = case.answers[step]
            observation = Observation(
                step=step,
                kind=kind_of(case.feedback, words),
                prompt=prompts.setdefault(case.asks, len(prompts)),
                right=answer.right,
                is_automatic=answer.judged is not None,
                has_rule=RULES in passing,
            )
            (judged if observation.is_automatic else others).append((observation, case))
    held = {(case.id, answer.text) for case in cases for answer in case.answers.values()}
    for label in labels:
        is_own = label.step == RULES or label.iteration == iteration
        if label.step in GUESSING and is_own and (label.id, label.text) not in held:
            number = prompts.setdefault(label.asks or label.id, len(prompts))
            kind = kind_of(label.feedback, words)
            observation = Observation(label.step, kind, number, label.right, is_from_traffic=True)
            served.append((observation, None))
    every = judged + served + others
    return Evidence(words, [each for each, _ in every]), [case for _, case in every]
