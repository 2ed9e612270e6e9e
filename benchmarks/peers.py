"""A model as its peers load it, and fair timing."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sc_core  # noqa: F401  # Before torch, so that CTranslate2 has its own threads.

# isort: split
import psutil
import torch
import transformers

from sc_core.models.loading.language_model import load_weights
from sc_core.models.loading.tokens import Tokens


def plain_network(folder: Path, device: torch.device) -> Any:
    """The model as transformers loads it, with none of our kernels."""
    seq2seq, causal = transformers.AutoModelForSeq2SeqLM, transformers.AutoModelForCausalLM
    return load_weights(seq2seq if Tokens(folder).seq2seq else causal, folder, device)


def cpu_seconds() -> float:
    """Of this process and the servers that it started."""
    children = (child.cpu_times() for child in psutil.Process().children(recursive=True))
    return time.process_time() + sum(used.user + used.system for used in children)


def interleaved(
    systems: dict[str, Callable[[Any], Any]],
    items: list[Any],
    repeats: int,
    warm_up: Any = None,
    each: dict[str, list[float]] | None = None,
) -> Any:
    """Each system's median seconds for all items, and its outputs. They take turns on each item.

    If given, `each` gets the seconds of every call.
    Each one's CPU time over its time goes to stderr. Under the number of threads, it was disturbed.
    """
    seconds, outputs = {name: [0.0] * repeats for name in systems}, {name: [] for name in systems}
    used = dict.fromkeys(systems, 0.0)
    for system in systems.values():
        system(items[-1] if warm_up is None else warm_up)
    for repeat in range(repeats):
        for item in items:
            for name, system in systems.items():
                used[name] -= cpu_seconds()
                began = time.perf_counter()
                made = system(item)
                if torch.accelerator.is_available():
                    torch.accelerator.synchronize()
                elapsed = time.perf_counter() - began
                seconds[name][repeat] += elapsed
                if each is not None:
                    each[name].append(elapsed)
                used[name] += cpu_seconds()
                outputs[name] += [made] * (not repeat)
    busy = {name: round(used[name] / sum(seconds[name]), 2) for name in systems}
    print(f"CPU time over time: {busy}", file=sys.stderr)
    return {name: statistics.median(times) for name, times in seconds.items()}, outputs
