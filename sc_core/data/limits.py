"""Reading a file in pieces, so that one past a limit is refused before it fills the memory."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from sc_core.base.errors import SelfcorrectError

MAX_FILE_BYTES = 1 << 30
MAX_ROW_CHARACTERS = 4_000_000
#: JSON's escapes take at most 12 bytes a character, so no row within the limit has so long a line.
MAX_LINE_BYTES = 64 << 20
LONG_ROW = f"holds over {MAX_ROW_CHARACTERS:,} characters. Shorten or remove it"
CHUNK = 1 << 20
#: A JSON list, an OTLP export and Parquet may have all their rows on one line.
_MANY_ROWS_A_LINE = re.compile(rb'[\s\0\xef\xbb\xbf\xfe\xff]*+(?:\[|\{\s*"resourceSpans"|PAR1)')


def rest_of(file: BinaryIO, path: Path) -> Iterator[bytes]:
    """What is left of an open file. One on a disk is refused by its size, unread."""
    if file.seekable():
        start = file.tell()
        if file.seek(0, os.SEEK_END) - start > MAX_FILE_BYTES:
            raise large_file(path)
        file.seek(start)
    return chunks_of(file, path)


def chunks_of(stream: BinaryIO | io.BufferedIOBase, path: Path) -> Iterator[bytes]:
    size = 0
    # One read up to the limit would reserve that much memory, however short the file.
    while chunk := stream.read(CHUNK):
        size += len(chunk)
        if size > MAX_FILE_BYTES:
            raise large_file(path)
        yield chunk


def with_short_lines(chunks: Iterable[bytes], path: Path) -> Iterator[bytes]:
    """The chunks of a file of rows, up to a line that is too long to be a row."""
    line, length, is_exempt = 1, 0, False
    for number, chunk in enumerate(chunks):
        if number == 0:
            is_exempt = has_many_rows(chunk)
        last_break = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
        length = length + len(chunk) if last_break < 0 else len(chunk) - last_break
        line += chunk.count(b"\n")
        if length > MAX_LINE_BYTES and not is_exempt:
            raise SelfcorrectError(f"{path}, line {line}: {LONG_ROW}.")
        yield chunk


def has_many_rows(line: bytes) -> bool:
    return bool(_MANY_ROWS_A_LINE.match(line))


def gathered(chunks: Iterable[bytes]) -> bytes:
    """Unlike `join`, this never holds the content twice."""
    content = io.BytesIO()
    content.writelines(chunks)
    return content.getvalue()


def large_file(path: Path) -> SelfcorrectError:
    return SelfcorrectError(f"{path} holds over {MAX_FILE_BYTES:,} bytes to read. Split it up.")
