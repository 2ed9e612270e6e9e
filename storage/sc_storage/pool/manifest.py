"""The list of a run's finished work. With the folder, it is all that a reader needs."""

import json
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sc_core.base.digests import file_digest
from sc_core.base.errors import SelfcorrectError, describe
from sc_core.base.stored import FORMAT, MANIFEST, read_stored, write_json
from sc_storage.pool.migration import from_format_1
from sc_storage.pool.plans import Plan
from sc_storage.pool.promotions import Promotions

#: How the counts in a unit's `stats` begin that the user should hear of when they are not zero.
LOSSES = (
    "unscored",
    "failed",
    "cut_off",
    "input_cut",
    "dropped",
    "approximated",
    "subset",
    "shared",
)
TABLES = ("prompts", "hypotheses", "repeats", "pairs", "trajectories", "verdicts")


@dataclass(frozen=True)
class StoredFile:
    path: str
    sha256: str
    size: int


@dataclass
class Unit:
    """What one task made. A pruned unit is finished work whose files were deleted to save space."""

    name: str
    stage: str
    iteration: int
    key: str
    folder: str
    files: dict[str, StoredFile]
    stats: dict[str, Any]
    pruned: bool = False
    #: Of the value that gave its scores.
    value_version: int = 1
    #: The paths of the pool's files whose texts it has scored again.
    replaces: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        stored = vars(self) | {"files": {name: vars(file) for name, file in self.files.items()}}
        usual = {"value_version": 1, "replaces": []}
        return dict(item for item in stored.items() if item not in usual.items())

    def damage(self, run: Path) -> str | None:
        """What is wrong with the first file that is not as it was written."""
        for file in () if self.pruned else self.files.values():
            if fault := file_fault(run / file.path, file.size, file.sha256):
                return fault
        return None


def file_fault(path: Path, size: int, sha256: str | None = None) -> str | None:
    if not path.is_file():
        return f"{path} is missing"
    if (found := path.stat().st_size) != size:
        return f"{path} is damaged: it has {found} bytes, not {size}"
    if sha256 and file_digest(path) != sha256:
        return f"{path} is damaged: its checksum has changed"
    return None


@dataclass
class Manifest:
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    #: The mean validation value after each finished iteration.
    validation: list[float | None] = field(default_factory=list)
    target: float | None = None
    #: The content of every setting that work has read, as of the latest plan.
    reads: dict[str, Any] = field(default_factory=dict)
    units: dict[str, Unit] = field(default_factory=dict)
    plans: list[Plan] = field(default_factory=list)
    #: For each unit that took in rows: which bytes of which files, by `train` and `validation`.
    batches: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: The units of the unfinished iteration. Unlike others, they give way to changed settings.
    pending: list[str] = field(default_factory=list)
    #: The last iteration with other settings, rows or scores. Earlier figures stay as they are.
    changed_at: int = 0
    #: From a file of their own, since a rollback does not wait for the run's writer.
    promotions: Promotions = field(default_factory=Promotions)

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

    def plan_of(self, iteration: int) -> Plan:
        return [plan for plan in self.plans if plan.since <= max(iteration, 1)][-1]

    @property
    def finished_reads(self) -> dict[str, Any]:
        """As of the last finished iteration."""
        return self.reads_of(self.plan_of(self.finished)) if self.plans else self.reads

    def steps_until(self, iteration: int) -> int:
        return sum(self.plan_of(n).settings["loop.steps"] for n in range(1, iteration + 1))

    def reads_of(self, plan: Plan) -> dict[str, Any]:
        return self.reads if plan is self.plans[-1] else plan.reads

    def table_files(self, table: str) -> list[StoredFile]:
        """Without those that were scored again, so each text is there once."""
        replaced = {path for unit in self.units.values() for path in unit.replaces}
        return [file for file, _ in self.table_history(table) if file.path not in replaced]

    def table_history(self, table: str) -> list[tuple[StoredFile, Unit]]:
        files = ((file, unit) for unit in self.units.values() for file in unit.files.values())
        own = (each for each in files if each[0].path.startswith(f"pool/{table}/"))
        return sorted(own, key=lambda each: each[0].path)

    def figures(self, run: Path, name: str) -> dict[str, Any] | None:
        """A stored evaluation: `figures-001` on validation, or `figures-test-001`."""
        if name not in self.units:
            return None
        if fault := self.units[name].damage(run):
            raise SelfcorrectError(
                f"{fault}. Run `selfcorrect train` on the run again to rebuild it."
            )
        unit = self.units[name]
        figures = dict(json.loads((run / unit.files["figures.json"].path).read_bytes()))
        return figures | {"value_version": unit.value_version}

    def headline_figures(self, run: Path) -> dict[str, Any] | None:
        """The best iteration's: on test if it was evaluated there, and else on validation."""
        names = (f"figures-{split}{self.best:03d}" for split in ("test-", "validation-", ""))
        figures = next(filter(None, (self.figures(run, name) for name in names)), None)
        shipping = figures and self.figures(run, f"shipping-{figures['split']}-{self.best:03d}")
        return figures | {"shipping": shipping} if figures and shipping else figures

    def write(self, run: Path) -> None:
        tables = {table: [file.path for file in self.table_files(table)] for table in TABLES}
        stored = {name: content for name, content in vars(self).items() if name != "promotions"}
        stored["units"] = {name: unit.to_json() for name, unit in self.units.items()}
        stored["plans"] = list(map(vars, self.plans))
        write_json(run / MANIFEST, {"format": FORMAT, "tables": tables, **stored})

    @classmethod
    def read(cls, run: Path) -> "Manifest":
        stored = read_stored(run, MANIFEST)
        try:
            stored = from_format_1(stored, run) if stored["format"] == 1 else stored
            units = {
                name: Unit(
                    **unit | {"files": {n: StoredFile(**f) for n, f in unit["files"].items()}}
                )
                for name, unit in stored["units"].items()
            }
            keys = ("run_id", "validation", "target", "reads", "batches", "pending", "changed_at")
            plain = {key: stored[key] for key in keys}
            plain["plans"] = [Plan(**plan) for plan in stored["plans"]]
            for unit in units.values():
                for path in map(Path, [unit.folder, *(file.path for file in unit.files.values())]):
                    if path.is_absolute() or ".." in path.parts:
                        raise ValueError(f"{path} is outside the run")
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise SelfcorrectError(
                f"{run / MANIFEST} is damaged ({describe(error)}). Restore it from a copy."
            ) from error
        return cls(units=units, promotions=Promotions.read(run), **plain)
