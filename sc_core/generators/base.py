"""What the loop asks of a generator."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sc_core.data.records import Completion, Decoding, Prompt, Row, prompt_text
from sc_core.settings.sections import Settings

log = logging.getLogger("selfcorrect")


@dataclass(frozen=True)
class Skipped(Completion):
    """No text. `skipped` is what it is counted as, and `reason` has the model's own words."""

    reason: str = ""


def why_skipped(made: Completion) -> str:
    reason = f": {made.reason[:200]}" if isinstance(made, Skipped) else ""
    return f"{made.skipped}{reason}"


class Journal:
    """Counts paid requests. A run's journal also keeps their answers, so none is paid twice."""

    def __init__(self) -> None:
        self._sent, self._lock = 0, threading.Lock()

    def recall(self, key: str) -> list[dict[str, Any]] | None:
        return None

    def spend(self, budget: int | None) -> bool:
        """Count a request about to be sent, unless that would pass the budget."""
        with self._lock:
            allowed = budget is None or self._sent < budget
            self._sent += allowed
        return allowed

    def record(self, key: str, answer: list[dict[str, Any]]) -> None:
        pass


class Generator(ABC):
    #: What it serves as, for messages: the generator, a judge or a critic.
    role = "generator"
    #: A JSON Schema for its replies to follow, if it has a way to ask for that.
    reply_schema: dict[str, Any] | None = None

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.journal = Journal()
        self._warned: dict[str, object] = {}

    @abstractmethod
    def generate(
        self, prompts: Sequence[Prompt], decoding: Decoding, samples: int, seeds: Sequence[int]
    ) -> list[list[Completion]]:
        """`samples` drafts for each prompt, in order. The same call gives the same drafts."""

    def draft(
        self, rows: Sequence[Row], decoding: Decoding, seeds: Sequence[int]
    ) -> list[Completion]:
        """The one text per row that inference starts from."""
        prompts = [row.conversation or row.prompt for row in rows]
        return [draft for (draft,) in self.generate(prompts, decoding, 1, seeds)]

    def rewrite(
        self,
        prompts: Sequence[Prompt],
        texts: Sequence[str],
        decoding: Decoding,
        seeds: Sequence[int],
    ) -> list[Completion]:
        """One reply to each prompt, which is likely to repeat much of that prompt's text."""
        return [reply for (reply,) in self.generate(prompts, decoding, 1, seeds)]

    def before_stop(self, text: str) -> tuple[str, bool]:
        """The text up to the first stop string, without trailing space; and whether it had one."""
        places = [text.find(stop) for stop in self.settings.generator.stop if stop in text]
        return text[: min(places, default=None)].rstrip(), bool(places)

    def setting(self, key: str) -> str:
        """How a message names one of its settings."""
        return f"generator.{key}" if self.role == "generator" else f"the {self.role}'s {key}"

    def warn_once(self, topic: str, message: str) -> None:
        mine = object()
        if self._warned.setdefault(topic, mine) is mine:  # One step, so one thread wins.
            log.warning("%s", message)

    def warn_of_losses(self, prompts: Sequence[Prompt], drafts: list[list[Completion]]) -> None:
        """Explain the first loss of each kind. Whoever asked for the texts counts them all."""
        for prompt, completions in zip(prompts, drafts, strict=True):
            for made in completions:
                if made.skipped:
                    self.warn_once(
                        made.skipped,
                        f"The {self.role} gave no text for {_excerpt(prompt)!r} "
                        f"({why_skipped(made)}). Such prompts are skipped, and the rest go on.",
                    )
                elif made.cut_off and not made.text:
                    self.warn_once(
                        "reasoning",
                        f"The {self.role} was cut off before its answer began, as happens when "
                        f"reasoning takes every token. Raise {self.setting('max_new_tokens')}, "
                        f"or set {self.setting('thinking')} = false.",
                    )


def _excerpt(prompt: Prompt) -> str:
    """Its end, since a template or a system message makes every prompt begin alike."""
    text = prompt_text(prompt)
    return text if len(text) <= 100 else f"...{text[-100:]}"
