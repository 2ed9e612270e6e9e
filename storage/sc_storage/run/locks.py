"""One writer at a time. Imports little, so that `status` starts fast."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from sc_core.base.errors import SelfcorrectError
from sc_core.base.private import FOLDER_MODE, make_private_folder
from sc_core.base.stored import MANIFEST

LOCK = ".lock"
#: There from the moment that `forget` begins to erase until it is done.
FORGETTING = "forgetting.json"


@contextmanager
def writer_lock(folder: Path) -> Iterator[None]:
    with sole_access(folder):
        refuse_half_erased(folder)
        yield


def refuse_half_erased(folder: Path) -> None:
    if (folder / FORGETTING).exists():
        raise SelfcorrectError(
            f"Rows are being erased from {folder}. If that was stopped, finish it first: "
            f"selfcorrect forget {shlex.quote(str(folder))}"
        )


@contextmanager
def sole_access(folder: Path) -> Iterator[None]:
    """The operating system's lock, which dies with its holder."""
    if folder.exists() and not (folder / MANIFEST).exists():
        strangers = [folder] if folder.is_file() else list(folder.iterdir())
        # `inputs` is where the demo puts its files, and `cache` lets a run be made anew from it.
        ours = (LOCK, "inputs", "cache", f".{MANIFEST}.new")
        if any(path.name not in ours for path in strangers):
            raise SelfcorrectError(
                f"{folder} is not empty, and is no run: it has no {MANIFEST}. Name a new folder."
            )
        # It becomes a new run. One that is another account's, or on a share, may refuse this.
        with suppress(PermissionError):
            folder.chmod(FOLDER_MODE)
    make_private_folder(folder)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=0.2)  # Long enough to outlast a glance from `status`.
    except Timeout:
        raise SelfcorrectError(
            f"Another process is writing to {folder}. Wait for it; `status` and `sql` work now."
        ) from None
    try:
        yield
    finally:
        lock.release()


def has_writer(folder: Path) -> bool:
    try:
        with FileLock(folder / LOCK, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        return False
