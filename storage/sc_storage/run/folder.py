"""A run folder, open for writing."""

import shutil
import time
from pathlib import Path

from sc_core.base.stored import MANIFEST, SETTINGS, write_json
from sc_core.provenance.bundle import settings_to_json
from sc_core.settings.sections import Settings
from sc_storage.pool.manifest import TABLES, Manifest
from sc_storage.pool.seals import Seal, Unfinished
from sc_storage.pool.units import StoredFile, Unit
from sc_storage.run.cache import Cache, Product, link_or_copy, product_of
from sc_storage.run.serving import FOLDS, checkpoint_name, fold_name, holding_promotions, publish

#: The manifest is written at most once a second, and a second later for each so many units.
UNITS_A_SECOND = 500


class Run:
    """Whoever makes one holds the `writer_lock`."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder = folder
        self.manifest = Manifest.read(folder) if (folder / MANIFEST).exists() else Manifest(folder)
        shared = settings.compute.cache
        self.cache = Cache(settings.path(shared).resolve() if shared else folder / "cache")
        self._written_at = 0.0

    def save_settings(self, settings: Settings) -> None:
        self.flush()
        write_json(self.folder / SETTINGS, settings_to_json(settings, self.folder))

    def flush(self) -> None:
        if self.manifest.former_keys:
            self._migrate_cache()
        written = len(self.manifest.seal_files)
        self.manifest.write()
        self._written_at = time.monotonic()
        for file in self.manifest.seal_files[written:]:
            self.cache.keep_seal(file, self.folder)

    def _migrate_cache(self) -> None:
        """The cache of an earlier release can give no hit, but its files are still good copies."""
        for name, key in self.manifest.former_keys.items():
            former = self.cache.objects / key
            unit = self.manifest.units[name]
            for file in unit.files:
                if (former / file).is_file():
                    link_or_copy(former / file, self.cache.folder_of(product_of(unit)) / file)
        if self.cache.folder == self.folder / "cache":  # Other runs may still use a shared one.
            shutil.rmtree(self.cache.results, ignore_errors=True)
            for record in self.cache.objects.glob("*/product.json"):
                shutil.rmtree(record.parent)
        self.manifest.former_keys = {}

    def flush_if_due(self) -> None:
        """What is not yet listed is in the cache, so a large manifest can wait a little."""
        if time.monotonic() - self._written_at > 1 + len(self.manifest.units) / UNITS_A_SECOND:
            self.flush()

    def adopt(self, unit: Unit, product: Product, pooled: bool) -> None:
        """Link a product's files into the run as `unit`. Its tables join the pool if `pooled`."""
        for name, file in product["files"].items():
            table, _, rest = name.partition(".")
            if pooled and table in TABLES:
                path = f"pool/{table}/{unit.name}.{rest}"
            else:
                path = f"{unit.folder}/{name}"
            unit.files[name] = StoredFile(path, **file)
        # The manifest must never list a digest that its file no longer has.
        if (old := self.manifest.units.get(unit.name)) and old.files != unit.files:
            self.drop(old)
        for name, stored in unit.files.items():
            link_or_copy(self.cache.folder_of(product) / name, self.folder / stored.path)
        self.manifest.units[unit.name] = unit

    def drop(self, *units: Unit) -> None:
        """Take units out of the run. The cache keeps their files."""
        if not units:
            return
        manifest = self.manifest
        for unit in units:
            del manifest.units[unit.name]
        unfinished = manifest.unfinished
        unfinished.units = [name for name in unfinished.units if name in manifest.units]
        self.flush()
        for unit in units:
            for file in unit.files.values():
                (self.folder / file.path).unlink(missing_ok=True)

    def add_seal(self, seal: Seal) -> None:
        """This finishes the iteration."""
        manifest = self.manifest
        for name in manifest.unfinished.units:
            manifest.units[name].sealed = True
        manifest.unfinished = Unfinished()
        manifest.known_seals[seal.iteration] = seal
        manifest.validation.append(seal.metrics["corrector"])
        self.flush()

    def publish_best(self) -> None:
        with holding_promotions(self.folder, self.manifest):
            publish(self.folder, self.manifest)

    def prune_checkpoints(self, keep: int) -> None:
        """Keeps the latest `keep`, the served one, and `keep` of those served before it."""
        manifest = self.manifest
        with holding_promotions(self.folder, manifest):
            served = [manifest.best, *manifest.promotions.served(manifest.finished)[-keep - 1 :]]
            for iteration in range(manifest.finished - keep + 1):
                if iteration not in served:
                    self._prune(checkpoint_name(iteration))
                    for fold in range(FOLDS):
                        self._prune(fold_name(fold, iteration))

    def _prune(self, name: str) -> None:
        unit = self.manifest.units.get(name)
        if unit and (self.folder / unit.folder).exists():
            unit.pruned = True
            self.flush()
            self.cache.discard(unit)
            shutil.rmtree(self.folder / unit.folder)

    def clear_leftovers(self) -> None:
        """What a killed writer left half-made. A shared cache is not ours alone to clear."""
        for path in (self.folder / "scratch", *self.folder.glob("cache/objects/.*")):
            shutil.rmtree(path, ignore_errors=True)
