"""Whether a word or a text is English, by a dictionary."""

from collections.abc import Sequence
from functools import lru_cache

import regex
import simplemma

from sc_core.text.facts.code import KEYWORDS, is_query
from sc_core.text.tokens import UNSPACED_SCRIPTS

_LETTERS = rf"[\p{{L}}\p{{M}}_--[{UNSPACED_SCRIPTS}]]"
WORD = regex.compile(rf"(?<!{_LETTERS}|\d){_LETTERS}++(?:'{_LETTERS}++)*+(?!\d)", regex.VERSION1)
UNSPACED_RUN = regex.compile(rf"[{UNSPACED_SCRIPTS}]+")
#: Three words in a row, or a script that has no capitals. A list of names or keys has neither.
_PROSE = regex.compile(r"[\p{L}\p{M}] ++[\p{L}\p{M}'’-]++ ++\p{L}|\p{Lo}")
#: With this share of words like these, a text is English however many names it has.
JOINING_SHARE = 0.1
_JOINING_WORDS = frozenset({"and", "the", "with"})
#: A text is English if the dictionary has the first share of its words, and is in another language
#: under the second.
ENGLISH_SHARE, FOREIGN_SHARE = 0.75, 0.5
#: Fewer words than these tell no language.
FEWEST_ENGLISH_WORDS, FEWEST_FOREIGN_WORDS = 2, 3
#: So many characters of one text are looked at.
BEGINNING = 1000


def is_english(texts: Sequence[str]) -> bool:
    """By the words in lower case, of the first few hundred texts."""
    words = [word for text in texts[:500] for word in WORD.findall(text[:5000])]
    parts = [part for word in words for part in word.split("_") if part.lower() == part != ""]
    return sum(map(is_english_word, parts)) >= ENGLISH_SHARE * len(parts)


@lru_cache(maxsize=64)
def is_plainly_english(text: str) -> bool:
    beginning = text[:BEGINNING]
    words = _lower_case_words(beginning)
    return len(words) >= FEWEST_ENGLISH_WORDS and (_joins_names(words) or is_english([beginning]))


@lru_cache(maxsize=64)
def is_in_another_language(text: str) -> bool:
    """Only if that is plain to see."""
    beginning = text[:BEGINNING]
    words = _lower_case_words(beginning)
    # A query's names are often in no dictionary.
    if is_query(beginning) or _joins_names(words) or not _PROSE.search(beginning):
        return False
    # A script with no spaces has a word for about every character or two.
    count = len(words) + sum(map(len, UNSPACED_RUN.findall(beginning))) // 2
    is_mostly_unknown = sum(map(is_english_word, words)) < FOREIGN_SHARE * count
    return count >= FEWEST_FOREIGN_WORDS and is_mostly_unknown


def _joins_names(words: list[str]) -> bool:
    return sum(word in _JOINING_WORDS for word in words) > JOINING_SHARE * len(words)


def _lower_case_words(text: str) -> list[str]:
    """A word with a capital may be a name, so it tells nothing."""
    written = regex.findall(r"\p{L}[\p{L}\p{M}]+", text)
    return [word for word in written if word == word.lower()]


@lru_cache(1 << 16)
def lemma(word: str) -> str:
    return simplemma.lemmatize(word, "en") if word else word


@lru_cache(1 << 16)
def is_english_word(word: str) -> bool:
    """In lower case. The dictionary also has `paris` and `john`, with a capital in their lemma."""
    return (
        word in KEYWORDS
        or word == "me"
        or (simplemma.is_known(word, "en") and lemma(word).islower())
    )
