"""Reading people's verdicts from the files that the settings name."""

import logging
from collections.abc import Iterable
from pathlib import Path

from sc_core.base.errors import SelfcorrectError
from sc_core.base.row_files import VERDICTS
from sc_core.data.formats import Record, read_records
from sc_core.data.sources import read_lines, source_files
from sc_core.data.verdicts import COLUMNS, Verdict, read_verdict
from sc_core.settings.sections import Settings

log = logging.getLogger("selfcorrect")


def read_verdicts(settings: Settings) -> list[Verdict]:
    """In the order of their files' names, and then of their lines."""
    if named := settings.loop.verdicts:
        path = settings.path(named)
        if not (files := source_files(path)) and not path.is_dir():
            raise SelfcorrectError(
                f"loop.verdicts: no file {path}. Paths start at the settings file."
            )
    else:
        folder = settings.path(settings.problem.train or "") / VERDICTS
        files = source_files(folder) if folder.is_dir() else []
    verdicts = []
    for where, fields in (record for file in files for record in _records(file, settings)):
        try:
            verdicts.append(read_verdict(fields))
        except ValueError as error:
            raise SelfcorrectError(f"{where}: {error}.") from error
    if waiting := verdicts.count(None):
        log.info("%d of %d rows have no verdict yet.", waiting, len(verdicts))
    return list(filter(None, verdicts))


def _records(file: Path, settings: Settings) -> Iterable[Record]:
    if not (file.parent.name == VERDICTS and file.match("verdicts-*.jsonl")):
        return read_records(file, COLUMNS, "id", settings.problem.encoding or "utf-8")
    # The gateway may be writing this one, or have died while it did.
    lines = read_lines(file)
    if lines.faults:
        raise SelfcorrectError(lines.faults[0])
    if lines.torn:
        log.warning("%s ends in an unfinished line, which is skipped.", file)
    return lines.records
