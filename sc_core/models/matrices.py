"""Linear layers for decoding on a CPU, where reading the weights is most of the time.

A few rows go through a matrix two to three times as fast if it is stored in narrow blocks.
Layers that read the same states are one product.
"""

from typing import Any

import torch
from torch import Tensor, nn

BLOCK = 64
#: With more rows, the plain product is as fast.
MOST_ROWS = 256
#: The blocks are a second copy of the weights, so they stop at this many numbers.
MOST_NUMBERS = 1 << 28


class Matrices:
    def __init__(self) -> None:
        #: By layers: the versions of their weights, and the blocks made from those.
        self._held: dict[tuple[Any, ...], tuple[list[int], Tensor]] = {}

    def __call__(self, states: Tensor, *layers: Any) -> list[Tensor]:
        """What each layer makes of the states."""
        few = states.is_cpu and len(states) <= MOST_ROWS
        plain = not torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")
        if not (few and plain) or (blocks := self._blocks(layers)) is None:
            return [layer(states) for layer in layers]
        made = torch.bmm(states.expand(len(blocks), -1, -1), blocks).transpose(0, 1).flatten(1)
        widths = [layer.out_features for layer in layers]
        return list(made[:, : sum(widths)].split_with_sizes(widths, 1))

    def _blocks(self, layers: tuple[Any, ...]) -> Tensor | None:
        if any(type(layer) is not nn.Linear or layer.bias is not None for layer in layers):
            return None
        if layers[0].weight.is_inference():  # Such a weight keeps no version.
            return None
        versions = [layer.weight._version for layer in layers]
        if (held := self._held.get(layers)) and held[0] == versions:
            return held[1]
        used = sum(blocks.numel() for _, blocks in self._held.values())
        if not held and used + sum(layer.weight.numel() for layer in layers) > MOST_NUMBERS:
            return None
        whole = torch.cat([layer.weight for layer in layers])
        whole = nn.functional.pad(whole, (0, 0, 0, -len(whole) % BLOCK))
        blocks = whole.unflatten(0, (-1, BLOCK)).transpose(1, 2).contiguous()
        self._held[layers] = versions, blocks
        return blocks
