"""One draft of an answer: running its job within the deadline, and recording what came of it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.data.records import Row
from selfcorrect.api.results import Correction, Round
from selfcorrect.gateway.batcher import TooBusy
from selfcorrect.gateway.correcting.job import Job
from selfcorrect.gateway.entries import Entry
from selfcorrect.gateway.rows import reason
from selfcorrect.gateway.service import Service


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
    model: str | None = None
    correction: Correction = field(init=False)
    outcome: str = "unchecked"
    #: The reason, if its outcome is `unchecked`.
    unchecked: str = "nothing_to_check"
    error: str | None = None

    def __post_init__(self) -> None:
        self.correction = as_it_is(1, self.draft)

    @property
    def ends_cut_off(self) -> bool:
        """Whether the model that wrote the delivered text ran out of tokens."""
        if self.correction.by is None:
            return self.cut_off
        text = self.correction.text
        return next(each.cut_off for each in self.correction.trajectory if each.text == text)

    def fail_open(self, error: str) -> None:
        self._keep_draft()
        self.outcome, self.error = "failed_open", error

    def decline(self, why: str) -> None:
        self._keep_draft()
        self.mark_failing(why)

    def mark_failing(self, why: str) -> None:
        self.outcome = "failing"
        declined = None if self.correction.by else why
        self.correction = replace(self.correction, passed=False, declined=declined)

    def _keep_draft(self) -> None:
        correction, value = self.correction, self.correction.trajectory[0].value
        # Only a draft that fell short was changed.
        passed = False if correction.by and value is not None else correction.passed
        self.correction = replace(
            correction, text=self.draft, value=value, passed=passed, by=None, confidence=None
        )

    def as_row(self) -> dict[str, Any]:
        return self.correction.as_row() | ({"error": self.error} if self.error else {})

    def as_note(self) -> dict[str, Any]:
        """For an answer that has the text elsewhere."""
        note = {name: cell for name, cell in self.as_row().items() if name not in ("id", "text")}
        return note | ({"cut_off": True} if self.cut_off else {})


def as_it_is(row_id: str | int, draft: str) -> Correction:
    return Correction(row_id, draft, draft, None, 0, [Round(draft, None, None, False)])


async def improve(service: Service, text: Text, job: Job, work: Callable[[], Correction]) -> None:
    """For a text that goes out as it comes from its job."""
    await run_job(service, text, job, work)
    if text.outcome == "unchecked":
        service.metrics.unchecked.labels(text.unchecked).inc()
    await record(service, text, job, is_delivered=not service.options.shadow)


async def run_job(service: Service, text: Text, job: Job, work: Callable[[], Correction]) -> None:
    """Whatever goes wrong in the job's `work`, the text keeps its draft."""
    try:
        async with service.text_limits.limit(service.options.deadline):
            text.correction = await service.in_thread(work)
    except Exception as error:
        text.correction = job.checked_draft or text.correction
        text.fail_open(service.failed(job.stage, *_cause(error, job)))
        service.counts.update(drafts=1, failed_open=1)
    else:
        text.outcome = _outcome(text.correction)
        service.counts.update(job.counts)
        for stage, cause in job.errors:
            text.error = service.failed(stage, "error", cause)
    finally:
        job.abandon()


async def record(service: Service, text: Text, job: Job, is_delivered: bool) -> None:
    entry = Entry(
        text.id,
        text.correction,
        text.outcome,
        text.row,
        text.columns,
        retries=[made.text for made in job.retries],
        cut_off=text.cut_off,
        error=text.error,
        answer_id=text.answer_id,
        model=text.model,
        iteration=job.engine.iteration,
        shadow=not is_delivered,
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


def _outcome(correction: Correction) -> str:
    """With no target, or no checker to steer the corrector, a change is all that can be told."""
    if correction.passed is False:
        return "failing"
    if correction.by:
        return "corrected"
    if correction.value is None:
        return "unchecked"
    return "passed" if correction.passed else "failing"
