"""Llama-shaped models on packed rows. The forward pass is transformers' own.

It is given all tokens end to end as one row, each with its own position. Only attention, which
transformers lets us register, sees them by row, as [rows, heads, places, head size].
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional

from sc_core.models.kernels.packing import Nodes, Rows
from sc_core.models.kernels.torch_private import version

#: Those whose layers mix tokens only in attention, and whose logits are just the output layer's.
FAMILIES = ("llama", "mistral", "olmo", "olmo2", "qwen2", "qwen3")
ATTENTION = "selfcorrect_packed"
#: Takes a layer's number, its queries, keys and values, and the options of fused attention.
Attend = Callable[..., Tensor]


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any
) -> Any:
    if (by_row := options.pop("by_row", None)) is None:  # Such as in beam search.
        return transformers.AttentionInterface()["sdpa"](module, query, key, value, mask, **options)
    nodes, attend = by_row
    spread = (nodes.spread(each[0].transpose(0, 1)) for each in (query, key, value))
    mixed = attend(
        module.layer_idx, *spread, scale=options["scaling"], dropout_p=options["dropout"]
    )
    return nodes.gather(mixed)[None], None


transformers.AttentionInterface.register(ATTENTION, _attention)
transformers.AttentionMaskInterface.register(
    ATTENTION, transformers.AttentionMaskInterface()["sdpa"]
)


def is_llama_shaped(config: Any) -> bool:
    return config.model_type in FAMILIES and not getattr(config, "sliding_window", None)


@dataclass(frozen=True)
class Prefix:
    """Tokens already read, with their cache: [layers, keys or values, heads, places, head size]."""

    ids: list[int]
    cache: Tensor
    versions: list[int]


class PackedLlama:
    def __init__(self, network: Any, bfloat16: bool = False) -> None:
        network.set_attn_implementation(ATTENTION)
        self.network = network
        config = network.config
        #: How many heads share their keys and values.
        self.groups: int = config.num_attention_heads // config.num_key_value_heads
        head_size = network.base_model.layers[0].self_attn.head_dim
        shape = config.num_hidden_layers, 2, config.num_key_value_heads, 0, head_size
        dtype = torch.bfloat16 if bfloat16 else torch.float32
        self._last = Prefix([], torch.zeros(shape, dtype=dtype, device=network.device), [])

    def read(self, nodes: Nodes, attend: Attend) -> Tensor:
        """The last layer's states, as [nodes, width]."""
        states: Tensor = self.network.base_model(
            input_ids=nodes.ids[None],
            position_ids=nodes.positions[None],
            # Given a mask of four axes, transformers builds none.
            attention_mask=nodes.ids.new_zeros(1, 1, 1, 1),
            use_cache=False,
            by_row=(nodes, attend),
        ).last_hidden_state[0]
        return states

    def logits(self, states: Tensor) -> Tensor:
        logits: Tensor = self.network.get_output_embeddings()(states)
        return logits

    def teacher_forced(self, inputs: Rows, targets: Rows) -> Tensor:
        """The logits of every target token. What rows begin with alike is read once."""
        rows = [[*given, *target[:-1]] for given, target in zip(inputs, targets, strict=True)]
        nodes = Nodes(rows, self.network.device, shared=True)
        return self.logits(self.read(nodes, attend_causally)[nodes.last(map(len, targets))])

    def remember(self, ids: list[int], cache: Tensor) -> None:
        self._last = Prefix(ids, cache.clone(), self._versions())

    def recall(self, rows: Rows) -> Tensor:
        """The cache of what all rows share with the last input, such as a system prompt."""
        ids = self._last.ids if self._last.versions == self._versions() else []
        alike = [len(set(tokens)) == 1 for tokens in zip(ids, *rows, strict=False)]
        return self._last.cache[..., : [*alike, False].index(False), :]

    def _versions(self) -> list[int]:
        return [version(each) for each in self.network.parameters() if not each.is_inference()]


def attend_causally(_layer: int, queries: Tensor, *memory: Tensor, **options: Any) -> Tensor:
    keys, values = memory
    return functional.scaled_dot_product_attention(
        queries, keys, values, is_causal=True, enable_gqa=True, **options
    )
