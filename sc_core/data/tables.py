"""CSV and TSV: where the header is, and how the cells are set apart."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from sc_core.base.errors import SelfcorrectError
from sc_core.data.cells import column_name
from sc_core.data.limits import LONG_ROW, MAX_ROW_CHARACTERS

MAX_TITLE_ROWS = 20
DELIMITERS = ",;\t|"
log = logging.getLogger("selfcorrect")


class Line(NamedTuple):
    """A row of cells, and the lines on which it starts and ends."""

    start: int
    end: int
    cells: list[str]


def starts_with_header(text: str, expected: Collection[str], line_column: str) -> bool:
    """For a file whose name does not say whether it is a table or plain lines."""
    first = text[:4096].lstrip().partition("\n")[0]
    names = [column_name(cell.strip().strip('"')) for cell in re.split(f"[{DELIMITERS}]", first)]
    known = set(names) & set(expected)
    if len(names) == 1:
        return line_column in known
    # A sentence may begin with a column's name too: "Prompt, please answer".
    is_spaced = bool(re.search("[,;|] ", first))
    return len(known) == len(names) or (line_column in known and (len(known) > 1 or not is_spaced))


def read_table(
    text: str, path: Path, expected: Collection[str], line_column: str
) -> Iterator[tuple[str, dict[str, Any]]]:
    if not text.strip():
        return
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    try:
        delimiter, header = _find_header(text, expected, line_column)
        names = [column_name(cell) for cell in header.cells]
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            raise ValueError(
                f"line {header.start}: two columns are named {repeated[0]!r}. Rename one"
            )
        if header.start > 1:
            log.warning(
                "%s: the header is on line %d; what is above is skipped.", path, header.start
            )
        for line, _, cells in _body(text, path, delimiter, header):
            if [column_name(cell[:200]) for cell in cells] == names:
                log.warning("%s, line %d repeats the header and is skipped.", path, line)
                continue
            if any(cell.strip() for cell in cells[len(names) :]):
                raise ValueError(
                    f"line {line}: {len(cells)} cells under {len(names)} columns. "
                    f"Put quotes around a cell that holds {delimiter!r}"
                )
            padded = zip(names, [*cells, *[""] * len(names)], strict=False)
            yield f"{path}, line {line}", {name: cell or None for name, cell in padded if name}
    except ValueError as error:
        raise SelfcorrectError(f"{path}, {error}.") from error


def _lines(text: str, delimiter: str, **dialect: Any) -> Iterator[Line]:
    """The rows that are not blank."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, **dialect)
    start = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield Line(start, reader.line_num, cells)
            start = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise ValueError(f"line {start}: {LONG_ROW}, or close its quote") from error
        raise ValueError(
            f"line {start}: {error}. Put a cell with quotes in quotes, and double those inside"
        ) from error


def _find_header(text: str, expected: Collection[str], line_column: str) -> tuple[str, Line]:
    """The delimiter, and the first row with the most expected names."""
    candidates = []
    for delimiter in DELIMITERS:
        for line in islice(_lines(text, delimiter, skipinitialspace=True), MAX_TITLE_ROWS):
            if known := len(set(map(column_name, line.cells)) & set(expected)):
                candidates.append(((known, -line.start, len(line.cells)), delimiter, line))
    if not candidates:
        first = text.lstrip().partition("\n")[0][:100]
        raise ValueError(
            f"line 1: no header names `{line_column}` or another known column; it starts "
            f"{first!r}. Add a header, or map yours: "
            '[problem] columns = { prompt = "Your column" }'
        )
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _body(text: str, path: Path, delimiter: str, header: Line) -> list[Line]:
    def below(**dialect: Any) -> list[Line]:
        return [line for line in _lines(text, delimiter, **dialect) if line.start > header.end]

    width = len(header.cells)
    if width == 1:
        # One column shows no delimiter, so a comma in a cell is just a comma.
        delimiter = "\x1f"
    # A header typed as `id, prompt` shows that the space after a comma is no part of a cell.
    gaps = text.split("\n", header.start)[header.start - 1].rstrip().split(delimiter)[1:]
    spaced = bool(gaps) and all(gap.startswith(" ") for gap in gaps if gap)
    if delimiter != "\t":
        lines = below(strict=True, skipinitialspace=spaced)
        if not spaced and f'{delimiter} "' in text:
            _refuse_spaced_quotes(lines, delimiter)
        return lines
    # Spreadsheets quote the cells of a TSV. Other programs do not, and a quote is then just text.
    bare = below(quoting=csv.QUOTE_NONE)
    whole = {line.start for line in bare if len(line.cells) == width}
    try:
        quoted = below(strict=True, skipinitialspace=spaced)
    except ValueError:
        if len(whole) < len(bare):
            raise
        log.warning("%s: its quotes do not enclose cells, so they are read as text.", path)
        return bare
    for start, end, _ in quoted:
        if end > start and whole.issuperset(range(start, end + 1)):
            log.warning(
                "%s, line %d: a quote opens here and closes on line %d, but each line is a whole "
                "row, so quotes are read as text. If they do enclose a cell, save it as CSV.",
                *(path, start, end),
            )
            return bare
    return quoted


def _refuse_spaced_quotes(lines: list[Line], delimiter: str) -> None:
    """After a space, a quote encloses nothing, and a cell would be split at its delimiter."""
    for line in lines:
        for cell in line.cells[1:-1]:
            opens = cell.startswith(' "') and cell.count('"') % 2
            if opens and any(later.endswith('"') for later in line.cells):
                raise ValueError(
                    f"line {line.start}: a space stands between {delimiter!r} and a cell's "
                    "opening quote. Remove it, or put such spaces in the header too"
                )
