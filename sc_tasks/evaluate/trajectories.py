"""The work of one evaluation shard: one system, from the drafts to its trajectories."""

import json
import time
from typing import Any

from prefect import task

from sc_core.base.digests import derive_seed
from sc_core.base.stored import write_json
from sc_core.data.records import Completion, Score
from sc_core.repair.candidates import Costs, Trajectory, tally
from sc_core.repair.drafts import check, drafts_for, judged, scored_draft
from sc_core.repair.loop import repair
from sc_core.repair.policy import CORRECT, Policy, value_steers
from sc_core.repair.tools import Tools
from sc_storage.pool.tables import read_prompts, read_table, write_table
from sc_tasks.evaluate.systems import ORACLES, REASKING, System
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, paths, writes_files

TRAJECTORIES = "trajectories.parquet"
#: Trajectories that stay out of the pool.
TRIAL = "trial.parquet"
DRAFTS = "drafts.json"
#: In how many later iterations a text is scored again, if the value keeps failing on it.
MOST_ATTEMPTS = 3
#: By prompt id and sample.
Trajectories = dict[tuple[str, int], Trajectory]


@task(name="evaluate", cache_policy=ByContent(reads.DRAFT))
@writes_files
def draft_shard(work: Work, prompts: Input, generator: Input | None) -> Stats:
    """`generator` is a model to use in the place of the run's own."""
    rows = read_prompts([prompts.path])
    samples = range(work.settings.evaluation.samples)
    keys = [(prompt_id, sample) for prompt_id in rows for sample in samples]
    listed = [rows[prompt_id] for prompt_id, _ in keys]
    if any(row.draft is None for row in listed):
        loaded.generator(work, generator)  # Loading is no part of a draft's time.
    began = time.perf_counter()
    seeds = [work.seed(*key) for key in keys]
    drafts = drafts_for(listed, seeds, lambda: loaded.generator(work, generator))
    costs = Costs(float)
    tally(drafts, "generator", costs)
    costs["seconds"] = time.perf_counter() - began
    records = [
        {"prompt_id": prompt_id, "sample": sample}
        | {"text": draft.text, "cut_off": draft.cut_off, "skipped": draft.skipped}
        for (prompt_id, sample), draft in zip(keys, drafts, strict=True)
    ]
    write_json(work.out / DRAFTS, records)
    return dict(costs) | {"rounds": [dict(costs)]}


@task(name="evaluate", cache_policy=ByContent(reads.VALUE))
@writes_files
def score_drafts(work: Work, prompts: Input, drafts: Input, split: str, system: System) -> Stats:
    stats = _score(work, prompts, json.loads(drafts.path.read_bytes()), split, system)
    return stats | {"rounds": drafts.unit.stats["rounds"]}


@task(name="evaluate", cache_policy=ByContent(reads.VALUE))
@writes_files
def rescore_drafts(work: Work, prompts: Input, drafts: Input, attempt: int) -> Stats:
    """The same validation drafts, at the same cost, under today's value."""
    records = read_table([drafts.path])
    for record in records:
        # A draft that the generator refused has no text, and got no value.
        was_refused = not record["text"] and record["value"] is None
        record["skipped"] = "refused" if was_refused else None
    stats = _score(work, prompts, records, "validation", System.DRAFT)
    return stats | {"rounds": drafts.unit.stats["rounds"], "attempt": attempt}


def _score(
    work: Work, prompts: Input, records: list[dict[str, Any]], split: str, system: System
) -> Stats:
    problem = loaded.problem(work)
    by_id = read_prompts([prompts.path])
    rows = [by_id[record["prompt_id"]] for record in records]
    texts = [
        Completion(record["text"], cut_off=record["cut_off"], skipped=record["skipped"])
        for record in records
    ]
    drafts = judged(problem, rows, texts)
    trajectories = {
        (record["prompt_id"], record["sample"]): Trajectory.begin(row, draft, 0)
        for record, row, draft in zip(records, rows, drafts, strict=True)
    }
    return _write(work, split, system, trajectories, []) | {
        "needs_gold": problem.needs_gold,
        "can_vote": problem.can_vote,
        "failed_in_value_function": sum(bool(draft.score.error) for draft in drafts),
    }


