"""The source: it surveys what real failures are like, and then corrupts each shard's drafts."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sc_core.data.records import Score
from sc_core.pairs.base import Draft, Logs, Made, Source
from sc_core.pairs.corruptions.kinds import Corrupter
from sc_core.pairs.corruptions.learned import Damage, RealFault, offenders, undoing
from sc_core.pairs.corruptions.realism import Real, failure_traits, repair_traits
from sc_core.pairs.corruptions.similar import similar_words
from sc_core.pairs.corruptions.waves import Waves
from sc_core.pairs.offenders import offending_spans, suspect_words
from sc_core.pairs.repairs import borrowed_repair, passing_answers
from sc_core.pairs.retries import cut_down, recorded_answers
from sc_core.problems.survey import fails
from sc_core.text.feedback import Fault, faults
from sc_core.text.tokens import split

#: The `source` of a corrupted text in the pool.
CORRUPTED = "spoiled"
#: More corruptions of one draft would only repeat each other.
MOST_PER_DRAFT = 100
#: So many real failures, fixes and searches for a fix are enough to show what they are like.
MOST_FAILURES = 1000
MOST_FIXES = 500
MOST_SEARCHES = 200


class Corruptions(Source):
    name = "corruptions"
    query = "corruptions"
    makes_texts = True

    def survey(self, logs: Logs) -> dict[str, Any]:
        others = [*(draft.text for draft in logs.failing), *logs.corpus.group_of]
        return {
            "study": asdict(study_failures(logs)),
            "similar": similar_words(logs.corpus, others, logs.problem.settings),
        }

    def texts(self, logs: Logs, surveyed: dict[str, Any], seed: int) -> list[Made]:
        study = Study.from_json(surveyed["study"])
        made, tried = corrupt(logs, study, surveyed["similar"], wanted_per_draft(logs), seed)
        logs.dropped["dropped_corruptions_that_were_harmless_or_too_many"] += tried - len(made)
        return made


@dataclass(frozen=True)
class Study:
    """What was learned from the real failures."""

    traits: Real
    faults: list[RealFault]
    offenders: list[Damage]

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Study":
        return cls(
            traits=Real(*stored["traits"]),
            faults=[[Damage(*damage) for damage in fault] for fault in stored["faults"]],
            offenders=[Damage(*damage) for damage in stored["offenders"]],
        )


def wanted_per_draft(logs: Logs) -> float:
    return min(logs.problem.settings.loop.spoiled / logs.passing_in_run, MOST_PER_DRAFT)


def study_failures(logs: Logs) -> Study:
    corpus = logs.corpus
    failing = logs.failing[:MOST_FAILURES]
    fixes = _real_fixes(logs)
    suspects = frozenset(suspect_words(logs))
    traits = Real(
        [failure_traits(corpus, d.prompt, d.text, d.score.feedback) for d in failing],
        [repair_traits(fix.parent.text, fix.parent.score.feedback, fix.text) for fix in fixes],
    )
    found = [each for d in failing for each in offenders(d, offending_spans(d, suspects))]
    undone = [undoing(fix, corpus) for fix in fixes]
    return Study(traits, [fault for fault in undone if fault], found)


def _real_fixes(logs: Logs) -> list[Made]:
    """Fixes whose edits a person or the user's model made. Guesses would teach their own faults."""
    fixes: list[Made] = []
    unanswered = []
    for draft in logs.failing:
        rewrites = logs.better_texts(draft, logs.rewrites.get(draft, ()), "verdict")
        answers = rewrites or recorded_answers(logs, draft)
        if not answers:
            unanswered.append(draft)
        elif len(fixes) < MOST_FIXES:
            best = max(answers, key=lambda answer: answer.score.value or 0)
            fixes.append(cut_down(logs.problem, best, logs.corpus.spacing))
    by_prompt = passing_answers(logs)
    borrowed = (borrowed_repair(logs, draft, by_prompt) for draft in unanswered[:MOST_SEARCHES])
    return [*fixes, *filter(None, borrowed)]


def corrupt(
    logs: Logs, study: Study, similar: Mapping[str, Sequence[str]], per_draft: float, seed: int
) -> tuple[list[Made], int]:
    """Corrupted texts whose value fell, and how many were tried."""
    distinct_passing = len({(draft.prompt, draft.text) for draft in logs.passing})
    if not distinct_passing:
        return [], 0
    problem = logs.problem
    parents = _corruptible(logs)
    rng = random.Random(seed)
    corrupters = [
        Corrupter(logs.corpus, similar, d.prompt, split(d.text), rng, study.faults, study.offenders)
        for d in parents
    ]

    def judge(numbers: list[int], texts: list[str]) -> list[Score]:
        drafts = [parents[number] for number in numbers]
        scores = problem.judge([draft.row for draft in drafts], texts)
        return [
            score if _has_new_fault(draft.score, score, problem.target) else Score()
            for draft, score in zip(drafts, scores, strict=True)
        ]

    wanted = max(round(per_draft * distinct_passing), 1)
    waves = Waves(corrupters, judge, logs.faults, study.traits, wanted, rng)
    made = [Made(parents[each.draft], each.text, each.score, CORRUPTED) for each in waves.run()]
    return made, waves.tried


def _corruptible(logs: Logs) -> list[Draft]:
    """The passing drafts, and those with partial credit: some rules no draft meets in full."""
    lowest = Score(min(d.score.value for d in logs.drafts if d.score.value is not None))
    distinct = {
        (draft.prompt, draft.text): draft
        for draft in logs.drafts
        if draft.score.reaches(logs.problem.target) or draft.score.beats(lowest)
    }
    return list(distinct.values())


def _has_new_fault(old: Score, new: Score, target: float | None) -> bool:
    """The corrector fixes the first fault that is named, so that must be the new one."""
    if not (fails(new, target) and old.beats(new)):
        return False
    if old.reaches(target):
        return True
    known = {_identity(fault) for fault in faults(old.feedback)}
    named = faults(new.feedback)
    return bool(named) and _identity(named[0]) not in known


def _identity(fault: Fault) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return fault.wording, fault.subjects[:1]
