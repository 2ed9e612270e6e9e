"""Rescore: the pool's texts under a changed value, and again those on which the value failed."""

from dataclasses import replace

from prefect import task

from sc_core.data.records import Completion, Row
from sc_core.repair.drafts import judged
from sc_storage.pool.records import Hypothesis, read_hypotheses
from sc_storage.pool.tables import read_prompts, write_table
from sc_tasks.evaluate.trajectories import MOST_ATTEMPTS
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.running import Call, call, run_shards
from sc_tasks.runtime.state import Pool, State
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, writes_files


def rescore_pool(state: State) -> Pool:
    """The pool, with new scores wherever the old ones no longer hold."""
    if state.has_changed(reads.VALUE):
        return _rescore_all(state)
    return _retry_failures(state)


def _rescore_all(state: State) -> Pool:
    calls = [_call(state, "rescore", shard, files, []) for shard, files in enumerate(state.pool)]
    label = f"Iteration {state.iteration}, scoring again with the changed checker"
    made = run_shards(state, calls, label)
    state.run.manifest.target = made[0].unit.stats["target"]
    return _replaced(state.pool, made)


def _retry_failures(state: State) -> Pool:
    """A timeout or an exception may have been the moment's, so it is no lasting NULL."""
    calls = []
    for shard, files in enumerate(state.pool):
        failed = [file for file in files if _failures(file) and _attempts(file) < MOST_ATTEMPTS]
        if failed:
            attempts = [_attempts(file) + 1 for file in failed]
            calls.append(_call(state, "retry", shard, failed, attempts))
    label = f"Iteration {state.iteration}, scoring again where the checker broke"
    return _replaced(state.pool, run_shards(state, calls, label))


def _call(state: State, kind: str, shard: int, files: list[Input], attempts: list[int]) -> Call:
    name = f"{kind}-{state.iteration:03d}-{shard:05d}"
    prompts = state.prompts.pooled[shard]
    rescoring = call(rescore_shard, name, state.iteration, prompts, files, attempts)
    return rescoring.replacing(files)


def _replaced(pool: Pool, made: list[Input]) -> Pool:
    new = {
        each.run / old_path: each.file(f"hypotheses.{number:03d}.parquet")
        for each in made
        for number, old_path in enumerate(each.unit.replaces)
    }
    return [[new.get(file.path, file) for file in files] for files in pool]


def _failures(file: Input) -> int:
    """How many of the file's texts the value failed on."""
    stats = file.unit.stats
    if file.unit.stage == "rescore":
        return int(stats["files"][file.name]["errors"])
    return int(stats.get("failed_in_value_function", 0))


def _attempts(file: Input) -> int:
    """How often those texts have been tried again."""
    if file.unit.stage == "rescore":
        return int(file.unit.stats["files"][file.name]["attempts"])
    return 0


@task(name="rescore", cache_policy=ByContent(reads.VALUE))
@writes_files
def rescore_shard(work: Work, prompts: Input, pool: list[Input], attempts: list[int]) -> Stats:
    """A file for each of `pool`. With their `attempts`, only failed texts are scored again."""
    rows = read_prompts([prompts.path])
    files = {}
    scored = 0
    for number, file in enumerate(pool):
        held = read_hypotheses([file.path])
        # Singly, as a batch of none but failures would be over `problem.failure_budget`.
        batches = [[each] for each in held if each.score.error] if attempts else [held]
        new = {each.id: each for batch in batches for each in _scored(work, rows, batch)}
        records = (new.get(each.id, each).as_columns() for each in held)
        name = write_table(work.out, "hypotheses", records, f"{number:03d}")
        errors = sum(bool(each.score.error) for each in new.values())
        files[name] = {"errors": errors, "attempts": attempts[number] if attempts else 0}
        scored += len(new)
    return {
        "files": files,
        "rescored": scored,
        "failed_in_value_function": sum(each["errors"] for each in files.values()),
        "target": loaded.problem(work).target,
    }


def _scored(work: Work, rows: dict[str, Row], batch: list[Hypothesis]) -> list[Hypothesis]:
    texts = [Completion(each.text, cut_off=each.cut_off) for each in batch]
    found = judged(loaded.problem(work), [rows[each.prompt_id] for each in batch], texts)
    return [replace(each, score=new.score) for each, new in zip(batch, found, strict=True)]
