"""The passing drafts, as a picture of what right looks like: their n-grams, and which are alike.

Pairs are made with it. It holds the drafts whole, so it stays in the run and out of any checkpoint.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sc_core.base.digests import digest
from sc_core.text.edits import Spacing
from sc_core.text.tokens import EDGE, Gram, Text, is_word, split

#: Past this size, a sample of the drafts stands for them all.
MOST_CHARACTERS = 3_000_000
MOST_NEIGHBOURS, NEIGHBOUR_TOKENS = 24, 1500
#: A line that this many prompts hold is part of a template, or a schema, and not of the question.
BOILERPLATE = 3
#: A draft that two prompts share shows that they ask the same, unless it is shorter than this.
TELLING_TOKENS = 5


@dataclass(frozen=True)
class View:
    """The corpus as one prompt sees it.

    That is without the answers to the prompt and to its paraphrases, which no new prompt will have.
    """

    corpus: "Corpus"
    hidden: int | None
    left_out: frozenset[Gram]

    def count(self, gram: Gram) -> int:
        """In the answers to how many different questions the n-gram occurs."""
        return self.corpus.counts.get(gram, 0) - (gram in self.left_out)

    def fit(self, left: Gram, keys: Gram, right: Gram) -> float:
        """How usual the joints are, if `keys` stand between two keys on either side."""
        line = left + keys + right
        joints = {line[1:3], line[-3:-1], line[:3], line[1:4], line[-4:-1], line[-3:]}
        return sum(sorted(math.log1p(min(self.count(gram), 8)) for gram in joints)) / len(joints)

    def neighbours(self, keys: Iterable[str], stressed: Iterable[str] = ()) -> list[Text]:
        """The drafts that share most of these keys, by TF-IDF, nearest first."""
        corpus, found, room = self.corpus, list[Text](), NEIGHBOUR_TOKENS
        scores = np.zeros(len(corpus.texts))
        for key, stress in (dict.fromkeys(keys, 1) | dict.fromkeys(stressed, 2)).items():
            if key in corpus.postings:
                places, weights = corpus.postings[key]
                scores[places] += stress * weights
        scores[corpus.groups == self.hidden] = 0
        taken: Counter[int] = Counter()
        for place in np.argsort(-scores, kind="stable")[: 6 * MOST_NEIGHBOURS].tolist():
            if not scores[place] or room < 0 or len(found) == MOST_NEIGHBOURS:
                break
            # Many answers to one question would crowd out all the others.
            taken[group := int(corpus.groups[place])] += 1
            if taken[group] <= 4:
                found.append(corpus.texts[place])
                room -= len(found[-1])
        return found


class Grams:
    """How many questions have each n-gram in an answer."""

    counts: Counter[Gram]
    #: Each key as it is most often written, commonest key first.
    spellings: dict[str, str]

    def between(self, left: str, right: str, most: int) -> list[str]:
        """The tokens that have followed `left` and have come before `right`, likeliest first."""
        followers, leaders = self._adjacent
        shared = followers.get(left, set()) & leaders.get(right, set())
        counts = self.counts

        def odds(key: str) -> tuple[float, str]:
            whole = 1 + 4 * counts.get((left, key, right), 0)
            return -whole * counts[left, key] * counts[key, right] / (counts[key,] + 2), key

        return [self.spellings[key] for key in sorted(shared - {EDGE}, key=odds)[:most]]

    @cached_property
    def _adjacent(self) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
        followers: dict[str, set[str]] = {}
        leaders: dict[str, set[str]] = {}
        for gram, count in self.counts.items():
            if len(gram) == 2 and count > 1:
                followers.setdefault(gram[0], set()).add(gram[1])
                leaders.setdefault(gram[1], set()).add(gram[0])
        return followers, leaders

    def words(self) -> list[str]:
        return [token for key, token in self.spellings.items() if is_word(key)]


class Corpus(Grams):
    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        """`entries` are (prompt, passing draft)."""
        self.entries = list(_sample(set(entries)))
        self.texts = [split(text) for _, text in self.entries]
        self.group_of = _paraphrase_groups(self.entries)
        self.groups = np.array([self.group_of[prompt] for prompt, _ in self.entries], dtype=int)
        grams: dict[int, set[Gram]] = {}
        for group, text in zip(self.groups.tolist(), self.texts, strict=True):
            grams.setdefault(group, set()).update(text.find_grams())
        self.grams = {group: frozenset(in_group) for group, in_group in grams.items()}
        self.counts = Counter(gram for in_group in grams.values() for gram in in_group)
        self.lines = Counter(line for prompt in self.group_of for line in set(prompt.split("\n")))
        self.spellings = self._commonest_spellings()

    def view(self, prompt: str | None = None) -> View:
        """With a prompt, the view that hides its answers."""
        group = None if prompt is None else self.group_of.get(prompt)
        return View(self, group, frozenset() if group is None else self.grams[group])

    def question(self, prompt: str) -> Text:
        """The lines of a prompt that few other prompts have."""
        particular = [line for line in prompt.split("\n") if self.lines[line] < BOILERPLATE]
        return split("\n".join(particular))

    @cached_property
    def spacing(self) -> Spacing:
        return Spacing(self.texts[:2000])

    def _commonest_spellings(self) -> dict[str, str]:
        written = Counter(token for text in self.texts for token in text.tokens[1:])
        written.update(dict.fromkeys((t.tokens[0] for t in self.texts if t.tokens), 0))
        best = {token.lower(): token for token, _ in reversed(written.most_common())}
        return {key: best[key] for key in sorted(best, key=lambda k: (-self.counts[k,], k))}

    @cached_property
    def postings(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each key, the drafts that hold it or whose question does, and its weight in each."""
        keys = [
            dict.fromkeys([*text.keys, *self.question(prompt).words[:40]])
            for (prompt, _), text in zip(self.entries, self.texts, strict=True)
        ]
        return tf_idf(keys)


def tf_idf(texts: Sequence[Collection[str]]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each key, the numbers of the texts that hold it, and its weight in each."""
    places: dict[str, list[int]] = {}
    for place, keys in enumerate(texts):
        for key in keys:
            places.setdefault(key, []).append(place)
    weight = {k: math.log((len(texts) + 1) / len(where)) ** 2 for k, where in places.items()}
    norms = np.array([math.sqrt(sum(weight[key] for key in keys)) for keys in texts])
    return {k: (np.array(where), weight[k] / norms[where]) for k, where in places.items()}


def _sample(entries: set[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    room = MOST_CHARACTERS
    for entry in sorted(entries, key=digest):
        if room > 0:
            yield entry
        room -= len(entry[1])


def _paraphrase_groups(entries: list[tuple[str, str]]) -> dict[str, int]:
    """A number for each prompt. Prompts that have an answer in common share theirs."""
    leader = {prompt: prompt for prompt, _ in entries}
    first: dict[Gram, str] = {}

    def root(prompt: str) -> str:
        while leader[prompt] != prompt:
            leader[prompt] = prompt = leader[leader[prompt]]
        return prompt

    for prompt, text in entries:
        if len(words := tuple(split(text).words)) >= TELLING_TOKENS:
            leader[root(prompt)] = root(first.setdefault(words, prompt))
    numbers: dict[str, int] = {}
    return {prompt: numbers.setdefault(root(prompt), len(numbers)) for prompt in leader}
