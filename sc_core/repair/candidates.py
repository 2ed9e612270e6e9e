"""A candidate text, and the trajectory that holds a draft with what became of it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any

from sc_core.base.digests import derive_seed
from sc_core.data.records import Completion, Row, Score

DRAFT = "draft"
#: Calls, tokens, seconds and whatever was dropped, by name.
Costs = defaultdict[str, float]


@dataclass(eq=False)
class Candidate:
    """One text for a row, from the step that proposes it to its row in the pool."""

    text: str
    step: str = DRAFT
    #: The text that it was made from.
    parent: "Candidate | None" = None
    score: Score = field(default_factory=Score)
    #: Why it may not be the answer, as a key of `reasons.REASONS`.
    objection: str | None = None
    #: The model's call that wrote it, with its tokens. None if no call was its own.
    cost: Completion | None = None
    #: How likely a corrector that ranks edits found them.
    confidence: float | None = None

    @classmethod
    def written(
        cls, completion: Completion, step: str = DRAFT, parent: "Candidate | None" = None
    ) -> "Candidate":
        return cls(completion.text, step, parent, cost=completion)

    @property
    def cut_off(self) -> bool:
        return self.cost is not None and self.cost.cut_off

    @property
    def is_absent(self) -> bool:
        """Whether the model refused, or was cut off before it began."""
        return not self.text and self.cost is not None and (self.cut_off or bool(self.cost.skipped))

    @property
    def origin(self) -> "Candidate":
        """The text that its step started from. A draft is its own."""
        return next((each for each in self.ancestors() if each.step != self.step), self)

    def ancestors(self) -> list["Candidate"]:
        """The nearest comes first."""
        return [self.parent, *self.parent.ancestors()] if self.parent else []


@dataclass(frozen=True)
class EarlyRetry:
    """A retry that was sent before its step's turn."""

    step: str
    #: The text that it asks about.
    current: Candidate
    request: Future[Any]
    #: Waits for the reply, and gives the same one each time.
    result: Callable[[], Completion]


@dataclass(eq=False)
class Trajectory:
    """A draft, and what each round of each step made of it."""

    row: Row
    seed: int
    #: The draft, and then each round's best candidate.
    tried: list[Candidate]
    #: For each of those, the place in `tried` of the answer at that time.
    chosen: list[int]
    #: The texts that would be no news from a model.
    seen: list[str]
    #: The text that the next round works on.
    current: Candidate
    #: A repair that there was not enough evidence to deliver.
    suggestion: Candidate | None = None
    #: How often each objection stopped a candidate.
    objections: Counter[str] = field(default_factory=Counter)
    #: Why the draft is returned although it falls short, as a key of `reasons.REASONS`.
    declined: str | None = None
    #: How often the generator was asked again.
    retries: int = 0
    #: The step and the text of all work so far that would only give the same result again.
    done: frozenset[tuple[str, str]] = frozenset()
    early_retry: EarlyRetry | None = None

    @classmethod
    def begin(cls, row: Row, draft: Candidate, seed: int) -> "Trajectory":
        own_seed = derive_seed(seed, row.prompt, draft.text)
        return cls(row, own_seed, [draft], [0], [draft.text], draft)

    @property
    def draft(self) -> Candidate:
        return self.tried[0]

    @property
    def answer(self) -> Candidate:
        return self.tried[self.chosen[-1]]

    def copy(self) -> "Trajectory":
        return replace(
            self,
            tried=list(self.tried),
            chosen=list(self.chosen),
            seen=list(self.seen),
            objections=Counter(self.objections),
        )

    def next_seed(self, redraw: int) -> int:
        return derive_seed(self.seed, len(self.tried), redraw)

    def add(self, candidate: Candidate, is_answer: bool) -> None:
        self.chosen.append(len(self.tried) if is_answer else self.chosen[-1])
        self.tried.append(candidate)

    def offer(self, candidate: Candidate, may_answer: bool = True) -> None:
        """Add a scored text, which becomes the answer if it is the best so far."""
        # An equally good text is no reason to change the answer, but it is a fresh start.
        if candidate.score.value is not None and not self.current.score.beats(candidate.score):
            self.current = candidate
        self.add(candidate, is_answer=may_answer and candidate.score.beats(self.answer.score))

    def hold_back(self, rounds_before: int) -> None:
        """Make the answer a suggestion, and go back to the answer of so many rounds."""
        self.suggestion = self.suggestion or self.answer
        earlier = self.chosen[rounds_before - 1]
        self.chosen[rounds_before:] = [earlier] * (len(self.chosen) - rounds_before)


def tally(completions: Iterable[Completion], model: str, costs: Costs) -> None:
    for completion in completions:
        costs[f"{model}_calls"] += completion.calls
        costs[f"{model}_tokens"] += completion.tokens
        costs[f"{model}_input_tokens"] += completion.input_tokens
        costs["cut_off"] += completion.cut_off
        costs["input_cut"] += completion.input_cut
        if completion.skipped:
            costs[f"dropped_{completion.skipped}"] += 1
