"""Rounds of improvement. The corrector and its rivals all go through this one loop."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from sc_core.base.digests import derive_seed
from sc_core.correctors.base import Corrector
from sc_core.data.records import (
    Completion,
    Request,
    Row,
    Score,
    prompt_text,
)
from sc_core.generators.base import Generator
from sc_core.problems.base import Problem
from sc_core.repair.guards import REASONS, assess

#: How often a round may be drawn again because it gave only texts already seen.
REDRAWS = 4
Costs = defaultdict[str, float]


@dataclass(frozen=True)
class Attempt:
    text: str
    score: Score = field(default_factory=Score)
    cut_off: bool = False
    #: The round whose text is the answer, if this round is the last.
    chosen: int = 0


@dataclass
class Trajectory:
    """A draft, and what each round made of it."""

    row: Row
    seed: int
    attempts: list[Attempt]
    seen: list[str]
    #: The text that the next round works on.
    current: Attempt
    #: Why a draft that falls short is returned as it is, where guards are on.
    declined: str | None = None
    #: How likely a `patch` corrector found the answer's edits.
    confidence: float | None = None
    #: How often a policy has asked the generator again, and the texts that it has had corrected.
    retries: int = 0
    corrected: frozenset[str] = frozenset()

    @classmethod
    def begin(cls, row: Row, draft: Attempt, seed: int) -> "Trajectory":
        return cls(row, derive_seed(seed, row.prompt, draft.text), [draft], [draft.text], draft)

    @property
    def answer(self) -> Attempt:
        return self.attempts[self.attempts[-1].chosen]

    def copy(self) -> "Trajectory":
        return replace(self, attempts=list(self.attempts), seen=list(self.seen))

    def next_seed(self, redraw: int) -> int:
        return derive_seed(self.seed, len(self.attempts), redraw)

    def add(self, attempt: Attempt, is_answer: bool) -> None:
        chosen = len(self.attempts) if is_answer else self.attempts[-1].chosen
        self.attempts.append(replace(attempt, chosen=chosen))

    def offer(self, attempt: Attempt, allowed: bool = True) -> None:
        """Add a scored text, which becomes the answer if it is the best so far."""
        # An equally good text is no reason to change the answer, but it is a fresh start.
        if attempt.score.value is not None and not self.current.score.beats(attempt.score):
            self.current = attempt
        self.add(attempt, is_answer=attempt.score.beats(self.answer.score) and allowed)


#: Candidate texts for each trajectory, given how many times this round was drawn before.
Propose = Callable[[list[Trajectory], int], list[list[Completion]]]
#: Chooses among a round's texts of the highest value, and says whether that may be the answer.
Guard = Callable[[Trajectory, list[Attempt]], tuple[Attempt, bool]]


def tally(completions: Iterable[Completion], model: str, costs: Costs) -> None:
    for completion in completions:
        costs[f"{model}_calls"] += completion.calls
        costs[f"{model}_tokens"] += completion.tokens
        costs[f"{model}_input_tokens"] += completion.input_tokens
        costs["cut_off"] += completion.cut_off
        costs["input_cut"] += completion.input_cut
        if completion.skipped:
            costs[f"dropped_{completion.skipped}"] += 1


def drafts_for(
    rows: Sequence[Row], seeds: Sequence[int], generator: Callable[[], Generator]
) -> list[Completion]:
    """Each row's own draft, or else the generator's, which is built only if it is needed."""
    drafts = [Completion(row.draft or "", calls=0) for row in rows]
    if wanted := [place for place, row in enumerate(rows) if row.draft is None]:
        model = generator()
        decoding = model.settings.generator.decoding(model.settings.generator.decode)
        made = model.draft([rows[n] for n in wanted], decoding, [seeds[n] for n in wanted])
        for place, draft in zip(wanted, made, strict=True):
            drafts[place] = draft
    return drafts


def judged(
    problem: Problem, rows: Sequence[Row], texts: Sequence[Completion], for_feedback: bool = True
) -> list[Attempt]:
    """A text that was refused, or cut off before it began, is no answer and gets no value."""
    real = [
        place for place, made in enumerate(texts) if made.text or not (made.cut_off or made.skipped)
    ]
    asked = [rows[place] for place in real], [texts[place].text for place in real]
    found = problem.judge(*asked)
    found = problem.elaborate(*asked, found) if for_feedback else found
    scores = dict(zip(real, found, strict=True))
    return [Attempt(t.text, scores.get(place, Score()), t.cut_off) for place, t in enumerate(texts)]


def improve_by_value(
    trajectories: list[Trajectory],
    propose: Propose,
    model: str,
    problem: Problem,
    reads_feedback: bool = True,
    guard: Guard | None = None,
) -> list[Costs]:
    """Keep the best text seen, and stop at the target. Returns each round's costs."""
    inference = problem.settings.inference
    target = problem.target if inference.stop_at_target else None
    live, rounds = trajectories, []
    for _ in range(inference.rounds):
        began, costs = time.perf_counter(), Costs(float)
        live = [each for each in live if not each.answer.score.reaches(target)]
        news = _unseen_texts(live, propose, model, costs)
        rows = [each.row for each, texts in news for _ in texts]
        made = [text for _, texts in news for text in texts]
        attempts = iter(judged(problem, rows, made, reads_feedback))
        for each, texts in news:
            tried = [next(attempts) for _ in texts]
            best = [a for a in tried if not any(other.score.beats(a.score) for other in tried)]
            chosen, allowed = guard(each, best) if guard else (best[0], True)
            each.offer(chosen, allowed)
        live = [each for each, _ in news]
        costs["seconds"] = time.perf_counter() - began
        rounds.append(costs)
    return rounds


