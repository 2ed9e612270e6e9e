"""Published files, each pinned to a commit and checked against its digest."""

import csv
import hashlib
import io
import json
import logging
import sqlite3
import tarfile
import urllib.parse
import urllib.request
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.base.user_cache import user_cache
from sc_core.data.text import decode_text, read_bytes

GITHUB = "https://raw.githubusercontent.com"
log = logging.getLogger("selfcorrect")


@dataclass(frozen=True)
class Source:
    #: As `set/file`. A folder given with --from holds either that path or the file itself.
    name: str
    repository: str
    commit: str
    #: In the repository; `!` leads into a zip file.
    path: str
    sha256: str

    def content(self, folder: Path | None) -> bytes:
        """From `folder`, where it may be gzipped; with no folder, downloaded once."""
        file = self._find(folder) if folder else self._download()
        content = read_bytes(file)
        if not (self._matches(content) or self._matches(file.read_bytes())):
            log.warning("%s is not the published file, so metrics will not be comparable.", file)
        return content

    def text(self, folder: Path | None) -> str:
        return decode_text(self.content(folder), Path(self.name))

    def _matches(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256

    def _find(self, folder: Path) -> Path:
        for name in (self.name, Path(self.name).name):
            for file in (folder / name, folder / f"{name}.gz"):
                if file.is_file():
                    return file
        raise SelfcorrectError(
            f"{folder} has no {self.name}, which is {self.path} of {self.repository} on GitHub. "
            "Add it, or leave out --from to download."
        )

    def _download(self) -> Path:
        path, _, member = self.path.partition("!")
        file, url = (
            user_cache() / "data" / self.sha256,
            f"{GITHUB}/{self.repository}/{self.commit}/{urllib.parse.quote(path)}",
        )
        if file.exists() and self._matches(file.read_bytes()):
            return file
        log.info("Downloading %s", url)
        way_out = "Fetch it another way, and name its folder with --from."
        try:
            with urllib.request.urlopen(url, timeout=60) as response:
                content = response.read()
            content = zipfile.ZipFile(io.BytesIO(content)).read(member) if member else content
        except (OSError, HTTPException, zipfile.BadZipFile, KeyError) as error:
            raise SelfcorrectError(
                f"Cannot download {url} ({describe(error)}). {way_out}"
            ) from error
        if not self._matches(content):
            raise SelfcorrectError(f"The download of {url} has the wrong checksum. {way_out}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        return file


def _sources() -> dict[str, Source]:
    with Path(__file__).with_name("sources.tsv").open(encoding="utf-8") as file:
        return {row["name"]: Source(**row) for row in csv.DictReader(file, delimiter="\t")}


def published(name: str) -> Source:
    return _sources()[name]


def listed(parent: str) -> dict[str, str]:
    """The names directly below `parent`, by their stems."""
    return {Path(name).stem: name for name in _sources() if name.rpartition("/")[0] == parent}


def folders(parent: str) -> list[str]:
    """The folders directly below `parent`."""
    below = (Path(name).parent for name in _sources())
    return list(dict.fromkeys(each.name for each in below if each.parent == Path(parent)))


def lines(name: str, folder: Path | None) -> list[str]:
    return published(name).text(folder).removesuffix("\n").split("\n")


def aligned(names: list[str], folder: Path | None) -> list[tuple[str, ...]]:
    """The files' lines, side by side."""
    return _side_by_side({name: lines(name, folder) for name in names})


def archived(name: str, endings: list[str], folder: Path | None) -> list[tuple[str, ...]]:
    """The lines of a tar file's members that have these endings, side by side."""
    content, columns = published(name).content(folder), {}
    with reading(name), tarfile.open(fileobj=io.BytesIO(content)) as archive:
        for ending in endings:
            (member,) = [each for each in archive.getnames() if each.endswith(ending)]
            text = (archive.extractfile(member) or io.BytesIO()).read().decode()
            columns[member] = text.removesuffix("\n").split("\n")
    return _side_by_side(columns)


def records(name: str, folder: Path | None, *columns: str) -> list[dict[str, Any]]:
    """These columns of a JSON, JSON Lines, CSV or TSV file."""
    text = published(name).text(folder)
    with reading(name):
        if name.endswith(".json"):
            found = json.loads(text)
        elif name.endswith(".jsonl"):
            found = map(json.loads, text.strip("\n").split("\n"))
        else:
            found = csv.DictReader(io.StringIO(text), delimiter="\t" if ".tsv" in name else ",")
        return [{column: record[column] for column in columns} for record in found]


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        csv.Error,
        sqlite3.Error,
        tarfile.TarError,
    ) as error:
        raise SelfcorrectError(
            f"{name} is not laid out as published ({describe(error)}). Fetch the file again."
        ) from error


def _side_by_side(columns: dict[str, list[str]]) -> list[tuple[str, ...]]:
    if len({len(column) for column in columns.values()}) > 1:
        sizes = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
        raise SelfcorrectError(f"These files' lines must be aligned: {sizes}. Fetch them again.")
    return list(zip(*columns.values(), strict=True))
