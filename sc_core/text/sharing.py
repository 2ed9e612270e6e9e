"""Which words a checkpoint may keep: those that many rows share, and that are no one's fact."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

from sc_core.text.facts.marking import fact_tokens
from sc_core.text.facts.names import is_english
from sc_core.text.tokens import Text, is_word, split

#: A word or a phrase is kept once so many rows have it. Two may well be one request, sent twice.
SHARED_BY = 3
#: Stands for a word that may not be kept. It is Unicode's mark for an object that was left out.
GAP = "\ufffc"
#: An answer that two prompts share shows that they ask the same, unless it is shorter than this.
TELLING_WORDS = 5
Thing = TypeVar("Thing")


def rows_with(found: Iterable[tuple[int, Iterable[Thing]]]) -> dict[Thing, int]:
    """From rows and what they have: the things that many rows have, and how many do."""
    by_row: dict[int, set[Thing]] = {}
    for row, things in found:
        by_row.setdefault(row, set()).update(things)
    counts = Counter(thing for things in by_row.values() for thing in things)
    return {thing: count for thing, count in counts.items() if count >= SHARED_BY}


def row_numbers(pairs: Sequence[tuple[str, str, str]]) -> list[int]:
    """For each (prompt, worse text, better text), a number that its whole row has.

    All that answers one prompt is one row, and so are prompts with an answer in common. A prompt
    that is empty, or the only one, tells no rows apart; there, pairs with a text in common are one.
    """
    leader: dict[Hashable, Hashable] = {}

    def root(node: Hashable) -> Hashable:
        while leader.setdefault(node, node) != node:
            leader[node] = node = leader[leader[node]]
        return node

    has_several_prompts = len({prompt for prompt, _, _ in pairs}) > 1
    for prompt, worse, better in pairs:
        links: list[Hashable] = [prompt if prompt and has_several_prompts else (prompt, worse)]
        if len(words := split(better).words) >= TELLING_WORDS:
            links.append(tuple(words))
        for link in links:
            leader[root(link)] = root((prompt, better))
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(root((prompt, better)), len(numbers)) for prompt, _, better in pairs]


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
                found.append((row, {token.lower() for token in set(split(text).tokens) - facts}))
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
        whole, pieces = split(text), []
        for place, (token, key) in enumerate(zip(whole.tokens, whole.keys, strict=True)):
            is_kept = key in self and token not in facts
            pieces += [whole.gap(place), whole.slice(place, place + 1) if is_kept else GAP]
        return split("".join(pieces))

    def _facts_of(self, prompt: str, text: str) -> frozenset[str]:
        known = self._facts.get((prompt, text))
        return fact_tokens(text, prompt, in_english=False) if known is None else known


def _is_uncased_word(token: str) -> bool:
    return token.lower() == token.upper() and not any(map(str.isdigit, token))
