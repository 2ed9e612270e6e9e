"""What an application gets back for a draft."""

from dataclasses import dataclass, replace
from typing import Any

from sc_core.correctors.editing.explaining import Edit, explain
from sc_core.problems.base import Problem
from sc_core.repair.candidates import DRAFT, Candidate, Trajectory
from sc_core.repair.reasons import REASONS

#: How `declined` begins when the generator's server refused, filtered or rejected the prompt.
NO_DRAFT = "no draft"
#: How it begins when asking again ended in an error.
NO_RETRY = "the retry failed"


@dataclass(frozen=True)
class Round:
    text: str
    value: float | None
    feedback: str | None
    cut_off: bool
    #: `draft`, `exact`, `rules`, `correct`, `edit`, `reask` or `resample`.
    step: str = DRAFT
    #: The feedback on the text that this step started from.
    origin_feedback: str | None = None


@dataclass(frozen=True)
class Correction:
    id: str | int
    draft: str
    #: The best text that may be delivered.
    text: str
    value: float | None
    rounds: int
    #: The draft, then the text of each round.
    trajectory: list[Round]
    #: Why a draft that falls short is returned as it is.
    declined: str | None = None
    #: For `patch`: the probability of the repair's least likely edit.
    confidence: float | None = None
    #: Whether the text reaches the target and is whole. None if there is no value, or no target.
    passed: bool | None = None
    #: The step that wrote the text. None if it is the draft.
    by: str | None = None
    #: A repair that was held back, because labels have not shown its kind to be right.
    suggestion: str | None = None

    @classmethod
    def of(cls, trajectory: Trajectory, target: float | None) -> "Correction":
        answer, suggestion = trajectory.answer, trajectory.suggestion
        is_unknown = answer.score.value is None or (target is None and answer.score.fits)
        return cls(
            id=trajectory.row.id,
            draft=trajectory.draft.text,
            text=answer.text,
            value=answer.score.value,
            rounds=len(trajectory.tried) - 1,
            trajectory=[_round(each) for each in trajectory.tried],
            declined=REASONS[trajectory.declined] if trajectory.declined else None,
            confidence=answer.confidence,
            passed=None if is_unknown else answer.score.reaches(target),
            by=None if answer is trajectory.draft else answer.step,
            suggestion=suggestion.text if suggestion else None,
        )

    def edits(self) -> list[Edit]:
        """What was kept, deleted, inserted and moved between the draft and the text."""
        return explain(self.draft, self.text)

    def as_row(self) -> dict[str, Any]:
        names = ("id", "draft", "text", "passed", "by", "declined", "suggestion", "value", "rounds")
        row = {name: getattr(self, name) for name in names}
        return row if self.confidence is None else row | {"confidence": self.confidence}


def failing_if_cut_off(correction: Correction, problem: Problem) -> Correction:
    """Most checkers cannot see that an answer lacks its end, but `passed` means fit for use."""
    is_cut_off = correction.by is None and correction.trajectory[0].cut_off
    # A text that continues its prompt has no end but the limit on tokens.
    if correction.passed and is_cut_off and not problem.continues_prompt:
        return replace(correction, passed=False, declined=REASONS["cut_off"])
    return correction


def _round(candidate: Candidate) -> Round:
    score, origin = candidate.score, candidate.origin
    return Round(
        candidate.text,
        score.value,
        score.feedback,
        candidate.cut_off,
        candidate.step,
        None if origin is candidate else origin.score.feedback,
    )
