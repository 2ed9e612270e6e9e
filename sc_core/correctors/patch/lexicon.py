"""What `patch` gathers from the first pairs: words, their vectors, and what edits tend to write.

It keeps only what many rows share. A row's other words get their vectors when it is read.
"""

import random
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import regex

from sc_core.correctors.patch.labels import label
from sc_core.correctors.patch.patterns import Patterns
from sc_core.data.records import Example
from sc_core.models.loading.word_vectors import WordEncoder
from sc_core.text.facts.marking import fact_tokens
from sc_core.text.feedback import faults
from sc_core.text.sharing import SHARED_BY, SharedWords, rows_with
from sc_core.text.tokens import EDGE, is_word, split

VECTOR_WIDTH = 128
MOST_KEYS, MOST_FRAMES, MOST_ENDINGS, MOST_PHRASES, MOST_WRAPPERS = 3000, 32, 8, 24, 4
#: How many new words of one row are worth a pass through the encoder.
MOST_NEW_WORDS = 64
Habit = TypeVar("Habit")


class Frame(NamedTuple):
    """How a copied word is written: `with a ___`, or `___ing` with one letter dropped."""

    before: str
    dropped: int
    ending: str
    after: str

    def around(self, word: str) -> str:
        return self.before + word[: len(word) - self.dropped] + self.ending + self.after


@dataclass
class Lexicon:
    #: The keys that have an embedding of their own. Id 0 is any other key.
    keys: list[str]
    #: Frames for what the feedback quotes, and for a word of the draft.
    frames: list[Frame]
    wrappers: list[Frame]
    #: What edits write most often.
    phrases: list[str]
    #: The words that have a vector.
    words: list[str]

    @cached_property
    def ids(self) -> dict[str, int]:
        return {key: number for number, key in enumerate(self.keys, 1)}

    @classmethod
    def gather(
        cls, pairs: Mapping[Example, int], patterns: Patterns, shared: SharedWords, known_words: int
    ) -> "Lexicon":
        """`pairs` has each pair's row."""
        keys = [EDGE, *_feedback_words(pairs)[:200], *list(patterns.spellings)[:MOST_KEYS]]
        words = [key for key in _commonest(shared.counts) if key[:1].isalpha()][:known_words]
        spelled = [patterns.spellings.get(key, key) for key in words]
        return cls(list(dict.fromkeys(keys)), *_habits(pairs, shared), spelled)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Lexicon":
        frames = [Frame(*each) for each in stored["frames"]]
        wrappers = [Frame(*each) for each in stored["wrappers"]]
        return cls(stored["keys"], frames, wrappers, stored["phrases"], stored["words"])


class WordVectors:
    """The encoder's vectors, cut down to their main components. A mark's vector is zero."""

    def __init__(
        self, encoder: WordEncoder, words: list[str], arrays: dict[str, np.ndarray] | None = None
    ) -> None:
        self.encoder, self.words = encoder, words
        self.rows = {word.lower(): row for row, word in enumerate(words, 1)}
        if arrays is None:
            full = encoder.encode(words or ["word"])
            centre = full.mean(0)
            basis = np.zeros((full.shape[1], VECTOR_WIDTH), np.float32)
            axes = np.linalg.eigh((full - centre).T @ (full - centre))[1][:, ::-1][:, :VECTOR_WIDTH]
            basis[:, : axes.shape[1]] = axes
            table = np.vstack([np.zeros(VECTOR_WIDTH), unit((full - centre) @ basis)])
            arrays = {"centre": centre, "basis": basis, "table": table.astype(np.float32)}
        self.arrays, self.table = arrays, arrays["table"]

    def of_new(self, tokens: Iterable[str]) -> dict[str, np.ndarray]:
        """By key, for the first few of these that the table lacks."""
        spelled: dict[str, str] = {}
        for token in tokens:
            if token[:1].isalpha() and token.lower() not in self.rows:
                spelled.setdefault(token.lower(), token)
        if not (keys := list(spelled)[:MOST_NEW_WORDS]):
            return {}
        full = self.encoder.encode([spelled[key] for key in keys], rows=4)
        vectors = unit((full - self.arrays["centre"]) @ self.arrays["basis"])
        return dict(zip(keys, vectors, strict=True))

    def nearest(self, vector: np.ndarray, most: int) -> list[str]:
        likeness = self.table[1 : len(self.words) + 1] @ vector
        if len(likeness) <= most:
            return self.words
        best = np.argpartition(-likeness, most)[:most]
        return [self.words[row] for row in best[np.argsort(-likeness[best])] if likeness[row] > 0]


