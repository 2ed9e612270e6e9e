"""Trims: a text that falls short, without a word or two, in case those were the fault."""

import random
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import regex

from sc_core.base.digests import derive_seed
from sc_core.base.grouping import grouped
from sc_core.pairs.base import Draft, Made
from sc_core.pairs.near_texts import score_edits
from sc_core.problems.base import Problem
from sc_core.problems.survey import fails
from sc_core.repair.guards import assess
from sc_core.text.edits import match_case

#: In words. A longer cut takes meaning with it.
LONGEST_TRIM = 2
_MARKS_AROUND = regex.compile(r"(\W*)(.*?)(\W*)", regex.DOTALL)


class Span(NamedTuple):
    """Of the words between spaces."""

    start: int
    end: int


def trimmed_texts(
    problem: Problem, drafts: Sequence[Draft], seed: int, dropped: Counter[str]
) -> list[Made]:
    """The best trim of each text that falls short, if it gains value and the guards allow it."""
    guards = problem.settings.inference.guards
    spans: dict[tuple[Draft, str], Span] = {}
    for draft in drafts:
        if problem.settings.loop.trims and fails(draft.score, problem.target):
            rng = random.Random(derive_seed(seed, draft.text))
            for span in _spans(draft.text, rng)[: problem.settings.loop.trims]:
                spans.setdefault((draft, _trimmed(draft.text, span, keeps_marks=guards)), span)
    gains = _gains(problem, list(spans))
    best = [_highest(own) for own in grouped((trim.parent, trim) for trim in gains).values()]
    dropped["dropped_trims_no_better"] += len(spans) - len(best)
    if not guards:
        return best
    read = [_reading_best(problem, trim, spans[trim.parent, trim.text], dropped) for trim in best]
    return [trim for trim in read if trim]


def _spans(text: str, rng: random.Random) -> list[Span]:
    """The shortest first, and otherwise in random order."""
    words = text.split(" ")
    spans = []
    for width in range(1, min(LONGEST_TRIM, len(words) // 2) + 1):
        starts = [start for start in range(len(words) - width + 1) if words[start]]
        rng.shuffle(starts)
        spans += [Span(start, start + width) for start in starts]
    return spans


def _trimmed(text: str, span: Span, keeps_marks: bool, stand_in: str = "") -> str:
    words = text.split(" ")
    before = words[: span.start]
    after = words[span.end :]
    parts = _MARKS_AROUND.fullmatch(" ".join(words[span.start : span.end]))
    # Without its full stop, a broken sentence would read to the guards as one that has yet to end.
    if keeps_marks and parts:
        opening, old, closing = parts.groups()
        if stand_in or (opening and closing):
            before.append(opening + match_case(stand_in, old) + closing)
        else:
            if before:
                before[-1] += closing
            if after:
                after[0] = opening + after[0]
    return " ".join(before + after)


def _gains(problem: Problem, trims: Sequence[tuple[Draft, str]]) -> list[Made]:
    scored = score_edits(problem, trims, "trim")
    return [trim for trim in scored if trim.score.beats(trim.parent.score)]


def _highest(trims: list[Made]) -> Made:
    """Of equals the first, which is the shortest cut."""
    return max(trims, key=lambda trim: (trim.score.fits, trim.score.value))


def _reading_best(problem: Problem, trim: Made, span: Span, dropped: Counter[str]) -> Made | None:
    """The trim or, where that leaves a gap, the text with one of the problem's stand-ins there."""
    draft = trim.parent
    swaps = [
        (draft, _trimmed(draft.text, span, keeps_marks=True, stand_in=word))
        for word in problem.stand_ins
    ]
    options = [trim]
    for swap in _gains(problem, swaps):
        if swap.score.reaches(problem.target) or not trim.score.reaches(problem.target):
            options.append(swap)
    dropped["dropped_trims_no_better"] += len(swaps)
    texts = [option.text for option in options]
    assessments = assess(problem, draft.prompt, draft.text, draft.score.feedback, texts)
    best, assessment = min(zip(options, assessments, strict=True), key=lambda both: both[1].rank)
    if assessment.objection:
        dropped[f"dropped_by_guard_{assessment.objection}"] += 1
        return None
    return best
