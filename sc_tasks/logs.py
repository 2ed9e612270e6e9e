"""Pairs from logs: survey how the drafts fail, then spoil those that pass and repair the others."""

import json
import logging
from collections import Counter
from dataclasses import replace

from sc_core.base.stored import write_json
from sc_core.logs.making import Logged, real_traits, repaired_texts, spoiled_texts
from sc_core.logs.realism import Real
from sc_core.logs.similar import similar_words
from sc_core.problems.survey import Survey, fails, require_passing
from sc_core.text.corpus import Corpus
from sc_core.text.feedback import FaultKinds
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


def spoil_again(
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
    return spoil_and_repair(
        execution, prompts, pool, survey, first, sum(sizes[start:]) / sum(sizes)
    )


def spoil_and_repair(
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
        spoil_shard.job(f"spoil-{iteration:03d}-{n:05d}", iteration, file, pool[n], *surveyed)
        for n, file in enumerate(prompts.pooled[first:], first)
    ]
    spoiled = execution.do(jobs, "Spoiling and repairing drafts")
    made = sum((Counter(each.unit.stats["sources"]) for each in spoiled), Counter[str]())
    if execution.manifest.finished < max(iteration, 1):
        log.info(
            "Texts to pair: %s.", ", ".join(f"{n} {name}" for name, n in made.items()) or "none"
        )
    return pool[:first] + extended(pool[first:], spoiled)


@stage_task("survey", id="sc_tasks.logs:survey", reads=reads.SURVEY)
def survey_drafts(work: Work, prompts: list[Input], pool: list[Input]) -> Stats:
    problem, drafts = loaded.problem(work), _drafts(prompts, read_hypotheses(paths(pool)))[1]
    target = problem.target
    require_passing([draft.score for draft in drafts], target)
    found = Survey.of(((draft.prompt, draft.score) for draft in drafts), target)
    passing = {(draft.prompt, draft.text) for draft in drafts if draft.score.reaches(target)}
    corpus = Corpus(passing)
    failing = [draft.text for draft in drafts if fails(draft.score, target)]
    write_table(
        work.out, "examples", ({"prompt": p, "worse": t, "better": t} for p, t in corpus.entries)
    )
    write_json(
        work.out / "survey.json",
        {
            "survey": vars(found) | {"kinds": sorted(found.kinds.common)},
            "traits": real_traits(drafts, problem, corpus),
            "distinct": len(passing),
            "similar": similar_words(corpus, [*failing, *corpus.group_of], work.settings),
        },
    )
    return {"passing": found.passing, "failing": found.failing, "faults": found.counts}


@stage_task("spoil", id="sc_tasks.logs:spoil_shard", reads=reads.SPOIL, spread=True)
def spoil_shard(
    work: Work, prompts: Input, pool: list[Input], survey: Input, passing: Input, share: float = 1
) -> Stats:
    problem, hypotheses = loaded.problem(work), read_hypotheses(paths(pool))
    parents, drafts = _drafts([prompts], hypotheses)
    stored = json.loads(survey.path.read_bytes())
    found = Survey(**stored["survey"] | {"kinds": FaultKinds(frozenset(stored["survey"]["kinds"]))})
    corpus = loaded.corpus(work, passing)
    per_draft = share * work.settings.loop.spoiled / stored["distinct"]
    spoiled, tried = spoiled_texts(
        drafts,
        problem,
        found,
        Real(*stored["traits"]),
        corpus,
        stored["similar"],
        per_draft,
        work.seed(work.name),
    )
    known = {each.id for each in hypotheses}
    new = []
    for made in (*repaired_texts(drafts, problem, corpus), *spoiled):
        child = parents[made.parent].child(made.text, made.source)
        if child.id not in known:
            known.add(child.id)
            new.append(replace(child, score=made.score, iteration=work.iteration))
    write_hypotheses(work.out, "hypotheses", new)
    return {
        "sources": Counter(each.source for each in new),
        "dropped_spoils_no_worse_or_not_needed": tried - len(spoiled),
    }


def _drafts(
    prompts: list[Input], hypotheses: list[Hypothesis]
) -> tuple[list[Hypothesis], list[Logged]]:
    rows = read_prompts(paths(prompts))
    drafts = [each for each in hypotheses if each.source in ("draft", "generator")]
    # A draft that was cut off is no good example, and its repair would teach making up an end.
    drafts = [each for each in drafts if not (each.source == "draft" and each.cut_off)]
    return drafts, [Logged(rows[each.prompt_id], each.text, each.score) for each in drafts]
