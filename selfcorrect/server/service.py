"""What all routes share: the served engine, failing open, the counts and the traffic log."""

import asyncio
import logging
import re
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, TypeVar

import aiohttp

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.data.records import Completion, Row, Score
from selfcorrect.api.results import Correction, Round
from selfcorrect.server.batcher import TooBusy
from selfcorrect.server.correcting.engine import Engine
from selfcorrect.server.correcting.job import Job
from selfcorrect.server.deadlines import Deadlines
from selfcorrect.server.metrics import Metrics
from selfcorrect.server.options import Options
from selfcorrect.server.rows import OURS, reason
from selfcorrect.server.traffic import TrafficLog

T = TypeVar("T")
ID_HEADER, OUTCOME_HEADER = "x-selfcorrect-id", "x-selfcorrect-outcome"
#: Threads mostly wait, for a value, a turn or a retry. They are started as they are needed.
MAX_THREADS = 2048
#: One kind of fault is logged at most this often. All are counted.
QUIET_SECONDS = 5.0
log = logging.getLogger("selfcorrect")


@dataclass
class Text:
    """A draft, and what came of it."""

    id: str
    draft: str
    #: The fields of its training row, once they are known to make one.
    fields: dict[str, Any] | None = None
    notes: dict[str, Any] = field(default_factory=dict)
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


class Service:
    def __init__(self, engine: Engine, options: Options, traffic: TrafficLog | None = None) -> None:
        self.engine, self.options, self.traffic = engine, options, traffic
        #: Since the start, whichever correctors were served.
        self.counts = engine.loaded.counts
        self.session: aiohttp.ClientSession | None = None
        self.is_draining = False
        self.request_limits, self._text_limits = Deadlines(), Deadlines()
        self.running: set[Future[Any]] = set()
        self._threads = ThreadPoolExecutor(MAX_THREADS)
        self._said: dict[str, float] = {}
        self.metrics = metrics = Metrics()
        metrics.iteration.set_function(lambda: self.engine.iteration or 0)
        metrics.value_copies.set_function(lambda: self.engine.values.size)
        metrics.mirror("counts", "The counts of /v1/counts.", lambda: self.counts)
        if traffic:
            metrics.mirror("log", "Records written and dropped.", lambda: traffic.counts)

    def drain(self, seconds: float) -> None:
        """Drafts that are there go out in time, and other requests hear why they get none."""
        self.is_draining = True
        self._text_limits.end_all_in(0.8 * seconds)
        self.request_limits.end_all_in(0.9 * seconds)

    async def in_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        self.running.add(future := self._threads.submit(work, *arguments))
        future.add_done_callback(self.running.discard)
        return await asyncio.wrap_future(future)

    async def improve(self, text: Text, job: Job, work: Callable[[], Correction | None]) -> None:
        """Run the job's `work`, which gives None if there is nothing to check the text with.

        Whatever goes wrong in it, the text keeps its draft.
        """
        try:
            async with self._text_limits.limit(self.options.deadline):
                correction = await self.in_thread(work)
        except Exception as error:
            text.error = self.failed(job.stage, *self._cause(error, job))
            text.outcome = "failed_open"
            known = job.checks.known.get(text.draft, Score())
            text.correction = as_it_is(text.correction.id, text.draft, known.value)
            self.counts.update(drafts=1, failed_open=1)
        else:
            text.correction = correction or text.correction
            text.outcome = _outcome(text.correction, job.checks.target)
            self.counts.update(job.counts)
            for cause in job.checks.errors:
                text.error = self.failed("value", "error", cause)
        finally:
            job.abandon()
        text.retries = list(job.retries)
        self.metrics.texts.labels(text.outcome).inc()
        self.metrics.policy_seconds.observe(time.monotonic() - job.began)
        if self.traffic:
            self._log(text, job, self.traffic)

    def failed(self, stage: str, cause: str, message: str) -> str:
        """Count and log a fault. Returns its message as a client may see it."""
        self.metrics.failures.labels(stage, cause).inc()
        message = self.engine.upstream.hide(message)
        self.warn(f"{stage} ({cause})", message)
        # A judge has an address too.
        shown = re.sub(r"https?://\S+", "***", message)[:500]
        return f"{stage}: {shown}".encode(errors="replace").decode()

    def warn(self, topic: str, message: str) -> None:
        if time.monotonic() >= self._said.get(topic, 0):
            self._said[topic] = time.monotonic() + QUIET_SECONDS
            log.warning("%s: %.500s", topic, self.engine.upstream.hide(message))

    def _cause(self, error: Exception, job: Job) -> tuple[str, str]:
        if isinstance(error, TimeoutError) and not str(error):
            return "deadline", f"no result after {time.monotonic() - job.began:.1f} s (--deadline)"
        if isinstance(error, TooBusy):
            return "busy", "too many drafts are waiting (--max-waiting)"
        return "error", reason(error) if isinstance(error, SelfcorrectError) else describe(error)

    def _log(self, text: Text, job: Job, traffic: TrafficLog) -> None:
        if text.fields is None:  # One such row would make training refuse the whole log.
            traffic.counts["dropped_no_row"] += 1
            return
        correction = text.correction
        notes = {
            "text": correction.text,
            "value": correction.value,
            "draft_value": correction.trajectory[0].value,
            "outcome": text.outcome,
            "declined": correction.declined,
            "error": text.error,
            "shadow": self.options.shadow,
            "iteration": job.engine.iteration,
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        }
        retries = [made.text for made in text.retries]
        ours = {"id": text.id, "draft": text.draft, "retries": retries, OURS: notes | text.notes}
        # Training applies the settings' mapping to this log too.
        mapping = job.engine.settings.problem.columns
        record = text.fields | ours
        mapped = {mapping[name]: record[name] for name in mapping if name in record}
        traffic.write(record | {n: c for n, c in mapped.items() if n not in text.fields})


def training_fields(engine: Engine, row: Row, columns: dict[str, Any]) -> dict[str, Any]:
    """The columns keep the names that they came under, as in a file of rows."""
    given = {n: c for n, c in columns.items() if n.casefold() not in ("id", "draft", "messages")}
    return engine.rows.for_log(given) | ({"prompt": row.prompt} if row.prompt else {})


def _outcome(correction: Correction, target: float | None) -> str:
    if correction.text != correction.draft:
        return "corrected"
    if correction.value is None:
        return "unchecked"
    return "passed" if target is not None and correction.value >= target else "failing"
