"""Seal: write the record that finishes an iteration, and let servers and mirrors have its work."""

import logging
from dataclasses import asdict

from sc_core.evaluation import Metrics
from sc_core.provenance.changes import recorded
from sc_storage.pool.seals import Seal
from sc_storage.sharing import share
from sc_tasks.artifacts import leave_artifacts, leave_progress
from sc_tasks.runtime.opening import OpenRun
from sc_tasks.runtime.state import State

log = logging.getLogger("selfcorrect")


def seal(state: State, metrics: Metrics) -> None:
    run = state.run
    iteration = state.iteration
    record = _record(state, metrics)
    run.ledger.record_iteration(iteration, state.checkpoint(iteration).unit.folder, metrics)
    run.save_settings(state.settings)
    run.add_seal(record)

    serve_best(run)
    share(run.folder, state.settings)
    leave_artifacts(run, metrics)
    leave_progress(run)
    values = [f"{name} {value:.3f}" for name, value in record.metrics.items() if value is not None]
    log.info("Iteration %d finished. Mean value on validation: %s.", iteration, ", ".join(values))


def serve_best(run: OpenRun) -> None:
    """Point servers at the checkpoint to serve, and delete those that no one needs any more."""
    run.publish_best()
    run.prune_checkpoints(run.settings.compute.keep_checkpoints)


def _record(state: State, metrics: Metrics) -> Seal:
    manifest = state.run.manifest
    last = manifest.last_seal
    units = [manifest.units[name] for name in manifest.unfinished.units]
    decisions = [
        each for each in manifest.promotions.decisions if each.iteration == state.iteration
    ]
    return Seal(
        iteration=state.iteration,
        settings=recorded(state.settings.flat()),
        settings_since=last.settings_since if last and not state.changed else state.iteration,
        reads=state.reads,
        value_version=state.value_version,
        target=manifest.target,
        # A system has a row for each round, and its last one stands.
        metrics={row["system"]: row["value"] for row in metrics["systems"]},
        promotion=asdict(decisions[-1]) if decisions else None,
        files={file.path: file.sha256 for unit in units for file in unit.files.values()},
        holdings=state.holdings(),
    )
