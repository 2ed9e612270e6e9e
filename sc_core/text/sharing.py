"""Which words a checkpoint may keep: those that many rows share, and that are no one's fact."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from typing import TypeVar

from sc_core.text.facts.english import is_english
from sc_core.text.facts.marking import fact_tokens
from sc_core.text.tokens import Text, is_word, split

#: A word or a phrase is kept once so many rows have it. Two may well be one request, sent twice.
SHARED_BY = 3
#: Stands for a word that may not be kept. It is Unicode's mark for an object that was left out.
GAP = "\ufffc"
#: An answer that two prompts share shows that they ask the same, unless it is shorter than this.
TELLING_WORDS = 5
Thing = TypeVar("Thing")


class Groups:
    """Things that are linked, directly or through others, form a group (union-find)."""

    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def link(self, one: Hashable, other: Hashable) -> None:
        self._parents[self._root(one)] = self._root(other)

    def numbers(self, things: Iterable[Hashable]) -> list[int]:
        """The number of each thing's group. Groups are numbered as they first appear."""
        by_root: dict[Hashable, int] = {}
        return [by_root.setdefault(self._root(thing), len(by_root)) for thing in things]

    def _root(self, thing: Hashable) -> Hashable:
        parents = self._parents
        while parents.setdefault(thing, thing) != thing:
            # Skipping a generation keeps later walks short.
            parents[thing] = parents[parents[thing]]
            thing = parents[thing]
        return thing


def rows_with(found: Iterable[tuple[int, Iterable[Thing]]]) -> dict[Thing, int]:
    """From rows and what they have: the things that many rows have, and how many do."""
    by_row: dict[int, set[Thing]] = {}
    for row, things in found:
        by_row.setdefault(row, set()).update(things)
    counts = Counter(chain.from_iterable(by_row.values()))
    return {thing: count for thing, count in counts.items() if count >= SHARED_BY}


def row_numbers(pairs: Sequence[tuple[str, str, str]]) -> list[int]:
    """For each (prompt, worse text, better text), a number that its whole row has.

    All that answers one prompt is one row, and so are prompts with an answer in common. A prompt
    that is empty, or the only one, tells no rows apart; there, pairs with a text in common are one.
    """
    groups = Groups()
    has_several_prompts = len({prompt for prompt, _, _ in pairs}) > 1
    for prompt, worse, better in pairs:
        answer = (prompt, better)
        if prompt and has_several_prompts:
            groups.link(prompt, answer)
        else:
            groups.link((prompt, worse), answer)
        words = split(better).words
        if len(words) >= TELLING_WORDS:
            groups.link(tuple(words), answer)
    return groups.numbers((prompt, better) for prompt, _, better in pairs)


class SharedWords:
    """The keys that `SHARED_BY` rows have, other than in a number, id, name, address or value.

    One customer's many rows repeat a name or an account number, so no count makes those shared.
    """

    def __init__(self, *kinds: Iterable[tuple[int, str, str]], keeps_uncased: bool = False) -> None:
        """Each kind of text, such as the prompts, comes as (row, the row's prompt, text).

        In a script with no capitals any word could be a name, so none is kept unless it is asked.
        """
        self._facts: dict[tuple[str, str], frozenset[str]] = {}
        found = []
        for kind in kinds:
            texts = list(dict.fromkeys(kind))
            in_english = is_english([text for _, _, text in texts])
            for row, prompt, text in texts:
                facts = fact_tokens(text, prompt, in_english)
                if keeps_uncased:
                    facts = frozenset(token for token in facts if not _is_uncased_word(token))
                self._facts[prompt, text] = facts
                keys = {token.lower() for token in split(text).tokens if token not in facts}
                found.append((row, keys))
        #: How many rows have each key.
        self.counts = rows_with(found)

    def __contains__(self, key: object) -> bool:
        is_plain_mark = isinstance(key, str) and key.isascii() and not is_word(key)
        return is_plain_mark or key in self.counts

    def has_all(self, prompt: str, text: str, part: str) -> bool:
        """Whether every token of a part of the text may be kept."""
        facts = self._facts_of(prompt, text)
        return all(token.lower() in self and token not in facts for token in split(part).tokens)

    def masked(self, prompt: str, text: str) -> Text:
        """The text with a GAP for each token that may not be kept."""
        facts = self._facts_of(prompt, text)
        whole = split(text)
        pieces = []
        for place, (token, key) in enumerate(zip(whole.tokens, whole.keys, strict=True)):
            is_kept = key in self and token not in facts
            pieces.append(whole.gap(place))
            pieces.append(whole.slice(place, place + 1) if is_kept else GAP)
        return split("".join(pieces))

    def _facts_of(self, prompt: str, text: str) -> frozenset[str]:
        known = self._facts.get((prompt, text))
        return fact_tokens(text, prompt, in_english=False) if known is None else known


def _is_uncased_word(token: str) -> bool:
    return token.lower() == token.upper() and not any(map(str.isdigit, token))
