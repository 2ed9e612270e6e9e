"""Whether settings may train in a run folder."""

import logging
from contextlib import nullcontext
from pathlib import Path

from sc_core import correctors, generators, problems
from sc_core.base.errors import SelfcorrectError
from sc_core.base.plugins import check_kind
from sc_core.base.stored import MANIFEST
from sc_core.problems.splits import read_split
from sc_core.provenance.changes import SOURCES, is_binding, may_change, recorded
from sc_core.provenance.fingerprint import Fingerprint
from sc_core.settings.sections import Settings
from sc_storage.pool.manifest import Manifest
from sc_storage.pool.seals import Seal
from sc_storage.run.folder import Run
from sc_storage.run.locks import refuse_half_erased, writer_lock


def admit(folder: Path, settings: Settings) -> None:
    """Raise whatever opening the run for training would raise, and write nothing."""
    check_for_training(settings)
    with writer_lock(folder) if folder.exists() else nullcontext():
        run = Run(folder, settings)
        # The flow restores a damaged seal, and then asks this again.
        if not run.manifest.has_damaged_last_seal:
            refuse_changes(run, settings)


def refuse_bad_rows(folder: Path, settings: Settings) -> None:
    """For a new run: read its rows now, before any model is fetched or Prefect starts."""
    if (folder / MANIFEST).exists():
        return
    check_for_training(settings)
    Fingerprint(settings).find_sources(SOURCES)
    problem = problems.build_problem(settings)
    log = logging.getLogger("selfcorrect")
    was_disabled, log.disabled = log.disabled, True  # The run will give the same warnings.
    try:
        for name in filter(None, map(settings.flat().get, SOURCES)):
            read_split(name, problem)
    finally:
        log.disabled = was_disabled


def check_fork(parent: Path, folder: Path, settings: Settings) -> None:
    if folder.is_relative_to(parent):
        raise SelfcorrectError(f"{folder} is in the run that it forks. Name a folder beside it.")
    check_for_training(settings)
    Manifest.read(parent)
    refuse_half_erased(parent)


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
    fingerprint = Fingerprint(settings, run.manifest.reads)
    seal = run.manifest.last_seal
    if seal is None:
        has_rows = run.manifest.unfinished.verdicts is not None
        fingerprint.find_training_inputs(() if has_rows else SOURCES)
        return

    flat = settings.flat()
    renamed = {key for key in flat if flat[key] != seal.settings.get(key, flat[key])}
    fixed = []
    for key in changed_keys(fingerprint, seal):
        if may_change(key, key in renamed, settings.has_production_drafts):
            continue
        if fingerprint[key] == flat[key]:
            fixed.append(f"{key} (was {seal.reads[key]!r}, now {flat[key]!r})")
        else:
            fixed.append(f"{key} (its content is not the same)")
    if bool(flat["problem.validation"]) != bool(seal.settings["problem.validation"]):
        fixed.append("problem.validation (added or removed)")
    if fixed:
        raise SelfcorrectError(
            f"{run.folder} has finished work that used other settings or files: "
            f"{'; '.join(fixed)}.\nUndo the change, or keep this run and reuse what is "
            f"unaffected: selfcorrect fork {run.folder} NEW_DIR --config FILE [--set key=value]"
        )
    # The run holds its rows, so their files may be gone. Training never reads the test file again.
    fingerprint.find_training_inputs(renamed & {"problem.train", "problem.validation"})


def changed_keys(fingerprint: Fingerprint, seal: Seal | None) -> list[str]:
    """The settings that differ in content from what the sealed work read."""
    if seal is None:
        return []
    now = fingerprint.of(filter(is_binding, seal.reads))
    changed = [key for key, content in now.items() if content != seal.reads[key]]
    # A release may bring a new way to repair, and the run has not been measured with it.
    settings = fingerprint.settings
    for key in recorded(settings.flat()):
        if key.startswith("inference.") and key not in seal.settings and settings.is_changed(key):
            changed.append(key)
    return changed
