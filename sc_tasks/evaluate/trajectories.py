"""The work of one evaluation shard: one system, from the drafts to its trajectories."""

import shutil
import time
from dataclasses import replace

from sc_core.base.digests import derive_seed
from sc_core.data.records import Completion, Score
from sc_core.repair.candidates import Candidate, Costs, Trajectory, tally
from sc_core.repair.drafts import check, drafts_for, judged, scored_draft
from sc_core.repair.loop import repair
from sc_core.repair.policy import CORRECT, Policy, value_steers
from sc_core.repair.tools import Tools
from sc_storage.pool.tables import read_prompts, read_table, write_table
from sc_tasks.evaluate.systems import ORACLES, REASKING, System
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.stage import Input, Stats, Work, stage_task

TRAJECTORIES, TRIAL = "trajectories.parquet", "trial.parquet"
#: In how many later iterations a text is scored again, if the value keeps failing on it.
MOST_ATTEMPTS = 3
#: By prompt id and sample.
Trajectories = dict[tuple[str, int], Trajectory]


@stage_task("evaluate", id="sc_tasks.trajectories:draft_shard", reads=reads.DRAFT, spread=True)
def draft_shard(
    work: Work,
    prompts: Input,
    split: str,
    system: System = System.DRAFT,
    generator: Input | None = None,
) -> Stats:
    problem, rows = loaded.problem(work), read_prompts([prompts.path])
    samples = range(work.settings.evaluation.samples)
    keys = [(prompt_id, sample) for prompt_id in rows for sample in samples]
    listed = [rows[prompt_id] for prompt_id, _ in keys]
    if any(row.draft is None for row in listed):
        loaded.generator(work, generator)  # Loading is no part of a draft's time.
    began, costs = time.perf_counter(), Costs(float)
    seeds = [work.seed(*key) for key in keys]
    drafts = drafts_for(listed, seeds, lambda: loaded.generator(work, generator))
    tally(drafts, "generator", costs)
    attempts = judged(problem, listed, drafts)
    costs["seconds"] = time.perf_counter() - began
    trajectories = [Trajectory.begin(row, a, 0) for row, a in zip(listed, attempts, strict=True)]
    stats = _write(work, split, system, dict(zip(keys, trajectories, strict=True)), [costs])
    return stats | _about_drafts(work, attempts)


@stage_task("evaluate", id="sc_tasks.trajectories:rescore_drafts", reads=reads.VALUE, spread=True)
def rescore_drafts(work: Work, prompts: Input, drafts: Input, split: str, attempt: int) -> Stats:
    """The same drafts, at the same cost, under today's value."""
    rows, records = read_prompts([prompts.path]), read_table([drafts.path])
    listed = [rows[each["prompt_id"]] for each in records]
    texts = [Completion(each["text"], cut_off=each["cut_off"]) for each in records]
    # A draft that the generator refused has no text, and got no value.
    texts = [
        replace(text, skipped="refused") if not text.text and each["value"] is None else text
        for text, each in zip(texts, records, strict=True)
    ]
    attempts = judged(loaded.problem(work), listed, texts)
    trajectories = {
        (each["prompt_id"], each["sample"]): Trajectory.begin(row, found, 0)
        for each, row, found in zip(records, listed, attempts, strict=True)
    }
    stats = _write(work, split, System.DRAFT, trajectories, [])
    more = {"rounds": drafts.unit.stats["rounds"], "attempt": attempt}
    return stats | _about_drafts(work, attempts) | more


def _about_drafts(work: Work, attempts: list[Candidate]) -> Stats:
    problem = loaded.problem(work)
    return {
        "needs_gold": problem.needs_gold,
        "can_vote": problem.can_vote,
        "failed_in_value_function": sum(bool(each.score.error) for each in attempts),
    }


@stage_task("evaluate", id="sc_tasks.trajectories:rival_shard", reads=reads.RIVAL, spread=True)
def rival_shard(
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
    stats = _write(work, split, system, *_improved(work, prompts, drafts, policy))
    if split == "validation":  # A trial of one temperature. So named, it stays out of the pool.
        (work.out / TRAJECTORIES).rename(work.out / TRIAL)
    return stats


#: The same work on validation, where stored runs know it by this id.
tuning_shard = replace(rival_shard, id="sc_tasks.trajectories:tuning_shard")


@stage_task("evaluate", id="sc_tasks.trajectories:keep_trial", reads=())
def keep_trial(work: Work, trial: Input, split: str, system: System) -> Stats:
    shutil.copyfile(trial.path, work.out / TRAJECTORIES)
    return {"rounds": trial.unit.stats["rounds"]}


@stage_task(
    "evaluate", id="sc_tasks.trajectories:corrector_shard", reads=reads.CORRECT, spread=True
)
def corrector_shard(
    work: Work, prompts: Input, drafts: Input, split: str, system: System, checkpoint: Input
) -> Stats:
    """The corrector alone, with all its repairs delivered."""
    tools = Tools(loaded.problem(work), loaded.trained_corrector(work, checkpoint))
    policy = Policy([CORRECT], tools, _is_steered(work, system))
    return _write(work, split, system, *_improved(work, prompts, drafts, policy))


def _is_steered(work: Work, system: System) -> bool:
    return value_steers(work.settings, loaded.problem(work).needs_gold) or system in ORACLES


def _improved(
    work: Work, prompts: Input, drafts: Input, policy: Policy
) -> tuple[Trajectories, list[Costs]]:
    rows = read_prompts([prompts.path])
    trajectories, scores = Trajectories(), {}
    for draft in read_table([drafts.path]):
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
    for name, amount in (item for each in costs for item in each.items()):
        totals[name] += amount
    return totals | {
        "rounds": [dict(each) for each in costs],
        "answers": len(values),
        "total_value": sum(values),
        "unscored": sum(record["value"] is None for record in records),
    }
