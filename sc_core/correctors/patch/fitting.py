"""The features of a filler: how it joins the text, and how like it is to what it replaces."""

from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise

import Levenshtein
import numpy as np

from sc_core.correctors.patch.fillers import RECASINGS, Offers, Source
from sc_core.correctors.patch.lexicon import unit
from sc_core.correctors.patch.reading import Reading, scaled
from sc_core.text.tokens import Gram, Text, is_word, split

FILLER_FEATURES = len(Source) + 58
#: Of a long filler, only so many tokens at either end are looked at.
ENDS = 8


@dataclass(frozen=True)
class _Phrase:
    """What is true of a filler wherever it goes."""

    text: Text
    ids: list[int]
    vector: np.ndarray
    features: np.ndarray


class Fitting:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self._phrases: dict[str, _Phrase] = {}
        self._joint = cache(self._describe_joint)
        self._new_word = cache(self._describe_new_word)
        self._subject = reading.subjects[0].string.lower()

    def describe(self, start: int, end: int, offers: Offers) -> tuple[np.ndarray, np.ndarray]:
        """Features [fillers, FILLER_FEATURES], and the ids of each one's first and last key."""
        reading, text = self.reading, self.reading.text
        old = split(text.slice(start, end))
        left, right = (text.key(start - 2), text.key(start - 1)), (text.key(end), text.key(end + 1))
        first, second = (*reading.fault.numbers, 0, 0)[:2]
        lowered, gap, joint = old.string.lower()[:40], abs(first - second), self._joint
        sources = np.zeros((len(offers), len(Source)), np.float32)
        phrases, rows = [], []
        for row, (new, offered) in enumerate(offers.items()):
            for source, rank in offered.items():
                sources[row, source] = 0.5 + 1 / (1 + rank)
            recased = len(old) > ENDS and any(source in RECASINGS for source in offered)
            phrases.append(phrase := self._phrase("" if recased else new))
            filler, new_lowered = phrase.text, new.lower()[:40]
            line = left + filler.keys + right
            words, characters = len(filler.words) - len(old.words), len(new) - len(old.string)
            rows.append(
                (
                    *(*joint(line[1:3]), *joint(line[-3:-1]), *joint(line[:3])),
                    *(*joint(line[1:4]), *joint(line[-4:-1]), *joint(line[-3:])),
                    *(max(min(words, 6), -6) / 3, max(min(characters, 30), -30) / 15),
                    gap > 0 and abs(words) == gap,
                    gap > 0 and abs(characters + (words > 0 and not len(old)) - (not new)) == gap,
                    Levenshtein.ratio(lowered, new_lowered),
                    bool(lowered) and lowered in new_lowered,
                    bool(new) and new_lowered in lowered,
                    lowered[-1:] == new_lowered[-1:],
                    new[:1].isupper() == old.string[:1].isupper(),
                    filler.keys[:1] == left[1:] or filler.keys[-1:] == right[:1],
                    filler.keys[-1:] == left[1:] or filler.keys[:1] == right[:1],
                )
            )
        against = [unit(reading.token_vectors[start:end].sum(0)), *reading.subject_vectors]
        likeness = np.array([phrase.vector for phrase in phrases]) @ np.stack(against).T
        if counterparts := reading.counterparts(old.words):
            shares = [counterparts.get(new.lower(), -1) for new in offers]
            likeness[:, 0] = np.maximum(likeness[:, 0], shares)
        own = np.array([phrase.features for phrase in phrases])
        joining = np.fromiter(chain.from_iterable(rows), np.float32).reshape(len(rows), -1)
        features = np.hstack([sources, own, joining, likeness], dtype=np.float32)
        return features, np.array([phrase.ids for phrase in phrases])

    def _describe_joint(self, gram: Gram) -> tuple[float, ...]:
        """How the logs, like drafts, the prompt and the text itself know an n-gram."""
        reading = self.reading
        return (
            scaled(reading.view.count(gram)),
            scaled(reading.near_counts.get(gram, 0)),
            gram in reading.prompt.grams,
            gram in reading.text.grams,
        )

    def _phrase(self, new: str) -> _Phrase:
        if (known := self._phrases.get(new)) is not None:
            return known
        reading, filler = self.reading, split(new)
        keys = filler.keys if len(filler) <= 2 * ENDS else filler.keys[:ENDS] + filler.keys[-ENDS:]
        singles = [self._joint((key,)) for key in keys] or [(0.0,) * 4]
        pairs = [self._joint(pair) for pair in pairwise(keys)] or [(0.0,) * 4]
        added = [word for key in keys if (word := self._new_word(key))]
        asked, prompted, leads, likeness = zip(*added or [(0.0,) * 4], strict=True)
        subject, lowered, said = self._subject, new.lower(), reading.said.places
        features = (
            scaled(len(filler)),
            scaled(len(added)),
            *map(min, *singles, singles[0]),
            *map(min, *pairs, pairs[0]),
            singles[0][0],
            singles[-1][0],
            sum([key in said for key in keys]) / max(len(keys), 1),
            sum(asked) / len(asked),
            sum(prompted) / len(prompted),
            bool(subject) and subject[: max(len(subject) - 1, 3)] in lowered,
            max(leads),
            max(likeness),
            new.count("(") != new.count(")"),
            new[:1].isupper(),
        )
        ids = reading.ids([filler.key(0), filler.key(len(filler) - 1)])
        vector = reading.sum_of(keys)
        if lowered.startswith(subject[:-1] or "\0") and len(filler) == len(reading.subjects[0]):
            vector = reading.subject_vectors[0]  # It may be a new word, in a new form.
        self._phrases[new] = _Phrase(filler, ids, vector, np.array(features, np.float32))
        return self._phrases[new]

    def _describe_new_word(self, key: str) -> tuple[float, ...]:
        """For a word that the text lacks: what the question, the prompt and the logs make of it."""
        reading = self.reading
        if key in reading.text.places or not is_word(key):
            return ()
        return (
            max(reading.question.has(key), reading.expected.get(key, 0)),
            key in reading.prompt.places,
            reading.view.count((key, *reading.subjects[0].keys[-1:])) > 0,
            max((reading.question_vectors @ reading.sum_of((key,))).tolist()),
        )
