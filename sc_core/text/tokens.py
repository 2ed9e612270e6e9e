"""A text as tokens: words, marks and line breaks, each of which knows its place in the string.

A token's *key* is the token in lower case, and its *place* is its index in the text.
"""

import sys
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import regex

UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"[\w--[{UNSPACED_SCRIPTS}]]+"
# Any other grapheme is a token of its own: a mark, an emoji, a character of an unspaced script.
_TOKEN = regex.compile(
    rf"\r?\n(?:[^\S\n]*\n)*|{_LETTERS}(?:['’]{_LETTERS})*|(?=\S)\X", regex.VERSION1
)
_IS_UNSPACED = regex.compile(rf"[{UNSPACED_SCRIPTS}]")
_PART_BREAK = regex.compile(r"_+|(?<=\p{Ll})(?=\p{Lu})", regex.VERSION1)
#: Stands before the first token and after the last.
EDGE = ""
BREAKS = frozenset({"\n", "\n\n"})
SENTENCE_ENDS = frozenset(".!?。！？؟।")
#: An n-gram of keys.
Gram = tuple[str, ...]
#: A word's stem is its first few letters. Short words, which are mostly function words, have none.
STEM_LETTERS = 6
SHORTEST_STEMMED_WORD = 4
#: In tokens. Where the work on a text grows with its length, less is done past this.
LONG_TEXT = 64
#: Strings of fewer characters are cached apart, so that their number does not push out the drafts.
SHORT_STRING = 100


@dataclass(frozen=True)
class Text:
    string: str
    #: Where each token begins and ends in the string.
    spans: tuple[tuple[int, int], ...]
    tokens: tuple[str, ...]
    #: The tokens without case.
    keys: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.keys)

    def key(self, place: int) -> str:
        return self.keys[place] if 0 <= place < len(self.keys) else EDGE

    def slice(self, start: int, end: int) -> str:
        return self.string[self.spans[start][0] : self.spans[end - 1][1]] if start < end else ""

    def gap(self, place: int) -> str:
        """The white space before a token, or after the last."""
        start = self.spans[place - 1][1] if place else 0
        end = self.spans[place][0] if place < len(self) else len(self.string)
        return self.string[start:end]

    @cached_property
    def words(self) -> list[str]:
        return [key for key in self.keys if is_word(key)]

    @cached_property
    def stems(self) -> Counter[str]:
        return Counter(stem for token in self.tokens for stem in stems_of(token))

    def has(self, token: str) -> float:
        """The share of a word's stems that occur here."""
        stems = stems_of(token)
        if not stems:
            return 1.0 if token.lower() in self.places else 0.0
        found = [stem for stem in stems if stem in self.stems]
        return len(found) / len(stems)

    @cached_property
    def places(self) -> dict[str, list[int]]:
        """Where each key occurs. EDGE is at -1 and at the length."""
        found: dict[str, list[int]] = {EDGE: [-1, len(self)]}
        for place, key in enumerate(self.keys):
            found.setdefault(key, []).append(place)
        return found

    @cached_property
    def grams(self) -> frozenset[Gram]:
        return self.find_grams()

    def find_grams(self) -> frozenset[Gram]:
        """Its n-grams of one to three keys, with the edges."""
        keys = (EDGE, EDGE, *self.keys, EDGE, EDGE)
        unigrams = zip(keys)
        trigrams = zip(keys, keys[1:], keys[2:], strict=False)
        return frozenset([*unigrams, *pairwise(keys), *trigrams])

    @cached_property
    def sentence_starts(self) -> list[int]:
        """Where each sentence or line begins, and lastly the length."""
        starts = [0]
        has_ended = False
        for place, key in enumerate(self.keys):
            stands_apart = self.gap(place) or is_unspaced(key) or self.key(place - 1) in BREAKS
            if has_ended and stands_apart and key not in BREAKS:
                starts.append(place)
            # A mark that is joined to the end, such as a closing quote, still belongs to it.
            is_closing_mark = has_ended and not stands_apart and not is_word(key)
            has_ended = is_closing_mark or key in SENTENCE_ENDS or key in BREAKS
        return [*starts, len(self)]


def split(string: str) -> Text:
    return _split_short(string) if len(string) < SHORT_STRING else _split_long(string)


def _split(string: str) -> Text:
    spans = tuple(match.span() for match in _TOKEN.finditer(string))
    tokens = tuple(_token(string[start:end]) for start, end in spans)
    keys = tuple(sys.intern(token.lower()) for token in tokens)
    return Text(string, spans, tokens, keys)


_split_short = lru_cache(maxsize=65_536)(_split)
_split_long = lru_cache(maxsize=512)(_split)


def is_word(token: str) -> bool:
    return token[:1].isalnum() or (token[:1] == "_" and len(token) > 1)


def name_parts(token: str) -> list[str]:
    """`cell_phone` and `cellPhone` have two."""
    return [part for part in _PART_BREAK.split(token) if part]


@lru_cache(maxsize=65_536)
def stems_of(token: str) -> tuple[str, ...]:
    """Rough stems of its longer parts, so that `Model_names` meets `name` and `models`."""
    parts = [part for part in name_parts(token) if len(part) >= SHORTEST_STEMMED_WORD]
    return tuple(part.lower().rstrip("s")[:STEM_LETTERS] for part in parts)


def is_unspaced(token: str) -> bool:
    return not token.isascii() and bool(_IS_UNSPACED.match(token))


def _token(raw: str) -> str:
    """A run of line breaks is one of BREAKS: the end of a line, or of a paragraph."""
    if not raw.endswith("\n"):
        return raw
    return "\n" if raw.count("\n") == 1 else "\n\n"
