"""Erasing lines of a gateway's log.

Each is overwritten with spaces where it stands. A running gateway only appends, so it loses no
line, and every other line keeps the offset at which runs have read it.
"""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from sc_core.base.errors import SelfcorrectError
from sc_core.base.row_files import VERDICTS, holds_rows
from sc_core.data.cells import ABSENT, reach
from sc_core.data.forgotten import Forgotten
from sc_core.data.sources import json_object, source_root
from sc_core.data.spans import Span, read_span
from sc_core.settings.sections import Settings
from sc_storage.pool.manifest import Manifest

SUFFIXES = (".jsonl", ".ndjson")


@dataclass(frozen=True)
class Line:
    path: Path
    start: int
    #: Without the line's ending.
    size: int
    #: As written, and also under the names that `problem.columns` gives them.
    fields: dict[str, Any]

    @property
    def is_verdict(self) -> bool:
        return self.path.parent.name == VERDICTS

    def is_of(self, forgotten: Forgotten) -> bool:
        is_about = self.is_verdict and forgotten.has_id(self.fields.get("id"))
        return is_about or forgotten.matches(self.fields)


def log_files(folders: list[str]) -> list[Path]:
    """With those of `other`, of `verdicts` and of each task."""
    return [path for path in _row_files(folders) if path.suffix.lower() in SUFFIXES]


def other_files(folders: list[str]) -> list[Path]:
    """Files of rows that no gateway wrote, such as a compressed copy."""
    return [path for path in _row_files(folders) if path.suffix.lower() not in SUFFIXES]


def _row_files(folders: list[str]) -> list[Path]:
    found = {path for folder in folders for path in Path(folder).rglob("*")}
    return sorted(path for path in found if holds_rows(path.name) and path.is_file())


def read_log(folders: list[str], settings: Settings) -> Iterator[Line]:
    for path in log_files(folders):
        try:
            with path.open("rb") as file:
                start = 0
                for content in file:
                    if fields := _fields(content, settings):
                        yield Line(path, start, len(content.rstrip(b"\r\n")), fields)
                    start += len(content)
        except FileNotFoundError:
            continue  # The gateway has deleted its oldest file.


def _fields(content: bytes, settings: Settings) -> dict[str, Any]:
    fields = json_object(content) or _torn_fields(content)
    mapped = {ours: reach(fields, theirs) for ours, theirs in settings.problem.columns.items()}
    return fields | {name: cell for name, cell in mapped.items() if cell is not ABSENT}


def _torn_fields(content: bytes) -> dict[str, Any]:
    """A crash may have cut the line short. Its id and its columns come before its texts."""
    try:
        fields = from_json(content.rstrip().decode(errors="replace"), allow_partial=True)
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}


def blank(line: Line) -> None:
    try:
        with line.path.open("r+b") as file:
            file.seek(line.start)
            file.write(b" " * line.size)
            file.flush()
            os.fsync(file.fileno())
    except FileNotFoundError:
        return  # The gateway has deleted its oldest file.


def intact_spans(manifest: Manifest, settings: Settings, files: set[Path]) -> set[str]:
    """The digests of the run's spans in those files, unless someone else has rewritten them."""
    intact = set()
    for source, span in _spans(manifest, settings):
        if span.get("end") and (source_root(source) / span["name"]).resolve() in files:
            try:
                read_span(source, Span(**span))
            except SelfcorrectError:
                continue
            intact.add(span["sha256"])
    return intact


def renew_spans(manifest: Manifest, settings: Settings, intact: set[str]) -> None:
    """Give those spans the digests that they have now, so that intake goes on from their ends."""
    for source, span in _spans(manifest, settings):
        path = source_root(source) / span["name"]
        if span["sha256"] in intact and path.exists():
            with path.open("rb") as file:
                span["sha256"] = hashlib.sha256(file.read(span["end"])).hexdigest()


def _spans(manifest: Manifest, settings: Settings) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each span that the next iteration goes by, after its source."""
    for split, spans in manifest.spans_taken().items():
        if name := getattr(settings.problem, split):
            yield from ((settings.place(name), span) for span in spans)
