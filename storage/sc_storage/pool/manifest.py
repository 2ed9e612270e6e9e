"""The list of a run's files. With the folder, it is all that a reader needs."""

import json
import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.base.stored import FORMAT, MANIFEST, read_stored, write_json
from sc_storage.pool.migration import SEALED_FORMAT, migrate
from sc_storage.pool.promotions import Promotions
from sc_storage.pool.seals import Seal, Unfinished
from sc_storage.pool.units import RESTORE, StoredFile, Unit, require_inside

TABLES = ("prompts", "hypotheses", "repeats", "pairs", "trajectories", "verdicts")


@dataclass
class Manifest:
    folder: Path
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    #: The mean validation value after each finished iteration.
    validation: list[float | None] = field(default_factory=list)
    target: float | None = None
    units: dict[str, Unit] = field(default_factory=dict)
    #: One for each finished iteration. A seal counts once the manifest lists it.
    seal_files: list[StoredFile] = field(default_factory=list)
    unfinished: Unfinished = field(default_factory=Unfinished)
    #: From a file of their own, since a rollback does not wait for the run's writer.
    promotions: Promotions = field(default_factory=Promotions)
    #: By iteration: those that were read, and those that are yet to be written.
    known_seals: dict[int, Seal] = field(default_factory=dict)
    #: Until a migration is stored: the cache key that each unit had, by its name.
    former_keys: dict[str, str] = field(default_factory=dict)

    @property
    def finished(self) -> int:
        return len(self.validation)

    @property
    def served(self) -> int:
        """The iteration whose corrector may deliver repairs, or 0 if none has been promoted."""
        decided = [each for each in self.promotions.decisions if each.iteration <= self.finished]
        if decided:
            return (self.promotions.served(self.finished) or [0])[-1]
        # A run of format 1 made no decisions, and served the one with the best mean value.
        known = [(value, n) for n, value in enumerate(self.validation, 1) if value is not None]
        return max(known)[1] if known else self.finished

    @property
    def best(self) -> int:
        """The iteration to load: the served one, or else the latest, for its suggestions."""
        return self.served or self.finished

    def seal(self, iteration: int) -> Seal:
        if iteration not in self.known_seals:
            self.known_seals[iteration] = Seal.read(self.folder, self.seal_files[iteration - 1])
        return self.known_seals[iteration]

    @property
    def last_seal(self) -> Seal | None:
        return self.seal(self.finished) if self.finished else None

    @property
    def has_damaged_last_seal(self) -> bool:
        return any(file.damage(self.folder) for file in self.seal_files[-1:])

    def all_seals(self) -> list[Seal]:
        return [self.seal(iteration) for iteration in range(1, self.finished + 1)]

    @property
    def reads(self) -> dict[str, Any]:
        """The content of the settings that the last finished iteration worked with."""
        return self.last_seal.reads if self.last_seal else {}

    def spans_taken(self) -> dict[str, list[dict[str, Any]]]:
        """By split: the spans of files that the run has read, sealed or not."""
        sealed = self.last_seal.holdings.offsets if self.last_seal else {}
        taken = {split: list(spans) for split, spans in sealed.items()}
        for split, batch in self.unfinished.batch.items():
            taken.setdefault(split, []).extend(batch["spans"])
        return taken

    def steps_until(self, iteration: int) -> int:
        return sum(self.seal(n).settings["loop.steps"] for n in range(1, iteration + 1))

    def distinct_units(self) -> list[Unit]:
        """Each piece of work once: an evaluation may hold a task's result under another name."""
        return list({unit.key or unit.name: unit for unit in self.units.values()}.values())

    def all_files(self) -> list[StoredFile]:
        made = [file for unit in self.units.values() for file in unit.kept_files]
        return made + self.seal_files

    def table_files(self, table: str) -> list[StoredFile]:
        """Without those that were replaced, so that each text is there once."""
        replaced = {path for unit in self.units.values() for path in unit.replaces}
        return [file for file, _ in self.table_history(table) if file.path not in replaced]

    def table_history(self, table: str) -> list[tuple[StoredFile, Unit]]:
        found = [
            (file, unit)
            for unit in self.units.values()
            for file in unit.files.values()
            if file.path.startswith(f"pool/{table}/")
        ]
        return sorted(found, key=lambda each: each[0].path)

    def metrics(self, name: str) -> dict[str, Any] | None:
        """A stored evaluation: `figures-001` on validation, or `figures-test-001`."""
        if name not in self.units:
            return None
        unit = self.units[name]
        if fault := unit.damage(self.folder):
            raise SelfcorrectError(f"{fault}. {RESTORE}")
        metrics = json.loads((self.folder / unit.files["figures.json"].path).read_bytes())
        return dict(metrics) | {"value_version": unit.value_version}

    def history(self) -> list[dict[str, Any]]:
        """Each iteration's metrics on validation. One whose file is lost is left out."""
        units = (self.units.get(f"figures-{n:03d}") for n in range(1, self.finished + 1))
        whole = [unit for unit in units if unit and not unit.damage(self.folder)]
        return [self.metrics(unit.name) or {} for unit in whole]

    def headline_metrics(self) -> dict[str, Any] | None:
        """The best iteration's: on test if it was evaluated there, and else on validation."""
        for split in ("test-", "validation-", ""):
            if metrics := self.metrics(f"figures-{split}{self.best:03d}"):
                shipping = self.metrics(f"shipping-{metrics['split']}-{self.best:03d}")
                return metrics | {"shipping": shipping} if shipping else metrics
        return None

    def write(self) -> None:
        """New seals are written first, and the manifest then makes them count in one step."""
        for iteration in range(len(self.seal_files) + 1, self.finished + 1):
            self.seal_files.append(self.known_seals[iteration].write(self.folder))
        stored = {
            "format": FORMAT,
            "run_id": self.run_id,
            "tables": {table: [file.path for file in self.table_files(table)] for table in TABLES},
            "validation": self.validation,
            "target": self.target,
            "seals": [asdict(file) for file in self.seal_files],
            "unfinished": asdict(self.unfinished),
            "units": {name: unit.to_json() for name, unit in self.units.items()},
        }
        # It is written after every stage, and `json` is several times slower when it indents.
        write_json(self.folder / MANIFEST, stored, indent=None)

    @classmethod
    def read(cls, run: Path) -> "Manifest":
        stored = read_stored(run, MANIFEST)
        promotions = Promotions.read(run)
        try:
            manifest = cls(run, stored["run_id"], stored["validation"], stored["target"])
            manifest.promotions = promotions
            manifest.units = {name: Unit.from_json(unit) for name, unit in stored["units"].items()}
            if stored["format"] < SEALED_FORMAT:
                migrated = migrate(run, stored, manifest.units, promotions)
                manifest.known_seals = migrated.seals
                manifest.unfinished = migrated.unfinished
                manifest.former_keys = migrated.former_keys
            else:
                manifest.seal_files = [StoredFile(**file) for file in stored["seals"]]
                manifest.unfinished = Unfinished(**stored["unfinished"])
            for file in manifest.seal_files:
                require_inside(file.path)
        except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
            raise SelfcorrectError(
                f"{run / MANIFEST} is damaged ({describe(error)}). Restore it from a copy."
            ) from error
        return manifest
