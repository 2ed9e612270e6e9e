"""EditNTS's encoder, programmer and interpreter."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from sc_core.correctors.editing.layers import within
from sc_core.settings.options import EditNtsOptions

TAG_WIDTH = 30
State = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Encoded:
    states: Tensor
    real: Tensor
    #: Where both of the other LSTMs start.
    final: State


class Lstm(nn.LSTM):
    """It has no dropout of its own, so its mode only tells cuDNN whether a backward pass follows.

    cuDNN refuses that pass after a forward one in eval mode, which is how a network learns when
    `corrector.dropout` is off.
    """

    def forward(self, inputs: Any, state: State | None = None) -> Any:
        self.training = torch.is_grad_enabled()
        return super().forward(inputs, state)


class Network(nn.Module):
    def __init__(self, words: int, tags: int, options: EditNtsOptions) -> None:
        super().__init__()
        width, narrow = options.width, options.word_width
        self.words, self.bias = nn.Embedding(words, narrow), nn.Parameter(torch.zeros(words))
        nn.init.normal_(self.words.weight, std=0.3)
        self.tags = nn.Embedding(tags, TAG_WIDTH) if tags else None
        self.encoder = Lstm(
            narrow + TAG_WIDTH * bool(tags), width // 2, batch_first=True, bidirectional=True
        )
        self.programmer = Lstm(narrow, width, batch_first=True)
        self.interpreter = Lstm(narrow, width, batch_first=True)
        self.bilinear, self.mix = nn.Linear(width, width, bias=False), nn.Linear(4 * width, narrow)
        self.dropout = nn.Dropout(options.dropout)

    def embed(self, ids: Tensor) -> Tensor:
        embedded: Tensor = self.dropout(self.words(ids))
        return embedded

    def encode(self, ids: Tensor, tags: Tensor, lengths: list[int]) -> Encoded:
        inputs = torch.cat([self.embed(ids), self.tags(tags)], -1) if self.tags else self.embed(ids)
        packed = pack_padded_sequence(
            inputs, torch.tensor(lengths), batch_first=True, enforce_sorted=False
        )
        states, (hidden, cell) = self.encoder(packed)
        final = torch.cat(list(hidden), -1)[None], torch.cat(list(cell), -1)[None]
        return Encoded(
            pad_packed_sequence(states, batch_first=True)[0], within(lengths, ids.device), final
        )

    def forward(
        self, encoded: Encoded, actions: Tensor, pointers: Tensor, written: Tensor
    ) -> Tensor:
        """The next action's logits, from the programmer's and the interpreter's states."""
        scores = self.bilinear(actions) @ encoded.states.transpose(1, 2)
        context = (
            scores.masked_fill(~encoded.real[:, None], -torch.inf).softmax(-1) @ encoded.states
        )
        features = torch.cat([actions, context, at_places(encoded.states, pointers), written], -1)
        return nn.functional.linear(
            self.mix(self.dropout(features)).tanh(), self.words.weight, self.bias
        )


def at_places(states: Tensor, places: Tensor) -> Tensor:
    return states.gather(1, places[..., None].expand(-1, -1, states.shape[-1]))
