"""The numbers that describe each filler to the network.

A text has hundreds of fillers, so each feature is worked out for all of them at once. As in
`features.py`, stored weights go by a feature's column and scale.
"""

from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import Levenshtein
import numpy as np

from sc_core.correctors.patch.features import NO_SUBJECT, log_counts, usualness
from sc_core.correctors.patch.fillers import RECASINGS, Offers, Source, Span
from sc_core.correctors.patch.knowledge import unit
from sc_core.correctors.patch.reading import Reading
from sc_core.text.corpus import seam_grams
from sc_core.text.tokens import Gram, Text, is_word, split

FILLER_FEATURES = len(Source) + 58
#: A subject's last letter may give way to an ending, as long as so many letters are left.
SHORTEST_STEM = 3
#: Of a long filler, only so many tokens at either end are looked at, and so many characters are
#: compared with what it replaces.
END_TOKENS = 8
COMPARED_CHARACTERS = 40


class Described(NamedTuple):
    """The fillers of one span, as the network takes them."""

    #: [fillers, FILLER_FEATURES]
    features: np.ndarray
    #: [fillers, 2]: the ids of each one's first and last key.
    ids: np.ndarray


def describe(reading: Reading, offers: Mapping[Span, Offers]) -> list[Described]:
    """For each span in turn. Each must have a filler."""
    looked_at = {span: _looked_at(reading.text, span, offers[span]) for span in offers}
    # The same fillers recur at many spans.
    distinct = list(dict.fromkeys(chain.from_iterable(looked_at.values())))
    numbers = {new: number for number, new in enumerate(distinct)}
    texts = list(map(split, distinct))
    features, vectors = _anywhere(reading, texts)
    ids = np.array([reading.ids([text.key(0), text.key(len(text) - 1)]) for text in texts])

    described = []
    for span, offered in offers.items():
        rows = [numbers[new] for new in looked_at[span]]
        fillers = [texts[row] for row in rows]
        columns = [
            _sources(offered),
            features[rows],
            _seams(reading, span, fillers),
            _differences(reading, span, list(offered), fillers),
            _similarities(reading, span, offered, vectors[rows]),
        ]
        described.append(Described(np.hstack(columns, dtype=np.float32), ids[rows]))
    return described


def _looked_at(text: Text, span: Span, offers: Offers) -> list[str]:
    """A long span in another case brings no new words, so they are left out."""
    if len(split(text.slice(*span))) <= END_TOKENS:
        return list(offers)
    return [new if ranks.keys().isdisjoint(RECASINGS) else "" for new, ranks in offers.items()]


def _sources(offers: Offers) -> np.ndarray:
    """[fillers, sources]"""
    sources = np.zeros((len(offers), len(Source)), np.float32)
    for row, ranks in enumerate(offers.values()):
        for source, rank in ranks.items():
            sources[row, source] = 0.5 + 1 / (1 + rank)
    return sources


def _seams(reading: Reading, span: Span, fillers: list[Text]) -> np.ndarray:
    """[fillers, 24]: how usual the n-grams are that join each to the keys on either side."""
    start, end = span
    left = (reading.text.key(start - 2), reading.text.key(start - 1))
    right = (reading.text.key(end), reading.text.key(end + 1))
    grams = [gram for filler in fillers for gram in seam_grams(left, filler.keys, right)]
    return usualness(reading, grams).reshape(len(fillers), -1)


def _differences(
    reading: Reading, span: Span, written: list[str], fillers: list[Text]
) -> np.ndarray:
    """[fillers, 11]: how each differs from the old text."""
    start, end = span
    old = split(reading.text.slice(start, end))
    added_words = np.array([len(filler.words) for filler in fillers]) - len(old.words)
    characters = np.array(list(map(len, written)))
    added_characters = characters - len(old.string)
    # An inserted word brings a space, and a deleted one takes a space along.
    with_spaces = added_characters + ((added_words > 0) & (not old.keys)) - (characters == 0)
    # Feedback such as `has 12 words, not 10` says by how much the length is off.
    first, second = reading.fault_numbers(missing=0)
    off_by = abs(first - second) or np.inf
    old_lower = old.string.lower()[:COMPARED_CHARACTERS]
    lowered = [new.lower()[:COMPARED_CHARACTERS] for new in written]
    has_capital = old.string[:1].isupper()
    before = (reading.text.key(start - 1),)
    after = (reading.text.key(end),)
    ends = [(filler.keys[:1], filler.keys[-1:]) for filler in fillers]
    columns = [
        added_words.clip(-6, 6) / 3,
        added_characters.clip(-30, 30) / 15,
        abs(added_words) == off_by,
        abs(with_spaces) == off_by,
        [Levenshtein.ratio(old_lower, new) for new in lowered],
        [old_lower != "" and old_lower in new for new in lowered],
        [new != "" and new in old_lower for new in lowered],
        [new[-1:] == old_lower[-1:] for new in lowered],
        [new[:1].isupper() == has_capital for new in written],
        # It would double the token beside it.
        [first_key == before or last_key == after for first_key, last_key in ends],
        # It adds an item to a list, and brings the separator along.
        [last_key == before or first_key == after for first_key, last_key in ends],
    ]
    return np.array(columns, np.float32).T


