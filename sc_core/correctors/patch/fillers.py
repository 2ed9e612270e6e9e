"""What could go in a span: copied from the row at hand, or what many rows of the logs share.

What the logs share has no number, id, name or address, so only the row itself can offer one.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cache, cached_property

import Levenshtein
import numpy as np

from sc_core.correctors.patch.reading import SHORT_SUBJECT, Reading
from sc_core.text.edits import LONGEST_WRAPPED, match_case
from sc_core.text.sharing import GAP
from sc_core.text.tokens import BREAKS, EDGE, Text, is_word, split

LONGEST_PHRASE, MOST_PHRASES, MOST_USAGES, MOST_DRAFT_WORDS = 28, 48, 32, 24


class Source(IntEnum):
    NOTHING = 0
    LOWER = 1
    UPPER = 2
    CAPITAL = 3
    SUBJECT = 4
    OTHER_SUBJECT = 5
    USAGE = 6
    ALIKE_NEARBY = 7
    ALIKE = 8
    DRAFT_WORD = 9
    WRAPPED = 10
    LOGS = 11
    PROMPT = 12
    DRAFT = 13
    BETWEEN = 14
    HABIT = 15


RECASINGS = (Source.LOWER, Source.UPPER, Source.CAPITAL)
#: For each text that could go there, the sources that offer it and its place among their offers.
Offers = dict[str, dict[Source, int]]


class Fillers:
    def __init__(self, reading: Reading) -> None:
        self.reading, self.text = reading, reading.text

    def for_span(self, start: int, end: int) -> Offers:
        old, offers = self.text.slice(start, end), Offers()
        for source, phrases in self._by_source(start, end, old):
            for rank, phrase in enumerate(phrases):
                if phrase != old:
                    offers.setdefault(phrase, {}).setdefault(source, rank)
        return offers

    def _by_source(self, start: int, end: int, old: str) -> Iterator[tuple[Source, Iterable[str]]]:
        reading, text = self.reading, self.text
        yield from ((Source.NOTHING, [""]), (Source.LOWER, [old.lower()]))
        yield from ((Source.UPPER, [old.upper()]), (Source.CAPITAL, [old.capitalize()]))
        opens = start in text.sentence_starts[:-1] and text.slice(start, len(text))[:1].isupper()
        model = text.tokens[start] if opens or (start < end and old.isupper()) else ""
        yield Source.SUBJECT, [match_case(phrase, model) for phrase in self._framed]
        yield Source.OTHER_SUBJECT, [match_case(phrase, model) for phrase in self._other_subjects]
        yield (
            Source.LOGS,
            self._phrases(reading.neighbours, start, end, LONGEST_PHRASE, MOST_PHRASES),
        )
        yield Source.PROMPT, self._phrases([reading.prompt], start, end, 2 * LONGEST_PHRASE, 6)
        if end - start > 2 * SHORT_SUBJECT:
            return
        yield Source.USAGE, [match_case(phrase, model) for phrase in self._usages]
        yield Source.DRAFT, self._phrases([text], start, end, 8, 8)
        yield Source.BETWEEN, reading.view.patterns.between(text.key(start - 1), text.key(end), 8)
        yield Source.HABIT, reading.lexicon.phrases
        if start == end and (not start or text.keys[start - 1] in BREAKS or end == len(text)):
            yield Source.PROMPT, self._passages
        wrappers = reading.lexicon.wrappers
        if end - start <= 1:
            one_sided = [frame for frame in wrappers if not (frame.before and frame.after)][:2]
            yield Source.WRAPPED, [f.around(w) for f in one_sided for w in self._draft_words]
        if 1 <= end - start <= LONGEST_WRAPPED:
            yield Source.WRAPPED, [frame.around(old) for frame in wrappers]
        if 1 <= end - start <= SHORT_SUBJECT and (words := split(old).words):
            vector = reading.token_vectors[start:end].sum(0)
            spellings = reading.view.patterns.spellings
            usual = [spellings[key] for key in reading.counterparts(words)][:2]
            yield Source.ALIKE_NEARBY, usual + self._alike_nearby(words[-1], vector)
            yield Source.ALIKE, [match_case(w, model) for w in reading.vectors.nearest(vector, 8)]
            yield Source.DRAFT_WORD, self._draft_words if end - start == 1 else []

    @cached_property
    def _forms(self) -> list[str]:
        """The first subject, and the words of the logs that look and mean nearly the same."""
        reading, subject = self.reading, self.reading.subjects[0]
        if len(subject) != 1:
            return [subject.string] if len(subject) else []
        near = reading.vectors.nearest(reading.subject_vectors[0], 8)
        kin = [word for word in near if Levenshtein.ratio(word.lower(), subject.keys[0]) >= 0.6]
        return list(dict.fromkeys([subject.string, *kin[:4]]))

    @cached_property
    def _framed(self) -> list[str]:
        frames = self.reading.lexicon.frames
        return [frame.around(form) for form in self._forms[:1] for frame in frames] + self._forms

    @cached_property
    def _other_subjects(self) -> list[str]:
        reading = self.reading
        quoted = [subject for fault in reading.faults[:4] for subject in fault.subjects][1:]
        phrases = [f.around(subject) for subject in quoted for f in reading.lexicon.frames[:4]]
        # Feedback that quotes nothing may still name the word that is wanted.
        return phrases or [token for token in reading.said.tokens if is_word(token)][-6:]

    @cached_property
    def _usages(self) -> list[str]:
        """The subject with the words that the logs put around it, such as `in his hand`."""
        view, found = self.reading.view, Counter[str]()
        for key in dict.fromkeys(form.lower() for form in self._forms):
            # A subject that the draft has is wrong, not lacking.
            for text in view.holding(key, 10) if key not in self.text.places else ():
                for place in text.places[key][:2]:
                    for before, after in ((1, 0), (2, 0), (3, 0), (0, 1), (0, 2), (1, 1)):
                        start, end = place - before, place + 1 + after
                        if start > 0 and end <= len(text):
                            found[text.slice(start, end)] += 1
        whole = [phrase for phrase, _ in found.most_common() if not {"\n", GAP} & set(phrase)]
        return whole[:MOST_USAGES]

    @cached_property
    def _passages(self) -> list[str]:
        """The question's first sentences, and its last."""
        question = self.reading.question
        starts = question.sentence_starts
        spans = [(0, end) for end in starts[1:4]] + [(starts[-2], starts[-1])]
        return [question.slice(*span).strip() for span in spans]

    @cached_property
    def _draft_words(self) -> list[str]:
        """Its own words first: those that it repeats and the logs seldom have."""
        view = self.reading.view
        words = {token.lower(): token for token in self.text.tokens if token[0].isalpha()}
        if len(words) > 8 * MOST_DRAFT_WORDS:
            return []
        order = sorted(
            words, key=lambda key: -len(self.text.places[key]) / (2 + view.count((key,))) ** 0.3
        )
        return [words[key] for key in order[:MOST_DRAFT_WORDS]]

    @cached_property
    def _nearby(self) -> tuple[list[str], np.ndarray]:
        tokens = (*self.reading.prompt.tokens, *self.text.tokens)
        words = list({token.lower(): token for token in tokens if token[0].isalpha()}.values())
        return words, self.reading.word_vectors(words)

    def _alike_nearby(self, key: str, vector: np.ndarray) -> list[str]:
        words, vectors = self._nearby
        spelling = np.array([Levenshtein.ratio(key, word.lower()) for word in words])
        likeness = spelling + vectors @ vector / (np.linalg.norm(vector) + 1e-6)
        return [words[place] for place in np.argsort(-likeness, kind="stable")[:10]]

    def _phrases(
        self, sources: list[Text], start: int, end: int, longest: int, most: int
    ) -> list[str]:
        """What the sources have after the same token, up to one like that which follows here."""
        text, count = self.text, self.reading.view.count
        left, right, beyond = text.key(start - 1), text.key(end), text.key(end + 1)
        earlier = text.key(start - 2), text.key(start - 3)

        @cache
        def could_close(last: str, follower: str) -> bool:
            """The two could be neighbours, so the phrase between them may be optional."""
            like = is_word(follower) == is_word(right) or EDGE in (follower, right)
            return bool(like and count((last, right)) and count((left, follower)))

        merits: dict[str, float] = {}
        for rank, source in enumerate(sources):
            keys = (*source.keys, EDGE, EDGE)
            for place in source.places.get(left, ())[:12]:
                first = place + 1
                match = (source.key(place - 1) == earlier[0]) + (
                    source.key(place - 2) == earlier[1]
                )
                for last in range(first + 1, min(first + longest, len(source)) + 1):
                    if (same := keys[last] == right) or could_close(keys[last - 1], keys[last]):
                        closes = same + (same and keys[last + 1] == beyond)
                        phrase = source.slice(first, last)
                        merit = (1 + match) ** 2 * (1 + closes) / (4 + rank)
                        merits[phrase] = merits.get(phrase, 0) + merit
            for place in source.places.get(right, ())[:6] if is_word(right) else ():
                for first in range(max(place - 2, 0), place):
                    phrase = source.slice(first, place)
                    merits[phrase] = merits.get(phrase, 0) + 1 / (4 + rank)
        whole = [phrase for phrase in merits if GAP not in phrase]
        return sorted(whole, key=lambda phrase: -merits[phrase])[:most]
