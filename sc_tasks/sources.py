"""Sources: survey the drafts, and then let each source of pairs make its texts, shard by shard."""

import json
import logging
from collections import Counter
from dataclasses import replace

from prefect import task

from sc_core.base.grouping import grouped
from sc_core.base.stored import write_json
from sc_core.pairs.base import Draft, Logs
from sc_core.pairs.sources import text_makers
from sc_core.problems.survey import Survey, require_passing
from sc_storage.pool.records import Hypothesis, read_hypotheses, write_hypotheses
from sc_storage.pool.tables import count_rows, read_prompts, read_table, write_table
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.running import call, run_shards, run_task
from sc_tasks.runtime.state import Pool, State
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, paths, writes_files
from sc_tasks.score import extended

#: New rows are surveyed with so many earlier ones, as a small batch alone shows few faults.
EARLIER_ROWS = 1000
log = logging.getLogger("selfcorrect")


def ask_sources(state: State, new_shards: list[int], verdicts: Input | None) -> Pool:
    """The pool, with the texts that the sources of pairs make for the new shards."""
    # Another value finds other faults, so then the sources start anew on every shard.
    starts_anew = state.has_changed((*reads.VALUE, "loop.sources"))
    shards = list(range(len(state.pool))) if starts_anew else new_shards
    if not (shards and text_makers(state.settings)):
        return state.pool
    survey, share = _survey(state, shards[0], verdicts)
    iteration = state.pool_iteration
    calls = [
        call(
            make_texts,
            f"texts-{iteration:03d}-{shard:05d}",
            iteration,
            prompts=state.prompts.pooled[shard],
            pool=state.pool[shard],
            survey=survey.file("survey.json"),
            passing=survey.file("examples.parquet"),
            share=share,
        )
        for shard in shards
    ]
    made = run_shards(state, calls, "Corrupting and repairing drafts")
    counts: Counter[str] = Counter()
    for each in made:
        counts.update(each.unit.stats["sources"])
    listed = ", ".join(f"{count} {source}" for source, count in counts.items())
    log.info("Texts to pair: %s.", listed or "none")
    return extended(state.pool, dict(zip(shards, made, strict=True)))


def _survey(state: State, first: int, verdicts: Input | None) -> tuple[Input, float]:
    """Of the shards from `first` on and the latest before them, with their share of all rows."""
    prompts = state.prompts.pooled
    sizes = [count_rows(shard.path) for shard in prompts]
    start = first
    while start and sum(sizes[start:first]) < EARLIER_ROWS:
        start -= 1
    iteration = state.pool_iteration
    name = f"survey-{iteration:03d}" if iteration else "survey"
    files = [file for files in state.pool[start:] for file in files]
    surveying = call(survey_drafts, name, iteration, prompts[start:], files, verdicts)
    survey = run_task(state, surveying, "Surveying the drafts")
    if state.iteration == 1:
        log.info(
            "Of the training drafts, %(passing)d pass and %(failing)d fail.", survey.unit.stats
        )
    return survey, sum(sizes[start:]) / sum(sizes)


@task(name="survey", cache_policy=ByContent(reads.SURVEY))
@writes_files
def survey_drafts(
    work: Work, prompts: list[Input], pool: list[Input], verdicts: Input | None
) -> Stats:
    problem = loaded.problem(work)
    drafts = _drafts(prompts, read_hypotheses(paths(pool)))
    require_passing([draft.score for draft in drafts], problem.target)
    logs = Logs.of(problem, list(drafts))
    if verdicts:
        logs.rewrites = _rewrites(drafts, verdicts)
    passing = (
        {"prompt": prompt, "worse": text, "better": text} for prompt, text in logs.corpus.entries
    )
    write_table(work.out, "examples", passing)
    write_json(
        work.out / "survey.json",
        {
            "faults": logs.faults.as_json(),
            "distinct": logs.passing_in_run,
            "sources": {source.name: source.survey(logs) for source in text_makers(work.settings)},
        },
    )
    faults = logs.faults
    return {"passing": faults.passing, "failing": faults.failing, "faults": faults.counts}


@task(name="make texts", cache_policy=ByContent(reads.MAKE_TEXTS))
@writes_files
def make_texts(
    work: Work, prompts: Input, pool: list[Input], survey: Input, passing: Input, share: float
) -> Stats:
    """`share` of the run's rows were surveyed."""
    hypotheses = read_hypotheses(paths(pool))
    drafts = _drafts([prompts], hypotheses)
    surveyed = json.loads(survey.path.read_bytes())
    logs = Logs(
        problem=loaded.problem(work),
        drafts=list(drafts),
        corpus=loaded.corpus(work, passing),
        faults=Survey.from_json(surveyed["faults"]),
        passing_in_run=surveyed["distinct"] / share,
    )
    known = {each.id for each in hypotheses}
    new = []
    for source in text_makers(work.settings):
        seed = work.seed(work.name, source.name)
        for made in source.texts(logs, surveyed["sources"][source.name], seed):
            child = drafts[made.parent].child(made.text, made.source)
            if child.id not in known:
                known.add(child.id)
                new.append(replace(child, score=made.score, iteration=work.iteration))
    write_hypotheses(work.out, "hypotheses", new)
    return {"sources": Counter(each.source for each in new), **logs.dropped}


def _rewrites(drafts: dict[Draft, Hypothesis], verdicts: Input) -> dict[Draft, list[str]]:
    """The texts that people wrote or approved for each draft's row."""
    approved = grouped(
        (judged["prompt_id"], judged["text"])
        for judged in read_table([verdicts.path])
        if judged["verdict"] != "reject"
    )
    return {draft: approved.get(each.prompt_id, []) for draft, each in drafts.items()}


def _drafts(prompts: list[Input], hypotheses: list[Hypothesis]) -> dict[Draft, Hypothesis]:
    """The drafts among the hypotheses, as the sources take them."""
    rows = read_prompts(paths(prompts))
    return {
        Draft(rows[each.prompt_id], each.text, each.score): each
        for each in hypotheses
        # A logged draft that was cut off is no good example, and its repair would make up an end.
        if each.source == "generator" or (each.source == "draft" and not each.cut_off)
    }
