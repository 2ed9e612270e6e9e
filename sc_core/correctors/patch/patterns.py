"""What `patch` keeps of the passing drafts: the n-grams and phrases that many rows share.

No draft is kept, not even with gaps, as a row can be made of common words alone.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product, repeat
from typing import Any, NamedTuple

import numpy as np

from sc_core.base.digests import digest
from sc_core.text.corpus import (
    MOST_CHARACTERS,
    NEIGHBOUR_TOKENS,
    QUESTION_WORDS,
    SPACING_DRAFTS,
    Grams,
    KeywordIndex,
    best_matches,
    usual_spellings,
)
from sc_core.text.edits import Spacing
from sc_core.text.sharing import GAP, SHARED_BY, SharedWords, rows_with
from sc_core.text.tokens import EDGE, Gram, Text, is_word, split

#: In tokens. The counts have what is shorter, and a longer phrase is kept in overlapping parts.
SHORTEST_PHRASE = 3
LONGEST_PHRASE = 48
#: So many similar phrases are found for a draft.
MOST_NEIGHBOURS = 32
#: For each word of a question, so many answer words are kept. They are among an answer's first.
MOST_ASSOCIATIONS = 8
ANSWER_WORDS = 40
#: An answer word goes with a question word that makes it so many times as likely.
LEAST_LIFT = 2.0
#: So much of a digest is enough to tell a template's lines apart.
LINE_DIGEST_LENGTH = 12
#: Joins keys into one string, in which a run of them can be looked for.
_SEPARATOR = "\0"


class Answer(NamedTuple):
    """A passing draft."""

    #: From `sharing.row_numbers`.
    row: int
    prompt: str
    text: str


class Patterns(Grams):
    def __init__(self, stored: dict[str, Any]) -> None:
        """From what `gather_patterns` returns, be it fresh or read from a checkpoint."""
        self.counts = Counter({tuple(gram): count for *gram, count in stored["counts"]})
        self.spellings = {word.lower(): word for word in stored["spellings"]}
        #: The commonest comes first.
        self.phrases = [split(phrase) for phrase, _ in stored["phrases"]]
        self.phrase_counts = [count for _, count in stored["phrases"]]
        self.spacing = Spacing([])
        for left, right, votes in stored["spacing"]:
            self.spacing.votes[left, right] = votes
        #: By a word: how many rows ask with it, and how many of those answer with another.
        self.associations: dict[str, tuple[int, dict[str, int]]] = stored["associations"]
        #: The share of the passing drafts that have a word of their prompt more than once.
        self.repeating: float = stored["repeating"]
        self._template_words = frozenset(stored["template_words"])
        self._template_lines = frozenset(stored["template_lines"])

    def view(self, answer: str | None = None) -> "View":
        """With an answer that it was gathered from, the view that leaves that row out."""
        if answer is None:
            return View(self, frozenset(), "")
        text = split(answer)
        return View(self, text.grams, _joined(text.keys))

    def question(self, prompt: str) -> Text:
        """The lines of a prompt that are no part of a template or a schema."""
        return _question(prompt, self._template_words, self._template_lines)

    @cached_property
    def index(self) -> KeywordIndex:
        return KeywordIndex([dict.fromkeys(phrase.keys) for phrase in self.phrases])


@dataclass(frozen=True)
class View:
    """The patterns as one row sees them.

    While learning, that is as if they had been gathered without it, as they were for any new row.
    """

    patterns: Patterns
    #: The n-grams of the answer that is left out, and its keys joined. Both are empty for none.
    own_grams: frozenset[Gram]
    own_keys: str

    def count(self, gram: Gram) -> int:
        """How many rows have the n-gram in an answer, or 0 if few do."""
        count = self.patterns.counts.get(gram, 0)
        if gram in self.own_grams:
            count -= 1
        return count if count >= SHARED_BY else 0

    def counts(self, grams: Sequence[Gram]) -> np.ndarray:
        """As `count`, for many at once."""
        counts = np.fromiter(map(self.patterns.counts.get, grams, repeat(0)), int)
        if self.own_grams:
            counts -= np.fromiter(map(self.own_grams.__contains__, grams), bool)
        return np.where(counts >= SHARED_BY, counts, 0)

    def answers_to(self, word: str) -> dict[str, float]:
        """For a word of this row's question: the share of such rows that answer with each word."""
        asking_rows, answers = self.patterns.associations.get(word, (0, {}))
        if self.own_keys:
            asking_rows -= 1
        shares = {}
        for other, count in answers.items():
            if (other,) in self.own_grams:
                count -= 1
            if count >= SHARED_BY:
                shares[other] = count / (asking_rows + 1)
        return shares

    def holding(self, key: str, most: int) -> list[Text]:
        """The commonest phrases that hold a key."""
        # Twice as many are looked at, because this row may not see them all.
        numbers = self.patterns.index.holding(key, 2 * most)
        return [self.patterns.phrases[number] for number in numbers if self._sees(number)][:most]

    def neighbours(self, keys: Iterable[str], stressed: Iterable[str] = ()) -> list[Text]:
        """The phrases that share most of these keys, nearest first."""
        scores = self.patterns.index.scores(keys, stressed)
        found: list[Text] = []
        covered: set[Gram] = set()
        tokens = 0
        for number in best_matches(scores, MOST_NEIGHBOURS):
            if tokens > NEIGHBOUR_TOKENS or len(found) == MOST_NEIGHBOURS:
                break
            phrase = self.patterns.phrases[number]
            grams = {gram for gram in phrase.grams if GAP not in gram}
            # The parts of one long phrase would crowd out all the others.
            if self._sees(number) and not grams <= covered:
                found.append(phrase)
                covered |= grams
                tokens += len(phrase)
        return found

    def _sees(self, number: int) -> bool:
        """Whether a phrase would have been kept without this row."""
        if not self.own_keys or self.patterns.phrase_counts[number] > SHARED_BY:
            return True
        parts = _joined(self.patterns.phrases[number].keys).split(GAP)
        return not all(part in self.own_keys for part in parts)


