"""LaserTagger's encoder with its two decoders."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sc_core.editing.choosing import Chooser
from sc_core.editing.encoder import Encoder
from sc_core.editing.layers import Layer
from sc_core.editing.tagging import ErrorDetector

HEADS, DROPOUT = 4, 0.1


class FeedForward(nn.Module):
    def __init__(self, width: int, tags: int) -> None:
        super().__init__()
        self.head = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(width, tags))

    def forward(self, states: Tensor, tags: Tensor) -> Tensor:
        logits: Tensor = self.head(states)
        return logits

    def decode(self, states: Tensor, firsts: Sequence[int], chooser: Chooser) -> list[int]:
        return chooser.choose(self.head(states[list(firsts)]))


class Autoregressive(nn.Module):
    """One causal layer. It is given the encoder's state at its own place, and sees no other."""

    def __init__(self, width: int, tags: int, places: int, beams: int) -> None:
        super().__init__()
        self.start, self.beams = tags, beams
        self.tags, self.places = nn.Embedding(tags + 1, width), nn.Embedding(places, width)
        for table in (self.tags, self.places):
            nn.init.normal_(table.weight, std=0.1)
        self.project, self.layer = (
            nn.Linear(2 * width, width),
            Layer(width, HEADS, 4 * width, DROPOUT),
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, tags))

    def forward(self, states: Tensor, tags: Tensor) -> Tensor:
        length = states.shape[1]
        previous = nn.functional.pad(tags.clamp(min=0)[:, :-1], (1, 0), value=self.start)
        causal = torch.ones(length, length, dtype=torch.bool, device=states.device).tril()
        mixed, _ = self.layer(self._inputs(previous, slice(length), states), causal)
        logits: Tensor = self.head(mixed)
        return logits

    def decode(self, states: Tensor, firsts: Sequence[int], chooser: Chooser) -> list[int]:
        """Beam search over one text's pieces. A word's later pieces repeat its tag."""
        paths = torch.full((1, 1), self.start, device=states.device)
        scores, past, starts = torch.zeros(1, device=states.device), None, set(firsts)
        for place in range(firsts[-1] + 1):
            own = states[None, place : place + 1].expand(len(paths), -1, -1)
            mixed, past = self.layer(
                self._inputs(paths[:, -1:], slice(place, place + 1), own), None, past
            )
            tags = paths[:, -1]
            if place in starts and chooser.decoding.mode == "sample":
                tags = torch.tensor(chooser.choose(self.head(mixed[:, 0])), device=states.device)
            elif place in starts:
                totals = scores[:, None] + chooser.adjusted(self.head(mixed[:, 0])).log()
                # Branching takes the runners-up.
                scores, best = totals.flatten().topk(
                    min(self.beams + chooser.forced, totals.numel())
                )
                parents, tags = best // totals.shape[1], best % totals.shape[1]
                paths, past = paths[parents], (past[0][parents], past[1][parents])
            paths = torch.cat([paths, tags[:, None]], 1)
        return list(paths[min(chooser.forced, len(paths) - 1), 1:][list(firsts)].tolist())

    def _inputs(self, previous: Tensor, places: slice, states: Tensor) -> Tensor:
        history = self.tags(previous) + self.places.weight[places]
        projected: Tensor = self.project(torch.cat([history, states], -1))
        return projected


class Network(nn.Module):
    def __init__(self, encoder: Encoder, decoder: FeedForward | Autoregressive) -> None:
        super().__init__()
        self.encoder, self.decoder, self.detector = encoder, decoder, ErrorDetector(encoder.width)
