"""Metrics, promotions and settings for MLflow or Weights & Biases. No prompt or output is sent."""

import json
import logging
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sc_core.base.errors import ERROR_PREFIX, SelfcorrectError, describe, missing_extra
from sc_core.base.stored import MANIFEST, write_json
from sc_core.settings.sections import Settings
from sc_storage import tracker_clients
from sc_storage.pool.manifest import Manifest
from sc_storage.tracker_clients import Update, client_environment

#: What each tracker has been sent, so that a failure is made up for and nothing goes twice.
NOTE = "tracked.json"
#: For one update, whatever the tracker does.
MOST_SECONDS = 120
log = logging.getLogger("selfcorrect")


def check_tracker(settings: Settings) -> None:
    if (name := settings.compute.tracker) and not find_spec(name):
        raise missing_extra(f'compute.tracker = "{name}"', name)


def track(folder: Path, settings: Settings) -> None:
    if not ((tracker := settings.compute.tracker) and (folder / MANIFEST).exists()):
        return
    manifest = Manifest.read(folder)
    note = dict[str, list[str]]()
    with suppress(FileNotFoundError, ValueError):
        note = json.loads((folder / NOTE).read_bytes())
    try:
        new = {k: v for k, v in _metrics(manifest).items() if k not in note.get(tracker, ())}
        if new:
            parameters = _parameters(manifest)
            metrics = list(new.values())
            _send(tracker, Update(manifest.run_id, folder.name, str(folder), parameters, metrics))
            write_json(folder / NOTE, note | {tracker: [*note.get(tracker, ()), *new]})
    except Exception as error:
        cause = str(error) if isinstance(error, SelfcorrectError) else describe(error)
        log.warning("%s is not up to date, and gets it next time (%s).", tracker, cause)


def _metrics(manifest: Manifest) -> dict[str, tuple[int, dict[str, float]]]:
    """By a name for each event."""
    found = {}
    for name, unit in manifest.units.items():
        if re.fullmatch(r"figures-(test-)?\d+", name) and unit.iteration <= manifest.finished:
            metrics = manifest.metrics(name) or {}
            numbers = {key: metrics.get(key) for key in ("rows", "value_version")} | {
                f"{re.sub('[^a-z]+', '_', row['system']).strip('_')}/{key}": row[key]
                for row in metrics["systems"]  # A system's last round stands.
                for key in ("value", "at_target", "fixed", "broken")
            }
            named = {f"{metrics['split']}/{k}": v for k, v in numbers.items() if v is not None}
            found[f"{name} {unit.key}"] = unit.iteration, named
    for number, decision in enumerate(manifest.promotions.decisions):
        if decision.iteration <= manifest.finished:
            served = decision.against if decision.outcome == "held back" else decision.iteration
            step = max(each.iteration for each in manifest.promotions.decisions[: number + 1])
            found[f"decision {number}"] = step, {"served_iteration": served or 0}
    return found


def _parameters(manifest: Manifest) -> dict[str, str]:
    """MLflow lets none change, so a later iteration's are named for it."""
    found: dict[str, str] = {}
    before: dict[str, Any] = {}
    for seal in manifest.all_seals():
        prefix = f"iteration_{seal.iteration}/" if before else ""
        changed = (item for item in seal.settings.items() if item not in before.items())
        found |= {prefix + key: json.dumps(value) for key, value in changed}
        before = seal.settings
    return found


def _send(tracker: str, update: Update) -> None:
    # A file, since a process that the client leaves behind would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        try:
            client = subprocess.run(
                [sys.executable, "-P", "-m", tracker_clients.__name__, tracker],
                input=json.dumps(asdict(update)).encode(),
                stdout=output,
                stderr=output,
                env=client_environment(),
                timeout=MOST_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise SelfcorrectError(f"it took over {MOST_SECONDS} s") from None
        if client.returncode:
            output.seek(0)
            said = output.read().decode(errors="replace").rpartition(f"\n{ERROR_PREFIX}")[2]
            raise SelfcorrectError(said.strip()[-500:] or f"status {client.returncode}")
