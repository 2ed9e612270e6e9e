"""A model's tokenizer and limits, which need no weights."""

import json
import logging
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import transformers

from sc_core.base.errors import SelfcorrectError, describe

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
log = logging.getLogger("selfcorrect")


class Tokens:
    def __init__(self, folder: Path) -> None:
        try:
            self.config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, trust_remote_code=False
            )
        except Exception as error:
            raise SelfcorrectError(
                f"Cannot load the model in {folder} ({describe(error)}). It needs a config and a "
                "tokenizer that transformers reads without running the model's own code."
            ) from error
        self.seq2seq = bool(self.config.is_encoder_decoder)
        # Of a checkpoint's own generation settings, only its special tokens are taken.
        file = folder / "generation_config.json"
        generation = json.loads(file.read_text()) if file.exists() else {}
        more_ends = generation.get("eos_token_id")
        ends = [self.tokenizer.eos_token_id]
        ends += more_ends if isinstance(more_ends, list) else [more_ends]
        self.ends: list[int] = list(dict.fromkeys(end for end in ends if end is not None))
        if not self.ends:
            raise SelfcorrectError(f"The model in {folder} has no end token, so it cannot stop.")
        pad = self.tokenizer.pad_token_id
        self.pad: int = self.ends[0] if pad is None else pad
        start = self._start_token(generation)
        forced = generation.get("forced_bos_token_id")
        self.decoder_start: list[int] = [start] if forced is None else [start, forced]
        self.positions: int | None = getattr(self.config, "max_position_embeddings", None)
        self._before, self._after = self._wrapping()
        added = self.tokenizer.added_tokens_decoder.items()
        self.special: dict[int, str] = {n: token.content for n, token in added if token.special}

    @property
    def text_start(self) -> list[int]:
        """What a causal model reads before a text that stands alone."""
        start = self.tokenizer.bos_token_id
        return self.ends[:1] if start is None else [start]

    def encode(self, text: str) -> list[int]:
        """Text stays text: `</s>` in it is not the end token."""
        encoded = self.tokenizer(text, add_special_tokens=False, split_special_tokens=True)
        return list(encoded["input_ids"])

    def decode(self, ids: Sequence[int], keep: Collection[int] = ()) -> str:
        """Without special tokens, but for those to `keep`."""
        if keep:
            ids = [token for token in ids if token in keep or token not in self.special]
        options = {"skip_special_tokens": not keep, "clean_up_tokenization_spaces": False}
        return str(self.tokenizer.decode(ids, **options))

    def wrap(self, ids: list[int]) -> list[int]:
        """A model input: the ids with the special tokens that the model expects around them."""
        return [*self._before, *ids, *(self._after if self.seq2seq else [])]

    def cut(self, ids: list[int], room: int) -> list[int]:
        """The end of an input, after its start tokens: without those, many models write noise."""
        if len(ids) <= room:
            return ids
        starts = (self._before, [self.tokenizer.bos_token_id])
        head = next((start for start in starts if start and ids[: len(start)] == start), [])[
            : room - 1
        ]
        return head + ids[len(head) - room :]

    def limits(self, max_input_tokens: int, max_new_tokens: int) -> tuple[int, int]:
        """How long an input and an output may be, given the model's own positions."""
        if (positions := self.positions) is None:
            return max_input_tokens, max_new_tokens
        # A causal model's input and output share its positions; the input keeps a quarter.
        taken = len(self.decoder_start) if self.seq2seq else min(max_input_tokens, positions // 4)
        if (new := min(max_new_tokens, positions - taken)) < max_new_tokens:
            log.warning("The model has %d positions, so max_new_tokens is %d.", positions, new)
        return min(max_input_tokens, positions if self.seq2seq else positions - new), new

    def lost_characters(self, text: str) -> set[str]:
        """What does not survive encoding and decoding; empty if the text comes back exactly."""
        back = self.decode(self.encode(text))
        if back == text:
            return set()
        return {
            character for character in text if back.count(character) < text.count(character)
        } or {" "}

    def _start_token(self, generation: dict[str, Any]) -> int:
        """What a decoder begins with. T5Gemma names none, and is trained from its decoder's BOS."""
        named = (
            generation.get("decoder_start_token_id"),
            getattr(self.config, "decoder_start_token_id", None),
            getattr(getattr(self.config, "decoder", None), "bos_token_id", None),
            generation.get("bos_token_id"),
        )
        return next((token for token in named if token is not None), self.pad)

    def _wrapping(self) -> tuple[list[int], list[int]]:
        encoded = self.tokenizer("a", return_special_tokens_mask=True)
        ids, special = list(encoded["input_ids"]), list(encoded["special_tokens_mask"])
        if 0 not in special:
            return [], []
        return ids[: special.index(0)], ids[len(ids) - special[::-1].index(0) :]
