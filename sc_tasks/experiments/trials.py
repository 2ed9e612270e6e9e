"""The arms of an experiment, their runs' folders, and what was measured in each."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sc_core.base.digests import digest
from sc_core.base.errors import SelfcorrectError
from sc_core.evaluation import Metrics
from sc_core.problems import build_problem
from sc_core.provenance.bundle import with_feedback_decided
from sc_core.provenance.fingerprint import Fingerprint
from sc_core.settings.file import load_settings, override_settings
from sc_core.settings.sections import Settings
from sc_storage.run.admission import admit
from sc_tasks.evaluate.metrics import full_name
from sc_tasks.runtime.opening import OpenRun, absolute


@dataclass(frozen=True)
class Arm:
    """One line of an experiment: what it changes in training, and what in evaluation only."""

    label: str
    training: tuple[str, ...] = ()
    evaluation: tuple[str, ...] = ()


@dataclass(frozen=True)
class Trial:
    config: str
    arm: Arm
    seed: int
    folder: Path
    settings: Settings


@dataclass(frozen=True)
class Measured:
    trial: Trial
    metrics: Metrics
    #: Prompt ids with their values, by system and round.
    values: dict[tuple[str, int], list[tuple[str, float]]] = field(repr=False)


def plan_trials(
    configs: Sequence[str],
    out: str,
    arms: Sequence[Arm],
    seeds: Sequence[int],
    overrides: Sequence[str],
) -> list[Trial]:
    """Every trial's settings are checked now. Trials that train alike share one run."""
    home = absolute(out, "out")
    trials = []
    files = [absolute(config, "config") for config in dict.fromkeys(configs)]
    if len({file.stem for file in files}) < len(files):
        raise SelfcorrectError("Two settings files have the same name. Rename one.")
    for file in files:
        base = load_settings(file, overrides)
        needs_gold = build_problem(base).needs_gold
        for seed in dict.fromkeys(seeds or [base.loop.seed]):
            for arm in arms:
                varied = override_settings(base, [f"loop.seed={seed}", *arm.training])
                # Both ways of saying the same must lead to the same run.
                if with_feedback_decided(base, needs_gold).loop.feedback == varied.loop.feedback:
                    varied = varied.replace("loop", feedback=base.loop.feedback)
                trials.append(_trial(file.stem, arm, varied, base, home))
    return trials


def _trial(config: str, arm: Arm, settings: Settings, base: Settings, home: Path) -> Trial:
    seed = settings.loop.seed
    compute = settings.compute
    # Other arms go on from checkpoints of the run as it was set, so that run keeps them all.
    as_set = settings == base.replace("loop", seed=seed)
    keep = settings.loop.iterations + 1 if as_set else compute.keep_checkpoints
    cache = compute.cache or str(home / "cache")
    settings = settings.replace("compute", cache=cache, keep_checkpoints=keep, mirror=None)
    name = digest(Fingerprint(settings).of(["*"]), settings.loop.iterations)
    folder = home / "runs" / f"{config}-seed{seed}-{name[:8]}"
    admit(folder, settings)
    Fingerprint(override_settings(settings, arm.evaluation)).find_training_inputs()
    return Trial(config, arm, seed, folder, settings)


def measured(run: OpenRun, trial: Trial, metrics: Metrics) -> Measured:
    name = run.variant + full_name(metrics["split"], metrics["iteration"])
    file = run.folder / run.manifest.units[name].files["values.json"].path
    values = {
        (system, number): [(prompt_id, value) for prompt_id, value in values if value is not None]
        for system, number, values in json.loads(file.read_bytes())
    }
    return Measured(trial, metrics, values)
