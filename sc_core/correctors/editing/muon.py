"""Muon (Jordan et al. 2024), which trains a small Transformer in fewer steps than AdamW.

torch's own Muon computes in bfloat16, which most CPUs only emulate, and takes matrices alone.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
#: The authors' Newton-Schulz polynomial. They apply it five times, which on a CPU would take a
#: third of each training step.
LINEAR, CUBIC, QUINTIC = 3.4445, -4.7750, 2.0315
ITERATIONS = 3
#: The root mean square of a typical AdamW update, so that one learning rate serves both.
UPDATE_SIZE = 0.2


class Muon(torch.optim.AdamW):
    """Muon for `matrices`, and AdamW for the other parameters."""

    def __init__(
        self, parameters: Iterable[nn.Parameter], matrices: Iterable[nn.Parameter], **adamw: Any
    ) -> None:
        super().__init__(parameters, **adamw, fused=True)
        self.matrices = list(matrices)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix in self.matrices:
            if matrix.grad is None:
                continue
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - MOMENTUM)
            direction = orthogonalized(matrix.grad.lerp(momentum, MOMENTUM))
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(direction, alpha=group["lr"] * UPDATE_SIZE * max(matrix.shape) ** 0.5)
            matrix.grad = None  # So AdamW leaves it alone.
        return super().step(closure)


def orthogonalized(matrix: Tensor) -> Tensor:
    """The matrix with all its singular values brought near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=LINEAR)
    return matrix
