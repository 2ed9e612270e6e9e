"""Of the corrector's tries that fix a text equally well, the one to learn from."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

from sc_core.base.errors import SelfcorrectError
from sc_core.pairs.base import Pair
from sc_core.problems.base import Problem
from sc_core.repair.guards import Assessment, assess


@dataclass(frozen=True)
class Try:
    """A row of `pairing/tries.sql`: a sample of the corrector's, or a trim."""

    parent_id: str
    hypothesis_id: str
    text: str
    source: str
    gain: float
    similarity: float


def with_best_tries(
    problem: Problem, pairs: Sequence[Pair], tries: Mapping[str, Sequence[Try]]
) -> tuple[list[Pair], Counter[str]]:
    """The pairs, each with the try that reads best, and the guards' objections by reason.

    `tries` are by the id of the worse text. Where the guards object to all of a pair's tries,
    another pair takes its place.
    """
    objections = Counter[str]()
    readings: dict[tuple[str, float], tuple[Try, Assessment]] = {}
    kept: list[Pair | None] = []
    for pair in pairs:
        own = tries.get(pair.worse_id, ())
        # Only the corrector's samples are in doubt. The guards have already read a trim.
        samples = {each.hypothesis_id for each in own if each.source == "corrector"}
        if pair.better_id not in samples:
            kept.append(pair)
            continue
        key = pair.worse_id, pair.gain
        if key not in readings:
            readings[key] = _reading_best(problem, pair, own)
        best, assessment = readings[key]
        if assessment.objection:
            objections[f"dropped_by_guard_{assessment.objection}"] += 1
            kept.append(None)
        else:
            better_id = best.hypothesis_id
            kept.append(
                replace(pair, better=best.text, better_id=better_id, similarity=best.similarity)
            )
    if not any(kept):
        raise SelfcorrectError(
            f"The guards object to all {len(pairs)} pairs. Raise inference.max_surprise, "
            "inference.max_dropped or inference.max_added, or set inference.guards = false."
        )
    spares = cycle(filter(None, kept))
    return [replace(pair or next(spares), draw=draw) for draw, pair in enumerate(kept)], objections


def _reading_best(problem: Problem, pair: Pair, tries: Sequence[Try]) -> tuple[Try, Assessment]:
    equals = [each for each in tries if each.gain == pair.gain]
    texts = [each.text for each in equals]
    assessments = assess(problem, pair.prompt, pair.worse, pair.feedback, texts)
    return min(zip(equals, assessments, strict=True), key=lambda both: both[1].rank)
