"""Converting a model to 8 bits, and checking that it still says what it said."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from safetensors.torch import save_file

from sc_core.base.digests import digest
from sc_core.base.user_cache import user_cache
from sc_core.models.int8.model import BODY, FIRSTS, Int8Model
from sc_core.models.loading.device import Placement
from sc_core.models.loading.hub import model_digest
from sc_core.models.loading.language_model import Ids, LanguageModel
from sc_core.models.loading.tokens import Tokens

log = logging.getLogger("selfcorrect")
#: The name of a conversion's folder. Other graphs need another number, and are then made anew.
FOLDER = "int8-1"
#: The architectures that `llama.py` writes. Its positions may not depend on a text's length.
FAMILIES = ("llama", "mistral", "qwen2", "qwen3", "smollm3")
ROPE_TYPES = ("default", "linear", "llama3", "yarn")
#: A conversion is used only if its next-token odds on this text stay so close, in nats of KL.
SAMPLE = (
    "The library opens at nine, and closes at five on weekdays.\n"
    "If a book is late, we will send you a reminder before we charge a fee of 2 euros."
)
MOST_DIVERGENCE = 0.1
NOT_WRITTEN = "A model runs in float32, which is slower, as its copy in 8 bits cannot be written"


def can_convert(config: Any) -> bool:
    if config.model_type not in FAMILIES or getattr(config, "sliding_window", None):
        return False
    head_size = getattr(config, "head_dim", 0) or config.hidden_size // config.num_attention_heads
    is_usual = config.hidden_act == "silu" and config.rope_parameters["rope_type"] in ROPE_TYPES
    # ONNX Runtime's attention reads 8 features at a time.
    return is_usual and head_size % 8 == 0


def pretrained_in_int8(folder: Path, tokens: Tokens, firsts: Ids) -> Int8Model | None:
    """A folder's model, from a conversion that is made once. None if it cannot be converted.

    `firsts` are the tokens that its inputs will begin with.
    """
    if not can_convert(tokens.config):
        return None
    target = user_cache() / FOLDER / digest(model_digest(folder), firsts)
    try:
        if not target.exists():
            _convert_once(folder, firsts, target)
    except OSError as error:  # A server's disk may well be read-only.
        log.warning("%s (%s). Set SELFCORRECT_CACHE to a folder with room.", NOT_WRITTEN, error)
    return Int8Model(target, tokens) if (target / BODY).exists() else None


def trained_in_int8(model: LanguageModel, firsts: Ids) -> Int8Model | None:
    """The weights as they are now. They may hold the user's text, so no file of them stays."""
    if not can_convert(model.tokens.config):
        return None
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            return convert(model, firsts, Path(scratch, FOLDER))
    except OSError as error:
        log.warning("%s (%s). Set TMPDIR to a folder with room.", NOT_WRITTEN, error)
        return None


def _convert_once(folder: Path, firsts: Ids, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"), tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        if not target.exists():
            aside = Path(scratch, FOLDER)
            convert(LanguageModel(folder, Placement(torch.device("cpu"))), firsts, aside)
            aside.mkdir(exist_ok=True)  # An empty folder records that it failed its check.
            aside.rename(target)


def convert(model: LanguageModel, firsts: Ids, folder: Path) -> Int8Model | None:
    """Write a new folder. If 8 bits change the model too much, the folder is not made."""
    from sc_core.models.int8.llama import write_graphs  # Loading a conversion needs no `onnx`.

    with tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as scratch:
        aside = Path(scratch, folder.name)
        aside.mkdir()
        write_graphs(model.network, aside)
        _write_firsts(model.network, firsts, aside / FIRSTS)
        converted = Int8Model(aside, model.tokens)
        divergence = _divergence(model, converted, firsts[0])
        if not divergence <= MOST_DIVERGENCE:  # It may be NaN.
            log.warning("This model changes too much in 8 bits, so it runs in float32.")
            return None
        aside.rename(folder)
    return converted


@torch.no_grad()
def _write_firsts(network: Any, ids: Sequence[int], file: Path) -> None:
    """A text's first token is read in float32 (IntactKV, Liu et al. 2024).

    All later tokens attend to it, and its states are so large that rounding them harms the most.
    """
    column = torch.tensor(ids, device=network.device)[:, None]
    states, cache = network.base_model(input_ids=column, use_cache=True).to_tuple()
    tensors = {"ids": column[:, 0], "states": states[:, 0]}
    for number, layer in enumerate(cache.layers):
        tensors[f"keys_{number}"] = layer.keys
        tensors[f"values_{number}"] = layer.values
    save_file({name: each.cpu().contiguous() for name, each in tensors.items()}, file)


@torch.no_grad()
def _divergence(model: LanguageModel, converted: Int8Model, first: int) -> float:
    ids = [first, *model.tokens.encode(SAMPLE)][: model.tokens.positions]
    given = torch.tensor([ids], device=model.network.device)
    exact = model.network(input_ids=given, use_cache=False).logits[0].cpu().log_softmax(1)
    rounded = torch.from_numpy(converted.logits(ids, len(ids))).log_softmax(1)
    return float((exact.exp() * (exact - rounded)).sum(1).mean())
