"""Batched decoding. A row's text depends on its input and seed, not on its neighbours."""

import inspect
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers.modeling_outputs import BaseModelOutput

from sc_core.models.language_model import Ids, LanguageModel, batches_by_length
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


class _Stepper:
    """A batch in the middle of decoding: its key-value cache, and the rows still alive."""

    def __init__(self, model: LanguageModel, inputs: list[Ids]) -> None:
        self.network, self.seq2seq = model.network, model.tokens.seq2seq
        self.cache: Any = None
        self.accepts = inspect.signature(self.network.forward).parameters
        if not self.seq2seq:
            self.fresh, self.mask = model.pad(inputs, left=True)
            return
        # The samples of one input share its encoding.
        distinct = {row: place for place, row in enumerate(dict.fromkeys(map(tuple, inputs)))}
        ids, mask = model.pad([list(row) for row in distinct])
        encoded = self.network.get_encoder()(input_ids=ids, attention_mask=mask).last_hidden_state
        places = [distinct[tuple(row)] for row in inputs]
        self.encoded, self.mask = encoded[places], mask[places]
        self.fresh = model.pad([model.tokens.decoder_start] * len(inputs))[0]

    def next_logits(self) -> torch.Tensor:
        arguments: dict[str, Any]
        if self.seq2seq:
            encoded = BaseModelOutput(last_hidden_state=self.encoded)
            arguments = {"encoder_outputs": encoded, "decoder_input_ids": self.fresh}
        else:
            positions = (self.mask.cumsum(1) - 1).clamp(min=0)[:, -self.fresh.shape[1] :]
            optional = {"position_ids": positions, "logits_to_keep": 1}
            arguments = {name: value for name, value in optional.items() if name in self.accepts}
            arguments["input_ids"] = self.fresh
        # transformers renamed this argument.
        cache = "cache" if "cache" in self.accepts else "past_key_values"
        output = self.network(
            **arguments, **{cache: self.cache}, attention_mask=self.mask, use_cache=True
        )
        self.cache = getattr(output, cache)
        logits: torch.Tensor = output.logits[:, -1]
        return logits

    def advance(self, alive: list[int], tokens: list[int]) -> None:
        """Retire the rows that are not `alive`, and give the others their next token."""
        if len(alive) < len(self.mask):
            kept = torch.tensor(alive, device=self.mask.device)
            self.cache.reorder_cache(kept)
            self.mask = self.mask[kept]
            if self.seq2seq:
                self.encoded = self.encoded[kept]
        self.fresh = torch.tensor(tokens, device=self.mask.device)[:, None]
        if not self.seq2seq:
            self.mask = torch.cat([self.mask, torch.ones_like(self.fresh)], dim=1)


def _token_by_token(
    model: LanguageModel,
    starts: list[Start],
    decoding: Decoding,
    max_new_tokens: int,
    should_stop: Callable[[Ids], bool] | None,
) -> list[Decoded]:
    stepper = _Stepper(model, [start.input for start in starts])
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
