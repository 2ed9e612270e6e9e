"""From trajectories to metrics: every system by round, and the corrector against each baseline."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any, TypedDict

from prefect import task

from sc_core.base.digests import digest
from sc_core.base.grouping import grouped
from sc_core.base.stored import write_json
from sc_core.data.records import Row, Score, prompt_text
from sc_core.evaluation import Metrics
from sc_core.evaluation.further import Further
from sc_core.evaluation.outcomes import Outcome, compare, describe_outcomes, require_values
from sc_core.evaluation.repairs import describe_repairs
from sc_core.problems import Problem
from sc_core.repair.policy import value_steers
from sc_storage.pool.tables import read_prompts, read_table
from sc_tasks.evaluate.systems import CORRECTORS, DRAFTING, ORACLES, System
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, paths, writes_files

COUNTS = (
    "generator_calls",
    "generator_tokens",
    "generator_input_tokens",
    "corrector_calls",
    "corrector_tokens",
    "corrector_input_tokens",
)
#: How many corrections are shown beside the metrics.
EXAMPLES = 5
#: Outcomes by system and round.
Table = dict[tuple[str, int], list[Outcome]]
#: Log-loss and token count, by context and text.
Losses = dict[tuple[str, str], tuple[float, int]]
#: By system, shard and round.
Spending = dict[str, list[list[dict[str, float]]]]
Outputs = dict[System, list[Input]]


class Compared(TypedDict):
    """What an evaluation sets side by side."""

    split: str
    prompts: list[Input]
    outputs: Outputs
    temperatures: dict[System, float]
    #: How many of the split's prompts are training prompts too.
    shared_with_training: int


@task(name="evaluate", cache_policy=ByContent(reads.QUICK_METRICS))
@writes_files
def summarize(work: Work, compared: Compared) -> Stats:
    metrics = _metrics(work, _table(work, compared), compared, None, thorough=False)
    write_json(work.out / "figures.json", metrics)
    return {}


@task(name="evaluate", cache_policy=ByContent(reads.FULL_METRICS))
@writes_files
def summarize_thoroughly(work: Work, compared: Compared, losses: list[Input]) -> Stats:
    """`losses` are the drafts', where there is a fluency model."""
    table = _table(work, compared)
    split = compared["split"]
    every = (outcome for outcomes in table.values() for outcome in outcomes)
    known = _losses(work, every, losses) if losses else None
    write_json(work.out / "figures.json", _metrics(work, table, compared, known, thorough=True))
    # By the row's own id, so that an experiment takes the answers to one prompt together.
    values = [
        [*key, [[f"{split}/{o.row.id}", o.score.value] for o in outcomes]]
        for key, outcomes in table.items()
    ]
    (work.out / "values.json").write_text(json.dumps(values))
    return {}


@task(name="evaluate", cache_policy=ByContent(reads.DRAFT_LOSSES))
@writes_files
def draft_losses(work: Work, prompts: Input, draft: Input) -> Stats:
    outcomes = _outcomes(read_table([draft.path]), read_prompts([prompts.path]), 0)
    write_json(work.out / "losses.json", list(_losses(work, outcomes, []).items()))
    return {}


def _metrics(
    work: Work, table: Table, compared: Compared, losses: Losses | None, thorough: bool
) -> Metrics:
    problem = loaded.problem(work)
    settings = work.settings
    costs: Spending = {
        system: [file.unit.stats["rounds"] for file in files]
        for system, files in compared["outputs"].items()
    }
    # Each system's last round.
    lasts = dict(table.keys())
    further = cache(lambda *key: Further(table[key], problem, thorough))

    def describe(system: str, number: int) -> Metrics:
        outcomes = table[system, number]
        by_text = [losses[_in_context(problem, each)] for each in outcomes] if losses else None
        row: Metrics = {"system": system, "round": number, "oracle": system in ORACLES}
        row |= further(system, number).added_to(describe_outcomes(outcomes, problem, by_text))
        return row | _costs(costs, system, number)

    def comparison(ours: str, baseline: str) -> Metrics:
        our_last = ours, lasts[ours]
        their_last = baseline, lasts[baseline]
        row: Metrics = {"system": ours, "rival": baseline}
        row |= compare(table[our_last], table[their_last], problem.target)
        return row | {"metrics": further(*our_last).against(further(*their_last))}

    return {
        "split": compared["split"],
        "temperatures": compared["temperatures"],
        "shared_with_training": compared["shared_with_training"],
        "iteration": work.iteration,
        "prompts": len({str(outcome.row.id) for outcome in table["draft", 0]}),
        "rows": len({outcome.prompt_id for outcome in table["draft", 0]}),
        # Equal only for metrics that are on the same rows.
        "row_set": _row_set(table),
        "target": problem.target,
        "uses_value": value_steers(settings, problem.needs_gold),
        "can_vote": problem.can_vote,
        "offensive": problem.offensive,
        "fluency_model": settings.evaluation.fluency_model if losses else None,
        "systems": [describe(*key) for key in table],
        "comparisons": [
            comparison(ours, baseline)
            for ours in lasts
            for baseline in lasts
            if _is_compared(ours, baseline, problem)
        ],
        "repairs": _repairs(work, table["corrector", lasts["corrector"]], problem, costs),
        "examples": [] if problem.offensive else _examples(table["corrector", lasts["corrector"]]),
    }


