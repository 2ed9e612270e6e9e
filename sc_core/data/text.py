"""A file's bytes as text."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from sc_core.base.errors import SelfcorrectError
from sc_core.data.limits import chunks_of, gathered, rest_of

GZIP_MARK = b"\x1f\x8b"
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


def read_bytes(path: Path) -> bytes:
    return gathered(read_chunks(path))


def read_chunks(path: Path) -> Iterator[bytes]:
    """The content, unzipped if it is gzipped. The path `-` is standard input."""
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            chunks = rest_of(file, path)
            first = next(chunks, b"")
            if first.startswith(GZIP_MARK):
                yield from unzipped(gathered(chain([first], chunks)), path)
            else:
                yield from chain([first], chunks)
    except OSError as error:
        raise SelfcorrectError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def unzipped(content: bytes, path: Path) -> Iterator[bytes]:
    """The chunks of a file's content, be it gzipped or not."""
    stream = io.BytesIO(content)
    is_gzipped = content.startswith(GZIP_MARK)
    try:
        yield from chunks_of(gzip.GzipFile(fileobj=stream) if is_gzipped else stream, path)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise SelfcorrectError(f"{path}: damaged gzip file ({error}). Copy it again.") from error


def decode_text(content: bytes, path: Path, encoding: str | None = None) -> str:
    """UTF-8, unless a byte-order mark or `encoding` says otherwise. Nothing is guessed.

    `encoding` is `problem.encoding`, and None for a file to which that does not apply.
    """
    declared = next((name for mark, name in MARKS.items() if content.startswith(mark)), None)
    used = declared or encoding or "utf-8"
    fix = "Save it as UTF-8"
    fix += ', or name its encoding: [problem] encoding = "cp1252", say' if encoding else ""
    try:
        text = content.decode(used)
    except LookupError as error:
        raise SelfcorrectError(
            f"problem.encoding: {used!r} is no text encoding. Name one such as cp1252 or shift_jis."
        ) from error
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise SelfcorrectError(
            f"{path}, line {line}: bytes that are not valid {used}. {fix}."
        ) from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise SelfcorrectError(
            f"{path}, line {line}: a NUL character, so this is no text in {used}. "
            f"{fix}; or remove the character."
        )
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    return decode_text(read_bytes(path), path)
