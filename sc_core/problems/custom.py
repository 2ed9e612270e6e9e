"""The user's own task: a value function, a weighted sum of several, or none."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sc_core.base.errors import SelfcorrectError
from sc_core.data.cells import column_name
from sc_core.data.records import Row, Score
from sc_core.data.requests import logged_exchange
from sc_core.generators.base import Journal
from sc_core.problems.base import Problem
from sc_core.settings.sections import Settings
from sc_core.values import build_value, value_parts


class CustomProblem(Problem):
    def __init__(self, settings: Settings) -> None:
        parts = value_parts(settings)
        if not parts:
            raise SelfcorrectError(
                'problem.value: name your function, as value = "checks.py:score", '
                "or list ready-made ones under [[problem.values]]."
            )
        self.values = [build_value(part, settings) for part in parts]
        self.weights = [part.weight for part in parts]
        names = [part.name or part.use.rpartition(":")[2] for part in parts]
        self.names = [n if names.count(n) == 1 else f"{n}_{i}" for i, n in enumerate(names, 1)]
        self.needs_gold = any(value.needs_gold for value in self.values)
        if all(value.pass_or_fail for value in self.values):
            self.target = settings.problem.full_marks
        super().__init__(settings)

    def keep_journal(self, journal: Journal) -> None:
        for value in self.values:
            value.keep_journal(journal)

    def read_request(self, fields: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
        readers = [value for value in self.values if value.reads_requests]
        exchange = logged_exchange(record) if readers else None
        if exchange is None:
            return fields
        # A draft that the user gave or mapped is not the reply's.
        if "draft" in {*map(column_name, record), *self.settings.problem.columns}:
            exchange = replace(exchange, calls=[])
        for value in readers:
            fields = fields | value.logged_columns(exchange, fields)
        return fields

    def check_scorable(self, row: Row) -> None:
        for value in self.values if self.is_checked(row) else ():
            value.check_row(row)

    def fixes(self, row: Row, text: str, score: Score) -> list[str]:
        found = super().fixes(row, text, score)
        if self._shows_value(row, score):
            found += [fix for value in self.values for fix in value.fixes(row, text)]
        return list(dict.fromkeys(found))

    def guesses(self, row: Row, text: str, score: Score) -> list[str]:
        if not self._shows_value(row, score):
            return []
        return [guess for value in self.values for guess in value.guesses(row, text)]

    def _shows_value(self, row: Row, score: Score) -> bool:
        return score.fits and self.is_checked(row)

    def score(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score]:
        by_value = [value.score(rows, texts) for value in self.values]
        return [self._combine(scores) for scores in zip(*by_value, strict=True)]

    def _combine(self, scores: Sequence[Score]) -> Score:
        if error := next((score.error for score in scores if score.error), None):
            return Score(error=error)
        # As in TRL, a function that returns None does not apply to the row.
        terms = zip(self.names, self.weights, scores, strict=True)
        known = [(name, weight, s.value) for name, weight, s in terms if s.value is not None]
        parts = {name: value for name, _, value in known} if len(scores) > 1 else {}
        parts.update(item for score in scores for item in score.parts.items())
        # Rounded, so that 0.7 + 0.2 + 0.1 reaches a target of 1.
        total = round(sum(weight * value for _, weight, value in known), 12) if known else None
        feedback = "; ".join(score.feedback for score in scores if score.feedback)
        # Once one is taken, the text is scored again, and the next term can offer its own.
        fix = next((score.fix for score in scores if score.fix is not None), None)
        return Score(total, feedback, parts, fix=fix)


class RequestProblem(Problem):
    """No checker: a text is held to its row's own request, and has no value if that has none."""

    target = 1.0

    def is_checked(self, row: Row) -> bool:
        return False

    def score(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score]:
        return [Score()] * len(texts)
