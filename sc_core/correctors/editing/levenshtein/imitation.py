"""Dual-policy imitation: deletion and insertion each learn on what the other leaves."""

import random
from collections.abc import Sequence

import torch

from sc_core.correctors.editing.layers import IGNORED, mean_cross_entropy, padded
from sc_core.correctors.editing.levenshtein.expert import (
    MOST_PLACEHOLDERS,
    expert,
    interleaved,
    without,
)
from sc_core.correctors.editing.levenshtein.network import Network, Source
from sc_core.correctors.editing.pieces import PLACEHOLDER, Pieces
from sc_core.correctors.editing.text import Token
from sc_core.settings.options import LevenshteinOptions

TOKEN_SMOOTHING, COUNT_SMOOTHING = 0.1, 0.01
EMPTY_SLOT = Token("", id=PLACEHOLDER)
Tokens = Sequence[Token]


def as_ids(rows: Sequence[Tokens]) -> list[list[int]]:
    return [[token.id for token in row] for row in rows]


def imitation_loss(
    network: Network,
    source: Source,
    pairs: Sequence[tuple[Tokens, Tokens]],
    pieces: Pieces,
    options: LevenshteinOptions,
    rng: random.Random,
) -> torch.Tensor:
    """`pairs` are drafts with their targets."""
    device = source.real.device
    bare = [
        without(draft, expert(draft, target).deletions)
        if rng.random() < options.insert_into_draft
        else _with_some_dropped(target, rng)
        for draft, target in pairs
    ]
    gaps = [expert(row, target).insertions for row, (_, target) in zip(bare, pairs, strict=True)]
    counts = padded(
        [[min(len(gap), MOST_PLACEHOLDERS) for gap in row] for row in gaps], IGNORED, device
    )
    loss = mean_cross_entropy(network.count_logits(as_ids(bare), source), counts, COUNT_SMOOTHING)

    opened = [
        interleaved(row, [[EMPTY_SLOT] * len(g) for g in gs])
        for row, gs in zip(bare, gaps, strict=True)
    ]
    wanted = torch.tensor(
        [t.id for row in gaps for gap in row for t in gap], dtype=torch.long, device=device
    )
    logits = network.token_logits(as_ids(opened), source)
    loss = loss + mean_cross_entropy(logits, wanted, TOKEN_SMOOTHING)

    writable = logits.detach().index_fill(
        1, torch.tensor(pieces.unwritable, device=device), -torch.inf
    )
    guesses = map(pieces.written, writable.argmax(-1).tolist())
    filled = [[next(guesses) if token is EMPTY_SLOT else token for token in row] for row in opened]
    flawed = [
        draft if rng.random() < options.delete_from_draft else row
        for row, (draft, _) in zip(filled, pairs, strict=True)
    ]
    deletions = [
        expert(row, target).deletions for row, (_, target) in zip(flawed, pairs, strict=True)
    ]
    found = network.deletion_logits(as_ids(flawed), source)
    return loss + mean_cross_entropy(found, padded(deletions, IGNORED, device))


def _with_some_dropped(target: Tokens, rng: random.Random) -> list[Token]:
    kept = sorted(rng.sample(range(len(target)), rng.randint(0, len(target))))
    return [target[place] for place in kept]
