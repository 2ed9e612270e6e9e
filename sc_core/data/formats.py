"""JSON Lines, JSON, CSV, TSV, Parquet and plain lines, as records that know their place."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.data.limits import (
    LONG_ROW,
    MAX_FILE_BYTES,
    MAX_ROW_CHARACTERS,
    gathered,
    large_file,
    with_short_lines,
)
from sc_core.data.tables import read_table, starts_with_header
from sc_core.data.text import decode_text, read_chunks, unzipped

MAX_NESTING = 64

# Where the record is, such as "train.csv, line 7", and its fields.
Record = tuple[str, dict[str, Any]]


def read_records(
    path: Path,
    expected: Collection[str],
    line_column: str,
    encoding: str | None = None,
    content: bytes | None = None,
) -> Iterator[Record]:
    """`expected` names the columns by which a header is known; plain lines fill `line_column`.

    `content` is the file's bytes, if they have been read already.
    """
    chunks = read_chunks(path) if content is None else unzipped(content, path)
    content = gathered(with_short_lines(chunks, path))
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".parquet" or (content[:4] == content[-4:] == b"PAR1"):
        return _parquet(content, path)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise SelfcorrectError(f"{path} is a workbook or a zip archive. Save it as CSV.")
    text = decode_text(content, path, encoding)
    if suffix in (".csv", ".tsv"):
        return read_table(text, path, expected, line_column)
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return json_records(text, path)
    if starts_with_header(text, expected, line_column):
        return read_table(text, path, expected, line_column)
    lines = enumerate(text.split("\n"), 1)
    return ((f"{path}, line {n}", {line_column: line.strip()}) for n, line in lines if line.strip())


def check_limits(fields: object) -> None:
    """Raises ValueError for a record that is too large, too deep, or not valid Unicode."""
    level, size = [fields], 0
    for _ in range(MAX_NESTING + 1):
        below: list[object] = []
        for item in level:
            if isinstance(item, dict):
                below += [*item, *item.values()]
            elif isinstance(item, list):
                below += item
            elif (
                isinstance(item, str) and not item.isascii() and re.search("[\ud800-\udfff]", item)
            ):
                raise ValueError("holds half of a Unicode surrogate pair. Repair or remove it")
            size += len(item) if isinstance(item, str) else 1
        if size + len(below) > MAX_ROW_CHARACTERS:
            raise ValueError(LONG_ROW)
        if not (level := below):
            return
    raise ValueError(f"is nested over {MAX_NESTING} levels deep. Flatten it")


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {key!r} occurs twice. Keep one")
    return fields


def json_records(text: str, path: Path, first_line: int = 1) -> Iterator[Record]:
    """Objects one after another, on one line each or not, or lists of them."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeated_keys)
    gap, place, line = re.compile(r"[\s\ufeff]*"), 0, first_line
    while (start := gap.match(text, place).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", place, start)
        try:
            found, place = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise SelfcorrectError(
                f"{path}, line {error.lineno + first_line - 1}, column {error.colno}: not valid "
                f"JSON ({error.msg}) in the row that starts on line {line}. Repair or remove "
                "that row."
            ) from error
        except MemoryError:
            # A list of rows is parsed whole, so no limit on a row has been checked yet.
            raise SelfcorrectError(
                f"{path}, line {line}: too large to read in this much memory. Save it with one "
                f"row a line, each of at most {MAX_ROW_CHARACTERS:,} characters."
            ) from None
        except (RecursionError, ValueError) as error:
            deep = f"nested over {MAX_NESTING} levels deep. Flatten it"
            cause = deep if isinstance(error, RecursionError) else error
            raise SelfcorrectError(f"{path}, line {line}: {cause}.") from error
        listed = isinstance(found, list)
        for number, fields in enumerate(found if listed else [found], 1):
            where = f"{path}, item {number}" if listed else f"{path}, line {line}"
            if not isinstance(fields, dict):
                raise SelfcorrectError(f'{where}: a row must be an object, as {{"prompt": "..."}}.')
            yield where, fields
        line += text.count("\n", start, place)


def _parquet(content: bytes, path: Path) -> Iterator[Record]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        if sum(group.total_byte_size for group in groups) > MAX_FILE_BYTES:
            raise large_file(path)
        batches = file.iter_batches(1024)
        for number, fields in enumerate((row for b in batches for row in b.to_pylist()), 1):
            yield f"{path}, row {number}", json.loads(json.dumps(fields, default=_as_text))
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise SelfcorrectError(
            f"{path}: not a readable Parquet file ({describe(error)}). Write it again."
        ) from error


def _as_text(cell: object) -> str:
    return cell.decode() if isinstance(cell, bytes) else str(cell)
