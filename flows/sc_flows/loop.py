"""Self-corrective learning, stage by stage.

Every flow walks the run from its start. Finished work is only checked against its files, so the
same few lines begin a run, resume it and repair it.
"""

from typing import Annotated

from prefect import flow
from pydantic import Field

from sc_core.base.errors import SelfcorrectError
from sc_core.pairs.sources import text_makers
from sc_tasks.cross_fit import learn_folds, needs_cross_fitting
from sc_tasks.evaluate.figures import Figures, quick_figures
from sc_tasks.evaluate.policies import store_policy
from sc_tasks.evaluate.rivals import draft, run_corrector, run_rivals, tune_rivals
from sc_tasks.explore import explore
from sc_tasks.finetune import finetune_generator
from sc_tasks.grow import grow
from sc_tasks.initialize import sample_drafts, store_prompts
from sc_tasks.intake import start_over_if_due, tell_of_waiting_rows
from sc_tasks.learn import learn, prepare_corrector
from sc_tasks.pair import sample_pairs
from sc_tasks.promote import promote
from sc_tasks.record import close_iteration, close_training, stored_figures
from sc_tasks.runtime.execution import Execution
from sc_tasks.runtime.opening import absolute, open_for_training, training_settings
from sc_tasks.runtime.stage import Input
from sc_tasks.score import add_to_pool, start_pool
from sc_tasks.sources import add_texts, survey_logs
from sc_tasks.warn import warn_of_pool, warn_of_validation


def run_loop(execution: Execution, iterations: int) -> list[Figures]:
    execution.begin_training(iterations)
    start_over_if_due(execution)
    settings, history, before = execution.settings, [], execution.manifest.finished
    prompts = store_prompts(execution)
    if settings.generator.finetune_steps:
        finetune_generator(execution, prompts)
    pool = start_pool(execution, prompts, sample_drafts(execution, prompts))
    warn_of_pool(execution, 1, prompts, pool)
    checkpoint = validation = survey = None
    if text_makers(settings):
        survey = survey_logs(execution, prompts, pool)
        pool = add_texts(execution, prompts, pool, survey)

    folds: list[Input] = []
    cross_fits = needs_cross_fitting(execution)
    last = max(iterations, execution.manifest.finished)
    for iteration in range(1, last + 1):
        prompts, pool = grow(execution, iteration, prompts, pool)
        # An untrained corrector has nothing to add.
        if checkpoint and execution.settings.loop.explore != "none":
            corrections = explore(execution, iteration, prompts, pool, checkpoint)
            pool = add_to_pool(execution, iteration, prompts, pool, corrections)
        pairs = sample_pairs(execution, iteration, prompts, pool)
        checkpoint = learn(
            execution, iteration, pairs, checkpoint or prepare_corrector(execution, pairs, survey)
        )
        if cross_fits:
            folds = learn_folds(execution, iteration, prompts, pairs, survey, folds)
        if execution.is_outdated(iteration):
            history += stored_figures(execution, iteration)
            continue
        if validation is None or iteration > execution.manifest.finished:
            validation = draft(execution, "validation", prompts.validation, iteration)
            tuned = tune_rivals(execution, validation)
            rivals = run_rivals(execution, validation, tuned)
        corrected = run_corrector(execution, validation, iteration, checkpoint)
        history.append(quick_figures(execution, validation, iteration, corrected, rivals))
        if iteration > before or iteration == last:
            promote(execution, iteration, validation, corrected)
        warn_of_validation(execution, iteration, history[-1])
        close_iteration(execution, iteration, history[-1])

    if validation:
        store_policy(execution, validation, tuned)
    close_training(execution)
    if execution.manifest.finished == before:
        tell_of_waiting_rows(execution)
    return history


@flow(name="train", persist_result=False)
def train(run: str, config: str | None = None, overrides: list[str] | None = None) -> list[Figures]:
    """Run or resume the loop up to `loop.iterations`. `config` is needed only the first time."""
    folder = absolute(run, "run")
    settings = training_settings(folder, config, overrides or [])
    with open_for_training(folder, settings, "train") as execution:
        return run_loop(execution, settings.loop.iterations)


@flow(name="iterate", persist_result=False)
def iterate(
    run: str,
    config: str | None = None,
    iteration: Annotated[int, Field(ge=1)] | None = None,
    overrides: list[str] | None = None,
) -> list[Figures]:
    """Run one more iteration; or with `iteration`, that one unless it is done."""
    folder = absolute(run, "run")
    settings = training_settings(folder, config, overrides or [])
    with open_for_training(folder, settings, "iterate") as execution:
        following = execution.manifest.finished + 1
        if iteration and iteration > following:
            raise SelfcorrectError(
                f"iteration={iteration}: the next one of {folder} is {following}. "
                "Run that first, or use the train deployment."
            )
        # A retry finishes the iteration that its first attempt chose, and adds none.
        return run_loop(
            execution, execution.ledger.claim_iteration(execution.id, iteration or following)
        )
