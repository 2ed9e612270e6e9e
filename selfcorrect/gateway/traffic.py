"""The traffic log: a folder of JSON Lines that `problem.train` can name.

A thread of its own redacts and writes, so neither a slow disk nor the user's function can hold up
a request for long.
"""

import asyncio
import json
import logging
import queue
import threading
import uuid
from collections import Counter
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sc_core.base.errors import SelfcorrectError, TransientError
from sc_core.base.private import make_private_folder
from sc_core.base.row_files import VERDICTS
from sc_core.base.stored import sync_to_disk
from sc_core.data.formats import check_limits
from selfcorrect.gateway.redaction import Record, Redact, Withheld, redacted
from selfcorrect.gateway.rotation import Rotation
from selfcorrect.gateway.segments import SEGMENTS, Segments

#: The subfolder for changed texts that make no training row. Training reads no subfolder.
OTHER = "other"
MAX_WAITING = 10_000
#: An answer waits this long at most for its line to be written, and not at all behind more lines.
WRITE_SECONDS, FEW_WAITING = 0.05, 64
#: Between two syncs to the disk. It bounds what a power cut loses.
SYNC_SECONDS = 0.2
CLOSE_SECONDS = 5.0
log = logging.getLogger("selfcorrect")


class NotKept(Exception):
    """Why a record cannot be written: a word for its count, and a cause that quotes no text."""

    def __init__(self, reason: str, cause: str) -> None:
        super().__init__(cause)
        self.reason = reason


@dataclass(frozen=True)
class _Item:
    #: None only marks a place in the queue.
    record: Record | None
    is_row: bool = True
    done: Future[None] = field(default_factory=Future)


