"""One task as it is served: its engine, its options, and where its results and faults go."""

import logging
import re
import secrets
import time
from collections import Counter

import aiohttp

from selfcorrect.gateway.correcting.engine import Engine
from selfcorrect.gateway.entries import Entry, log_line
from selfcorrect.gateway.gateway import Gateway
from selfcorrect.gateway.matching import Match
from selfcorrect.gateway.metrics import TaskMetrics
from selfcorrect.gateway.options import DEFAULT_TASK, Options
from selfcorrect.gateway.traffic import TrafficLog

ID_HEADER, OUTCOME_HEADER = "x-selfcorrect-id", "x-selfcorrect-outcome"
#: Why an answer is unchecked.
REASON_HEADER = "x-selfcorrect-reason"
#: Of one kind of fault, so many are written to standard error in so many seconds. All are counted.
MOST_WARNINGS, QUIET_SECONDS = 5, 5.0
#: What a client is told of a fault, by its cause.
CAUSES = {
    "deadline": "no result in time (--deadline)",
    "busy": "too many drafts are waiting (--max-waiting)",
}
#: The parts of an error's message that cannot quote a text: its type and its place.
_TYPE_OR_PLACE = re.compile(r"^\w+(?:Error|Exception|Exit)\b|\([\w-]+\.py, line \d+\)$")
_PASSWORD = re.compile(r"(?<=://)[^/\s]+(?=@)")
log = logging.getLogger("selfcorrect")


class Service:
    def __init__(
        self,
        gateway: Gateway,
        engine: Engine,
        options: Options,
        traffic: TrafficLog | None = None,
        name: str = DEFAULT_TASK,
        match: Match | None = None,
    ) -> None:
        self.gateway, self.name, self.match = gateway, name, match
        self.engine, self.options, self.traffic = engine, options, traffic
        self.in_thread = gateway.in_thread
        self.text_limits, self.request_limits = gateway.text_limits, gateway.request_limits
        #: Since the start, whichever correctors were served.
        self.counts = engine.loaded.counts
        #: The rows that we answer ourselves, and have not answered yet.
        self.own_rows = 0
        self.metrics = TaskMetrics(gateway.metrics, name)
        self._warnings: Counter[str] = Counter()
        self._quiet_until = 0.0
        self._last_ids: dict[str, str] = {}

        gateway.tasks[name] = self
        shared = gateway.metrics
        shared.iteration.labels(name).set_function(lambda: self.served_iteration or 0)
        shared.value_copies.labels(name).set_function(lambda: self.engine.values.size)
        shared.counts.by_task[name] = lambda: self.counts
        if traffic:
            shared.log.by_task[name] = lambda: traffic.counts

    @property
    def session(self) -> aiohttp.ClientSession | None:
        return self.gateway.session

    @property
    def served_iteration(self) -> int | None:
        """None if there is no corrector, or one that is not promoted and so only suggests."""
        engine = self.engine
        return None if engine.loaded.trust.barred else engine.iteration

    async def record(self, entry: Entry) -> None:
        """Count what came of a text, and log it."""
        self.metrics.texts.labels(entry.outcome).inc()
        self.metrics.policy_seconds.observe(entry.seconds)
        if not (traffic := self.traffic):
            return
        rows, left_out = self.engine.rows, entry.left_out
        # One row that its checker cannot score would make training refuse the whole log.
        if entry.row is None or (rows.reads_answers and entry.row.references):
            left_out = left_out or "no_row"
        if left_out:
            traffic.counts[f"dropped_{left_out}"] += 1
        if not left_out or entry.is_worth_reviewing:
            # A row that was sent as a logged request has columns that were read out of that.
            columns = (entry.row.columns if entry.row else {}) | entry.columns
            try:
                named = rows.for_log(columns, self.options.log_fields)
                line = log_line(entry, self.name, named, self.engine.settings.problem.columns)
            except RecursionError:
                traffic.counts["dropped_unreadable"] += 1
                return
            await traffic.written(line, is_row=not left_out)

    def failed(self, stage: str, cause: str, message: str, is_public: bool = False) -> str:
        """Count and report a fault. Returns what a client may see of it.

        A checker's message may hold anything, so the client gets an id to find it by. A message
        `is_public` if it is our own, and about the client's own request.
        """
        self.metrics.failures.labels(stage, cause).inc()
        fault_id = self.warn(f"{stage} ({cause})", message)
        if is_public:
            shown = self.engine.upstream.hide(message)[:500]
            return f"{stage}: {shown}".encode(errors="replace").decode()
        return f"{stage}: {CAUSES.get(cause, 'it failed')}; the gateway's log has id {fault_id}"

    def warn(self, topic: str, message: str) -> str:
        """Returns the id of the line on standard error. In a flood, that is the topic's last."""
        if (now := time.monotonic()) >= self._quiet_until:
            self._warnings.clear()
            self._quiet_until = now + QUIET_SECONDS
        self._warnings[topic] += 1
        if self._warnings[topic] > MOST_WARNINGS:
            return self._last_ids.get(topic, "")
        fault_id = self._last_ids[topic] = secrets.token_hex(4)
        task = "" if self.name == DEFAULT_TASK else f"task {self.name}, "
        log.warning("%s%s, id %s: %.500s", task, topic, fault_id, self._fit_to_print(message))
        return fault_id

    def _fit_to_print(self, message: str) -> str:
        if self.traffic and self.traffic.redact:
            # A quoted text may be cut or escaped, so that the user's function would not know it.
            return " ".join([*_TYPE_OR_PLACE.findall(message), "[--redact hides the message]"])
        return _PASSWORD.sub("***", self.engine.upstream.hide(message))
