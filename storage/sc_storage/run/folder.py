"""A run folder, open for writing."""

import logging
import shutil
import time
from pathlib import Path

from sc_core.base.stored import SETTINGS, write_json
from sc_core.provenance.bundle import settings_to_json
from sc_core.settings.sections import Settings
from sc_storage.pool.manifest import MANIFEST, TABLES, Manifest, StoredFile, Unit
from sc_storage.run.cache import Cache, Product, link_or_copy
from sc_storage.run.serving import FOLDS, checkpoint_name, fold_name, holding_promotions, publish

MODEL_STAGES = ("finetune", "prepare", "learn")
log = logging.getLogger("selfcorrect")


class Run:
    """Whoever makes one holds the `writer_lock`."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder = folder
        self.manifest = Manifest.read(folder) if (folder / MANIFEST).exists() else Manifest()
        shared = settings.compute.cache
        self.cache = Cache(settings.path(shared).resolve() if shared else folder / "cache")
        self._written_at = 0.0

    def save_settings(self, settings: Settings) -> None:
        self.flush()
        write_json(self.folder / SETTINGS, settings_to_json(settings, self.folder))

    def flush(self) -> None:
        self.manifest.write(self.folder)
        self._written_at = time.monotonic()

    def adopt(self, unit: Unit, product: Product, pooled: bool) -> Unit:
        """Link a cached product into the run as `unit`; its tables join the pool if `pooled`."""
        unit.stats, unit.pruned = product["stats"], product["pruned"]
        for name, file in product["files"].items():
            table, _, rest = name.partition(".")
            in_pool = pooled and table in TABLES
            path = f"pool/{table}/{unit.name}.{rest}" if in_pool else f"{unit.folder}/{name}"
            unit.files[name] = StoredFile(path, **file)
            if not unit.pruned:
                link_or_copy(self.cache.file(unit.key, name), self.folder / path)
        self.manifest.units[unit.name] = unit
        # What is not yet listed is in the cache, so a large manifest need not be written each time.
        if time.monotonic() - self._written_at > 1 + len(self.manifest.units) / 500:
            self.flush()
        return unit

    def forget(self, *units: Unit) -> None:
        manifest = self.manifest
        for unit in units:
            del manifest.units[unit.name]
        manifest.pending = [name for name in manifest.pending if name in manifest.units]
        self.flush()
        for file in (file for unit in units for file in unit.files.values()):
            (self.folder / file.path).unlink(missing_ok=True)

    def publish_best(self) -> None:
        with holding_promotions(self.folder, self.manifest):
            publish(self.folder, self.manifest)

    def prune_checkpoints(self, keep: int) -> None:
        """Keeps the latest `keep`, the served one, and `keep` of those served before it."""
        manifest = self.manifest
        with holding_promotions(self.folder, manifest):
            served = [manifest.best, *manifest.promotions.served(manifest.finished)[-keep - 1 :]]
            for iteration in range(manifest.finished - keep + 1):
                names = [
                    checkpoint_name(iteration),
                    *(fold_name(n, iteration) for n in range(FOLDS)),
                ]
                for unit in filter(None, map(manifest.units.get, names)):
                    if iteration not in served and (self.folder / unit.folder).exists():
                        unit.pruned = True
                        self.flush()
                        self.cache.prune(unit.key)
                        shutil.rmtree(self.folder / unit.folder)

    def clear_leftovers(self) -> None:
        """What a killed writer left half-made. A shared cache is not ours alone to clear."""
        for path in (self.folder / "scratch", *self.folder.glob("cache/objects/.*")):
            shutil.rmtree(path, ignore_errors=True)

    def borrow_from(self, parent: Path) -> None:
        """Make all of another run's intact work available as cache hits."""
        for unit in Manifest.read(parent).units.values():
            if fault := unit.damage(parent):
                log.warning("%s, so the fork will not reuse it.", fault)
            elif self.cache.intact(unit.key) is None:
                self.cache.borrow(unit, parent)
