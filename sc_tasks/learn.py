"""Learn: prepare the corrector once, then take each iteration's steps from the last checkpoint."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from sc_core.correctors.base import Step, nothing_to_learn
from sc_core.data.records import Example
from sc_core.models.training.schedule import training_steps
from sc_storage.pool.records import read_examples
from sc_storage.run.checkpoints import PartialCheckpoints
from sc_storage.run.serving import checkpoint_name
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.execution import Execution
from sc_tasks.runtime.stage import Input, Stats, Work, paths, stage_task

log = logging.getLogger("selfcorrect")


def prepare_corrector(execution: Execution, examples: Input, survey: Input | None = None) -> Input:
    """With logs, it also sees every passing draft, as a pair that changes nothing."""
    passing = [survey.file("examples.parquet")] if survey else []
    job = prepare.job(checkpoint_name(0), 1, [examples, *passing])
    return execution.do([job], "Preparing the corrector")[0]


def learn(execution: Execution, iteration: int, examples: Input, checkpoint: Input) -> Input:
    job = learn_iteration.job(checkpoint_name(iteration), iteration, examples, checkpoint)
    return execution.do([job], f"Iteration {iteration}, learning")[0]


@stage_task("prepare", id="sc_tasks.learn:prepare", reads=reads.CORRECTOR)
def prepare(work: Work, examples: list[Input]) -> Stats:
    corrector = loaded.untrained_corrector(work)
    corrector.prepare(read_examples(paths(examples)))
    corrector.save(work.out)
    return {}


@stage_task("learn", id="sc_tasks.learn:learn_iteration", reads=reads.LEARN)
def learn_iteration(work: Work, examples: Input, checkpoint: Input) -> Stats:
    if work.settings.compute.learn_processes == 1:
        return take_steps(examples, checkpoint, work, leader=True)
    from sc_tasks.runtime.processes import on_several_processes

    return on_several_processes(partial(take_steps, examples, checkpoint), work)


def take_steps(examples: Input, checkpoint: Input, work: Work, leader: bool) -> Stats:
    """Of several processes, all take the same steps and the leader alone writes."""
    label = f"Iteration {work.iteration}, learning"
    losses, counts = learn_from(
        read_examples([examples.path]), checkpoint.path, work, leader, label
    )
    if all(loss is None for loss in losses):
        raise nothing_to_learn(counts)
    return {**counts, "losses": losses}


def learn_from(
    pairs: Sequence[Example | None], start: Path, work: Work, leader: bool, label: str
) -> tuple[list[float | None], Counter[str]]:
    """Write the checkpoint, and return each step's loss. None leaves a gap in its batch."""
    loop, every = work.settings.loop, work.settings.compute.checkpoint_steps
    corrector = loaded.corrector_to_train(work)
    saved = PartialCheckpoints(work.scratch / "checkpoints")
    folder, state = saved.latest() or (start, {"losses": [], "counts": {}})
    corrector.resume(folder)
    losses, counts = state["losses"], Counter(state["counts"])
    if losses and leader:
        log.info("Resuming from the checkpoint at step %d of %d.", len(losses), loop.steps)
    for step, rate in training_steps(label if leader else None, loop.steps, done=len(losses)):
        batch = list(filter(None, pairs[step * loop.batch_size : (step + 1) * loop.batch_size]))
        taken = corrector.learn(batch, rate, work.seed(step)) if batch else Step(None)
        losses.append(taken.loss)
        counts.update(taken.counts)
        if leader and len(losses) % every == 0 and len(losses) < loop.steps:
            saved.write(len(losses), corrector.save, {"losses": losses, "counts": counts})
    if leader:
        corrector.save(work.out)
    return losses, counts
