"""Keeping a run folder and its mirror in step. Whichever is only behind follows."""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from sc_core.base.errors import SelfcorrectError
from sc_core.base.private import make_private_folder
from sc_core.base.remote import connected, is_url, transfer_all
from sc_core.base.stored import MANIFEST, SETTINGS, write_json
from sc_core.provenance.bundle import CORRECTOR, settings_to_json
from sc_core.settings.sections import Settings
from sc_storage.ledger.history import SQLITE_FILE
from sc_storage.mirror.snapshot import Snapshot, take_snapshot
from sc_storage.mirror.store import Store
from sc_storage.pool.units import RESTORE, StoredFile, file_fault
from sc_storage.run.cache import link_or_copy

#: The state that the folder last shared with the mirror, and the one that is on its way there.
NOTE = ".mirror.json"
#: In `cache`, which a folder may hold before it is a run.
LOCK, OUTGOING, INCOMING = "cache/mirror.lock", "cache/outgoing", "cache/incoming"
#: There while the folder is part one state and part another.
PLACING = f"{INCOMING}/placing"
log = logging.getLogger("selfcorrect")


def try_push(folder: Path, settings: Settings) -> None:
    try:
        push(folder, settings)
    except SelfcorrectError as error:
        log.warning("The mirror is not up to date. %s", error)


def push(folder: Path, settings: Settings) -> None:
    if not (settings.compute.mirror and (folder / SETTINGS).exists()):
        return
    with _opened(folder, settings) as store:
        ours = take_snapshot(folder, folder / OUTGOING)
        if (folder / PLACING).exists() or not _may_follow(store, ours, folder):
            raise _diverged(store, folder)
        new = {file.sha256: file for file in ours.files if store.lacks(file)}

        def upload(file: StoredFile) -> None:
            # A rollback pushes while training goes on, so the file is held before it is checked.
            if not (held := folder / OUTGOING / file.path).exists():
                link_or_copy(folder / file.path, held)
            if file_fault(held, file.size, file.sha256):
                raise SelfcorrectError(f"{folder / file.path} is damaged. {RESTORE}")
            store.upload(file, held)

        transfer_all(upload, new.values())
        if ours != store.snapshot:
            _write_note(folder, store, sending=ours.work)
            store.commit(ours)
        _write_note(folder, store)
    if new:
        megabytes = sum(file.size for file in new.values()) / 1e6
        log.info("Mirrored %d new files, %.1f MB, to %s.", len(new), megabytes, store.url)


def restore(folder: Path, settings: Settings) -> None:
    """Fill an empty folder, or one that is only behind. The caller holds the writer's lock."""
    if not settings.compute.mirror:
        return
    with _opened(folder, settings) as store:
        if (theirs := store.snapshot) is None:
            return
        held: tuple[StoredFile, ...] = ()
        if (folder / MANIFEST).exists() and not (folder / PLACING).exists():
            ours = take_snapshot(folder, folder / OUTGOING)
            note = _read_note(folder)
            if _may_follow(store, ours, folder):
                return
            untouched = (note.get("url"), note.get("work")) == (store.url, ours.work)
            if not (untouched and note["number"] < store.number):
                raise _diverged(store, folder)
            held = ours.files
        wanted = [f for f in theirs.files if file_fault(folder / f.path, f.size, f.sha256)]
        _place(folder, store, wanted, settings)
        for path in {file.path for file in held} - {file.path for file in theirs.files}:
            (folder / path).unlink(missing_ok=True)
        _write_note(folder, store)
        shutil.rmtree(folder / INCOMING)
    log.info("Took %d files of the run from its mirror, %s.", len(wanted), store.url)


def drop_old_objects(folder: Path, settings: Settings) -> None:
    """Every push drops them, but one that was killed may have left some."""
    if settings.compute.mirror:
        with _opened(folder, settings) as store:
            store.drop_unused()


def fetch_files(folder: Path, settings: Settings, files: list[StoredFile]) -> None:
    """Put the mirror's copy in the place of each of these files, where it has one."""
    if not (settings.compute.mirror and files):
        return
    with _opened(folder, settings) as store:
        (aside := folder / OUTGOING).mkdir()
        for file in files:
            if not store.lacks(file):
                store.download(file, aside / file.sha256)
                link_or_copy(aside / file.sha256, folder / file.path)


def _place(folder: Path, store: Store, wanted: list[StoredFile], settings: Settings) -> None:
    """Nothing in the folder changes until every file is here and checked."""
    (incoming := folder / INCOMING).mkdir(exist_ok=True)
    distinct = {file.sha256: file for file in wanted}.values()
    missing = [f for f in distinct if file_fault(incoming / f.sha256, f.size, f.sha256)]
    transfer_all(lambda file: store.download(file, incoming / file.sha256), missing)
    (folder / PLACING).touch()
    (folder / f"{SQLITE_FILE}-journal").unlink(missing_ok=True)
    # Without a manifest the folder would be taken for a stranger's. Servers watch the corrector.
    order = {MANIFEST: 1 if (folder / MANIFEST).exists() else -1, CORRECTOR: 2}
    for file in sorted(wanted, key=lambda file: order.get(file.path, 0)):
        link_or_copy(incoming / file.sha256, folder / file.path)
    # The user's own files are where this machine has them.
    stored = json.loads((folder / SETTINGS).read_bytes())
    here = settings_to_json(settings, folder)["folders"]
    write_json(folder / SETTINGS, stored | {"folders": here})


@contextmanager
def _opened(folder: Path, settings: Settings) -> Iterator[Store]:
    name = (settings.compute.mirror or "").rstrip("/")
    url = name if is_url(name) else f"file://{settings.path(name).resolve().as_posix()}"
    (folder / LOCK).parent.mkdir(exist_ok=True)
    with FileLock(folder / LOCK), connected(url) as (files, root):
        shutil.rmtree(folder / OUTGOING, ignore_errors=True)
        if url.startswith("file://"):
            make_private_folder(Path(root))
        try:
            yield Store(url, files, root)
        finally:
            shutil.rmtree(folder / OUTGOING, ignore_errors=True)


def _may_follow(store: Store, ours: Snapshot, folder: Path) -> bool:
    """Whether the mirror holds nothing that the folder has not seen."""
    if (theirs := store.snapshot) is None:
        return True
    if theirs.run_id != ours.run_id:
        raise SelfcorrectError(
            f"compute.mirror: {store.url} holds another run than {folder}. Give this run a mirror "
            "of its own, or name an empty run folder to go on with that one."
        )
    note = _read_note(folder)
    return theirs.work in (ours.work, note.get("work"), note.get("sending"))


def _diverged(store: Store, folder: Path) -> SelfcorrectError:
    return SelfcorrectError(
        f"compute.mirror: {store.url} holds work that {folder} lacks, so neither replaces the "
        "other. Name an empty run folder to go on from the mirror, or a new mirror to go on from "
        "this folder."
    )


def _read_note(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / NOTE).read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def _write_note(folder: Path, store: Store, sending: str | None = None) -> None:
    work = store.snapshot.work if store.snapshot else None
    note = {"url": store.url, "number": store.number, "work": work, "sending": sending}
    write_json(folder / NOTE, note)
