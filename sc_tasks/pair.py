"""Pair: draw an iteration's training pairs from the pool, and word their feedback."""

from collections import Counter
from collections.abc import Iterator

from prefect import task

from sc_core.base.grouping import grouped
from sc_core.data.records import Row, prompt_text
from sc_core.pairs.base import Pair
from sc_core.pairs.sources import choose_sources
from sc_core.pairs.tries import with_best_tries
from sc_core.problems.base import Problem
from sc_storage.pool.database import connect
from sc_storage.pool.records import write_pairs
from sc_storage.pool.sampling import Sampler
from sc_storage.pool.tables import read_prompts, read_table
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.running import call, run_task
from sc_tasks.runtime.state import Pool, State
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, paths, writes_files


def sample_pairs(state: State, verdicts: Input | None) -> Input:
    """This iteration's pairs, as the corrector sees them."""
    iteration = state.iteration
    recent = state.settings.loop.recent
    pool = [files[-recent:] for files in state.pool] if recent else state.pool
    pairing = call(pair, f"pair-{iteration:03d}", iteration, pool, state.prompts.pooled, verdicts)
    made = run_task(state, pairing, f"Iteration {iteration}, pairing")
    # From here on, a resumed iteration leaves new verdicts to the next one.
    state.run.manifest.unfinished.verdicts = verdicts.unit.stats["verdicts_read"] if verdicts else 0
    state.run.flush()
    return made.file("examples.parquet")


@task(name="pair", cache_policy=ByContent(reads.PAIR))
@writes_files
def pair(work: Work, pool: Pool, prompts: list[Input], verdicts: Input | None) -> Stats:
    problem = loaded.problem(work)
    settings = loaded.corrector_settings(work)
    sources = choose_sources(settings)
    reads_tries = settings.inference.guards and any(source.has_unread_tries for source in sources)
    shards = [paths(files) for files in pool]
    judged = verdicts.path if verdicts else None
    with connect(settings.compute.sql_memory, settings.compute.threads, work.scratch) as database:
        sampler = Sampler(database, shards, settings.loop, work.iteration, problem.target, judged)
        sample = sampler.draw(sources)
        tries = sampler.tries(sample.pairs) if reads_tries else {}

    pairs = sample.pairs
    objections: Counter[str] = Counter()
    if tries:
        for row, drawn in _with_rows(prompts, pairs):
            drawn.prompt = prompt_text(row.prompt)
        pairs, objections = with_best_tries(problem, pairs, tries)

    with_rows = list(_with_rows(prompts, pairs))
    rows = {drawn.prompt_id: row for row, drawn in with_rows}
    pairs = []
    for source in sources:
        own = [(row, drawn) for row, drawn in with_rows if drawn.source == source.name]
        pairs += source.teach(problem, own)
    pairs.sort(key=lambda drawn: drawn.draw)

    for drawn in pairs:
        row = rows[drawn.prompt_id]
        drawn.prompt = prompt_text(row.prompt)
        drawn.feedback = _feedback(problem, row, drawn) if settings.loop.feedback else None
    write_pairs(work.out, work.iteration, pairs)
    return {
        **sample.totals,
        **objections,
        "pairs": len(pairs),
        "subset_of_siblings": sum(drawn.subset for drawn in pairs),
    }


def _feedback(problem: Problem, row: Row, drawn: Pair) -> str | None:
    # Advice comes at inference whether or not the text is good, so here too.
    if drawn.kind == "keep" and not problem.advises:
        return None
    return problem.pair_feedback(row, drawn.worse, drawn.feedback, drawn.better)


def _with_rows(prompts: list[Input], pairs: list[Pair]) -> Iterator[tuple[Row, Pair]]:
    by_prompt = grouped((drawn.prompt_id, drawn) for drawn in pairs)
    for shard in prompts:  # One at a time, as all of them may not fit in memory.
        if any(each["prompt_id"] in by_prompt for each in read_table([shard.path], ["prompt_id"])):
            for prompt_id, row in read_prompts([shard.path]).items():
                yield from ((row, drawn) for drawn in by_prompt.get(prompt_id, ()))
