"""Promote: a checkpoint is served only if the whole policy gains with it on held-out drafts."""

import logging

from sc_storage.run.serving import checkpoint_name, decide
from sc_tasks.evaluate.cases import cases_from_outputs, make_cases, run_evidence
from sc_tasks.evaluate.rivals import Outputs, Split
from sc_tasks.evaluate.systems import System
from sc_tasks.evaluate.trajectories import TRAJECTORIES, TRIAL, corrector_shard
from sc_tasks.runtime import reads
from sc_tasks.runtime.execution import Execution
from sc_tasks.runtime.stage import Input, Stats, Work, stage_task

log = logging.getLogger("selfcorrect")


def promote(
    execution: Execution, iteration: int, validation: Split, corrected: dict[System, Outputs]
) -> None:
    """For a finished iteration, this takes in the verdicts and the judge that came since."""
    manifest, uses_labels = execution.manifest, run_evidence(execution).uses_labels
    if iteration <= manifest.finished and not uses_labels:
        return
    # A rollback does not wait for training, so the served one may change while it is measured.
    while True:
        served = manifest.served
        for each in dict.fromkeys(filter(None, [iteration, served])):
            if uses_labels:
                make_cases(execution, validation, execution.made(checkpoint_name(each)))
            elif each == iteration:
                cases_from_outputs(execution, validation, each, corrected[System.CORRECTOR])
            else:
                outputs = _outputs_of_served(execution, iteration, validation, served)
                cases_from_outputs(execution, validation, each, outputs)
        execution.run.flush()
        if decide(execution.run.folder, manifest, execution.settings, iteration, served):
            break
    decision = manifest.promotions.decisions[-1]
    if decision.iteration == iteration and decision.reason:
        against = f"iteration {decision.against}" if decision.against else "no corrector"
        log.info(
            "Iteration %d is %s, against %s on %d held-out drafts: %s.",
            *(iteration, decision.outcome, against, decision.rows, decision.reason),
        )


def _outputs_of_served(
    execution: Execution, iteration: int, validation: Split, served: int
) -> Outputs:
    """On today's rows, under today's value and settings. Only what differs is run again."""
    checkpoint, outputs, jobs = execution.made(checkpoint_name(served)), [], []
    for name, prompts, drafts in validation.shards(System.CORRECTOR, f"served-{iteration:03d}"):
        arguments = prompts, drafts, validation.name, System.CORRECTOR, checkpoint
        if held := execution.holding(corrector_shard.job(name, served, *arguments)):
            outputs.append(held.file(TRAJECTORIES))
        else:
            jobs.append(served_shard.job(name, iteration, *arguments))
    label = f"Iteration {iteration}, the served corrector on validation"
    return outputs + [made.file(TRIAL) for made in execution.do(jobs, label)]


@stage_task("evaluate", id="sc_tasks.promote:served_shard", reads=reads.CORRECT, spread=True)
def served_shard(
    work: Work, prompts: Input, drafts: Input, split: str, system: System, checkpoint: Input
) -> Stats:
    stats = corrector_shard.function(work, prompts, drafts, split, system, checkpoint)
    (work.out / TRAJECTORIES).rename(work.out / TRIAL)  # So named, it stays out of the pool.
    return stats
