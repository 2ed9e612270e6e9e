"""The rows that a user has had erased. They are known by salted digests, and not by their text."""

import itertools
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sc_core.base.digests import digest
from sc_core.data.cells import cell_at
from sc_core.data.records import Row

#: For each column, the text that it must have. A row matches if all of them hold.
Where = Mapping[str, str]
#: A cell as it is compared: its kind, and its spelling.
Reading = tuple[str, str]
#: As JSON writes one. `007` and `+49` are only text.
NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(?P<fraction>\.[0-9]+)?")


def fields_of(row: Row) -> dict[str, Any]:
    """All that a condition can name."""
    own = {"id": row.id, "prompt": row.prompt, "draft": row.draft, "references": row.references}
    return row.columns | own


@dataclass
class Forgotten:
    salt: str = field(default_factory=lambda: secrets.token_hex(16))
    #: The columns that each condition names.
    columns: list[list[str]] = field(default_factory=list)
    #: A digest for each condition, and for the id and the content of each erased row.
    marks: set[str] = field(default_factory=set)
    #: Whether this run's checkpoints learned from any of those rows.
    was_learned: bool = False

    def add_condition(self, where: Where) -> None:
        columns = sorted(where)
        if columns not in self.columns:
            self.columns.append(columns)
        self.marks |= self._combined(columns, [_typed_readings(where[name]) for name in columns])
        if columns == ["id"]:
            self.add_id(where["id"])

    def add_id(self, row_id: object) -> None:
        """Labels and verdicts name their row by nothing else."""
        self.marks.add(self._mark("id", str(row_id)))

    def add_content(self, row: Row) -> None:
        """A row with no id of its own gets another when its file is read again."""
        self.marks.add(self._content_mark(row))

    def add_all(self, other: "Forgotten") -> None:
        """`other` has the same salt."""
        self.columns += [columns for columns in other.columns if columns not in self.columns]
        self.marks |= other.marks
        self.was_learned |= other.was_learned

    def matches(self, fields: Mapping[str, Any]) -> bool:
        """Whether the fields meet one of the conditions."""
        for columns in self.columns:
            cells = [_cell_readings(cell_at(fields, name)) for name in columns]
            if not self.marks.isdisjoint(self._combined(columns, cells)):
                return True
        return False

    def has_id(self, row_id: object) -> bool:
        return bool(self.marks) and self._mark("id", str(row_id)) in self.marks

    def has_row(self, row: Row) -> bool:
        if not self.marks:
            return False
        return self.matches(fields_of(row)) or self._content_mark(row) in self.marks

    @property
    def key(self) -> str | None:
        """Stands for all of this in a cache key."""
        return digest(sorted(self.marks)) if self.marks else None

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"marks": sorted(self.marks)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Forgotten":
        return cls(stored["salt"], stored["columns"], set(stored["marks"]), stored["was_learned"])

    def _combined(self, columns: list[str], readings: list[list[Reading]]) -> set[str]:
        return {self._mark("where", columns, each) for each in itertools.product(*readings)}

    def _content_mark(self, row: Row) -> str:
        return self._mark("row", row.prompt, row.references, row.draft, row.columns)

    def _mark(self, *parts: object) -> str:
        return digest(self.salt, *parts)


def _typed_readings(typed: str) -> list[Reading]:
    """A command line has no types, so `7` stands for the text and for the number."""
    readings = [("text", typed)]
    if found := NUMBER.fullmatch(typed):
        readings += _cell_readings(float(typed) if found["fraction"] else int(typed))
    return readings


def _cell_readings(cell: Any) -> list[Reading]:
    match cell:
        case str():
            return [("text", cell)]
        case bool():
            return [("text", str(cell).lower())]
        case float() if cell.is_integer():
            return [("number", str(int(cell)))]
        case int() | float():
            return [("number", str(cell))]
        case list():
            return [reading for item in cell for reading in _cell_readings(item)]
    return []
