"""Where Prefect keeps its cache records, and the files that those records list.

Prefect alone decides whether a task runs. This only holds the files. Runs may share one cache.
"""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

from sc_core.base.digests import digest, folder_digests
from sc_storage.pool.units import StoredFile, Unit, file_fault


class Product(TypedDict):
    """A task's result, which Prefect stores as JSON."""

    #: The `sha256` and `size` of each file, by its name.
    files: dict[str, dict[str, Any]]
    stats: dict[str, Any]


def product_of(unit: Unit) -> Product:
    files = {name: {"sha256": f.sha256, "size": f.size} for name, f in unit.files.items()}
    return Product(files=files, stats=unit.stats)


def link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    aside = target.with_name(f".{target.name}.new")
    aside.unlink(missing_ok=True)
    try:
        try:
            os.link(source, aside)
        except OSError:
            shutil.copyfile(source, aside)
        aside.replace(target)
    finally:
        aside.unlink(missing_ok=True)


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        #: Prefect's records, each named by its cache key.
        self.results = folder / "results"
        #: A folder for each product.
        self.objects = folder / "objects"

    def folder_of(self, product: Product) -> Path:
        """It is named by its content, so two runs that finish one task together cannot clash."""
        return self.objects / digest(product["files"])

    def damage(self, product: Product) -> str | None:
        folder = self.folder_of(product)
        for name, file in product["files"].items():
            if fault := file_fault(folder / name, file["size"], file["sha256"]):
                return fault
        return None

    def put(self, folder: Path, stats: dict[str, Any]) -> Product:
        """Take in the files that a task wrote."""
        files = {}
        for name, sha256 in folder_digests(folder).items():
            files[name] = {"sha256": sha256, "size": (folder / name).stat().st_size}
            # Windows syncs only a file that is open for writing.
            if os.access(folder / name, os.W_OK):
                with (folder / name).open("r+b") as written:
                    os.fsync(written.fileno())
        product = Product(files=files, stats=stats)
        self._install(product, {name: folder / name for name in files})
        return product

    def keep(self, unit: Unit, run: Path) -> None:
        """Take in the files of a unit that a run holds."""
        self._install(product_of(unit), {name: run / f.path for name, f in unit.files.items()})

    def discard(self, unit: Unit) -> None:
        if unit.key:
            (self.results / unit.key).unlink(missing_ok=True)
        shutil.rmtree(self.folder_of(product_of(unit)), ignore_errors=True)

    def keep_seal(self, file: StoredFile, run: Path) -> None:
        """A true copy, since a link would share any damage. A run cannot go on without its seal."""
        copy = self.copy_of_seal(file)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(run / file.path, copy)

    def copy_of_seal(self, file: StoredFile) -> Path:
        return self.objects / file.sha256 / "seal.json"

    def _install(self, product: Product, paths: Mapping[str, Path]) -> None:
        if not self.damage(product):
            return
        target = self.folder_of(product)
        self.objects.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.objects, prefix=".") as parent:
            aside = Path(parent, target.name)
            for name, path in paths.items():
                link_or_copy(path, aside / name)
            shutil.rmtree(target, ignore_errors=True)
            try:
                aside.rename(target)
            except OSError:
                # Another run that shares the cache may have put the same files there meanwhile.
                if self.damage(product):
                    raise
