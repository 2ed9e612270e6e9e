"""What `patch` keeps of the passing drafts: the n-grams and phrases that many rows share.

No draft is kept, not even with gaps, as a row can be made of common words alone.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sc_core.base.digests import digest
from sc_core.text.corpus import Grams, tf_idf
from sc_core.text.edits import Spacing
from sc_core.text.sharing import GAP, SHARED_BY, SharedWords, rows_with
from sc_core.text.tokens import EDGE, Gram, Text, is_word, split

#: Past this size, a sample of the drafts stands for them all.
MOST_CHARACTERS = 3_000_000
#: In tokens. The counts have what is shorter, and a longer phrase is kept in overlapping parts.
SHORTEST_PHRASE, LONGEST_PHRASE = 3, 48
MOST_NEIGHBOURS, NEIGHBOUR_TOKENS = 32, 1500
#: So many of a question's words are looked at, and so many answer words are kept for each.
ASKED_WORDS, MOST_ASSOCIATIONS = 40, 8
#: An answer word goes with a question word that makes it so many times as likely.
LEAST_LIFT = 2.0


class Patterns(Grams):
    def __init__(self, stored: dict[str, Any]) -> None:
        """From what `gather_patterns` returns, be it fresh or read from a checkpoint."""
        self.counts = Counter({tuple(gram): count for *gram, count in stored["counts"]})
        self.spellings = {word.lower(): word for word in stored["spellings"]}
        self.phrases = [split(phrase) for phrase, _ in stored["phrases"]]
        self.phrase_counts = [count for _, count in stored["phrases"]]
        self.spacing = Spacing([])
        self.spacing.lead.update({(left, right): n for left, right, n in stored["spacing"]})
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
    def postings(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        return tf_idf([dict.fromkeys(phrase.keys) for phrase in self.phrases])


@dataclass(frozen=True)
class View:
    """The patterns as one row sees them.

    While learning, that is as if they had been gathered without it, as they were for any new row.
    """

    patterns: Patterns
    own_grams: frozenset[Gram]
    own_keys: str

    def count(self, gram: Gram) -> int:
        """How many rows have the n-gram in an answer, or 0 if few do."""
        count = self.patterns.counts.get(gram, 0) - (gram in self.own_grams)
        return count if count >= SHARED_BY else 0

    def answers_to(self, word: str) -> dict[str, float]:
        """For a word of this row's question: the share of such rows that answer with each word."""
        asked, answers = self.patterns.associations.get(word, (0, {}))
        asked -= bool(self.own_keys)
        counts = {other: count - ((other,) in self.own_grams) for other, count in answers.items()}
        return {other: n / (asked + 1) for other, n in counts.items() if n >= SHARED_BY}

    def holding(self, key: str, most: int) -> list[Text]:
        """The commonest phrases that hold a key."""
        postings = self.patterns.postings
        places = postings[key][0][: 2 * most].tolist() if key in postings else []
        return [self.patterns.phrases[n] for n in places if self._sees(n)][:most]

    def neighbours(self, keys: Iterable[str], stressed: Iterable[str] = ()) -> list[Text]:
        """The phrases that share most of these keys, by TF-IDF, nearest first."""
        patterns = self.patterns
        scores = np.zeros(len(patterns.phrases))
        for key, stress in (dict.fromkeys(keys, 1) | dict.fromkeys(stressed, 2)).items():
            if key in patterns.postings:
                places, weights = patterns.postings[key]
                scores[places] += stress * weights
        found, covered, room = list[Text](), set[Gram](), NEIGHBOUR_TOKENS
        for place in np.argsort(-scores, kind="stable")[: 6 * MOST_NEIGHBOURS].tolist():
            if not scores[place] or room < 0 or len(found) == MOST_NEIGHBOURS:
                break
            phrase = patterns.phrases[place]
            grams = {gram for gram in phrase.grams if GAP not in gram}
            # The parts of one long phrase would crowd out all the others.
            if self._sees(place) and not grams <= covered:
                found.append(phrase)
                covered |= grams
                room -= len(phrase)
        return found

    def _sees(self, place: int) -> bool:
        if not self.own_keys or self.patterns.phrase_counts[place] > SHARED_BY:
            return True
        parts = _joined(self.patterns.phrases[place].keys).split(GAP)
        return not all(part in self.own_keys for part in parts)


def gather_patterns(answers: Sequence[tuple[int, str, str]], shared: SharedWords) -> dict[str, Any]:
    """As JSON, from (row, prompt, passing draft). All is sorted, so no order tells of a row."""
    answers = list(_sample(set(answers)))
    masked = [(row, shared.masked(prompt, text)) for row, prompt, text in answers]
    counts = rows_with((row, text.find_grams()) for row, text in masked)
    counts = {gram: count for gram, count in counts.items() if GAP not in gram}
    spacing = Spacing(split(text) for _, _, text in answers[:2000]).lead
    words, lines = _template({(row, prompt) for row, prompt, _ in answers}, shared)
    asked = [
        [key for key in _question(prompt, words, lines).words[:ASKED_WORDS] if key in shared]
        for _, prompt, _ in answers
    ]
    return {
        "counts": [[*gram, count] for gram, count in sorted(counts.items())],
        "spellings": _spellings([text for _, text in masked], counts),
        "phrases": _phrases(masked),
        "spacing": sorted(
            ([*pair, lead] for pair, lead in spacing.items() if _is_shared_pair(pair, shared)),
            key=str,
        ),
        "associations": _associations(masked, asked, counts),
        "repeating": _repeating(answers),
        "template_words": sorted(words),
        "template_lines": sorted(lines),
    }


