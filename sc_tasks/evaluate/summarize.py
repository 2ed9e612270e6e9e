"""From trajectories to figures: every system by round, and the corrector against each rival."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any

from sc_core.base.digests import digest
from sc_core.base.grouping import grouped
from sc_core.base.stored import write_json
from sc_core.data.records import Row, Score, prompt_text
from sc_core.evaluation.figures import Outcome, compare, describe_outcomes, require_values
from sc_core.evaluation.further import Further
from sc_core.evaluation.repairs import describe_repairs
from sc_core.problems import Problem
from sc_core.repair.policy import value_steers
from sc_storage.pool.tables import read_prompts, read_table
from sc_tasks.evaluate.systems import CORRECTORS, DRAFTING, ORACLES, System
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.stage import Input, Stats, Work, paths, stage_task

Figures = dict[str, Any]
COUNTS = [
    f"{m}_{c}" for m in ("generator", "corrector") for c in ("calls", "tokens", "input_tokens")
]
EXAMPLES = 5
#: Outcomes by system and round.
Table = dict[tuple[str, int], list[Outcome]]
#: Log-loss and token count, by context and text.
Losses = dict[tuple[str, str], tuple[float, int]]
#: By system, shard and round.
Spending = dict[str, list[list[dict[str, float]]]]
Outputs = dict[System, list[Input]]


@stage_task("evaluate", id="sc_tasks.summarize:summarize", reads=reads.QUICK_FIGURES, version=3)
def summarize(
    work: Work,
    prompts: list[Input],
    outputs: Outputs,
    split: str,
    systems: list[System],
    temperatures: dict[System, float],
    shared_with_training: int,
) -> Stats:
    table = _table(work, prompts, outputs, split, systems)
    about = {
        "split": split,
        "temperatures": temperatures,
        "shared_with_training": shared_with_training,
    }
    write_json(
        work.out / "figures.json", about | _figures(work, table, outputs, None, thorough=False)
    )
    return {}


@stage_task(
    "evaluate", id="sc_tasks.summarize:summarize_thoroughly", reads=reads.FULL_FIGURES, version=3
)
def summarize_thoroughly(
    work: Work,
    prompts: list[Input],
    outputs: Outputs,
    split: str,
    systems: list[System],
    temperatures: dict[System, float],
    shared_with_training: int,
    losses: list[Input] | None = None,
) -> Stats:
    """`losses` are the drafts', where there is a fluency model."""
    table = _table(work, prompts, outputs, split, systems)
    every = (outcome for outcomes in table.values() for outcome in outcomes)
    known = _losses(work, every, losses) if losses else None
    about = {
        "split": split,
        "temperatures": temperatures,
        "shared_with_training": shared_with_training,
    }
    write_json(
        work.out / "figures.json", about | _figures(work, table, outputs, known, thorough=True)
    )
    # By the row's own id, so that an experiment takes the answers to one prompt together.
    values = [
        [*key, [[f"{split}/{o.row.id}", o.score.value] for o in outcomes]]
        for key, outcomes in table.items()
    ]
    (work.out / "values.json").write_text(json.dumps(values))
    return {}


@stage_task("evaluate", id="sc_tasks.summarize:draft_losses", reads=reads.DRAFT_LOSSES, spread=True)
def draft_losses(work: Work, prompts: Input, draft: Input) -> Stats:
    outcomes = _outcomes(read_table([draft.path]), read_prompts([prompts.path]), 0)
    write_json(work.out / "losses.json", list(_losses(work, outcomes, []).items()))
    return {}


def _figures(
    work: Work, table: Table, outputs: Outputs, losses: Losses | None, thorough: bool
) -> Figures:
    problem, settings = loaded.problem(work), work.settings
    costs: Spending = {
        s: [file.unit.stats["rounds"] for file in files] for s, files in outputs.items()
    }
    lasts = dict(table.keys())
    further = cache(lambda *key: Further(table[key], problem, thorough))

    def describe(system: str, number: int) -> Figures:
        outcomes = table[system, number]
        by_text = losses and [losses[_in_context(problem, outcome)] for outcome in outcomes]
        row = further(system, number).added_to(
            describe_outcomes(outcomes, problem, by_text or None)
        )
        return (
            {"system": system, "round": number, "oracle": system in ORACLES}
            | row
            | _costs(costs, system, number)
        )

    return {
        "iteration": work.iteration,
        "prompts": len({str(outcome.row.id) for outcome in table["draft", 0]}),
        "rows": len({outcome.prompt_id for outcome in table["draft", 0]}),
        # Equal only for figures that are on the same rows.
        "row_set": digest(sorted((o.prompt_id, vars(o.row)) for o in _distinct(table)))[:8],
        "target": problem.target,
        "uses_value": value_steers(settings, problem.needs_gold),
        "can_vote": problem.can_vote,
        "offensive": problem.offensive,
        "fluency_model": settings.evaluation.fluency_model if losses else None,
        "systems": [describe(*key) for key in table],
        "comparisons": [
            {"system": ours, "rival": rival}
            | compare(table[ours, lasts[ours]], table[rival, lasts[rival]], problem.target)
            | {"metrics": further(ours, lasts[ours]).against(further(rival, lasts[rival]))}
            for ours in lasts
            for rival in lasts
            if _is_compared(ours, rival, problem)
        ],
        "repairs": _repairs(work, table["corrector", lasts["corrector"]], problem, costs),
        "examples": [] if problem.offensive else _examples(table["corrector", lasts["corrector"]]),
    }


