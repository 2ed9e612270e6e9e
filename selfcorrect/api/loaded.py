"""A trained corrector, ready for an application. Imports nothing of the pipeline."""

import os
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from sc_core.base.digests import derive_seed
from sc_core.base.errors import SelfcorrectError
from sc_core.correctors import Corrector, build_corrector
from sc_core.correctors.editing.explaining import Edit, explain
from sc_core.data.records import Prompt, Row
from sc_core.generators import Generator, build_generator, generator_kind
from sc_core.generators.base import why_skipped
from sc_core.problems import build_problem
from sc_core.problems.rows import to_row
from sc_core.problems.survey import fails
from sc_core.provenance.bundle import read_bundle, read_settings, with_feedback_decided, with_tuned
from sc_core.provenance.fingerprint import Fingerprint
from sc_core.repair.policy import asking, follow, steps_of, value_steers
from sc_core.repair.rounds import (
    Attempt,
    Costs,
    Trajectory,
    drafts_for,
    judged,
    tally,
)
from sc_core.settings.file import as_overrides, override_settings
from sc_core.settings.sections import PolicyStep
from selfcorrect.api.edited_value import warn_of_edited_value
from selfcorrect.api.locating import locate

BATCH_ROWS = 64
#: How `declined` begins when the generator's server refused, filtered or rejected the prompt.
NO_DRAFT = "no draft"


@dataclass(frozen=True)
class Round:
    text: str
    value: float | None
    feedback: str | None
    cut_off: bool


@dataclass(frozen=True)
class Correction:
    id: str | int
    draft: str
    #: The best text seen or, with no value, the last.
    text: str
    value: float | None
    rounds: int
    #: The draft, then the text of each round.
    trajectory: list[Round]
    #: Why a draft that falls short was left as it is: a guard's reason, or `NO_DRAFT`.
    declined: str | None = None
    #: For `patch`: the probability of the repair's edits, on average.
    confidence: float | None = None

    def edits(self) -> list[Edit]:
        """What was kept, deleted, inserted and moved between the draft and the text."""
        return explain(self.draft, self.text)

    def as_row(self) -> dict[str, Any]:
        row = {key: getattr(self, key) for key in ("id", "draft", "text", "value", "rounds")}
        notes = {"declined": self.declined, "confidence": self.confidence}
        return row | {key: note for key, note in notes.items() if note is not None}


