"""Every private API of torch that we call. `test_private_apis.py` holds each one.

On a few rows, their public equivalents take 1.1 to 1.6 times as long.
"""

import torch
from torch import Tensor


def version(weight: Tensor) -> int:
    """A number that rises whenever the tensor is changed in place. Inference tensors have none."""
    return weight._version


def onednn_has_bfloat16() -> bool:
    return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def onednn_prepack(weight: Tensor, rows: int) -> Tensor:
    """An [out, in] weight in the layout that oneDNN finds best for so many rows."""
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
    return packed


def onednn_linear(states: Tensor, prepacked: Tensor, bias: Tensor | None) -> Tensor:
    """As `functional.linear`, with no gradient."""
    product: Tensor = torch.ops.mkldnn._linear_pointwise(states, prepacked, bias, "none", [], "")
    return product


def int8_linear(states: Tensor, integers: Tensor, scales: Tensor) -> Tensor:
    """`states @ (integers * scales[:, None]).T`, for [rows, in], int8 [out, in] and [out]."""
    return torch._weight_int8pack_mm(states, integers, scales)
