"""Finding the likeliest way to write something new.

Greedy rounds stall: the corrector returns its input, and the next round does so again. The texts
already seen form a tree of tokens. One teacher-forced pass gives the probability of every way
to step off that tree, and decoding goes on greedily from the best, with that pass's cache.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch

from sc_core.models.decoding.stepper import Decoder, Stepper, start_stepper
from sc_core.models.loading.language_model import Ids


def branch(
    model: Decoder, inputs: Sequence[Ids], seen: Sequence[Sequence[Ids]]
) -> tuple[list[Ids], Stepper | None]:
    """For each input, the likeliest prefix that begins none of its `seen` targets.

    If there is a stepper, it has been fed all but the last token of each prefix.
    """
    paths = [(row, target) for row, targets in enumerate(seen) for target in targets]
    trees = [_tree(targets, model.tokens.ends) for targets in seen]
    stepper = start_stepper(model, [inputs[row] for row, _ in paths])
    lengths = [len(target) for _, target in paths]
    chunks = [
        opening + target[:-1] for opening, (_, target) in zip(stepper.openings, paths, strict=True)
    ]
    best: list[tuple[float, Ids, int]] = [(-float("inf"), [], 0) for _ in inputs]
    for path, logits in enumerate(stepper.feed(chunks, lengths).split(lengths)):
        row, target = paths[path]
        departure = _best_departure(logits.float().log_softmax(-1), target, trees[row])
        best[row] = max(best[row], (*departure, path))
    if not stepper.can_rewind:
        return [prefix for _, prefix, _ in best], None
    stepper.keep([path for *_, path in best])
    stepper.rewind([lengths[path] - len(prefix) for _, prefix, path in best])
    return [prefix for _, prefix, _ in best], stepper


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
    """`log_chances` is [places, vocabulary]. Returns the best prefix's log probability, and it."""
    along = log_chances[range(len(target)), target]
    for place in range(len(target)):
        log_chances[place, list(tree[tuple(target[:place])])] = -float("inf")
    leaving, tokens = log_chances.max(-1)
    # By place: follow the target up to there, then take the best token that is not in the tree.
    totals = along.cumsum(0) - along + leaving
    place = int(totals.argmax())
    return float(totals[place]), [*target[:place], int(tokens[place])]
