"""What could go in a span: copied from the row at hand, or what many rows of the logs share.

What the logs share has no number, id, name or address, so only the row itself can offer one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import Levenshtein
import numpy as np

from sc_core.correctors.patch.knowledge import EPSILON
from sc_core.correctors.patch.reading import LONG_PHRASE, MOST_FAULTS, SHORT_PHRASE, Reading
from sc_core.text.edits import LONGEST_WRAPPED, match_case
from sc_core.text.feedback import subjects_of
from sc_core.text.sharing import GAP
from sc_core.text.tokens import BREAKS, EDGE, Text, is_word, split


class Source(IntEnum):
    """Where a filler comes from. Each number is a feature's column in the stored weights."""

    #: The span is deleted.
    NOTHING = 0
    #: The span itself, in another case.
    LOWER = 1
    UPPER = 2
    CAPITAL = 3
    #: What the feedback quotes first, and what else it quotes.
    SUBJECT = 4
    OTHER_SUBJECT = 5
    #: The subject with the words that the logs put around it.
    USAGE = 6
    #: A word like the span's: from this row, or from the logs.
    ALIKE_NEARBY = 7
    ALIKE = 8
    #: Another word of the draft.
    DRAFT_WORD = 9
    #: The span, or a word of the draft, with marks around it.
    WRAPPED = 10
    #: What stands between the same tokens in the logs, in the prompt or elsewhere in the draft.
    LOGS = 11
    PROMPT = 12
    DRAFT = 13
    #: One token that the logs have next to both of the span's neighbours.
    BETWEEN = 14
    #: What edits write most often.
    HABIT = 15


RECASINGS = (Source.LOWER, Source.UPPER, Source.CAPITAL)
#: Its first token, and the one after its last.
Span = tuple[int, int]
#: For each filler, the sources that offer it, and its rank among the offers of each.
Offers = dict[str, dict[Source, int]]


class CopyLimits(NamedTuple):
    #: The tokens of one phrase, and the number of phrases.
    longest: int
    most: int


# Weighing fillers is much of a repair's time, so each source offers only its best few.
FROM_LOGS = CopyLimits(longest=28, most=48)
FROM_PROMPT = CopyLimits(longest=56, most=6)
FROM_DRAFT = CopyLimits(longest=8, most=8)
MOST_BETWEEN = 8
MOST_ALIKE = 8
MOST_ALIKE_NEARBY = 10
MOST_COUNTERPARTS = 2
MOST_SUBJECT_FORMS = 4
MOST_OTHER_SUBJECT_FRAMES = 4
MOST_FEEDBACK_WORDS = 6
MOST_ONE_SIDED_WRAPPERS = 2
MOST_OPENING_SENTENCES = 3
MOST_USAGES = 32
MOST_DRAFT_WORDS = 24
#: A draft with more distinct words offers none, since the right one would seldom be among them.
MOST_DISTINCT_WORDS = 192
#: A word of the draft ranks by its mentions, over its count in the logs to this power.
RARITY_POWER = 0.3
#: A word of like meaning is a form of the subject if its spelling is this similar.
FORM_SIMILARITY = 0.6
#: Usages come from so many phrases of the logs, and so many mentions in each.
USAGE_PHRASES = 10
USAGE_MENTIONS = 2
#: How many tokens a usage takes before the subject, and how many after it.
USAGE_WINDOWS = ((1, 0), (2, 0), (3, 0), (0, 1), (0, 2), (1, 1))
#: Copying looks at so many mentions of the token before the span, and of the one after it.
LEFT_MENTIONS = 12
RIGHT_MENTIONS = 6
#: A phrase that only the token after the span speaks for has at most so many tokens.
LONGEST_LEAD_IN = 2
#: A text's vote is divided by its rank plus this, so that the nearest does not decide alone.
RANK_OFFSET = 4