def _distinct(table: Table) -> Iterable[Outcome]:
    return {outcome.prompt_id: outcome for outcome in table["draft", 0]}.values()


def _repairs(
    work: Work, outcomes: list[Outcome], problem: Problem, costs: Spending
) -> Figures | None:
    settings, reasons = work.settings, Counter[str]()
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


def _is_compared(ours: str, rival: str, problem: Problem) -> bool:
    if ours not in CORRECTORS or rival in CORRECTORS:
        return False
    # A rule that games the value is there to be looked at; one that edits is there to be beaten.
    if rival in problem.rivals() and not problem.supervised:
        return False
    return rival == System.DRAFT or (rival in ORACLES) == (ours in ORACLES)


def _table(
    work: Work, prompts: list[Input], outputs: Outputs, split: str, systems: list[System]
) -> Table:
    problem, rows = loaded.problem(work), read_prompts(paths(prompts))
    last, table = work.settings.inference.rounds, Table()
    for system in systems:
        records = read_table(paths(outputs[system]))
        for number in [0] if system in DRAFTING else range(1, last + 1):
            table[system, number] = _outcomes(records, rows, number)
    drafts = table["draft", 0]
    require_values([outcome.score for outcome in drafts], split)
    if (System.LONGER, 0) in table:
        table[System.LONGER, 0] = [
            replace(outcome, draft=first.draft, draft_score=first.draft_score)
            for outcome, first in zip(table[System.LONGER, 0], drafts, strict=True)
        ]
    for name, rule in problem.rivals().items():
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
        draft, last = steps[0], steps[min(number, len(steps) - 1)]
        answer = steps[last["chosen_round"]]
        before, after, latest = (Score(s["value"], s["feedback"]) for s in (draft, answer, last))
        outcomes.append(
            Outcome(
                prompt_id, rows[prompt_id], draft["text"], before, answer["text"], after, latest
            )
        )
    return outcomes


def _in_context(problem: Problem, outcome: Outcome) -> tuple[str, str]:
    return prompt_text(outcome.row.prompt) if problem.continues_prompt else "", outcome.text


def _losses(work: Work, outcomes: Iterable[Outcome], earlier: list[Input]) -> Losses:
    from sc_core.metrics.perplexity import text_losses

    stored = (pair for file in paths(earlier) for pair in json.loads(file.read_bytes()))
    known: Losses = {(key[0], key[1]): (loss[0], loss[1]) for key, loss in stored}
    wanted = dict.fromkeys(_in_context(loaded.problem(work), outcome) for outcome in outcomes)
    if new := [key for key in wanted if key not in known]:
        contexts, texts = zip(*new, strict=True)
        known.update(
            zip(new, text_losses(loaded.fluency_model(work), texts, contexts), strict=True)
        )
    return known


def _costs(costs: Spending, system: str, number: int) -> Figures:
    """Totals over all prompts, for the draft and the rounds up to this one."""
    drafting = [shard[0] for shard in costs["draft"]]
    improving = [each for shard in costs.get(system, []) for each in shard[: max(number, 1)]]
    spent = improving if system in DRAFTING else drafting + improving
    totals: Figures = {name: int(sum(each.get(name, 0) for each in spent)) for name in COUNTS}
    totals |= {
        name: int(sum(each.get(name, 0) for each in improving)) for name in ("cut_off", "input_cut")
    }
    return totals | {"seconds": sum(each["seconds"] for each in spent)}


def _examples(outcomes: list[Outcome]) -> list[Figures]:
    """The first drafts that were changed: not the best ones."""
    return [
        {"prompt_id": o.prompt_id, "prompt": prompt_text(o.row.prompt), "draft": o.draft}
        | {"draft_value": o.draft_score.value, "text": o.text, "value": o.score.value}
        for o in outcomes
        if o.text != o.draft
    ][:EXAMPLES]
