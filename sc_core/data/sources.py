"""Inputs that grow: a file, a glob or a folder, and the whole lines of a file being written."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from sc_core.base.errors import SelfcorrectError
from sc_core.base.row_files import holds_rows
from sc_core.data.formats import Record, json_records
from sc_core.data.limits import LONG_ROW, MAX_LINE_BYTES, has_many_rows
from sc_core.data.text import read_bytes


@dataclass
class Lines:
    records: list[Record] = field(default_factory=list)
    #: For each line that is no JSON object: where it is, and what is wrong.
    faults: list[str] = field(default_factory=list)
    #: Whether the last line is still being written, or was torn by a crash.
    torn: bool = False


def source_root(path: Path) -> Path:
    """The folder that a source's files are named from."""
    return next(folder for folder in (path, *path.parents) if folder.is_dir())


def source_files(path: Path) -> list[Path]:
    """The sorted files of a `Settings.path`. Hidden ones and a folder's subfolders hold no rows."""
    if path.is_file():
        return [path]
    root = source_root(path)
    if root == path:
        found = [file for file in root.iterdir() if holds_rows(file.name)]
    else:
        try:
            found = list(root.glob(str(path.relative_to(root))))
        except ValueError as error:
            raise SelfcorrectError(f"{path} is no valid pattern ({error}). Correct it.") from error
    hidden = (f for f in found if any(part[0] == "." for part in f.relative_to(root).parts))
    return sorted(file for file in set(found) - set(hidden) if file.is_file())


def whole_lines(content: bytes) -> bytes:
    """Without a last line that has no newline, unless that is a complete object."""
    end = content.rfind(b"\n") + 1
    return content if json_object(content[end:]) is not None else content[:end]


def json_object(line: bytes) -> dict[str, object] | None:
    if len(line) > MAX_LINE_BYTES:
        return None
    try:
        found = json.loads(line.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def read_lines(path: Path) -> Lines:
    """A JSON Lines file that may be growing. One bad line spoils no other."""
    return parse_lines(read_bytes(path), path)


def parse_lines(content: bytes, path: Path, first_line: int = 1, encoding: str = "utf-8") -> Lines:
    whole = whole_lines(content)
    lines = Lines(torn=bool(content[len(whole) :].strip()))
    for number, line in enumerate(whole.split(b"\n"), first_line):
        if len(line) > MAX_LINE_BYTES and not has_many_rows(line):
            lines.faults.append(f"{path}, line {number}: {LONG_ROW}.")
            continue
        try:
            lines.records += list(json_records(line.decode(encoding), path, number))
        except UnicodeError:
            lines.faults.append(f"{path}, line {number}: bytes that are not valid {encoding}.")
        except SelfcorrectError as error:
            lines.faults.append(str(error))
    return lines
