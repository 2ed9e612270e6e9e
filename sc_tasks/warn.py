"""Warn: say early that a run is not going to work."""

import logging
from collections.abc import Iterable

from prefect import task

from sc_core.data.records import Row, Score
from sc_core.evaluation import Metrics, warnings
from sc_core.problems.survey import fails
from sc_storage.pool.records import read_hypotheses
from sc_storage.pool.tables import read_prompts
from sc_tasks.evaluate.cases import run_evidence
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.running import call, run_task
from sc_tasks.runtime.state import State
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, writes_files

log = logging.getLogger("selfcorrect")


def warn_of_pool(state: State) -> None:
    """Before the first learning under a value."""
    iteration = state.iteration
    if iteration == 1 or state.has_changed(reads.VALUE):
        drafts = [files[0] for files in state.pool]
        trying = call(try_value, f"warn-{iteration:03d}", iteration, state.prompts.pooled, drafts)
        _say(
            run_task(state, trying, "Testing whether junk can pass the checker").unit.stats[
                "warnings"
            ]
        )


def warn_of_validation(state: State, metrics: Metrics) -> None:
    manifest = state.run.manifest
    passing_share = metrics["systems"][0]["at_target"]
    is_new_ground = state.changed or manifest.unfinished.batch
    if passing_share is not None and is_new_ground:
        drafts = metrics["rows"] * state.settings.evaluation.samples
        failing = round(drafts * (1 - passing_share))
        _say(warnings.too_few_to_measure(failing, "validation", state.settings.problem.validation))
    # Until labels let a corrector deliver, its promotions say nothing of how it learns.
    needs_no_labels = not run_evidence(state).min_right
    decisions = manifest.promotions.decisions
    leads = (each.difference for each in decisions if each.against or needs_no_labels)
    _say(warnings.stalled([lead for lead in leads if lead is not None]))


def _say(lines: Iterable[str]) -> None:
    for line in lines:
        log.warning("%s", line)


@task(name="warn", cache_policy=ByContent(reads.VALUE))
@writes_files
def try_value(work: Work, prompts: list[Input], drafts: list[Input]) -> Stats:
    problem = loaded.problem(work)
    failing: list[tuple[Row, str, Score]] = []
    has_drafts = False
    for shard, file in zip(prompts, drafts, strict=True):
        rows = read_prompts([shard.path])
        own = [h for h in read_hypotheses([file.path]) if h.source in ("draft", "generator")]
        has_drafts |= bool(own)
        failing += [
            (rows[each.prompt_id], each.text, each.score)
            for each in own
            if fails(each.score, problem.target)
        ]
        if len(failing) >= warnings.FEW_FAILURES:
            break
    # A pool that starts from references says nothing yet of how often drafts fail.
    too_few = warnings.too_few_to_learn(len(failing)) if has_drafts else ()
    return {"warnings": [*too_few, *warnings.gaming(failing, problem)]}
