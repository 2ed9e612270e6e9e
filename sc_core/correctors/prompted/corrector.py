"""Learning keeps the best pairs as worked examples. Correcting shows the model a few of them."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

from sc_core.base.stored import write_json
from sc_core.correctors.base import Corrector, Step
from sc_core.correctors.prompted.examples import (
    WorkedExample,
    best_of_each_kind,
    copies_an_example,
    most_similar,
    shared_vocabulary,
    worked_example,
)
from sc_core.correctors.prompted.wording import built_in_examples, conversation, corrected_text
from sc_core.data.records import Completion, Decoding, Example, Request
from sc_core.generators import Generator, Journal, build_another_model
from sc_core.settings.options import PromptedOptions
from sc_core.settings.sections import Settings
from sc_core.text.tokens import split

EXAMPLES, VOCABULARY = "examples.json", "vocabulary.json"
#: A draft waits for these, and the user's own model can still be asked if they all fail.
REQUEST_RETRIES = 2


class PromptedCorrector(Corrector):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.options = PromptedOptions.model_validate(settings.corrector.options)
        self.examples: list[WorkedExample] = []
        #: The words that an example may keep.
        self.vocabulary: frozenset[str] = frozenset()

    @cached_property
    def model(self) -> Generator:
        """Built at first use, as learning does not need it."""
        section = self.settings.corrector
        shared = {"model", "revision", "base_url", "api_key_env"}
        keys = section.model_dump(include=shared | {"max_input_tokens", "max_new_tokens"})
        keys |= self.options.model_dump(include={"concurrency", "thinking"})
        keys |= {"options": self.options.request, "request_retries": REQUEST_RETRIES}
        return build_another_model(self.settings, keys, "corrector")

    def keep_journal(self, journal: Journal) -> None:
        """Its requests then count against the run's budget, and none is paid for twice."""
        if self.settings.corrector.base_url:
            self.model.journal = journal

    def prepare(self, examples: Sequence[Example]) -> None:
        self.vocabulary = shared_vocabulary(examples)

    def learn(self, batch: Sequence[Example], rate_factor: float, seed: int) -> Step:
        changed = [pair for pair in batch if pair.worse != pair.better]
        usable = list(filter(None, (worked_example(pair, self.vocabulary) for pair in changed)))
        self.examples = best_of_each_kind([*self.examples, *usable])
        counts = Counter(learned=len(usable), dropped_unfit_as_example=len(changed) - len(usable))
        # There is no loss. None would mean that it cannot work, but it needs no example for that.
        return Step(0.0, counts)

    def correct(self, requests: Sequence[Request], decoding: Decoding) -> list[Completion]:
        if decoding.mode != "sample":  # A server has no beams, and cannot branch.
            decoding = replace(decoding, mode="greedy")
        # A text that the model could not finish is not paid for.
        longest = self.settings.corrector.max_new_tokens
        asked = [each for each in requests if len(split(each.text)) < longest]
        shown = list(map(self.examples_for, asked))
        prompts = list(map(conversation, asked, shown))
        texts = [each.text.strip() for each in asked]
        replies = self.model.rewrite(prompts, texts, decoding, [each.seed for each in asked])
        made = {
            request: _read(request, examples, reply)
            for request, examples, reply in zip(asked, shown, replies, strict=True)
        }
        return [
            made.get(each, Completion(each.text, calls=0, skipped="too_long")) for each in requests
        ]

    def examples_for(self, request: Request) -> list[WorkedExample]:
        count = self.options.examples
        similar = most_similar(self.examples, request.feedback, count)
        return similar or built_in_examples(request)[:count]

    def save(self, folder: Path) -> None:
        self.export(folder)
        write_json(folder / VOCABULARY, sorted(self.vocabulary))

    def load(self, folder: Path) -> None:
        stored = json.loads((folder / EXAMPLES).read_bytes())
        self.examples = [WorkedExample(**each) for each in stored]

    def resume(self, folder: Path) -> None:
        self.load(folder)
        self.vocabulary = frozenset(json.loads((folder / VOCABULARY).read_bytes()))

    def export(self, folder: Path) -> dict[str, object]:
        """The examples alone. The model is named by the settings, and is not copied."""
        write_json(folder / EXAMPLES, [asdict(each) for each in self.examples])
        return {}

    def warm(self) -> None:
        _ = self.model
        if not self.settings.corrector.base_url:  # A local model's weights are read at first use.
            self.correct([Request("", "It is fine.", None)], Decoding())

    def limits(self) -> str:
        longest = self.settings.corrector.max_new_tokens
        return f"It writes the whole text again, and drops a correction of over {longest} tokens."


def _read(request: Request, shown: Sequence[WorkedExample], reply: Completion) -> Completion:
    """A reply that cannot be used is counted by its reason, and leaves the text as it is."""
    text = corrected_text(reply.text, request.text, shown)
    own = "\n".join([request.prompt, request.text, request.feedback or ""])
    if reply.skipped:
        reason = reply.skipped
    elif reply.cut_off or reply.input_cut:
        reason = "too_long"
    elif copies_an_example(text, own, shown):
        reason = "copied_example"
    else:
        return replace(reply, text=text)
    return replace(reply, text=request.text, skipped=reason)
