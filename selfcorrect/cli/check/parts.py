"""Trying each part of a run on the rows."""

from collections.abc import Iterator

from sc_core.correctors import build_corrector
from sc_core.pairs.sources import text_makers
from sc_core.problems import Problem
from sc_core.provenance.bundle import with_feedback_decided
from selfcorrect.cli.check.correctors import check_limits, try_corrector
from selfcorrect.cli.check.drafts import given_pairs, require_some_pair, try_drafts
from selfcorrect.cli.check.estimates import Measured, estimates
from selfcorrect.cli.check.logs import try_logs
from selfcorrect.cli.check.rows import Splits, check_rightness, describe_splits


def try_parts(splits: Splits, problem: Problem, count: int) -> Iterator[str]:
    settings, measured = problem.settings, Measured()
    yield from describe_splits(splits, problem)
    yield from check_rightness(splits, problem)

    training, decided = splits["train"], with_feedback_decided(settings, problem.needs_gold)
    if text_makers(settings) and all(row.draft is not None for row in training):
        yield from try_logs(splits, problem, decided, count, measured)
        return
    require_some_pair(training, problem)
    examples = yield from try_drafts(training[:count], problem, measured)
    corrector = build_corrector(decided)
    known = given_pairs(training, problem)
    yield from check_limits(corrector, known)
    # With no generator, the targets that training will see are all known now.
    is_whole = all(row.draft is not None for row in training)
    yield try_corrector(corrector, examples, known if is_whole else [], measured)
    yield from estimates(settings, training, splits["validation"], splits["test"], measured)
