"""Run the corrector and its baselines from the same drafts."""

import math
from dataclasses import dataclass

from sc_core.generators import generator_kind
from sc_core.repair.policy import value_steers
from sc_tasks.evaluate.splits import Outputs, Split, draft, run_system
from sc_tasks.evaluate.systems import System
from sc_tasks.evaluate.trajectories import TRIAL, baseline_shard, corrector_shard, keep_trial
from sc_tasks.runtime import reads
from sc_tasks.runtime.running import Call, call, run_shards
from sc_tasks.runtime.state import State
from sc_tasks.runtime.task import Input


@dataclass(frozen=True)
class Baseline:
    outputs: Outputs
    #: None for one that does not sample.
    temperature: float | None


Baselines = dict[System, Baseline]


def tune_baselines(state: State, validation: Split) -> Baselines:
    """Each baseline at the temperature that gives it the highest mean value on validation.

    The trials that the run holds stand, unless a setting that they depend on has changed.
    """
    held = {} if state.has_changed(reads.BASELINE_TRIALS) else state.trials
    state.trials = {}
    tuned = {}
    for system in _systems(state, validation):
        trials = []
        for temperature in _temperatures(state):
            trial = f"{system.slug}-t{temperature:g}"
            outputs = held.get(trial, [])
            name = f"validation-{trial}-{state.iteration:03d}"
            calls = _calls(state, validation, system, temperature, name)[len(outputs) :]
            label = f"{system.capitalize()} on validation at {temperature:g}"
            outputs = outputs + [made.file(TRIAL) for made in run_shards(state, calls, label)]
            state.trials[trial] = outputs
            trials.append(Baseline(outputs, temperature))
        tuned[system] = max(trials, key=lambda trial: _mean(trial.outputs))
    return tuned


def keep_tuned(state: State, tuned: Baselines) -> None:
    """The winning trials join the pool."""
    for system, baseline in tuned.items():
        prefix = f"validation-{system.slug}-tuned-"
        keeping = call(keep_trial, f"{prefix}{state.iteration:03d}", 0, baseline.outputs)
        run_system(state, [keeping], prefix, f"Keeping {system} at {baseline.temperature:g}")


def run_baselines(state: State, split: Split, tuned: Baselines) -> Baselines:
    """On the test split, at the temperatures that validation chose."""
    baselines = {}
    for system, baseline in tuned.items():
        temperature = baseline.temperature
        assert temperature
        name = f"{split.name}-{system.slug}"
        calls = _calls(state, split, system, temperature, f"{name}-tuned")
        label = f"{system.capitalize()} on {split.name} at {temperature:g}"
        # Earlier releases had the temperature where these have `tuned`, as in `t0.8`.
        baselines[system] = Baseline(run_system(state, calls, f"{name}-t", label), temperature)
    return baselines


def run_longer_generator(state: State, split: Split, model: Input) -> Baselines:
    outputs = draft(state, split.name, split.prompts, system=System.LONGER, generator=model)
    return {System.LONGER: Baseline(outputs, None)}


def run_corrector(state: State, split: Split, checkpoint: Input) -> dict[System, Outputs]:
    iteration = checkpoint.unit.iteration
    outputs = {}
    for system in split.systems(state.settings, System.CORRECTOR):
        prefix = f"{split.name}-{system.slug}-{iteration:03d}-"
        # The checkpoint's own iteration has sealed its answers on the validation rows of that day.
        is_again = split.name == "validation" and not state.is_open
        tag = f"after-{state.iteration:03d}-" if is_again else ""
        calls = [
            call(
                corrector_shard,
                f"{prefix}{tag}{group.number:05d}",
                iteration,
                group.prompts,
                group.drafts,
                split.name,
                system,
                checkpoint,
            )
            for group in split.groups()
        ]
        label = f"Iteration {iteration}, {system} on {split.name}"
        outputs[system] = run_system(state, calls, prefix, label)
    return outputs


def _systems(state: State, validation: Split) -> list[System]:
    settings = state.settings
    if generator_kind(settings) is None:
        return []
    systems = validation.systems(settings, System.RESAMPLING)
    if not (value_steers(settings, validation.needs_gold) or validation.can_vote):
        systems.remove(System.RESAMPLING)
    if settings.evaluation.reask and settings.inference.use_value:
        systems += validation.systems(settings, System.REASK)[-1:]
    return systems


def _temperatures(state: State) -> list[float]:
    temperatures = list(dict.fromkeys(state.settings.evaluation.temperatures))
    is_recorded = generator_kind(state.settings) == "recorded"
    return temperatures[:1] if is_recorded else temperatures


def _calls(state: State, split: Split, system: System, temperature: float, name: str) -> list[Call]:
    width = state.settings.inference.calls
    shards = zip(split.prompts, split.drafts, strict=True)
    return [
        call(
            baseline_shard,
            f"{name}-{n:05d}",
            0,
            prompts,
            drafts,
            split.name,
            system,
            temperature,
            width,
        )
        for n, (prompts, drafts) in enumerate(shards)
    ]


def _mean(outputs: Outputs) -> float:
    count = sum(each.unit.stats["answers"] for each in outputs)
    total = sum(each.unit.stats["total_value"] for each in outputs)
    return total / count if count else -math.inf
