"""A linear layer's weights as integers.

Integer products are fast only with one scale for a whole row, and a language model's rows have a
few huge values that would leave the others no precision. So both the inputs and the weights are
first turned by a Hadamard matrix, which spreads those values out and leaves the product as it was
(QuaRot, Ashkboos et al. 2024).
"""

import math
from typing import NamedTuple

import numpy as np
import torch

#: So many neighbouring features are mixed. More would be more exact, and slower.
BLOCK = 64
#: An x86 CPU without VNNI adds two products in 16 bits, which larger weights could overflow.
LARGEST_WEIGHT = 64
#: So many rows are converted at a time, to stay within the CPU's cache.
ROWS_AT_A_TIME = 256


class Quantized(NamedTuple):
    #: [inputs, outputs]
    integers: np.ndarray
    #: [outputs]
    scales: np.ndarray


def rotation(width: int) -> torch.Tensor:
    """The orthogonal matrix that mixes each block of a row of this width."""
    size = math.gcd(width, BLOCK)
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix / math.sqrt(size)


def quantize(weight: torch.Tensor) -> Quantized:
    """`weight` is [outputs, inputs], as torch has it."""
    outputs, inputs = weight.shape
    turn = rotation(inputs)
    integers = torch.empty(inputs, outputs, dtype=torch.int8)
    scales = torch.empty(outputs)
    for first in range(0, outputs, ROWS_AT_A_TIME):
        rows = slice(first, first + ROWS_AT_A_TIME)
        turned = (weight[rows].reshape(-1, len(turn)) @ turn).view(-1, inputs)
        scales[rows] = turned.abs().amax(1).clamp(min=1e-12) / LARGEST_WEIGHT
        integers[:, rows] = (turned / scales[rows, None]).round_().to(torch.int8).T
    return Quantized(integers.numpy(), scales.numpy())
