"""Pairs from failing drafts that a search repaired, with no model: by a few edits and checks."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations, pairwise

import Levenshtein

from sc_core.base.grouping import grouped
from sc_core.pairs.base import Draft, Logs, Made, Source
from sc_core.pairs.offenders import offending_spans, suspect_words
from sc_core.pairs.retries import LEAST_LIKENESS, changes_between, recorded_answers, with_changes
from sc_core.repair.fluency import Change, Reader
from sc_core.repair.guards import damage
from sc_core.text.corpus import Corpus
from sc_core.text.edits import Edit, Scope, match_case, scoped
from sc_core.text.feedback import faults
from sc_core.text.tokens import Text, is_word, split

#: Another answer lends its edits only if it differs from the draft in no more than so many ways.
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

    def survey(self, logs: Logs) -> list[str]:
        return suspect_words(logs)

    def texts(self, logs: Logs, surveyed: list[str], seed: int) -> Iterator[Made]:
        answers = passing_answers(logs)
        suspects = frozenset(surveyed)
        for draft in logs.failing:
            # A guess is worth less than what the model itself did about the fault.
            if any(
                each.score.reaches(logs.problem.target) for each in recorded_answers(logs, draft)
            ):
                continue
            repair = borrowed_repair(logs, draft, answers) or guessed_repair(logs, draft, suspects)
            if repair:
                yield repair


def passing_answers(logs: Logs) -> dict[str, list[str]]:
    """By prompt."""
    return grouped((draft.prompt, draft.text) for draft in logs.passing)


def borrowed_repair(logs: Logs, draft: Draft, answers: dict[str, list[str]]) -> Made | None:
    """The smallest repair that takes its edits from a passing answer to the same prompt."""
    lenders = [split(text) for text in dict.fromkeys(answers.get(draft.prompt, ()))]
    texts = _borrowed_texts(split(draft.text), lenders, logs.corpus)
    return _best_repair(logs, draft, texts, "borrowed")


def guessed_repair(logs: Logs, draft: Draft, suspects: Collection[str]) -> Made | None:
    """The smallest repair that can be guessed from the feedback. Deleting is the last resort."""
    text = split(draft.text)
    guesses = _guessed_texts(text, draft.score.feedback, logs.corpus)
    if repair := _best_repair(logs, draft, guesses, "search"):
        return repair
    deletions = _texts_without(text, offending_spans(draft, suspects), logs.corpus)
    return _best_repair(logs, draft, deletions, "search")


def _borrowed_texts(draft: Text, answers: Sequence[Text], corpus: Corpus) -> Iterator[str]:
    """The draft with a few of the ways in which one of the answers differs from it."""

    def likeness(answer: Text) -> float:
        return Levenshtein.ratio(draft.keys, answer.keys)

    for answer in sorted(answers, key=likeness, reverse=True)[:MOST_LENDERS]:
        changes = changes_between(draft, answer, with_case=False)
        changes = changes or changes_between(draft, answer, with_case=True)
        if likeness(answer) < LEAST_LIKENESS or len(changes) > MOST_CHANGES:
            continue
        for size in range(1, MOST_BORROWED_CHANGES + 1):
            for chosen in combinations(changes, size):
                yield with_changes(draft, chosen, corpus.spacing)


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


def _texts_without(draft: Text, spans: list[tuple[int, int]], corpus: Corpus) -> Iterator[str]:
    """The draft without one of the phrases at those spans, wherever that stands."""
    by_phrase = grouped((draft.keys[start:end], (start, end)) for start, end in spans)
    for mentions in list(by_phrase.values())[:MOST_GUESSES]:
        edits = [_deletion(draft, start, end) for start, end in _joined(draft, mentions)]
        if all(first.end <= second.start for first, second in pairwise(edits)):
            yield corpus.spacing.apply(draft, edits)


def _joined(text: Text, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Spans with no more than a comma between them, as in "very, very", are one."""
    joined: list[tuple[int, int]] = []
    for start, end in spans:
        if joined and text.slice(joined[-1][1], start) in ("", ","):
            start, _ = joined.pop()
        joined.append((start, end))
    return joined


def _deletion(text: Text, start: int, end: int) -> Edit:
    """It takes along the commas that set the phrase off, and hands on a sentence's capital."""
    is_closed_by_comma = text.key(end) == ","
    if text.key(start - 1) == "," and not is_word(text.key(end)):
        return Edit(start - 1, end + is_closed_by_comma, "")
    if start not in text.sentence_starts:
        return Edit(start, end, "")
    end += is_closed_by_comma
    if text.tokens[start][0].isupper() and is_word(text.key(end)):
        return Edit(start, end + 1, match_case(text.tokens[end], text.tokens[start][0]))
    return Edit(start, end, "")


def _best_repair(logs: Logs, draft: Draft, texts: Iterable[str], source: str) -> Made | None:
    """Of the texts that gain most, the nearest to the draft that the guards allow."""
    tokens = split(draft.text)
    allowed = [made for made in logs.better_texts(draft, texts, source) if _is_sound(logs, made)]
    allowed.sort(key=lambda made: (-(made.score.value or 0), _distance(tokens, split(made.text))))
    best = allowed[:MOST_READ]
    changes = [Change.of(draft.text, made.text, draft.score.feedback) for made in best]
    surprises = Reader(logs.problem.settings, draft.text).surprises(changes)
    for made, surprise in zip(best, surprises, strict=True):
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
