"""How like a real failure a corrupted text is: the odds that a small classifier gives it.

Feedback tells only the kind of a fault. A real one also reads well, and is about a word that the
prompt asks for or that looks like one; random edits seldom are. Where the logs show how real
failures were repaired, a second classifier compares the repairs.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import Levenshtein
import numpy as np

from sc_core.text.corpus import Corpus
from sc_core.text.edits import differences
from sc_core.text.feedback import faults
from sc_core.text.tokens import EDGE, Text, split

#: The weight of the L2 penalty. The traits are scaled to about 1, so that it holds them all alike.
PENALTY = 2.0
NEWTON_STEPS = 8
#: No text counts for more than so many average ones, or a few would be all that is drawn.
MOST_ODDS = 8.0
#: Beyond this a logit's exponential is as good as 0 or infinite.
MOST_LOGIT = 30
#: The start of a long text shows well enough how it reads.
TOKENS_READ = 150
#: Two words that are this much alike may be spellings of one.
TWIN_LIKENESS = 0.7
#: Counts are capped at these, so that one rewritten text does not set a slope.
MOST_GROWTH = 12
MOST_WORDS_CHANGED = 4


class Real(NamedTuple):
    """The traits of the real failures, and of their known repairs."""

    failures: list[list[float]]
    repairs: list[list[float]]


def failure_traits(corpus: Corpus, prompt: str, string: str, feedback: str | None) -> list[float]:
    """Numbers that describe a failing text, whatever the task."""
    view = corpus.view(prompt)
    text = split(string)

    # The word that the feedback is about.
    subject = _first_subject(feedback)
    word = subject.tokens[-1] if len(subject) else "\0"
    key = word.lower()
    is_asked = corpus.question(prompt).has(word)
    is_in_prompt = key in split(prompt).places
    is_one_word = len(subject) == 1
    others = (other for other in text.words[:TOKENS_READ] if other != key)
    has_twin = any(Levenshtein.ratio(key, other) > TWIN_LIKENESS for other in others)
    of_subject = [
        is_asked,
        is_in_prompt,
        is_one_word,
        is_asked * is_in_prompt,
        is_one_word * is_in_prompt,
        view.count((key,)) > 0,
        len(text.places.get(key, ())) > 1,
        has_twin,
    ]

    # How much it reads like the passing drafts.
    keys = (EDGE, *text.keys[:TOKENS_READ], EDGE)
    unseen_bigrams = sum(not view.count(bigram) for bigram in pairwise(keys))
    begins_as_usual = view.count(keys[:2]) > 0
    ends_as_usual = view.count((text.key(len(text) - 1), EDGE)) > 0
    of_text = [
        math.log1p(unseen_bigrams),
        4 * unseen_bigrams / len(keys),
        math.log(len(keys)),
        begins_as_usual,
        ends_as_usual,
        string[:1].islower(),
    ]

    # How many faults it has, and how far off a count is, as in "has 14 words, needs 12".
    named = faults(feedback)
    numbers = named[0].numbers if named else ()
    first, second = (*numbers, 0, 0)[:2]
    of_feedback = [math.log1p(len(named)), math.log1p(abs(first - second)) / 2]
    return [*of_subject, *of_text, *of_feedback]


def repair_traits(worse: str, feedback: str | None, better: str) -> list[float]:
    """Numbers that describe the edits from a failing text to a better one."""
    old = split(worse)
    new = split(better)
    subject = _first_subject(feedback)
    key = subject.key(len(subject) - 1)
    subject_stays = key in old.places and key in new.places
    growth = max(min(len(new) - len(old), MOST_GROWTH), -MOST_GROWTH) / 6
    lost_words = min(len(set(old.words) - set(new.words)), MOST_WORDS_CHANGED)
    gained_words = min(len(set(new.words) - set(old.words)), MOST_WORDS_CHANGED)
    return [
        subject_stays,
        growth,
        abs(growth),
        subject_stays * growth,
        lost_words / 2,
        gained_words / 2,
        math.log1p(len(differences(old, new, with_case=False))),
    ]


def odds_of_being_real(real: Sequence[list[float]], made: Sequence[list[float]]) -> np.ndarray:
    """For each of the made, with a mean near 1. By logistic regression."""
    if not (real and made):
        return np.ones(len(made))
    traits = np.array([*real, *made], dtype=float)
    rows = np.column_stack([traits - traits.mean(0), np.ones(len(traits))])  # texts x (traits + 1)
    is_real = np.arange(len(rows)) < len(real)
    # The classes weigh the same, so the penalty holds firmly where real failures are few.
    weights = np.where(is_real, 1, len(real) / len(made))
    slopes = np.zeros(rows.shape[1])
    for _ in range(NEWTON_STEPS):
        chances = 1 / (1 + np.exp(-np.clip(rows @ slopes, -MOST_LOGIT, MOST_LOGIT)))
        curvature = (rows.T * weights * chances * (1 - chances)) @ rows
        gradient = rows.T @ (weights * (is_real - chances)) - PENALTY * slopes
        slopes += np.linalg.solve(curvature + PENALTY * np.eye(len(slopes)), gradient)
    logits = rows[len(real) :] @ slopes
    odds: np.ndarray = np.exp(np.clip(logits, -MOST_LOGIT, math.log(MOST_ODDS)))
    return odds


def _first_subject(feedback: str | None) -> Text:
    named = faults(feedback)
    return split(named[0].subjects[0] if named and named[0].subjects else "")
