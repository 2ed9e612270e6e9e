"""One draft of an answer: running its job within the deadline, and recording what came of it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.data.records import Completion, Row, Score
from selfcorrect.api.results import Correction, Round
from selfcorrect.server.batcher import TooBusy
from selfcorrect.server.correcting.job import Job
from selfcorrect.server.entries import Entry
from selfcorrect.server.rows import reason
from selfcorrect.server.service import Service


@dataclass
class Text:
    """A draft, and what came of it."""

    id: str
    draft: str
    #: Its row and its request's own fields, once they are known.
    row: Row | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    #: Why it makes no training row.
    left_out: str | None = None
    cut_off: bool = False
    answer_id: str | None = None
    correction: Correction = field(init=False)
    retries: list[Completion] = field(default_factory=list)
    outcome: str = "unchecked"
    error: str | None = None

    def __post_init__(self) -> None:
        self.correction = as_it_is(1, self.draft)

    def is_cut_off(self, draft_was: bool) -> bool:
        """An edit of a draft that was cut off still lacks its end. A retry has its own."""
        text = self.correction.text
        is_retry = text != self.draft and any(made.text == text for made in self.retries)
        steps = (step for step in self.correction.trajectory if step.text == text)
        return next(steps).cut_off or (draft_was and not is_retry)

    def as_row(self) -> dict[str, Any]:
        return self.correction.as_row() | ({"error": self.error} if self.error else {})

    def as_note(self) -> dict[str, Any]:
        """For an answer that has the text elsewhere."""
        return {name: cell for name, cell in self.as_row().items() if name not in ("id", "text")}


def as_it_is(row_id: str | int, draft: str, value: float | None = None) -> Correction:
    return Correction(row_id, draft, draft, value, 0, [Round(draft, value, None, False)])


async def improve(
    service: Service, text: Text, job: Job, work: Callable[[], Correction | None]
) -> None:
    """Run the job's `work`, which gives None if there is nothing to check the text with.

    Whatever goes wrong in it, the text keeps its draft.
    """
    try:
        async with service.text_limits.limit(service.options.deadline):
            correction = await service.in_thread(work)
    except Exception as error:
        text.error = service.failed(job.stage, *_cause(error, job))
        text.outcome = "failed_open"
        known = job.checks.known.get(text.draft, Score())
        text.correction = as_it_is(text.correction.id, text.draft, known.value)
        service.counts.update(drafts=1, failed_open=1)
    else:
        text.correction = correction or text.correction
        text.outcome = _outcome(text.correction, job.checks.target)
        service.counts.update(job.counts)
        for cause in job.checks.errors:
            text.error = service.failed("value", "error", cause)
    finally:
        job.abandon()
    text.retries = list(job.retries)
    entry = Entry(
        text.id,
        text.correction,
        text.outcome,
        text.row,
        text.columns,
        retries=[made.text for made in text.retries],
        cut_off=text.cut_off,
        error=text.error,
        answer_id=text.answer_id,
        iteration=job.engine.iteration,
        shadow=service.options.shadow,
        seconds=time.monotonic() - job.began,
        left_out=text.left_out,
    )
    await service.record(entry)


def _cause(error: Exception, job: Job) -> tuple[str, str]:
    if isinstance(error, TimeoutError) and not str(error):
        return "deadline", f"no result after {time.monotonic() - job.began:.1f} s (--deadline)"
    if isinstance(error, TooBusy):
        return "busy", "too many drafts are waiting (--max-waiting)"
    return "error", reason(error) if isinstance(error, SelfcorrectError) else describe(error)


def _outcome(correction: Correction, target: float | None) -> str:
    if correction.text != correction.draft:
        return "corrected"
    if correction.value is None:
        return "unchecked"
    return "passed" if target is not None and correction.value >= target else "failing"
