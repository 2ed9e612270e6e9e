"""A batch that is decoded a token at a time."""

import inspect
from typing import Any

import torch
from transformers.modeling_outputs import BaseModelOutput

from sc_core.models.language_model import Ids, LanguageModel


class Stepper:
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
        """Go on with these rows, which may repeat, and give each its next token."""
        if alive != list(range(len(self.mask))):
            kept = torch.tensor(alive, device=self.mask.device)
            self.cache.reorder_cache(kept)
            self.mask = self.mask[kept]
            if self.seq2seq:
                self.encoded = self.encoded[kept]
        self.fresh = torch.tensor(tokens, device=self.mask.device)[:, None]
        if not self.seq2seq:
            self.mask = torch.cat([self.mask, torch.ones_like(self.fresh)], dim=1)
