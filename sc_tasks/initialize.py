"""Initialize: store the prompts in shards, and sample the first drafts."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import reduce

from sc_core.data.records import Row
from sc_core.data.spans import spans_digest
from sc_core.problems.intake import Batch
from sc_core.problems.splits import (
    count_shared,
    first_batches,
    read_split,
    split_for_finetuning,
    training_splits,
    unique_names,
)
from sc_core.repair.candidates import Costs, tally
from sc_core.repair.drafts import was_cut_off
from sc_core.settings.sections import Settings
from sc_storage.pool.records import Hypothesis, write_hypotheses
from sc_storage.pool.tables import prompt_record, read_prompts, write_table
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.execution import TEST_PROMPTS, Execution
from sc_tasks.runtime.stage import Input, Stats, Work, paths, stage_task

log = logging.getLogger("selfcorrect")


@dataclass(frozen=True)
class Prompts:
    """The shards of the rows, by split. All but two may be empty."""

    finetune: list[Input]
    #: Training prompts that the generator was also tuned on.
    known: list[Input]
    train: list[Input]
    validation: list[Input]
    #: Held out of a log. Those of `problem.test` come from `store_test_prompts`.
    test: list[Input]
    #: Training prompts that joined the run later.
    joined: list[Input] = field(default_factory=list)

    @classmethod
    def of(cls, made: Input) -> "Prompts":
        names = ("finetune", "known", "train", "validation", "test")
        files = sorted(made.unit.files)
        return cls(*([made.file(f) for f in files if f.startswith(f"prompts.{n}-")] for n in names))

    @property
    def pooled(self) -> list[Input]:
        """Those whose hypotheses make the pool. A shard's place here never changes."""
        return self.train + self.known + self.joined

    def adding(self, batch: Input) -> "Prompts":
        new = Prompts.of(batch)
        held_out = {"validation": self.validation + new.validation, "test": self.test + new.test}
        return replace(self, joined=self.joined + new.train, **held_out)


def store_prompts(execution: Execution) -> Prompts:
    """Read every input file now, so that a bad row stops the run before any model loads."""
    settings, manifest = execution.settings, execution.manifest
    generator = settings.generator
    if "prompts" not in manifest.units:
        first = first_batches(settings)
        manifest.batches = {"prompts": {split: asdict(batch) for split, batch in first.items()}}
    batches = batches_of(execution, "prompts")
    # Logs are split by how their drafts fail, which takes the value.
    stage = replace(split_rows, reads=reads.SPLIT_LOGS) if settings.splits_by_fault else split_rows
    share = generator.finetune_share if generator.finetune_steps else 0
    in_pool = bool(generator.finetune_steps) and generator.finetune_in_pool
    pinned = {"problem.validation": settings.problem.validation} | {
        f"problem.{split}": spans_digest(batch.spans) for split, batch in batches.items()
    }
    job = replace(stage.job("prompts", 0, share, in_pool), unkeyed={"batches": batches})
    (made,) = execution.do([replace(job, pinned=pinned)], "Reading prompts")
    if not manifest.finished:
        manifest.target = made.unit.stats["target"]
    # Once there is other work, an edit of the test file must not stand in its way.
    if settings.problem.test and list(manifest.units) == ["prompts"]:
        store_test_prompts(execution)
    return Prompts.of(made)


def batches_of(execution: Execution, name: str) -> dict[str, Batch]:
    return {key: Batch.from_json(each) for key, each in execution.manifest.batches[name].items()}


def store_test_prompts(execution: Execution) -> list[Input]:
    prompts, units = stored_prompts(execution), execution.manifest.units
    if not execution.settings.problem.test:
        return prompts.test
    seen = [*prompts.finetune, *prompts.known, *prompts.train, *prompts.validation, *prompts.joined]
    job, held = split_test_rows.job(TEST_PROMPTS, 0, seen), units.get(TEST_PROMPTS)
    if not execution.variant and held and execution.has_changed("problem.test"):
        log.info("The test file has changed. Results on the old one give way to the new.")
        stale = ("test-", "figures-test-", "shipping-test-")
        execution.run.forget(*(unit for name, unit in units.items() if name.startswith(stale)))
    return Prompts.of(execution.do([job], "Reading test prompts")[0]).test


def stored_prompts(execution: Execution) -> Prompts:
    manifest = execution.manifest
    first, *later = (execution.made(name) for name in manifest.batches if name in manifest.units)
    return reduce(Prompts.adding, later, Prompts.of(first))


