"""What one task made: its files, with their digests, and its counts."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sc_core.base.digests import file_digest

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
#: What readers advise when they meet a damaged file.
RESTORE = "`selfcorrect train` on the run restores it if the cache or the mirror has a copy."


@dataclass(frozen=True)
class StoredFile:
    #: Relative to the run's folder.
    path: str
    sha256: str
    size: int

    @classmethod
    def of(cls, run: Path, path: str) -> "StoredFile":
        """The file as it is now."""
        return cls(path, file_digest(run / path), (run / path).stat().st_size)

    def damage(self, run: Path) -> str | None:
        return file_fault(run / self.path, self.size, self.sha256)

    def wrong_size(self, run: Path) -> str | None:
        """A quick check, which reads no byte of the file."""
        return file_fault(run / self.path, self.size)


@dataclass
class Unit:
    name: str
    stage: str
    iteration: int
    #: The key of the task's record in Prefect's cache. Empty in a unit that was migrated.
    key: str
    folder: str
    #: By the names that the task gave them.
    files: dict[str, StoredFile]
    stats: dict[str, Any]
    #: Whether it is part of a finished iteration. Other units can be made again at any time.
    sealed: bool = False
    #: Whether its files were deleted to save space.
    pruned: bool = False
    #: The version of the value that gave its scores.
    value_version: int = 1
    #: The paths of the pool's files whose place its own have taken.
    replaces: list[str] = field(default_factory=list)

    @property
    def kept_files(self) -> list[StoredFile]:
        return [] if self.pruned else list(self.files.values())

    def damage(self, run: Path) -> str | None:
        """What is wrong with the first file that is not as it was written."""
        faults = (file.damage(run) for file in self.kept_files)
        return next(filter(None, faults), None)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"files": {name: vars(file) for name, file in self.files.items()}}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Unit":
        files = {name: StoredFile(**file) for name, file in stored["files"].items()}
        for path in [stored["folder"], *(file.path for file in files.values())]:
            require_inside(path)
        fields: dict[str, Any] = {**stored, "files": files}
        return cls(**fields)


def require_inside(path: str) -> None:
    if Path(path).is_absolute() or ".." in Path(path).parts:
        raise ValueError(f"{path} is outside the run")


def file_fault(path: Path, size: int, sha256: str | None = None) -> str | None:
    if not path.is_file():
        return f"{path} is missing"
    if (found := path.stat().st_size) != size:
        return f"{path} is damaged: it has {found} bytes, not {size}"
    if sha256 and file_digest(path) != sha256:
        return f"{path} is damaged: its checksum has changed"
    return None