def unit(vectors: np.ndarray) -> np.ndarray:
    scaled: np.ndarray = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-6)
    return scaled


def _commonest(counts: Mapping[Any, int]) -> list[Any]:
    return sorted(counts, key=lambda key: (-counts[key], key))


def _feedback_words(pairs: Mapping[Example, int]) -> list[str]:
    """The checker's own words. What it repeats of a row, quoted or not, is not among them."""

    def own_words(pair: Example) -> set[str]:
        said = pair.feedback or ""
        facts = {token.lower() for token in fact_tokens(said, pair.prompt, False)}
        wording = {word for fault in faults(said) for word in fault.wording}
        return wording - facts - split(pair.worse).places.keys()

    return _commonest(rows_with((row, own_words(pair)) for pair, row in pairs.items()))


def _habits(
    pairs: Mapping[Example, int], shared: SharedWords
) -> tuple[list[Frame], list[Frame], list[str]]:
    """Frames, wrappers and phrases that many rows' edits have."""
    frames, endings, wrappers = (_Tally[Frame]() for _ in range(3))
    phrases, rng = _Tally[str](), random.Random(0)
    for each, row in pairs.items():
        worse = split(each.worse)
        if not (found := label(worse, split(each.better), rng)):
            continue
        start, end, new = found.spellings[0]
        subjects = [subject for fault in faults(each.feedback) for subject in fault.subjects]
        words = [token for token in split(new).tokens if is_word(token)]
        is_shared = partial(shared.has_all, each.prompt, each.better)
        wrapped = None
        if frame := next(filter(None, (_frame(new, subject) for subject in subjects[:3])), None):
            endings.add(Frame("", frame.dropped, frame.ending, ""), row)
            if is_shared(f"{frame.before} {frame.after}"):
                frames.add(frame, row)
        elif len(words) == 1 and new != words[0] and words[0].lower() in worse.places:
            wrapped = words[0]
        elif start < end and worse.slice(start, end) in new[1:-1] and len(words) <= end - start:
            wrapped = worse.slice(start, end)
        if wrapped:
            before, _, after = new.partition(wrapped)
            if is_shared(f"{before} {after}"):
                wrappers.add(Frame(before, 0, "", after), row)
        if 0 < len(new) < 60 and is_shared(new):
            phrases.add(new, row)
    least = max(2, len(pairs) // 2000)
    chosen = [*endings.commonest(MOST_ENDINGS, least), *frames.commonest(MOST_FRAMES, least)]
    return (
        list(dict.fromkeys([Frame("", 0, "", ""), *chosen])),
        wrappers.commonest(MOST_WRAPPERS, 8 * least),
        phrases.commonest(MOST_PHRASES, 2 * least),
    )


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


def _frame(new: str, subject: str) -> Frame | None:
    for dropped in (0, 1) if len(subject) > 3 else (0,):
        stem = regex.escape(subject[: len(subject) - dropped])
        if found := regex.search(rf"(?<!\w){stem}([^\W\d]{{0,4}})(?!\w)", new, regex.IGNORECASE):
            frame = Frame(new[: found.start()], dropped, found[1], new[found.end() :])
            return frame if len(frame.before + frame.after) < 30 else None
    return None
