"""How surprising a causal model finds texts."""

from collections.abc import Sequence

import torch

from sc_core.base.errors import SelfcorrectError
from sc_core.models.loading.device import choose_placement
from sc_core.models.loading.hub import find_model
from sc_core.models.loading.language_model import LanguageModel, batches_by_length
from sc_core.models.loading.memory import in_parts
from sc_core.settings.sections import Settings

BATCH_TOKENS = 1024


def load_scorer(name: str, settings: Settings, setting: str) -> LanguageModel:
    compute = settings.compute
    folder = find_model(name, None, settings.folder, setting)
    model = LanguageModel(folder, choose_placement(compute.device, "float32", compute.threads))
    if model.tokens.seq2seq:
        raise SelfcorrectError(
            f"{setting}: {name} is not a causal model. Try openai-community/gpt2."
        )
    return model


def text_losses(
    model: LanguageModel, texts: Sequence[str], contexts: Sequence[str] | None = None
) -> list[tuple[float, int]]:
    """Each text's summed negative log-likelihood and token count. Long ones go in windows."""
    tokens = model.tokens
    start = tokens.text_start
    width = min(tokens.positions or BATCH_TOKENS, BATCH_TOKENS) - 1
    keys = list(zip(contexts or [""] * len(texts), texts, strict=True))
    encoded = {key: tokens.encode(key[1]) for key in keys}
    windows = []
    for key, ids in encoded.items():
        for first in range(0, len(ids), width):
            target, context = ids[first : first + width], [] if first else tokens.encode(key[0])
            windows.append((key, start + context[max(0, len(context + target) - width) :], target))

    def run(batch: list[int]) -> list[float]:
        _, inputs, targets = zip(*(windows[index] for index in batch), strict=True)
        with torch.inference_mode():
            logits = model.target_logits(inputs, targets)
            labels = torch.tensor([token for ids in targets for token in ids], device=logits.device)
            losses = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        return [float(part.sum()) for part in losses.split([len(ids) for ids in targets])]

    totals = dict.fromkeys(encoded, 0.0)
    for batch in batches_by_length([len(a + b) - 1 for _, a, b in windows], BATCH_TOKENS):
        for index, loss in zip(batch, in_parts(run, batch), strict=True):
            totals[windows[index][0]] += loss
    return [(totals[key], len(encoded[key])) for key in keys]