def _similarities(reading: Reading, span: Span, offers: Offers, vectors: np.ndarray) -> np.ndarray:
    """[fillers, 3]: how like the old text each is in meaning, and how like each subject."""
    start, end = span
    old_vector = unit(reading.token_vectors[start:end].sum(0))
    similarities: np.ndarray = vectors @ np.vstack([old_vector, reading.subject_vectors]).T
    if counterparts := reading.counterparts(split(reading.text.slice(start, end)).words):
        shares = [counterparts.get(new.lower(), -1) for new in offers]
        similarities[:, 0] = np.maximum(similarities[:, 0], shares)
    return similarities


class _Lists:
    """A list for each filler, such as that of its keys. Values are given for `distinct` items."""

    def __init__(self, lists: Sequence[Sequence[Gram]]) -> None:
        self.distinct = list(dict.fromkeys(chain.from_iterable(lists)))
        numbers = {item: number for number, item in enumerate(self.distinct)}
        self._items = np.array([numbers[item] for item in chain.from_iterable(lists)], int)
        self.lengths = np.array(list(map(len, lists)))
        self._is_filled = self.lengths > 0
        self._ends = self.lengths.cumsum()[self._is_filled]
        self._starts = self._ends - self.lengths[self._is_filled]

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """From [distinct, columns] to [fillers, columns], as the other methods."""
        return self._or_zero(operation.reduceat(values[self._items], self._starts))

    def mean(self, values: np.ndarray) -> np.ndarray:
        means: np.ndarray = self.reduce(np.add, values) / np.maximum(self.lengths, 1)[:, None]
        return means

    def first(self, values: np.ndarray) -> np.ndarray:
        return self._or_zero(values[self._items[self._starts]])

    def last(self, values: np.ndarray) -> np.ndarray:
        return self._or_zero(values[self._items[self._ends - 1]])

    def _or_zero(self, of_filled: np.ndarray) -> np.ndarray:
        found = np.zeros((len(self.lengths), of_filled.shape[1]), np.float32)
        found[self._is_filled] = of_filled
        return found


def _anywhere(reading: Reading, fillers: list[Text]) -> tuple[np.ndarray, np.ndarray]:
    """What is true of each wherever it goes: [fillers, 20] and [fillers, VECTOR_WIDTH]."""
    ends = [_ends(filler.keys) for filler in fillers]
    unigrams = _Lists([list(zip(each)) for each in ends])
    bigrams = _Lists([list(pairwise(each)) for each in ends])
    keys = [key for (key,) in unigrams.distinct]
    lacking = {key for key in keys if is_word(key) and key not in reading.text.places}
    added = _Lists([[(key,) for key in each if key in lacking] for each in ends])
    of_unigrams = usualness(reading, unigrams.distinct)
    in_logs = of_unigrams[:, :1]
    in_feedback = np.array([key in reading.feedback.places for key in keys], np.float32)
    of_added = _new_words(reading, [key for (key,) in added.distinct])
    subject = reading.subject.string.lower()
    subject_stem = subject[: max(len(subject) - 1, SHORTEST_STEM)] or NO_SUBJECT
    written = [filler.string for filler in fillers]
    columns: list[np.ndarray | list[bool]] = [
        log_counts(np.array(list(map(len, fillers)))),
        log_counts(added.lengths),
        unigrams.reduce(np.minimum, of_unigrams),
        bigrams.reduce(np.minimum, usualness(reading, bigrams.distinct)),
        unigrams.first(in_logs),
        unigrams.last(in_logs),
        unigrams.mean(in_feedback[:, None]),
        added.mean(of_added[:, :2]),
        [subject_stem in new.lower() for new in written],
        added.reduce(np.maximum, of_added[:, 2:]),
        [new.count("(") != new.count(")") for new in written],
        [new[:1].isupper() for new in written],
    ]
    vectors = unit(unigrams.reduce(np.add, reading.word_vectors(keys)))
    # The subject in a new form may be a word that has no vector yet.
    beginning = subject[:-1] or NO_SUBJECT
    for row, filler in enumerate(fillers):
        if filler.string.lower().startswith(beginning) and len(filler) == len(reading.subject):
            vectors[row] = reading.subject_vectors[0]
    return np.column_stack(columns), vectors


def _ends(keys: Gram) -> Gram:
    return keys if len(keys) <= 2 * END_TOKENS else keys[:END_TOKENS] + keys[-END_TOKENS:]


def _new_words(reading: Reading, keys: list[str]) -> np.ndarray:
    """[keys, 4]: what speaks for each of these words, which the text lacks."""
    before_subject = [(key, *reading.subject.keys[-1:]) for key in keys]
    columns = [
        [max(reading.question.has(key), reading.expected.get(key, 0)) for key in keys],
        [key in reading.prompt.places for key in keys],
        reading.view.counts(before_subject) > 0,
        (unit(reading.word_vectors(keys)) @ reading.question_vectors.T).max(1),
    ]
    return np.array(columns, np.float32).T
