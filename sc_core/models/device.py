"""Choosing where, and in what precision, a model runs."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from sc_core.errors import SelfcorrectError, describe


@dataclass(frozen=True)
class Placement:
    device: torch.device
    bfloat16: bool = False

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16) if self.bfloat16 else nullcontext()


def choose_placement(
    device: str = "auto", precision: str = "auto", threads: int | None = None
) -> Placement:
    if threads:
        torch.set_num_threads(threads)
    if device == "auto":
        accelerators = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        device = next((name for name, present in accelerators.items() if present), "cpu")
    else:
        try:
            torch.empty(1, device=device)
        except (RuntimeError, AssertionError, ImportError) as error:
            raise SelfcorrectError(
                f"compute.device: cannot use {device!r} ({describe(error)}). Try 'auto'."
            ) from error
    chosen = torch.device(device)
    if precision == "auto":
        return Placement(chosen, _has_native_bfloat16(chosen))
    return Placement(chosen, precision == "bfloat16")


def _has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "mps" and torch.backends.mps.is_macos_or_newer(14, 0)
