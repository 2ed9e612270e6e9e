"""Verdicts: find the training text that each of people's verdicts is about."""

import logging
from dataclasses import astuple

import polars as pl
from prefect import task

from sc_core.data.records import Row, Score
from sc_core.data.verdicts import Verdict, judged_texts
from sc_core.problems.verdicts import read_verdicts
from sc_storage.pool.records import Hypothesis
from sc_storage.pool.tables import read_prompts, write_table
from sc_storage.run.forgotten import read_forgotten
from sc_storage.run.labels import read_labels
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.running import call, run_task
from sc_tasks.runtime.state import Pool, State
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, paths, writes_files

VERDICTS = "verdicts.parquet"
log = logging.getLogger("selfcorrect")


def given_verdicts(state: State) -> list[Verdict]:
    """Those of the user's files, but for the verdicts on rows that were forgotten."""
    forgotten = read_forgotten(state.run.folder)
    verdicts = read_verdicts(state.settings)
    kept = [verdict for verdict in verdicts if not forgotten.has_id(verdict.id)]
    if skipped := len(verdicts) - len(kept):
        log.info("%d verdicts are on forgotten rows, and are skipped.", skipped)
    return kept


def take_verdicts(state: State) -> Input | None:
    """An iteration goes by the verdicts that there were when it first drew its pairs."""
    labels = read_labels(state.run.folder)
    reviewed = [verdict for label in labels for verdict in label.as_verdicts()]
    verdicts = given_verdicts(state) + reviewed
    # Verdicts are mostly added at the end, so the first so many are those of that time.
    verdicts = verdicts[: state.run.manifest.unfinished.verdicts]
    if not verdicts:
        return None
    iteration = state.iteration
    listed = [astuple(verdict) for verdict in verdicts]
    matching = call(
        match_verdicts,
        f"verdicts-{iteration:03d}",
        iteration,
        state.prompts.pooled,
        state.pool,
        listed,
    )
    return run_task(state, matching, f"Iteration {iteration}, {len(listed)} verdicts").file(
        VERDICTS
    )


@task(name="verdicts", cache_policy=ByContent(reads.VALUE))
@writes_files
def match_verdicts(
    work: Work, prompts: list[Input], pool: Pool, listed: list[tuple[str, str, str | None]]
) -> Stats:
    verdicts = [Verdict(*each) for each in listed]
    ids = {verdict.id for verdict in verdicts}
    rows = {
        prompt_id: row
        for shard in prompts
        for prompt_id, row in read_prompts([shard.path]).items()
        if str(row.id) in ids
    }
    judged, skipped = judged_texts(verdicts, rows)
    texts = [Hypothesis(prompt_id, text, "verdict") for prompt_id, text in judged]
    scores = _scores(work, texts, rows, pool)
    records = (
        {"iteration": work.iteration, "prompt_id": text.prompt_id, "hypothesis_id": text.id}
        | {"verdict": verdict, "text": text.text}
        | {"value": scores[text.id].value, "feedback": scores[text.id].feedback}
        for text, verdict in zip(texts, judged.values(), strict=True)
    )
    write_table(work.out, "verdicts", records)
    return {"verdicts_read": len(verdicts), "verdicts": len(judged), **skipped}


def _scores(
    work: Work, texts: list[Hypothesis], rows: dict[str, Row], pool: Pool
) -> dict[str, Score]:
    """By hypothesis id. The value is asked only about texts that the pool lacks."""
    pooled = (
        pl.scan_parquet([path for files in pool for path in paths(files)], glob=False)
        .select("hypothesis_id", "value", "feedback")
        .filter(pl.col("hypothesis_id").is_in([each.id for each in texts]))
    )
    scores = {known: Score(value, said) for known, value, said in pooled.collect().iter_rows()}
    new = [each for each in texts if each.id not in scores]
    found = loaded.problem(work).judge([rows[e.prompt_id] for e in new], [e.text for e in new])
    return scores | {each.id: score for each, score in zip(new, found, strict=True)}
