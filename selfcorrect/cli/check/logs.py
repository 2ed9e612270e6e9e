"""`check` on logs: how the drafts fail, and whether pairs can be made of them."""

import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from sc_core.base.errors import SelfcorrectError
from sc_core.correctors import Corrector, build_corrector
from sc_core.data.records import Example, Row
from sc_core.evaluation.outcomes import require_values
from sc_core.evaluation.warnings import gaming, too_few_to_learn, too_few_to_measure
from sc_core.pairs.base import Draft, Logs, Made
from sc_core.pairs.corruptions.source import (
    Corruptions,
    corrupt,
    study_failures,
    wanted_per_draft,
)
from sc_core.pairs.corruptions.waves import WAVES
from sc_core.pairs.sources import text_makers
from sc_core.problems import Problem
from sc_core.problems.survey import NO_PAIR_FROM_LOGS, Survey, fails, require_passing, score_drafts
from sc_core.repair.candidates import Candidate, Trajectory
from sc_core.repair.fluency import warm_up
from sc_core.repair.loop import repair
from sc_core.repair.policy import CORRECT, Policy
from sc_core.repair.tools import Tools
from sc_core.settings.sections import Settings
from selfcorrect.cli.check.correctors import check_limits, shortened, try_corrector
from selfcorrect.cli.check.drafts import given_pairs
from selfcorrect.cli.check.estimates import Measured, judge_requests, retry_requests, time_to_train
from selfcorrect.cli.check.rows import Splits

KINDS_SHOWN = 8
#: For each of `--rows`, so many passing and so many failing drafts are tried.
DRAFTS_PER_ROW = 4
CORRUPTED_PER_DRAFT = 2


def try_logs(
    splits: Splits, problem: Problem, settings: Settings, count: int, measured: Measured
) -> Iterator[str]:
    """`settings` are the corrector's. Every training row has a draft."""
    target, loop = problem.target, settings.loop
    logged = {name: _scored(rows, problem) for name, rows in splits.items()}
    failing = {
        name: [d for d in drafts if fails(d.score, target)] for name, drafts in logged.items()
    }
    drafts = logged["train"]
    require_passing([draft.score for draft in drafts], target)
    if logged["validation"]:
        require_values([draft.score for draft in logged["validation"]], "validation")
    logs = Logs.of(problem, drafts)
    survey = logs.faults
    yield from _describe_failures(survey, failing["train"], problem)
    for name in filter(logged.get, ("validation", "test")):
        yield from _describe_held_out(name, len(failing[name]), len(logged[name]), settings)

    passing = logs.passing
    per_draft = wanted_per_draft(logs)
    maker = PairMaker(logs)
    rng = random.Random(loop.seed)
    some = [rng.sample(d, min(len(d), count * DRAFTS_PER_ROW)) for d in (passing, failing["train"])]
    pairs = maker.pairs([*some[0], *some[1]], CORRUPTED_PER_DRAFT)
    # Only what `train` would try can show that there is no pair.
    for first in range(0, len(drafts), loop.shard_size):
        pairs = pairs or maker.pairs(drafts[first : first + loop.shard_size], per_draft)
    if not (pairs := pairs or _outside_pairs(failing["train"], problem)):
        raise SelfcorrectError(NO_PAIR_FROM_LOGS)
    yield from maker.describe()

    corrector = build_corrector(settings)
    yield from check_limits(corrector, [shortened(draft.row, draft.text) for draft in drafts])
    rng.shuffle(pairs)
    known = [shortened(draft.row, draft.text) for draft in passing]
    yield try_corrector(corrector, pairs, known, measured)
    seconds, checks = _try_repairing(some[1][:count], corrector, problem)

    corruptions = WAVES * per_draft * len(logs.corpus.entries)
    explored = (loop.explore != "none") * (loop.iterations - 1) * min(loop.repairs, survey.failing)
    corrected = explored + loop.iterations * len(failing["validation"])
    yield time_to_train(
        {
            "making pairs": corruptions * maker.corrupting.seconds_each
            + survey.failing * maker.repairing.seconds_each,
            "learning": loop.iterations * loop.steps * loop.batch_size * measured.learn,
            "correcting": corrected * seconds,
        }
    )
    yield retry_requests(settings, len(failing["validation"]), len(failing.get("test", ())))
    if settings.corrector.base_url:
        most = (corrected + loop.iterations * survey.failing) * settings.inference.rounds
        yield (
            f"API requests to the corrector's server: at most about {most:,}. They count towards "
            "generator.max_requests."
        )
    yield from judge_requests(settings, len(drafts) + corruptions + corrected * checks)


