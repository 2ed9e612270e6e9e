"""Self-corrective learning, one iteration at a time."""

import logging
from typing import Annotated

from prefect import flow
from pydantic import Field

from sc_core.base.errors import SelfcorrectError
from sc_core.evaluation import Metrics
from sc_storage.damage import require_whole
from sc_tasks.cross_fit import learn_folds
from sc_tasks.draft import sample_drafts
from sc_tasks.evaluate.baselines import keep_tuned, run_corrector, tune_baselines
from sc_tasks.evaluate.edits import decide_on_edits
from sc_tasks.evaluate.metrics import quick_metrics
from sc_tasks.evaluate.policies import store_policy
from sc_tasks.evaluate.splits import draft_validation
from sc_tasks.explore import explore
from sc_tasks.finetune import finetune_generator
from sc_tasks.intake import find_new_rows, take_in
from sc_tasks.learn import learn
from sc_tasks.pair import sample_pairs
from sc_tasks.promote import promote
from sc_tasks.rescore import rescore_pool
from sc_tasks.runtime.opening import OpenRun, absolute, open_for_training, training_settings
from sc_tasks.runtime.state import begin_iteration, last_sealed
from sc_tasks.score import score_corrections, score_drafts
from sc_tasks.seal import seal, serve_best
from sc_tasks.sources import ask_sources
from sc_tasks.verdicts import take_verdicts
from sc_tasks.warn import warn_of_pool, warn_of_validation

log = logging.getLogger("selfcorrect")


def run_iteration(run: OpenRun) -> None:
    """Read the last seal, do one iteration, and write the next seal."""
    state = begin_iteration(run)

    # Catch up with a changed value, and with new rows.
    state.pool = rescore_pool(state)
    take_in(state)
    finetune_generator(state)
    drafts = sample_drafts(state)
    state.pool = score_drafts(state, drafts)
    warn_of_pool(state)

    # Find better and worse texts, pair them, and learn.
    verdicts = take_verdicts(state)
    state.pool = ask_sources(state, new_shards=list(drafts), verdicts=verdicts)
    state.pool = score_corrections(state, explore(state))
    pairs = sample_pairs(state, verdicts)
    checkpoint = learn(state, pairs)
    learn_folds(state, pairs)

    # Measure the checkpoint, and decide whether to serve it.
    validation = draft_validation(state)
    baselines = tune_baselines(state, validation)
    keep_tuned(state, baselines)
    corrected = run_corrector(state, validation, checkpoint)
    metrics = quick_metrics(state, validation, corrected, baselines)
    promote(state, validation)
    warn_of_validation(state, metrics)
    seal(state, metrics)


@flow(name="iterate", persist_result=False)
def iterate(
    run: str,
    config: str | None = None,
    iteration: Annotated[int, Field(ge=1)] | None = None,
    overrides: list[str] | None = None,
) -> Metrics | None:
    """Run one more iteration; or with `iteration`, that one unless it is done."""
    folder = absolute(run, "run")
    settings = training_settings(folder, config, overrides or [])
    with open_for_training(folder, settings, "iterate") as opened:
        following = opened.manifest.finished + 1
        if iteration and iteration > following:
            raise SelfcorrectError(
                f"iteration={iteration}: the next one of {folder} is {following}. "
                "Run that first, or use the train deployment."
            )
        # A retry finishes the iteration that its first attempt chose, and adds none.
        claimed = opened.ledger.claim_iteration(opened.attempt, iteration or following)
        train_until(opened, claimed)
        return opened.manifest.metrics(f"figures-{claimed:03d}")


@flow(name="train", persist_result=False)
def train(run: str, config: str | None = None, overrides: list[str] | None = None) -> list[Metrics]:
    """Run or resume the loop up to `loop.iterations`. `config` is needed only the first time."""
    folder = absolute(run, "run")
    settings = training_settings(folder, config, overrides or [])
    with open_for_training(folder, settings, "train") as opened:
        train_until(opened, settings.loop.iterations)
        return opened.manifest.history()


def train_until(run: OpenRun, last: int) -> None:
    if run.manifest.finished >= last:
        _look_over(run)
    while run.manifest.finished < last:
        run_iteration(run)
    if not run.changed:
        state = last_sealed(run)
        validation = draft_validation(state)
        store_policy(state, validation, tune_baselines(state, validation))
        decide_on_edits(state, validation)
    serve_best(run)
    if not run.manifest.unfinished.units:
        run.clear_leftovers()


def _look_over(run: OpenRun) -> None:
    """With no iteration to do: check every file, take in new labels, and say what is waiting."""
    require_whole(run, run.settings, run.manifest.all_files())
    state = last_sealed(run)
    advice = (
        f"iteration {state.iteration + 1}: raise loop.iterations, or run the iterate deployment"
    )
    if state.changed:
        log.warning(
            "Changed since the last iteration, but not used yet: %s. That takes %s.",
            ", ".join(state.changed),
            advice,
        )
    else:
        promote(state, draft_validation(state))
    if find_new_rows(state):
        log.warning("There are new rows. They join with %s.", advice)