@task(name="evaluate", cache_policy=ByContent(reads.BASELINE))
@writes_files
def baseline_shard(
    work: Work,
    prompts: Input,
    drafts: Input,
    split: str,
    system: System,
    temperature: float,
    width: int,
) -> Stats:
    """`width`, the corrector's calls a round, stands in the key for the settings that give it."""
    generator = loaded.generator(work)  # Loading is no part of a round's time.
    tools = Tools(loaded.problem(work), None, lambda: generator, temperature)
    if not _is_steered(work, system):
        policy = Policy(["voting"], tools, steered=False)
    else:
        policy = Policy(["reasking" if system in REASKING else "resampling"], tools)
    stats = _write(work, split, system, *_improved(work, [prompts], [drafts], policy))
    if split == "validation":  # There it is the trial of one temperature.
        (work.out / TRAJECTORIES).rename(work.out / TRIAL)
    return stats


@task(name="evaluate", cache_policy=ByContent())
@writes_files
def keep_trial(work: Work, trials: list[Input]) -> Stats:
    write_table(work.out, "trajectories", read_table(paths(trials)))
    return {}


@task(name="evaluate", cache_policy=ByContent(reads.CORRECT))
@writes_files
def corrector_shard(
    work: Work,
    prompts: list[Input],
    drafts: list[Input],
    split: str,
    system: System,
    checkpoint: Input,
) -> Stats:
    """The corrector alone, with all its repairs delivered."""
    tools = Tools(loaded.problem(work), loaded.trained_corrector(work, checkpoint))
    policy = Policy([CORRECT], tools, _is_steered(work, system))
    return _write(work, split, system, *_improved(work, prompts, drafts, policy))


def _is_steered(work: Work, system: System) -> bool:
    return value_steers(work.settings, loaded.problem(work).needs_gold) or system in ORACLES


def _improved(
    work: Work, prompts: list[Input], drafts: list[Input], policy: Policy
) -> tuple[Trajectories, list[Costs]]:
    rows = read_prompts(paths(prompts))
    trajectories: Trajectories = {}
    scores = {}
    for draft in read_table(paths(drafts)):
        key = draft["prompt_id"], draft["sample"]
        scores[key] = Score(draft["value"], draft["feedback"])
        # A system that the value may not steer never sees one, not even its draft's.
        score = scores[key] if policy.steered else Score()
        first = scored_draft(draft["text"], score, draft["cut_off"])
        seed = derive_seed(work.settings.loop.seed, draft["sample"])
        trajectories[key] = Trajectory.begin(rows[draft["prompt_id"]], first, seed)
    costs = repair(list(trajectories.values()), policy)
    for each in trajectories.values():
        if each.declined:
            costs[-1][f"declined_{each.declined}"] += 1
    if not policy.steered:  # Its texts are scored only now, for the metrics.
        later = [(each.row, text) for each in trajectories.values() for text in each.tried[1:]]
        check(loaded.problem(work), [row for row, _ in later], [text for _, text in later], False)
        for key, each in trajectories.items():
            each.draft.score = scores[key]
    return trajectories, costs


def _write(
    work: Work, split: str, system: System, trajectories: Trajectories, costs: list[Costs]
) -> Stats:
    common = {"iteration": work.iteration, "split": split, "system": str(system)}
    records = [
        common
        | {"prompt_id": prompt_id, "sample": sample, "round": number, "text": attempt.text}
        | {"value": attempt.score.value, "feedback": attempt.score.feedback}
        | {"cut_off": attempt.cut_off, "chosen_round": each.chosen[number]}
        for (prompt_id, sample), each in trajectories.items()
        for number, attempt in enumerate(each.tried)
    ]
    write_table(work.out, "trajectories", records)
    values = [v for each in trajectories.values() if (v := each.answer.score.value) is not None]
    totals = Costs(float)
    for spent in costs:
        for name, amount in spent.items():
            totals[name] += amount
    return totals | {
        "rounds": [dict(each) for each in costs],
        "answers": len(values),
        "total_value": sum(values),
        "unscored": sum(record["value"] is None for record in records),
    }
