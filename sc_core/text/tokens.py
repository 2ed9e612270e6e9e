"""A text as words, marks and line breaks, each of which knows its place in the string."""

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
Gram = tuple[str, ...]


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
        return self.string[start : self.spans[place][0] if place < len(self) else None]

    @cached_property
    def words(self) -> list[str]:
        return [key for key in self.keys if is_word(key)]

    @cached_property
    def stems(self) -> Counter[str]:
        return Counter(stem for token in self.tokens for stem in stems_of(token))

    def has(self, token: str) -> float:
        """The share of a word's stems that occur here."""
        if not (stems := stems_of(token)):
            return token.lower() in self.places
        return sum(stem in self.stems for stem in stems) / len(stems)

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
        triples = zip(keys, keys[1:], keys[2:], strict=False)
        return frozenset([*zip(keys), *pairwise(keys), *triples])

    @cached_property
    def sentence_starts(self) -> list[int]:
        """Where each sentence or line begins, and lastly the length."""
        starts, ended = [0], False
        for place, key in enumerate(self.keys):
            # A mark that is joined to the end, such as a closing quote, still belongs to it.
            parted = self.gap(place) or is_unspaced(key) or self.key(place - 1) in BREAKS
            if ended and parted and key not in BREAKS:
                starts.append(place)
            closing = ended and not parted and not is_word(key)
            ended = closing or key in SENTENCE_ENDS or key in BREAKS
        return [*starts, len(self)]


def split(string: str) -> Text:
    return _split_phrase(string) if len(string) < 100 else _split_passage(string)


def _split(string: str) -> Text:
    spans = tuple(match.span() for match in _TOKEN.finditer(string))
    tokens = tuple(_token(string[start:end]) for start, end in spans)
    return Text(string, spans, tokens, tuple(sys.intern(token.lower()) for token in tokens))


_split_phrase, _split_passage = lru_cache(1 << 16)(_split), lru_cache(512)(_split)


def is_word(token: str) -> bool:
    return token[:1].isalnum() or (token[:1] == "_" and len(token) > 1)


def name_parts(token: str) -> list[str]:
    """`cell_phone` and `cellPhone` have two."""
    return [part for part in _PART_BREAK.split(token) if part]


@lru_cache(1 << 16)
def stems_of(token: str) -> tuple[str, ...]:
    """Rough stems of its longer parts, so that `Model_names` meets `name` and `models`."""
    return tuple(part.lower().rstrip("s")[:6] for part in name_parts(token) if len(part) > 3)


def is_unspaced(token: str) -> bool:
    return not token.isascii() and bool(_IS_UNSPACED.match(token))


def _token(raw: str) -> str:
    return "\n" * min(raw.count("\n"), 2) if raw[-1] == "\n" else raw
