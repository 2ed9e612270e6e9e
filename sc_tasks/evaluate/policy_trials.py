"""The work of trying policies on a split, and reading back what they did."""

import json
from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import Any

from prefect import task

from sc_core.base.digests import derive_seed
from sc_core.base.stored import write_json
from sc_core.data.records import Score
from sc_core.evaluation.costs import Measured
from sc_core.evaluation.trials import Policy, Result, Trials, time_steps
from sc_core.generators import generator_kind
from sc_core.problems.survey import fails, retries
from sc_core.repair import policy as repairing
from sc_core.repair.candidates import Trajectory
from sc_core.repair.drafts import scored_draft
from sc_core.repair.tools import Tools
from sc_core.repair.trust import Trust
from sc_core.settings.sections import PolicyStep
from sc_storage.pool.tables import read_prompts, read_table
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, paths, writes_files

TRIALS = "trials.json"
SECONDS = "seconds.json"
#: How many drafts each kind of step is timed on, one at a time.
TIMED = 20


@task(name="policy", cache_policy=ByContent(reads.TRY_STEPS))
@writes_files
def trial_shard(
    work: Work,
    prompts: list[Input],
    drafts: list[Input],
    checkpoint: Input,
    policies: list[Policy],
    temperature: float,
    trust: dict[str, Any] | None,
) -> Stats:
    problem = loaded.problem(work)
    every = read_trajectories(work, prompts, drafts)
    short = {key: each for key, each in every.items() if fails(each.answer.score, problem.target)}
    policy = replace(_policy(work, checkpoint, temperature), trust=Trust.from_json(trust))
    trials = Trials(list(short.values()), policy)
    scores = [each.draft.score for each in every.values()]
    passing = [score.value for score in scores if score.reaches(problem.target)]
    write_json(
        work.out / TRIALS,
        {
            "target": problem.target,
            "drafts": len(every),
            "passing": passing,
            "short": [
                {"prompt_id": prompt_id, "id": str(each.row.id), "value": each.draft.score.value}
                | {"has_retries": bool(policy.tools.generator or retries(each.row))}
                for (prompt_id, _), each in short.items()
            ],
            "results": [[p, list(map(astuple, trials.results(tuple(p))))] for p in policies],
        },
    )
    return dict(trials.costs)


@task(name="policy", cache_policy=ByContent(reads.TRY_STEPS))
@writes_files
def time_alone(
    work: Work,
    prompts: list[Input],
    drafts: list[Input],
    checkpoint: Input,
    steps: list[PolicyStep],
    temperature: float,
) -> Stats:
    problem = loaded.problem(work)
    every = read_trajectories(work, prompts, drafts).values()
    short = [each for each in every if fails(each.answer.score, problem.target)]
    for each in short:  # A server's saved answer would seem to take no time.
        each.seed = derive_seed(each.seed, work.attempt)
    drawn = sorted(short, key=lambda each: derive_seed(each.row.id))[:TIMED]
    seconds, costs = time_steps(drawn, steps, _policy(work, checkpoint, temperature))
    write_json(work.out / SECONDS, seconds)
    return dict(costs)


def read_trials(trials: Sequence[Input], timing: Input) -> tuple[Measured, list[str]]:
    """With the prompt id of each tried draft."""
    shards: list[dict[str, Any]] = [json.loads(each.path.read_bytes()) for each in trials]
    short = [draft for shard in shards for draft in shard["short"]]
    results: dict[Policy, list[Result]] = {}
    for policy, found in (pair for shard in shards for pair in shard["results"]):
        results.setdefault(tuple(policy), []).extend(Result(*each) for each in found)
    tried = [place for place, draft in enumerate(short) if draft["has_retries"]]
    if not tried and short:
        tried = list(range(len(short)))
        results = {policy: found for policy, found in results.items() if set(policy) <= {"correct"}}
    passing = [value for shard in shards for value in shard["passing"]]
    measured = Measured(
        target=shards[0]["target"],
        drafts=sum(shard["drafts"] for shard in shards),
        passing=len(passing),
        short=len(short),
        passing_value=sum(passing),
        ids=[short[place]["id"] for place in tried],
        draft_values=[short[place]["value"] for place in tried],
        results={policy: [found[place] for place in tried] for policy, found in results.items()},
        seconds=json.loads(timing.path.read_bytes()),
    )
    return measured, [short[place]["prompt_id"] for place in tried]


def read_trajectories(
    work: Work, prompts: list[Input], drafts: list[Input]
) -> dict[tuple[str, int], Trajectory]:
    rows = read_prompts(paths(prompts))
    seed = work.settings.loop.seed
    return {
        (draft["prompt_id"], draft["sample"]): Trajectory.begin(
            rows[draft["prompt_id"]],
            scored_draft(draft["text"], Score(draft["value"], draft["feedback"]), draft["cut_off"]),
            # A first sample gets the very retries that `load` would make.
            derive_seed(seed, draft["sample"]) if draft["sample"] else seed,
        )
        for draft in read_table(paths(drafts))
    }


def _policy(work: Work, checkpoint: Input, temperature: float) -> repairing.Policy:
    problem = loaded.problem(work)
    corrector = loaded.trained_corrector(work, checkpoint)
    if generator_kind(work.settings) is None:
        return repairing.Policy([], Tools(problem, corrector))
    generator = loaded.generator(work)  # Loading is no part of a retry's time.
    return repairing.Policy([], Tools(problem, corrector, lambda: generator, temperature))
