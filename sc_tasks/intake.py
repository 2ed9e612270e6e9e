"""Intake: rows of the user's files join the run. Those that it holds are not parsed again."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import polars as pl
from prefect import task

from sc_core.data.records import Row
from sc_core.data.sources import source_files
from sc_core.data.spans import News, Span, find_news
from sc_core.problems.intake import Batch, warn_of
from sc_core.problems.joining import Joining, index_entry
from sc_core.problems.splits import (
    count_shared,
    first_batches,
    read_split,
    split_for_finetuning,
    training_splits,
    unique_names,
)
from sc_core.settings.sections import Settings
from sc_storage.damage import require_whole
from sc_storage.pool.tables import prompt_record, read_prompts, write_table
from sc_storage.run.forgotten import read_forgotten
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.running import call, run_task
from sc_tasks.runtime.state import Prompts, State
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, paths, writes_files

INDEX = "index.parquet"
TEST_PROMPTS = "test-prompts"
#: How the names of the units begin that `evaluate` makes from the test rows.
TEST_RESULTS = ("test-", "figures-test-", "shipping-test-")
SPLITS = ("train", "validation", "test")
#: A `Batch` as JSON, for `train` and for `validation`.
Batches = dict[str, dict[str, Any]]
log = logging.getLogger("selfcorrect")


def take_in(state: State) -> None:
    """Add a batch of rows to the state, if the sources have any that it lacks."""
    unfinished = state.run.manifest.unfinished
    is_resumed = _keeps_to_its_rows(state)
    batch = unfinished.batch if is_resumed else _new_batch(state)
    if not batch:
        return
    # If these rows can no longer be read, the next attempt must be free to look again.
    verdicts = unfinished.verdicts if is_resumed else None
    unfinished.batch = {}
    unfinished.verdicts = None
    made = _join(state, batch) if state.batches else _split_first(state, batch)
    unfinished.batch = batch
    unfinished.verdicts = verdicts

    state.add_batch(made)
    for split, own in batch.items():
        state.offsets.setdefault(split, []).extend(own["spans"])
    # A bad test file is named before any model loads. Later it must not stand in training's way.
    if state.iteration == 1 and not is_resumed:
        read_test_rows(state)


def _keeps_to_its_rows(state: State) -> bool:
    """A resumed iteration leaves rows that came since to the next one, so that its work stands."""
    unfinished = state.run.manifest.unfinished
    has_paired = unfinished.verdicts is not None
    if state.iteration > 1:
        return has_paired or bool(unfinished.batch)
    # Before the first seal, the user may be editing the rows to get the run going at all.
    for split in ("train", "validation"):
        source = getattr(state.settings.problem, split) or None
        taken = Batch.from_json(unfinished.batch[split]) if split in unfinished.batch else None
        if source != (taken and taken.source):
            return False
        if taken and find_news(state.settings.path(taken.source), taken.spans).rewritten:
            return False
    return has_paired


def _new_batch(state: State) -> Batches:
    if not state.batches:
        return {split: asdict(batch) for split, batch in first_batches(state.settings).items()}
    batch = {}
    for split, news in find_new_rows(state).items():
        warn_of(news)
        batch[split] = asdict(Batch(getattr(state.settings.problem, split), news.spans))
    return batch


def find_new_rows(state: State) -> dict[str, News]:
    """By `train` and `validation`. A source that is gone has nothing new."""
    found = {}
    for split in ("train", "validation"):
        source = getattr(state.settings.problem, split)
        if source and source_files(path := state.settings.path(source)):
            news = find_news(path, [Span(**span) for span in state.offsets.get(split, [])])
            if news.spans:
                found[split] = news
    return found


def _split_first(state: State, batch: Batches) -> Input:
    generator = state.settings.generator
    share = generator.finetune_share if generator.finetune_steps else 0.0
    in_pool = bool(share) and generator.finetune_in_pool
    stage = split_rows
    if state.settings.splits_by_fault:
        stage = split_rows.with_options(cache_policy=ByContent(reads.SPLIT_BY_FAULT))
    splitting = call(stage, "prompts", 0, batch, share, in_pool, _forgotten_key(state))
    made = run_task(state, splitting, "Reading prompts")
    state.run.manifest.target = made.unit.stats["target"]
    return made


def _join(state: State, batch: Batches) -> Input:
    if not state.index:
        first = state.batches[0]
        shards = [first.file(name) for name in sorted(first.unit.files)]
        indexed = run_task(state, call(index_rows, "index", 0, shards), "Indexing the rows")
        state.index.append(indexed.file(INDEX))
    if held_test := state.find(TEST_PROMPTS):  # This drops them if they are damaged.
        require_whole(state.run, state.settings, held_test.files)
    held_test = state.find(TEST_PROMPTS)
    test = Prompts.of(held_test).test if held_test else []
    iteration = state.iteration
    joining = call(
        join_rows,
        f"prompts-{iteration:03d}",
        iteration,
        state.index,
        batch,
        test,
        _forgotten_key(state),
    )
    made = run_task(state, joining, f"Iteration {iteration}, taking in new rows")
    state.index.append(made.file(INDEX))
    log.info("New rows: %s.", ", ".join(f"{made.unit.stats[split]} {split}" for split in SPLITS))
    return made


def read_test_rows(state: State) -> list[Input]:
    """The shards of the test file as it is now, or else of the rows held out of the log."""
    prompts = state.prompts
    source = state.settings.problem.test
    if not source:
        return prompts.test
    content = state.run.fingerprint["problem.test"]
    held = state.find(TEST_PROMPTS)
    seen = prompts.finetune + prompts.pooled + prompts.validation
    # The run holds these rows, so their file may be gone.
    if held and not state.run.variant and not source_files(state.settings.path(source)):
        return Prompts.of(held).test
    splitting = call(split_test_rows, TEST_PROMPTS, 0, seen, content, _forgotten_key(state))
    made = run_task(state, splitting, "Reading test prompts")
    if held and not state.run.variant and held.unit.files != made.unit.files:
        units = state.run.manifest.units
        stale = [name for name in units if name.startswith(TEST_RESULTS) and name != TEST_PROMPTS]
        if stale:
            log.info("The test file has changed. Results on the old one give way to the new.")
        state.run.drop(*(units[name] for name in stale))
    return Prompts.of(made).test


def _forgotten_key(state: State) -> str | None:
    """The tasks read the forgotten rows from the run, and take this only for their cache keys."""
    return read_forgotten(state.run.folder).key


@task(name="prompts", cache_policy=ByContent(reads.SPLIT))
@writes_files
def split_rows(
    work: Work, batch: Batches, finetune_share: float, in_pool: bool, forgotten: str | None
) -> Stats:
    problem = loaded.problem(work)
    counts: Counter[str] = Counter()
    splits = training_splits(problem, _from_json(batch), counts, read_forgotten(work.run))
    training = splits["train"]
    if finetune_share:
        splits["finetune"], splits["train"] = split_for_finetuning(
            training, finetune_share, problem
        )
    for split, rows in splits.items():
        _write_shards(work, split, _named(rows))
    if in_pool:
        _write_shards(work, "train", _named(splits["finetune"]), "known")
    return {split: len(rows) for split, rows in splits.items()} | {
        **counts,
        "shared_with_training": count_shared(splits["validation"], training, problem),
        "target": problem.target,
        "offensive": problem.offensive,
        "drafts_only": not any(row.prompt for row in training),
        "chat_prompts": not isinstance(training[0].prompt, str),
    }


@task(name="test rows", cache_policy=ByContent(reads.SPLIT_TEST))
@writes_files
def split_test_rows(work: Work, prompts: list[Input], content: str, forgotten: str | None) -> Stats:
    """`content` is the test file's digest."""
    problem = loaded.problem(work)
    counts: Counter[str] = Counter()
    rows = read_split(work.settings.problem.test or "", problem, counts, read_forgotten(work.run))
    _write_shards(work, "test", _named(rows))
    shared = count_shared(rows, list(read_prompts(paths(prompts)).values()), problem)
    return {"test": len(rows), "shared_with_training": shared, "digest": content, **counts}