class TrafficLog:
    def __init__(
        self, folder: Path, max_bytes: int, redact: Redact | None = None, run: Path | None = None
    ) -> None:
        """`run` is the one that trains on this log, if it is known."""
        _check_is_writable(folder)
        self.folder, self.max_bytes, self.redact = folder, max_bytes, redact
        #: `rows`, `other` and `verdicts` written, `dropped_REASON`, and what rotation deleted.
        self.counts: Counter[str] = Counter(rows=0, verdicts=0)
        self.rows = Segments(folder, "traffic", max_bytes)
        self.other = Segments(folder / OTHER, "traffic", max_bytes // SEGMENTS)
        #: Whether the last write failed, as on a full disk.
        self.is_failing = False
        self._verdicts = Segments(folder / VERDICTS, "verdicts", max_bytes)
        self._keeping = threading.Lock()
        self._rotations = {
            self.rows: Rotation(self.rows, self.counts, run),
            self.other: Rotation(self.other, self.counts, None, has_rows=False),
        }
        #: The user's function is called by one thread at a time.
        self._redacting = threading.Lock()
        self._waiting: queue.Queue[_Item | None] = queue.Queue(MAX_WAITING)
        self._unsynced: set[Path] = set()
        self._closed = threading.Event()
        threading.Thread(target=self._write_all, name="traffic-log", daemon=True).start()
        threading.Thread(target=self._sync_often, name="traffic-sync", daemon=True).start()

    def write(self, record: Record, is_row: bool = True) -> Future[None]:
        """The result comes when the record is written, or counted as dropped."""
        item = _Item(record, is_row)
        item.done.set_running_or_notify_cancel()  # A request that leaves does not take it back.
        try:
            self._waiting.put_nowait(item)
        except queue.Full:
            self._drop("behind", "the disk or the redaction function cannot keep up")
            item.done.set_result(None)
        return item.done

    async def written(self, record: Record, is_row: bool = True) -> None:
        """Once this returns in time, killing the process does not lose the record."""
        is_keeping_up = self._waiting.qsize() < FEW_WAITING
        done = self.write(record, is_row)
        if is_keeping_up:
            await asyncio.wait([asyncio.wrap_future(done)], timeout=WRITE_SECONDS)

    def catch_up(self, seconds: float) -> bool:
        """Wait for the records that were handed over so far. Returns whether they are written."""
        try:
            self._waiting.put(mark := _Item(None), timeout=seconds)
            mark.done.result(seconds)
        except (queue.Full, TimeoutError):
            return False
        return True

    def keep_verdict(self, record: Record) -> None:
        """It is on the disk when this returns. Raises NotKept, TransientError or OSError."""
        line = self._line(record)
        with self._keeping:
            # People's work is never deleted to make room, so past the cap it is refused.
            if sum(self._verdicts.sizes().values()) >= self.max_bytes:
                raise TransientError("The log holds all the verdicts that --log-size allows.")
            self._verdicts.append(line, sync=True)
            sync_to_disk(self._verdicts.folder)
            self.counts["verdicts"] += 1

    def close(self) -> None:
        if self._closed.is_set():
            return
        if self.catch_up(CLOSE_SECONDS):
            self._waiting.put(None)
        else:
            left = self._waiting.qsize()
            self._drop("at_exit", f"{left} were still waiting at the exit", left)
        self._closed.set()
        self._sync()

    def _write_all(self) -> None:
        while item := self._waiting.get():
            if item.record is not None:
                self._store(item.record, item.is_row)
            item.done.set_result(None)

    def _store(self, record: Record, is_row: bool) -> None:
        segments = self.rows if is_row else self.other
        try:
            path = segments.append(self._line(record), self._rotations[segments].make_room)
        except NotKept as error:
            self._drop(error.reason, str(error))
        except OSError as error:
            self.is_failing = True
            self._drop("write_failed", str(error))
        except Exception as error:  # This thread must outlive any one record.
            self._drop("error", f"it raised {type(error).__name__}")
        else:
            self.is_failing = False
            self._unsynced.add(path)
            self.counts["rows" if is_row else OTHER] += 1

    def _line(self, record: Record) -> bytes:
        """Raises NotKept."""
        if self.redact:
            try:
                with self._redacting:
                    record = redacted(record, self.redact)
            except Withheld:
                raise NotKept("redacted", "the redaction function returned None") from None
            except (Exception, SystemExit) as error:
                # Its message may quote the very text that was to be hidden.
                cause = f"the redaction function raised {type(error).__name__}"
                raise NotKept("redaction_failed", cause) from None
        try:
            check_limits(record)
            line = (json.dumps(record, ensure_ascii=False, allow_nan=False) + "\n").encode()
        except (TypeError, ValueError, RecursionError) as error:
            cause = f"training could not read it ({type(error).__name__})"
            raise NotKept("unreadable", cause) from None
        if len(line) > self.max_bytes // 2:
            raise NotKept("too_large", "it would fill over half of --log-size")
        return line

    def _sync_often(self) -> None:
        """Apart from the writer, as a sync takes longer than an answer should wait."""
        while not self._closed.wait(SYNC_SECONDS):
            self._sync()

    def _sync(self) -> None:
        for path in list(self._unsynced):
            self._unsynced.discard(path)
            try:
                with suppress(FileNotFoundError):
                    sync_to_disk(path)
            except OSError as error:
                if not self.counts["failed_syncs"]:
                    log.warning("%s may not be on the disk: %s.", path, error)
                self.counts["failed_syncs"] += 1

    def _drop(self, reason: str, cause: str, count: int = 1) -> None:
        is_first = not self.counts[name := f"dropped_{reason}"]
        if is_first and reason != "redacted":  # That is the user's own wish.
            log.warning("A record was not logged: %s. /metrics counts such records.", cause)
        self.counts[name] += count


def _check_is_writable(folder: Path) -> None:
    try:
        make_private_folder(folder.parent)  # Several tasks log side by side in one.
        make_private_folder(folder)
        (probe := folder / f".{uuid.uuid4().hex}").touch()
        probe.unlink()
    except OSError as error:
        raise SelfcorrectError(
            f"--log: cannot write to {folder} ({error.strerror}). Name another folder."
        ) from error