def _sample(answers: set[tuple[int, str, str]]) -> Iterator[tuple[int, str, str]]:
    room = MOST_CHARACTERS
    for answer in sorted(answers, key=lambda answer: digest(answer[1:])):
        if room > 0:
            yield answer
        room -= len(answer[2])


def _spellings(texts: list[Text], counts: dict[Gram, int]) -> list[str]:
    """Each key as it is most often written, commonest key first."""
    written = Counter(token for text in texts for token in text.tokens[1:])
    written.update(dict.fromkeys((text.tokens[0] for text in texts if text.tokens), 0))
    best = {token.lower(): token for token, _ in reversed(written.most_common())}
    keys = [key for key in best if (key,) in counts]
    return [best[key] for key in sorted(keys, key=lambda key: (-counts[key,], key))]


def _is_shared_pair(shapes: tuple[str | None, str | None], shared: SharedWords) -> bool:
    """A shape is a mark, or names a kind of token."""
    return all(
        not shape or is_word(shape) or shape.isascii() or shape in shared for shape in shapes
    )


def _phrases(texts: list[tuple[int, Text]]) -> list[list[Any]]:
    """The longest runs of tokens that many rows have, each with its count, commonest first.

    A phrase begins and ends with a GAP, unless the drafts begin or end there.
    """
    lines = [(EDGE, *text.keys, EDGE) for _, text in texts]
    # By (text, start): the length of the longest shared run, and how many rows have it.
    longest: dict[tuple[int, int], tuple[int, int]] = {}
    # Each group has the places at which one run starts. A group splits as its run grows.
    groups = [[(number, start) for number, line in enumerate(lines) for start in range(len(line))]]
    for length in range(1, LONGEST_PHRASE + 1):
        longer = []
        for group in groups:
            by_next: dict[str, list[tuple[int, int]]] = {}
            for number, start in group:
                if start + length <= len(lines[number]):
                    by_next.setdefault(lines[number][start + length - 1], []).append(
                        (number, start)
                    )
            for places in by_next.values():
                if (rows := len({texts[number][0] for number, _ in places})) >= SHARED_BY:
                    longer.append(places)
                    longest.update(dict.fromkeys(places, (length, rows)))
        groups = longer
    found: dict[Gram, list[Any]] = {}
    for number, line in enumerate(lines):
        reach = 0
        for start in range(len(line)):
            length, rows = longest.get((number, start), (0, 0))
            run = line[start : start + length]
            least_gain = LONGEST_PHRASE // 2 if length == LONGEST_PHRASE else 1
            if start + length >= min(reach + least_gain, len(line)) > reach:
                reach = start + length
                if sum(key not in (EDGE, GAP) for key in run) >= SHORTEST_PHRASE:
                    found.setdefault(run, [_written(texts[number][1], start - 1, reach - 1), rows])
    return sorted(found.values(), key=lambda phrase: (-phrase[1], phrase[0]))


def _written(text: Text, start: int, end: int) -> str:
    """The edges are at -1 and at the text's length."""
    inside = text.slice(max(start, 0), min(end, len(text)))
    return (f"{GAP} " if start >= 0 else "") + inside + (f" {GAP}" if end <= len(text) else "")


def _associations(
    answers: list[tuple[int, Text]], asked: list[list[str]], counts: dict[Gram, int]
) -> dict[str, tuple[int, dict[str, int]]]:
    """What the logs answer a word with, as `page_count` for `length`."""
    rows = len({row for row, _ in answers})
    telling = {key for (key, *rest), n in counts.items() if not rest and n <= rows / LEAST_LIFT}
    asked_in = rows_with((row, keys) for (row, _), keys in zip(answers, asked, strict=True))
    together = rows_with(
        (row, [(a, b) for b in telling.intersection(text.words[:ASKED_WORDS]) for a in keys])
        for (row, text), keys in zip(answers, asked, strict=True)
    )
    found: dict[str, dict[str, int]] = {}
    for (word, other), count in sorted(together.items(), key=lambda item: (-item[1], item[0])):
        share = count / asked_in[word]
        is_telling = share >= LEAST_LIFT * counts[other,] / rows
        if is_telling and len(found.setdefault(word, {})) < MOST_ASSOCIATIONS:
            found[word][other] = count
    return {word: (asked_in[word], found[word]) for word in sorted(found)}


def _repeating(answers: list[tuple[int, str, str]]) -> float:
    """It starts from one draft of each kind, so that a small log rules nothing out."""
    found = sum(_repeats_a_word(split(prompt), split(text)) for _, prompt, text in answers)
    return (found + 1) / (len(answers) + 2)


def _repeats_a_word(prompt: Text, text: Text) -> bool:
    repeated = (key for key, places in text.places.items() if len(places) > 1)
    return any(key[:1].isalpha() and key in prompt.places for key in repeated)


def _template(prompts: set[tuple[int, str]], shared: SharedWords) -> tuple[set[str], set[str]]:
    """The shared words of the lines that many prompts have, and a digest of each such line."""
    lines = rows_with((row, prompt.split("\n")) for row, prompt in prompts)
    words = {key for line in lines for key in split(line).words if key in shared}
    return words, {_line_digest(line, words) for line in lines}


def _question(prompt: str, words: Container[str], lines: Container[str]) -> Text:
    own = [line for line in prompt.split("\n") if _line_digest(line, words) not in lines]
    return split("\n".join(own))


def _line_digest(line: str, words: Container[str]) -> str:
    """Of its shared words alone, or a guess at a fact could be tried against it."""
    return digest([key if key in words else GAP for key in split(line).words])[:12]


def _joined(keys: Gram) -> str:
    return f"\0{chr(0).join(keys)}\0"