@task(name="prompts", cache_policy=ByContent(reads.INDEX))
@writes_files
def index_rows(work: Work, prompts: list[Input]) -> Stats:
    problem = loaded.problem(work)
    entries = (
        index_entry(prompt_id, row, problem)
        for shard in prompts
        for prompt_id, row in read_prompts([shard.path]).items()
    )
    write_table(work.out, "index", entries)
    return {}


@task(name="prompts", cache_policy=ByContent(reads.JOIN))
@writes_files
def join_rows(
    work: Work, index: list[Input], batch: Batches, test: list[Input], forgotten: str | None
) -> Stats:
    problem = loaded.problem(work)
    held = pl.read_parquet(paths(index), glob=False)
    test_rows = list(read_prompts(paths(test)).values())
    joining = Joining(held, test_rows, problem, read_forgotten(work.run))
    splits = joining.splits(_from_json(batch))
    for split, named in splits.items():
        _write_shards(work, split, named)
    entries = (
        index_entry(f"{split}/{name}", row, problem)
        for split, named in splits.items()
        for row, name in named
    )
    write_table(work.out, "index", entries)
    counts = {split: len(splits.get(split, ())) for split in SPLITS}
    losses = {reason: count for reason, count in joining.counts.items() if count}
    return counts | losses | {"shared_with_training": 0}


def _from_json(batch: Batches) -> dict[str, Batch]:
    return {split: Batch.from_json(own) for split, own in batch.items()}


def _named(rows: list[Row]) -> list[tuple[Row, str]]:
    return list(zip(rows, unique_names(rows), strict=True))


def _write_shards(work: Work, split: str, named: list[tuple[Row, str]], name: str = "") -> None:
    for shard, span in enumerate(_shards([row for row, _ in named], work.settings)):
        records = (prompt_record(row, split, unique) for row, unique in named[span])
        write_table(work.out, "prompts", records, f"{name or split}-{shard:05d}")


def _shards(rows: list[Row], settings: Settings) -> Iterator[slice]:
    """Logged answers to one prompt lend each other repairs only within a shard, so a shard may run
    on to twice its size to keep them together."""
    size = settings.loop.shard_size
    first = 0
    while first < len(rows):
        end = first + size
        if settings.splits_by_fault:
            limit = min(first + 2 * size, len(rows))
            while end < limit and rows[end].prompt == rows[end - 1].prompt:
                end += 1
        yield slice(first, end)
        first = end
