"""Which files make up a run at one moment."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from sc_core.base.digests import digest
from sc_core.base.stored import SETTINGS
from sc_storage.ledger.history import SQLITE_FILE
from sc_storage.pool.manifest import Manifest
from sc_storage.pool.units import StoredFile
from sc_storage.run.cache import link_or_copy
from sc_storage.run.serving import holding_promotions


@dataclass(frozen=True)
class Snapshot:
    run_id: str
    files: tuple[StoredFile, ...]

    @property
    def work(self) -> str:
        """Tells two states of a run apart. Settings and history change with no work done."""
        kept = (file for file in self.files if file.path not in (SETTINGS, SQLITE_FILE))
        return digest(sorted((file.path, file.sha256) for file in kept))


def take_snapshot(folder: Path, aside: Path) -> Snapshot:
    """Files that may change meanwhile are set `aside`, under their own names."""
    with holding_promotions(folder, Manifest(folder)):
        for path in folder.glob("[!.]*.json"):
            link_or_copy(path, aside / path.name)
    if (folder / SQLITE_FILE).exists():
        with (
            closing(sqlite3.connect(folder / SQLITE_FILE, timeout=60)) as ledger,
            closing(sqlite3.connect(aside / SQLITE_FILE)) as copy,
        ):
            ledger.backup(copy)
    manifest = Manifest.read(aside)
    own = [StoredFile.of(aside, path.name) for path in sorted(aside.iterdir())]
    return Snapshot(manifest.run_id, (*manifest.all_files(), *own))
