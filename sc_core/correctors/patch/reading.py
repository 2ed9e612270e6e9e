"""A prompt, a text and its feedback, as the network sees them: ids, vectors and features.

The features say how each token relates to the feedback, the prompt and the logs, and name no task.
They are why a small network learns in minutes what it would need hours to find in bare words.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import Levenshtein
import numpy as np

from sc_core.correctors.patch.lexicon import VECTOR_WIDTH, Lexicon, WordVectors
from sc_core.correctors.patch.patterns import View
from sc_core.text.feedback import Fault, faults
from sc_core.text.tokens import BREAKS, EDGE, Gram, Text, is_word, split

TOKEN_FEATURES, FEEDBACK_FEATURES = 54, 10
#: A longer subject is a passage to copy, not a word to compare with.
SHORT_SUBJECT = 4


@lru_cache(1 << 12)
def scaled(count: float) -> float:
    return math.log1p(count) / 3 if count > 0 else -0.3


class Reading:
    def __init__(
        self,
        prompt: str,
        string: str,
        feedback: str | None,
        view: View,
        lexicon: Lexicon,
        vectors: WordVectors,
    ) -> None:
        self.view, self.lexicon, self.vectors = view, lexicon, vectors
        self.prompt, self.text, self.said = split(prompt), split(string), split(feedback or "")
        self.question = view.patterns.question(prompt)
        self.faults = faults(feedback)
        self.fault = self.faults[0] if self.faults else Fault((), (), ())
        #: What the first fault is about. Most feedback quotes one thing, or two.
        self.subjects = [split(subject) for subject in (*self.fault.subjects, "", "")[:2]]
        asked = list(dict.fromkeys(t for t in self.question.tokens if is_word(t)))[:40]
        quoted = [token for subject in self.subjects for token in subject.tokens[:8]]
        self._new_vectors = vectors.of_new(
            [*quoted, *asked, *self.text.tokens, *self.prompt.tokens]
        )
        self.subject_vectors = np.stack([self.vector(subject) for subject in self.subjects])
        self.token_vectors = self.word_vectors(self.text.tokens)
        self.question_vectors = self.word_vectors(asked or [EDGE])

    def word_vectors(self, tokens: Sequence[str]) -> np.ndarray:
        """[tokens, VECTOR_WIDTH]. Zero for a word that neither the logs nor this row has."""
        keys = [token.lower() for token in tokens]
        found: np.ndarray = self.vectors.table[[self.vectors.rows.get(key, 0) for key in keys]]
        for place, key in enumerate(keys):
            if key in self._new_vectors:
                found[place] = self._new_vectors[key]
        return found

    def vector(self, phrase: Text) -> np.ndarray:
        if len(phrase) > 2 * SHORT_SUBJECT:
            return np.zeros(VECTOR_WIDTH, np.float32)
        return self.sum_of(phrase.keys)

    def sum_of(self, keys: Sequence[str]) -> np.ndarray:
        """Of unit length, or zero."""
        total: np.ndarray = self.word_vectors(keys).sum(0)
        return total / np.float32(float(total @ total) ** 0.5 + 1e-6)

    def ids(self, keys: tuple[str, ...] | list[str]) -> list[int]:
        known = self.lexicon.ids
        return [known.get(key, 0) for key in keys]

    @cached_property
    def neighbours(self) -> list[Text]:
        asked = self.question.words[:40]
        keys = [*self.text.keys, *asked, *(key for key, n in self.expected.items() if n > 0.5)]
        return self.view.neighbours(keys, self.subjects[0].keys[:8])

    @cached_property
    def expected(self) -> dict[str, float]:
        """The words with which the logs answer this question's words, and how surely."""
        found: dict[str, float] = {}
        for word in self.question.words[:40]:
            for other, share in self.view.answers_to(word).items():
                found[other] = max(share, found.get(other, 0))
        return found

    def counterparts(self, words: Sequence[str]) -> dict[str, float]:
        """What the logs write for these words of the question, and the text lacks.

        A draft that says `length` may need `page_count`, which no vector would tell.
        """
        return {
            other: share
            for word in words[:SHORT_SUBJECT]
            if word in self.question.places
            for other, share in self.view.answers_to(word).items()
            if other not in self.text.places
        }

    @cached_property
    def near_counts(self) -> Counter[Gram]:
        counts: Counter[Gram] = Counter()
        for neighbour in self.neighbours:
            counts.update(neighbour.grams)
        return counts

    def feedback_features(self) -> list[float]:
        first, second = (*self.fault.numbers, 0, 0)[:2]
        word = self.subjects[0].tokens[-1] if len(self.subjects[0]) else "\0"
        return [
            *(self.question.has(word), word.lower() in self.prompt.places),
            scaled(self.view.count((word.lower(),))),
            scaled(len(self.faults)),
            *(scaled(len(subject)) for subject in self.subjects),
            float(np.sign(first - second)) * (len(self.fault.numbers) > 1),
            scaled(abs(first - second)),
            scaled(len(self.text)),
            float(bool(self._mentions(self.subjects[0]))),
        ]

    def token_features(self) -> np.ndarray:
        """[tokens + 2, TOKEN_FEATURES], with a row for the edge at either end."""
        features = np.zeros((len(self.text) + 2, TOKEN_FEATURES), np.float32)
        if len(self.text):
            columns = [*self._likeness(), *self._mentioned(), *self._numbered()]
            features[1:-1] = np.hstack([np.array(list(self._usualness())), np.array(columns).T])
        last = (self.text.key(len(self.text) - 2), self.text.key(len(self.text) - 1), EDGE)
        features[-1, 1:3] = scaled(self.view.count(last[1:])), scaled(self.view.count(last))
        return features

    def _usualness(self) -> Iterator[tuple[float, ...]]:
        """How often the logs, like drafts and the prompt have each token after those before it."""
        text, count, near, prompt = self.text, self.view.count, self.near_counts, self.prompt.grams
        keys = (EDGE, EDGE, *text.keys)
        for place, token in enumerate(text.tokens):
            one, two, three = (
                keys[place + 2 : place + 3],
                keys[place + 1 : place + 3],
                keys[place : place + 3],
            )
            mentions = text.places[key := one[0]]
            yield (
                *(scaled(count(one)), scaled(count(two)), scaled(count(three))),
                *(scaled(near.get(one, 0)), scaled(near.get(two, 0)), scaled(near.get(three, 0))),
                *(one in prompt, two in prompt, three in prompt, self.question.has(token)),
                *(key in self.said.places, two in self.said.grams),
                *(math.log(len(mentions)) / 2, mentions[0] == place, mentions[-1] == place),
                *(is_word(key), key.isdigit(), key in BREAKS, token.isupper(), token[0].isupper()),
                *(bool(text.gap(place)), min(len(key), 20) / 10, place / len(text)),
            )

    def _likeness(self) -> Iterator[np.ndarray]:
        """In meaning and in spelling to each subject, also as a lead over the other tokens."""
        for subject, vector in zip(self.subjects, self.subject_vectors, strict=True):
            meaning = self.token_vectors @ vector
            words = subject.words[-SHORT_SUBJECT:] or [EDGE]
            by_key = {k: max(Levenshtein.ratio(k, w) for w in words) for k in self.text.places}
            spelling = np.array([by_key[key] for key in self.text.keys])
            for likeness in (meaning, spelling):
                yield likeness
                yield np.exp(8 * (likeness - likeness.max())) * (likeness > 0)
            whole = subject.string.lower() or "\0"
            yield np.array(
                [whole in key or (len(key) > 3 and key in whole) for key in self.text.keys]
            )
        yield (self.token_vectors @ self.question_vectors.T).max(1)

    def _mentioned(self) -> Iterator[np.ndarray]:
        """Where a subject stands in the text, and what follows it in its sentence."""
        starts = np.array(self.text.sentence_starts)
        others = [split(s) for fault in self.faults[1:4] for s in fault.subjects]
        for subjects in ([self.subjects[0]], [self.subjects[1]], others):
            inside, first, behind = np.zeros((3, len(self.text)))
            for subject in subjects:
                for start in self._mentions(subject):
                    inside[start : start + len(subject)], first[start] = 1, 1
                    behind[start + len(subject) : starts[starts > start][0]] = 1
            yield from (inside, first, behind)

    def _mentions(self, subject: Text) -> list[int]:
        found = self.text.places.get(subject.keys[0], []) if len(subject) else []
        return [n for n in found if self.text.keys[n : n + len(subject)] == subject.keys]

    def _numbered(self) -> Iterator[np.ndarray]:
        """Whether the feedback's numbers could name a token's word, sentence, line or paragraph."""
        text, (first, second) = self.text, (*self.fault.numbers, -1, -1)[:2]
        begins = np.zeros(len(text))
        begins[text.sentence_starts[:-1]] = 1
        sentence = begins.cumsum()
        word = np.cumsum([is_word(key) for key in text.keys])
        line = 1 + np.cumsum([False, *(key in BREAKS for key in text.keys[:-1])])
        paragraph = 1 + np.cumsum([False, *(key == "\n\n" for key in text.keys[:-1])])
        named = [number for fault in self.faults for number in fault.numbers[:1]]
        yield from (begins, np.append(begins[1:], 1), sentence == 1, sentence == sentence[-1])
        yield from (word == first, word < first, word == second, np.isin(word, named))
        yield from (sentence == first, line == first, paragraph == first)
