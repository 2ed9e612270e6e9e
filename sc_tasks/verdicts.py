"""Verdicts: find the training text that each of people's verdicts is about."""

from dataclasses import astuple

import polars as pl

from sc_core.data.records import Row, Score
from sc_core.data.verdicts import Verdict, judged_texts
from sc_core.problems.verdicts import read_verdicts
from sc_storage.pool.records import Hypothesis
from sc_storage.pool.tables import read_prompts, write_table
from sc_storage.run.labels import read_labels
from sc_tasks.initialize import Prompts
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.execution import Execution
from sc_tasks.runtime.stage import Input, Stats, Work, paths, stage_task
from sc_tasks.score import Pool

VERDICTS = "verdicts.parquet"


def take_verdicts(
    execution: Execution, iteration: int, prompts: Prompts, pool: Pool
) -> Input | None:
    """An iteration goes by the verdicts that there were when it first came to pair."""
    name, run = f"verdicts-{iteration:03d}", execution.run.folder
    held = execution.manifest.units.get(name)
    if execution.is_open(iteration):
        held = None  # More rows may have joined since.
    elif held is None:
        return None
    elif not held.damage(run):
        return execution.made(name).file(VERDICTS)
    # Files of verdicts mostly grow at the end, so a damaged table can be made from their start.
    reviewed = [verdict for label in read_labels(run) for verdict in label.as_verdicts()]
    verdicts = (read_verdicts(execution.settings) + reviewed)[
        : held.stats["verdicts_read"] if held else None
    ]
    if not verdicts:
        return None
    listed = [astuple(verdict) for verdict in verdicts]
    job = match_verdicts.job(name, iteration, prompts.pooled, pool, listed)
    (made,) = execution.do([job], f"Iteration {iteration}, {len(verdicts)} verdicts")
    return made.file(VERDICTS)


@stage_task("verdicts", id="sc_tasks.verdicts:match_verdicts", reads=reads.VALUE)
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
