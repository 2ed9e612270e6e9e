"""Calling a stage's tasks, and taking what they made into the run."""

import inspect
import logging
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Concatenate

from prefect import Task

from sc_core.base.errors import SelfcorrectError, TransientError, describe
from sc_core.base.progress import clock, track
from sc_core.provenance.bundle import with_tuned
from sc_core.provenance.changes import is_binding
from sc_storage.damage import require_whole
from sc_storage.pool.units import LOSSES, Unit
from sc_storage.run.cache import Product
from sc_storage.run.serving import TUNED_GENERATOR
from sc_tasks.runtime.on_ray import Outcome, Submission, Waiter
from sc_tasks.runtime.state import State
from sc_tasks.runtime.task import Arguments, ByContent, Input, Stats, Work, inputs_in

#: The stages whose files are a model's.
MODEL_STAGES = ("finetune", "prepare", "learn")
#: No iteration seals these, since they follow today's test file, labels and served checkpoint.
UNSEALED_STAGES = ("test rows", "cases", "policy")
#: The wait before a retry doubles at most so many times.
MOST_DOUBLINGS = 6
log = logging.getLogger("selfcorrect")


@dataclass
class Call:
    task: Task[Any, Product]
    #: Names its unit in the manifest, and its run in Prefect's UI.
    name: str
    #: The iteration that its rows are stored under. The first pool and all drafts are of 0.
    iteration: int
    arguments: dict[str, Any]
    #: Files of the pool whose place its own take.
    replaces: list[str] = field(default_factory=list)

    def replacing(self, files: Iterable[Input]) -> "Call":
        return replace(self, replaces=[stored.path for file in files for stored in file.files])


def call(
    task: Task[Concatenate[Work, Arguments], Product],
    name: str,
    iteration: int,
    /,
    *args: Arguments.args,
    **kwargs: Arguments.kwargs,
) -> Call:
    bound = inspect.signature(task.fn).bind(None, *args, **kwargs)
    bound.apply_defaults()
    del bound.arguments["work"]
    return Call(task, name, iteration, bound.arguments)


def run_task(state: State, one: Call, label: str) -> Input:
    """Run it in this process. `label` says what it is, for the user."""
    return _collect(state, [one], [partial(_run_here, _submission(state, one))], label)[0]


def run_shards(state: State, calls: Sequence[Call], label: str) -> list[Input]:
    """Run a task for each shard: on Ray if the settings ask for it, or else one after another."""
    if not calls:
        return []
    submissions = [_submission(state, each) for each in calls]
    if state.run.ray:
        return _collect(state, calls, state.run.ray.submit(submissions), label)
    # One model task already fills the cores, and on this thread Ctrl-C reaches it at once.
    return _collect(state, calls, [partial(_run_here, each) for each in submissions], label)


def _run_here(submission: Submission) -> Outcome:
    final = submission.task(**submission.arguments, return_state=True)
    return Outcome(submission, final.result(), is_cached=final.name == "Cached")


def _submission(state: State, one: Call) -> Submission:
    """The task with this run's cache and retries, and its arguments with their `Work`."""
    run = state.run
    compute = state.settings.compute
    policy = one.task.cache_policy
    assert isinstance(policy, ByContent)
    work = _work(state, one, policy)
    arguments = {"work": work, **one.arguments}
    work.key = policy.compute_key(None, arguments, None)
    _check_sealed_inputs(state, inputs_in(one.arguments))
    doublings = range(min(compute.retries, MOST_DOUBLINGS))
    task = one.task.with_options(
        task_run_name=one.name,
        result_storage=run.cache.results,
        result_serializer="json",
        persist_result=True,
        retries=compute.retries,
        retry_delay_seconds=[compute.retry_seconds * 2**n for n in doublings],
        retry_condition_fn=_is_transient,
    )
    return Submission(task, arguments)


def _work(state: State, one: Call, policy: ByContent) -> Work:
    run = state.run
    reads = run.fingerprint.of(policy.reads)
    state.reads |= {key: content for key, content in reads.items() if is_binding(key)}
    if run.changes_precision and one.task.name not in MODEL_STAGES:
        reads["compute.precision"] = state.settings.compute.precision

    # The fine-tuned generator stands in for the model that it was made from.
    tuned = state.find(TUNED_GENERATOR) if one.name != TUNED_GENERATOR else None
    if tuned and {"generator.model", "corrector.model"} & set(reads):
        _check_sealed_inputs(state, [tuned])
        reads["tuned"] = [file.sha256 for file in tuned.files]

    # A server's saved answers are found by their seeds, and this name is in every seed.
    file = one.task.fn.__module__.rpartition(".")[2]
    return Work(
        name=run.variant + one.name,
        stage=f"sc_tasks.{file}:{one.task.fn.__name__}",
        iteration=one.iteration,
        settings=with_tuned(state.settings, run.trained_with, tuned.path if tuned else None),
        reads=reads,
        run=run.folder,
        run_id=run.manifest.run_id,
        cache=run.cache,
        attempt=run.attempt,
    )


