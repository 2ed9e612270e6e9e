"""Making work that was done elsewhere known to a run's cache: a parent's, or a mirror's."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from prefect.filesystems import LocalFileSystem
from prefect.results import ResultStore
from prefect.serializers import JSONSerializer

from sc_core.base.digests import digest
from sc_core.data.spans import Span, still_holds
from sc_core.evaluation.labels import Label
from sc_core.problems import build_problem
from sc_core.problems.splits import read_split
from sc_core.provenance.changes import SOURCES
from sc_core.provenance.fingerprint import Fingerprint
from sc_core.settings.sections import Settings
from sc_storage.pool.manifest import Manifest
from sc_storage.pool.tables import read_prompts
from sc_storage.pool.units import Unit
from sc_storage.run.admission import refuse_changes
from sc_storage.run.cache import Cache, product_of
from sc_storage.run.folder import Run
from sc_storage.run.forgotten import FORGOTTEN, read_forgotten, write_forgotten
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
        forgotten = read_forgotten(parent)
        if forgotten.marks and not (folder / FORGOTTEN).exists():
            write_forgotten(folder, replace(forgotten, was_learned=False))

        has_the_rows = _has_the_rows_of(manifest, settings)
        if forgotten.was_learned:
            log.info("%s learned from forgotten rows, so none of its work is reused.", parent)
        elif has_the_rows:
            remember(run.cache, parent, _without_other_test_rows(manifest, settings))
        else:
            log.info("Your files may lack some rows of %s, so none of its work is reused.", parent)

        if (labels := read_labels(parent)) and not read_labels(folder):
            if not has_the_rows:
                labels = _on_rows_that_remain(labels, manifest, settings)
            write_labels(folder, labels)


def _on_rows_that_remain(labels: list[Label], parent: Manifest, settings: Settings) -> list[Label]:
    """A label holds a text of its row, so it must not outlive the row."""
    problem = build_problem(settings)
    sources = filter(None, map(settings.flat().get, SOURCES))
    rows = [row for source in sources for row in read_split(source, problem)]
    ids = {str(row.id) for row in rows}
    # Rows with no id are numbered, so another may have taken the number of one that was removed.
    contents = {digest(str(row.id), row.prompt, row.draft) for row in rows}
    for file in parent.table_files("prompts"):
        if not file.damage(parent.folder):
            for row in read_prompts([parent.folder / file.path]).values():
                if digest(str(row.id), row.prompt, row.draft) not in contents:
                    ids.discard(str(row.id))
    kept = [label for label in labels if label.id in ids]
    if left_out := len(labels) - len(kept):
        log.info("%d labels are on rows that your files lack, and are left out.", left_out)
    return kept


def _has_the_rows_of(parent: Manifest, settings: Settings) -> bool:
    """If not, the parent's files would bring rows that the user has removed into the fork."""
    if parent.has_damaged_last_seal:
        return False
    offsets = parent.spans_taken()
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
