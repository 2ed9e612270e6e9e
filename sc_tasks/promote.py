"""Promote: a checkpoint is served only if the whole policy gains with it on held-out drafts."""

import logging

from sc_storage.run.serving import decide
from sc_tasks.evaluate.cases import cases_from_outputs, make_cases, run_evidence
from sc_tasks.evaluate.splits import Split
from sc_tasks.runtime.state import State

log = logging.getLogger("selfcorrect")


def promote(state: State, validation: Split) -> None:
    """For a sealed iteration, this takes in the verdicts and the judge that came since."""
    manifest = state.run.manifest
    iteration = state.iteration
    uses_labels = run_evidence(state).uses_labels
    if not (state.is_open or uses_labels):
        return
    make = make_cases if uses_labels else cases_from_outputs
    make(state, validation, state.checkpoint(iteration))
    # A rollback does not wait for training, so the served one may change while it is measured.
    while True:
        served = manifest.served
        if served not in (0, iteration):
            make(state, validation, state.checkpoint(served))
        if decide(state.run.folder, manifest, state.settings, iteration, served):
            break

    decision = manifest.promotions.decisions[-1] if manifest.promotions.decisions else None
    if decision and decision.iteration == iteration and decision.reason:
        against = f"iteration {decision.against}" if decision.against else "no corrector"
        log.info(
            "Iteration %d is %s, against %s on %d held-out drafts: %s.",
            iteration,
            decision.outcome,
            against,
            decision.rows,
            decision.reason,
        )
