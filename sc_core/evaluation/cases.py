"""Held-out drafts, with what each step alone made of them.

Any policy's answer, under any `min_right`, follows from these with no further call. So a new label
changes what is delivered and promoted without retraining.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from sc_core.base.digests import digest
from sc_core.data.records import prompt_text
from sc_core.data.verdicts import delivered_text
from sc_core.problems.survey import retries
from sc_core.repair.candidates import DRAFT, Candidate, Costs, Trajectory, tally
from sc_core.repair.drafts import check
from sc_core.repair.loop import repair
from sc_core.repair.policy import CORRECT, EXACT, GUESSING, RETRIES, RULES, Policy, all_steps
from sc_core.repair.tools import Tools
from sc_core.repair.trust import Trust

#: All of a policy's retries, or all that the log recorded, as one step.
RETRY = "retry"
STEPS = (EXACT, RULES, CORRECT, RETRY)


@dataclass
class Answer:
    text: str
    value: float | None
    #: Whether the application would take it for a good answer.
    passes: bool
    #: The generator calls that it took.
    calls: int = 0
    #: By `evaluation.right`, and by a person, who outranks it.
    judged: bool | None = None
    verdict: bool | None = None

    @property
    def right(self) -> bool | None:
        """None if it has no label."""
        return self.judged if self.verdict is None else self.verdict


@dataclass
class Case:
    prompt_id: str
    sample: int
    #: The row's own id, which verdicts name.
    id: str
    prompt: str
    #: Equal for the drafts of one prompt.
    asks: str
    #: By step, with the draft under `draft`. A step that changed nothing has none, but for a
    #: retry, which is there whenever it is known.
    answers: dict[str, Answer]
    #: The feedback that rules and the corrector were given, after the exact repairs.
    feedback: str | None = None
    #: Why the corrector left the draft alone, as a key of `reasons.REASONS`.
    declined: str | None = None
    #: The text that a verdict with no text is about.
    logged_text: str | None = None
    #: The iteration in which its row joined the run.
    arrival: int = 0
    #: Whether it is a training draft, repaired by a corrector that learned from the other half.
    is_cross_fitted: bool = False

    @property
    def draft(self) -> Answer:
        return self.answers[DRAFT]

    @property
    def key(self) -> tuple[str, int]:
        return self.prompt_id, self.sample

    @property
    def order(self) -> tuple[int, bool, str]:
        """The order for labelling. It is blind to the repair, and later rows go to its end."""
        return self.arrival, self.is_cross_fitted, digest(self.prompt_id, self.sample)


@dataclass(frozen=True)
class Result:
    """What a whole policy gives for one case."""

    by: str
    answer: Answer
    calls: int

    @property
    def state(self) -> str:
        if not self.answer.passes:
            return "failing"
        return {True: "right", False: "wrong", None: "unlabelled"}[self.answer.right]


@dataclass
class Cases:
    cases: list[Case] = field(default_factory=list)
    #: Whether the value steered. If not, every draft is a case, and any change is an answer.
    steered: bool = True
    #: Why `evaluation.right` left a text unjudged, if it did.
    why_unjudged: str | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Cases":
        cases = []
        for case in stored["cases"]:
            answers = {step: Answer(**answer) for step, answer in case["answers"].items()}
            cases.append(Case(**case | {"answers": answers}))
        return cls(cases, stored["steered"], stored["why_unjudged"])

    def result(self, case: Case, steps: Sequence[str], trust: Trust) -> Result:
        by, calls = DRAFT, 0
        for step in steps:
            best, answer = case.answers[by], case.answers.get(step)
            if answer is None or (self.steered and best.passes):
                continue
            if step in GUESSING and not trust.allows(step, case.feedback):
                continue
            calls += answer.calls
            if not self.steered or _beats(answer, best):
                by = step
        return Result(by, case.answers[by], calls)


def steps_in_order(named: Sequence[str]) -> list[str]:
    """A policy as steps of cases. If it has no retry, the log's own stand for the application's."""
    steps = [RETRY if step in RETRIES else step for step in all_steps(named)]
    return list(dict.fromkeys([*steps, RETRY]))


def new_case(key: tuple[str, int], trajectory: Trajectory, policy: Policy) -> Case:
    row, draft = trajectory.row, trajectory.draft
    passes = not policy.steered or draft.score.reaches(policy.tools.target)
    return Case(
        *key,
        id=str(row.id),
        prompt=prompt_text(row.prompt),
        # Drafts with no prompt have nothing in common.
        asks=digest(policy.tools.problem.identity(row) if row.prompt else key[0]),
        answers={DRAFT: Answer(draft.text, draft.score.value, passes)},
        logged_text=delivered_text(row),
    )


def try_steps(
    drafts: dict[tuple[str, int], Trajectory],
    policy: Policy,
    live_retries: Sequence[str],
    spent: Costs,
) -> list[Case]:
    """Each step on its own. A draft with no recorded retry is asked for again by `live_retries`.

    What those cost is added to `spent`.
    """
    cases = {each: new_case(key, each, policy) for key, each in drafts.items()}
    if not policy.steered:  # It may not see even the draft's value.
        for each in cases:
            each.tried[0] = each.current = Candidate(each.draft.text, cost=each.draft.cost)

    def run(step: str, steps: Sequence[str], chosen: list[Trajectory], using: Policy) -> None:
        copies = [each.copy() for each in chosen]
        repair(copies, replace(using, steps=steps))
        for each, copy in zip(chosen, copies, strict=True):
            if using.tools.generator:
                paid = (text.cost for text in copy.tried if text.step in RETRIES and text.cost)
                tally(paid, "generator", spent)
            if step == CORRECT:
                cases[each].declined = copy.declined
            if step == RETRY or copy.answer is not each.answer:
                cases[each].answers[step] = _answer(copy, using)

    recorded = [each for each in cases if policy.steered and retries(each.row)]
    most = max((len(retries(each.row)) for each in recorded), default=0)
    run(RETRY, ["reask", EXACT] * most, recorded, _with_recorded_retries(policy))

    repair(list(cases), replace(policy, steps=[EXACT]))
    for each, case in cases.items():
        case.feedback = each.current.score.feedback
        if each.answer is not each.draft:
            case.answers[EXACT] = _answer(each, policy)
    left = [each for each in cases if each.answer is each.draft]
    run(RULES, [RULES], left, policy)
    run(CORRECT, [CORRECT], left, policy)
    if live_retries and policy.steered:
        unrecorded = [each for each in left if RETRY not in cases[each].answers]
        run(RETRY, all_steps(live_retries), unrecorded, policy)
    return list(cases.values())


def _with_recorded_retries(policy: Policy) -> Policy:
    return replace(policy, tools=Tools(policy.tools.problem))


def _answer(trajectory: Trajectory, policy: Policy) -> Answer:
    answer = trajectory.answer
    calls = sum(each.cost.calls for each in trajectory.tried if each.step in RETRIES and each.cost)
    if policy.steered:
        passes = answer.score.repairs(trajectory.draft.score, policy.tools.target)
        return Answer(answer.text, answer.score.value, passes, calls)
    check(policy.tools.problem, [trajectory.row], [answer], for_feedback=False)
    return Answer(answer.text, answer.score.value, passes=True)


def _beats(answer: Answer, other: Answer) -> bool:
    if answer.value is None or answer.text == other.text:
        return False
    return answer.passes or other.value is None or answer.value > other.value
