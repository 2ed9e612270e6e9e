"""Choosing where, and in what precision, a model runs."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from sc_core.base.errors import SelfcorrectError, describe


@dataclass(frozen=True)
class Placement:
    device: torch.device
    bfloat16: bool = False
    #: Only where gradients are taken, so that decoding stays exact.
    learns_in_bfloat16: bool = False
    #: Whether a causal corrector or reader may run in 8 bits. A generator's drafts stay exact.
    int8: bool = False

    @contextmanager
    def autocast(self) -> Iterator[None]:
        learning = torch.is_grad_enabled()
        with ExitStack() as stack:
            if self.bfloat16 or (learning and self.learns_in_bfloat16):
                stack.enter_context(torch.autocast(self.device.type, torch.bfloat16))
                if learning and self.device.type == "cpu":
                    # The fused kernel's backward pass in bfloat16 would be a third of a step.
                    stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            if learning and self.device.type == "mps":
                stack.enter_context(NoAttentionDropout())
            yield

    @contextmanager
    def inference(self, network: torch.nn.Module) -> Iterator[None]:
        """Around many passes, in which each weight is cast at most once.

        Autocast keeps a cast only of a weight that requires gradients, and none in inference mode.
        """
        if not self.bfloat16:
            with torch.inference_mode():
                yield
            return
        frozen = [w for w in network.parameters() if w.is_floating_point() and not w.requires_grad]
        try:
            for weight in frozen:
                weight.requires_grad_(True)
            with torch.no_grad(), self.autocast():
                yield
        finally:
            for weight in frozen:
                weight.requires_grad_(False)


class NoAttentionDropout(TorchFunctionMode):
    """MPS's fused attention refuses dropout. That of the other layers stays."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.nn.functional.scaled_dot_product_attention:
            args = [0.0 if place == 4 else each for place, each in enumerate(args)]
            kwargs = {name: each for name, each in kwargs.items() if name != "dropout_p"}
        return func(*args, **kwargs)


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
        native = _has_native_bfloat16(chosen)
        is_cpu = chosen.type == "cpu"
        return Placement(chosen, native and not is_cpu, native, int8=is_cpu)
    return Placement(chosen, precision == "bfloat16")


def without_onednn() -> AbstractContextManager[None]:
    """For small layers on ever new shapes. oneDNN keeps a kernel for each, and bloats the heap."""
    return torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)


def _has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device.type == "cpu":
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return device.type == "mps" and torch.backends.mps.is_macos_or_newer(14, 0)