class PairMaker:
    """Makes texts from a few drafts as `train` does from all, and keeps count."""

    def __init__(self, logs: Logs) -> None:
        self.logs = logs
        self.study = study_failures(logs)
        self.other_sources = [
            (source, source.survey(logs))
            for source in text_makers(logs.problem.settings)
            if not isinstance(source, Corruptions)
        ]
        self.made: list[Made] = []
        self.corrupting = Effort()
        self.repairing = Effort()

    def pairs(self, drafts: list[Draft], per_draft: float) -> list[Example]:
        logs = replace(self.logs, drafts=drafts)
        began = time.perf_counter()
        # Words of like meaning would take a pass of the encoder, and are one way among many.
        new, tried = corrupt(logs, self.study, {}, per_draft, seed=0)
        self.corrupting.add(tried, began)

        began = time.perf_counter()
        for source, surveyed in self.other_sources:
            new += source.texts(logs, surveyed, seed=0)
        self.repairing.add(len(logs.failing), began)
        self.made += new
        return [_example(made) for made in new]

    def describe(self) -> Iterator[str]:
        corrupted = sum(made.parent.score.beats(made.score) for made in self.made)
        repaired = len({made.parent for made in self.made if made.score.beats(made.parent.score)})
        yield (
            f"Pairs can be made. In a trial, {self.corrupting.tried} edits of passing drafts gave "
            f"{corrupted} pairs, and {repaired} of {self.repairing.tried} failing drafts got a "
            "better text."
        )
        if not corrupted:
            yield (
                "Warning: no edit of a passing draft lowered its value, so there will be few "
                "pairs. Make sure that the value reads the whole text."
            )


@dataclass
class Effort:
    tried: int = 0
    seconds: float = 0.0

    def add(self, tried: int, began: float) -> None:
        self.tried += tried
        self.seconds += time.perf_counter() - began

    @property
    def seconds_each(self) -> float:
        return self.seconds / max(self.tried, 1)


def _example(made: Made) -> Example:
    draft = made.parent
    if made.score.beats(draft.score):
        return Example(draft.prompt, draft.text, draft.score.feedback, made.text)
    return Example(draft.prompt, made.text, made.score.feedback, draft.text)


def _scored(rows: list[Row], problem: Problem) -> list[Draft]:
    rows = [row for row in rows if row.draft is not None]
    scores = score_drafts(rows, problem)
    return [Draft(row, row.draft or "", score) for row, score in zip(rows, scores, strict=True)]


def _describe_failures(survey: Survey, failing: list[Draft], problem: Problem) -> Iterator[str]:
    total = survey.passing + survey.failing + survey.unscored
    yield (
        f"Training drafts: {survey.failing} of {total} fail ({survey.failing / total:.1%}); "
        f"{survey.unscored} unscored."
    )
    for kind, count in list(survey.counts.items())[:KINDS_SHOWN]:
        first = next(draft for draft in failing if kind in survey.kinds.of(draft.score.feedback))
        said = " ".join((first.score.feedback or "no feedback").split())
        yield f"  {count} x {kind or 'other'}, as in row {first.row.id}: {said[:100]}"
    if (more := len(survey.counts) - KINDS_SHOWN) > 0:
        yield f"  and {more} rarer kinds of fault"
    if not failing:
        yield (
            "Warning: no training draft fails, so nothing shows which faults to learn. Make sure "
            "that the value reads the right columns, and that problem.target is high enough."
        )
    elif not any(draft.score.feedback for draft in failing):
        yield (
            "Warning: the value gives no feedback, so the corrector must guess what is wrong. "
            'Return (value, "what is wrong").'
        )
    few = too_few_to_learn(len(failing)) if failing else ()
    gamed = gaming([(draft.row, draft.text, draft.score) for draft in failing], problem)
    yield from (f"Warning: {said}" for said in (*few, *gamed))
    if problem.needs_gold:
        yield (
            "Warning: the value reads a gold answer, so it will not steer inference: no edit is "
            "checked, and a passing draft may be changed. If it reads none, set "
            "problem.needs_gold = false."
        )


def _describe_held_out(name: str, failing: int, total: int, settings: Settings) -> Iterator[str]:
    yield f"{name.capitalize()} drafts: {failing} of {total} fail."
    own_file = getattr(settings.problem, name)
    yield from (f"Warning: {said}" for said in too_few_to_measure(failing, name, own_file))


def _outside_pairs(failing: list[Draft], problem: Problem) -> list[Example]:
    """The pairs that `loop.examples` gives."""
    if not problem.settings.loop.examples:
        return []
    return [
        replace(pair, feedback=draft.score.feedback)
        for draft in failing
        for pair in given_pairs([draft.row], problem)
        if problem.judge([draft.row], [pair.better])[0].beats(draft.score)
    ]


def _try_repairing(
    failing: list[Draft], corrector: Corrector, problem: Problem
) -> tuple[float, float]:
    """The seconds and the checks that a failing draft takes, with the corrector untrained."""
    warm_up(problem.settings)
    if not failing:
        return 0.0, 0.0
    live = [
        Trajectory.begin(draft.row, Candidate(draft.text, score=draft.score), 0)
        for draft in failing
    ]
    began = time.perf_counter()
    rounds = repair(live, Policy([CORRECT], Tools(problem, corrector)))
    checks = sum(costs["checks"] or costs["corrector_calls"] for costs in rounds)
    return (time.perf_counter() - began) / len(live), checks / len(live)
