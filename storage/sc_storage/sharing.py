"""What leaves the run's folder as work is finished."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sc_core.base.copies import expire_copies
from sc_core.base.private import make_private_folder
from sc_core.base.stored import MANIFEST
from sc_core.provenance.bundle import read_settings
from sc_core.settings.sections import Settings
from sc_storage.mirror.syncing import push, restore, try_push
from sc_storage.run.copies import remove_copies
from sc_storage.run.folder import Run
from sc_storage.run.forgotten import read_forgotten
from sc_storage.run.locks import refuse_half_erased, writer_lock
from sc_storage.tracking import check_tracker, track


@contextmanager
def shared(folder: Path, settings: Settings) -> Iterator[None]:
    """Around a flow, inside the writer's lock. A flow whose work is not mirrored has failed."""
    check_tracker(settings)
    make_shared_cache(settings)
    expire_copies()
    catch_up(folder, settings)
    refuse_half_erased(folder)
    try:
        yield
    except BaseException:
        share(folder, settings)
        raise
    track(folder, settings)
    push(folder, settings)


def catch_up(folder: Path, settings: Settings) -> None:
    """Follow the mirror. Rows that another machine has erased go from this one's copies too."""
    was_a_run = (folder / MANIFEST).exists()
    forgotten = read_forgotten(folder).key
    restore(folder, settings)
    if was_a_run and read_forgotten(folder).key != forgotten:
        remove_copies(Run(folder, settings), settings)


def make_shared_cache(settings: Settings) -> None:
    """It holds the run's texts outside the run's folder, and so must be as private."""
    if settings.compute.cache:
        make_private_folder(settings.path(settings.compute.cache))


def share(folder: Path, settings: Settings) -> None:
    """After an iteration or a rollback. A failure is a warning, and is made up for next time."""
    track(folder, settings)
    try_push(folder, settings)


def latest_settings(folder: Path, overrides: Sequence[str] = ()) -> Settings:
    """A run's stored settings, after it has caught up with its mirror."""
    if (settings := read_settings(folder, tuple(overrides))).compute.mirror:
        with writer_lock(folder):
            catch_up(folder, settings)
        return read_settings(folder, tuple(overrides))
    return settings