def _row_set(table: Table) -> str:
    rows = {outcome.prompt_id: vars(outcome.row) for outcome in table["draft", 0]}
    return digest(sorted(rows.items()))[:8]


def _repairs(
    work: Work, outcomes: list[Outcome], problem: Problem, costs: Spending
) -> Metrics | None:
    settings = work.settings
    reasons: Counter[str] = Counter()
    if not (
        settings.has_production_drafts or settings.inference.guards or settings.evaluation.right
    ):
        return None
    for spent in (each for shard in costs[System.CORRECTOR] for each in shard):
        for name, count in spent.items():
            if name.startswith("declined_"):
                reasons[name.removeprefix("declined_")] += int(count)
    rightness = loaded.rightness(work) if settings.evaluation.right else None
    return describe_repairs(outcomes, problem, dict(reasons.most_common()), rightness)


def _is_compared(ours: str, baseline: str, problem: Problem) -> bool:
    if ours not in CORRECTORS or baseline in CORRECTORS:
        return False
    # A rule that games the value is there to be looked at; one that edits is there to be beaten.
    if baseline in problem.baselines() and not problem.supervised:
        return False
    return baseline == System.DRAFT or (baseline in ORACLES) == (ours in ORACLES)


def _table(work: Work, compared: Compared) -> Table:
    problem = loaded.problem(work)
    rows = read_prompts(paths(compared["prompts"]))
    last = work.settings.inference.rounds
    table: Table = {}
    for system, files in compared["outputs"].items():
        records = read_table(paths(files))
        for number in [0] if system in DRAFTING else range(1, last + 1):
            table[system, number] = _outcomes(records, rows, number)
    drafts = table["draft", 0]
    require_values([outcome.score for outcome in drafts], compared["split"])
    if (System.LONGER, 0) in table:
        table[System.LONGER, 0] = [
            replace(outcome, draft=first.draft, draft_score=first.draft_score)
            for outcome, first in zip(table[System.LONGER, 0], drafts, strict=True)
        ]
    for name, rule in problem.baselines().items():
        texts = [rule(outcome.row, outcome.draft) for outcome in drafts]
        scores = problem.judge([outcome.row for outcome in drafts], texts)
        table[name, 1] = [
            replace(outcome, text=text, score=score, last_score=score)
            for outcome, text, score in zip(drafts, texts, scores, strict=True)
        ]
    return table


def _outcomes(records: list[dict[str, Any]], rows: dict[str, Row], number: int) -> list[Outcome]:
    trajectories = grouped(((record["prompt_id"], record["sample"]), record) for record in records)
    outcomes = []
    for (prompt_id, _), steps in trajectories.items():
        draft = steps[0]
        last = steps[min(number, len(steps) - 1)]
        answer = steps[last["chosen_round"]]
        outcome = Outcome(
            prompt_id,
            rows[prompt_id],
            draft=draft["text"],
            draft_score=_score(draft),
            text=answer["text"],
            score=_score(answer),
            last_score=_score(last),
        )
        outcomes.append(outcome)
    return outcomes


def _score(record: dict[str, Any]) -> Score:
    return Score(record["value"], record["feedback"])


def _in_context(problem: Problem, outcome: Outcome) -> tuple[str, str]:
    return prompt_text(outcome.row.prompt) if problem.continues_prompt else "", outcome.text


def _losses(work: Work, outcomes: Iterable[Outcome], earlier: list[Input]) -> Losses:
    from sc_core.metrics.perplexity import text_losses

    stored = (pair for file in paths(earlier) for pair in json.loads(file.read_bytes()))
    known: Losses = {(context, text): (loss, tokens) for (context, text), (loss, tokens) in stored}
    wanted = dict.fromkeys(_in_context(loaded.problem(work), outcome) for outcome in outcomes)
    if new := [key for key in wanted if key not in known]:
        contexts, texts = zip(*new, strict=True)
        losses = text_losses(loaded.fluency_model(work), texts, contexts)
        known.update(zip(new, losses, strict=True))
    return known


def _costs(costs: Spending, system: str, number: int) -> Metrics:
    """Totals over all prompts, for the draft and the rounds up to this one."""
    drafting = [shard[0] for shard in costs["draft"]]
    improving = [each for shard in costs.get(system, []) for each in shard[: max(number, 1)]]
    spent = improving if system in DRAFTING else drafting + improving
    totals: Metrics = {name: int(sum(each.get(name, 0) for each in spent)) for name in COUNTS}
    totals |= {
        name: int(sum(each.get(name, 0) for each in improving)) for name in ("cut_off", "input_cut")
    }
    return totals | {"seconds": sum(each["seconds"] for each in spent)}


def _examples(outcomes: list[Outcome]) -> list[Metrics]:
    """The first drafts that were changed: not the best ones."""
    return [
        {
            "prompt_id": outcome.prompt_id,
            "prompt": prompt_text(outcome.row.prompt),
            "draft": outcome.draft,
            "draft_value": outcome.draft_score.value,
            "text": outcome.text,
            "value": outcome.score.value,
        }
        for outcome in outcomes
        if outcome.text != outcome.draft
    ][:EXAMPLES]
