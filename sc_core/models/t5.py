"""T5's forward pass on packed rows, with fused attention. It runs transformers' own modules.

Beside padding nothing, it lets each row of a batch be at its own place in its text, which
draft-guided decoding needs and transformers' T5 cannot do.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from sc_core.models.packing import Packing

Rows = Sequence[Sequence[int]]
#: Takes a layer's number and its new keys and values, packed. Gives all that it may attend to.
Remember = Callable[[int, Tensor, Tensor], tuple[Tensor, Tensor]]
MASKED, FEW_ROWS = -1e9, 32


@dataclass(frozen=True)
class Source:
    """Encoded inputs: each decoder layer's keys and values, and a bias that hides padding."""

    memories: list[tuple[Tensor, Tensor]]
    bias: Tensor

    def of(self, rows: Tensor) -> "Source":
        return Source(
            [(keys[rows], values[rows]) for keys, values in self.memories], self.bias[rows]
        )


class PackedT5:
    def __init__(self, network: Any) -> None:
        self.network, self.config, self.heads = network, network.config, network.config.num_heads

    def encode(self, rows: Rows) -> Source:
        stack = self.network.encoder
        states, packing = self._embed(stack, rows)
        hidden = (MASKED * ~packing.real)[:, None, None]
        places = torch.arange(packing.width, device=states.device)
        bias = self._position_bias(stack, places[None], packing.width) + hidden
        for own, feed in (block.layer for block in stack.block):
            normed, attention = _norm(own.layer_norm, states), own.SelfAttention
            memory = self._spread(
                packing, _linear(attention.k, normed), _linear(attention.v, normed)
            )
            states = states + self._attend(attention, normed, packing, memory, bias)
            states = states + self._feed(feed, states)
        states = self._drop(_norm(stack.final_layer_norm, states))
        crossing = (block.layer[1].EncDecAttention for block in self.network.decoder.block)
        return Source(
            [self._spread(packing, _linear(a.k, states), _linear(a.v, states)) for a in crossing],
            hidden,
        )

    def decode(
        self,
        states: Tensor,
        packing: Packing,
        starts: Tensor,
        seen: int,
        source: Source,
        remember: Remember,
    ) -> Tensor:
        """The new states of embedded tokens. Each row begins at its own place in `starts`."""
        stack = self.network.decoder
        places = starts[:, None] + torch.arange(packing.width, device=starts.device)
        future = torch.arange(seen, device=starts.device) > places[..., None]
        bias = self._position_bias(stack, places, seen) + (MASKED * future)[:, None]
        for number, (own, cross, feed) in enumerate(block.layer for block in stack.block):
            normed, attention = _norm(own.layer_norm, states), own.SelfAttention
            memory = remember(number, _linear(attention.k, normed), _linear(attention.v, normed))
            states = states + self._attend(attention, normed, packing, memory, bias)
            normed, memory = _norm(cross.layer_norm, states), source.memories[number]
            states = states + self._attend(
                cross.EncDecAttention, normed, packing, memory, source.bias
            )
            states = states + self._feed(feed, states)
        return states

    def embed_targets(self, rows: Rows) -> tuple[Tensor, Packing]:
        return self._embed(self.network.decoder, rows)

    def logits(self, states: Tensor) -> Tensor:
        states = self._drop(_norm(self.network.decoder.final_layer_norm, states))
        scale = self.config.d_model**-0.5 if self.config.scale_decoder_outputs else 1
        logits: Tensor = _linear(self.network.lm_head, states * scale)
        return logits

    def teacher_forced(self, inputs: Rows, targets: Rows) -> Tensor:
        """The logits after every token of `targets`, the rows one after another."""
        source, (states, packing) = self.encode(inputs), self.embed_targets(targets)

        def remember(_: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
            return self._spread(packing, keys, values)

        start = packing.rows.new_zeros(1)
        return self.logits(self.decode(states, packing, start, packing.width, source, remember))

    def _embed(self, stack: Any, rows: Rows) -> tuple[Tensor, Packing]:
        device = stack.embed_tokens.weight.device
        ids = torch.tensor([token for row in rows for token in row], device=device)
        return self._drop(stack.embed_tokens(ids)), Packing([len(row) for row in rows], device)

    def _spread(self, packing: Packing, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        return packing.spread(keys, self.heads), packing.spread(values, self.heads)

    def _position_bias(self, stack: Any, places: Tensor, seen: int) -> Tensor:
        first = stack.block[0].layer[0].SelfAttention
        buckets = first._relative_position_bucket(
            torch.arange(seen, device=places.device) - places[..., None],
            bidirectional=stack is self.network.encoder,
            num_buckets=self.config.relative_attention_num_buckets,
            max_distance=self.config.relative_attention_max_distance,
        )
        bias: Tensor = first.relative_attention_bias(buckets).permute(0, 3, 1, 2).contiguous()
        return bias

    def _attend(
        self,
        attention: Any,
        normed: Tensor,
        packing: Packing,
        memory: tuple[Tensor, Tensor],
        bias: Tensor,
    ) -> Tensor:
        queries = packing.spread(_linear(attention.q, normed), self.heads)
        dropout = self.config.dropout_rate * self.network.training
        mixed = functional.scaled_dot_product_attention(
            queries, *memory, bias.to(queries.dtype), dropout, scale=1.0
        )
        return self._drop(_linear(attention.o, packing.gather(mixed)))

    def _feed(self, layer: Any, states: Tensor) -> Tensor:
        dense, normed = layer.DenseReluDense, _norm(layer.layer_norm, states)
        if not self.config.is_gated_act:
            inner = dense.act(_linear(dense.wi, normed))
        elif self.config.dense_act_fn == "gelu_new":  # The same function, in one kernel.
            inner = functional.gelu(_linear(dense.wi_0, normed), approximate="tanh") * _linear(
                dense.wi_1, normed
            )
        else:
            inner = dense.act(_linear(dense.wi_0, normed)) * _linear(dense.wi_1, normed)
        return self._drop(_linear(dense.wo, self._drop(inner)))

    def _drop(self, states: Tensor) -> Tensor:
        return (
            functional.dropout(states, self.config.dropout_rate)
            if self.network.training
            else states
        )


def _norm(layer: Any, states: Tensor) -> Tensor:
    return functional.rms_norm(
        states.float(), layer.weight.shape, layer.weight, layer.variance_epsilon
    )


def _linear(layer: Any, states: Tensor) -> Tensor:
    """On a CPU, a few rows go through a matrix about twice as fast with the matrix on the left."""
    few = 1 < len(states) <= FEW_ROWS and states.is_cpu and not torch.is_grad_enabled()
    plain = few and type(layer) is torch.nn.Linear
    result: Tensor = (layer.weight @ states.T).T.contiguous() if plain else layer(states)
    return result
