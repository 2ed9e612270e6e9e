"""A Hugging Face model on this machine, causal or seq2seq."""

import logging
from collections.abc import Sequence
from functools import cached_property

from sc_core.digests import derive_seed
from sc_core.errors import SelfcorrectError, describe
from sc_core.generators.base import Generator
from sc_core.generators.bulk import BulkEngine, Unsupported
from sc_core.models.decoding import Decoded, Start, decode
from sc_core.models.device import choose_placement
from sc_core.models.hub import find_model
from sc_core.models.language_model import Ids, LanguageModel
from sc_core.models.tokens import Tokens
from sc_core.records import Completion, Decoding, Prompt, prompt_messages, prompt_text
from sc_core.settings import Settings

log = logging.getLogger("selfcorrect")


class LocalGenerator(Generator):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        own, compute = settings.generator, settings.compute
        self.folder = find_model(own.model or "", own.revision, settings.folder, "generator.model")
        self.placement = choose_placement(compute.device, compute.precision, compute.threads)
        self.tokens = Tokens(self.folder)
        self.room, self.longest = self.tokens.limits(own.max_input_tokens, own.max_new_tokens)

    @cached_property
    def model(self) -> LanguageModel:
        return LanguageModel(self.folder, self.placement)

    @cached_property
    def engine(self) -> BulkEngine | None:
        choice = self.settings.generator.engine
        try:
            if choice != "transformers":
                return BulkEngine(self.folder, self.tokens, self.placement)
        except Unsupported as reason:
            if choice == "ctranslate2":
                raise SelfcorrectError(
                    f"generator.engine: CTranslate2 cannot run this model ({reason}). Use 'auto'."
                ) from reason
            log.info(
                "Generating with transformers: CTranslate2 cannot run this model (%s).", reason
            )
        return None

    def encode_prompt(self, prompt: Prompt) -> tuple[Ids, bool]:
        """The model's input, and whether its start had to be cut."""
        tokenizer = self.tokens.tokenizer
        if self.settings.generator.chat_template and tokenizer.chat_template:
            try:
                text = tokenizer.apply_chat_template(
                    prompt_messages(prompt), add_generation_prompt=True, tokenize=False
                )
            except Exception as error:
                raise SelfcorrectError(
                    f"The chat template refuses the prompt {prompt_text(prompt)[:60]!r} "
                    f"({describe(error)}). Change its roles, or turn off generator.chat_template."
                ) from error
            ids = list(tokenizer(text, add_special_tokens=False)["input_ids"])
        else:
            ids = self.tokens.wrap(self.tokens.encode(prompt_text(prompt)))
        return ids[-self.room :] or self.tokens.ends[:1], len(ids) > self.room

    def generate(
        self, prompts: Sequence[Prompt], decoding: Decoding, samples: int, seeds: Sequence[int]
    ) -> list[list[Completion]]:
        encoded = [self.encode_prompt(prompt) for prompt in prompts]
        starts = [
            Start(ids, seed=derive_seed(seed, sample))
            for (ids, _), seed in zip(encoded, seeds, strict=True)
            for sample in range(samples)
        ]
        limit = self.longest
        should_stop = self._holds_stop if self.settings.generator.stop else None
        # CTranslate2 sorts the whole vocabulary for every token of a nucleus with no top-k.
        nucleus = decoding.mode == "sample" and decoding.top_p < 1 and not decoding.top_k
        if not (nucleus and self.settings.generator.engine == "auto") and self.engine:
            outputs = self.engine.decode(starts, decoding, limit, should_stop)
        else:
            outputs = decode(self.model, starts, decoding, limit, should_stop)
        return [
            [self.complete(out, ids, cut, decoding) for out in outputs[n * samples :][:samples]]
            for n, (ids, cut) in enumerate(encoded)
        ]

    def _holds_stop(self, ids: Ids) -> bool:
        return self.before_stop(self.tokens.decode(ids))[1]

    def complete(self, out: Decoded, ids: Ids, cut: bool, decoding: Decoding) -> Completion:
        text, stopped = self.before_stop(self.tokens.decode(out.ids))
        tokens = (len(out.ids) + (not out.cut_off)) * decoding.calls
        return Completion(text, tokens, decoding.calls, out.cut_off and not stopped, cut, len(ids))
