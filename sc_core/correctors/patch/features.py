"""The numbers that describe the feedback, each token and each filler to the network.

They say how a token relates to the feedback, the prompt and the logs, and name no task. They are
why a small network learns in minutes what it would need hours to find in bare words.

Stored weights go by a feature's column and scale, so neither can change without a migration. The
divisors only bring a feature to about the range from -1 to 1.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import Levenshtein
import numpy as np

from sc_core.correctors.patch.fillers import RECASINGS, Offers, Source
from sc_core.correctors.patch.knowledge import unit
from sc_core.correctors.patch.reading import SHORT_PHRASE, Reading
from sc_core.text.corpus import seam_grams
from sc_core.text.feedback import subjects_of
from sc_core.text.tokens import BREAKS, EDGE, Gram, Text, is_word, split

FEEDBACK_FEATURES = 10
TOKEN_FEATURES = 54
FILLER_FEATURES = len(Source) + 58
#: Stands for a subject that the feedback lacks. No word holds it.
NO_SUBJECT = "\0"
#: How fast a token's closeness falls as its similarity drops below that of the most similar one.
SHARPNESS = 8
#: A shorter word is part of too many others for that to mean anything.
SHORTEST_PART = 4
#: A subject's last letter may give way to an ending, as long as so many letters are left.
SHORTEST_STEM = 3
#: Of a long filler, only so many tokens at either end are looked at, and so many characters are
#: compared with what it replaces.
END_TOKENS = 8
COMPARED_CHARACTERS = 40


@lru_cache(maxsize=4096)
def log_count(count: float) -> float:
    """A count as a feature. Zero is set well apart from one."""
    return math.log1p(count) / 3 if count > 0 else -0.3


def feedback_features(reading: Reading) -> list[float]:
    """[FEEDBACK_FEATURES]"""
    subject = reading.subject
    last_word = subject.tokens[-1] if subject.tokens else NO_SUBJECT
    first, second = reading.fault_numbers(missing=0)
    has_two_numbers = len(reading.fault.numbers) > 1
    return [
        reading.question.has(last_word),
        last_word.lower() in reading.prompt.places,
        log_count(reading.view.count((last_word.lower(),))),
        log_count(len(reading.faults)),
        log_count(len(subject)),
        log_count(len(reading.second_subject)),
        float(np.sign(first - second)) if has_two_numbers else 0.0,
        log_count(abs(first - second)),
        log_count(len(reading.text)),
        bool(reading.mentions(subject)),
    ]


def token_features(reading: Reading) -> np.ndarray:
    """[tokens + 2, TOKEN_FEATURES], with a row for the edge at either end."""
    text = reading.text
    features = np.zeros((len(text) + 2, TOKEN_FEATURES), np.float32)
    if len(text):
        rows = [_usualness_and_form(reading, place) for place in range(len(text))]
        columns = [*_similarities(reading), *_mentions(reading), *_positions(reading)]
        features[1:-1] = np.hstack([np.array(rows), np.array(columns).T])
    # For the edge after the text: how usual it is to end so, in the bigram's and trigram's column.
    ending = (text.key(len(text) - 2), text.key(len(text) - 1), EDGE)
    features[-1, 1] = log_count(reading.view.count(ending[1:]))
    features[-1, 2] = log_count(reading.view.count(ending))
    return features


def _usualness_and_form(reading: Reading, place: int) -> tuple[float, ...]:
    """Who else has a token, alone and after those before it, and what it looks like."""
    text = reading.text
    token = text.tokens[place]
    key = text.keys[place]
    unigram = (key,)
    bigram = (text.key(place - 1), key)
    trigram = (text.key(place - 2), *bigram)
    mentions = text.places[key]
    return (
        log_count(reading.view.count(unigram)),
        log_count(reading.view.count(bigram)),
        log_count(reading.view.count(trigram)),
        log_count(reading.neighbour_counts.get(unigram, 0)),
        log_count(reading.neighbour_counts.get(bigram, 0)),
        log_count(reading.neighbour_counts.get(trigram, 0)),
        unigram in reading.prompt.grams,
        bigram in reading.prompt.grams,
        trigram in reading.prompt.grams,
        reading.question.has(token),
        key in reading.feedback.places,
        bigram in reading.feedback.grams,
        math.log(len(mentions)) / 2,
        mentions[0] == place,
        mentions[-1] == place,
        is_word(key),
        key.isdigit(),
        key in BREAKS,
        token.isupper(),
        token[0].isupper(),
        bool(text.gap(place)),
        min(len(key), 20) / 10,
        place / len(text),
    )


def _similarities(reading: Reading) -> Iterator[np.ndarray]:
    """Columns [tokens]: how like each subject a token is, and how like a word of the question."""
    text = reading.text
    for subject, vector in zip(reading.subjects, reading.subject_vectors, strict=True):
        in_meaning = reading.token_vectors @ vector
        words = subject.words[-SHORT_PHRASE:] or [EDGE]
        by_key = {key: _best_ratio(key, words) for key in text.places}
        in_spelling = np.array([by_key[key] for key in text.keys])
        for similarity in (in_meaning, in_spelling):
            yield similarity
            closeness_to_best = np.exp(SHARPNESS * (similarity - similarity.max()))
            yield np.where(similarity > 0, closeness_to_best, 0)
        whole = subject.string.lower() or NO_SUBJECT
        yield np.array([_one_holds_the_other(whole, key) for key in text.keys])
    yield (reading.token_vectors @ reading.question_vectors.T).max(1)


def _best_ratio(key: str, words: list[str]) -> float:
    return max(Levenshtein.ratio(key, word) for word in words)


def _one_holds_the_other(subject: str, key: str) -> bool:
    return subject in key or (len(key) >= SHORTEST_PART and key in subject)


def _mentions(reading: Reading) -> Iterator[np.ndarray]:
    """Columns [tokens]: where a subject stands in the text, and what follows it in its sentence."""
    tokens = len(reading.text)
    sentence_starts = np.array(reading.text.sentence_starts)
    later_subjects = [split(subject) for subject in subjects_of(reading.later_faults)]
    for subjects in ([reading.subject], [reading.second_subject], later_subjects):
        is_inside = np.zeros(tokens)
        is_first = np.zeros(tokens)
        is_behind = np.zeros(tokens)
        for subject in subjects:
            for start in reading.mentions(subject):
                end = start + len(subject)
                sentence_end = sentence_starts[sentence_starts > start][0]
                is_inside[start:end] = 1
                is_first[start] = 1
                is_behind[end:sentence_end] = 1
        yield is_inside
        yield is_first
        yield is_behind


def _positions(reading: Reading) -> Iterator[np.ndarray]:
    """Columns [tokens]: where a token stands, and whether the feedback's numbers could name it."""
    text = reading.text
    begins_sentence = np.zeros(len(text))
    begins_sentence[text.sentence_starts[:-1]] = 1
    ends_sentence = np.append(begins_sentence[1:], 1)
    # The number of each token's sentence, word, line and paragraph, counted from 1.
    sentence = begins_sentence.cumsum()
    word = np.cumsum([is_word(key) for key in text.keys])
    line = np.cumsum([True, *(key in BREAKS for key in text.keys[:-1])])
    paragraph = np.cumsum([True, *(key == "\n\n" for key in text.keys[:-1])])
    first, second = reading.fault_numbers(missing=-1)
    first_of_any_fault = [fault.numbers[0] for fault in reading.faults if fault.numbers]
    yield begins_sentence
    yield ends_sentence
    yield sentence == 1
    yield sentence == sentence[-1]
    yield word == first
    yield word < first
    yield word == second
    yield np.isin(word, first_of_any_fault)
    yield sentence == first
    yield line == first
    yield paragraph == first


