"""A Hugging Face model on this machine, causal or seq2seq."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from sc_core.base.digests import derive_seed
from sc_core.base.errors import SelfcorrectError, describe
from sc_core.data.records import Completion, Decoding, Prompt, prompt_messages, prompt_text
from sc_core.generators.base import Generator, Skipped
from sc_core.generators.bulk import BulkEngine, Unsupported
from sc_core.generators.reasoning import answer_in, is_marker, left_open, template_switches
from sc_core.models.decoding.search import Decoded, Start, decode
from sc_core.models.decoding.stepper import require_cache
from sc_core.models.int8.converting import pretrained_in_int8
from sc_core.models.int8.model import Int8Model
from sc_core.models.loading.device import choose_placement
from sc_core.models.loading.hub import find_model
from sc_core.models.loading.language_model import Ids, LanguageModel
from sc_core.models.loading.tokens import Tokens
from sc_core.settings.sections import Settings

log = logging.getLogger("selfcorrect")
#: A rewrite is cut off at twice its text's length, and so many tokens more.
SPARE_TOKENS = 64


class TemplateRefusal(SelfcorrectError):
    """A chat template raised an error, as some do for a system message."""


class LocalGenerator(Generator):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        section, compute = settings.generator, settings.compute
        self.folder = find_model(
            section.model or "", section.revision, settings.folder, "generator.model"
        )
        self.placement = choose_placement(compute.device, compute.precision, compute.threads)
        self.tokens = Tokens(self.folder)
        self.room, self.longest = self.tokens.limits(
            section.max_input_tokens, section.max_new_tokens
        )
        # Special tokens are no part of a text, but these show where the reasoning ends.
        self._markers = {token for token, name in self.tokens.special.items() if is_marker(name)}
        self._took_a_prompt = False
        self._int8: Int8Model | None = None
        self._is_converted = False

    @cached_property
    def model(self) -> LanguageModel:
        model = LanguageModel(self.folder, self.placement)
        require_cache(model, f"{self.setting('model')}: {self.settings.generator.model}")
        return model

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

    def in_int8(self, ids: Ids) -> Int8Model | None:
        """For this input. It is converted for the first one's first token, which most share."""
        if self.placement.int8 and not self._is_converted:
            self._int8 = pretrained_in_int8(self.folder, self.tokens, ids[:1])
            self._is_converted = True
        return self._int8 if self._int8 and self._int8.can_read(ids) else None

    def encode_prompt(self, prompt: Prompt) -> tuple[Ids, bool]:
        """The model's input, and whether its start had to be cut."""
        tokenizer = self.tokens.tokenizer
        if self.settings.generator.chat_template and tokenizer.chat_template:
            ids = list(tokenizer(self._as_chat(prompt), add_special_tokens=False)["input_ids"])
        else:
            ids = self.tokens.wrap(self.tokens.encode(prompt_text(prompt)))
        return self.tokens.cut(ids, self.room) or self.tokens.ends[:1], len(ids) > self.room

    def _as_chat(self, prompt: Prompt) -> str:
        thinking = self.settings.generator.thinking
        try:
            text: str = self.tokens.tokenizer.apply_chat_template(
                prompt_messages(prompt),
                add_generation_prompt=True,
                tokenize=False,
                **({} if thinking is None else template_switches(thinking)),
            )
        except Exception as error:
            raise TemplateRefusal(
                f"The chat template refuses the prompt {prompt_text(prompt)[:60]!r} "
                f"({describe(error)}). Change its roles, or turn off generator.chat_template."
            ) from error
        # Some templates have no switch, and always open the reasoning.
        _, closing = left_open(text)
        return f"{text}{closing}\n\n" if closing and thinking is False else text

    def generate(
        self, prompts: Sequence[Prompt], decoding: Decoding, samples: int, seeds: Sequence[int]
    ) -> list[list[Completion]]:
        return self._write(prompts, [[]] * len(prompts), decoding, samples, seeds, self._decode)

    def rewrite(
        self,
        prompts: Sequence[Prompt],
        texts: Sequence[str],
        decoding: Decoding,
        seeds: Sequence[int],
    ) -> list[Completion]:
        """By speculative decoding, and on a CPU in 8 bits."""
        guesses = [[*self.tokens.encode(text), self.tokens.ends[0]] for text in texts]
        replies = self._write(prompts, guesses, decoding, 1, seeds, self._speculate)
        return [reply for (reply,) in replies]

    def _write(
        self,
        prompts: Sequence[Prompt],
        guesses: list[Ids],
        decoding: Decoding,
        samples: int,
        seeds: Sequence[int],
        run: Callable[[list[Start], Decoding], list[Decoded]],
    ) -> list[list[Completion]]:
        self._warn_of_no_switch()
        drafts: list[list[Completion]] = [[] for _ in prompts]
        encoded = {}
        for place, prompt in enumerate(prompts):
            try:
                encoded[place] = self.encode_prompt(prompt)
                self._took_a_prompt = True
            except TemplateRefusal as refusal:
                # If it takes none of several, the fault is in how all the rows are written.
                if 0 < place == len(prompts) - 1 and not self._took_a_prompt:
                    raise
                reason = f"the chat template raised {describe(refusal.__cause__ or refusal)}"
                drafts[place] = [Skipped("", calls=0, skipped="rejected", reason=reason)] * samples
        starts = [
            Start(ids, derive_seed(seeds[place], sample), guesses[place])
            for place, (ids, _) in encoded.items()
            for sample in range(samples)
        ]
        outputs = iter(run(starts, decoding))
        for place, (ids, cut) in encoded.items():
            drafts[place] = [
                self.complete(next(outputs), ids, cut, decoding) for _ in range(samples)
            ]
        self.warn_of_losses(prompts, drafts)
        return drafts

    def _warn_of_no_switch(self) -> None:
        section = self.settings.generator
        template = str(self.tokens.tokenizer.chat_template) if section.chat_template else ""
        if section.thinking is not None and "think" not in template.lower():
            said = f"{self.setting('thinking')} has no effect: no chat template reads it."
            self.warn_once("thinking", said)

    def _decode(self, starts: list[Start], decoding: Decoding) -> list[Decoded]:
        should_stop = None
        if self.settings.generator.stop:
            # The check sees only the output, so it supposes reasoning if any prompt opens it.
            opened = max((self._opened(start.input) for start in starts), default="")
            should_stop = partial(self._holds_stop, opened)
        # CTranslate2 sorts the whole vocabulary for every token of a nucleus with no top-k.
        nucleus = decoding.mode == "sample" and decoding.top_p < 1 and not decoding.top_k
        if not (nucleus and self.settings.generator.engine == "auto") and self.engine:
            return self.engine.decode(starts, decoding, self.longest, should_stop)
        return decode(self.model, starts, decoding, self.longest, should_stop)

    def _speculate(self, starts: list[Start], decoding: Decoding) -> list[Decoded]:
        if not any(self.in_int8(start.input) for start in starts):
            limits = list(map(self._longest_rewrite, starts))
            batch = decode(self.model, starts, decoding, max(limits)) if starts else []
            # So that no text depends on the others of its batch.
            return [
                Decoded(out.ids[:limit], out.cut_off or len(out.ids) >= limit)
                for out, limit in zip(batch, limits, strict=True)
            ]
        outputs = []
        for start in starts:
            model = self.in_int8(start.input) or self.model
            outputs += decode(model, [start], decoding, self._longest_rewrite(start))
        return outputs

    def _longest_rewrite(self, start: Start) -> int:
        """What goes on for much longer is no rewrite, unless the model reasons first."""
        if self._may_reason:
            return self.longest
        return min(self.longest, 2 * len(start.draft) + SPARE_TOKENS)

    @property
    def _may_reason(self) -> bool:
        template = str(self.tokens.tokenizer.chat_template).lower()
        return "think" in template and self.settings.generator.thinking is not False

    def _opened(self, prompt: Ids) -> str:
        """The marker with which a prompt opens the reasoning, if it does."""
        return left_open(self.tokens.decode(prompt[-32:], self._markers))[0]

    def _answer(self, opened: str, output: Ids) -> str | None:
        return answer_in(opened + self.tokens.decode(output, self._markers))

    def _holds_stop(self, opened: str, output: Ids) -> bool:
        return self.before_stop(self._answer(opened, output) or "")[1]

    def complete(self, out: Decoded, ids: Ids, cut: bool, decoding: Decoding) -> Completion:
        answer = self._answer(self._opened(ids), out.ids)
        text, stopped = self.before_stop(answer or "")
        tokens = (len(out.ids) + (not out.cut_off)) * decoding.calls
        cut_off = answer is None or (out.cut_off and not stopped)
        return Completion(text, tokens, decoding.calls, cut_off, cut, len(ids))
