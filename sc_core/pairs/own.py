"""Pairs from the user's own functions, which know the task's faults or how to fix them."""

from collections.abc import Iterator
from typing import Any

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.base.plugins import load_object
from sc_core.pairs.base import Draft, Logs, Made, Source
from sc_core.problems.survey import fails

SETTING = "loop.sources"
#: The `source`, in the pool, of a text that is worse than its draft, and of one that is better.
OWN_FAULT = "own_fault"
OWN_FIX = "own_fix"


class OwnSources(Source):
    """Each function takes a row and its draft and gives other texts. The value says which of them
    are faults to learn to undo, and which are fixes."""

    name = "own"
    query = "own"
    makes_texts = True

    def texts(self, logs: Logs, surveyed: Any, seed: int) -> Iterator[Made]:
        problem = logs.problem
        for spec in problem.settings.loop.sources:
            function = load_object(spec, problem.settings.folder, SETTING)
            for draft in (*logs.passing, *logs.failing):
                texts = _called(function, spec, draft)
                scores = problem.judge([draft.row] * len(texts), texts)
                for text, score in zip(texts, scores, strict=True):
                    if fails(draft.score, problem.target) and score.beats(draft.score):
                        yield Made(draft, text, score, OWN_FIX)
                    elif draft.score.reaches(problem.target) and fails(score, problem.target):
                        yield Made(draft, text, score, OWN_FAULT)
                    else:
                        logs.dropped["dropped_own_texts_neither_fault_nor_fix"] += 1


def _called(function: Any, spec: str, draft: Draft) -> list[str]:
    where = f"{SETTING}: {spec}, on row {draft.row.id},"
    try:
        given = function(draft.row, draft.text) or ()
        texts = [given] if isinstance(given, str) else list(given)
    except Exception as error:
        raise SelfcorrectError(
            f"{where} failed: {describe(error)}. It must take (row, text) and return texts."
        ) from error
    if not all(isinstance(text, str) for text in texts):
        raise SelfcorrectError(f"{where} returned something other than texts. Return strings.")
    return [text for text in dict.fromkeys(texts) if text != draft.text]
