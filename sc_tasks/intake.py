"""Intake: new rows of the sources join the run. Those that it holds are not parsed again."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import polars as pl

from sc_core.data.sources import source_files
from sc_core.data.spans import News, find_news
from sc_core.problems.intake import Batch, warn_of
from sc_core.problems.joining import Joining, index_entry
from sc_storage.pool.tables import read_prompts, write_table
from sc_tasks.initialize import Prompts, batches_of, write_shards
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.execution import TEST_PROMPTS, Execution
from sc_tasks.runtime.stage import Input, Stats, Work, paths, stage_task

INDEX = "index.parquet"
log = logging.getLogger("selfcorrect")


def take_in(execution: Execution, iteration: int) -> list[Input]:
    """The batches of one iteration. It takes in more until it has drawn its pairs."""
    manifest, prefix = execution.manifest, f"prompts-{iteration:03d}-"
    names = [
        name for name in manifest.batches if name.startswith(prefix) and name in manifest.units
    ]
    if execution.is_open(iteration) and (news := find_new_rows(execution)):
        names.append(f"{prefix}{len(names) + 1}")
        manifest.batches[names[-1]] = {split: asdict(batch) for split, (batch, _) in news.items()}
        manifest.changed_at = iteration
        for _, found in news.values():
            warn_of(found)
    # A run of format 1 gets its index when it first needs it.
    needs_index = names or execution.is_open(iteration) or "index" in manifest.units
    if needs_index and "index" not in execution.jobs:
        first = execution.made("prompts")
        job = index_rows.job("index", 0, list(map(first.file, sorted(first.unit.files))))
        execution.do([job], "Indexing the rows")
    return [_join(execution, iteration, name) for name in names]


def find_new_rows(execution: Execution) -> dict[str, tuple[Batch, News]]:
    """By `train` and `validation`. A source that is gone has nothing new."""
    manifest, section, found = execution.manifest, execution.given.problem, {}
    held = [batches_of(execution, name) for name in manifest.batches if name in manifest.units]
    for split, source in {"train": section.train, "validation": section.validation}.items():
        if source and source_files(path := execution.given.path(source)):
            taken = [span for each in held if split in each for span in each[split].spans]
            if (news := find_news(path, taken)).spans:
                found[split] = Batch(source, news.spans), news
    return found


def start_over_if_due(execution: Execution) -> None:
    """Until its first pairs are drawn, a run follows edits of its rows, and splits all its logs."""
    manifest = execution.manifest
    if execution.is_open(1) and "prompts" in manifest.units:
        news = [found for _, found in find_new_rows(execution).values()]
        if any(found.rewritten or execution.settings.splits_by_fault for found in news):
            log.info("The rows have changed, and nothing is learned yet. Reading them again.")
            execution.run.forget(*manifest.units.values())
            manifest.batches.clear()


def tell_of_waiting_rows(execution: Execution) -> None:
    if find_new_rows(execution):
        log.warning(
            "There are new rows. They join with iteration %d: raise loop.iterations, or run the "
            "iterate deployment.",
            execution.manifest.finished + 1,
        )


def _join(execution: Execution, iteration: int, name: str) -> Input:
    manifest, order = execution.manifest, list(execution.manifest.batches)
    earlier = [each for each in order[1 : order.index(name)] if each in manifest.units]
    index = [execution.made(each).file(INDEX) for each in ("index", *earlier)]
    # The test file may be edited at any time, so its rows are no part of the key.
    test = Prompts.of(execution.made(TEST_PROMPTS)).test if TEST_PROMPTS in manifest.units else []
    job = join_rows.job(name, iteration, index, manifest.batches[name])
    job = replace(job, unkeyed={"test": [path for path in paths(test) if path.exists()]})
    is_new = name not in manifest.units
    (made,) = execution.do([job], f"Iteration {iteration}, taking in new rows")
    if is_new:
        counts = (f"{made.unit.stats[split]} {split}" for split in ("train", "validation", "test"))
        log.info("New rows: %s.", ", ".join(counts))
    return made


@stage_task("prompts", id="sc_tasks.intake:index_rows", reads=reads.INDEX)
def index_rows(work: Work, prompts: list[Input]) -> Stats:
    problem = loaded.problem(work)
    entries = (
        index_entry(prompt_id, row, problem)
        for shard in prompts
        for prompt_id, row in read_prompts([shard.path]).items()
    )
    write_table(work.out, "index", entries)
    return {}


@stage_task("prompts", id="sc_tasks.intake:join_rows", reads=reads.JOIN)
def join_rows(
    work: Work, index: list[Input], batches: dict[str, Any], test: Sequence[Path] = ()
) -> Stats:
    problem = loaded.problem(work)
    held = pl.read_parquet(paths(index), glob=False)
    joining = Joining(held, list(read_prompts(test).values()), problem)
    splits = joining.splits({split: Batch.from_json(batch) for split, batch in batches.items()})
    for split, named in splits.items():
        write_shards(work, split, named)
    entries = (
        index_entry(f"{split}/{name}", row, problem)
        for split, named in splits.items()
        for row, name in named
    )
    write_table(work.out, "index", entries)
    counts = {split: len(splits.get(split, ())) for split in ("train", "validation", "test")}
    return counts | dict(+joining.counts) | {"shared_with_training": 0}
