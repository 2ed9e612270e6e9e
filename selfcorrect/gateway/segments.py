"""Files of JSON Lines that this process alone appends to, in a folder that others may share."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from sc_core.base.private import FILE_MODE, make_private_folder
from sc_core.base.stored import sync_to_disk

#: The cap frees one segment at a time, so a segment is a small part of it.
SEGMENTS, MAX_SEGMENT_BYTES = 8, 32 << 20
#: Files are searched in pieces, so that other threads run in between.
READ_BYTES = 1 << 20


class Segments:
    def __init__(self, folder: Path, prefix: str, max_bytes: int) -> None:
        self.folder, self.prefix, self.max_bytes = folder, prefix, max_bytes
        self.segment_bytes = min(max_bytes // SEGMENTS, MAX_SEGMENT_BYTES)
        self._path: Path | None = None

    def append(
        self, content: bytes, make_room: Callable[[int], None] | None = None, sync: bool = False
    ) -> Path:
        """Add whole lines, or raise OSError and add nothing. Returns the file that has them.

        Before a new file is begun, `make_room` is told how large it may grow.
        """
        # If a failed write cannot be undone, its file ends in a torn line, and gets no more.
        path, self._path = self._path, None
        size = _size(path) if path else 0
        if path is None or not 0 < size <= self.segment_bytes - len(content):
            if not self.folder.is_dir():
                make_private_folder(self.folder.parent)
                make_private_folder(self.folder)
            if make_room:
                make_room(max(self.segment_bytes, len(content)))
            began = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}"
            path, size = self.folder / f"{self.prefix}-{began}-{uuid.uuid4().hex[:8]}.jsonl", 0
        try:
            with open(path, "ab", opener=_private) as file:
                file.write(content)
            if sync:
                sync_to_disk(path)
        except OSError:
            with suppress(OSError):
                if size:
                    os.truncate(path, size)
                else:
                    path.unlink()
            raise
        self._path = path
        return path

    def sizes(self) -> dict[Path, int]:
        """Oldest first."""
        return {path: _size(path) for path in sorted(self.folder.glob(f"{self.prefix}-*.jsonl"))}

    def lines_with(self, needle: bytes) -> Iterator[tuple[Path, bytes]]:
        """Newest first."""
        for path in reversed(self.sizes()):
            with suppress(FileNotFoundError):
                for block in _blocks_from_the_end(path):
                    if needle in block:
                        lines = reversed(block.split(b"\n"))
                        yield from ((path, line) for line in lines if needle in line)


def count_lines(path: Path, start: int = 0) -> int:
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(start)
        return sum(piece.count(b"\n") for piece in iter(lambda: file.read(READ_BYTES), b""))
    return 0


def _blocks_from_the_end(path: Path) -> Iterator[bytes]:
    """Each holds whole lines."""
    with path.open("rb") as file:
        end, rest = file.seek(0, os.SEEK_END), b""
        while end:
            start = file.seek(max(end - READ_BYTES, 0))
            # The first line of a piece may have begun in the piece before.
            rest, _, block = (file.read(end - start) + rest).partition(b"\n")
            yield block
            end = start
        yield rest


def _private(name: str, flags: int) -> int:
    return os.open(name, flags, FILE_MODE)


def _size(path: Path) -> int:
    """Another server's cap, or the user, may have deleted it."""
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
