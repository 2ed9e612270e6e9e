"""Write a text that holds given concepts or slots. The value is the share that it holds."""

import random
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from sc_core.data.records import Row, Score
from sc_core.problems.base import Problem, text_list
from sc_core.problems.lexical.constraints import Constraint, concept, slots
from sc_core.problems.lexical.omissions import omit
from sc_core.text.words import words


class LexicalProblem(Problem):
    line_column = "concepts"
    template = "Write a sentence with these words: {concepts}"
    target = 1.0

    def read_row(self, fields: dict[str, Any]) -> Row:
        cell = fields.get("concepts")
        if not cell and fields.get("mr"):
            names = [slot.name for slot in slots(str(fields["mr"]))]
            return super().read_row({**fields, "concepts": names})
        concepts = text_list(cell, "concepts")
        if concepts == [cell]:
            concepts = re.split(r"[,;|]", concepts[0])
            if len(concepts) == 1 and len(concepts[0].split()) > 1:
                raise ValueError(
                    f"`concepts` is {cell!r}: several words or one phrase? "
                    "Put commas between concepts, or one after a single phrase"
                )
        concepts = list(dict.fromkeys(each.strip() for each in concepts if words(each)))
        if not concepts:
            raise ValueError(
                f"has no `concepts` (its columns: {', '.join(fields)}). "
                'Give them as ["dog", "catch"] or "dog, catch", or give an `mr`'
            )
        return super().read_row({**fields, "concepts": concepts})

    def known_columns(self) -> set[str]:
        return super().known_columns() | {"mr"}

    def identity(self, row: Row) -> object:
        return sorted(name.casefold() for name in row.columns["concepts"])

    def phrases(self, row: Row) -> list[tuple[str, ...]]:
        return [constraint.phrases for constraint in _constraints(row)]

    def score(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score]:
        scores = []
        for row, text in zip(rows, texts, strict=True):
            absent, total = missing(row, text), len(row.columns["concepts"])
            scores.append(Score((total - len(absent)) / total, _advice(absent)))
        return scores

    def pair_feedback(self, row: Row, worse: str, feedback: str | None, better: str) -> str | None:
        still_absent = missing(row, better)
        return _advice([name for name in missing(row, worse) if name not in still_absent])

    def spoil(self, row: Row, text: str, dice: random.Random) -> str | None:
        return omit(text, _constraints(row), dice) or super().spoil(row, text, dice)

    def baselines(self) -> dict[str, Callable[[Row, str], str]]:
        return {"append": _append_missing}

    def metrics(self, rows: Sequence[Row], texts: Sequence[str]) -> dict[str, float]:
        # The literature calls both of these "coverage". Unlike the value, they ignore any guard.
        shares = [score.value or 0.0 for score in self.score(rows, texts)]
        return {
            "coverage": sum(shares) / len(shares),
            "all_concepts": shares.count(1.0) / len(shares),
        }


def missing(row: Row, text: str) -> list[str]:
    text_words = words(text)
    return [each.name for each in _constraints(row) if not each.is_met(text_words)]


def _constraints(row: Row) -> Sequence[Constraint]:
    names = row.columns["concepts"]
    # A row that gives its own concepts is held to those, whatever its `mr` says.
    with suppress(ValueError):
        given = slots(str(row.columns["mr"])) if "mr" in row.columns else ()
        if [slot.name for slot in given] == names:
            return given
    return [concept(name) for name in names]


def _advice(concepts: list[str]) -> str:
    return f"add {', '.join(concepts)}" if concepts else ""


def _append_missing(row: Row, draft: str) -> str:
    return " ".join([draft, *missing(row, draft)])
