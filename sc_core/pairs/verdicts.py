"""Pairs on people's word, whatever the value says."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sc_core.data.records import Row
from sc_core.pairs.base import Draft, Made, Pair, Source
from sc_core.pairs.retries import cut_down
from sc_core.problems.base import Problem
from sc_core.problems.survey import fails
from sc_core.text.edits import Spacing
from sc_core.text.tokens import split


class Verdicts(Source):
    name = "verdicts"
    query = "verdicts"

    def teach(self, problem: Problem, drawn: Sequence[tuple[Row, Pair]]) -> list[Pair]:
        """A rewrite of a failing text is taught whole and as its fix, in turn.

        Unlike a retry it is not only cut down, as a person also fixes what the value cannot see.
        """
        times_drawn = Counter[tuple[str, str]]()
        fixes: dict[tuple[str, str], str] = {}
        taught = []
        for row, pair in drawn:
            key = pair.worse_id, pair.better_id
            times_drawn[key] += 1
            if pair.kind == "keep" or times_drawn[key] % 2:
                taught.append(pair)
                continue
            if key not in fixes:
                fixes[key] = _fix(problem, row, pair)
            taught.append(replace(pair, better=fixes[key]))
        return taught


def _fix(problem: Problem, row: Row, pair: Pair) -> str:
    """The rewrite stays whole unless the value can tell which of its edits fixed the fault."""
    before, after = problem.judge([row, row], [pair.worse, pair.better])
    if not (fails(before, problem.target) and after.reaches(problem.target)):
        return pair.better
    rewrite = Made(Draft(row, pair.worse, before), pair.better, after, "verdict")
    return cut_down(problem, rewrite, Spacing([split(pair.worse), split(pair.better)])).text
