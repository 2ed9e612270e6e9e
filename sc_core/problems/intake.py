"""The rows of a file, glob or folder. Among rows that keep coming, a bad one is skipped."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sc_core.base.errors import SelfcorrectError
from sc_core.data.formats import Record
from sc_core.data.sources import parse_lines
from sc_core.data.spans import News, Span, find_news, read_span
from sc_core.data.traces import with_otlp_spans
from sc_core.problems.base import Problem
from sc_core.problems.rows import read_fields
from sc_core.settings.sections import Settings

SHOWN_FAULTS = 3
log = logging.getLogger("selfcorrect")


@dataclass(frozen=True)
class Batch:
    """What is to be read of one source."""

    #: The file, glob or folder, as the settings name it.
    source: str
    spans: Sequence[Span]

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Batch":
        return cls(stored["source"], [Span(**span) for span in stored["spans"]])


def first_batch(name: str, settings: Settings) -> Batch:
    """All that a source holds now. One file that is named by itself must be whole and right."""
    path = settings.path(name)
    news = find_news(path, whole=path.is_file())
    warn_of(news)
    return Batch(name, news.spans)


def warn_of(news: News) -> None:
    if news.torn:
        log.warning(
            "%d files end in a line that is not whole, which is left until it is. The first is %s.",
            *(len(news.torn), news.torn[0]),
        )
    for path in news.rewritten:
        log.warning(
            "%s was rewritten. Its new rows join the run; those taken in before stay as they "
            "were, even if edited or removed. To start from the files as they are now, fork.",
            path,
        )


def read_batch(batch: Batch, problem: Problem, faults: list[str] | None) -> list[Record]:
    """With `faults`, a bad line of JSON Lines is noted there. Without, it is an error."""
    source, records = problem.settings.path(batch.source), list[Record]()
    for span in batch.spans:
        path, content, by_line = read_span(source, span)
        if by_line and faults is not None:
            encoding = problem.settings.problem.encoding or "utf-8"
            lines = parse_lines(content, path, span.first_line, encoding)
            records += with_otlp_spans(lines.records)
            faults += lines.faults
        else:
            records += read_fields(path, problem, content)
    return records


def allow_faults(faults: list[str], good: int, source: Path, settings: Settings) -> None:
    """A few bad rows are an accident. More mean that the rows are not read as they were meant."""
    if not faults:
        return
    budget, total = settings.problem.failure_budget, len(faults) + good
    if len(faults) > max(budget * total, bool(budget)):
        raise SelfcorrectError(
            f"{len(faults)} of {total} new rows of {source} are bad. The first is {faults[0]} "
            "Fix them, or raise problem.failure_budget to skip them."
        )
    log.warning("%d of %d new rows of %s are bad, and are skipped:", len(faults), total, source)
    for fault in faults[:SHOWN_FAULTS]:
        log.warning("  %s", fault)
