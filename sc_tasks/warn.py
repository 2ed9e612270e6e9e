"""Warn: say early that a run is not going to work."""

import logging
from collections.abc import Iterable

from sc_core.data.records import Row, Score
from sc_core.evaluation import warnings
from sc_core.problems.survey import fails
from sc_storage.pool.records import read_hypotheses
from sc_storage.pool.tables import read_prompts
from sc_tasks.evaluate.cases import run_evidence
from sc_tasks.evaluate.figures import Figures
from sc_tasks.initialize import Prompts
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.execution import Execution
from sc_tasks.runtime.stage import Input, Stats, Work, stage_task
from sc_tasks.score import Pool

log = logging.getLogger("selfcorrect")


def warn_of_pool(execution: Execution, iteration: int, prompts: Prompts, pool: Pool) -> None:
    """Before the first learning under a value."""
    if execution.is_open(iteration):
        drafts = [files[0] for files in pool]
        job = try_value.job(f"warn-{iteration:03d}", iteration, prompts.pooled, drafts)
        _say(execution.do([job], "Trying to game the value")[0].unit.stats["warnings"])


def warn_of_validation(execution: Execution, iteration: int, figures: Figures) -> None:
    manifest, draft = execution.manifest, figures["systems"][0]
    if iteration <= manifest.finished:
        return
    if draft["at_target"] is not None and iteration in (1, manifest.changed_at):
        drafts = figures["rows"] * execution.settings.evaluation.samples
        own_file = execution.settings.problem.validation
        _say(
            warnings.too_few_to_measure(
                round(drafts * (1 - draft["at_target"])), "validation", own_file
            )
        )
    # Until labels let a corrector deliver, its promotions say nothing of how it learns.
    needs_no_labels = not run_evidence(execution).min_right
    decisions = manifest.promotions.decisions
    leads = (each.difference for each in decisions if each.against or needs_no_labels)
    _say(warnings.stalled([lead for lead in leads if lead is not None]))


def _say(lines: Iterable[str]) -> None:
    for line in lines:
        log.warning("%s", line)


@stage_task("warn", id="sc_tasks.warn:try_value", reads=reads.VALUE)
def try_value(work: Work, prompts: list[Input], drafts: list[Input]) -> Stats:
    problem, failing = loaded.problem(work), list[tuple[Row, str, Score]]()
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
