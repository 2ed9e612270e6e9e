"""Draft: the first texts of rows that have just joined the run."""

from prefect import task

from sc_core.data.records import Row
from sc_core.repair.candidates import Costs, tally
from sc_core.repair.drafts import was_cut_off
from sc_storage.pool.records import Hypothesis, write_hypotheses
from sc_storage.pool.tables import read_prompts
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.running import call, run_shards
from sc_tasks.runtime.state import State
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, writes_files


def sample_drafts(state: State) -> dict[int, Input]:
    """The unscored drafts of each shard that the pool lacks, by the shard's number."""
    prompts = state.prompts.pooled
    iteration = state.pool_iteration
    shards = range(len(state.pool), len(prompts))
    calls = [
        call(sample_shard, f"initialize-{iteration:03d}-{shard:05d}", iteration, prompts[shard])
        for shard in shards
    ]
    made = run_shards(state, calls, "Collecting drafts")
    return {
        shard: each.file("candidates.parquet") for shard, each in zip(shards, made, strict=True)
    }


@task(name="initialize", cache_policy=ByContent(reads.SAMPLE))
@writes_files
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
