"""The pool's texts and pairs, from the stage that makes them to their Parquet files."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from sc_core.data.records import Example, Score
from sc_core.pairs.base import Pair
from sc_storage.pool.tables import read_table, write_table


@dataclass(frozen=True)
class Hypothesis:
    """One text for a prompt. Until it is scored it is a candidate, and no part of the pool."""

    prompt_id: str
    text: str
    #: What made it; docs/reference/runs.md lists them.
    source: str
    parent_id: str | None = None
    cut_off: bool = False
    iteration: int = 0
    score: Score = field(default_factory=Score)

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(f"{self.prompt_id}\0{self.text}".encode()).hexdigest()[:16]

    def child(self, text: str, source: str) -> "Hypothesis":
        return Hypothesis(self.prompt_id, text, source, parent_id=self.id)

    def as_columns(self) -> dict[str, Any]:
        return vars(self) | vars(self.score) | {"hypothesis_id": self.id}

    @classmethod
    def from_columns(cls, row: Mapping[str, Any]) -> "Hypothesis":
        """A candidate's row has no iteration and no score."""
        parts = dict(row.get("parts") or ())
        score = Score(row.get("value"), row.get("feedback"), parts, row.get("error"))
        made = row["prompt_id"], row["text"], row["source"], row["parent_id"], row["cut_off"]
        return cls(*made, row.get("iteration", 0), score)


def write_hypotheses(
    folder: Path, table: Literal["hypotheses", "candidates"], hypotheses: Iterable[Hypothesis]
) -> None:
    write_table(folder, table, (each.as_columns() for each in hypotheses))


def read_hypotheses(paths: Sequence[Path]) -> list[Hypothesis]:
    return [Hypothesis.from_columns(row) for row in read_table(paths)]


def write_pairs(folder: Path, iteration: int, pairs: Sequence[Pair]) -> None:
    """Their ids for the pool, and their texts for the corrector."""
    write_table(folder, "pairs", (vars(pair) | {"iteration": iteration} for pair in pairs))
    write_table(folder, "examples", map(vars, pairs))


def read_examples(paths: Sequence[Path]) -> list[Example]:
    # A file from an earlier release may have other columns, or no `source`.
    return [
        Example(row["prompt"], row["worse"], row["feedback"], row["better"], row.get("source"))
        for row in read_table(paths)
    ]
