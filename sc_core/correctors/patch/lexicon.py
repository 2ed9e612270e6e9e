"""What `patch` gathers from the first pairs: its vocabulary, and what edits tend to write.

It keeps only what many rows share.
"""

import random
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, NamedTuple, TypeVar

import regex

from sc_core.correctors.patch.labels import label
from sc_core.correctors.patch.patterns import Patterns
from sc_core.data.records import Example
from sc_core.text.edits import Edit
from sc_core.text.facts.marking import fact_tokens
from sc_core.text.feedback import faults, subjects_of
from sc_core.text.sharing import SHARED_BY, SharedWords, rows_with
from sc_core.text.tokens import EDGE, Text, is_word, split

#: So many keys of the drafts, and so many words of the feedback, get an embedding of their own.
MOST_DRAFT_KEYS = 3000
MOST_FEEDBACK_WORDS = 200
#: Every habit is a filler to weigh at every span, so only the commonest of each kind are kept.
MOST_FRAMES = 32
MOST_ENDINGS = 8
MOST_PHRASES = 24
MOST_WRAPPERS = 4
#: A habit must show in one of so many pairs. Phrases and wrappers arise by chance more easily
#: than frames do, so they must be so many times as common.
PAIRS_PER_HABIT = 2000
PHRASE_FACTOR = 2
WRAPPER_FACTOR = 8
#: In characters. What is longer is a passage of one text, and no habit.
LONGEST_PHRASE = 59
LONGEST_FRAME = 29
#: A word may take an ending of so many letters, and from this length may lose a letter before it.
LONGEST_ENDING = 4
SHORTEST_CLIPPED_WORD = 4
#: An edit is searched for the first few subjects of the feedback.
MOST_SUBJECTS = 3
Habit = TypeVar("Habit")


class Frame(NamedTuple):
    """How a copied word is written: `with a ___`, or `___ing` with one letter dropped."""

    before: str = ""
    dropped: int = 0
    ending: str = ""
    after: str = ""

    def around(self, word: str) -> str:
        return self.before + word[: len(word) - self.dropped] + self.ending + self.after


