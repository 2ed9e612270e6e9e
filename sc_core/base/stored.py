"""Versioned JSON files. Needs only the standard library, so that readers start fast."""

import json
import os
from pathlib import Path
from typing import Any

from sc_core.base.errors import SelfcorrectError
from sc_core.base.old_defaults import drop_old_defaults

FORMAT = 4
MANIFEST, SETTINGS = "manifest.json", "settings.json"


def read_stored(folder: Path, name: str) -> dict[str, Any]:
    path = folder / name
    try:
        stored = json.loads(path.read_bytes())
        version = int(stored["format"])
        if version < 3:
            drop_old_defaults(stored)
    except (FileNotFoundError, NotADirectoryError):
        raise SelfcorrectError(
            f"{folder} is not a run: it has no {name}. Name the folder given to --run."
        ) from None
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise SelfcorrectError(f"{path} is damaged. Restore it from a copy of the run.") from error
    if version > FORMAT:
        raise SelfcorrectError(
            f"{path} has format {version}, and this release reads up to {FORMAT}. "
            "Upgrade selfcorrect."
        )
    return dict(stored)


def write_json(path: Path, content: Any, indent: int | None = 1) -> None:
    """Readers see the old file or the new one, never a part."""
    aside = path.with_name(f".{path.name}.new")
    try:
        with aside.open("w", encoding="utf-8") as file:
            file.write(json.dumps(content, indent=indent))
            file.flush()
            os.fsync(file.fileno())
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def sync_to_disk(path: Path) -> None:
    """A file and its name, which is its folder's. Windows cannot open a folder."""
    for place in (path, path.parent) if os.name == "posix" else (path,):
        descriptor = os.open(place, os.O_RDONLY if place.is_dir() else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
