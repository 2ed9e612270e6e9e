"""What one served text is held to: the schema in its request first, and then the value."""

import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Row, Score
from sc_core.problems.base import Problem
from sc_core.values.schemas import JsonSchema


@lru_cache(maxsize=256)
def _compiled(schema: str) -> JsonSchema:
    return JsonSchema(schema=schema).compiled()


class Checks(Problem):
    """It holds to neither until told. Each text is scored once."""

    def __init__(
        self, shared: Problem, borrow: Callable[[], AbstractContextManager[Problem]]
    ) -> None:
        self.shared, self.borrow = shared, borrow
        self.settings, self.advises = shared.settings, shared.advises
        self.continues_prompt = shared.continues_prompt
        self.uses_value = False
        self.schema: JsonSchema | None = None
        self.known: dict[str, Score] = {}
        #: Why texts after the draft got no value.
        self.errors: list[str] = []
        self._has_fitted = False

    @property
    def steers(self) -> bool:
        return self.uses_value or self.schema is not None

    def use_value(self) -> None:
        self.uses_value, self.target = True, self.shared.target

    def use_schema(self, schema: Any) -> None:
        self.schema = _compiled(json.dumps(schema))
        self.target = self.target if self.uses_value else 1.0

    def judge(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score]:
        is_draft = not self.known
        if new := [text for text in dict.fromkeys(texts) if text not in self.known]:
            scores = self.score([rows[0]] * len(new), new)
            # Any text would beat a draft with no value, though the draft may well be right.
            if is_draft and scores[0].error:
                raise SelfcorrectError(scores[0].error)
            self.errors += [score.error for score in scores if score.error]
            self.known.update(zip(new, scores, strict=True))
        return [self.known[text] for text in texts]

    def score(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score]:
        # The value is not shown what breaks the schema, so it can count on parsing its text.
        scores = {text: misfit for text in texts if (misfit := self._misfit(text))}
        fitting = [text for text in texts if text not in scores]
        found = [Score()] * len(fitting)
        if fitting and self.uses_value:
            with self.borrow() as problem:
                found = problem.judge(rows[: len(fitting)], fitting)
        for text, score in zip(fitting, found, strict=True):
            schema_decides = self.schema and score.value is None and not score.error
            scores[text] = Score(self.target, "") if schema_decides else score
        self._has_fitted |= bool(fitting)
        return [scores[text] for text in texts]

    def _misfit(self, text: str) -> Score | None:
        if self.schema is None or (score := self.schema.score_text(text)).reaches(1):
            return None
        # Whatever the value's range, a text that fits is never given up for one that does not.
        if self._has_fitted:
            return Score(None, score.feedback)
        if not self.uses_value:
            return score
        return Score((score.value or 0) - 1 + min(self.target or 0, 0), score.feedback)

    def elaborate(
        self, rows: Sequence[Row], texts: Sequence[str], scores: Sequence[Score]
    ) -> list[Score]:
        if not (rows and self.uses_value) or type(self.shared).elaborate is Problem.elaborate:
            return list(scores)
        with self.borrow() as problem:
            return problem.elaborate(rows, texts, scores)

    def advise(self, rows: Sequence[Row], texts: Sequence[str]) -> list[str]:
        with self.borrow() as problem:
            return problem.advise(rows, texts)

    def is_usable(self, text: str) -> bool:
        with self.borrow() as problem:
            return problem.is_usable(text)
