"""A file's bytes as text, however it was saved."""

import gzip
import io
import json
import logging
import sys
import zlib
from pathlib import Path

from sc_core.errors import SelfcorrectError

MAX_FILE_BYTES = 1 << 30
log = logging.getLogger("selfcorrect")


def read_bytes(path: Path) -> bytes:
    """The content, unzipped if it is gzipped. The path `-` is standard input."""
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_FILE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise SelfcorrectError(f"{path}: damaged gzip file ({error}). Copy it again.") from error
    except OSError as error:
        raise SelfcorrectError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(content) > MAX_FILE_BYTES:
        raise SelfcorrectError(f"{path} holds over {MAX_FILE_BYTES:,} bytes. Use fewer rows.")
    return content


def decode_text(content: bytes, path: Path) -> str:
    """UTF-8, -16 or -32, with or without a byte-order mark, or else Windows-1252."""
    encoding = json.detect_encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        # One stray byte among real UTF-8 is damage, not a sign of another encoding.
        text = content.decode("cp1252", errors="replace")
        if encoding != "utf-8" or "\ufffd" in text or not content.decode(errors="ignore").isascii():
            line = content.count(b"\n", 0, error.start) + 1
            raise SelfcorrectError(
                f"{path}, line {line}: bytes that are not valid {encoding}. Save it as UTF-8."
            ) from error
        log.warning("%s is not UTF-8; reading it as Windows-1252.", path)
    if "\0" in text:
        raise SelfcorrectError(f"{path} is not a text file. Save it as CSV or JSON Lines.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    return decode_text(read_bytes(path), path)
