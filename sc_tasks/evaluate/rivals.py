"""Run the corrector and its rivals from the same drafts, shard by shard."""

from dataclasses import dataclass, replace

from sc_core.base.errors import SelfcorrectError
from sc_core.generators import generator_kind
from sc_core.repair.policy import value_steers
from sc_core.settings.sections import Settings
from sc_storage.run.serving import checkpoint_name
from sc_tasks.evaluate.systems import ORACLE_OF, System
from sc_tasks.evaluate.trajectories import (
    MOST_ATTEMPTS,
    TRAJECTORIES,
    TRIAL,
    corrector_shard,
    draft_shard,
    keep_trial,
    rescore_drafts,
    rival_shard,
    tuning_shard,
)
from sc_tasks.runtime.execution import Execution
from sc_tasks.runtime.stage import Input, Job

#: A system's trajectory files, one per prompt shard.
Outputs = list[Input]


@dataclass(frozen=True)
class Split:
    """A split's prompts, with the one set of drafts that every system starts from."""

    name: str
    prompts: list[Input]
    drafts: Outputs
    #: Of the problem, which only a worker builds.
    needs_gold: bool
    can_vote: bool

    def systems(self, settings: Settings, plain: System) -> list[System]:
        """Under `needs_gold`, each system also runs with the value's help, labelled oracle."""
        with_oracle = self.needs_gold and settings.inference.use_value
        return [plain, ORACLE_OF[plain]] if with_oracle else [plain]

    def shards(self, system: System, tag: str) -> list[tuple[str, Input, Input]]:
        """A job's name, its prompts and its drafts."""
        return [
            (f"{self.name}-{system.slug}-{tag}-{shard:05d}", prompts, self.drafts[shard])
            for shard, prompts in enumerate(self.prompts)
        ]


@dataclass(frozen=True)
class Rival:
    outputs: Outputs
    #: None for one that does not sample.
    temperature: float | None


def chosen_checkpoint(execution: Execution, iteration: int | None) -> Input:
    manifest = execution.manifest
    if iteration is not None and not 1 <= iteration <= manifest.finished:
        raise SelfcorrectError(
            f"iteration {iteration}: the run has iterations 1 to {manifest.finished}."
        )
    if (name := checkpoint_name(iteration or manifest.best)) not in manifest.units:
        raise SelfcorrectError(f"{name} is missing. Run `selfcorrect train` again to rebuild it.")
    return execution.made(name)


def draft(execution: Execution, split: str, prompts: list[Input], iteration: int = 0) -> Split:
    """A new `iteration` also tries again to score the drafts on which the value failed."""
    jobs = [_drafting(execution, split, n, file, iteration) for n, file in enumerate(prompts)]
    made: dict[str, Input] = {}
    for stage, label in [(draft_shard, "Drafting"), (rescore_drafts, "Scoring the drafts again")]:
        own = [job for job in jobs if job.stage is stage]
        outputs = _outputs(execution, own, f"{label} for {split}")
        made |= {job.name: output for job, output in zip(own, outputs, strict=True)}
    drafts = [made[job.name] for job in jobs]
    stats = drafts[0].unit.stats
    return Split(split, prompts, drafts, stats["needs_gold"], stats.get("can_vote", True))


def _drafting(execution: Execution, split: str, shard: int, prompts: Input, iteration: int) -> Job:
    """Drafts were paid for, so once the run holds them they are only ever scored again."""
    job = draft_shard.job(f"{split}-draft-{shard:05d}", 0, prompts, split)
    manifest, name = execution.manifest, f"{split}-rescored-{shard:05d}"
    held, again = manifest.units.get(job.name), manifest.units.get(name)
    if execution.variant or not held or held.damage(execution.run.folder):
        if again and not execution.variant:
            execution.run.forget(again)
        return job
    stats = (again or held).stats
    attempt = stats.get("attempt", 0)
    is_new = iteration > manifest.finished and (again or held).name not in manifest.pending
    if is_new and stats.get("failed_in_value_function") and attempt < MOST_ATTEMPTS:
        attempt, manifest.changed_at = attempt + 1, iteration
    if not (again or attempt) and execution.fits(job):
        return job
    drafts = execution.made(job.name).file(TRAJECTORIES)
    return replace(rescore_drafts.job(name, 0, prompts, drafts, split, attempt), replaces=[drafts])


