"""Making work that was done elsewhere known to a run's cache: a parent's, or a mirror's."""

import logging
from collections.abc import Iterable
from pathlib import Path

from prefect.filesystems import LocalFileSystem
from prefect.results import ResultStore
from prefect.serializers import JSONSerializer

from sc_core.data.spans import Span, still_holds
from sc_core.provenance.fingerprint import Fingerprint
from sc_core.settings.sections import Settings
from sc_storage.pool.manifest import Manifest
from sc_storage.pool.units import Unit
from sc_storage.run.admission import refuse_changes
from sc_storage.run.cache import Cache, product_of
from sc_storage.run.folder import Run
from sc_storage.run.labels import read_labels, write_labels
from sc_storage.run.locks import writer_lock

log = logging.getLogger("selfcorrect")


def remember(cache: Cache, run: Path, units: Iterable[Unit]) -> None:
    """Write Prefect's record for each unit, as if its task had just run."""
    storage = LocalFileSystem(basepath=str(cache.results))
    records = ResultStore(result_storage=storage, serializer=JSONSerializer())
    for unit in units:
        if fault := unit.damage(run):
            log.warning("%s, so it is not reused.", fault)
        elif unit.key and not unit.pruned:
            cache.keep(unit, run)
            records.write(product_of(unit), unit.key)


def fork(parent: Path, folder: Path, settings: Settings) -> None:
    """Begin a run whose cache has its parent's work, and which has its parent's labels."""
    manifest = Manifest.read(parent)
    with writer_lock(folder):
        run = Run(folder, settings)
        refuse_changes(run, settings)
        run.save_settings(settings)
        if _has_the_rows_of(manifest, settings):
            remember(run.cache, parent, _without_other_test_rows(manifest, settings))
        else:
            log.info("Your files may lack some rows of %s, so none of its work is reused.", parent)
        if (labels := read_labels(parent)) and not read_labels(folder):
            write_labels(folder, labels)


def _has_the_rows_of(parent: Manifest, settings: Settings) -> bool:
    """If not, the parent's files would bring rows that the user has removed into the fork."""
    if parent.has_damaged_last_seal:
        return False
    seal = parent.last_seal
    offsets = {split: list(spans) for split, spans in seal.holdings.offsets.items()} if seal else {}
    for split, batch in parent.unfinished.batch.items():
        offsets.setdefault(split, []).extend(batch["spans"])
    for split, spans in offsets.items():
        source = getattr(settings.problem, split)
        if not source or not still_holds(settings.path(source), [Span(**span) for span in spans]):
            return False
    return bool(offsets)


def _without_other_test_rows(parent: Manifest, settings: Settings) -> list[Unit]:
    units = [unit for unit in parent.units.values() if not unit.folder.startswith("variants/")]
    test = parent.units.get("test-prompts")
    if test is None or test.stats.get("digest") == Fingerprint(settings)["problem.test"]:
        return units
    return [unit for unit in units if "test-" not in unit.name]
