"""Pairs from the better answers that a failing row records: its retries and its references.

A retry is written afresh, so it differs from the draft in much that has nothing to do with the
fault. Learned whole, it would teach the corrector to rewrite. So it is cut down to its fix: the
draft with only those of the retry's changes that the value needs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import Levenshtein

from sc_core.base.grouping import grouped
from sc_core.pairs.base import Draft, Logs, Made, Source
from sc_core.problems.base import Problem
from sc_core.problems.survey import retries
from sc_core.repair.guards import assess
from sc_core.text.edits import Edit, Spacing, differences
from sc_core.text.tokens import Text, split

#: The `source` of an answer that was cut down, in the pool.
FIX = "fix"
#: An answer that is less like the draft than this is a different answer. Its words line up with
#: the draft's only by chance, so a mixture of the two is seldom a sensible text.
LEAST_LIKENESS = 0.5
#: Each change costs a few checks, which may be paid for.
MOST_CHANGES = 32
#: The same edit at each place where it is made, such as every mention of a renamed column.
Change = list[Edit]


class Retries(Source):
    name = "retries"
    query = "retries"
    makes_texts = True

    def texts(self, logs: Logs, surveyed: Any, seed: int) -> Iterator[Made]:
        for draft in logs.failing:
            for answer in recorded_answers(logs, draft):
                yield answer
                fix = cut_down(logs.problem, answer, logs.corpus.spacing)
                if fix is not answer:
                    yield fix


def recorded_answers(logs: Logs, draft: Draft) -> list[Made]:
    """The row's retries and references that are better than its draft."""
    return [
        *logs.better_texts(draft, retries(draft.row), "retry"),
        *logs.better_texts(draft, draft.row.references, "reference"),
    ]


def cut_down(problem: Problem, answer: Made, spacing: Spacing) -> Made:
    """The fix that is in a better answer, or the answer itself if no part of it will do."""
    draft = answer.parent
    old = split(draft.text)
    new = split(answer.text)
    if Levenshtein.ratio(old.keys, new.keys) < LEAST_LIKENESS:
        return answer
    # Changes of case are tried last, as they seldom are the fix and would be many.
    for with_case in (False, True):
        changes = changes_between(old, new, with_case)
        if 0 < len(changes) <= MOST_CHANGES and (fix := _needed(problem, answer, changes, spacing)):
            break
    else:
        return answer
    if split(fix.text).tokens == new.tokens:
        return answer
    (assessment,) = assess(problem, draft.prompt, draft.text, draft.score.feedback, [fix.text])
    return answer if assessment.objection else fix


def changes_between(old: Text, new: Text, with_case: bool) -> list[Change]:
    edits = differences(old, new, with_case)
    by_content = grouped(((old.keys[e.start : e.end], e.new.lower()), e) for e in edits)
    return list(by_content.values())


def with_changes(text: Text, changes: Sequence[Change], spacing: Spacing) -> str:
    return spacing.apply(text, sorted(edit for change in changes for edit in change))


def _needed(problem: Problem, answer: Made, changes: list[Change], spacing: Spacing) -> Made | None:
    """The draft with as few of the changes as make it as good as the answer, if any do."""
    draft = answer.parent
    old = split(draft.text)

    def attempt(chosen: list[Change]) -> Made | None:
        text = with_changes(old, chosen, spacing)
        (score,) = problem.judge([draft.row], [text])
        is_as_good = score.reaches(problem.target) or not answer.score.beats(score)
        return replace(answer, text=text, score=score, source=FIX) if is_as_good else None

    smallest_first = sorted(changes, key=_size)
    # Mostly one change is the fix. Leaving changes out one by one would miss that where two others
    # need each other, as an opening and a closing bracket do.
    for change in smallest_first:
        if fix := attempt([change]):
            return fix
    kept = smallest_first
    if not (fix := attempt(kept)):
        return None
    for change in reversed(smallest_first):
        fewer = [other for other in kept if other is not change]
        if fewer and (smaller := attempt(fewer)):
            kept = fewer
            fix = smaller
    return fix


def _size(change: Change) -> int:
    return sum(edit.end - edit.start + len(split(edit.new)) for edit in change)