class Described(NamedTuple):
    """The fillers of one span, as the network takes them."""

    #: [fillers, FILLER_FEATURES]
    features: np.ndarray
    #: [fillers, 2]: the ids of each one's first and last key.
    ids: np.ndarray


class _Usualness(NamedTuple):
    """Who has an n-gram."""

    in_logs: float = 0.0
    in_neighbours: float = 0.0
    in_prompt: float = 0.0
    in_text: float = 0.0


class _NewWord(NamedTuple):
    """What speaks for a word that the text lacks."""

    is_asked_for: float = 0.0
    is_in_prompt: float = 0.0
    precedes_subject_in_logs: float = 0.0
    similarity_to_question: float = 0.0


@dataclass(frozen=True)
class _Filler:
    """What is true of a filler wherever it goes."""

    text: Text
    ids: list[int]
    vector: np.ndarray
    features: np.ndarray


class FillerFeatures:
    """Describes the fillers for one reading. The same ones recur at many spans, so it caches."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self._filler = cache(self._describe_filler)
        self._usualness = cache(self._describe_gram)
        self._new_word = cache(self._describe_new_word)

    def describe(self, start: int, end: int, offers: Offers) -> Described:
        text = self.reading.text
        old = split(text.slice(start, end))
        left = (text.key(start - 2), text.key(start - 1))
        right = (text.key(end), text.key(end + 1))
        sources = np.zeros((len(offers), len(Source)), np.float32)
        fillers = []
        fits = []
        for row, (new, ranks) in enumerate(offers.items()):
            for source, rank in ranks.items():
                sources[row, source] = 0.5 + 1 / (1 + rank)
            # A long span in another case brings no new words, so they are not looked at.
            only_recases = len(old) > END_TOKENS and any(source in RECASINGS for source in ranks)
            filler = self._filler("" if only_recases else new)
            fillers.append(filler)
            fits.append(self._fit(left, old, right, new, filler.text))
        columns = [
            sources,
            np.array([filler.features for filler in fillers]),
            np.fromiter(chain.from_iterable(fits), np.float32).reshape(len(offers), -1),
            self._similarities(start, end, offers, fillers),
        ]
        ids = np.array([filler.ids for filler in fillers])
        return Described(np.hstack(columns, dtype=np.float32), ids)

    def _fit(self, left: Gram, old: Text, right: Gram, new: str, filler: Text) -> list[float]:
        """How a filler joins the keys on either side, and how it differs from the old text."""
        features: list[float] = []
        for gram in seam_grams(left, filler.keys, right):
            features += self._usualness(gram)

        added_words = len(filler.words) - len(old.words)
        added_characters = len(new) - len(old.string)
        # An inserted word brings a space, and a deleted one takes a space along.
        with_spaces = added_characters
        if added_words > 0 and not old.keys:
            with_spaces += 1
        if not new:
            with_spaces -= 1
        # Feedback such as `has 12 words, not 10` says by how much the length is off.
        first, second = self.reading.fault_numbers(missing=0)
        off_by = abs(first - second)
        old_lower = old.string.lower()[:COMPARED_CHARACTERS]
        new_lower = new.lower()[:COMPARED_CHARACTERS]
        first_key = filler.keys[:1]
        last_key = filler.keys[-1:]
        features += (
            max(min(added_words, 6), -6) / 3,
            max(min(added_characters, 30), -30) / 15,
            off_by > 0 and abs(added_words) == off_by,
            off_by > 0 and abs(with_spaces) == off_by,
            Levenshtein.ratio(old_lower, new_lower),
            bool(old_lower) and old_lower in new_lower,
            bool(new_lower) and new_lower in old_lower,
            old_lower[-1:] == new_lower[-1:],
            new[:1].isupper() == old.string[:1].isupper(),
            # It would double the token beside it.
            first_key == left[1:] or last_key == right[:1],
            # It adds an item to a list, and brings the separator along.
            last_key == left[1:] or first_key == right[:1],
        )
        return features

    def _similarities(
        self, start: int, end: int, offers: Offers, fillers: list[_Filler]
    ) -> np.ndarray:
        """[fillers, 3]: how like the old text each is in meaning, and how like each subject."""
        reading = self.reading
        old_vector = unit(reading.token_vectors[start:end].sum(0))
        targets = np.stack([old_vector, *reading.subject_vectors])
        similarities: np.ndarray = np.array([filler.vector for filler in fillers]) @ targets.T
        if counterparts := reading.counterparts(split(reading.text.slice(start, end)).words):
            shares = [counterparts.get(new.lower(), -1) for new in offers]
            similarities[:, 0] = np.maximum(similarities[:, 0], shares)
        return similarities

    def _describe_filler(self, new: str) -> _Filler:
        reading = self.reading
        text = split(new)
        keys = text.keys
        if len(keys) > 2 * END_TOKENS:
            keys = keys[:END_TOKENS] + keys[-END_TOKENS:]
        unigrams = [self._usualness((key,)) for key in keys] or [_Usualness()]
        bigrams = [self._usualness(bigram) for bigram in pairwise(keys)] or [_Usualness()]
        added = [key for key in keys if is_word(key) and key not in reading.text.places]
        new_words = [self._new_word(key) for key in added] or [_NewWord()]
        asked_for, in_prompt, precedes_subject, like_question = zip(*new_words, strict=True)
        in_feedback = [key for key in keys if key in reading.feedback.places]
        subject = reading.subject.string.lower()
        subject_stem = subject[: max(len(subject) - 1, SHORTEST_STEM)]
        features = (
            log_count(len(text)),
            log_count(len(added)),
            *_least_usual(unigrams),
            *_least_usual(bigrams),
            unigrams[0].in_logs,
            unigrams[-1].in_logs,
            len(in_feedback) / max(len(keys), 1),
            sum(asked_for) / len(new_words),
            sum(in_prompt) / len(new_words),
            bool(subject) and subject_stem in new.lower(),
            max(precedes_subject),
            max(like_question),
            new.count("(") != new.count(")"),
            new[:1].isupper(),
        )
        # The subject in a new form may be a word that has no vector yet.
        begins_like_subject = new.lower().startswith(subject[:-1] or NO_SUBJECT)
        if begins_like_subject and len(text) == len(reading.subject):
            vector = reading.subject_vectors[0]
        else:
            vector = reading.direction(keys)
        ids = reading.ids([text.key(0), text.key(len(text) - 1)])
        return _Filler(text, ids, vector, np.array(features, np.float32))

    def _describe_gram(self, gram: Gram) -> _Usualness:
        reading = self.reading
        return _Usualness(
            log_count(reading.view.count(gram)),
            log_count(reading.neighbour_counts.get(gram, 0)),
            gram in reading.prompt.grams,
            gram in reading.text.grams,
        )

    def _describe_new_word(self, key: str) -> _NewWord:
        reading = self.reading
        return _NewWord(
            max(reading.question.has(key), reading.expected.get(key, 0)),
            key in reading.prompt.places,
            reading.view.count((key, *reading.subject.keys[-1:])) > 0,
            float((reading.question_vectors @ reading.direction([key])).max()),
        )


def _least_usual(grams: list[_Usualness]) -> Iterator[float]:
    """The lowest value of each field."""
    return map(min, zip(*grams, strict=True))
