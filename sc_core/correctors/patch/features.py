"""The numbers that describe the feedback and each token to the network.

They say how a token relates to the feedback, the prompt and the logs, and name no task. They are
why a small network learns in minutes what it would need hours to find in bare words.

Stored weights go by a feature's column and scale, so neither can change without a migration. The
divisors only bring a feature to about the range from -1 to 1.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist

from sc_core.correctors.patch.reading import SHORT_PHRASE, Reading
from sc_core.text.feedback import subjects_of
from sc_core.text.tokens import BREAKS, EDGE, Gram, is_word, split

FEEDBACK_FEATURES = 10
TOKEN_FEATURES = 54
#: Stands for a subject that the feedback lacks. No word holds it.
NO_SUBJECT = "\0"
#: How fast a token's closeness falls as its similarity drops below that of the most similar one.
SHARPNESS = 8
#: A shorter word is part of too many others for that to mean anything.
SHORTEST_PART = 4
#: The feature for a count of zero, which is set well apart from that for one.
NO_COUNT = -0.3
#: One feature of each token.
Column = np.ndarray | Sequence[float]


def log_counts(counts: np.ndarray) -> np.ndarray:
    """Counts as features."""
    return np.where(counts > 0, np.log1p(counts) / 3, NO_COUNT)


def log_count(count: float) -> float:
    """Of one, which may be a number from the feedback that is too large for numpy."""
    return math.log1p(count) / 3 if count > 0 else NO_COUNT


def usualness(reading: Reading, grams: Sequence[Gram]) -> np.ndarray:
    """[grams, 4]: who has each n-gram, of the logs, the neighbours, the prompt and the text."""
    found = np.empty((len(grams), 4), np.float32)
    in_neighbours = np.fromiter(map(reading.neighbour_counts.get, grams, repeat(0)), int)
    found[:, 0] = log_counts(reading.view.counts(grams))
    found[:, 1] = log_counts(in_neighbours)
    found[:, 2] = np.fromiter(map(reading.prompt.grams.__contains__, grams), bool)
    found[:, 3] = np.fromiter(map(reading.text.grams.__contains__, grams), bool)
    return found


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
        parts = (_usualness, _form, _similarities, _mentions, _positions)
        columns = [column for part in parts for column in part(reading)]
        features[1:-1] = np.array(columns, np.float32).T
    # For the edge after the text: how usual it is to end so, in the bigram's and trigram's column.
    ending = (text.key(len(text) - 2), text.key(len(text) - 1), EDGE)
    features[-1, 1] = log_count(reading.view.count(ending[1:]))
    features[-1, 2] = log_count(reading.view.count(ending))
    return features


def _usualness(reading: Reading) -> Iterator[Column]:
    """Who else has a token, alone and after those before it."""
    text = reading.text
    keys = (EDGE, EDGE, *text.keys)
    trigrams = list(zip(keys, keys[1:], text.keys, strict=False))
    bigrams = [trigram[1:] for trigram in trigrams]
    # [n-gram lengths, tokens, who has it]
    found = usualness(reading, [*zip(text.keys), *bigrams, *trigrams]).reshape(3, len(text), -1)
    for who in range(3):  # The text has all of its own.
        yield from found[:, :, who]
    yield list(map(reading.question.has, text.tokens))
    yield [key in reading.feedback.places for key in text.keys]
    yield [bigram in reading.feedback.grams for bigram in bigrams]


def _form(reading: Reading) -> Iterator[Column]:
    """How a token recurs, and what it looks like."""
    text = reading.text
    places = np.arange(len(text))
    mentions = [text.places[key] for key in text.keys]
    yield np.log(list(map(len, mentions))) / 2
    yield places == [each[0] for each in mentions]
    yield places == [each[-1] for each in mentions]
    yield list(map(is_word, text.keys))
    yield [key.isdigit() for key in text.keys]
    yield [key in BREAKS for key in text.keys]
    yield [token.isupper() for token in text.tokens]
    yield [token[0].isupper() for token in text.tokens]
    yield [bool(text.gap(place)) for place in range(len(text))]
    yield np.minimum(list(map(len, text.keys)), 20) / 10
    yield places / len(text)


def _similarities(reading: Reading) -> Iterator[Column]:
    """How like each subject a token is, and how like a word of the question."""
    text = reading.text
    for subject, vector in zip(reading.subjects, reading.subject_vectors, strict=True):
        in_meaning = reading.token_vectors @ vector
        words = subject.words[-SHORT_PHRASE:] or [EDGE]
        in_spelling = cdist(words, text.keys, scorer=Indel.normalized_similarity).max(0)
        for similarity in (in_meaning, in_spelling):
            yield similarity
            closeness_to_best = np.exp(SHARPNESS * (similarity - similarity.max()))
            yield np.where(similarity > 0, closeness_to_best, 0)
        whole = subject.string.lower() or NO_SUBJECT
        yield np.array([_one_holds_the_other(whole, key) for key in text.keys])
    yield (reading.token_vectors @ reading.question_vectors.T).max(1)


def _one_holds_the_other(subject: str, key: str) -> bool:
    return subject in key or (len(key) >= SHORTEST_PART and key in subject)


def _mentions(reading: Reading) -> Iterator[Column]:
    """Where a subject stands in the text, and what follows it in its sentence."""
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


def _positions(reading: Reading) -> Iterator[Column]:
    """Where a token stands, and whether the feedback's numbers could name it."""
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