@dataclass
class Lexicon:
    """Checkpoints store these fields by name."""

    #: The keys that have an embedding of their own.
    keys: list[str]
    #: How edits write what the feedback quotes.
    frames: list[Frame]
    #: What edits put around a word of the draft.
    wrappers: list[Frame]
    #: What edits write most often.
    phrases: list[str]
    #: The words whose vectors are stored. A row's other words get theirs when it is read.
    words: list[str]

    @cached_property
    def ids(self) -> dict[str, int]:
        """Each key's row in the embedding. Row 0 is for any other key."""
        return {key: number for number, key in enumerate(self.keys, 1)}

    @classmethod
    def gather(
        cls, pairs: Mapping[Example, int], patterns: Patterns, shared: SharedWords, known_words: int
    ) -> "Lexicon":
        """`pairs` has each pair's row."""
        feedback_words = _feedback_words(pairs)[:MOST_FEEDBACK_WORDS]
        draft_keys = list(patterns.spellings)[:MOST_DRAFT_KEYS]
        words = [key for key in _commonest_first(shared.counts) if key[:1].isalpha()]
        habits = _Habits(pairs, shared)
        least = max(2, len(pairs) // PAIRS_PER_HABIT)
        frames = [
            Frame(),
            *habits.endings.commonest(MOST_ENDINGS, least),
            *habits.frames.commonest(MOST_FRAMES, least),
        ]
        return cls(
            keys=list(dict.fromkeys([EDGE, *feedback_words, *draft_keys])),
            frames=list(dict.fromkeys(frames)),
            wrappers=habits.wrappers.commonest(MOST_WRAPPERS, WRAPPER_FACTOR * least),
            phrases=habits.phrases.commonest(MOST_PHRASES, PHRASE_FACTOR * least),
            words=[patterns.spellings.get(key, key) for key in words[:known_words]],
        )

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Lexicon":
        frames = [Frame(*each) for each in stored["frames"]]
        wrappers = [Frame(*each) for each in stored["wrappers"]]
        return cls(stored["keys"], frames, wrappers, stored["phrases"], stored["words"])


def _commonest_first(counts: Mapping[str, int]) -> list[str]:
    return sorted(counts, key=lambda key: (-counts[key], key))


def _feedback_words(pairs: Mapping[Example, int]) -> list[str]:
    """The checker's own words. What it repeats of a row, quoted or not, is not among them."""

    def own_words(pair: Example) -> set[str]:
        feedback = pair.feedback or ""
        words: set[str] = set()
        for fault in faults(feedback):
            words.update(fault.wording)
        facts = {token.lower() for token in fact_tokens(feedback, pair.prompt, in_english=False)}
        return words - facts - split(pair.worse).places.keys()

    return _commonest_first(rows_with((row, own_words(pair)) for pair, row in pairs.items()))


class _Tally(Generic[Habit]):
    """How many pairs have each habit, and which rows they come from."""

    def __init__(self) -> None:
        self.pairs: Counter[Habit] = Counter()
        self.rows: dict[Habit, set[int]] = {}

    def add(self, habit: Habit, row: int) -> None:
        self.pairs[habit] += 1
        self.rows.setdefault(habit, set()).add(row)

    def commonest(self, most: int, least_pairs: int) -> list[Habit]:
        usual = [habit for habit, count in self.pairs.most_common() if count >= least_pairs]
        return [habit for habit in usual if len(self.rows[habit]) >= SHARED_BY][:most]


class _Habits:
    """The frames, endings, wrappers and phrases that the pairs' edits write."""

    def __init__(self, pairs: Mapping[Example, int], shared: SharedWords) -> None:
        self.shared = shared
        self.frames = _Tally[Frame]()
        self.endings = _Tally[Frame]()
        self.wrappers = _Tally[Frame]()
        self.phrases = _Tally[str]()
        rng = random.Random(0)
        for pair, row in pairs.items():
            if found := label(split(pair.worse), split(pair.better), rng):
                self._count(pair, found.variants[0], row)

    def _count(self, pair: Example, edit: Edit, row: int) -> None:
        is_shared = partial(self.shared.has_all, pair.prompt, pair.better)
        if frame := _frame(edit.new, pair.feedback):
            self.endings.add(Frame(dropped=frame.dropped, ending=frame.ending), row)
            if is_shared(f"{frame.before} {frame.after}"):
                self.frames.add(frame, row)
        elif wrapped := _wrapped(split(pair.worse), edit):
            before, _, after = edit.new.partition(wrapped)
            if is_shared(f"{before} {after}"):
                self.wrappers.add(Frame(before=before, after=after), row)
        if 0 < len(edit.new) <= LONGEST_PHRASE and is_shared(edit.new):
            self.phrases.add(edit.new, row)


def _frame(new: str, feedback: str | None) -> Frame | None:
    """The frame in which an edit writes a subject of the feedback, if it writes one."""
    for subject in subjects_of(faults(feedback))[:MOST_SUBJECTS]:
        frame = _frame_around(subject, new)
        if frame and len(frame.before + frame.after) <= LONGEST_FRAME:
            return frame
    return None


def _frame_around(subject: str, new: str) -> Frame | None:
    most_dropped = 1 if len(subject) >= SHORTEST_CLIPPED_WORD else 0
    for dropped in range(most_dropped + 1):
        stem = regex.escape(subject[: len(subject) - dropped])
        with_ending = rf"(?<!\w){stem}(?P<ending>[^\W\d]{{0,{LONGEST_ENDING}}})(?!\w)"
        if found := regex.search(with_ending, new, regex.IGNORECASE):
            return Frame(new[: found.start()], dropped, found["ending"], new[found.end() :])
    return None


def _wrapped(worse: Text, edit: Edit) -> str | None:
    """The words of the draft that an edit writes with marks around them, if it does."""
    start, end, new = edit
    words = [token for token in split(new).tokens if is_word(token)]
    if len(words) == 1 and new != words[0] and words[0].lower() in worse.places:
        return words[0]
    old = worse.slice(start, end)
    if old and old in new[1:-1] and len(words) <= end - start:
        return old
    return None
