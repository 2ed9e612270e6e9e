"""The facts in a text that other texts lack: numbers, ids, names, addresses and quoted values.

Facts are told by their shape and by an English dictionary. In doubt, a thing counts as a fact.
"""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import regex

from sc_core.text.facts import addresses, names, numbers

_ESCAPE = regex.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\[nrt/]")
_INVISIBLE = regex.compile(r"\p{Cf}")
_OTHER_DIGIT = regex.compile(r"[\p{Nd}--[0-9]]", regex.VERSION1)
_SENTENCE_BREAK = regex.compile(r"(?<=\p{Ll}{4}[.!?]) ")
LONG_LINE = 200
_LOOKALIKES = str.maketrans("‐‑‒–−’", "-----'")


class _Index(NamedTuple):
    """What one text has."""

    text: str
    lines: set[str]
    addresses: set[str]
    numbers: set[str]


@lru_cache(maxsize=256)
def _indexed(text: str) -> _Index:
    """A search holds many texts against the same prompt, which may be long."""
    text = plain(text)
    return _Index(text, set(_lines(text)), addresses.known_in(text), numbers.known_in(text))


class OwnFacts:
    """What some texts have, indexed so that many others can be held against them."""

    def __init__(self, texts: Sequence[str], in_english: bool | None = None) -> None:
        """`in_english` is told from the texts, unless it is given."""
        indexes = list(map(_indexed, texts))
        self._texts = [index.text for index in indexes]
        self._lines = set[str]().union(*(index.lines for index in indexes))
        self._addresses = set[str]().union(*(index.addresses for index in indexes))
        self._numbers = set[str]().union(*(index.numbers for index in indexes))
        self._in_english = in_english

    @cached_property
    def _words(self) -> names.KnownWords:
        return names.KnownWords(self._texts, self._in_english)

    def foreign(self, text: str) -> list[str]:
        """The facts of `text` that are not among these, each once."""
        found = []
        for line, rest in self._new_lines(text):
            found += addresses.foreign_online(line, self._addresses)
            found += addresses.foreign_postal(rest, self._addresses)
            found += numbers.foreign(rest, self._numbers, text)
            found += self._words.foreign(addresses.without_postal(rest), text)
        return list(dict.fromkeys(found))

    def foreign_metrics(self, text: str) -> list[str]:
        """Of those, the numbers, ids, e-mail addresses and URLs."""
        return self._foreign_metrics(text, lambda _: True)

    def foreign_identifiers(self, text: str) -> list[str]:
        """Of those, the ones that can only be copied, and never worked out."""
        found = self._foreign_metrics(text, numbers.is_identifier)
        return [each for each in found if not numbers.is_in_equation(each, text)]

    def _foreign_metrics(self, text: str, counts: Callable[[str], bool]) -> list[str]:
        found = []
        for line, rest in self._new_lines(text):
            found += addresses.foreign_online(line, self._addresses)
            found += filter(counts, numbers.foreign(rest, self._numbers, text))
        return list(dict.fromkeys(found))

    def _new_lines(self, text: str) -> Iterator[tuple[str, str]]:
        """Each line that is not known, whole and without its URLs and e-mail addresses."""
        for line in _lines(plain(text)):
            if line not in self._lines:
                yield line, addresses.without_online(line)


@lru_cache(maxsize=64)
def own_facts(*texts: str) -> OwnFacts:
    return OwnFacts(texts)


@lru_cache(maxsize=256)
def foreign_to(text: str, *own: str) -> tuple[str, ...]:
    """`patch` asks about each of its texts, and then the repair loop does."""
    return tuple(own_facts(*own).foreign(text))


def _lines(text: str) -> Iterator[str]:
    """A long line comes in sentences, unless that could split a quoted value."""
    for line in text.split("\n"):
        is_prose = len(line) > LONG_LINE and '"' not in line and "=" not in line
        yield from _SENTENCE_BREAK.split(line) if is_prose else [line]


def plain(text: str) -> str:
    """One spelling for what reads the same: no JSON escapes, hidden marks or other digits."""
    text = _ESCAPE.sub(_unescaped, text)
    if text.isascii():
        return text
    text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).translate(_LOOKALIKES)
    return _OTHER_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], 0)), text)


def _unescaped(escape: regex.Match[str]) -> str:
    if escape[0].startswith("\\u"):
        return bytes.fromhex(escape[0].replace("\\u", "")).decode("utf-16-be", "replace")
    # An escaped line break must not end the line, which would split its string.
    return {"\\/": "/", "\\t": " "}.get(escape[0], "\r")
