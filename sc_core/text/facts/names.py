"""Names, and the short quoted values of a query or a JSON object.

A name is told by its capital or, where a capital says nothing, by an English dictionary. In a
script with no capitals, any new word could be a name.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise

import regex
import simplemma

from sc_core.text.facts.code import KEYWORDS, is_alias, is_query
from sc_core.text.tokens import UNSPACED_SCRIPTS, name_parts

_LETTERS = rf"[\p{{L}}\p{{M}}_--[{UNSPACED_SCRIPTS}]]"
_WORD = regex.compile(rf"(?<!{_LETTERS}|\d){_LETTERS}++(?:'{_LETTERS}++)*+(?!\d)", regex.VERSION1)
_UNSPACED_RUN = regex.compile(rf"[{UNSPACED_SCRIPTS}]+")
#: Hiragana and these particles write only grammar.
_GRAMMAR = regex.compile(r"[\p{Hiragana}的了是在和与或也都很不请您你我们这那个把被吗呢吧]")
_CLITIC = regex.compile(r"(?:n't|'(?:s|re|ve|ll|d|m))$")
_SENTENCE_START = regex.compile(
    r"""(?<=(?:^|\r|(?<!\b(?:Mr|Mrs|Ms|Dr|St|Prof))[.!?:]|["“(])[\s"'“”*_#>()\[\]|•-]{0,12})"""
)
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
#: Where the dictionary has this share of a row's words, a word that it lacks is likely a name.
ENGLISH_SHARE = 0.75
#: A text is in another language if it has so many words, and the dictionary under this share.
FEWEST_WORDS, FOREIGN_SHARE = 3, 0.5


def is_english(texts: Sequence[str]) -> bool:
    """By the words in lower case, of the first few hundred texts."""
    words = [word for text in texts[:500] for word in _WORD.findall(text[:5000])]
    parts = [part for word in words for part in word.split("_") if part.lower() == part != ""]
    return sum(map(_is_english_word, parts)) >= ENGLISH_SHARE * len(parts)


def is_in_another_language(text: str) -> bool:
    """Only if that is plain to see. A word with a capital may be a name, so it does not count."""
    beginning = text[:1000]
    if is_query(beginning):  # Its names are often in no dictionary.
        return False
    written = regex.findall(r"\p{L}[\p{L}\p{M}]+", beginning)
    words = [word for word in written if word == word.lower()]
    # A script with no spaces has a word for about every character or two.
    unspaced = sum(map(len, _UNSPACED_RUN.findall(beginning))) // 2
    count = len(words) + unspaced
    return count >= FEWEST_WORDS and sum(map(_is_english_word, words)) < FOREIGN_SHARE * count


class KnownWords:
    def __init__(self, text: str, in_english: bool) -> None:
        self._in_english = in_english
        self._text = text
        written = set(_WORD.findall(text))
        self._words = {_key(word) for word in written}
        self._words |= {_key(part) for word in written for part in name_parts(word)}

    def foreign(self, line: str, whole_text: str) -> list[str]:
        found = list(self._foreign_values(line))
        words = list(_WORD.finditer(line))
        found += [
            word[0]
            for word in words
            if _key(word[0]) not in self._words
            and self._could_be_name(word, whole_text)
            and not self._has_form_of(word[0])
        ]
        found += self._mixed_names(words)
        if not line.isascii():
            found += self._foreign_unspaced(line)
        return found

    def _foreign_values(self, line: str) -> Iterator[str]:
        for literal in _LITERAL.finditer(line):
            words = _WORD.findall(literal["inside"])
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
        is_called = regex.match(r"\(|\.\p{L}+\(", line, pos=found.end())
        if len(word) < 2 or is_called or is_alias(word, whole_text):
            return False
        if word.lower() in KEYWORDS and (not word.istitle() or is_query(whole_text)):
            return False
        if word[0].islower():
            parts = [part for part in name_parts(word) if _key(part) not in self._words]
            return self._in_english and not all(_is_english_word(part.lower()) for part in parts)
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
        return is_never_a_name(key) and _lemma(key) in self._lemmas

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

    def _mixed_names(self, words: list[regex.Match[str]]) -> Iterator[str]:
        """One person's first name with another's last."""
        for first, last in _capitalised_pairs(words):
            pair, pairs = (_key(first), _key(last)), self._full_names
            firsts, lasts = self._name_halves
            if pair not in pairs and pair[0] in firsts and pair[1] in lasts:
                yield f"{first} {last}"

    def _foreign_unspaced(self, line: str) -> Iterator[str]:
        """The stretches in which no two neighbours stand together in the known text."""
        for run in _UNSPACED_RUN.findall(line):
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
        return set(map(_lemma, self._words))

    @cached_property
    def _uncased(self) -> list[str]:
        return [word for word in self._words if word == word.upper()]

    @cached_property
    def _full_names(self) -> set[tuple[str, str]]:
        pairs = _capitalised_pairs(list(_WORD.finditer(self._text)))
        return {(_key(first), _key(last)) for first, last in pairs}

    @cached_property
    def _name_halves(self) -> tuple[set[str], set[str]]:
        """`Dear` and `Tell` are no one's first name."""
        names = [pair for pair in self._full_names if not is_never_a_name(pair[0])]
        return {first for first, _ in names}, {last for _, last in names}


def _capitalised_pairs(words: list[regex.Match[str]]) -> Iterator[tuple[str, str]]:
    for first, last in pairwise(words):
        is_next = first.string[first.end() : last.start()] == " "
        if is_next and first[0].istitle() and last[0][0].isupper() and not last[0].isupper():
            yield first[0], last[0]


@lru_cache(1 << 16)
def _key(word: str) -> str:
    return _CLITIC.sub("", word.casefold()).replace("_", "")


def _differ_by_affix(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    return len(short) > PARTICLE and len(long) - len(short) <= AFFIX and short in long


@lru_cache(1 << 16)
def _lemma(word: str) -> str:
    return simplemma.lemmatize(word, "en") if word else word


@lru_cache(1 << 16)
def _is_english_word(word: str) -> bool:
    """In lower case. The dictionary also has `paris` and `john`, with a capital in their lemma."""
    return (
        word in KEYWORDS
        or word == "me"
        or (simplemma.is_known(word, "en") and _lemma(word).islower())
    )


def is_never_a_name(word: str) -> bool:
    """`please` is not, whereas `mark` and `bill` may be."""
    is_also_a_name = word not in ("a", "no") and not _lemma(word.title()).islower()
    return bool(word) and _is_english_word(word) and not is_also_a_name