class Fillers:
    """The fillers for one reading. What does not depend on the span is worked out once."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.text = reading.text

    def for_span(self, start: int, end: int) -> Offers:
        old = self.text.slice(start, end)
        offers = Offers()
        for source, phrases in self._by_source(start, end):
            for rank, phrase in enumerate(phrases):
                if phrase != old:
                    offers.setdefault(phrase, {}).setdefault(source, rank)
        return offers

    def _by_source(self, start: int, end: int) -> Iterator[tuple[Source, Iterable[str]]]:
        reading = self.reading
        text = self.text
        old = text.slice(start, end)
        width = end - start
        case_model = self._case_model(start, end)

        def cased(phrases: Iterable[str]) -> list[str]:
            return [match_case(phrase, case_model) for phrase in phrases]

        yield Source.NOTHING, [""]
        yield Source.LOWER, [old.lower()]
        yield Source.UPPER, [old.upper()]
        yield Source.CAPITAL, [old.capitalize()]
        yield Source.SUBJECT, cased(self._framed_subject)
        yield Source.OTHER_SUBJECT, cased(self._other_subjects)
        yield Source.LOGS, self._copied(reading.neighbours, start, end, FROM_LOGS)
        yield Source.PROMPT, self._copied([reading.prompt], start, end, FROM_PROMPT)
        if width > LONG_PHRASE:
            return

        yield Source.USAGE, cased(self._usages)
        yield Source.DRAFT, self._copied([text], start, end, FROM_DRAFT)
        patterns = reading.view.patterns
        yield Source.BETWEEN, patterns.between(text.key(start - 1), text.key(end), MOST_BETWEEN)
        yield Source.HABIT, reading.lexicon.phrases
        if width == 0 and (start in (0, len(text)) or text.keys[start - 1] in BREAKS):
            yield Source.PROMPT, self._question_sentences
        if width <= 1:
            yield Source.WRAPPED, self._wrapped_draft_words
        if 1 <= width <= LONGEST_WRAPPED:
            yield Source.WRAPPED, [frame.around(old) for frame in reading.lexicon.wrappers]

        words = split(old).words
        if words and width <= SHORT_PHRASE:
            vector = reading.token_vectors[start:end].sum(0)
            counterparts = [patterns.spellings[key] for key in reading.counterparts(words)]
            alike_nearby = self._alike_nearby(words[-1], vector)
            yield Source.ALIKE_NEARBY, counterparts[:MOST_COUNTERPARTS] + alike_nearby
            yield Source.ALIKE, cased(reading.vectors.nearest(vector, MOST_ALIKE))
            if width == 1:
                yield Source.DRAFT_WORD, self._draft_words

    def _case_model(self, start: int, end: int) -> str:
        """The token whose capitals a filler takes over, or "" if it keeps its own."""
        text = self.text
        if start == len(text):
            return ""
        opens_a_sentence = start in text.sentence_starts and text.tokens[start][0].isupper()
        if opens_a_sentence or text.slice(start, end).isupper():
            return text.tokens[start]
        return ""

    @cached_property
    def _subject_forms(self) -> list[str]:
        """The subject, and the words of the logs that look and mean nearly the same."""
        reading = self.reading
        subject = reading.subject
        if len(subject) == 0:
            return []
        if len(subject) > 1:
            return [subject.string]
        forms = [
            word
            for word in reading.vectors.nearest(reading.subject_vectors[0], MOST_ALIKE)
            if Levenshtein.ratio(word.lower(), subject.keys[0]) >= FORM_SIMILARITY
        ]
        return list(dict.fromkeys([subject.string, *forms[:MOST_SUBJECT_FORMS]]))

    @cached_property
    def _framed_subject(self) -> list[str]:
        if not self._subject_forms:
            return []
        subject = self.reading.subject.string
        framed = [frame.around(subject) for frame in self.reading.lexicon.frames]
        return framed + self._subject_forms

    @cached_property
    def _other_subjects(self) -> list[str]:
        reading = self.reading
        others = subjects_of(reading.faults[:MOST_FAULTS])[1:]
        frames = reading.lexicon.frames[:MOST_OTHER_SUBJECT_FRAMES]
        if others and frames:
            return [frame.around(subject) for subject, frame in product(others, frames)]
        # Feedback that quotes nothing may still name the word that is wanted.
        words = [token for token in reading.feedback.tokens if is_word(token)]
        return words[-MOST_FEEDBACK_WORDS:]

    @cached_property
    def _usages(self) -> list[str]:
        """The subject with the words that the logs put around it, such as `in his hand`."""
        counts = Counter[str]()
        for key in dict.fromkeys(form.lower() for form in self._subject_forms):
            # A subject that the draft has is wrong, not lacking.
            if key in self.text.places:
                continue
            for phrase in self.reading.view.holding(key, USAGE_PHRASES):
                counts.update(_windows_around(key, phrase))
        whole = [usage for usage, _ in counts.most_common() if not ("\n" in usage or GAP in usage)]
        return whole[:MOST_USAGES]

    @cached_property
    def _question_sentences(self) -> list[str]:
        """The question up to the end of each of its first sentences, and its last sentence."""
        question = self.reading.question
        starts = question.sentence_starts
        openings = [question.slice(0, end) for end in starts[1 : 1 + MOST_OPENING_SENTENCES]]
        last = question.slice(starts[-2], starts[-1])
        return [passage.strip() for passage in (*openings, last)]

    @cached_property
    def _draft_words(self) -> list[str]:
        """The draft's words. Those that it repeats, and that the logs seldom have, come first."""
        spellings = _word_spellings(self.text.tokens)
        if len(spellings) > MOST_DISTINCT_WORDS:
            return []

        def prominence(key: str) -> float:
            commonness: float = (2 + self.reading.view.count((key,))) ** RARITY_POWER
            return len(self.text.places[key]) / commonness

        keys = sorted(spellings, key=prominence, reverse=True)
        return [spellings[key] for key in keys[:MOST_DRAFT_WORDS]]

    @cached_property
    def _wrapped_draft_words(self) -> list[str]:
        """The draft's words with marks on one side, as a qualifier such as `pets.` has."""
        wrappers = self.reading.lexicon.wrappers
        one_sided = [frame for frame in wrappers if not (frame.before and frame.after)]
        pairs = product(one_sided[:MOST_ONE_SIDED_WRAPPERS], self._draft_words)
        return [frame.around(word) for frame, word in pairs]

    @cached_property
    def _row_words(self) -> tuple[list[str], np.ndarray]:
        """The words of the prompt and the draft, and their vectors."""
        words = list(_word_spellings(self.reading.prompt.tokens + self.text.tokens).values())
        return words, self.reading.word_vectors(words)

    def _alike_nearby(self, key: str, vector: np.ndarray) -> list[str]:
        """The row's words that are most like a key, in spelling and in meaning."""
        words, vectors = self._row_words
        spelling = np.array([Levenshtein.ratio(key, word.lower()) for word in words])
        meaning = vectors @ vector / (np.linalg.norm(vector) + EPSILON)
        best = np.argsort(-(spelling + meaning), kind="stable")[:MOST_ALIKE_NEARBY]
        return [words[number] for number in best]

    def _copied(self, texts: list[Text], start: int, end: int, limits: CopyLimits) -> list[str]:
        """What other texts have between tokens like those around the span, best first.

        Each text votes for its phrases, and the more so the more of their surroundings match.
        """
        left = self.text.key(start - 1)
        right = self.text.key(end)
        further_left = {distance: self.text.key(start - 1 - distance) for distance in (1, 2)}
        further_right = self.text.key(end + 1)
        count = self.reading.view.count

        @cache
        def could_end(last: str, follower: str) -> bool:
            """Whether the logs have a phrase's last key before `right`, and do without it too."""
            is_like_right = is_word(follower) == is_word(right) or EDGE in (follower, right)
            return is_like_right and count((last, right)) > 0 and count((left, follower)) > 0

        votes: defaultdict[str, float] = defaultdict(float)
        for rank, other in enumerate(texts):
            keys = (*other.keys, EDGE, EDGE)
            for place in other.places.get(left, ())[:LEFT_MENTIONS]:
                left_matches = 1
                for distance, key in further_left.items():
                    if other.key(place - distance) == key:
                        left_matches += 1
                first = place + 1
                for stop in range(first + 1, min(first + limits.longest, len(other)) + 1):
                    if keys[stop] == right:
                        right_matches = 2 if keys[stop + 1] == further_right else 1
                    elif could_end(keys[stop - 1], keys[stop]):
                        right_matches = 0
                    else:
                        continue
                    weight = left_matches**2 * (1 + right_matches)
                    votes[other.slice(first, stop)] += weight / (RANK_OFFSET + rank)
            if is_word(right):
                for place in other.places.get(right, ())[:RIGHT_MENTIONS]:
                    for first in range(max(place - LONGEST_LEAD_IN, 0), place):
                        votes[other.slice(first, place)] += 1 / (RANK_OFFSET + rank)
        whole = [phrase for phrase in votes if GAP not in phrase]
        return sorted(whole, key=lambda phrase: -votes[phrase])[: limits.most]


def _word_spellings(tokens: Iterable[str]) -> dict[str, str]:
    """By key, how each word is last written."""
    return {token.lower(): token for token in tokens if token[0].isalpha()}


def _windows_around(key: str, phrase: Text) -> Iterator[str]:
    for place in phrase.places[key][:USAGE_MENTIONS]:
        for before, after in USAGE_WINDOWS:
            start = place - before
            end = place + 1 + after
            # A phrase's first token is a GAP, or has the capital that opens a draft.
            if start > 0 and end <= len(phrase):
                yield phrase.slice(start, end)
