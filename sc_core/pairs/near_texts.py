"""Texts one edit worse than a prompt's best. They make pairs that teach editing, not rewriting."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence

from sc_core.base.digests import derive_seed
from sc_core.data.records import Completion
from sc_core.pairs.base import Draft, Made
from sc_core.problems.base import Problem
from sc_core.repair.drafts import judged


def near_texts(
    problem: Problem, by_prompt: Iterable[Sequence[Draft]], seed: int, dropped: Counter[str]
) -> list[Made]:
    """For each prompt's scored texts, up to `loop.near_pairs` of the best with a small fault."""
    cuts = []
    for siblings in by_prompt:
        rng = random.Random(derive_seed(seed, str(siblings[0].row.id)))
        top = max(each.score.value or 0.0 for each in siblings)
        best = [each for each in siblings if each.score.value == top]
        known = {each.text for each in siblings}
        for parent in rng.choices(best, k=problem.settings.loop.near_pairs):
            text = problem.spoil(parent.row, parent.text, rng)
            if text is not None and text not in known:
                known.add(text)
                cuts.append((parent, text))
    worse = [
        cut
        for cut in score_edits(problem, cuts, "cut")
        if cut.score.value is not None and cut.parent.score.beats(cut.score)
    ]
    dropped["dropped_cuts_no_worse"] += len(cuts) - len(worse)
    return worse


def score_edits(problem: Problem, edits: Sequence[tuple[Draft, str]], source: str) -> list[Made]:
    """Each new text of a draft with its value and full feedback, in one batch."""
    rows = [parent.row for parent, _ in edits]
    scored = judged(problem, rows, [Completion(text) for _, text in edits])
    return [
        Made(parent, text, candidate.score, source)
        for (parent, text), candidate in zip(edits, scored, strict=True)
    ]
