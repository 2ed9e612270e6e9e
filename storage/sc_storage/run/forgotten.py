"""What a run remembers of the rows that were erased from it."""

from pathlib import Path

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.base.stored import FORMAT, read_stored, sync_to_disk, write_json
from sc_core.data.forgotten import Forgotten

FORGOTTEN = "forgotten.json"


def read_forgotten(folder: Path) -> Forgotten:
    if not (folder / FORGOTTEN).exists():
        return Forgotten()
    try:
        return Forgotten.from_json(read_stored(folder, FORGOTTEN))
    except (KeyError, TypeError) as error:
        raise SelfcorrectError(
            f"{folder / FORGOTTEN} is damaged ({describe(error)}). Restore it from a copy."
        ) from error


def write_forgotten(folder: Path, forgotten: Forgotten) -> None:
    write_json(folder / FORGOTTEN, {"format": FORMAT, **forgotten.to_json()})
    sync_to_disk(folder / FORGOTTEN)
