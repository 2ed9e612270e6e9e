"""What the loop asks of a generator."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from sc_core.records import Completion, Decoding, Prompt, Row
from sc_core.settings import Settings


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
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.journal = Journal()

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

    def before_stop(self, text: str) -> tuple[str, bool]:
        """The text up to the first stop string, without trailing space; and whether it had one."""
        places = [text.find(stop) for stop in self.settings.generator.stop if stop in text]
        return text[: min(places, default=None)].rstrip(), bool(places)
