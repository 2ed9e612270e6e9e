"""Names, and the short quoted values of a query or a JSON object.

A name is told by its capital or, where a capital says nothing, by an English dictionary. In a
script with no capitals, any new word could be a name.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache, partial
from itertools import chain, pairwise

import regex

from sc_core.text.facts.code import KEYWORDS, is_alias, is_query
from sc_core.text.facts.english import (
    UNSPACED_RUN,
    WORD,
    is_english,
    is_english_word,
    is_in_another_language,
    is_plainly_english,
    lemma,
)
from sc_core.text.tokens import name_parts

#: Hiragana and these particles write only grammar.
_GRAMMAR = regex.compile(r"[\p{Hiragana}的了是在和与或也都很不请您你我们这那个把被吗呢吧]")
_CLITIC = regex.compile(r"(?:n't|'(?:s|re|ve|ll|d|m))$")
_SENTENCE_START = regex.compile(
    r"""(?<=(?:^|\r|(?<!\b(?:Mr|Mrs|Ms|Dr|St|Prof))[.!?:]|["“(])[\s"'“”*_#>()\[\]|•-]{0,12})"""
)
#: What follows the name of a function, or of its module.
_CALLED = regex.compile(r"\(|\.\p{L}+\(")
#: What follows a person who is spoken to, or who signs.
_ADDRESSED = regex.compile(r",|'s\b|\s*$")
_OPENER = regex.compile(
    r"\w+(?:ly|ing|ed)|however|also|then|now|yes|no|hello|hi|thanks|please|well|so|first|second"
    r"|next|today|still|instead|meanwhile|therefore|thus|moreover|furthermore|overall|otherwise"
    r"|regards|cheers|best|sorry|here|there|it|that|let|again|later|yet|together|sure|dear"
)
_LITERAL = regex.compile(
    r"""
    (?P<before> (?:[=:<>(\[,] | \b(?i:like|then|else)) \s*+ )?
    (?: "(?P<inside>(?:[^"\\]|\\.)*+)" | (?<!\w)'(?P<inside>(?:[^'\\]|\\.|'')*+)' )
    (?= (?P<is_key> \s*: )? )
    """,
    regex.VERBOSE,
)
#: A longer quoted value is prose, whose ordinary words may change.
LONGEST_VALUE = 3
#: The endings by which a name or a noun stays itself: English, German and Russian.
_ENDING = regex.compile(r"(?<=\w{3})(?:e?s|e[nr]|ern|(?<=e[lr]?)n|[аеиоуыья]?[вймхю]?|[ая]ми)$")
#: In a script with no capitals: how many letters a word may gain or lose at its ends, and the
#: longest word that is taken for a particle.
AFFIX, PARTICLE = 2, 2
#: In letters: the shortest word in a compound, the shortest part that it keeps of another, and
#: the shortest whole. Few names are so long.
SHORTEST_PART, KEPT_PART, SHORTEST_COMPOUND = 3, 5, 12
LONGEST_COMPOUND = 48


class KnownWords:
    def __init__(self, texts: Sequence[str], in_english: bool | None) -> None:
        """Without `in_english`, each text that is held against these has its own language."""
        self._in_english = in_english
        self._texts = texts
        self._text = "\n".join(texts)
        self._words = set[str]().union(*map(_keys_in, texts))

    def foreign(self, line: str, whole_text: str) -> list[str]:
        found = list(self._foreign_values(line)) if "'" in line or '"' in line else []
        if unknown := {word for word in WORD.findall(line) if _key(word) not in self._words}:
            found += [
                word[0]
                for word in WORD.finditer(line)
                if word[0] in unknown
                and self._could_be_name(word, whole_text)
                and not self._has_form_of(word[0])
            ]
        found += self._mixed_names(line)
        if not line.isascii():
            found += self._foreign_unspaced(line)
        return found

    def _is_english(self, text: str) -> bool:
        """Whether a lower-case word of this text that the dictionary lacks is likely a name.

        A row may have several languages, as a translation's does. The text has that of the one
        which it was made from, so that its new names cannot pass for a language.
        """
        if self._in_english is not None:
            return self._in_english
        source = max(self._texts, key=partial(_overlap, text), default="")
        if is_in_another_language(source):
            return False
        return is_plainly_english(source) or self._is_mostly_english

    @cached_property
    def _is_mostly_english(self) -> bool:
        return is_english([self._text])

    def _foreign_values(self, line: str) -> Iterator[str]:
        for literal in _LITERAL.finditer(line):
            words = WORD.findall(literal["inside"])
            is_value = literal["before"] and not literal["is_key"] and len(words) <= LONGEST_VALUE
            # `%Y` and the like are a format.
            if is_value and not regex.fullmatch(r"(?:%\w\W?)+", literal["inside"]):
                known = (_key(word) in self._words or self._has_form_of(word) for word in words)
                if not all(known):
                    yield literal["inside"]

    def _could_be_name(self, found: regex.Match[str], whole_text: str) -> bool:
        line, word = found.string, _CLITIC.sub("", found[0]).strip("_")
        if word.lower() == word.upper():
            return len(word) > (1 if regex.match(r"\p{Hangul}", word) else PARTICLE)
        if len(word) < 2 or _CALLED.match(line, pos=found.end()) or is_alias(word, whole_text):
            return False
        if word.lower() in KEYWORDS and (not word.istitle() or is_query(whole_text)):
            return False
        if word[0].islower():
            parts = [part for part in name_parts(word) if _key(part) not in self._words]
            is_in_dictionary = all(is_english_word(part.lower()) for part in parts)
            return not is_in_dictionary and self._is_english(whole_text)
        if word.isupper():
            return not (line.isupper() and is_never_a_name(word.lower()))
        if word in ("True", "False", "None"):
            return False
        if not (word.istitle() and _SENTENCE_START.match(line, pos=found.start())):
            return True
        if _ADDRESSED.match(line, pos=found.start() + len(word)):
            return not _OPENER.fullmatch(word.lower())
        return not is_never_a_name(word.lower())

    def _has_form_of(self, word: str) -> bool:
        """Whether it is a known word with another ending."""
        key = _key(word)
        if word.lower() == word.upper():
            return any(_differ_by_affix(key, other) for other in self._uncased)
        if not self._stems.isdisjoint({key, _ENDING.sub("", key)}):
            return True
        if SHORTEST_COMPOUND <= len(key) <= LONGEST_COMPOUND and self._is_compound(key):
            return True
        return is_never_a_name(key) and lemma(key) in self._lemmas

    def _is_compound(self, key: str) -> bool:
        """Whether a known word has taken the place of one end of another, as German allows."""
        for cut in range(SHORTEST_PART, len(key) - SHORTEST_PART + 1):
            head, tail = key[:cut], key[cut:]
            kept_head = len(head) >= KEPT_PART and any(w[:-1].startswith(head) for w in self._words)
            if kept_head and not self._stems.isdisjoint({tail, _ENDING.sub("", tail)}):
                return True
            kept_tail = len(tail) >= KEPT_PART and any(w[1:].endswith(tail) for w in self._words)
            if kept_tail and not self._stems.isdisjoint({head, head.removesuffix("s")}):
                return True
        return False

    def _mixed_names(self, line: str) -> Iterator[str]:
        """One person's first name with another's last."""
        firsts, lasts = self._name_halves
        for first, last in _capitalised_pairs(line) if firsts else ():
            pair = (_key(first), _key(last))
            if pair not in self._full_names and pair[0] in firsts and pair[1] in lasts:
                yield f"{first} {last}"

    def _foreign_unspaced(self, line: str) -> Iterator[str]:
        """The stretches in which no two neighbours stand together in the known text."""
        for run in UNSPACED_RUN.findall(line):
            shared = [a + b in self._text for a, b in pairwise(run)]
            marked = [
                " " if before or after or _GRAMMAR.match(character) else character
                for character, before, after in zip(
                    run, [False, *shared], [*shared, False], strict=True
                )
            ]
            yield from (new for new in "".join(marked).split() if new not in self._text)

    @cached_property
    def _stems(self) -> set[str]:
        return self._words | {_ENDING.sub("", word) for word in self._words}

    @cached_property
    def _lemmas(self) -> set[str]:
        return set(map(lemma, self._words))

    @cached_property
    def _uncased(self) -> list[str]:
        return [word for word in self._words if word == word.upper()]

    @cached_property
    def _full_names(self) -> set[tuple[str, str]]:
        pairs = chain.from_iterable(map(_capitalised_pairs, self._texts))
        return {(_key(first), _key(last)) for first, last in pairs}

    @cached_property
    def _name_halves(self) -> tuple[set[str], set[str]]:
        """`Dear` and `Tell` are no one's first name."""
        names = [pair for pair in self._full_names if not is_never_a_name(pair[0])]
        return {first for first, _ in names}, {last for _, last in names}


@lru_cache(maxsize=256)
def _keys_in(text: str) -> set[str]:
    """Of its words, and of their parts."""
    written = set(WORD.findall(text))
    parts = chain.from_iterable(map(name_parts, written))
    return set(map(_key, chain(written, parts)))


def _overlap(text: str, other: str) -> float:
    """The share of their words that both have."""
    return len(_keys_in(text) & _keys_in(other)) / max(len(_keys_in(text) | _keys_in(other)), 1)


@lru_cache(maxsize=256)
def _capitalised_pairs(text: str) -> list[tuple[str, str]]:
    capitalised = [word for word in WORD.finditer(text) if not word[0].islower()]
    return [
        (first[0], last[0])
        for first, last in pairwise(capitalised)
        if text[first.end() : last.start()] == " "
        and first[0].istitle()
        and last[0][0].isupper()
        and not last[0].isupper()
    ]


@lru_cache(1 << 16)
def _key(word: str) -> str:
    return _CLITIC.sub("", word.casefold()).replace("_", "")


def _differ_by_affix(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    return len(short) > PARTICLE and len(long) - len(short) <= AFFIX and short in long


def is_never_a_name(word: str) -> bool:
    """`please` is not, whereas `mark` and `bill` may be."""
    is_also_a_name = word not in ("a", "no") and not lemma(word.title()).islower()
    return bool(word) and is_english_word(word) and not is_also_a_name
