"""Finding the likeliest way to write something new.

Greedy rounds stall: the corrector returns its input, and the next round does so again. The texts
already seen form a tree of tokens. One teacher-forced pass gives the probability of every way
to step off that tree, and decoding goes on greedily from the best.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch

from sc_core.models.language_model import Ids, LanguageModel, batches_by_length

BATCH_TOKENS = 2048


def likeliest_departures(
    model: LanguageModel, inputs: Sequence[Ids], seen: Sequence[Sequence[Ids]]
) -> list[Ids]:
    """For each input, the likeliest prefix that begins none of its `seen` targets."""
    paths = [(row, target) for row, targets in enumerate(seen) for target in targets]
    trees = [_tree(targets, model.tokens.ends) for targets in seen]
    best: list[tuple[float, Ids]] = [(-float("inf"), []) for _ in inputs]
    lengths = [len(inputs[row]) + len(target) for row, target in paths]
    for batch in batches_by_length(lengths, BATCH_TOKENS):
        rows, targets = zip(*(paths[index] for index in batch), strict=True)
        with torch.inference_mode():
            scores = model.target_logits([inputs[row] for row in rows], targets).log_softmax(-1)
            pieces = scores.split([len(target) for target in targets])
            for row, target, piece in zip(rows, targets, pieces, strict=True):
                best[row] = max(best[row], _best_departure(piece, target, trees[row]))
    return [prefix for _, prefix in best]


def _tree(targets: Sequence[Ids], ends: Ids) -> dict[tuple[int, ...], set[int]]:
    """The tokens that follow each prefix in some target."""
    tree: dict[tuple[int, ...], set[int]] = defaultdict(set)
    for target in targets:
        for place, token in enumerate(target):
            tree[tuple(target[:place])].update(ends if token in ends else [token])
    return tree


def _best_departure(
    log_chances: torch.Tensor, target: Ids, tree: dict[tuple[int, ...], set[int]]
) -> tuple[float, Ids]:
    along = log_chances[range(len(target)), target]
    for place in range(len(target)):
        log_chances[place, list(tree[tuple(target[:place])])] = -float("inf")
    leaving, tokens = log_chances.max(-1)
    totals = along.cumsum(0) - along + leaving
    place = int(totals.argmax())
    return float(totals[place]), [*target[:place], int(tokens[place])]
