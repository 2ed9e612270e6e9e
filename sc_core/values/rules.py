"""Ready-made values that need no model."""

from typing import ClassVar, Literal

import regex

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Score
from sc_core.data.text import read_text
from sc_core.settings.sections import Natural, Positive, Settings
from sc_core.text import units
from sc_core.text.words import holds, words
from sc_core.values.base import ReadyValue

_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\u1361]"
)


class Regex(ReadyValue):
    pass_or_fail: ClassVar[bool] = True
    pattern: str
    must: Literal["occur", "match_whole", "not_occur"] = "occur"
    feedback: str | None = None
    #: Some patterns take hours over a short text. After this long, the text is left unscored.
    seconds: Positive = 1.0

    def start(self, settings: Settings) -> None:
        try:
            regex.compile(self.pattern)
        except regex.error as error:
            raise SelfcorrectError(f"problem.values, regex: bad pattern: {error}.") from error

    def score_text(self, text: str) -> Score:
        match = regex.fullmatch if self.must == "match_whole" else regex.search
        try:
            # `concurrent` lets other threads run meanwhile, such as the gateway's event loop.
            found = match(self.pattern, text, concurrent=True, timeout=self.seconds)
        except TimeoutError:
            return Score(
                error=f"the regex checker took over {self.seconds:g} s. Simplify its pattern: "
                "a repeat inside a repeat is the usual cause"
            )
        if bool(found) != (self.must == "not_occur"):
            return Score(1.0, "")
        advice = f"remove {found[0]}" if found else f"match {self.pattern}"
        return Score(0.0, self.feedback or advice)


class Length(ReadyValue):
    """1 inside the bounds, and outside them the ratio to the nearer one."""

    pass_or_fail: ClassVar[bool] = True
    min: Natural = 0
    max: Natural | None = None
    unit: Literal["words", "characters"] = "words"

    def start(self, settings: Settings) -> None:
        if (self.max is None and not self.min) or (self.max is not None and self.max < self.min):
            raise SelfcorrectError("problem.values, length: set min, max or both, with min <= max.")

    def score_text(self, text: str) -> Score:
        length = _word_count(text) if self.unit == "words" else _character_count(text)
        if length < self.min:
            return Score(length / self.min, f"use at least {self.min} {self.unit}")
        if self.max is not None and length > self.max:
            return Score(self.max / length, f"use at most {self.max} {self.unit}")
        return Score(1.0, "")


def _word_count(text: str) -> int:
    """What stands between spaces, but in a script that has none, each character."""
    return sum(
        len(units.words(piece)) if not piece.isascii() and _UNSPACED.search(piece) else 1
        for piece in text.replace("\u200b", " ").split()
    )


def _character_count(text: str) -> int:
    """A letter with its accents, or an emoji of several parts, is one."""
    return len(text if text.isascii() else regex.findall(r"\X", text))


class BannedWords(ReadyValue):
    """1 / (1 + the banned words or phrases present, in any case or inflection)."""

    pass_or_fail: ClassVar[bool] = True
    words: list[str] = []
    file: str | None = None
    _banned: list[str] = []

    def start(self, settings: Settings) -> None:
        lines = read_text(settings.path(self.file)).split("\n") if self.file else []
        self._banned = list(dict.fromkeys(w.strip() for w in [*self.words, *lines] if words(w)))
        if not self._banned:
            raise SelfcorrectError(
                "problem.values, banned_words: give `words` or a `file` of them."
            )

    def score_text(self, text: str) -> Score:
        text_words = words(text)
        found = [banned for banned in self._banned if holds(text_words, banned)]
        return Score(1 / (1 + len(found)), f"remove {', '.join(found)}" if found else "")
