"""The honest comparison: drafts, tuned resampling and the corrector, on held-out prompts."""

from typing import Literal

from prefect import flow

from sc_core.base.errors import SelfcorrectError
from sc_core.evaluation import Metrics
from sc_storage.run.evidence import RunEvidence
from sc_storage.run.retries_saved import retries_saved
from sc_tasks.artifacts import leave_artifacts
from sc_tasks.evaluate.baselines import (
    run_baselines,
    run_corrector,
    run_longer_generator,
    tune_baselines,
)
from sc_tasks.evaluate.cases import delivery_metrics, run_evidence
from sc_tasks.evaluate.metrics import full_metrics
from sc_tasks.evaluate.policies import shipping_metrics
from sc_tasks.evaluate.splits import draft_test, draft_validation
from sc_tasks.finetune import finetune_longer
from sc_tasks.intake import read_test_rows
from sc_tasks.runtime.opening import OpenRun, absolute, open_for_evaluation
from sc_tasks.runtime.state import last_sealed


@flow(name="evaluate", persist_result=False)
def evaluate(
    run: str,
    overrides: list[str] | None = None,
    split: Literal["test", "validation"] = "test",
    iteration: int | None = None,
) -> Metrics:
    """Metrics for the served checkpoint, or for that of `iteration`."""
    with open_for_evaluation(absolute(run, "run"), overrides or []) as opened:
        return run_evaluation(opened, split, iteration)


def run_evaluation(run: OpenRun, split: str, iteration: int | None = None) -> Metrics:
    state = last_sealed(run)
    if iteration is None:
        iteration = run.manifest.best
    if not 1 <= iteration <= state.iteration:
        raise SelfcorrectError(
            f"iteration {iteration}: the run has iterations 1 to {state.iteration}."
        )
    if split == "test" and not (run.settings.problem.test or state.prompts.test):
        raise SelfcorrectError(
            "The run has no test file. Add --set problem.test=FILE, or use --split validation."
        )
    checkpoint = state.checkpoint(iteration)

    validation = draft_validation(state)
    tuned = tune_baselines(state, validation)
    if split == "test":
        held_out = draft_test(state, read_test_rows(state))
        baselines = run_baselines(state, held_out, tuned)
    else:
        held_out = validation
        baselines = dict(tuned)
    if longer := finetune_longer(state):
        baselines |= run_longer_generator(state, held_out, longer)
    corrected = run_corrector(state, held_out, checkpoint)

    metrics = full_metrics(state, held_out, iteration, corrected, baselines)
    if run_evidence(state).uses_labels:
        metrics["delivery"] = delivery_metrics(state, validation, held_out, checkpoint)
        metrics["retries_saved"] = retries_saved(RunEvidence(run.folder, run.manifest))
    if shipping := shipping_metrics(state, validation, held_out, tuned, checkpoint):
        metrics["shipping"] = shipping
    leave_artifacts(run, metrics)
    return metrics
