"""One part of a forwarded answer, on its way through the policy."""

import asyncio
from dataclasses import replace

from sc_core.data.records import Completion, Row
from sc_core.generators.base import Skipped
from sc_core.repair.candidates import Trajectory
from sc_core.repair.policy import CORRECT, EXACT, GUESSING, RETRIES
from sc_core.repair.replacements import EDIT
from sc_core.values.demands import Demands
from selfcorrect.api.results import Correction
from selfcorrect.gateway.correcting.job import Job
from selfcorrect.gateway.correcting.parts import Part
from selfcorrect.gateway.correcting.retries import Retries
from selfcorrect.gateway.correcting.texts import Text, run_job
from selfcorrect.gateway.exchange import Exchange
from selfcorrect.gateway.protocols.replies import Reply


class PartCheck:
    def __init__(self, exchange: Exchange, part: Part, text: Text, repairs: bool) -> None:
        """Unless it `repairs`, the draft is only checked."""
        self.exchange, self.part, self.text, self.repairs = exchange, part, text, repairs
        self.job = Job(exchange.engine, self._ask_again)
        self.retries = Retries(exchange.protocol, part)

    async def run(self) -> None:
        text = self.text
        await run_job(self.exchange.service, text, self.job, self._work)
        # Calls that the model wrote as its words are no calls to a client, however well written.
        if self._is_written_as_words and text.outcome == "passed":
            text.outcome = "corrected" if self.repairs else "failing"
            by = EXACT if self.repairs else None
            text.correction = replace(text.correction, by=by, passed=self.repairs)

    @property
    def is_changed(self) -> bool:
        return self.text.correction.by is not None

    @property
    def retry(self) -> Reply | None:
        """The one that the delivered text is, or was made from."""
        return self.retries.behind(self.job.answer) if self.job.answer else None

    def put_in(self, reply: Reply) -> Reply:
        changed = self.part.put_in(reply, self.text.correction.text, self.retry)
        # An edit of a text that was cut off still lacks its end. A retry has its own.
        if self.retry and (self.part.cut_off or self.retry.cut_off):
            return replace(changed, cut_off=self.retry.cut_off)
        return changed

    @property
    def _is_written_as_words(self) -> bool:
        return self.part.form == "calls" and not self.part.calls

    def _work(self) -> Correction:
        """In the job's thread."""
        exchange, part, text, job = self.exchange, self.part, self.text, self.job
        engine, service = exchange.engine, exchange.service
        job.stage = "request"
        row, lack = exchange.row(part.draft, self._usable_demands(), part.is_for_checker)
        text.row = row
        if part.calls and not part.demands:
            text.unchecked = "unknown_tool"
        if lack and part.is_for_checker and engine.has_checker and engine.loaded.uses_value:
            text.error = service.failed("request", "no_columns", lack, is_public=True)
            text.unchecked = "no_columns"
        # Training would hold such a row to a checker that is not meant for it, or to nothing.
        if lack or row.is_request_only or not (engine.has_checker or row.has_demands):
            text.left_out = "no_row"
        elif exchange.protocol.is_fragment():
            text.left_out = "fragment"
        return job.run(row, part.cut_off, lack is None, self._skipped_steps(row))

    def _usable_demands(self) -> dict[str, object]:
        """A schema that the upstream took and we cannot read is no fault of the answer's."""
        part = self.part
        try:
            tools = Demands.of(Row(1, "", columns=part.demands)).tools
            for call in part.calls if tools and part.form == "calls" else ():
                if tools and call.name in tools.parameters:
                    tools.schema(call.name)
        except ValueError as error:
            failed = self.exchange.service.failed
            self.text.error = failed("schema", "error", str(error), is_public=True)
            self.text.unchecked = "bad_schema"
            return {}
        return part.demands

    def _skipped_steps(self, row: Row) -> set[str]:
        part, reply, engine = self.part, self.part.reply, self.exchange.engine
        if not self.repairs:
            return {EXACT, *GUESSING, *RETRIES}
        skipped: set[str] = set()
        # A reask must give every call a result, and we know the form of only a function's.
        has_other_calls = any(call.unchecked for call in reply.calls)
        if reply.ran_tools or has_other_calls or not self.exchange.protocol.may_repeat():
            skipped.update(RETRIES)
        # Edits come as words, which a request for calls or for a schema does not allow.
        if part.calls or part.demands:
            skipped.add(EDIT)
        # A guess would have to make up the whole answer, or the whole call.
        if (
            not part.draft.strip()
            or self._is_written_as_words
            or (part.form == "words" and part.calls)
        ):
            skipped.update(GUESSING)
        # With no check at all, a corrector may edit prose, but not what a program will parse.
        is_parsed = part.demands or part.calls
        is_checked = row.has_demands or (engine.loaded.uses_value and not row.is_request_only)
        if not row.prompt or (is_parsed and not is_checked):
            skipped.add(CORRECT)
        return skipped

    def _ask_again(self, step: str, trajectory: Trajectory) -> Completion:
        retry = self.exchange.retry(self.retries.request(step, trajectory))
        (reply,) = self.job.results([asyncio.run_coroutine_threadsafe(retry, self.exchange.loop)])
        if reply is None:
            return Skipped("", skipped="rejected")
        return self.retries.read(reply, trajectory.current)
