"""Explore: let the corrector try hypotheses that fall short."""

import math
from dataclasses import replace

from sc_core.base.digests import digest
from sc_core.data.records import Completion, Row
from sc_core.pairs.sources import exploration
from sc_core.repair.candidates import Costs, Trajectory
from sc_core.repair.drafts import judged, scored_draft
from sc_core.repair.loop import repair, take_step
from sc_core.repair.policy import CORRECT, EXACT, Policy
from sc_core.repair.steps.rewriting import Exploring
from sc_core.repair.tools import Tools
from sc_storage.pool.database import attach, connect, fetch
from sc_storage.pool.records import Hypothesis, write_hypotheses
from sc_storage.pool.tables import read_prompts
from sc_tasks.initialize import Prompts, fresh_drafts
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.execution import Execution
from sc_tasks.runtime.stage import Input, Job, Stats, Work, paths, stage_task
from sc_tasks.score import Pool


def explore(
    execution: Execution, iteration: int, prompts: Prompts, pool: Pool, checkpoint: Input
) -> dict[int, Input]:
    """The corrections, by shard."""
    loop, files = execution.settings.loop, prompts.pooled
    shards = list(range(len(files)))
    way = exploration(execution.settings)
    if way == "repairs":  # A large log has more shards than drafts to try. Its new rows come first.
        shards.sort(key=lambda n: (files[n].unit.iteration != iteration, digest(iteration, n)))
        shards = sorted(shards[: loop.repairs])

    def job(shard: int) -> Job:
        name, file = f"explore-{iteration:03d}-{shard:05d}", files[shard]
        if way == "repairs":
            return explore_repairs.job(name, iteration, file, pool[shard], checkpoint, len(shards))
        stage = explore_fresh if way == "fresh" else explore_pool
        return stage.job(name, iteration, file, pool[shard], checkpoint)

    explored = execution.do(list(map(job, shards)), f"Iteration {iteration}, exploring")
    return {n: made.file("candidates.parquet") for n, made in zip(shards, explored, strict=True)}


@stage_task("explore", id="sc_tasks.explore:explore_pool", reads=reads.EXPLORE, spread=True)
def explore_pool(work: Work, prompts: Input, pool: list[Input], checkpoint: Input) -> Stats:
    parents = _choose(work, pool, "explore", drafts=work.settings.loop.explore_drafts)
    rows, costs = read_prompts([prompts.path]), Costs(float)
    write_hypotheses(work.out, "candidates", _corrections(work, checkpoint, rows, parents, costs))
    return dict(costs)


@stage_task("explore", id="sc_tasks.explore:explore_fresh", reads=reads.EXPLORE_FRESH, spread=True)
def explore_fresh(work: Work, prompts: Input, pool: list[Input], checkpoint: Input) -> Stats:
    problem, rows = loaded.problem(work), read_prompts([prompts.path])
    drafts, costs = fresh_drafts(work, rows, work.settings.loop.explore_drafts)
    texts = [Completion(draft.text, cut_off=draft.cut_off) for draft in drafts]
    attempts = judged(problem, [rows[draft.prompt_id] for draft in drafts], texts)
    scored = [
        replace(draft, score=attempt.score)
        for draft, attempt in zip(drafts, attempts, strict=True)
        if attempt.score.value is not None
    ]
    parents = [draft for draft in scored if not draft.score.reaches(problem.target)]
    corrections = _corrections(work, checkpoint, rows, parents, costs)
    write_hypotheses(work.out, "candidates", drafts + corrections)
    return dict(costs)


@stage_task(
    "explore", id="sc_tasks.explore:explore_repairs", reads=reads.EXPLORE_REPAIRS, spread=True
)
def explore_repairs(
    work: Work, prompts: Input, pool: list[Input], checkpoint: Input, shards: int
) -> Stats:
    """Failing drafts, corrected as at inference. Only what the guards allow joins the pool."""
    problem, rows = loaded.problem(work), read_prompts([prompts.path])
    parents = _choose(
        work, pool, "explore_repairs", most=math.ceil(work.settings.loop.repairs / shards)
    )
    live = _trajectories(rows, parents)
    rounds = []
    if live:
        tools = Tools(problem, loaded.trained_corrector(work, checkpoint))
        rounds = repair(live, Policy([EXACT, CORRECT], tools))
    repairs = [
        parent.child(each.answer.text, "corrector")
        for parent, each in zip(parents, live, strict=True)
        if each.answer.step == CORRECT
    ]
    write_hypotheses(work.out, "candidates", repairs)
    calls = sum(costs["corrector_calls"] for costs in rounds)
    return {"corrector_calls": calls, "tried": len(live), "repaired": len(repairs)}


def _choose(work: Work, pool: list[Input], query: str, **limit: int) -> list[Hypothesis]:
    target = loaded.problem(work).target
    with connect(work.settings.compute.sql_memory, threads=1, spill=work.scratch) as database:
        attach(database, "hypotheses", paths(pool))
        chosen = fetch(database, query, target=target, seed=work.seed(), **limit)
    return [Hypothesis.from_columns(columns) for columns in chosen]


def _corrections(
    work: Work, checkpoint: Input, rows: dict[str, Row], parents: list[Hypothesis], costs: Costs
) -> list[Hypothesis]:
    if not parents:
        return []
    parent_of = dict(zip(_trajectories(rows, parents), parents, strict=True))
    tools = Tools(loaded.problem(work), loaded.trained_corrector(work, checkpoint))
    step = Exploring(
        Policy([], tools, steered=False),
        list(parent_of),
        lambda each, number: work.seed(parent_of[each].prompt_id, number),
    )
    (spent,) = take_step(step)
    for name, amount in spent.items():
        costs[name] += amount
    return [
        replace(parent.child(made.text, "corrector"), cut_off=made.cut_off)
        for each, parent in parent_of.items()
        for made in each.tried[1:]
    ]


def _trajectories(rows: dict[str, Row], parents: list[Hypothesis]) -> list[Trajectory]:
    return [
        Trajectory.begin(rows[each.prompt_id], scored_draft(each.text, each.score, each.cut_off), 0)
        for each in parents
    ]
