"""Learn: prepare the corrector once, then take each iteration's steps from the last checkpoint."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from prefect import task

from sc_core.correctors.base import Step, nothing_to_learn
from sc_core.data.records import Example
from sc_core.models.training.schedule import training_steps
from sc_storage.pool.records import read_examples
from sc_storage.run.checkpoints import PartialCheckpoints
from sc_storage.run.serving import checkpoint_name
from sc_tasks.runtime import loaded, reads
from sc_tasks.runtime.running import call, run_task
from sc_tasks.runtime.state import State
from sc_tasks.runtime.task import ByContent, Input, Stats, Work, paths, writes_files

log = logging.getLogger("selfcorrect")


def learn(state: State, examples: Input) -> Input:
    """This iteration's checkpoint."""
    iteration = state.iteration
    if iteration == 1:
        seen = [examples, *filter(None, [first_passing_drafts(state)])]
        run_task(state, call(prepare, checkpoint_name(0), 1, seen), "Preparing the corrector")
    start = state.checkpoint(iteration - 1)
    learning = call(learn_iteration, checkpoint_name(iteration), iteration, examples, start)
    return run_task(state, learning, f"Iteration {iteration}, learning")


def first_passing_drafts(state: State) -> Input | None:
    """Where the drafts were surveyed, a new corrector sees each one that passes, as a pair that
    changes nothing."""
    survey = state.find("survey")
    # `forget` deletes the file.
    return survey.file("examples.parquet") if survey and survey.files else None


@task(name="prepare", cache_policy=ByContent(reads.CORRECTOR))
@writes_files
def prepare(work: Work, examples: list[Input]) -> Stats:
    corrector = loaded.untrained_corrector(work)
    corrector.prepare(read_examples(paths(examples)))
    corrector.save(work.out)
    return {}


@task(name="learn", cache_policy=ByContent(reads.LEARN))
@writes_files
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
    loop = work.settings.loop
    every = work.settings.compute.checkpoint_steps
    corrector = loaded.corrector_to_train(work)
    saved = PartialCheckpoints(work.scratch / "checkpoints")
    folder, progress = saved.latest() or (start, {"losses": [], "counts": {}})
    corrector.resume(folder)
    losses = progress["losses"]
    counts = Counter(progress["counts"])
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
