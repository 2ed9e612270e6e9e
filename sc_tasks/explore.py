"""Explore: let the corrector try hypotheses that fall short."""

import math
from dataclasses import replace

from prefect import task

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
from sc_tasks.draft import fresh_drafts
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.running import Call, call, run_shards
from sc_tasks.runtime.state import State, largest_batch
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, paths, writes_files


def explore(state: State) -> dict[int, Input]:
    """The last checkpoint's corrections, by shard."""
    iteration = state.iteration
    way = exploration(state.settings)
    # An untrained corrector has nothing to add.
    if iteration == 1 or way == "none":
        return {}
    shards = _shards_to_visit(state)
    if way == "repairs":  # A large log has more shards than drafts to try.
        shards = shards[: state.settings.loop.repairs]
    shards.sort()

    def exploring(shard: int) -> Call:
        name = f"explore-{iteration:03d}-{shard:05d}"
        inputs = state.prompts.pooled[shard], state.pool[shard], state.checkpoint(iteration - 1)
        if way == "repairs":
            return call(explore_repairs, name, iteration, *inputs, len(shards))
        return call(explore_fresh if way == "fresh" else explore_pool, name, iteration, *inputs)

    made = run_shards(state, list(map(exploring, shards)), f"Iteration {iteration}, exploring")
    return {
        shard: each.file("candidates.parquet") for shard, each in zip(shards, made, strict=True)
    }


def _shards_to_visit(state: State) -> list[int]:
    """The new ones, and then a draw of the others. If no rows ever joined, that is all of them."""
    prompts = state.prompts.pooled
    shuffled = sorted(range(len(prompts)), key=lambda shard: digest(state.iteration, shard))
    new = [shard for shard in shuffled if prompts[shard].unit.iteration == state.iteration]
    old = [shard for shard in shuffled if prompts[shard].unit.iteration != state.iteration]
    return new + old[: largest_batch(prompts)]


@task(name="explore", cache_policy=ByContent(reads.EXPLORE))
@writes_files
def explore_pool(work: Work, prompts: Input, pool: list[Input], checkpoint: Input) -> Stats:
    parents = _choose(work, pool, "explore", drafts=work.settings.loop.explore_drafts)
    rows = read_prompts([prompts.path])
    costs = Costs(float)
    write_hypotheses(work.out, "candidates", _corrections(work, checkpoint, rows, parents, costs))
    return dict(costs)


@task(name="explore", cache_policy=ByContent(reads.EXPLORE_FRESH))
@writes_files
def explore_fresh(work: Work, prompts: Input, pool: list[Input], checkpoint: Input) -> Stats:
    problem = loaded.problem(work)
    rows = read_prompts([prompts.path])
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


@task(name="explore", cache_policy=ByContent(reads.EXPLORE_REPAIRS))
@writes_files
def explore_repairs(
    work: Work, prompts: Input, pool: list[Input], checkpoint: Input, shards: int
) -> Stats:
    """Failing drafts, corrected as at inference. Only what the guards allow joins the pool."""
    problem = loaded.problem(work)
    rows = read_prompts([prompts.path])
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
