"""The value `sql`: is the text one read-only query that SQLite compiles against the schema?"""

import sqlite3
from collections.abc import Sequence
from typing import ClassVar

from sc_core.data.records import Row, Score
from sc_core.settings.sections import Positive
from sc_core.values.base import ReadyValue, needed_cell
from sc_core.values.queries.database import Database, database
from sc_core.values.queries.prose import bare_query, first_fence


class Sql(ReadyValue):
    """1 if the query compiles. Otherwise 0, with SQLite's message as the feedback."""

    pass_or_fail: ClassVar[bool] = True
    column: str = "schema"
    seconds: Positive = 2.0

    def check_row(self, row: Row) -> None:
        self._database(row)

    def score(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score]:
        faults = [self._fault(row, text) for row, text in zip(rows, texts, strict=True)]
        return [Score(0.0, fault) if fault else Score(1.0, "") for fault in faults]

    def fixes(self, row: Row, text: str) -> list[str]:
        query = bare_query(text)
        return [query] if query else []

    def guesses(self, row: Row, text: str) -> list[str]:
        from sc_core.values.queries.guessing import guess  # sqlglot is slow to import.

        guessed = guess(bare_query(text) or text, self._database(row))
        return [guessed] if guessed else []

    def _fault(self, row: Row, text: str) -> str | None:
        schema = self._database(row)
        if not (fault := schema.fault(text)) or not (fence := first_fence(text)):
            return fault
        around = " and the text around it" if fence[0] != text.strip() else ""
        return "; ".join(filter(None, [f"remove the code fence{around}", schema.fault(fence[2])]))

    def _database(self, row: Row) -> Database:
        schema = needed_cell(row, self.column, "sql")
        advice = "Give CREATE TABLE statements in SQLite's dialect, with a semicolon after each"
        if not (isinstance(schema, str) and schema.strip()):
            raise ValueError(f"`{self.column}` is empty or is not text. {advice}")
        try:
            return database(schema, self.seconds)
        except (sqlite3.Error, ValueError) as error:
            reason = f"over {self.seconds:g} s" if str(error) == "interrupted" else error
            raise ValueError(f"SQLite cannot load `{self.column}` ({reason}). {advice}") from error
