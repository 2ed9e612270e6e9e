"""A mirror's own layout.

`objects/` holds files by their digest. `states/` holds numbered, tiny files, each of which names an
object that lists a snapshot. The last state counts. It is written after all that it names, and
only if its number is free, so a kill or a second writer leaves the mirror whole.
"""

import hashlib
import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sc_core.base.errors import SelfcorrectError, TransientError, describe
from sc_core.base.remote import is_inside, transfer_all
from sc_core.base.s3_errors import NOT_IMPLEMENTED, answer_behind
from sc_storage.mirror.snapshot import Snapshot
from sc_storage.pool.units import StoredFile, file_fault

LAYOUT = 1


def _listing(snapshot: Snapshot) -> tuple[str, bytes]:
    """The name and the content of the object that lists a snapshot."""
    listing = json.dumps(asdict(snapshot)).encode()
    return hashlib.sha256(listing).hexdigest(), listing


class Store:
    """The mirror as it was when this was made."""

    def __init__(self, url: str, files: Any, root: str) -> None:
        self.url = url
        self.files = files
        self.root = root
        listed = {
            key.removeprefix(f"{root}/"): info["size"]
            for key, info in files.find(root, detail=True).items()
            if not key.endswith("/")
        }
        for name in listed:
            if not re.fullmatch(r"objects/[0-9a-f]{64}|states/\d{8}\.json", name):
                raise SelfcorrectError(
                    f"compute.mirror: {url} holds {name!r}, so it is no mirror. Name a new folder."
                )
        self.objects = {Path(n).name: size for n, size in listed.items() if n[0] == "o"}
        states = {int(Path(n).stem): size for n, size in listed.items() if n[0] == "s"}
        self._next = max(states, default=0) + 1
        # On a disk, a kill can leave an empty file.
        self.number = max((number for number, size in states.items() if size), default=0)
        self.snapshot = self._read_snapshot() if self.number else None

    def lacks(self, file: StoredFile) -> bool:
        return self.objects.get(file.sha256) != file.size

    def upload(self, file: StoredFile, source: Path) -> None:
        self.files.put_file(str(source), self._object(file.sha256))

    def download(self, file: StoredFile, target: Path) -> None:
        if self.lacks(file):
            raise self._damaged(f"{file.path} is missing or cut short")
        self.files.get_file(self._object(file.sha256), str(target))
        if file_fault(target, file.size, file.sha256):
            raise self._damaged(f"{file.path} has another checksum")

    def commit(self, snapshot: Snapshot) -> None:
        """Make a snapshot whose files are all uploaded the last state, and drop what it lacks."""
        name, listing = _listing(snapshot)
        self.files.pipe_file(self._object(name), listing)
        state = json.dumps({"layout": LAYOUT, "snapshot": name}).encode()
        self._create_state(state)
        self.number = self._next
        self.snapshot = snapshot
        self.drop_unused()

    def drop_unused(self) -> None:
        """Delete the objects that the last state does not name."""
        if self.snapshot:
            name, _ = _listing(self.snapshot)
            unused = set(self.objects) - {name, *(file.sha256 for file in self.snapshot.files)}
            transfer_all(self.files.rm_file, map(self._object, unused))

    def _create_state(self, state: bytes) -> None:
        path = self._state(self._next)
        try:
            self.files.pipe_file(path, state, mode="create")
        except OSError as error:
            if answer_behind(error)[0] == NOT_IMPLEMENTED:
                raise SelfcorrectError(
                    f"The server of {self.url} answers 501 to a conditional write (If-None-Match), "
                    "which keeps two machines from overwriting each other's work. Upgrade it, or "
                    "put compute.mirror on another server or on a disk."
                ) from error
            # Servers word this refusal in different ways.
            if not self.files.exists(path):
                raise
            # A write that was stored, but whose answer failed, is sent again and then refused.
            if self.files.cat_file(path) != state:
                raise TransientError(
                    f"Another machine wrote to the mirror {self.url} just now, and its work "
                    "stands. Train a run on one machine at a time."
                ) from None

    def _read_snapshot(self) -> Snapshot:
        try:
            state = json.loads(self.files.cat_file(self._state(self.number)))
            if state["layout"] > LAYOUT:
                raise SelfcorrectError(f"{self.url} is from a newer release. Upgrade selfcorrect.")
            listing = self.files.cat_file(self._object(state["snapshot"]))
            if hashlib.sha256(listing).hexdigest() != state["snapshot"]:
                raise ValueError("its list of files has another checksum")
            stored = json.loads(listing)
            snapshot = Snapshot(stored["run_id"], tuple(StoredFile(**f) for f in stored["files"]))
            for file in snapshot.files:
                if not (is_inside(file.path) and re.fullmatch("[0-9a-f]{64}", file.sha256)):
                    raise ValueError(f"{file.path} is outside the run")
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            raise self._damaged(describe(error)) from error
        return snapshot

    def _object(self, sha256: str) -> str:
        return f"{self.root}/objects/{sha256}"

    def _state(self, number: int) -> str:
        return f"{self.root}/states/{number:08d}.json"

    def _damaged(self, fault: str) -> SelfcorrectError:
        return SelfcorrectError(
            f"The mirror {self.url} is damaged: {fault}. Empty it, and run `selfcorrect train` "
            "where the run's folder is, which fills it again."
        )
