"""Rescore: the pool's texts under a changed value, and again those on which the value failed."""

from dataclasses import replace

from sc_core.data.records import Completion, Row
from sc_core.repair.drafts import judged
from sc_storage.pool.records import Hypothesis, read_hypotheses
from sc_storage.pool.tables import read_prompts, write_table
from sc_tasks.evaluate.trajectories import MOST_ATTEMPTS
from sc_tasks.initialize import Prompts
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.execution import Execution
from sc_tasks.runtime.stage import Input, Job, Stats, Work, stage_task
from sc_tasks.score import Pool


def rescore_pool(execution: Execution, iteration: int, prompts: Prompts, pool: Pool) -> Pool:
    jobs = [
        _job(f"rescore-{iteration:03d}-{shard:05d}", iteration, file, pool[shard], [])
        for shard, file in enumerate(prompts.pooled)
    ]
    made = execution.do(jobs, f"Iteration {iteration}, scoring again with the changed value")
    if iteration > execution.manifest.finished:
        execution.manifest.target = made[0].unit.stats["target"]
    return _replaced(pool, jobs, made)


def retry_failures(execution: Execution, iteration: int, prompts: Prompts, pool: Pool) -> Pool:
    """A timeout or an exception may have been the moment's, so it is no lasting NULL."""
    jobs = []
    for shard, file in enumerate(prompts.pooled):
        name = f"retry-{iteration:03d}-{shard:05d}"
        failed = [
            each for each in pool[shard] if _failures(each) and _attempts(each) < MOST_ATTEMPTS
        ]
        if failed and (execution.is_open(iteration) or name in execution.manifest.units):
            jobs.append(_job(name, iteration, file, failed, [_attempts(f) + 1 for f in failed]))
    label = f"Iteration {iteration}, scoring again where the value failed"
    return _replaced(pool, jobs, execution.do(jobs, label))


def _job(name: str, iteration: int, prompts: Input, files: list[Input], attempts: list[int]) -> Job:
    job = rescore_shard.job(name, iteration, prompts, files, attempts)
    return replace(job, replaces=files)


def _replaced(pool: Pool, jobs: list[Job], made: list[Input]) -> Pool:
    new = {
        old.path: each.file(_file_name(number))
        for job, each in zip(jobs, made, strict=True)
        for number, old in enumerate(job.replaces)
    }
    return [[new.get(file.path, file) for file in files] for files in pool] if new else pool


def _file_name(number: int) -> str:
    return f"hypotheses.{number:03d}.parquet"


def _failures(file: Input) -> int:
    stats = file.unit.stats
    own = stats["files"][file.name]["errors"] if "files" in stats else None
    return int(stats.get("failed_in_value_function", 0) if own is None else own)


def _attempts(file: Input) -> int:
    return int(file.unit.stats.get("files", {}).get(file.name, {}).get("attempts", 0))


@stage_task("rescore", id="sc_tasks.rescore:rescore_shard", reads=reads.VALUE, spread=True)
def rescore_shard(work: Work, prompts: Input, pool: list[Input], attempts: list[int]) -> Stats:
    """A file for each of `pool`. With their `attempts`, only failed texts are scored again."""
    rows, files, scored = read_prompts([prompts.path]), {}, 0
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
