"""Whether settings may train in a run folder, and the way out when they may not: a fork."""

import logging
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from sc_core import correctors, generators, problems
from sc_core.base.errors import SelfcorrectError
from sc_core.base.plugins import check_kind
from sc_core.base.stored import MANIFEST
from sc_core.problems.splits import read_split
from sc_core.provenance.changes import OPERATIONAL, SOURCES, may_change
from sc_core.provenance.fingerprint import Fingerprint
from sc_core.settings.removed import without_removed
from sc_core.settings.sections import Settings
from sc_storage.pool.manifest import Manifest
from sc_storage.pool.plans import Plan
from sc_storage.run.folder import Run
from sc_storage.run.labels import read_labels, write_labels
from sc_storage.run.locks import writer_lock


def admit(folder: Path, settings: Settings) -> None:
    """Raise whatever opening the run for training would raise, and write nothing."""
    check_for_training(settings)
    with writer_lock(folder) if folder.exists() else nullcontext():
        refuse_changes(Run(folder, settings), settings)


def refuse_bad_rows(folder: Path, settings: Settings) -> None:
    """For a new run: read its rows now, before any model is fetched or Prefect starts."""
    if (folder / MANIFEST).exists():
        return
    check_for_training(settings)
    Fingerprint(settings).find_sources(SOURCES)
    problem, log = problems.build_problem(settings), logging.getLogger("selfcorrect")
    was_disabled, log.disabled = log.disabled, True  # The run will give the same warnings.
    try:
        for name in filter(None, map(settings.flat().get, SOURCES)):
            read_split(name, problem)
    finally:
        log.disabled = was_disabled


def fork(parent: Path, folder: Path, settings: Settings) -> None:
    if folder.is_relative_to(parent):
        raise SelfcorrectError(f"{folder} is in the run that it forks. Name a folder beside it.")
    check_for_training(settings)
    Manifest.read(parent)
    with writer_lock(folder):
        run = Run(folder, settings)
        refuse_changes(run, settings)
        run.save_settings(settings)
        run.borrow_from(parent)
        if (labels := read_labels(parent)) and not read_labels(folder):
            write_labels(folder, labels)


def check_for_training(settings: Settings) -> None:
    """What can be refused before any work, and before the run folder is made."""
    if not settings.problem.train:
        raise SelfcorrectError('problem.train: name the training rows, as train = "train.jsonl".')
    if settings.evaluation.metrics:
        from sc_core.metrics import captions

        for name in set(settings.evaluation.metrics) & set(captions.NAMES):
            captions.check_installed(name)
    check_kind(settings.problem.kind, problems.BUILT_IN, "problem.kind")
    check_kind(settings.corrector.kind, correctors.BUILT_IN, "corrector.kind")
    check_kind(
        generators.generator_kind(settings) or "local", generators.BUILT_IN, "generator.kind"
    )


def refuse_changes(run: Run, settings: Settings) -> None:
    """Other changes take effect with the next iteration."""
    manifest, flat = run.manifest, settings.flat()
    fingerprint = Fingerprint(settings, manifest.reads)
    plan = manifest.plans[-1] if manifest.plans else Plan(1, flat)
    renamed = {key for key in flat if flat[key] != plan.settings.get(key, flat[key])}
    fixed = [
        f"{key} (was {manifest.reads[key]!r}, now {flat[key]!r})"
        if fingerprint[key] == flat[key]
        else f"{key} (its content is not the same)"
        for key in changed_keys(fingerprint, plan, manifest.reads)
        if not may_change(key, key in renamed, settings.has_production_drafts)
    ]
    if "prompts" in manifest.units and bool(flat["problem.validation"]) != bool(
        plan.settings["problem.validation"]
    ):
        fixed.append("problem.validation (added or removed)")
    if fixed:
        raise SelfcorrectError(
            f"{run.folder} has finished work that used other settings or files: "
            f"{'; '.join(fixed)}.\nUndo the change, or keep this run and reuse what is "
            f"unaffected: selfcorrect fork {run.folder} NEW_DIR --config FILE [--set key=value]"
        )
    # The run holds its rows, so their files may be gone. Training never reads the test file again.
    has_rows = "prompts" in manifest.units
    fingerprint.find_training_inputs(renamed & set(SOURCES[:2]) if has_rows else SOURCES)


def changed_keys(fingerprint: Fingerprint, plan: Plan, reads: dict[str, Any]) -> list[str]:
    """The settings that differ in content from what the plan's work read."""
    flat = fingerprint.settings.flat()
    reads = without_removed(reads)
    changed = [key for key in reads if key not in SOURCES and fingerprint[key] != reads[key]]
    # An earlier release's work read none of the keys that came after it.
    later = (key for key in flat if key.startswith("inference.") and key not in plan.settings)
    later = (key for key in later if not key.startswith(OPERATIONAL))
    return changed + [key for key in later if fingerprint.settings.is_changed(key)]