def _check_sealed_inputs(state: State, inputs: list[Input]) -> None:
    """A key has their recorded digests, so their bytes must still be those."""
    for each in inputs:
        if each.unit.pruned:
            raise SelfcorrectError(
                f"{each.unit.name} was pruned. compute.keep_checkpoints says how many are kept."
            )
    sealed = [file for each in inputs if each.unit.sealed for file in each.files]
    require_whole(state.run, state.settings, sealed)


def _is_transient(_task: object, _run: object, final: Any) -> bool:
    return isinstance(final.data, TransientError)


def _collect(
    state: State, calls: Sequence[Call], waiters: Iterable[Waiter], label: str
) -> list[Input]:
    began = time.monotonic()
    made = []
    done = 0
    try:
        with track(label, len(calls)) as advance:
            for one, wait in zip(calls, waiters, strict=True):
                outcome = _finish(state, one, wait)
                made.append(_adopt(state, one, outcome))
                done += not outcome.is_cached
                advance(1)
    finally:
        with suppress(OSError):  # A full disk is reported by whatever failed first.
            state.run.flush()
    state.run.counts.update(done=done, reused=len(calls) - done)
    stats = [each.unit.stats for each in made]
    log.info("%s: %s", label, _summary(stats, done, time.monotonic() - began))
    return made


def _finish(state: State, one: Call, wait: Waiter) -> Outcome:
    """Wait for the task, and note the attempt in the ledger."""
    run = state.run
    record = partial(
        run.ledger.record_attempt,
        execution_id=run.attempt,
        unit=run.variant + one.name,
        stage=one.task.name,
        iteration=one.iteration,
    )
    began = time.monotonic()
    try:
        outcome = _with_whole_files(state, wait())
    except Exception as error:
        message = str(error) if isinstance(error, SelfcorrectError) else describe(error)
        with suppress(SelfcorrectError):
            record(state="failed", seconds=time.monotonic() - began, error=message)
        raise
    stats = outcome.product["stats"]
    if outcome.is_cached:
        record(state="cached", tries=0, seconds=0.0)
    else:
        record(state="done", tries=stats["tries"], seconds=stats["seconds"])
    return outcome


def _with_whole_files(state: State, outcome: Outcome) -> Outcome:
    """A cache record may outlive the files that it lists. Its task is then run again."""
    fault = state.run.cache.damage(outcome.product)
    if fault and outcome.is_cached:
        task = outcome.submission.task
        arguments = outcome.submission.arguments
        log.warning("%s, so %s is run again.", fault, arguments["work"].name)
        again = Submission(task.with_options(refresh_cache=True), arguments)
        return _with_whole_files(state, _run_here(again))
    if fault:
        raise SelfcorrectError(
            f"{fault}. Every worker must see the run and its cache at that same path."
        )
    return outcome


def _adopt(state: State, one: Call, outcome: Outcome) -> Input:
    run = state.run
    stage = one.task.name
    work: Work = outcome.submission.arguments["work"]
    is_model = stage in MODEL_STAGES
    area = "variants" if run.variant else "work"
    if is_model:
        area = "checkpoints"
    unit = Unit(
        name=work.name,
        stage=stage,
        iteration=one.iteration,
        key=work.key,
        folder=f"{area}/{work.name}",
        files={},
        stats=outcome.product["stats"],
        value_version=state.value_version,
        replaces=[] if run.variant else one.replaces,
    )
    # A corrector names its own files, and one may be named like a table of the pool.
    is_apart = run.variant or is_model or stage == "cases"
    run.adopt(unit, outcome.product, pooled=not is_apart)
    if state.is_open and stage not in UNSEALED_STAGES:
        run.manifest.unfinished.units.append(unit.name)
    run.flush_if_due()
    return Input(run.folder, unit)


def _summary(stats: list[Stats], done: int, seconds: float) -> str:
    losses: Counter[str] = Counter()
    for each in stats:
        losses.update({name: int(n) for name, n in each.items() if name.startswith(LOSSES)})
    notes = []
    if done:
        notes.append(f"{done} {'task' if done == 1 else 'tasks'} done in {clock(seconds)}")
    if done < len(stats):
        notes.append(f"{len(stats) - done} reused from cache")
    notes += [f"{name.replace('_', ' ')}: {count}" for name, count in losses.items() if count]
    return "; ".join(notes)
