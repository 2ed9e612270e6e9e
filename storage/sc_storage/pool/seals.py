"""The record of a finished iteration. The next iteration starts from it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from sc_core.base.errors import SelfcorrectError
from sc_core.base.stored import FORMAT, write_json
from sc_storage.pool.units import RESTORE, StoredFile

#: A file of a unit, as `UNIT/FILE`. The manifest has its path and its digest.
FileName = str


@dataclass
class Holdings:
    """What the run holds after an iteration, as far as the next one builds on it."""

    #: The units that took in rows, oldest first.
    batches: list[str] = field(default_factory=list)
    #: For `train` and `validation`, the spans of the user's files that those rows came from.
    offsets: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    #: What new rows must know of the rows that are held.
    index: list[FileName] = field(default_factory=list)
    #: For each shard of training prompts, the files of its hypotheses.
    pool: list[list[FileName]] = field(default_factory=list)
    #: For each shard of validation prompts, its scored drafts.
    drafts: list[FileName] = field(default_factory=list)
    #: For each baseline and temperature, its answers on each of those shards.
    trials: dict[str, list[FileName]] = field(default_factory=dict)


@dataclass
class Seal:
    iteration: int
    #: By dotted key, without the operational ones.
    settings: dict[str, Any]
    #: The iteration since which they have held.
    settings_since: int
    #: The content of each setting that the run's work has read: a file's digest for its path.
    reads: dict[str, Any]
    value_version: int
    target: float | None
    #: Each system's mean value on validation.
    metrics: dict[str, float | None]
    #: What was decided about its checkpoint then. Later labels and rollbacks leave this as it is.
    promotion: dict[str, Any] | None
    #: The digest of each file that the iteration added, by its path.
    files: dict[str, str]
    #: Empty in the earlier iterations of a run that was migrated.
    holdings: Holdings

    def write(self, run: Path) -> StoredFile:
        name = f"seals/{self.iteration:03d}.json"
        path = run / name
        path.parent.mkdir(exist_ok=True)
        write_json(path, {"format": FORMAT, **asdict(self)})
        return StoredFile.of(run, name)

    @classmethod
    def read(cls, run: Path, file: StoredFile) -> "Seal":
        if fault := file.damage(run):
            raise SelfcorrectError(f"{fault}. {RESTORE}")
        stored = json.loads((run / file.path).read_bytes())
        del stored["format"]
        return cls(**stored | {"holdings": Holdings(**stored["holdings"])})


@dataclass
class Unfinished:
    """What the iteration after the last seal has done so far."""

    #: Readers see these at once. A resumed iteration lets go of them, and asks the cache again.
    units: list[str] = field(default_factory=list)
    #: The spans of files that it took in, by split. It keeps to them if the files grow.
    batch: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: How many verdicts there were when it drew its pairs. None if it has not drawn them.
    verdicts: int | None = None