class LoadedCorrector:
    """Threads may share one; their calls take turns."""

    def __init__(self, folder: Path, overrides: Sequence[str] = ()) -> None:
        self.bundle, stored = read_bundle(folder), read_settings(folder)
        settings = override_settings(stored, overrides)
        self._folder, self._given = folder, settings
        tuned = folder / self.bundle.tuned if self.bundle.tuned else None
        # The request budget is the training run's, not the application's.
        settings = with_tuned(settings, stored, tuned).replace("generator", max_requests=None)
        if (chosen := self.bundle.policy) and settings.inference.policy is None:
            settings = settings.replace("inference", policy=chosen["steps"])
        self.problem = build_problem(settings)
        self.settings = with_feedback_decided(settings, self.problem.needs_gold)
        self.uses_value = value_steers(settings, self.problem.needs_gold)
        if self.uses_value:
            warn_of_edited_value(folder, self.bundle, stored, settings)
        #: Since loading: `drafts`, those `failing` and `repaired`, `declined_REASON`, calls,
        #: tokens, and what was cut off or went unscored.
        self.counts: Counter[str] = Counter()
        self._turn = threading.Lock()

    def __copy__(self) -> Self:
        """A copy waits for no call of the original, so it needs a value and models of its own."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _turn=threading.Lock())
        return twin

    @cached_property
    def corrector(self) -> Corrector:
        """Loaded at first use, so that bad rows are refused before that."""
        if self.bundle.base_model not in (None, Fingerprint(self._given)["corrector.model"]):
            raise SelfcorrectError(
                f"corrector.model: {self._given.corrector.model} is not the model that "
                f"{self._folder} was trained from. Set corrector.model or corrector.revision to "
                "that one."
            )
        corrector = build_corrector(self.settings)
        corrector.load(self._folder / self.bundle.checkpoint)
        return corrector

    @cached_property
    def generator(self) -> Generator:
        return build_generator(self.settings)

    def correct(
        self, prompt: Prompt | None = None, draft: str | None = None, **columns: Any
    ) -> Correction:
        """Without a `draft`, the generator writes one."""
        given = {key: v for key, v in {"prompt": prompt, "draft": draft}.items() if v is not None}
        return self.correct_rows([self.read_row(given | columns)])[0]

    def correct_batch(self, rows: Iterable[Mapping[str, Any] | str]) -> list[Correction]:
        """Rows as in an input file, or bare prompts. One result each, in order."""
        read = [
            self.read_row({"prompt": row} if isinstance(row, str) else dict(row), number)
            for number, row in enumerate(rows, 1)
        ]
        batches = (read[first : first + BATCH_ROWS] for first in range(0, len(read), BATCH_ROWS))
        return [correction for batch in batches for correction in self.correct_rows(batch)]

    def read_row(self, fields: dict[str, Any], number: int = 1) -> Row:
        return to_row(fields, number, f"Row {number}", self.problem, self.check_row)

    def check_row(self, row: Row) -> None:
        if self.uses_value:
            self.problem.check_scorable(row)
        if row.draft is None and generator_kind(self.settings) is None:
            raise ValueError("has no `draft`, and there is no generator to write one")

    def correct_rows(
        self, rows: Sequence[Row], unaided: bool = False, steps: Sequence[PolicyStep] | None = None
    ) -> list[Correction]:
        """`unaided` does without the value, for rows that lack what it reads. `steps` stand in
        for `inference.policy`."""
        steps = steps_of(self.settings) if steps is None else steps
        seed, costs = self.settings.loop.seed, Costs(float)
        with self._turn:
            seeds = [derive_seed(seed, row.prompt) for row in rows]
            drafts = drafts_for(rows, seeds, lambda: self.generator)
            tally(drafts, "generator", costs)
            aided = self.uses_value and not unaided
            bare = [Attempt(draft.text, cut_off=draft.cut_off) for draft in drafts]
            firsts = judged(self.problem, rows, drafts) if aided else bare
            every = [
                Trajectory.begin(row, first, seed) for row, first in zip(rows, firsts, strict=True)
            ]
            for each, draft in zip(every, drafts, strict=True):
                each.declined = f"{NO_DRAFT} ({why_skipped(draft)})" if draft.skipped else None
            # A corrector would make up the answer that the generator refused.
            live = [each for each in every if not each.declined]
            costs["drafts"] = len(live)
            usual = self.settings.generator.temperature
            temperature = (self.bundle.policy or {}).get("temperature", usual)
            retry = asking(lambda: self.generator, temperature)
            rounds = follow(live, steps, self.corrector, retry, self.problem, aided)
            if aided:
                costs["unscored"] = sum(
                    a.score.value is None for each in live for a in each.attempts
                )
                target = self.problem.target
                failing = [each for each in live if fails(each.attempts[0].score, target)]
                costs["failing"] = len(failing)
                costs["repaired"] = sum(
                    each.answer.score.repairs(each.attempts[0].score, target) for each in failing
                )
            for spent in (costs, *rounds):
                self.counts.update({name: int(n) for name, n in spent.items() if name != "seconds"})
        return [_correction(each) for each in every]


def _correction(trajectory: Trajectory) -> Correction:
    steps = [Round(a.text, a.score.value, a.score.feedback, a.cut_off) for a in trajectory.attempts]
    answer = trajectory.answer
    return Correction(
        *(trajectory.row.id, steps[0].text, answer.text, answer.score.value, len(steps) - 1, steps),
        declined=trajectory.declined,
        confidence=trajectory.confidence,
    )


def load(
    path: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    trust_remote_code: bool = False,
) -> LoadedCorrector:
    """The corrector of a run or an export, with settings changed as in `{"inference.rounds": 1}`.

    An export may be at `s3://bucket/folder` or `hf://owner/name[@revision]`. This runs the value
    function that its settings name, so load only what you trust. From a hub, that takes
    `trust_remote_code`.
    """
    loaded = LoadedCorrector(*locate(path, as_overrides(overrides), trust_remote_code))
    _ = loaded.corrector  # A run that goes on training may prune the checkpoint.
    return loaded
