"""The honest comparison: drafts, tuned resampling and the corrector, on held-out prompts."""

from typing import Literal

from prefect import flow

from sc_core.base.errors import SelfcorrectError
from sc_tasks.evaluate.cases import delivery_metrics, run_evidence
from sc_tasks.evaluate.figures import Figures, full_figures
from sc_tasks.evaluate.policies import shipping_figures
from sc_tasks.evaluate.rivals import (
    chosen_checkpoint,
    draft,
    run_corrector,
    run_longer_generator,
    run_rivals,
    tune_rivals,
)
from sc_tasks.finetune import finetune_longer
from sc_tasks.initialize import store_test_prompts, stored_prompts
from sc_tasks.record import leave_artifacts
from sc_tasks.runtime.execution import Execution
from sc_tasks.runtime.opening import absolute, open_for_evaluation


@flow(name="evaluate", persist_result=False)
def evaluate(
    run: str,
    overrides: list[str] | None = None,
    split: Literal["test", "validation"] = "test",
    iteration: int | None = None,
) -> Figures:
    """Figures for the served checkpoint, or for that of `iteration`."""
    with open_for_evaluation(absolute(run, "run"), overrides or []) as execution:
        return run_evaluation(execution, split, iteration)


def run_evaluation(execution: Execution, split: str, iteration: int | None = None) -> Figures:
    checkpoint, prompts = chosen_checkpoint(execution, iteration), stored_prompts(execution)
    if split == "test" and not (execution.settings.problem.test or prompts.test):
        raise SelfcorrectError(
            "The run has no test file. Add --set problem.test=FILE, or use --split validation."
        )
    held_out = validation = draft(execution, "validation", prompts.validation)
    tuned = tune_rivals(execution, validation)
    if split == "test":
        held_out = draft(execution, "test", store_test_prompts(execution))
    rivals = run_rivals(execution, held_out, tuned)
    if longer := finetune_longer(execution, prompts):
        rivals |= run_longer_generator(execution, held_out, longer)
    corrected = run_corrector(execution, held_out, checkpoint.unit.iteration, checkpoint)
    figures = full_figures(execution, held_out, checkpoint.unit.iteration, corrected, rivals)
    if run_evidence(execution).uses_labels:
        figures["delivery"] = delivery_metrics(execution, validation, held_out, checkpoint)
    if shipping := shipping_figures(execution, validation, held_out, tuned, checkpoint):
        figures["shipping"] = shipping
    leave_artifacts(execution, figures)
    return figures