def sample_drafts(
    execution: Execution, prompts: Prompts, iteration: int = 0, first: int = 0
) -> list[Input]:
    """For the shards from `first` on."""
    jobs = [
        sample_shard.job(f"initialize-{iteration:03d}-{shard:05d}", iteration, file)
        for shard, file in enumerate(prompts.pooled[first:], first)
    ]
    return [made.file("candidates.parquet") for made in execution.do(jobs, "Sampling drafts")]


@stage_task("prompts", id="sc_tasks.initialize:split_rows", reads=reads.SPLIT)
def split_rows(
    work: Work,
    finetune_share: float,
    in_pool: bool = False,
    batches: dict[str, Batch] | None = None,
) -> Stats:
    problem, counts = loaded.problem(work), Counter[str]()
    splits = training_splits(problem, batches, counts)
    training, validation = splits["train"], splits["validation"]
    if finetune_share:
        splits["finetune"], splits["train"] = split_for_finetuning(
            training, finetune_share, problem
        )
    for split, rows in splits.items():
        write_shards(work, split, _named(rows))
    if in_pool:
        write_shards(work, "train", _named(splits["finetune"]), "known")
    return {split: len(rows) for split, rows in splits.items()} | {
        **counts,
        "shared_with_training": count_shared(validation, training, problem),
        "target": problem.target,
        "offensive": problem.offensive,
        "drafts_only": not any(row.prompt for row in training),
        "chat_prompts": not isinstance(training[0].prompt, str),
    }


@stage_task("prompts", id="sc_tasks.initialize:split_test_rows", reads=reads.SPLIT_TEST)
def split_test_rows(work: Work, prompts: list[Input]) -> Stats:
    problem = loaded.problem(work)
    rows = read_split(work.settings.problem.test or "", problem)
    write_shards(work, "test", _named(rows))
    shared = count_shared(rows, list(read_prompts(paths(prompts)).values()), problem)
    return {"test": len(rows), "shared_with_training": shared}


def write_shards(work: Work, split: str, named: list[tuple[Row, str]], name: str = "") -> None:
    for shard, span in enumerate(_shards([row for row, _ in named], work.settings)):
        records = (prompt_record(row, split, unique) for row, unique in named[span])
        write_table(work.out, "prompts", records, f"{name or split}-{shard:05d}")


def _named(rows: list[Row]) -> list[tuple[Row, str]]:
    return list(zip(rows, unique_names(rows), strict=True))


def _shards(rows: list[Row], settings: Settings) -> Iterator[slice]:
    """Logged answers to one prompt lend each other repairs only within a shard, so one may run on
    to twice its size to keep them together."""
    loop, first = settings.loop, 0
    while first < len(rows):
        end, limit = first + loop.shard_size, min(first + 2 * loop.shard_size, len(rows))
        while settings.splits_by_fault and end < limit and rows[end].prompt == rows[end - 1].prompt:
            end += 1
        yield slice(first, end)
        first = end


@stage_task("initialize", id="sc_tasks.initialize:sample_shard", reads=reads.SAMPLE, spread=True)
def sample_shard(work: Work, prompts: Input) -> Stats:
    drafts, costs = fresh_drafts(work, read_prompts([prompts.path]), work.settings.loop.samples)
    write_hypotheses(work.out, "candidates", drafts)
    return dict(costs)


def fresh_drafts(work: Work, rows: dict[str, Row], samples: int) -> tuple[list[Hypothesis], Costs]:
    """Unscored drafts for a shard's prompts. A row with its own draft calls no generator."""
    costs = Costs(float)
    drafts = [
        Hypothesis(key, row.draft, "draft", cut_off=was_cut_off(row))
        for key, row in rows.items()
        if row.draft is not None
    ]
    if samples and (wanted := [prompt_id for prompt_id, row in rows.items() if row.draft is None]):
        sampled = loaded.generator(work).generate(
            [rows[prompt_id].prompt for prompt_id in wanted],
            work.settings.generator.decoding("sample"),
            samples,
            [work.seed(prompt_id) for prompt_id in wanted],
        )
        for prompt_id, completions in zip(wanted, sampled, strict=True):
            tally(completions, "generator", costs)
            drafts += [
                Hypothesis(prompt_id, made.text, "generator", cut_off=made.cut_off)
                for made in completions
                if not made.skipped
            ]
    return drafts, costs
