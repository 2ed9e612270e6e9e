"""What the loop asks of a corrector."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Completion, Decoding, Example, Request
from sc_core.settings.sections import Settings


@dataclass(frozen=True)
class Step:
    """One learning step. `counts` holds `learned`, and whatever was dropped or cut, by reason."""

    loss: float | None
    counts: Counter[str] = field(default_factory=Counter)


def nothing_to_learn(counts: Counter[str]) -> SelfcorrectError:
    """For steps that dropped every pair, with their counts."""
    reasons = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in (+counts).items())
    return SelfcorrectError(
        f"No pair is left to learn from: {reasons}. Raise corrector.max_input_tokens or "
        "corrector.max_new_tokens, or choose another corrector.model."
    )


class Corrector(ABC):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def prepare(self, examples: Sequence[Example]) -> None:  # noqa: B027
        """Look at the first pairs before any learning: build a vocabulary, say, or refuse."""

    @abstractmethod
    def learn(self, batch: Sequence[Example], rate_factor: float, seed: int) -> Step:
        """Take one step, at `rate_factor` times the peak learning rate."""

    @abstractmethod
    def correct(self, requests: Sequence[Request], decoding: Decoding) -> list[Completion]:
        """One correction per request, in order."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write all that `load` and `resume` read. It must replace, not add to, earlier state."""

    @abstractmethod
    def load(self, folder: Path) -> None:
        """Read what is needed to correct."""

    def resume(self, folder: Path) -> None:
        """Read what is needed to go on learning exactly where `save` left off."""
        self.load(folder)

    def warm(self) -> None:  # noqa: B027
        """Do now what the first correction would otherwise wait for."""

    def limits(self) -> str:
        """What it does with long texts, for the model card."""
        return "It states no limit on length."

    def export(self, folder: Path) -> dict[str, object]:
        """Write a self-contained copy, and return the [corrector] settings that it changes."""
        self.save(folder)
        return {}


@dataclass(frozen=True)
class Proposal:
    text: str
    log_probability: float


class Proposer(Corrector):
    """A corrector that ranks many small edits in one call, for the value to check."""

    @abstractmethod
    def propose(self, request: Request, most: int) -> list[Proposal]:
        """About `most` texts, likeliest first. The text as it is may be among them."""

    def question(self, prompt: str) -> str:
        """The part of a prompt that is particular to its row."""
        return prompt
