"""A policy's texts under the metrics that took no part in choosing it."""

from collections.abc import Sequence
from dataclasses import replace

from sc_core.data.records import Score
from sc_core.evaluation import Metrics
from sc_core.evaluation.costs import Measured
from sc_core.evaluation.further import Further
from sc_core.evaluation.outcomes import Outcome, describe_outcomes
from sc_core.evaluation.trials import Policy, Result
from sc_core.problems.base import Problem
from sc_core.problems.survey import fails
from sc_storage.pool.tables import read_prompts, read_table
from sc_tasks.runtime.task import Input, paths


def describe_texts(
    problem: Problem,
    prompts: list[Input],
    drafts: list[Input],
    measured: Measured,
    ours: Policy,
    baseline: Policy,
) -> Metrics:
    """Over all drafts. Every one that falls short must have been tried."""
    rows = read_prompts(paths(prompts))
    unchanged = []
    for draft in read_table(paths(drafts)):
        key = draft["prompt_id"]
        text = draft["text"]
        score = Score(draft["value"])
        unchanged.append(Outcome(key, rows[key], text, score, text, score, score))
    systems = []
    further = {}
    for policy in dict.fromkeys([(), baseline, ours]):
        outcomes = _after(unchanged, measured.results[policy], problem)
        further[policy] = Further(outcomes, problem, thorough=True)
        row = further[policy].added_to(describe_outcomes(outcomes, problem, None))
        systems.append({"policy": policy} | row)
    return {"systems": systems, "leads": further[ours].against(further[baseline])}


def _after(drafts: list[Outcome], results: Sequence[Result], problem: Problem) -> list[Outcome]:
    outcomes = list(drafts)
    short = [place for place, each in enumerate(drafts) if fails(each.score, problem.target)]
    for place, result in zip(short, results, strict=True):
        score = Score(result.value)
        outcomes[place] = replace(drafts[place], text=result.text, score=score, last_score=score)
    return outcomes
