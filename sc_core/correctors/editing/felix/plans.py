"""Felix's plan for a text: what stays, in which order, and where gaps open.

Places count the start as 0, so the draft's first piece is 1, and the end follows its last.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise

import numpy as np
import numpy.typing as npt

from sc_core.correctors.editing.alignment import align
from sc_core.correctors.editing.text import Token

#: What stands in the filler's input beside the draft's own places.
MASK, OPEN, CLOSE = -1, -2, -3
SHORTEST_MOVE = 2


@dataclass(frozen=True)
class Plan:
    #: The kept places in their new order, from the start to the end.
    chain: list[int]
    #: By place: how many masks follow it.
    masks: list[int]

    def successors(self) -> list[int]:
        """Where each place points. A deleted one, and the end, point to the start."""
        following = dict(pairwise(self.chain))
        return [following.get(place, 0) for place in range(len(self.masks))]

    def layout(self) -> list[int]:
        """Each kept place, its masks, then the deleted run that follows it in the draft."""
        kept, laid = set(self.chain), []
        for place in self.chain[:-1]:
            end = next(n for n in range(place + 1, len(self.masks)) if n in kept)
            laid += [place, *[MASK] * sum(self.masks[place:end])]
            laid += [OPEN, *range(place + 1, end), CLOSE] if end > place + 1 else []
        return laid[1:]

    def apply(self, source: Sequence[Token], fillings: Sequence[Token | None]) -> list[Token]:
        """One filling per mask; None is a surplus mask's padding."""
        kept, filled = set(self.chain), iter(fillings)
        tokens = (
            next(filled) if n == MASK else source[n - 1]
            for n in self.layout()
            if n == MASK or n in kept
        )
        return [token for token in tokens if token]


def with_word_starts(kept: list[int], masks: list[int], source: Sequence[Token]) -> list[int]:
    """Also keep the start of a word whose end would otherwise be glued to the word before."""
    chain = kept[:1]
    for before, place in pairwise(kept):
        first = place
        while before < first <= len(source) and source[first - 1].joined:
            first -= 1
        orphaned = before < first and not any(masks[before:place])
        chain += range(first if orphaned else place, place + 1)
    return chain


def link(
    source: Sequence[Hashable], target: Sequence[Hashable]
) -> tuple[list[int], dict[int, list[int]]]:
    """The chain that takes the nearest unused equal piece, and what is inserted by place."""
    unused: dict[Hashable, list[int]] = {}
    for place, key in enumerate(source, 1):
        unused.setdefault(key, []).append(place)
    chain, inserted = [0], dict[int, list[int]]()
    for number, key in enumerate(target):
        if unused.get(key):
            chain.append(min(unused[key], key=lambda place: abs(place - chain[-1])))
            unused[key].remove(chain[-1])
        else:
            inserted.setdefault(chain[-1], []).append(number)
    return [*chain, len(source) + 1], inserted


def link_in_order(
    source: Sequence[Hashable], target: Sequence[Hashable]
) -> tuple[list[int], dict[int, list[int]]]:
    """As `link`, but with no reordering. What replaces a deleted run hangs on its first piece.

    Where a run ends is often unsure, and would spread the insertion's odds over several pieces.
    """
    chain, inserted = [0], dict[int, list[int]]()
    for move in align(source, target, ("keep", "insert", "delete")):
        if move.kind == "keep":
            chain.append(move.source + 1)
        elif move.kind == "insert":
            inserted.setdefault(min(move.source, chain[-1] + 1), []).append(move.target)
    return [*chain, len(source) + 1], inserted


def link_with_few_moves(
    source: Sequence[Hashable], target: Sequence[Hashable]
) -> tuple[list[int], dict[int, list[int]]]:
    """As `link_in_order`, but a run of pieces that would be deleted and inserted again is moved.

    `link` also moves every stray `the` and comma, which little data cannot teach.
    """
    moves = align(source, target, ("keep", "insert", "delete"))
    places = {move.target: move.source + 1 for move in moves if move.kind == "keep"}
    kept = set(places.values())
    old = [object() if place in kept else key for place, key in enumerate(source, 1)]
    new = [object() if number in places else key for number, key in enumerate(target)]
    for first, number, size in SequenceMatcher(None, old, new, False).get_matching_blocks():
        if size >= SHORTEST_MOVE:
            places |= {number + n: first + 1 + n for n in range(size)}
    chain, inserted = [0], dict[int, list[int]]()
    for number in range(len(target)):
        if number in places:
            chain.append(places[number])
        else:
            inserted.setdefault(chain[-1], []).append(number)
    return [*chain, len(source) + 1], inserted


def best_chain(
    log_chances: npt.NDArray[np.float32], kept: Sequence[int], beams: int
) -> list[int] | None:
    """Beam search from the start, through each kept place once, to the end. So it has no cycle."""
    scores = log_chances[np.ix_(kept, kept)].astype(float)
    if np.isnan(scores).any():
        return None
    scores, count = np.maximum(scores, -1e30), len(kept)
    paths, totals = np.zeros((1, 1), int), np.zeros(1)
    for _ in range(count - 2):
        options = totals[:, None] + scores[paths[:, -1]]
        options[:, -1] = -np.inf
        np.put_along_axis(options, paths, -np.inf, 1)
        best = np.argsort(-options, axis=None, kind="stable")[:beams]
        parents, places = np.divmod(best[np.isfinite(options.flat[best])], count)
        paths, totals = np.column_stack([paths[parents], places]), options[parents, places]
    winner = paths[np.argmax(totals + scores[paths[:, -1], -1])]
    return [*(kept[place] for place in winner), kept[-1]]
