"""Comparing what the corrector tried on one text: which try to imitate, and which to avoid."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

from sc_core.base.digests import derive_seed
from sc_core.base.errors import SelfcorrectError
from sc_core.problems.base import Problem
from sc_core.repair.guards import Assessment, assess
from sc_storage.pool.records import Pair

#: A row of `pairing/tries.sql`.
Try = dict[str, Any]
#: Of two tries with one value, the other is worse if it reads so many nats less likely or, with no
#: guards, changes so much more of the text.
WORSE_READING, NEEDLESS_CHANGE = 2.0, 0.2


def compare_tries(
    problem: Problem, pairs: Sequence[Pair], tries: dict[str, list[Try]], seed: int
) -> tuple[list[Pair], Counter[str]]:
    """The pairs, each with the try that reads best and one to avoid, as the settings ask."""
    settings, counts = problem.settings, Counter[str]()
    guards = settings.inference.guards
    read: dict[tuple[str, str], Assessment] = {}
    kept: list[Pair | None] = []
    for pair in pairs:
        own = tries.get(pair.worse_id, [])
        # The guards have already read a trim.
        samples = (each["hypothesis_id"] for each in own if each["source"] == "corrector")
        if guards and pair.better_id in samples:
            rivals = [each for each in own if each["gain"] == pair.gain]
            if new := [t["text"] for t in rivals if (pair.worse_id, t["text"]) not in read]:
                found = assess(problem, pair.prompt, pair.worse, pair.feedback, new)
                read |= {(pair.worse_id, t): each for t, each in zip(new, found, strict=True)}
            best = min(rivals, key=lambda each: read[pair.worse_id, each["text"]].rank)
            if reason := read[pair.worse_id, best["text"]].objection:
                counts[f"dropped_by_guard_{reason}"] += 1
                kept.append(None)
                continue
            pair = replace(
                pair,
                better=best["text"],
                better_id=best["hypothesis_id"],
                similarity=best["similarity"],
            )
        worse = [each["text"] for each in own if _is_worse(each, pair, read)]
        if settings.loop.preference and worse:
            rejected = random.Random(derive_seed(seed, pair.draw)).choice(worse)
            pair = replace(pair, rejected=rejected)
        kept.append(pair)
    if not any(kept):
        raise SelfcorrectError(
            f"The guards object to all {len(pairs)} pairs. Raise inference.max_surprise, "
            "inference.max_dropped or inference.max_added, or set inference.guards = false."
        )
    spare = cycle(filter(None, kept))
    final = [replace(pair or next(spare), draw=draw) for draw, pair in enumerate(kept)]
    counts["with_a_rejected_try"] = sum(pair.rejected is not None for pair in final)
    return final, counts


def _is_worse(tried: Try, pair: Pair, read: dict[tuple[str, str], Assessment]) -> bool:
    if tried["text"] == pair.better or tried["gain"] != pair.gain:
        return bool(tried["gain"] < pair.gain)
    theirs, ours = (read.get((pair.worse_id, text)) for text in (tried["text"], pair.better))
    if theirs and ours:
        return bool(theirs.objection) or theirs.cost > ours.cost + WORSE_READING
    return pair.kind == "keep" or tried["similarity"] < pair.similarity - NEEDLESS_CHANGE
