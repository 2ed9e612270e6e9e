"""Which bytes of which files a run has taken in, and which it has not."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from sc_core.base.digests import digest
from sc_core.base.errors import SelfcorrectError
from sc_core.data.limits import CHUNK, MAX_LINE_BYTES, gathered, rest_of, with_short_lines
from sc_core.data.logs import batch_request
from sc_core.data.sources import json_object, source_files, source_root, whole_lines


@dataclass(frozen=True)
class Span:
    """A stretch of a file. It is known by its bytes alone, so the file may move or be copied."""

    #: The file's name within its folder or pattern.
    name: str
    #: Of all the bytes up to `end`.
    sha256: str
    #: Format 1 noted only the digest.
    end: int | None = None
    start: int = 0
    first_line: int = 1


@dataclass
class News:
    spans: list[Span] = field(default_factory=list)
    #: Files whose last line is not whole.
    torn: list[Path] = field(default_factory=list)
    #: Files that no longer begin with what was taken from them.
    rewritten: list[Path] = field(default_factory=list)


def find_news(source: Path, taken: Iterable[Span] = (), whole: bool = False) -> News:
    """What a source has beyond the spans taken so far. With `whole`, no line is left for later.

    Only JSON Lines is read from where it left off. Another file that has changed is read again.
    """
    known, root, news = {span.name: span for span in taken}, source_root(source), News()
    for path in source_files(source):
        name = path.relative_to(root).as_posix()
        try:
            with path.open("rb") as file:
                _look(file, path, known.get(name) or Span(name, "", 0), whole, news)
        except FileNotFoundError:
            continue  # A log has deleted its oldest file.
        except OSError as error:
            raise SelfcorrectError(
                f"Cannot read {path}: {error.strerror}. Check the path."
            ) from error
    return news


def spans_digest(spans: Sequence[Span]) -> str:
    """For one whole file it is that file's digest."""
    if len(spans) == 1 and not spans[0].start:
        return spans[0].sha256
    return digest([(span.start, span.sha256) for span in spans])


def still_holds(source: Path, spans: Iterable[Span]) -> bool:
    """Whether every file that rows were taken from still begins with those bytes."""
    # A span's digest covers its file from the start, so a span that another continues is implied.
    spans = list(spans)
    continued = {(span.name, span.start) for span in spans}
    for span in spans:
        if (span.name, span.end) not in continued:
            try:
                read_span(source, span)
            except SelfcorrectError:
                return False
    return True


def read_span(source: Path, span: Span) -> tuple[Path, bytes, bool]:
    """The file, the span's bytes, and whether each line is a row by itself."""
    path = source_root(source) / span.name
    try:
        with path.open("rb") as file:
            by_line = _has_a_row_per_line(file, path)
            if _skip(file, span, hashlib.sha256()) is not None:
                size = file.tell() - span.start
                file.seek(span.start)
                return path, file.read(size), by_line
    except OSError:
        pass
    raise SelfcorrectError(
        f"{path} is gone or was rewritten, and its rows are needed. If they were being taken in "
        "just now, run again. Otherwise restore it from a copy."
    )


def _look(file: BinaryIO, path: Path, known: Span, whole: bool, news: News) -> None:
    by_line, hasher = _has_a_row_per_line(file, path), hashlib.sha256()
    lines = _skip(file, known, hasher)
    if lines is None and known.sha256:
        news.rewritten.append(path)
    if lines is not None and not file.peek(1):  # type: ignore[attr-defined]
        return
    if lines is None or not by_line:
        lines, hasher = 0, hashlib.sha256()
        file.seek(0)
    start = file.tell()
    chunks = rest_of(file, path)
    # Among rows that keep coming, a line that is too long is skipped later, as any bad one is.
    content = gathered(with_short_lines(chunks, path) if whole else chunks)
    ready = whole_lines(content) if by_line and not whole else content
    if content[len(ready) :].strip():
        news.torn.append(path)
    if whole or ready.strip():
        hasher.update(ready)
        news.spans.append(
            Span(known.name, hasher.hexdigest(), start + len(ready), start, lines + 1)
        )


def _skip(file: BinaryIO, span: Span, hasher: "hashlib._Hash") -> int | None:
    """Reads to the span's end, and counts the lines. None if the file has other bytes there."""
    lines = 0
    file.seek(0)
    if span.end is None:
        for line in file:
            hasher.update(line)
            lines += line.endswith(b"\n")
            if hasher.hexdigest() == span.sha256:
                break
    else:
        while chunk := file.read(min(CHUNK, span.end - file.tell())):
            hasher.update(chunk)
            lines += chunk.count(b"\n")
    return lines if hasher.hexdigest() == span.sha256 else None


def _has_a_row_per_line(file: BinaryIO, path: Path) -> bool:
    line = file.readline(MAX_LINE_BYTES + 1)
    while line.isspace() and line.endswith(b"\n"):
        line = file.readline(MAX_LINE_BYTES + 1)
    first = line.strip()
    if (fields := json_object(first)) is not None:
        return not batch_request(fields)  # Its result is on another line.
    # The first line may be the torn or bad one. Not so if it opens a list or an indented object.
    is_other = first in (b"{", b"\xef\xbb\xbf{") or first.startswith(b"[") or b"\0" in first
    is_other |= b"\r" in first  # Its lines end in that alone.
    return path.suffix.lower() in (".jsonl", ".ndjson") and not is_other
