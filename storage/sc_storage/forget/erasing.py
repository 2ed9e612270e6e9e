"""Carrying out an erasure. Every step can be done twice, so a killed one starts from the top."""

import logging
from pathlib import Path

from sc_core.settings.sections import Settings
from sc_storage.forget.erasure import Erasure
from sc_storage.forget.filtering import (
    files_to_filter,
    filter_file,
    filter_metrics,
    is_model,
    stays,
)
from sc_storage.forget.gateway_log import blank, read_log, renew_spans
from sc_storage.ledger.history import Ledger
from sc_storage.mirror.syncing import drop_old_objects, push
from sc_storage.pool.seals import Unfinished
from sc_storage.pool.tables import count_rows
from sc_storage.pool.units import StoredFile, Unit
from sc_storage.run.copies import remove_copies
from sc_storage.run.folder import Run
from sc_storage.run.forgotten import read_forgotten, write_forgotten
from sc_storage.run.labels import LABELS, read_labels, write_labels
from sc_storage.run.locks import FORGETTING
from sc_storage.run.serving import holding_promotions

log = logging.getLogger("selfcorrect")


def begin(run: Run, settings: Settings, erasure: Erasure) -> None:
    """From here on every other writer refuses, on the machines that share the mirror too."""
    run.flush()  # This stores a migration, so that no earlier release can open the run.
    erasure.write(run.folder)
    push(run.folder, settings)


def finish(run: Run, settings: Settings, erasure: Erasure) -> None:
    _remember(run.folder, erasure)
    _erase_from_log(settings, erasure)
    _rewrite_run(run, settings, erasure)
    _erase_labels(run, erasure)
    if erasure.is_held:
        _erase_from_ledger(run, settings, erasure)
        remove_copies(run, settings)
    if run.manifest.finished:
        run.publish_best()
    push(run.folder, settings)
    drop_old_objects(run.folder, settings)

    (run.folder / FORGETTING).unlink()
    push(run.folder, settings)


def _remember(folder: Path, erasure: Erasure) -> None:
    forgotten = read_forgotten(folder)
    forgotten.salt = erasure.forgotten.salt  # The first erasure of a run chooses it.
    forgotten.add_all(erasure.forgotten)
    write_forgotten(folder, forgotten)


def _erase_from_log(settings: Settings, erasure: Erasure) -> None:
    for folder in erasure.logs:
        if not Path(folder).is_dir():
            log.warning("The log %s is not here. Run the command again where it is.", folder)
    for line in read_log(erasure.logs, settings):
        if line.is_of(erasure.forgotten):
            blank(line)


def _rewrite_run(run: Run, settings: Settings, erasure: Erasure) -> None:
    """The files were checked before the first change, so their digests are now taken anew."""
    manifest = run.manifest
    manifest.seal_files = [StoredFile.of(run.folder, file.path) for file in manifest.seal_files]
    seals = manifest.all_seals()
    renew_spans(manifest, settings, erasure.spans)
    if erasure.is_held:
        _filter_units(run, erasure)
    units = manifest.units.values()
    digests = {file.path: file.sha256 for unit in units for file in unit.files.values()}
    for seal in seals:
        seal.files = {path: digests[path] for path in seal.files if path in digests}
    manifest.seal_files = [seal.write(run.folder) for seal in seals]
    run.flush()
    for file in manifest.seal_files:
        run.cache.keep_seal(file, run.folder)


def _filter_units(run: Run, erasure: Erasure) -> None:
    """Files that the manifest no longer lists are deleted later, with the other copies."""
    manifest = run.manifest
    manifest.unfinished = Unfinished()
    for unit in list(manifest.units.values()):
        is_kept = stays(unit, manifest)
        if is_kept and not is_model(unit):
            _filter_unit(run, unit, erasure)
        if not is_kept or (unit.name == "test-prompts" and not unit.files):
            del manifest.units[unit.name]


def _filter_unit(run: Run, unit: Unit, erasure: Erasure) -> None:
    files = {}
    for name, file in files_to_filter(unit).items():
        filter_file(run.folder / file.path, erasure)
        # Other shards keep their places even if empty, as the pool and the drafts go by those.
        if not name.startswith("prompts.test-") or count_rows(run.folder / file.path):
            files[name] = StoredFile.of(run.folder, file.path)
    if files != unit.files:
        unit.key = ""  # It is no longer what its task made.
        unit.files = files
    if unit.stage == "survey":  # These counts are by the words of the feedback.
        unit.stats["faults"] = {}
    if "test" in unit.stats:
        shards = [file for name, file in files.items() if name.startswith("prompts.test-")]
        unit.stats["test"] = sum(count_rows(run.folder / file.path) for file in shards)


def _erase_labels(run: Run, erasure: Erasure) -> None:
    with holding_promotions(run.folder, run.manifest):
        if (run.folder / LABELS).exists():
            labels = read_labels(run.folder)
            # Those of the forgotten rows are left out by every write.
            write_labels(
                run.folder, [each for each in labels if not erasure.is_borrowed(each.text)]
            )


def _erase_from_ledger(run: Run, settings: Settings, erasure: Erasure) -> None:
    # A run that has moved to PostgreSQL still has its file.
    for url_env in {settings.compute.ledger_url_env, None}:
        ledger = Ledger(run.folder, run.manifest.run_id, url_env)
        ledger.erase_texts(lambda metrics: filter_metrics(metrics, erasure))
