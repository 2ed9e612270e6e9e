"""A text cut into paragraphs, sentences, words or characters, as a reader would count them."""

from collections.abc import Callable
from typing import Literal

import regex

Unit = Literal["paragraph", "sentence", "word", "character"]

# These scripts have no spaces between words, so each character counts as one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_RUN = rf"[\w--[{_UNSPACED}]]+"
# "Don't", "well-known", "U.S" and "1,000.5" are each one word.
_WORD = regex.compile(
    rf"{_RUN}(?:(?:[-'’./]|(?<=\d)[,:](?=\d)){_RUN})*|[[{_UNSPACED}]&&\w]\p{{M}}*", regex.V1
)
# The same words, found several times as fast, for a text that is all ASCII.
_ASCII_WORD = regex.compile(r"\w+(?:(?:[-'./]|(?<=\d)[,:](?=\d))\w+)*", regex.ASCII)
_CHARACTER = regex.compile(r"\X")
_BLANK_LINE = regex.compile(r"\n\s*\n")
_CLOSERS = r"""["'\p{Pe}\p{Pf}\p{Pi}*_]*+"""
_STOP = regex.compile(
    rf"[。！？]++[\p{{Pe}}\p{{Pf}}]*+|(?<![.!?]{{2}})\p{{STerm}}++{_CLOSERS}(?=\s)"
)
_ABBREVIATED = regex.compile(
    r"(?<=(?:^|[\s\p{Ps}\p{Pi}\"'*])"
    r"(?:\p{Lu}|(?:\p{L}\.)+\p{L}|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Gen|Col|Capt|Lt|Rev|Sen|vs)"
    r"|(?:^|\n)[ \t*#]*\d{1,3})\.\s"
)
_GOES_ON = regex.compile(r"[ \t]+\p{Ll}")


def paragraphs(text: str) -> list[str]:
    return [part.strip() for part in _BLANK_LINE.split(text) if part.strip()]


def sentences(text: str) -> list[str]:
    """A sentence ends with its paragraph, or at a stop that is not an abbreviation's."""
    found = []
    for paragraph in paragraphs(text):
        start = 0
        for stop in _STOP.finditer(paragraph):
            if not _is_inside_sentence(paragraph, stop):
                found.append(paragraph[start : stop.end()].strip())
                start = stop.end()
        found.append(paragraph[start:].strip())
    return [sentence for sentence in found if _WORD.search(sentence)]


def _is_inside_sentence(paragraph: str, stop: "regex.Match[str]") -> bool:
    if stop[0] == ".":
        return bool(_ABBREVIATED.match(paragraph, stop.start()))
    # As in: "Why?" she asked.
    return len(stop[0]) > 1 and bool(_GOES_ON.match(paragraph, stop.end()))


def words(text: str) -> list[str]:
    return list((_ASCII_WORD if text.isascii() else _WORD).findall(text))


def characters(text: str) -> list[str]:
    """A letter with its accents is one character. Space around the text does not count."""
    text = text.strip()
    return list(text if text.isascii() and "\r" not in text else _CHARACTER.findall(text))


CUT: dict[Unit, Callable[[str], list[str]]] = {
    "paragraph": paragraphs,
    "sentence": sentences,
    "word": words,
    "character": characters,
}
