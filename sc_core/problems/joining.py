"""New rows beside those that a run holds: which of them are news, and the split of each."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from sc_core.base.digests import digest
from sc_core.base.grouping import grouped
from sc_core.data.forgotten import Forgotten
from sc_core.data.records import Row
from sc_core.problems.base import Problem
from sc_core.problems.intake import Batch, allow_faults, read_batch
from sc_core.problems.rows import former_rows, placed_rows
from sc_core.problems.splits import (
    ID_TAKEN,
    SKIPPED_AS_FORGOTTEN,
    group_keys,
    row_checks,
    unique_names,
)
from sc_core.problems.survey import MOST_HELD_OUT


def index_entry(prompt_id: str, row: Row, problem: Problem) -> dict[str, Any]:
    """What later rows must know of a stored one. The rows of a held-out file have no group."""
    split, _, name = prompt_id.partition("/")
    is_apart = split == "validation" and problem.settings.problem.validation
    return {
        "split": split,
        "name": name,
        "id": str(row.id),
        "content": _content(row),
        "asks": _asks(row, problem),
        "group": None if is_apart else _group(row, problem),
        "logged": row.draft is not None and bool(row.prompt),
    }


class Joining:
    """Reads the index of the rows that are held, and never those rows themselves."""

    def __init__(
        self,
        index: pl.DataFrame,
        test: list[Row],
        problem: Problem,
        forgotten: Forgotten | None = None,
    ) -> None:
        self.forgotten = forgotten or Forgotten()
        self.problem, self.settings = problem, problem.settings
        self.pooled = index.filter(pl.col("group").is_not_null())
        self.held_out = index.filter(pl.col("group").is_null())
        self.index, self.test = index, {_asks(row, problem) for row in test}
        self.counts: Counter[str] = Counter()

    def splits(self, batches: dict[str, Batch]) -> dict[str, list[tuple[Row, str]]]:
        """Each split's new rows, with their unique names."""
        validation = self._read(batches.get("validation"), self.held_out, training=False)
        validation = self._apart(validation, self.pooled, set())
        rows = self._read(batches.get("train"), self.pooled, training=True)
        apart = self.test | {_asks(row, self.problem) for row in validation}
        rows = self._apart(rows, self.held_out, apart)
        if self.settings.splits_by_fault:  # The answers to one prompt lend each other repairs.
            rows.sort(key=lambda row: _asks(row, self.problem))
        placed = [*(("validation", row) for row in validation), *self._placed(rows)]
        return {split: self._named(split, each) for split, each in grouped(placed).items()}

    def _read(self, batch: Batch | None, held: pl.DataFrame, training: bool) -> list[Row]:
        if batch is None:
            return []
        faults, source = list[str](), self.settings.path(batch.source)
        records = read_batch(batch, self.problem, faults)
        checks = row_checks(self.problem, training)
        mapping = self.settings.problem.columns
        read = placed_rows(records, mapping, source, self.problem, checks, faults, numbered=False)
        by_place = grouped(records)
        readings = [self._contents(by_place[where], row) for where, row in read]
        alike = held.filter(pl.col("content").is_in([each for own in readings for each in own]))
        known, texts = set(alike.select("id", "content").rows()), set(alike["content"])
        same_id = held.filter(pl.col("id").is_in([str(row.id) for _, row in read]))
        first = {id_: rest for id_, *rest in same_id.select("id", "asks", "logged").rows()}
        last, rows, repeated = self._last_number(held, [row for _, row in read]), [], 0
        for (where, row), contents in zip(read, readings, strict=True):
            if self.forgotten.has_row(row):
                self.counts[SKIPPED_AS_FORGOTTEN] += 1
                continue
            has_known_id = any((str(row.id), content) in known for content in contents)
            if has_known_id or (row.id == where and contents & texts):
                repeated += 1
                continue
            if row.id == where:
                last += 1
                while self.forgotten.has_id(last):
                    last += 1
                row = replace(row, id=last)
            ours = [_asks(row, self.problem), row.draft is not None and bool(row.prompt)]
            theirs = first.setdefault(str(row.id), ours)
            if theirs is ours or (theirs == ours and ours[1]):
                rows.append(row)
            else:
                faults.append(f"{where}: {ID_TAKEN.format(row.id)}.")
        good = len(rows) + repeated + self.counts[SKIPPED_AS_FORGOTTEN]
        allow_faults(faults, good, source, self.settings)
        self.counts.update(dropped_bad_rows=len(faults), dropped_rows_held_already=repeated)
        return rows

    def _contents(self, records: list[dict[str, Any]], row: Row) -> set[str]:
        """The run may hold the row as an earlier release read it. `records` are at its place."""
        # Where several share a line, it cannot be told which of them the row is from.
        former = former_rows(records[0], row, self.problem) if len(records) == 1 else ()
        return {_content(each) for each in (row, *former)}

    def _last_number(self, held: pl.DataFrame, rows: list[Row]) -> int:
        """Rows with no id are numbered on from here, which in one growing file is their place."""
        ids = pl.concat([held["id"], pl.Series([str(row.id) for row in rows], dtype=pl.String)])
        return max(ids.cast(pl.Int64, strict=False).drop_nulls().top_k(1).to_list(), default=0)

    def _apart(self, rows: list[Row], others: pl.DataFrame, also: set[str]) -> list[Row]:
        """A held-out file is the user's own choice, so a repeat can join neither side of it."""
        asks = [_asks(row, self.problem) for row in rows]
        taken = also | set(others.filter(pl.col("asks").is_in(asks))["asks"])
        kept = [row for row, key in zip(rows, asks, strict=True) if key not in taken]
        self.counts["dropped_repeats_across_files"] += len(rows) - len(kept)
        return kept

    def _placed(self, rows: list[Row]) -> Iterator[tuple[str, Row]]:
        """A repeat goes where its prompt is. A new prompt goes by its hash."""
        section, groups = self.settings.problem, [_group(row, self.problem) for row in rows]
        met = self.pooled.filter(pl.col("group").is_in(groups))
        # Prompts that tuned the generator may be in `train` too, which then comes last and wins.
        known = dict(met.sort(pl.col("split") == "train").select("group", "split").rows())
        # The held-out splits grow ever more slowly, as each iteration runs on all of validation.
        most = MOST_HELD_OUT / max(self.pooled["group"].n_unique() + len({*groups} - {*known}), 1)
        validation = min(section.validation_share, most) * (not section.validation)
        test = min(section.test_share, most)
        for group, row in zip(groups, rows, strict=True):
            lot = int(digest("joining", group)[:8], 16) / 16**8
            drawn = "validation" if lot < validation else "test" if 1 - lot <= test else "train"
            yield known.get(group, drawn), row

    def _named(self, split: str, rows: list[Row]) -> list[tuple[Row, str]]:
        ids = [str(row.id) for row in rows]
        clashing = pl.col("id").is_in(ids) | pl.col("name").is_in(ids)
        held = self.index.filter((pl.col("split") == split) & clashing)["name"]
        return list(zip(rows, unique_names(rows, set(held)), strict=True))


def _content(row: Row) -> str:
    return digest(row.prompt, row.references, row.draft, row.columns)[:20]


def _asks(row: Row, problem: Problem) -> str:
    return digest(problem.identity(row))[:20]


def _group(row: Row, problem: Problem) -> str:
    return group_keys([row], problem)[0][:20]
