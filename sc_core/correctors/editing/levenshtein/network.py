"""The Levenshtein Transformer's encoder, and its one decoder with three heads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from sc_core.correctors.editing.layers import KeysValues, Layer
from sc_core.correctors.editing.levenshtein.expert import MOST_PLACEHOLDERS
from sc_core.correctors.editing.levenshtein.locality import near_diagonal, near_itself
from sc_core.correctors.editing.levenshtein.pretrained import Pretrained
from sc_core.correctors.editing.pieces import END, PLACEHOLDER, START, Pieces
from sc_core.models.kernels.packing import Packing
from sc_core.settings.options import LevenshteinOptions

Rows = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Source:
    """The encoded sources, as each decoder layer's keys and values."""

    memories: list[KeysValues]
    #: [rows, places]: whether there is a token.
    real: Tensor

    def of(self, rows: list[int]) -> "Source":
        if rows == list(range(len(self.real))):
            return self
        return Source([(k[rows], v[rows]) for k, v in self.memories], self.real[rows])


class Network(nn.Module):
    def __init__(
        self, pieces: int, places: int, options: LevenshteinOptions, pretrained: Pretrained | None
    ) -> None:
        super().__init__()
        width, self.exit = options.width, options.exit_layer or options.layers
        self.words, self.places = nn.Embedding(pieces, width), nn.Embedding(places, width)
        nn.init.normal_(self.words.weight, std=width**-0.5)
        # Learned, but begun as sinusoids, so that a place is like its neighbours from the start.
        angles = torch.arange(places)[:, None] * 1e4 ** -(torch.arange(width) // 2 * 2 / width)
        self.places.weight.data = (angles + torch.arange(width) % 2 * torch.pi / 2).sin()
        sizes = width, options.heads, 4 * width, options.dropout
        self.encoder = nn.ModuleList(Layer(*sizes) for _ in range(options.layers))
        self.decoder: Any = nn.ModuleList(Layer(*sizes, cross=True) for _ in range(options.layers))
        self.norms, self.dropout = (
            nn.ModuleList(nn.LayerNorm(width) for _ in range(3)),
            nn.Dropout(options.dropout),
        )
        self.deletion, self.count = nn.Linear(width, 2), nn.Linear(2 * width, MOST_PLACEHOLDERS + 1)
        self.options, self.pretrained = options, pretrained
        if pretrained:
            self.projection = nn.Linear(pretrained.encoder.width, width)

    @torch.no_grad()
    def start_from(self, pretrained: Pretrained, pieces: Pieces) -> None:
        """Project the source and the pieces alike, so that a word starts near its translation."""
        numbers, vectors = pretrained.vectors(pieces)
        vectors = vectors - vectors.mean(0)
        # The principal axes keep most of what tells the pieces apart.
        axes = torch.linalg.svd(vectors, full_matrices=False).Vh[: self.words.embedding_dim]
        self.words.weight[numbers, : len(axes)] = nn.functional.normalize(vectors @ axes.T)
        self.projection.weight[: len(axes)] = axes

    def matrices(self) -> list[nn.Parameter]:
        """Those inside the layers, without the embeddings and the heads."""
        inside = [*self.encoder.parameters(), *self.decoder.parameters()]
        return [weight for weight in inside if weight.ndim == 2]

    def encode(self, rows: Rows) -> Source:
        if self.pretrained:
            states, packing = self._read(self.pretrained, rows)
        else:
            _, states, packing = self._embedded(rows)
        allowed = self._own_mask(packing.real)
        for layer in self.encoder:
            states = layer(states, allowed, packing=packing)
        states = self.norms[0](states)
        memories = [layer.cross.remember(states, packing) for layer in self.decoder]
        return Source(memories, packing.real)

    def deletion_logits(self, rows: Rows, source: Source) -> Tensor:
        """For each token between the boundaries."""
        logits: Tensor = self.deletion(self._at_exit(rows, source)[:, 1:-1])
        return logits

    def count_logits(self, rows: Rows, source: Source) -> Tensor:
        """For each gap."""
        states = self._at_exit(rows, source)
        logits: Tensor = self.count(torch.cat([states[:, :-1], states[:, 1:]], -1))
        return logits

    def token_logits(self, rows: Rows, source: Source) -> Tensor:
        """For each placeholder, the rows one after another."""
        ids, states, _ = self._decode(rows, source, len(self.decoder))
        return nn.functional.linear(self.norms[2](states[ids == PLACEHOLDER]), self.words.weight)

    def _at_exit(self, rows: Rows, source: Source) -> Tensor:
        """By row and place."""
        _, states, packing = self._decode(rows, source, self.exit)
        return packing.spread(self.norms[1](states), heads=1)[:, 0]

    def _decode(self, rows: Rows, source: Source, layers: int) -> tuple[Tensor, Tensor, Packing]:
        ids, states, packing = self._embedded(rows)
        allowed, cross = self._own_mask(packing.real), self._cross_mask(packing.real, source)
        for layer, memory in zip(self.decoder[:layers], source.memories, strict=False):
            states = layer(states, allowed, None, (memory, cross), packing)
        return ids, states, packing

    def _own_mask(self, real: Tensor) -> Tensor:
        if self.options.local_attention:
            return near_itself(real, self.options.heads)
        return real[:, None, None]

    def _cross_mask(self, real: Tensor, source: Source) -> Tensor:
        if self.options.local_attention:
            return near_diagonal(real, source.real, self.options.heads)
        return source.real[:, None, None]

    def _read(self, pretrained: Pretrained, rows: Rows) -> tuple[Tensor, Packing]:
        packing = Packing([len(row) + 2 for row in rows], self.words.weight.device)
        read = pretrained.read(rows)[packing.real]
        states = self.projection(nn.functional.layer_norm(read, read.shape[-1:]))
        return self.dropout(states + self.places(packing.places)), packing

    def _embedded(self, rows: Rows) -> tuple[Tensor, Tensor, Packing]:
        """Packed, as the rows of an imitation step differ widely in length."""
        device = self.words.weight.device
        ids = torch.tensor([piece for row in rows for piece in (START, *row, END)], device=device)
        packing = Packing([len(row) + 2 for row in rows], device)
        states = self.words(ids) * self.words.embedding_dim**0.5 + self.places(packing.places)
        return ids, self.dropout(states), packing