def gather_patterns(answers: Sequence[Answer], shared: SharedWords) -> dict[str, Any]:
    """The patterns, as JSON. Everything is sorted, so that no order tells of a row."""
    answers = list(_sample(set(answers)))
    # Each answer's row, and its text with a GAP for every word that may not be kept.
    masked = [(each.row, shared.masked(each.prompt, each.text)) for each in answers]
    counts = rows_with((row, text.find_grams()) for row, text in masked)
    counts = {gram: count for gram, count in counts.items() if GAP not in gram}
    template_words, template_lines = _template(answers, shared)
    asked = []
    for answer in answers:
        question = _question(answer.prompt, template_words, template_lines)
        asked.append([key for key in question.words[:QUESTION_WORDS] if key in shared])
    return {
        "counts": [[*gram, count] for gram, count in sorted(counts.items())],
        "spellings": _spellings([text for _, text in masked], counts),
        "phrases": _phrases(masked),
        "spacing": _spacing(answers, shared),
        "associations": _associations(masked, asked, counts),
        "repeating": _repeating(answers),
        "template_words": sorted(template_words),
        "template_lines": sorted(template_lines),
    }


def _sample(answers: set[Answer]) -> Iterator[Answer]:
    characters = 0
    for answer in sorted(answers, key=lambda each: digest((each.prompt, each.text))):
        if characters >= MOST_CHARACTERS:
            return
        yield answer
        characters += len(answer.text)


def _spellings(texts: list[Text], counts: dict[Gram, int]) -> list[str]:
    """Each shared key as it is most often written, commonest key first."""
    spellings = usual_spellings(texts)
    keys = [key for key in spellings if (key,) in counts]
    keys.sort(key=lambda key: (-counts[key,], key))
    return [spellings[key] for key in keys]


def _spacing(answers: Sequence[Answer], shared: SharedWords) -> list[list[Any]]:
    """The votes of `Spacing`, less those on a rare mark, which could tell of a row."""

    def may_keep(shape: str | None) -> bool:
        return not shape or is_word(shape) or shape.isascii() or shape in shared

    spacing = Spacing(split(answer.text) for answer in answers[:SPACING_DRAFTS])
    kept = [
        [left, right, votes]
        for (left, right), votes in spacing.votes.items()
        if may_keep(left) and may_keep(right)
    ]
    return sorted(kept, key=str)


def _phrases(masked: list[tuple[int, Text]]) -> list[tuple[str, int]]:
    """The longest runs of tokens that many rows have, each with its count, commonest first."""
    lines = [(EDGE, *text.keys, EDGE) for _, text in masked]
    longest = _longest_shared_runs(lines, [row for row, _ in masked])
    found: dict[Gram, tuple[str, int]] = {}
    for number, (_, text) in enumerate(masked):
        line = lines[number]
        covered_until = 0
        for start in range(len(line)):
            length, rows = longest.get((number, start), (0, 0))
            end = start + length
            # A run must reach further than the last. The parts of a long one overlap by half.
            least_advance = LONGEST_PHRASE // 2 if length == LONGEST_PHRASE else 1
            if end <= covered_until or end < min(covered_until + least_advance, len(line)):
                continue
            covered_until = end
            run = line[start:end]
            kept_keys = [key for key in run if key not in (EDGE, GAP)]
            if len(kept_keys) >= SHORTEST_PHRASE and run not in found:
                # A place in the line is one more than in the text, which has no EDGE before it.
                found[run] = (_written(text, start - 1, end - 1), rows)
    return sorted(found.values(), key=lambda phrase: (-phrase[1], phrase[0]))


