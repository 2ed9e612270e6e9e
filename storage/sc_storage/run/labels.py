"""The labels that people gave on the review page."""

import json
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.base.stored import FORMAT, read_stored, sync_to_disk, write_json
from sc_core.evaluation.labels import Label
from sc_storage.run.forgotten import read_forgotten

LABELS = "labels.json"


def read_labels(folder: Path) -> list[Label]:
    """Oldest first."""
    if not (folder / LABELS).exists():
        return []
    try:
        stored = json.dumps(read_stored(folder, LABELS)["labels"])
        return TypeAdapter(list[Label]).validate_json(stored, strict=True)
    except (KeyError, ValidationError) as error:
        raise SelfcorrectError(
            f"{folder / LABELS} is damaged ({describe(error)}). Restore it from a copy."
        ) from error


def write_labels(folder: Path, labels: list[Label]) -> None:
    """They are on the disk when this returns. The caller holds the promotions."""
    # A review page may have been open since before its rows were erased.
    forgotten = read_forgotten(folder)
    kept = [asdict(label) for label in labels if not forgotten.has_id(label.id)]
    write_json(folder / LABELS, {"format": FORMAT, "labels": kept})
    sync_to_disk(folder / LABELS)
