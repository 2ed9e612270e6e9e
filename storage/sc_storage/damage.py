"""Finding a run's damaged files, and putting good copies in their place.

A sealed file is never computed again: later work was built on its very bytes.
"""

import logging
from collections.abc import Iterable
from pathlib import Path

from sc_core.base.errors import SelfcorrectError
from sc_core.settings.sections import Settings
from sc_storage.mirror.syncing import fetch_files
from sc_storage.pool.units import StoredFile, Unit, file_fault
from sc_storage.run.cache import link_or_copy, product_of
from sc_storage.run.folder import Run

SHOWN_FAULTS = 10
log = logging.getLogger("selfcorrect")


def check_sizes(run: Run, settings: Settings) -> None:
    """Restore what is missing or cut short. A loss stops only the work that needs that file."""
    suspects = [file for file in run.manifest.all_files() if file.wrong_size(run.folder)]
    for fault in _restore(run, settings, suspects):
        log.warning("%s, and neither the cache nor a mirror has a copy.", fault)


def require_whole(run: Run, settings: Settings, files: Iterable[StoredFile]) -> None:
    """Check the files by their digests, and restore the damaged ones or refuse."""
    damaged = [file for file in dict.fromkeys(files) if file.damage(run.folder)]
    if lost := _restore(run, settings, damaged):
        listed = ".\n".join(lost[:SHOWN_FAULTS])
        more = f" and {len(lost) - SHOWN_FAULTS} more" if len(lost) > SHOWN_FAULTS else ""
        raise SelfcorrectError(
            f"{listed}{more}.\nNeither the cache nor a mirror has a good copy. Restore it from a "
            f"backup, or learn again in a new run: selfcorrect fork {run.folder} NEW_DIR"
        )


def _restore(run: Run, settings: Settings, files: list[StoredFile]) -> list[str]:
    """Returns what is wrong with each sealed file of which there is no good copy."""
    if not files:
        return []
    faults = {file: file.damage(run.folder) for file in files}
    units = {file: unit for unit in run.manifest.units.values() for file in unit.files.values()}
    for file in files:
        copy = _cached_copy(run, file, units.get(file))
        if not file_fault(copy, file.size, file.sha256):
            link_or_copy(copy, run.folder / file.path)
    fetch_files(run.folder, settings, [file for file in files if file.damage(run.folder)])

    lost = []
    for file, fault in faults.items():
        unit = units.get(file)
        if not file.damage(run.folder):
            log.warning("%s. It was restored from a copy.", fault)
        elif unit is None or unit.sealed:
            lost.append(str(fault))
        elif unit.name in run.manifest.units:
            log.warning("%s. It is dropped, and will be made again when it is needed.", fault)
            run.drop(unit)
    return lost


def _cached_copy(run: Run, file: StoredFile, unit: Unit | None) -> Path:
    if unit is None:
        return run.cache.copy_of_seal(file)
    name = next(name for name, own in unit.files.items() if own == file)
    return run.cache.folder_of(product_of(unit)) / name
