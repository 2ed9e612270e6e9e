"""Figures, promotions and settings for MLflow or Weights & Biases. No prompt or output is sent."""

import json
import logging
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sc_core.base.errors import describe, missing_extra
from sc_core.base.stored import MANIFEST, write_json
from sc_core.settings.sections import Settings
from sc_storage.pool.manifest import Manifest

#: What each tracker has been sent, so that a failure is made up for and nothing goes twice.
NOTE = "tracked.json"
PROJECT = "selfcorrect"
log = logging.getLogger("selfcorrect")


@dataclass(frozen=True)
class Update:
    run_id: str
    name: str
    parameters: dict[str, str]
    #: Each with its iteration.
    metrics: list[tuple[int, dict[str, float]]]


def check_tracker(settings: Settings) -> None:
    if (name := settings.compute.tracker) and not find_spec(name):
        raise missing_extra(f'compute.tracker = "{name}"', name)


def track(folder: Path, settings: Settings) -> None:
    if not ((tracker := settings.compute.tracker) and (folder / MANIFEST).exists()):
        return
    manifest, note = Manifest.read(folder), dict[str, list[str]]()
    with suppress(FileNotFoundError, ValueError):
        note = json.loads((folder / NOTE).read_bytes())
    try:
        new = {
            k: v for k, v in _metrics(folder, manifest).items() if k not in note.get(tracker, ())
        }
        if new:
            update = Update(manifest.run_id, folder.name, _parameters(manifest), [*new.values()])
            (_to_mlflow if tracker == "mlflow" else _to_wandb)(update, folder)
            write_json(folder / NOTE, note | {tracker: [*note.get(tracker, ()), *new]})
    except Exception as error:
        log.warning("%s is not up to date, and gets it next time (%s).", tracker, describe(error))


def _metrics(folder: Path, manifest: Manifest) -> dict[str, tuple[int, dict[str, float]]]:
    """By a name for each event."""
    found = {}
    for name, unit in manifest.units.items():
        if re.fullmatch(r"figures-(test-)?\d+", name) and unit.iteration <= manifest.finished:
            figures = manifest.figures(folder, name) or {}
            numbers = {key: figures.get(key) for key in ("rows", "value_version")} | {
                f"{re.sub('[^a-z]+', '_', row['system']).strip('_')}/{key}": row[key]
                for row in figures["systems"]  # A system's last round stands.
                for key in ("value", "at_target", "fixed", "broken")
            }
            named = {f"{figures['split']}/{k}": v for k, v in numbers.items() if v is not None}
            found[f"{name} {unit.key}"] = unit.iteration, named
    for number, decision in enumerate(manifest.promotions.decisions):
        if decision.iteration <= manifest.finished:
            served = decision.against if decision.outcome == "held back" else decision.iteration
            step = max(each.iteration for each in manifest.promotions.decisions[: number + 1])
            found[f"decision {number}"] = step, {"served_iteration": served or 0}
    return found


def _parameters(manifest: Manifest) -> dict[str, str]:
    """MLflow lets none change, so a later iteration's are named for it."""
    found, before = dict[str, str](), dict[str, Any]()
    for plan in (plan for plan in manifest.plans if plan.since <= manifest.finished):
        prefix = f"iteration_{plan.since}/" * bool(before)
        changed = (item for item in plan.settings.items() if item not in before.items())
        found |= {prefix + key: json.dumps(value) for key, value in changed}
        before = plan.settings
    return found


def _to_mlflow(update: Update, _folder: Path) -> None:
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    # By default it would hold up a flow for minutes when its server is away.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    from mlflow import MlflowClient
    from mlflow.entities import Param

    client, name = MlflowClient(), os.environ.get("MLFLOW_EXPERIMENT_NAME") or PROJECT
    known = client.get_experiment_by_name(name)
    experiment = known.experiment_id if known else client.create_experiment(name)
    runs = client.search_runs([experiment], f"tags.selfcorrect_run = '{update.run_id}'")
    tags = {"selfcorrect_run": update.run_id}
    run = runs[0] if runs else client.create_run(experiment, tags=tags, run_name=update.name)
    new = [Param(*item) for item in update.parameters.items() if item[0] not in run.data.params]
    client.log_batch(run.info.run_id, params=new)
    for step, numbers in update.metrics:
        for key, number in numbers.items():
            client.log_metric(run.info.run_id, key, number, step=step)
    client.set_terminated(run.info.run_id)


def _to_wandb(update: Update, folder: Path) -> None:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    # Otherwise it would send the terminal's output, which shows texts, and the user's code.
    quiet = wandb.Settings(console="off", silent=True, disable_git=True, save_code=False)
    with wandb.init(
        project=os.environ.get("WANDB_PROJECT") or PROJECT,
        dir=os.environ.get("WANDB_DIR") or folder,
        id=update.run_id,
        name=update.name,
        resume="allow",
        settings=quiet,
    ) as run:
        run.config.update(update.parameters, allow_val_change=True)
        run.define_metric("*", step_metric="iteration")
        for step, numbers in update.metrics:
            run.log(numbers | {"iteration": step})
