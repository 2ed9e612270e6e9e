"""Batched decoding. A row's text depends on its input and seed, not on its neighbours."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch

from sc_core.models.language_model import Ids, LanguageModel, batches_by_length
from sc_core.models.stepper import Stepper
from sc_core.records import Decoding

BATCH_TOKENS = 4096


@dataclass(frozen=True)
class Start:
    """What to decode from: the model's input, and tokens that the output must begin with."""

    input: Ids
    prefix: Ids = field(default_factory=list)
    seed: int = 0


@dataclass(frozen=True)
class Decoded:
    """The output without its end token."""

    ids: Ids
    cut_off: bool


def decode(
    model: LanguageModel,
    starts: Sequence[Start],
    decoding: Decoding,
    max_new_tokens: int,
    should_stop: Callable[[Ids], bool] | None = None,
) -> list[Decoded]:
    results: dict[int, Decoded] = {}
    lengths = [max(len(start.input), 32) for start in starts]
    for batch in batches_by_length(lengths, BATCH_TOKENS // decoding.calls):
        rows = [starts[index] for index in batch]
        with torch.inference_mode(), model.placement.autocast():
            if decoding.mode == "beam":
                decoded = _beam_search(model, rows, decoding.beams, max_new_tokens)
            else:
                decoded = _token_by_token(model, rows, decoding, max_new_tokens, should_stop)
        results.update(zip(batch, decoded, strict=True))
    return [results[index] for index in range(len(starts))]


def choose_tokens(logits: torch.Tensor, decoding: Decoding, uniforms: list[float]) -> list[int]:
    """One token a row. Sampling inverts the distribution at the row's own uniform number."""
    if decoding.mode != "sample":
        return list(logits.argmax(-1).tolist())
    top, tokens = logits.float().topk(min(decoding.top_k or logits.shape[1], logits.shape[1]))
    chances = (top / decoding.temperature).softmax(-1)
    if decoding.top_p < 1:
        chances = chances * (chances.cumsum(-1) - chances < decoding.top_p)
    running = chances.cumsum(-1)
    points = torch.tensor(uniforms, device=logits.device)[:, None] * running[:, -1:]
    places = (running < points).sum(-1, keepdim=True)
    return list(tokens.gather(1, places)[:, 0].tolist())


def _token_by_token(
    model: LanguageModel,
    starts: list[Start],
    decoding: Decoding,
    max_new_tokens: int,
    should_stop: Callable[[Ids], bool] | None,
) -> list[Decoded]:
    stepper = Stepper(model, [start.input for start in starts])
    dice = [random.Random(start.seed) for start in starts]
    outputs: list[Ids] = [[] for _ in starts]
    rows = list(range(len(starts)))
    for step in range(max_new_tokens):
        tokens = choose_tokens(stepper.next_logits(), decoding, [dice[i].random() for i in rows])
        alive = []
        for place, (row, chosen) in enumerate(zip(rows, tokens, strict=True)):
            prefix = starts[row].prefix
            token = prefix[step] if step < len(prefix) else chosen
            if token not in model.tokens.ends:
                outputs[row].append(token)
                if not (should_stop and should_stop(outputs[row])):
                    alive.append(place)
        rows = [rows[place] for place in alive]
        if not rows:
            break
        stepper.advance(alive, [outputs[row][-1] for row in rows])
    return [Decoded(ids, cut_off=row in rows) for row, ids in enumerate(outputs)]


def _beam_search(
    model: LanguageModel, starts: list[Start], beams: int, max_new_tokens: int
) -> list[Decoded]:
    tokens = model.tokens
    ids, mask = model.pad([start.input for start in starts], left=not tokens.seq2seq)
    opening = model.pad([tokens.decoder_start] * len(starts))[0] if tokens.seq2seq else ids
    sequences = model.network.generate(
        input_ids=ids,
        attention_mask=mask,
        num_beams=beams,
        do_sample=False,
        max_new_tokens=max_new_tokens,
        **({"decoder_input_ids": opening} if tokens.seq2seq else {}),
    )
    results = []
    for row in sequences[:, opening.shape[1] :].tolist():
        end = next((place for place, token in enumerate(row) if token in tokens.ends), None)
        results.append(Decoded(row[:end], cut_off=end is None))
    return results
