"""Pairs from failing drafts that a search repaired, with no model: by a few edits and checks."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any

import Levenshtein

from sc_core.base.grouping import grouped
from sc_core.pairs.base import Draft, Logs, Made, Source
from sc_core.pairs.retries import recorded_answers
from sc_core.repair.guards import Passage, damage, surprises
from sc_core.text.corpus import Corpus
from sc_core.text.edits import Edit, Scope, differences, match_case, scoped
from sc_core.text.feedback import faults
from sc_core.text.tokens import Text, split

#: Another answer lends its edits only if it is this much like the draft,
LEAST_LIKENESS = 0.5
#: and differs in no more than so many ways. Otherwise it is a different answer, and no repair.
MOST_CHANGES = 8
#: These bound the checks that one draft costs.
MOST_LENDERS = 4
MOST_BORROWED_CHANGES = 3
MOST_GUESSES = 8
#: A word that is this much like the one that the feedback quotes may be a misspelling of it.
LEAST_SPELLING_LIKENESS = 0.7
#: A quote of this many tokens is a passage, such as a closing line, and not a word for a sentence.
SHORTEST_PASSAGE = 4
#: A repair by search is learned many times over, so the fluency model reads its best few,
MOST_READ = 3
#: and holds them to a stricter limit than the corrector's.
MOST_SURPRISE = 4.0


class Repairs(Source):
    """Its query also finds the repairs that the corrector makes in later iterations."""

    name = "repairs"
    query = "repairs"
    makes_texts = True

    def texts(self, logs: Logs, surveyed: Any, seed: int) -> Iterator[Made]:
        answers = passing_answers(logs)
        for draft in logs.failing:
            if repair := borrowed_repair(logs, draft, answers) or guessed_repair(logs, draft):
                yield repair


def passing_answers(logs: Logs) -> dict[str, list[str]]:
    """By prompt."""
    return grouped((draft.prompt, draft.text) for draft in logs.passing)


def borrowed_repair(logs: Logs, draft: Draft, answers: dict[str, list[str]]) -> Made | None:
    """The smallest repair that takes its edits from a better answer to the same prompt."""
    recorded = [made.text for made in recorded_answers(logs, draft)]
    lenders = dict.fromkeys([*recorded, *answers.get(draft.prompt, ())])
    texts = _borrowed_texts(split(draft.text), [split(text) for text in lenders], logs.corpus)
    return _best_repair(logs, draft, texts, "borrowed")


def guessed_repair(logs: Logs, draft: Draft) -> Made | None:
    """The smallest repair that can be guessed from the feedback."""
    texts = _guessed_texts(split(draft.text), draft.score.feedback, logs.corpus)
    return _best_repair(logs, draft, texts, "search")


def _borrowed_texts(draft: Text, answers: Sequence[Text], corpus: Corpus) -> Iterator[str]:
    """The draft with a few of the ways in which one of the answers differs from it."""

    def likeness(answer: Text) -> float:
        return Levenshtein.ratio(draft.keys, answer.keys)

    for answer in sorted(answers, key=likeness, reverse=True)[:MOST_LENDERS]:
        edits = differences(draft, answer, with_case=False) or differences(draft, answer)
        # The same edit at several places, such as a renamed column, is one change.
        changes = grouped(((draft.keys[e.start : e.end], e.new.lower()), e) for e in edits)
        if likeness(answer) < LEAST_LIKENESS or len(changes) > MOST_CHANGES:
            continue
        for size in range(1, MOST_BORROWED_CHANGES + 1):
            for chosen in combinations(changes.values(), size):
                yield corpus.spacing.apply(draft, sorted(e for change in chosen for e in change))


def _guessed_texts(draft: Text, feedback: str | None, corpus: Corpus) -> Iterator[str]:
    yield draft.string.lower()
    yield draft.string.upper()
    named = faults(feedback)
    if not (named and named[0].subjects):
        return
    for edit in _guessed_edits(draft, split(named[0].subjects[0]))[:MOST_GUESSES]:
        scope = Scope.EVERYWHERE if edit.start < edit.end else Scope.HERE
        yield corpus.spacing.apply(draft, scoped(draft, edit, scope))


def _guessed_edits(draft: Text, quote: Text) -> list[Edit]:
    """What the feedback quotes, put in for a word that looks like it, or at either end."""
    edits = []
    if len(quote) >= SHORTEST_PASSAGE:
        edits.append(Edit(0, 0, quote.string))
        edits.append(Edit(len(draft), len(draft), quote.string))
    is_mark = len(quote) == 1 and not quote.words
    for place, key in enumerate(draft.keys):
        if is_mark and key == quote.keys[0]:
            # A stray mark, or the start of chatter after the answer.
            edits.append(Edit(place, place + 1, ""))
            edits.append(Edit(place, len(draft), ""))
        elif LEAST_SPELLING_LIKENESS <= Levenshtein.ratio(key, quote.string.lower()) < 1:
            edits.append(Edit(place, place + 1, match_case(quote.string, draft.tokens[place])))
    return edits


def _best_repair(logs: Logs, draft: Draft, texts: Iterable[str], source: str) -> Made | None:
    """Of the texts that gain most, the nearest to the draft that the guards allow."""
    tokens = split(draft.text)
    allowed = [made for made in logs.better_texts(draft, texts, source) if _is_sound(logs, made)]
    allowed.sort(key=lambda made: (-(made.score.value or 0), _distance(tokens, split(made.text))))
    best = allowed[:MOST_READ]
    passages = [Passage.of(draft.text, made.text, draft.score.feedback) for made in best]
    for made, surprise in zip(best, surprises(logs.problem.settings, passages), strict=True):
        if surprise <= MOST_SURPRISE:
            return made
    return None


def _is_sound(logs: Logs, made: Made) -> bool:
    draft, problem = made.parent, logs.problem
    # A change of case that only nears the target has merely confused the checker.
    if made.text.lower() == draft.text.lower() and not made.score.reaches(problem.target):
        return False
    return not damage(problem.settings, draft.prompt, draft.text, draft.score.feedback, made.text)


def _distance(draft: Text, text: Text) -> float:
    """A word of the draft that is gone counts far more than one that is added."""
    lost_words = len(set(draft.words) - set(text.words))
    return lost_words + 2 * (1 - Levenshtein.ratio(draft.keys, text.keys))
