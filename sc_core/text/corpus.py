"""The passing drafts, as a picture of what right looks like: their n-grams, and which are alike.

Pairs are made with a `Corpus`. It holds the drafts whole, so it stays in the run and out of any
checkpoint. `patch` keeps a smaller picture, which shares `Grams` and `KeywordIndex` with it.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from sc_core.base.digests import digest
from sc_core.text.edits import Spacing
from sc_core.text.sharing import TELLING_WORDS, Groups
from sc_core.text.tokens import EDGE, Gram, Text, is_word, split

#: Past this size, a sample of the drafts stands for them all.
MOST_CHARACTERS = 3_000_000
#: So many drafts are enough to show where spaces go.
SPACING_DRAFTS = 2000
#: Only the first words of a question are looked at, so that a long one costs no more.
QUESTION_WORDS = 40
#: A line that this many prompts hold is part of a template, or a schema, and not of the question.
BOILERPLATE = 3
#: A search for similar texts ends at so many of them, or at so many tokens in all.
MOST_NEIGHBOURS = 24
NEIGHBOUR_TOKENS = 1500
#: Some texts that a search finds are passed over, so it looks at so many for each that it wants.
LOOKED_AT_PER_NEIGHBOUR = 6
#: Many answers to one question would crowd out all the others.
MOST_NEIGHBOURS_PER_QUESTION = 4
#: In a search, a stressed key counts as so many others.
STRESS = 2
#: An n-gram that so many questions have is as usual as any.
USUAL_COUNT = 8
#: In `Grams.between`: how much it adds that the three tokens were seen together, and the count
#: that is added to each token's own so that rare ones do not lead.
TRIGRAM_WEIGHT = 4
PRIOR_COUNT = 2


class KeywordIndex:
    """Finds texts by their keys, weighted by TF-IDF. A text is known by its number."""

    def __init__(self, texts: Sequence[Collection[str]]) -> None:
        """Each text is given as its distinct keys."""
        self.size = len(texts)
        holders: dict[str, list[int]] = {}
        for number, keys in enumerate(texts):
            for key in keys:
                holders.setdefault(key, []).append(number)
        rarity = {
            key: math.log((self.size + 1) / len(numbers)) ** 2 for key, numbers in holders.items()
        }
        norms = np.array([math.sqrt(sum(map(rarity.__getitem__, keys))) for keys in texts])
        self._holders = {key: np.array(numbers) for key, numbers in holders.items()}
        self._weights = {key: rarity[key] / norms[numbers] for key, numbers in holders.items()}

    def holding(self, key: str, most: int) -> list[int]:
        """The first texts that hold a key."""
        return self._holders[key][:most].tolist() if key in self._holders else []

    def scores(self, keys: Iterable[str], stressed: Iterable[str]) -> np.ndarray:
        """[texts]: how well each matches the keys."""
        scores = np.zeros(self.size)
        for key, stress in (dict.fromkeys(keys, 1) | dict.fromkeys(stressed, STRESS)).items():
            if key in self._holders:
                scores[self._holders[key]] += stress * self._weights[key]
        return scores


def best_matches(scores: np.ndarray, wanted: int) -> list[int]:
    """The numbers of the texts that match at all, best first, with some to spare."""
    order = np.argsort(-scores, kind="stable")[: LOOKED_AT_PER_NEIGHBOUR * wanted]
    return [number for number in order.tolist() if scores[number]]


def usual_spellings(texts: Sequence[Text]) -> dict[str, str]:
    """Each key as it is most often written."""
    written = Counter[str]()
    for text in texts:
        written.update(text.tokens[1:])
    # A text's first token may have its capital only for being first, so it gets no vote.
    for text in texts:
        written.update(dict.fromkeys(text.tokens[:1], 0))
    return {token.lower(): token for token, _ in reversed(written.most_common())}


class Grams:
    """How many questions have each n-gram in an answer."""

    counts: Counter[Gram]
    #: Each key as it is most often written, commonest key first.
    spellings: dict[str, str]

    def between(self, left: str, right: str, most: int) -> list[str]:
        """The tokens that have followed `left` and have come before `right`, likeliest first."""
        after, before = self._adjacent
        keys = after.get(left, set()) & before.get(right, set())
        counts = self.counts

        def odds(key: str) -> float:
            bonus = 1 + TRIGRAM_WEIGHT * counts[left, key, right]
            return bonus * counts[left, key] * counts[key, right] / (counts[key,] + PRIOR_COUNT)

        likeliest = sorted(keys - {EDGE}, key=lambda key: (-odds(key), key))
        return [self.spellings[key] for key in likeliest[:most]]

    @cached_property
    def _adjacent(self) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
        """For each key, those that came right after it more than once, and those right before."""
        after: dict[str, set[str]] = {}
        before: dict[str, set[str]] = {}
        for gram, count in self.counts.items():
            if len(gram) == 2 and count > 1:
                first, second = gram
                after.setdefault(first, set()).add(second)
                before.setdefault(second, set()).add(first)
        return after, before

    def words(self) -> list[str]:
        return [token for key, token in self.spellings.items() if is_word(key)]


class Corpus(Grams):
    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        """`entries` are (prompt, passing draft)."""
        self.entries = list(_sample(set(entries)))
        self.texts = [split(text) for _, text in self.entries]
        #: Prompts that ask the same question have the same group.
        self.group_of = _paraphrase_groups(self.entries)
        #: [texts]: the group of each.
        self.groups = np.array([self.group_of[prompt] for prompt, _ in self.entries], dtype=int)
        grams: dict[int, set[Gram]] = {}
        for group, text in zip(self.groups.tolist(), self.texts, strict=True):
            grams.setdefault(group, set()).update(text.find_grams())
        #: The n-grams of each group's answers.
        self.grams = {group: frozenset(in_group) for group, in_group in grams.items()}
        self.counts = Counter(chain.from_iterable(grams.values()))
        #: How many prompts have each line.
        self.lines = Counter[str]()
        for prompt in self.group_of:
            self.lines.update(set(prompt.split("\n")))
        spellings = usual_spellings(self.texts)
        commonest_first = sorted(spellings, key=lambda key: (-self.counts[key,], key))
        self.spellings = {key: spellings[key] for key in commonest_first}

    def view(self, prompt: str | None = None) -> "View":
        """With a prompt, the view that hides its answers."""
        group = None if prompt is None else self.group_of.get(prompt)
        return View(self, group, frozenset() if group is None else self.grams[group])

    def question(self, prompt: str) -> Text:
        """The lines of a prompt that few other prompts have."""
        particular = [line for line in prompt.split("\n") if self.lines[line] < BOILERPLATE]
        return split("\n".join(particular))

    @cached_property
    def spacing(self) -> Spacing:
        return Spacing(self.texts[:SPACING_DRAFTS])

    @cached_property
    def index(self) -> KeywordIndex:
        """A draft is found by its own keys, and by the words of its question."""
        keys = []
        for (prompt, _), text in zip(self.entries, self.texts, strict=True):
            asked = self.question(prompt).words[:QUESTION_WORDS]
            keys.append(dict.fromkeys([*text.keys, *asked]))
        return KeywordIndex(keys)


@dataclass(frozen=True)
class View:
    """The corpus as one prompt sees it.

    That is without the answers to the prompt and to its paraphrases, which no new prompt will have.
    """

    corpus: Corpus
    hidden_group: int | None
    hidden_grams: frozenset[Gram]

    def count(self, gram: Gram) -> int:
        """In the answers to how many different questions the n-gram occurs."""
        count = self.corpus.counts.get(gram, 0)
        return count - 1 if gram in self.hidden_grams else count

    def fit(self, left: Gram, keys: Gram, right: Gram) -> float:
        """How usual it is for `keys` to stand between two keys on either side."""
        seams = set(seam_grams(left, keys, right))
        usualness = [math.log1p(min(self.count(gram), USUAL_COUNT)) for gram in seams]
        # A set has no fixed order, and the last digits of a sum depend on it.
        return sum(sorted(usualness)) / len(seams)

    def neighbours(self, keys: Iterable[str], stressed: Iterable[str] = ()) -> list[Text]:
        """The drafts that share most of these keys, nearest first."""
        corpus = self.corpus
        scores = corpus.index.scores(keys, stressed)
        scores[corpus.groups == self.hidden_group] = 0
        found: list[Text] = []
        tokens = 0
        per_group = Counter[int]()
        for number in best_matches(scores, MOST_NEIGHBOURS):
            if tokens > NEIGHBOUR_TOKENS or len(found) == MOST_NEIGHBOURS:
                break
            group = int(corpus.groups[number])
            per_group[group] += 1
            if per_group[group] <= MOST_NEIGHBOURS_PER_QUESTION:
                found.append(corpus.texts[number])
                tokens += len(corpus.texts[number])
        return found


def seam_grams(left: Gram, keys: Gram, right: Gram) -> tuple[Gram, ...]:
    """The two bigrams and four trigrams that join `keys` to the two keys on either side."""
    line = left + keys + right
    return line[1:3], line[-3:-1], line[:3], line[1:4], line[-4:-1], line[-3:]


def _sample(entries: set[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    characters = 0
    for prompt, text in sorted(entries, key=digest):
        if characters >= MOST_CHARACTERS:
            return
        yield prompt, text
        characters += len(text)


def _paraphrase_groups(entries: list[tuple[str, str]]) -> dict[str, int]:
    """A number for each prompt. Prompts that have an answer in common share theirs."""
    groups = Groups()
    for prompt, text in entries:
        words = split(text).words
        if len(words) >= TELLING_WORDS:
            groups.link(prompt, tuple(words))
    prompts = [prompt for prompt, _ in entries]
    return dict(zip(prompts, groups.numbers(prompts), strict=True))
