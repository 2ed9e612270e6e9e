"""One forwarded request: sent on as it came, and answered with only its texts replaced."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import aiohttp
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from sc_core.base.errors import SelfcorrectError, describe
from sc_core.data.records import Completion, Prompt, Row, prompt_messages
from sc_core.generators.base import Skipped
from sc_core.generators.reasoning import answer_in
from selfcorrect.api.results import Correction
from selfcorrect.server.correcting.job import Job
from selfcorrect.server.correcting.texts import Text, improve
from selfcorrect.server.protocols.answer import Answer, is_error
from selfcorrect.server.protocols.base import Json, Part, Protocol
from selfcorrect.server.protocols.chat import Chat
from selfcorrect.server.protocols.events import read_events, whole_events
from selfcorrect.server.rows import OURS, plain_messages
from selfcorrect.server.service import OUTCOME_HEADER, Service
from selfcorrect.server.upstream import MODEL, UpstreamError

#: What reading JSON of another shape than the API's raises.
MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Exchange:
    def __init__(
        self, service: Service, protocol: Protocol, request: Request, body: Json, content: bytes
    ) -> None:
        self.service, self.protocol, self.id = service, protocol, request.state.id
        # A promotion may swap the service's engine. This request ends with the one it began with.
        self.engine = engine = service.engine
        self.upstream = engine.upstream
        self.columns = engine.rows.columns(body, protocol.fields)
        self.body = engine.rows.for_upstream(body, protocol.fields)
        self.is_for_us = body.get("model") in (None, MODEL)
        if self.is_for_us:
            self.body = self.upstream.as_configured(self.body)
        self.content = content if self.body == body else json.dumps(self.body).encode()
        self.headers = self.upstream.headers_for(request.headers, bool(service.options.key))
        self.loop = asyncio.get_running_loop()
        self.retry_usage: list[Json] = []

    async def respond(self) -> Response:
        shadow = self.service.options.shadow
        async with AsyncExitStack() as stack:
            reply = await stack.enter_async_context(self._post("draft", self.content, self.headers))
            headers = self.upstream.shown(reply.headers.items())
            streamed = reply.content_type == "text/event-stream"
            if shadow and streamed and reply.ok:
                return self._shadowed_stream(reply, headers, stack.pop_all())
            content = await reply.read()
        answer = self._read(content, streamed) if reply.ok else None
        if answer is None or answer.failed:
            return Response(self.upstream.hide_in(content), reply.status, headers)
        if shadow:
            headers[OUTCOME_HEADER] = "shadow"
            return Response(content, reply.status, headers, None, self._later(answer))
        texts = await self._improve(answer)
        try:
            content = self._rewritten(answer, texts)
        except MISSHAPEN as error:
            self.service.failed("answer", "error", f"cannot be rewritten ({describe(error)})")
            texts = [Text(self.id, "", outcome="failed_open")]
        headers[OUTCOME_HEADER] = ", ".join(text.outcome for text in texts) or "unchecked"
        return Response(content, reply.status, headers)

    @asynccontextmanager
    async def _post(
        self, purpose: str, content: bytes, headers: dict[str, str]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        metrics, began, status = self.service.metrics, time.monotonic(), "abandoned"
        try:
            path = self.protocol.path
            async with self.upstream.post(self.service.session, path, content, headers) as reply:
                yield reply
                status = str(reply.status)
        except UpstreamError:
            status = "no_answer"
            raise
        finally:
            metrics.upstream.labels(purpose, status).inc()
            metrics.upstream_seconds.labels(purpose).observe(time.monotonic() - began)

    def _read(self, content: bytes, streamed: bool) -> Answer | None:
        try:
            return Answer(self.protocol, content, streamed)
        except MISSHAPEN as error:
            self.service.failed("answer", "error", f"cannot be read ({type(error).__name__})")
            return None

    async def _improve(self, answer: Answer) -> list[Text]:
        texts, work = [], []
        for number, part in enumerate(answer.parts):
            text = Text(f"{self.id}-{number}" if number else self.id, _draft_in(part))
            text.cut_off, text.answer_id = part.cut_off, answer.whole.get("id")
            job = Job(self.engine, partial(self._start_retry, answer, part))
            texts.append(text)
            work.append(
                improve(self.service, text, job, partial(self._run, answer, part, text, job))
            )
        # A lone text needs no task of its own.
        await (work[0] if len(work) == 1 else asyncio.gather(*work))
        return texts

    def _run(self, answer: Answer, part: Part, text: Text, job: Job) -> Correction | None:
        """In the job's thread: reading a row may run the value's own checks."""
        if not text.draft:
            return None
        engine, checks = self.engine, job.checks
        job.stage = "request"
        messages = plain_messages(self.protocol.messages(self.body))
        # A value that is meant for answers would have a corrector spoil every call.
        is_answer = part.tool is None or self.service.options.score_calls
        row, lack = engine.rows.row(messages, self.columns | {"draft": text.draft})
        # Training would hold a logged call to that value too.
        text.row, text.columns = row, self.columns
        text.left_out = None if lack is None and is_answer else "no_row"
        if is_answer and engine.loaded.uses_value:
            if lack is None:
                checks.use_value()
            else:
                text.error = self.service.failed("request", "no_columns", lack, is_public=True)
        if (schema := self.protocol.schema(self.body, part)) is not None:
            try:
                checks.use_schema(schema)
            except SelfcorrectError as error:
                text.error = self.service.failed("schema", "error", str(error), is_public=True)
        # With no check at all, a corrector may edit prose, but not what a program will parse.
        if not checks.steers and (part.tool is not None or schema is not None):
            return None
        job.stage = "value"
        row = Row(row.id, row.prompt, row.references, text.draft, row.columns, messages)
        self.asked = len(messages)
        return job.run(row, self.protocol.may_repeat(self.body, answer.whole))

    def _start_retry(
        self, answer: Answer, part: Part, prompt: Prompt, seed: int
    ) -> Future[Completion]:
        turns = prompt_messages(prompt)[self.asked :]
        request = self.protocol.again(self.body, part, turns)
        if request.get("seed") is not None:  # The same seed would give the same text.
            request["seed"] = (seed + part.place[0]) % 2**31
        # Of several calls to one tool, a resampled answer's must be the same one.
        alike = [p for p in answer.parts if p.tool == part.tool and _choice(p) == _choice(part)]
        number, count = (0, 1) if turns else (alike.index(part), len(alike))
        return asyncio.run_coroutine_threadsafe(
            self._retry(request, part.tool, number, count), self.loop
        )

    async def _retry(self, request: Json, tool: str | None, number: int, count: int) -> Completion:
        """A retry that fails is one that did not help: the policy goes on."""
        headers = {name: cell for name, cell in self.headers.items() if name != "idempotency-key"}
        try:
            async with self._post("retry", json.dumps(request).encode(), headers) as reply:
                content = await reply.read()
            if not reply.ok:
                raise UpstreamError(502, f"The upstream answered with status {reply.status}.")
        except UpstreamError as error:
            self.service.failed("generator", "error", str(error))
            return Skipped("", skipped="rejected")
        answer = self._read(content, reply.content_type == "text/event-stream")
        if answer and isinstance(usage := answer.whole.get("usage"), dict):
            self.retry_usage.append(usage)
            self.service.metrics.retry_tokens.inc(usage.get("total_tokens") or 0)
        alike = [each for each in answer.parts if each.tool == tool] if answer else []
        if len(alike) != count or not (text := _draft_in(alike[number])):
            return Skipped("", skipped="refused")
        return Completion(text, cut_off=alike[number].cut_off)

    def _rewritten(self, answer: Answer, texts: list[Text]) -> bytes:
        for part, text in zip(answer.parts, texts, strict=True):
            if (new := text.correction.text) != text.draft:
                reasoning = part.text.removesuffix(text.draft) if part.text.strip() else ""
                answer.replace(part, reasoning + new, text.is_cut_off(part.cut_off))
        for usage in self.retry_usage:
            answer.add_usage(usage)
        # Chat answers had this field before there was a gateway, so programs count on it.
        promised = isinstance(self.protocol, Chat) and (self.is_for_us or not answer.streamed)
        if texts and (promised or answer.changed or any(text.error for text in texts)):
            each = {"texts": [{"id": text.id} | text.as_note() for text in texts]}
            answer.add_field(OURS, texts[0].as_note() | (each if len(texts) > 1 else {}))
        return answer.encode()

    def _later(self, answer: Answer) -> BackgroundTask:
        return BackgroundTask(self._improve, answer)

    def _shadowed_stream(
        self, reply: aiohttp.ClientResponse, headers: dict[str, str], stack: AsyncExitStack
    ) -> Response:
        """Nothing will be replaced, so each event goes out as it comes."""
        sent: list[bytes] = []

        async def relay() -> AsyncIterator[bytes]:
            rest = b""
            try:
                async with stack:
                    async for piece in reply.content.iter_any():
                        whole, rest = whole_events(rest + piece)
                        sent.extend(whole)
                        yield b"".join(map(self._fit_to_show, whole))
                sent.append(rest)
                yield self._fit_to_show(rest)
            except UpstreamError as error:
                failure = {"type": "error", "error": {"message": str(error), "code": error.status}}
                sent.append(f"data: {json.dumps(failure)}\n\n".encode())
                yield sent[-1]

        async def afterwards() -> None:
            await stack.aclose()  # If the client left before the end.
            if answer := self._read(b"".join(sent), streamed=True):
                await self._improve(answer)

        headers[OUTCOME_HEADER] = "shadow"
        return StreamingResponse(relay(), reply.status, headers, None, BackgroundTask(afterwards))

    def _fit_to_show(self, raw: bytes) -> bytes:
        failed = b"error" in raw and any(is_error(event.data) for event in read_events(raw))
        return self.upstream.hide_in(raw) if failed else raw


def _draft_in(part: Part) -> str:
    """Reasoning before the answer is kept as it is. A call with no arguments may have no text."""
    if part.tool is not None:
        return part.text if part.text.strip() else "{}"
    return answer_in(part.text) or ""


def _choice(part: Part) -> int | None:
    """Chat has several, each with its calls. All of a response's calls belong together."""
    return part.place[0] if part.tool is None or part.place[1] is not None else None
