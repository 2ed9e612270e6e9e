"""The worked examples that the model is shown: short excerpts of pairs, without their rows' facts.

An example goes into the checkpoint, into an export, and into requests about other rows. So it is
made anonymous once, when it is learned, and nothing else of its pair is kept.
"""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

import Levenshtein
import regex

from sc_core.base.grouping import grouped
from sc_core.data.records import Example
from sc_core.text.edits import differences
from sc_core.text.facts.marking import fact_tokens
from sc_core.text.feedback import KIND_WORDS, faults
from sc_core.text.sharing import SharedWords, row_numbers
from sc_core.text.tokens import Text, is_word, split

#: Stands for a word that may not be kept. The same word has the same number throughout an example.
PLACEHOLDER = regex.compile(r"\bXX\d+\b")
#: Every request pays for its examples, so a pair with a longer excerpt or feedback makes none.
MOST_TOKENS = 80
#: With more of its words hidden than this, an example shows too little.
MOST_HIDDEN = 1 / 3
#: Two examples whose better texts are more alike than this would show the same thing twice.
MOST_ALIKE = 0.8
#: The best so many are kept for each kind of fault, and for so many of the commonest kinds.
KEPT_OF_A_KIND, MOST_KINDS = 8, 200
#: A repair copies an example if they share a run of so many words, of which its row lacks one.
COPIED_WORDS = 4
#: By the source of a pair; lower is better. A person or the user's model wrote the better text.
#: In a corruption at least that text is real. A search's guess would teach it to game the checker.
SOURCE_RANKS = {"verdicts": 0, "retries": 1, "siblings": 2, "lineage": 2, "corruptions": 3}
#: A kind of fault is the first words of the feedback's clauses, without what they quote.
Kind = frozenset[str]


@dataclass(frozen=True, order=True)
class WorkedExample:
    """They sort with the best first."""

    source_rank: int
    #: The share of its words that are hidden, plus the share that changed. A clear one has little.
    noise: float
    feedback: str
    worse: str
    better: str


def shared_vocabulary(pairs: Sequence[Example]) -> frozenset[str]:
    """The words that several rows have, other than in a number, id, name or address."""
    numbers = row_numbers([(pair.prompt, pair.worse, pair.better) for pair in pairs])
    rows = list(zip(numbers, pairs, strict=True))
    # A corruption's worse text may hold other rows' words, so only better texts count.
    answers = [(row, pair.prompt, pair.better) for row, pair in rows]
    wordings = [(row, pair.prompt, " ".join(_wording(pair.feedback))) for row, pair in rows]
    return frozenset(SharedWords(answers, wordings).counts)


def worked_example(pair: Example, vocabulary: Container[str]) -> WorkedExample | None:
    """None if the pair is a guess, changes nothing, is too long, or must be mostly hidden."""
    if pair.source not in SOURCE_RANKS:
        return None
    if not (excerpts := _changed_sentences(split(pair.worse), split(pair.better))):
        return None
    texts = [split(text) for text in (pair.feedback or "", *excerpts)]
    if max(map(len, texts)) > MOST_TOKENS:
        return None
    wholes = (pair.feedback or "", pair.worse, pair.better)
    facts = {token for whole in wholes for token in fact_tokens(whole, pair.prompt, False)}
    hidden = [
        token
        for text in texts
        for token in text.tokens
        if (is_word(token) or not token.isascii())
        and (token in facts or token.lower() not in vocabulary)
    ]
    placeholders = {token: f"XX{n}" for n, token in enumerate(dict.fromkeys(hidden), 1)}
    hidden_share = len(hidden) / max(sum(len(text.words) for text in texts), 1)
    if hidden_share > MOST_HIDDEN:
        return None
    # A corruption is seldom a likely fault, so with its fix hidden it would only mislead.
    written = set(texts[2].tokens) - set(texts[1].tokens)
    if pair.source == "corruptions" and not written.isdisjoint(placeholders):
        return None
    changed_share = 1 - Levenshtein.ratio(texts[1].tokens, texts[2].tokens)
    masked = [_masked(text, placeholders) for text in texts]
    return WorkedExample(SOURCE_RANKS[pair.source], round(hidden_share + changed_share, 2), *masked)


def best_of_each_kind(examples: Iterable[WorkedExample]) -> list[WorkedExample]:
    kinds = grouped((_kind(each.feedback), each) for each in sorted(set(examples)))
    commonest = sorted(kinds.values(), key=len, reverse=True)[:MOST_KINDS]
    kept = []
    for of_kind in commonest:
        varied: list[WorkedExample] = []
        for each in of_kind:
            likenesses = (Levenshtein.ratio(each.better, other.better) for other in varied)
            if len(varied) < KEPT_OF_A_KIND and max(likenesses, default=0) <= MOST_ALIKE:
                varied.append(each)
        kept += varied
    return sorted(kept)


def most_similar(
    examples: Sequence[WorkedExample], feedback: str | None, count: int
) -> list[WorkedExample]:
    """By the kind of fault alone. Its requests then all begin alike, which servers cache."""
    wanted = _kind(feedback)

    def likeness(example: WorkedExample) -> float:
        kind = _kind(example.feedback)
        return len(kind & wanted) / len(kind | wanted) if kind | wanted else 1.0

    return sorted(filter(likeness, examples), key=likeness, reverse=True)[:count]


def copies_an_example(text: str, own: str, shown: Sequence[WorkedExample]) -> bool:
    """Whether the text has a placeholder or a phrase of an example that its `own` row has not."""
    if set(PLACEHOLDER.findall(text)) - set(PLACEHOLDER.findall(own)):
        return True
    own_words = set(split(own).words)
    new_phrases = {phrase for phrase in _phrases(text) if not own_words.issuperset(phrase)}
    return any(new_phrases & _phrases(f"{each.worse}\n{each.better}") for each in shown)


def _changed_sentences(worse: Text, better: Text) -> tuple[str, str] | None:
    """Both texts, from the first sentence that changed to the last."""
    if not (worse and (edits := differences(worse, better))):
        return None
    start = max(n for n in worse.sentence_starts if n <= min(edits[0].start, len(worse) - 1))
    end = min(
        n for n in worse.sentence_starts if n >= min(max(edits[-1].end, start + 1), len(worse))
    )
    return worse.slice(start, end), better.slice(start, end + len(better) - len(worse))


def _masked(text: Text, placeholders: dict[str, str]) -> str:
    pieces = []
    for place, token in enumerate(text.tokens):
        pieces += [text.gap(place), placeholders.get(token) or text.slice(place, place + 1)]
    return "".join(pieces).strip()


def _wording(feedback: str | None) -> list[str]:
    return [word for fault in faults(feedback) for word in fault.wording]


def _kind(feedback: str | None) -> Kind:
    return frozenset(word for fault in faults(feedback) for word in fault.wording[:KIND_WORDS])


def _phrases(text: str) -> set[tuple[str, ...]]:
    words = split(text).words
    return {tuple(words[n : n + COPIED_WORDS]) for n in range(len(words) - COPIED_WORDS + 1)}