def improve_unaided(
    trajectories: list[Trajectory], corrector: Corrector, problem: Problem
) -> list[Costs]:
    """With no value, the last text that the guards allow is the answer. A repeat is the end."""
    decoding = corrector.settings.inference.decoding()
    decoding = replace(decoding, mode="greedy") if decoding.mode == "branch" else decoding
    live, rounds, objections = trajectories, [], dict[int, str | None]()
    for _ in range(corrector.settings.inference.rounds):
        began, costs = time.perf_counter(), Costs(float)
        advice: Sequence[str | None] = [None] * len(live)
        if problem.advises and corrector.settings.loop.feedback:
            advice = problem.advise([e.row for e in live], [e.current.text for e in live])
        requests = [
            Request(prompt_text(each.row.prompt), each.current.text, said, seed=each.next_seed(0))
            for each, said in zip(live, advice, strict=True)
        ]
        corrections = corrector.correct(requests, decoding) if requests else []
        tally(corrections, "corrector", costs)
        # Nothing would notice that a cut-off correction lost the end of the draft.
        news = [
            (each, made.text, said)
            for each, made, said in zip(live, corrections, advice, strict=True)
            if made.text not in each.seen
            and not made.cut_off
            and (problem.is_usable(made.text) or not problem.is_usable(each.current.text))
        ]
        for each, text, said in news:
            each.seen.append(text)
            each.current = Attempt(text)
            objections[id(each)] = _objection(each, said, problem)
            each.add(each.current, is_answer=not objections[id(each)])
        live = [each for each, *_ in news]
        costs["seconds"] = time.perf_counter() - began
        rounds.append(costs)
    for each in trajectories:
        if each.answer is each.attempts[0] and (reason := objections.get(id(each))):
            each.declined = REASONS[reason]
            rounds[-1][f"declined_{reason}"] += 1
    return rounds


def _objection(each: Trajectory, advice: str | None, problem: Problem) -> str | None:
    if not problem.settings.inference.guards:
        return None
    prompt, draft = prompt_text(each.row.prompt), each.attempts[0].text
    return assess(problem, prompt, draft, advice, [each.current.text])[0].objection


def improve_by_vote(
    trajectories: list[Trajectory], propose: Propose, problem: Problem
) -> list[Costs]:
    """Resampling with no value: the commonest answer wins, and the earliest breaks a tie."""
    votes = [Counter([problem.vote(each.answer.text)]) for each in trajectories]
    rounds = []
    for _ in range(problem.settings.inference.rounds):
        began, costs = time.perf_counter(), Costs(float)
        for each, count, texts in zip(trajectories, votes, propose(trajectories, 0), strict=True):
            tally(texts, "generator", costs)
            count.update(problem.vote(made.text) for made in texts if not made.skipped)
            del count[None]
            leader = texts[0]
            for made in texts:
                ahead = count[problem.vote(made.text)] > count[problem.vote(leader.text)]
                leader = made if ahead else leader
            wins = count[problem.vote(leader.text)] > count[problem.vote(each.answer.text)]
            each.add(Attempt(leader.text, cut_off=leader.cut_off), is_answer=wins)
        costs["seconds"] = time.perf_counter() - began
        rounds.append(costs)
    return rounds


def _unseen_texts(
    waiting: list[Trajectory], propose: Propose, model: str, costs: Costs
) -> list[tuple[Trajectory, list[Completion]]]:
    """New texts for as many trajectories as yield one. Redraws cost calls, but no round."""
    found = []
    for redraw in range(REDRAWS + 1):
        again = []
        for each, texts in zip(waiting, propose(waiting, redraw) if waiting else [], strict=True):
            tally(texts, model, costs)
            texts = [made for made in texts if not made.skipped]
            if new := {made.text: made for made in texts if made.text not in each.seen}:
                each.seen += new
                found.append((each, list(new.values())))
            elif any(made.calls for made in texts):
                again.append(each)
        waiting = again
    return found
