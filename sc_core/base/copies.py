"""Local copies of remote files, folders and globs, in the user's cache."""

import json
import logging
import shutil
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from sc_core.base.digests import digest
from sc_core.base.errors import SelfcorrectError
from sc_core.base.private import make_private_folder
from sc_core.base.remote import connected, info_of, is_inside, transfer_all
from sc_core.base.row_files import VERDICTS, holds_rows
from sc_core.base.stored import write_json
from sc_core.base.user_cache import user_cache

#: What fsspec knows of each file, by its path.
Listing = dict[str, dict[str, Any]]
ListFolder = Callable[[Any, str], Listing]
log = logging.getLogger("selfcorrect")
_fresh: set[Path] = set()


def place_of_copy(url: str) -> Path:
    """Where the copy is, or would be. For a glob, it is a glob."""
    name = url.partition("://")[2].strip("/")
    if not is_inside(name):
        raise SelfcorrectError(f"{url}: write the address in full, with no `..` or backslash.")
    return _home(url) / "copy" / name


def local_copy(url: str) -> Path:
    """Brought up to date at its first use since `expire_copies`. If nothing is there, nor here."""
    if (place := place_of_copy(url)) not in _fresh:
        refresh_copy(url)
        _fresh.add(place)
    return place


def expire_copies() -> None:
    """Each flow run begins with this, and then sees one state of its inputs."""
    _fresh.clear()


def discard_copy(url: str) -> None:
    """It is fetched again at its next use."""
    home = _home(url)
    if (home / "copy").exists():
        with _locked(home):
            shutil.rmtree(home / "copy")
        _fresh.clear()


def refresh_copy(url: str) -> Path:
    """Of a folder, only the files that hold rows are copied."""
    return _refresh(url, _files_of_rows)


def refresh_whole_copy(url: str) -> Path:
    """With every file and subfolder, as an export needs."""
    return _refresh(url, _all_files)


def _refresh(url: str, list_folder: ListFolder) -> Path:
    """Download what is new or changed, and drop what is gone."""
    place, home = place_of_copy(url), _home(url)
    make_private_folder(home)
    with _locked(home), connected(url) as (files, path):
        listed = _listing(files, path, list_folder)
        names = {key: key.lstrip("/") for key in listed}
        if stranger := next((key for key, name in names.items() if not is_inside(name)), None):
            raise SelfcorrectError(f"{url} holds {stranger!r}, which is no file's name. Move it.")
        copies = {key: home / "copy" / name for key, name in names.items()}
        _drop_all_but(home / "copy", set(copies.values()))

        def version(key: str) -> list[Any]:
            """The original's and the copy's, so that a copy which was touched is made again."""
            held = copies[key].stat() if copies[key].exists() else None
            original = listed[key].get("ETag") or listed[key].get("mtime")
            return [original, listed[key]["size"], held and [held.st_size, held.st_mtime_ns]]

        def download(key: str) -> None:
            files.get_file(key, str(part := Path(aside, digest(key))))
            copies[key].parent.mkdir(parents=True, exist_ok=True)
            part.replace(copies[key])

        known: dict[str, Any] = {}
        with suppress(FileNotFoundError, ValueError):
            known = json.loads((home / "versions.json").read_bytes())
        changed = [key for key in listed if known.get(key) != version(key)]
        # In the copy, so that the next refresh drops what a killed one left.
        (home / "copy").mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home / "copy", prefix=".") as aside:
            transfer_all(download, changed)
        write_json(home / "versions.json", {key: version(key) for key in listed})
    if not listed:
        log.warning("There is no file at %s.", url)
    elif changed:
        log.info("Downloaded %d of the %d files of %s.", len(changed), len(listed), url)
    return place


def _locked(home: Path) -> AbstractContextManager[object]:
    from filelock import FileLock  # The settings import this module, and few have a remote file.

    return FileLock(home / "lock")


def _home(url: str) -> Path:
    return user_cache().absolute() / "remote" / digest(url.rstrip("/"))[:16]


def _listing(files: Any, path: str, list_folder: ListFolder) -> Listing:
    if (info := info_of(files, path)) is None:
        found = files.glob(path, detail=True)
    else:
        found = {path: info} if info["type"] == "file" else list_folder(files, path)
    # S3's consoles mark a folder with an empty object.
    return {k: info for k, info in found.items() if info["type"] == "file" and k[-1] != "/"}


def _files_of_rows(files: Any, folder: str) -> Listing:
    """No other subfolder is even listed: it may be huge, or closed to these keys."""
    entries = files.ls(folder, detail=True)
    for entry in list(entries):
        if entry["type"] == "directory" and PurePosixPath(entry["name"]).name == VERDICTS:
            entries += files.ls(entry["name"], detail=True)
    return {e["name"]: e for e in entries if holds_rows(PurePosixPath(e["name"]).name)}


def _all_files(files: Any, folder: str) -> Listing:
    return dict(files.find(folder, detail=True))


def _drop_all_but(folder: Path, kept: set[Path]) -> None:
    for path in sorted(folder.rglob("*"), reverse=True):
        if path.is_dir():
            with suppress(OSError):  # It is not empty.
                path.rmdir()
        elif path not in kept:
            path.unlink()
