"""Stable digests, for cache keys, ids and seeds."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path

_ENCODER = json.JSONEncoder(sort_keys=True)


def digest(*parts: object) -> str:
    return hashlib.sha256(_ENCODER.encode(parts).encode()).hexdigest()


def derive_seed(*parts: object) -> int:
    """A 31-bit seed that depends on the parts alone, in any process."""
    return int(digest(*parts)[:8], 16) >> 1


def file_digest(path: Path) -> str:
    status = path.stat()
    return _digest_once(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=4096)
def _digest_once(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folder_digests(folder: Path) -> dict[str, str]:
    """The digest of every file below a folder, by relative path."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}