def _longest_shared_runs(
    lines: list[Gram], rows: list[int]
) -> dict[tuple[int, int], tuple[int, int]]:
    """By (line, start): the length of the longest run that many rows share, and how many do."""
    longest = {}
    every_place: list[tuple[int, int]] = []
    for number, line in enumerate(lines):
        every_place += [(number, start) for start in range(len(line))]
    # A group has the places at which one run starts. It splits as its run grows by a key.
    groups = [every_place]
    for length in range(1, LONGEST_PHRASE + 1):
        still_shared = []
        for group in groups:
            by_last_key: dict[str, list[tuple[int, int]]] = {}
            for number, start in group:
                if start + length <= len(lines[number]):
                    last_key = lines[number][start + length - 1]
                    by_last_key.setdefault(last_key, []).append((number, start))
            for places in by_last_key.values():
                row_count = len({rows[number] for number, _ in places})
                if row_count >= SHARED_BY:
                    still_shared.append(places)
                    longest.update(dict.fromkeys(places, (length, row_count)))
        groups = still_shared
    return longest


def _written(text: Text, start: int, end: int) -> str:
    """A run as it is stored: with a GAP at either end, unless it takes in the text's edge there."""
    phrase = text.slice(max(start, 0), min(end, len(text)))
    if start >= 0:
        phrase = f"{GAP} {phrase}"
    if end <= len(text):
        phrase = f"{phrase} {GAP}"
    return phrase


def _associations(
    masked: list[tuple[int, Text]], asked: list[list[str]], counts: dict[Gram, int]
) -> dict[str, tuple[int, dict[str, int]]]:
    """What the logs answer a word with, as `page_count` for `length`.

    `asked` has the words of each answer's question.
    """
    rows = [row for row, _ in masked]
    row_count = len(set(rows))
    # No question can make a word that most rows have much likelier.
    telling = {
        gram[0]
        for gram, count in counts.items()
        if len(gram) == 1 and count <= row_count / LEAST_LIFT
    }
    answered = [telling.intersection(text.words[:ANSWER_WORDS]) for _, text in masked]
    asking_rows = rows_with(zip(rows, asked, strict=True))
    together = rows_with(
        (row, product(question_words, answer_words))
        for row, question_words, answer_words in zip(rows, asked, answered, strict=True)
    )
    found: dict[str, dict[str, int]] = {}
    for word, other in sorted(together, key=lambda pair: (-together[pair], pair)):
        count = together[word, other]
        if count / asking_rows[word] >= LEAST_LIFT * counts[other,] / row_count:
            others = found.setdefault(word, {})
            if len(others) < MOST_ASSOCIATIONS:
                others[other] = count
    return {word: (asking_rows[word], found[word]) for word in sorted(found)}


def _repeating(answers: Sequence[Answer]) -> float:
    """It starts from one draft of each kind, so that a small log rules nothing out."""
    repeating = [answer for answer in answers if _repeats_a_prompt_word(answer)]
    return (len(repeating) + 1) / (len(answers) + 2)


def _repeats_a_prompt_word(answer: Answer) -> bool:
    prompt = split(answer.prompt)
    repeated = (key for key, places in split(answer.text).places.items() if len(places) > 1)
    return any(key[:1].isalpha() and key in prompt.places for key in repeated)


def _template(answers: Sequence[Answer], shared: SharedWords) -> tuple[set[str], set[str]]:
    """The shared words of the lines that many prompts have, and a digest of each such line."""
    lines = rows_with((answer.row, answer.prompt.split("\n")) for answer in answers)
    words: set[str] = set()
    for line in lines:
        words.update(key for key in split(line).words if key in shared)
    return words, {_line_digest(line, words) for line in lines}


def _question(prompt: str, words: Container[str], lines: Container[str]) -> Text:
    own = [line for line in prompt.split("\n") if _line_digest(line, words) not in lines]
    return split("\n".join(own))


def _line_digest(line: str, words: Container[str]) -> str:
    """Of its shared words alone, or a guess at a fact could be tried against it."""
    masked = [key if key in words else GAP for key in split(line).words]
    return digest(masked)[:LINE_DIGEST_LENGTH]


def _joined(keys: Gram) -> str:
    return _SEPARATOR + _SEPARATOR.join(keys) + _SEPARATOR
