"""One request for a model: what it asks for, and sending it upstream."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

import aiohttp
from starlette.requests import Request

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import REQUEST_ONLY, Row
from selfcorrect.gateway.correcting.parts import Form, PartReader
from selfcorrect.gateway.protocols.answer import MISSHAPEN, Answer
from selfcorrect.gateway.protocols.base import Protocol
from selfcorrect.gateway.protocols.chat import Chat
from selfcorrect.gateway.protocols.replies import Json, Reply
from selfcorrect.gateway.protocols.responses import Responses
from selfcorrect.gateway.rows import plain_messages, reason
from selfcorrect.gateway.service import Service
from selfcorrect.gateway.upstream import MODEL, UpstreamError

#: Reading a stream of this size takes milliseconds, for which other requests should not wait.
LONG_ANSWER_BYTES = 1 << 16


class Exchange:
    def __init__(
        self, service: Service, api: type[Protocol], request: Request, body: Json, content: bytes
    ) -> None:
        self.service, self.id = service, request.state.id
        # A promotion may swap the service's engine. This request ends with the one it began with.
        self.engine = engine = service.engine
        self.upstream = engine.upstream
        self.columns = engine.rows.columns(body, api.fields)
        sent = engine.rows.for_upstream(body, api.fields)
        # A stored prompt names its own model.
        has_no_model = body.get("model") is None and not (api is Responses and body.get("prompt"))
        self.is_for_us = has_no_model or body.get("model") == MODEL
        if self.is_for_us:
            sent = self.upstream.as_configured(sent, is_chat=api is Chat)
        self.protocol = api(sent)
        self.content = content if sent == body else json.dumps(sent).encode()
        self.headers = self.upstream.headers_for(request.headers, bool(service.options.key))
        self.query = request.scope["query_string"].decode("latin-1")
        self.loop = asyncio.get_running_loop()
        self.has_asked_again = False
        self.retry_usage: list[Json] = []

        checked_as: Form | None = "arguments" if service.options.score_calls else None
        self.reader = PartReader(self.protocol, "calls" if engine.checks_calls else checked_as)
        try:
            #: Why no answer to this request can be checked.
            self.unchecked = self.protocol.unchecked()
        except MISSHAPEN:  # It is the upstream's to refuse.
            self.unchecked = "unreadable"

    @asynccontextmanager
    async def post(self, retry: bytes | None = None) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send the client's request, or a retry of it."""
        metrics, began, status = self.service.metrics, time.monotonic(), "abandoned"
        purpose, headers = "draft", self.headers
        if retry:
            purpose = "retry"
            headers = {name: cell for name, cell in headers.items() if name != "idempotency-key"}
        path = f"{self.protocol.path}?{self.query}" if self.query else self.protocol.path
        sent = self.upstream.post(self.service.session, path, retry or self.content, headers)
        try:
            async with sent as reply:
                yield reply
                status = str(reply.status)
        except UpstreamError:
            status = "no_answer"
            raise
        finally:
            metrics.upstream.labels(purpose, status).inc()
            metrics.upstream_seconds.labels(purpose).observe(time.monotonic() - began)

    async def read(self, content: bytes, sent: int = 0) -> Answer:
        if len(content) < LONG_ANSWER_BYTES:
            return Answer(self.protocol, content, sent)
        return await self.service.in_thread(Answer, self.protocol, content, sent)

    async def retry(self, request: bytes) -> Reply | None:
        """A retry that fails is one that did not help: the policy goes on."""
        self.has_asked_again = True
        try:
            async with self.post(request) as reply:
                content = await reply.read()
            if not reply.ok:
                raise UpstreamError(502, f"The upstream answered with status {reply.status}.")
        except UpstreamError as error:
            self.service.failed("generator", "error", str(error))
            return None
        answer = await self.read(content)
        if isinstance(usage := answer.whole.get("usage"), dict):
            self.retry_usage.append(usage)
            self.service.metrics.retry_tokens.inc(_tokens(usage))
        return answer.replies[0]

    def row(self, draft: str, demands: Json, is_for_checker: bool) -> tuple[Row, str | None]:
        """The row and, if it lacks what the checker needs, what. This may run the user's code."""
        rows, row, lack = self.engine.rows, Row(1, ""), None
        try:
            messages = self._messages()
            row = Row(1, rows.prompt(messages), conversation=messages)
            if is_for_checker and self.engine.has_checker:
                row, lack = rows.row(messages, self.columns | demands | {"draft": draft})
        except SelfcorrectError as error:
            # Its request's demands still hold.
            row, lack = replace(row, prompt=""), reason(error)
        is_request_only = self.engine.has_checker and (lack or not is_for_checker)
        columns = row.columns | demands | ({REQUEST_ONLY: True} if is_request_only else {})
        return replace(row, draft=draft, columns=columns), lack

    def _messages(self) -> list[dict[str, str]]:
        try:
            return plain_messages(self.protocol.messages())
        except MISSHAPEN as error:
            raise SelfcorrectError("The request's conversation cannot be read.") from error


def _tokens(usage: Json) -> int:
    """Anthropic gives no total."""
    if type(total := usage.get("total_tokens")) is int:
        return max(total, 0)
    counts = (n for name, n in usage.items() if name.endswith("_tokens") and type(n) is int)
    return max(sum(counts), 0)
