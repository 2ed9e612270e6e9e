"""Deleting the copies of a run's texts that its manifest does not list."""

import shutil
from pathlib import Path

from sc_core.base.copies import discard_copy
from sc_core.base.remote import is_url
from sc_core.settings.sections import Settings
from sc_storage.run.cache import Cache
from sc_storage.run.folder import Run

#: The folders in which only the run writes.
OWN_FOLDERS = ("pool", "work", "variants", "checkpoints", "seals", "scratch")
#: The report, and what `write_json` and `link_or_copy` leave when they are killed.
OWN_FILES = ("report.html", ".*.new")


def remove_copies(run: Run, settings: Settings) -> None:
    """Afterwards the folder and its cache hold the listed files, and nothing older."""
    for path in unlisted_files(run):
        path.unlink()
    for name in settings.flat().values():
        if isinstance(name, str) and is_url(name):
            discard_copy(name)

    # Nothing says whose texts a cached file holds once its unit is gone, so all of them go.
    for cache in (Cache(run.folder / "cache"), run.cache):
        for folder in (cache.results, cache.objects):
            if folder.exists():
                shutil.rmtree(folder)
    for unit in run.manifest.units.values():
        if unit.kept_files and not unit.damage(run.folder):
            run.cache.keep(unit, run.folder)
    for file in run.manifest.seal_files:
        run.cache.keep_seal(file, run.folder)


def unlisted_files(run: Run) -> list[Path]:
    listed = {run.folder / file.path for file in run.manifest.all_files()}
    found = [path for name in OWN_FOLDERS for path in (run.folder / name).rglob("*")]
    found += [path for pattern in OWN_FILES for path in run.folder.glob(pattern)]
    return [path for path in found if path.is_file() and path not in listed]
