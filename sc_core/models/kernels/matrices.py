"""Linear layers for T5 and the encoders on an x86 CPU.

oneDNN multiplies up to three times as fast by a matrix that it has laid out beforehand.
Layers that read the same states are one product.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from sc_core.models.kernels.torch_private import (
    onednn_has_bfloat16,
    onednn_linear,
    onednn_prepack,
    version,
)

#: The number of rows that the layout is chosen for. It serves any number.
USUAL_ROWS = 64
#: The laid-out matrices are a second copy of the weights, so they stop at this many numbers.
MOST_NUMBERS = 1 << 28


class Matrices:
    def __init__(self, bfloat16: bool = False) -> None:
        """With `bfloat16`, only the products are rounded: attention would be slower in it."""
        is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
        self._available = is_x86 and torch.backends.mkldnn.is_available()
        short = bfloat16 and self._available and onednn_has_bfloat16()
        self.dtype = torch.bfloat16 if short else torch.float32
        #: By layers: the versions of their weights, and the matrix made from those.
        self._held: dict[tuple[Any, ...], tuple[list[int], Tensor]] = {}

    def __call__(self, states: Tensor, *layers: Any) -> list[Tensor]:
        """What each layer makes of the states."""
        plain = all(type(layer) is nn.Linear and layer.bias is None for layer in layers)
        if not plain or (made := self._product(states, layers, None)) is None:
            return [layer(states) for layer in layers]
        return list(made.split_with_sizes([layer.out_features for layer in layers], 1))

    def serve(self, network: nn.Module) -> None:
        """Take over the network's linear layers, for whenever it runs without gradients."""

        def forward(layer: nn.Linear, states: Tensor) -> Tensor:
            made = self._product(states, (layer,), layer.bias)
            return nn.Linear.forward(layer, states) if made is None else made

        for layer in network.modules():
            if type(layer) is nn.Linear:
                vars(layer)["forward"] = partial(forward, layer)

    def _product(
        self, states: Tensor, layers: tuple[Any, ...], bias: Tensor | None
    ) -> Tensor | None:
        plain = not torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")
        usable = self._available and states.is_cpu and plain and states.numel()
        if not usable or (matrix := self._laid_out(layers)) is None:
            return None
        return onednn_linear(states.to(self.dtype), matrix, bias).float()

    def _laid_out(self, layers: tuple[Any, ...]) -> Tensor | None:
        if layers[0].weight.is_inference():  # Such a weight keeps no version.
            return None
        versions = [version(layer.weight) for layer in layers]
        if (held := self._held.get(layers)) and held[0] == versions:
            return held[1]
        used = sum(matrix.numel() for _, matrix in self._held.values())
        if not held and used + sum(layer.weight.numel() for layer in layers) > MOST_NUMBERS:
            return None
        whole = torch.cat([layer.weight for layer in layers]).to(self.dtype)
        matrix = onednn_prepack(whole, USUAL_ROWS)
        self._held[layers] = versions, matrix
        return matrix
