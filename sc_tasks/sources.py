"""Sources: survey the drafts, and then let each source of pairs make its texts, shard by shard."""

import json
import logging
from collections import Counter
from dataclasses import replace

from sc_core.base.stored import write_json
from sc_core.pairs.base import Draft, Logs
from sc_core.pairs.sources import text_makers
from sc_core.problems.survey import Survey, require_passing
from sc_storage.pool.records import Hypothesis, read_hypotheses, write_hypotheses
from sc_storage.pool.tables import count_rows, read_prompts, write_table
from sc_tasks.initialize import Prompts
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.execution import Execution
from sc_tasks.runtime.stage import Input, Stats, Work, paths, stage_task
from sc_tasks.score import Pool, extended

#: New rows are surveyed with so many earlier ones, as a small batch alone shows few faults.
EARLIER_ROWS = 1000
log = logging.getLogger("selfcorrect")


def survey_logs(execution: Execution, prompts: Prompts, pool: Pool) -> Input:
    job = survey_drafts.job("survey", 0, prompts.pooled, [file for files in pool for file in files])
    (made,) = execution.do([job], "Surveying the drafts")
    if not execution.manifest.finished:
        log.info("Of the training drafts, %(passing)d pass and %(failing)d fail.", made.unit.stats)
    return made


def add_later_texts(
    execution: Execution, iteration: int, prompts: Prompts, pool: Pool, first: int
) -> Pool:
    """The shards from `first` on, to fail as they and the latest before them do."""
    sizes = [count_rows(file.path) for file in prompts.pooled]
    start = first
    while start and sum(sizes[start:first]) < EARLIER_ROWS:
        start -= 1
    files = [file for files in pool[start:] for file in files]
    job = survey_drafts.job(f"survey-{iteration:03d}", iteration, prompts.pooled[start:], files)
    (survey,) = execution.do([job], f"Iteration {iteration}, surveying the drafts")
    return add_texts(execution, prompts, pool, survey, first, sum(sizes[start:]) / sum(sizes))


def add_texts(
    execution: Execution,
    prompts: Prompts,
    pool: Pool,
    survey: Input,
    first: int = 0,
    share: float = 1,
) -> Pool:
    """`share` of all rows were surveyed, and get that share of `loop.spoiled`."""
    surveyed = survey.file("survey.json"), survey.file("examples.parquet"), share
    iteration = survey.unit.iteration
    jobs = [
        make_texts.job(f"spoil-{iteration:03d}-{n:05d}", iteration, file, pool[n], *surveyed)
        for n, file in enumerate(prompts.pooled[first:], first)
    ]
    by_shard = execution.do(jobs, "Corrupting and repairing drafts")
    made = sum((Counter(each.unit.stats["sources"]) for each in by_shard), Counter[str]())
    if execution.manifest.finished < max(iteration, 1):
        log.info(
            "Texts to pair: %s.", ", ".join(f"{n} {name}" for name, n in made.items()) or "none"
        )
    return pool[:first] + extended(pool[first:], by_shard)


@stage_task("survey", id="sc_tasks.sources:survey", reads=reads.SURVEY)
def survey_drafts(work: Work, prompts: list[Input], pool: list[Input]) -> Stats:
    problem = loaded.problem(work)
    drafts = list(_drafts(prompts, read_hypotheses(paths(pool))))
    require_passing([draft.score for draft in drafts], problem.target)
    logs = Logs.of(problem, drafts)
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


@stage_task("spoil", id="sc_tasks.sources:make_texts", reads=reads.MAKE_TEXTS, spread=True)
def make_texts(
    work: Work, prompts: Input, pool: list[Input], survey: Input, passing: Input, share: float = 1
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


def _drafts(prompts: list[Input], hypotheses: list[Hypothesis]) -> dict[Draft, Hypothesis]:
    """The drafts among the hypotheses, as the sources take them."""
    rows = read_prompts(paths(prompts))
    return {
        Draft(rows[each.prompt_id], each.text, each.score): each
        for each in hypotheses
        # A logged draft that was cut off is no good example, and its repair would make up an end.
        if each.source == "generator" or (each.source == "draft" and not each.cut_off)
    }