def tune_rivals(execution: Execution, validation: Split) -> dict[System, Rival]:
    """Each rival at the temperature that gives it the highest mean value on validation."""
    settings = execution.settings
    if generator_kind(settings) is None:
        return {}
    systems = validation.systems(settings, System.RESAMPLING)
    if not (value_steers(settings, validation.needs_gold) or validation.can_vote):
        systems.remove(System.RESAMPLING)
    if settings.evaluation.reask and settings.inference.use_value:
        systems += validation.systems(settings, System.REASK)[-1:]
    temperatures = list(dict.fromkeys(settings.evaluation.temperatures))
    if generator_kind(settings) == "recorded":
        temperatures = temperatures[:1]
    tuned = {}
    for system in systems:
        trials = [_rival(execution, validation, system, t) for t in temperatures]
        tuned[system] = max(trials, key=lambda trial: _mean(trial.outputs))
    return tuned


def run_rivals(
    execution: Execution, split: Split, tuned: dict[System, Rival]
) -> dict[System, Rival]:
    """On validation, the winning trial is that run already, and only has to join the pool."""
    rivals = {}
    for system, rival in tuned.items():
        assert rival.temperature
        if split.name == "validation":
            trials = zip(split.shards(system, "tuned"), rival.outputs, strict=True)
            jobs = [keep_trial.job(name, 0, t, split.name, system) for (name, _, _), t in trials]
            outputs = _outputs(execution, jobs, f"Keeping {system} at {rival.temperature:g}")
            rivals[system] = replace(rival, outputs=outputs)
        else:
            rivals[system] = _rival(execution, split, system, rival.temperature)
    return rivals


def run_longer_generator(execution: Execution, split: Split, model: Input) -> dict[System, Rival]:
    longer = System.LONGER
    jobs = [
        draft_shard.job(f"{split.name}-longer-{shard:05d}", 0, file, split.name, longer, model)
        for shard, file in enumerate(split.prompts)
    ]
    return {longer: Rival(_outputs(execution, jobs, f"The {longer} on {split.name}"), None)}


def run_corrector(
    execution: Execution, split: Split, iteration: int, checkpoint: Input
) -> dict[System, Outputs]:
    outputs = {}
    for system in split.systems(execution.settings, System.CORRECTOR):
        jobs = [
            corrector_shard.job(name, iteration, prompts, drafts, split.name, system, checkpoint)
            for name, prompts, drafts in split.shards(system, f"{iteration:03d}")
        ]
        label = f"Iteration {iteration}, {system} on {split.name}"
        outputs[system] = _outputs(execution, jobs, label)
    return outputs


def _rival(execution: Execution, split: Split, system: System, temperature: float) -> Rival:
    """On validation it is a trial, which stays out of the pool."""
    stage, file = (
        (tuning_shard, TRIAL) if split.name == "validation" else (rival_shard, TRAJECTORIES)
    )
    width = execution.settings.inference.calls
    jobs = [
        stage.job(name, 0, prompts, drafts, split.name, system, temperature, width)
        for name, prompts, drafts in split.shards(system, f"t{temperature:g}")
    ]
    label = f"{system.capitalize()} on {split.name} at {temperature:g}"
    return Rival([made.file(file) for made in execution.do(jobs, label)], temperature)


def _outputs(execution: Execution, jobs: list[Job], label: str) -> Outputs:
    return [made.file(TRAJECTORIES) for made in execution.do(jobs, label)]


def _mean(outputs: Outputs) -> float:
    count = sum(each.unit.stats["answers"] for each in outputs)
    return sum(each.unit.stats["total_value"] for each in outputs) / count if count else -1e300
