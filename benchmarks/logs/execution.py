"""Execution match: does a query return the gold query's rows on Spider's databases?"""

import re
import sqlite3
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

from logs import Case, read_lines

#: A limit in SQLite's steps, so that a verdict does not depend on the machine.
MOST_STEPS, MOST_ROWS = 50_000_000, 200_000
Rows = list[tuple[Any, ...]]


class Databases:
    def __init__(self, folder: Path) -> None:
        self.scripts = {row["db_id"]: row["sql"] for row in read_lines(folder / "databases.jsonl")}
        self.connections: dict[str, sqlite3.Connection] = {}
        self.results: dict[tuple[str, str], Rows | None] = {}

    def can_judge(self, case: Case) -> bool:
        name = case.row.columns["db_id"]
        return name in self.scripts and self.rows(name, case.hidden["gold"]) is not None

    def is_right(self, case: Case, query: str) -> bool:
        return self.matches(case.row.columns["db_id"], case.hidden["gold"], query)

    def matches(self, name: str, gold: str, query: str) -> bool:
        """For a query that the value `sql` has passed, so that it only reads."""
        found, wanted = self.rows(name, query), self.rows(name, gold)
        ordered = bool(re.search(r"order\s+by", gold, re.I))
        return found is not None and wanted is not None and same_rows(found, wanted, ordered)

    def rows(self, name: str, query: str) -> Rows | None:
        if name not in self.connections:
            self.connections[name] = sqlite3.connect(":memory:", cached_statements=0)
            self.connections[name].executescript(self.scripts[name])
        if (name, query) not in self.results:
            self.connections[name].set_progress_handler(lambda: True, MOST_STEPS)
            try:
                self.results[name, query] = (
                    self.connections[name].execute(query).fetchmany(MOST_ROWS)
                )
            except sqlite3.Error:
                self.results[name, query] = None
        return self.results[name, query]


@cache
def _databases_in(folder: str) -> Databases:
    return Databases(Path(folder))


def right(text: str, db_id: str, gold: str, databases: str) -> bool | None:
    """For `evaluation.right`. None where the database has no contents."""
    held = _databases_in(databases)
    if db_id not in held.scripts or held.rows(db_id, gold) is None:
        return None
    return held.matches(db_id, gold, text)


def same_rows(found: Rows, wanted: Rows, ordered: bool) -> bool:
    """Whether some order of the columns makes the rows equal. Repeated rows count."""
    if not (found and wanted):
        return found == wanted
    if len(found) != len(wanted) or len(found[0]) != len(wanted[0]):
        return False
    gather = list if ordered else Counter

    def extends(order: list[int]) -> bool:
        taken = gather(tuple(row[n] for n in order) for row in found)
        if taken != gather(row[: len(order)] for row in wanted):
            return False
        rest = [n for n in range(len(found[0])) if n not in order]
        return not rest or any(extends([*order, n]) for n in rest)

    return extends([])
