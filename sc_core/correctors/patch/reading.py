"""One prompt, text and feedback as tokens and vectors, with what the logs say about them."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import regex

from sc_core.correctors.patch.knowledge import EPSILON, VECTOR_WIDTH, Knowledge
from sc_core.text.corpus import QUESTION_WORDS
from sc_core.text.feedback import Fault, faults
from sc_core.text.tokens import EDGE, LONG_TEXT, Gram, Text, is_word, split

#: In tokens. Up to the first length a phrase is compared like a word. Past the second it is a
#: passage, which can only be copied.
SHORT_PHRASE = 4
LONG_PHRASE = 8
#: Only the first few faults of the feedback are read. Later rounds get to the others.
MOST_FAULTS = 4
#: A word is looked for in the logs' phrases if more than this share of like questions have it.
LIKELY_SHARE = 0.5
#: Unlike `p`, `[name]` or a whole sentence. In a script without capitals one letter may be a word.
_TERM = regex.compile(r"(?=\p{Lo}|...)\w(?:.*\w)?")


class Reading:
    def __init__(
        self,
        knowledge: Knowledge,
        prompt: str,
        text: str,
        feedback: str | None,
        answer: str | None = None,
    ) -> None:
        """`answer` is given while learning, so that the row sees the logs as a new one would."""
        self.view = knowledge.patterns.view(answer)
        self.lexicon = knowledge.lexicon
        self.vectors = knowledge.vectors
        self.prompt = split(prompt)
        self.question = knowledge.patterns.question(prompt)
        self.text = split(text)
        self.feedback = split(feedback or "")
        self.faults = faults(feedback)
        #: The fault to fix now.
        self.fault = self.faults[0] if self.faults else Fault((), (), ())
        self.later_faults = self.faults[1:MOST_FAULTS]
        # Most feedback quotes one thing or two: what is wanted, and what stands in its place.
        first, second, *_ = (*self.fault.subjects, "", "")
        #: What the fault is about. Either may be empty.
        self.subject = split(first)
        self.second_subject = split(second)
        self.subjects = (self.subject, self.second_subject)

        asked = list(dict.fromkeys(filter(is_word, self.question.tokens)))[:QUESTION_WORDS]
        quoted = self.subject.tokens[:LONG_PHRASE] + self.second_subject.tokens[:LONG_PHRASE]
        # Only so many new words get a vector, so those that matter most come first.
        wanted = [*quoted, *asked, *self.text.tokens, *self.prompt.tokens]
        # A long text has many, and they matter only for finding where a lacking word belongs.
        if len(self.text) > LONG_TEXT and not self._lacks_a_word():
            wanted = []
        self._new_vectors = self.vectors.of_new(wanted)
        #: [2, VECTOR_WIDTH]
        self.subject_vectors = np.stack([self.phrase_vector(each) for each in self.subjects])
        #: [tokens, VECTOR_WIDTH]
        self.token_vectors = self.word_vectors(self.text.tokens)
        #: [the question's words, VECTOR_WIDTH]
        self.question_vectors = self.word_vectors(asked or [EDGE])

    def _lacks_a_word(self) -> bool:
        """Whether the subject is lacking, and has a meaning. A letter or a form has none."""
        subject = self.subject
        is_term = len(subject) <= LONG_PHRASE and _TERM.fullmatch(subject.string)
        return bool(is_term) and not self.mentions(subject)

    def fault_numbers(self, missing: int) -> tuple[int, int]:
        """The fault's first two numbers, as in `has 12 words, not 10`."""
        first, second, *_ = (*self.fault.numbers, missing, missing)
        return first, second

    def ids(self, keys: Sequence[str]) -> list[int]:
        """Each key's row in the network's embedding."""
        known = self.lexicon.ids
        return [known.get(key, 0) for key in keys]

    def word_vectors(self, tokens: Sequence[str]) -> np.ndarray:
        """[tokens, VECTOR_WIDTH]. Zero for a word that neither the logs nor this row has."""
        keys = [token.lower() for token in tokens]
        rows = [self.vectors.rows.get(key, 0) for key in keys]
        found: np.ndarray = self.vectors.table[rows]
        for place, key in enumerate(keys):
            if key in self._new_vectors:
                found[place] = self._new_vectors[key]
        return found

    def direction(self, keys: Sequence[str]) -> np.ndarray:
        """[VECTOR_WIDTH]: the sum of the keys' vectors, of length 1 or zero."""
        total: np.ndarray = self.word_vectors(keys).sum(0)
        length = float(total @ total) ** 0.5
        return total / np.float32(length + EPSILON)

    def phrase_vector(self, phrase: Text) -> np.ndarray:
        """[VECTOR_WIDTH]. Zero for a passage, whose sum would mean nothing."""
        if len(phrase) > LONG_PHRASE:
            return np.zeros(VECTOR_WIDTH, np.float32)
        return self.direction(phrase.keys)

    def mentions(self, phrase: Text) -> list[int]:
        """The places at which a phrase starts in the text."""
        if not phrase.keys:
            return []
        starts = self.text.places.get(phrase.keys[0], [])
        return [
            start for start in starts if self.text.keys[start : start + len(phrase)] == phrase.keys
        ]

    @cached_property
    def expected(self) -> dict[str, float]:
        """The words with which the logs answer this question's words, and how surely."""
        found: dict[str, float] = {}
        for word in self.question.words[:QUESTION_WORDS]:
            for other, share in self.view.answers_to(word).items():
                found[other] = max(share, found.get(other, 0))
        return found

    def counterparts(self, words: Sequence[str]) -> dict[str, float]:
        """What the logs write for these words of the question, and the text lacks, and how surely.

        A draft that says `length` may need `page_count`, which no vector would tell.
        """
        found = {}
        for word in words[:SHORT_PHRASE]:
            if word not in self.question.places:
                continue
            for other, share in self.view.answers_to(word).items():
                if other not in self.text.places:
                    found[other] = share
        return found

    @cached_property
    def neighbours(self) -> list[Text]:
        """The phrases of the logs that are most like this row."""
        likely = [key for key, share in self.expected.items() if share > LIKELY_SHARE]
        keys = [*self.text.keys, *self.question.words[:QUESTION_WORDS], *likely]
        return self.view.neighbours(keys, stressed=self.subject.keys[:LONG_PHRASE])

    @cached_property
    def neighbour_counts(self) -> Counter[Gram]:
        """How many of the neighbours have each n-gram."""
        counts: Counter[Gram] = Counter()
        for neighbour in self.neighbours:
            counts.update(neighbour.grams)
        return counts
