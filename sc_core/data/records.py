"""The small records that pass between problems, generators and correctors."""

import sys
from dataclasses import dataclass, field
from typing import Any, Literal

Prompt = str | list[dict[str, str]]
#: The columns that hold what a row's own request demands. `sc_core.values.demands` explains them.
REQUEST_SCHEMA = "request_schema"
REQUEST_TOOLS = "request_tools"
REQUEST_TOOL_CHOICE = "request_tool_choice"
REQUEST_ONLY = "request_only"
REQUEST_COLUMNS = (REQUEST_SCHEMA, REQUEST_TOOLS, REQUEST_TOOL_CHOICE, REQUEST_ONLY)


def prompt_text(prompt: Prompt) -> str:
    """A prompt as plain text, for whatever has no chat template."""
    if isinstance(prompt, str):
        return prompt
    if len(prompt) == 1:
        return prompt[0]["content"]
    return "\n".join(f"{message['role']}: {message['content']}" for message in prompt)


def prompt_messages(prompt: Prompt) -> list[dict[str, str]]:
    return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt


@dataclass(frozen=True)
class Row:
    """One input row. `columns` holds whatever else the row had."""

    id: str | int
    prompt: Prompt
    references: list[str] = field(default_factory=list)
    draft: str | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    #: What the generator is asked, where that is more than the prompt: a served chat's history.
    conversation: list[dict[str, str]] | None = None

    @property
    def has_demands(self) -> bool:
        """Whether its request came with a schema or with tools."""
        given = (self.columns.get(name) for name in (REQUEST_SCHEMA, REQUEST_TOOLS))
        return any(cell not in (None, "", []) for cell in given)

    @property
    def is_request_only(self) -> bool:
        """Whether the checker is not meant for it. A table's cell says so as text."""
        return str(self.columns.get(REQUEST_ONLY)).lower() in ("true", "1")


@dataclass(frozen=True)
class Score:
    """What a problem says of one text. `error` is why a value is missing, if it failed."""

    value: float | None = None
    feedback: str | None = None
    parts: dict[str, float] = field(default_factory=dict)
    error: str | None = None
    #: The text with only its form repaired, if the value function offers that.
    fix: str | None = None
    #: False if the text breaks its request's schema or tools. It then loses to any that does not.
    fits: bool = True

    def __post_init__(self) -> None:
        # NaN sorts above every number in SQL, so it must never get as far as the pool.
        finite = self.value is not None and abs(self.value) <= sys.float_info.max
        if self.value is not None and not finite and not self.error:
            object.__setattr__(self, "error", "the value is not a finite number")
        object.__setattr__(self, "value", float(self.value or 0) if finite else None)

    def beats(self, other: "Score") -> bool:
        if self.value is None or other.value is None:
            # A text whose check failed may well be right, and one that does not fit is not.
            return self.value is not None and self.fits
        return (self.fits, self.value) > (other.fits, other.value)

    def reaches(self, target: float | None) -> bool:
        return self.fits and self.value is not None and target is not None and self.value >= target

    def repairs(self, failing: "Score", target: float | None) -> bool:
        """Whether a text with this score fixes one that fails. With no target, any gain does."""
        return self.fits and self.beats(failing) if target is None else self.reaches(target)


@dataclass(frozen=True)
class Decoding:
    """How to turn a model's probabilities into a text. A `top_k` of 0 means no limit."""

    mode: Literal["greedy", "beam", "sample", "branch"] = "greedy"
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    beams: int = 5

    @property
    def calls(self) -> int:
        """What one text costs: each beam is a sequence decoded."""
        return self.beams if self.mode == "beam" else 1


@dataclass(frozen=True)
class Completion:
    """One text from a model, and what it cost."""

    text: str
    tokens: int = 0
    calls: int = 1
    cut_off: bool = False
    input_cut: bool = False
    input_tokens: int = 0
    #: Why there is no text, such as "refused" or "filtered".
    skipped: str | None = None


@dataclass(frozen=True)
class Example:
    """One training pair, as a corrector sees it."""

    prompt: str
    worse: str
    feedback: str | None
    better: str
    #: The source of pairs that it came from, such as "retries" or "corruptions", if that is known.
    source: str | None = None


@dataclass(frozen=True)
class Request:
    """One text to correct. `seen` holds texts that would be no news; None is no feedback."""

    prompt: str
    text: str
    feedback: str | None = None
    seen: tuple[str, ...] = ()
    seed: int = 0
