"""Keeping the log under its size, and saying when that costs rows that no run has taken in."""

import logging
from collections import Counter
from pathlib import Path

from sc_core.base.errors import SelfcorrectError
from sc_storage.pool.manifest import Manifest
from selfcorrect.gateway.segments import Segments, count_lines

#: The first warning comes when there is room for no more than so many further files.
WARNING_SEGMENTS = 2
ADVICE = "Train on the log, copy it, or raise --log-size."
log = logging.getLogger("selfcorrect")


class Rotation:
    def __init__(
        self, segments: Segments, counts: Counter[str], run: Path | None, has_rows: bool = True
    ) -> None:
        """`run` is the one that trains on these files, if it is known and they have rows for it."""
        self.segments, self.counts, self.run, self.has_rows = segments, counts, run, has_rows
        self._has_warned = False

    def make_room(self, wanted: int) -> None:
        """Delete the oldest files until so many more bytes fit."""
        sizes = self.segments.sizes()
        room = self.segments.max_bytes - sum(sizes.values()) - wanted
        if not sizes or room >= WARNING_SEGMENTS * self.segments.segment_bytes:
            return
        taken = taken_in(self.run)
        for path, size in sizes.items():
            unread = count_lines(path, taken.get(path.name, 0)) if self.has_rows else 0
            if room >= 0:
                self._warn_ahead(path, unread)
                return
            if unread:
                said = "The log is full. Deleting %s, with %d rows that no run has taken in. %s"
                log.warning(said, path, unread, ADVICE)
                self._has_warned = True
            path.unlink(missing_ok=True)
            self.counts.update(deleted_files=1, deleted_rows_not_taken_in=unread)
            room += size

    def _warn_ahead(self, oldest: Path, unread: int) -> None:
        if unread and not self._has_warned:
            said = "The log is nearly full. %s goes next, with %d rows that no run has taken in. %s"
            log.warning(said, oldest, unread, ADVICE)
        self._has_warned = bool(unread)


def taken_in(run: Path | None) -> dict[str, int]:
    """How many bytes of each file the run has read. A log's files have names like no others."""
    try:
        seal = Manifest.read(run).last_seal if run else None
    except (SelfcorrectError, OSError):
        return {}  # The run has not begun.
    ends: dict[str, int] = {}
    for spans in seal.holdings.offsets.values() if seal else ():
        for span in spans:
            name = Path(span["name"]).name
            ends[name] = max(ends.get(name, 0), span.get("end") or 0)
    return ends
