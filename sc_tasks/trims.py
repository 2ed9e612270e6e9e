"""Trims: a text that falls short, without a word or two, in case those were the fault."""

import random
from collections import Counter
from collections.abc import Callable, Iterable
from functools import reduce

import regex

from sc_core.base.grouping import grouped
from sc_core.data.records import Row, prompt_text
from sc_core.problems.base import Problem
from sc_core.repair.guards import assess
from sc_core.text.edits import match_case
from sc_storage.pool.records import Hypothesis

LONGEST_TRIM = 2
_MARKS = regex.compile(r"(\W*)(.*?)(\W*)", regex.DOTALL)
#: The first word, and how many.
Span = tuple[int, int]


class Trimmer:
    def __init__(
        self,
        problem: Problem,
        rows: dict[str, Row],
        score_new: Callable[[Iterable[Hypothesis]], list[Hypothesis]],
    ) -> None:
        self.problem, self.rows, self.score_new = problem, rows, score_new
        self.guards = problem.settings.inference.guards
        self.tried: list[Hypothesis] = []
        self.dropped = Counter[str]()

    def best(self, parents: list[Hypothesis], seed: Callable[[str], int]) -> list[Hypothesis]:
        """Each text's best trim, if it gains value and the guards allow it."""
        short = {
            each.id: each
            for each in parents
            if self.problem.settings.loop.trims
            and each.score.value is not None
            and not each.score.reaches(self.problem.target)
        }
        places = [(p, span) for p in short.values() for span in self._spans(p.text, seed(p.id))]
        trims = [self._trimmed(*place) for place in places]
        gains = self._gains(short, trims)
        best = [reduce(lambda a, b: b if b.score.beats(a.score) else a, own) for own in gains]
        if self.guards:
            place_of = {(t.parent_id, t.id): place for t, place in zip(trims, places, strict=True)}
            read = (self._reading_best(trim, *place_of[trim.parent_id, trim.id]) for trim in best)
            best = list(filter(None, read))
        self.dropped["dropped_trims_no_better"] = len(self.tried) - len(best) - self.dropped.total()
        return best

    def _spans(self, text: str, seed: int) -> list[Span]:
        rng, words = random.Random(seed), text.split(" ")
        return [
            (start, width)
            for width in range(1, min(LONGEST_TRIM, len(words) // 2) + 1)
            for start in rng.sample(range(len(words) - width + 1), len(words) - width + 1)
            if words[start]
        ][: self.problem.settings.loop.trims]

    def _gains(
        self, parents: dict[str, Hypothesis], trims: Iterable[Hypothesis]
    ) -> list[list[Hypothesis]]:
        """By parent, the trims that beat it."""
        self.tried += (scored := self.score_new(trims))
        gains = (t for t in scored if t.score.beats(parents[t.parent_id or ""].score))
        return list(grouped((trim.parent_id, trim) for trim in gains).values())

    def _reading_best(self, trim: Hypothesis, parent: Hypothesis, span: Span) -> Hypothesis | None:
        """The trim or, where that leaves a gap, the text with a stand-in there."""
        swaps = (self._trimmed(parent, span, word) for word in self.problem.stand_ins)
        target, rivals = self.problem.target, [trim]
        for own in self._gains({parent.id: parent}, swaps):
            rivals += [t for t in own if t.score.reaches(target) or not trim.score.reaches(target)]
        prompt, texts = prompt_text(self.rows[parent.prompt_id].prompt), [t.text for t in rivals]
        found = assess(self.problem, prompt, parent.text, parent.score.feedback, texts)
        best, assessed = min(zip(rivals, found, strict=True), key=lambda both: both[1].rank)
        if assessed.objection:
            self.dropped[f"dropped_by_guard_{assessed.objection}"] += 1
        return None if assessed.objection else best

    def _trimmed(self, parent: Hypothesis, span: Span, new: str = "") -> Hypothesis:
        words, (start, width) = parent.text.split(" "), span
        before, after = words[:start], words[start + width :]
        # Without its full stop, a broken sentence would read as one that has yet to end.
        if self.guards and (parts := _MARKS.fullmatch(" ".join(words[start : start + width]))):
            opening, old, closing = parts.groups()
            if new or (opening and closing):
                before.append(opening + match_case(new, old) + closing)
            else:
                before[-1:] = [word + closing for word in before[-1:]]
                after[:1] = [opening + word for word in after[:1]]
        return parent.child(" ".join(before + after), "trim")
