"""One request while it is answered: its body, its task, and its end if the client leaves."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import closing, suppress
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from sc_core.base.errors import SelfcorrectError
from selfcorrect.gateway.bodies import (
    MAX_BODY_BYTES,
    MAX_FORWARDED_BYTES,
    as_row,
    read_content,
    read_object,
    unzipped,
)
from selfcorrect.gateway.errors import CLIENT_LEFT, error_response, refusal_for
from selfcorrect.gateway.front import TASK_HEADER
from selfcorrect.gateway.gateway import Gateway
from selfcorrect.gateway.options import DEFAULT_TASK
from selfcorrect.gateway.relay import Relay
from selfcorrect.gateway.service import Service
from selfcorrect.gateway.upstream import UpstreamError

Json = dict[str, Any]


class Call:
    def __init__(self, gateway: Gateway, request: Request, limit: asyncio.Timeout) -> None:
        self.gateway, self.request = gateway, request
        self._limit = limit
        self._watcher: asyncio.Task[None] | None = None
        self._is_closed = False
        #: Whether the client left while its body was on its way upstream.
        self._broke_off = False

    def task(self, body: Json | None = None) -> Service:
        """The one that the path or a header names, or the first that matches, or the default."""
        state, tasks = self.request.state, self.gateway.tasks
        if state.task is None:
            fitting = (
                task for task in tasks.values() if task.match and task.match.fits(body or {})
            )
            state.task = next(fitting, tasks.get(DEFAULT_TASK))
        if state.task is None:
            raise HTTPException(
                404,
                f"No task takes this request. Name one of {', '.join(tasks)}: in the path, as "
                f"/tasks/NAME/v1, or in the header {TASK_HEADER}.",
            )
        task: Service = state.task
        return task

    async def read(self, most: int) -> tuple[Json, bytes]:
        """The body: parsed, and as its bytes once they are unzipped."""
        content = await unzipped(self.request, await self._whole_body(most), most)
        return read_object(content), content

    async def read_row(self) -> Json:
        return as_row(*await self.read(MAX_BODY_BYTES))

    async def relay(self, reason: str) -> Response:
        """Forward the request untouched. Its body is read first only if that chooses its task."""
        headers, tasks = self.request.headers, self.gateway.tasks.values()
        is_matched = self.request.state.task is None and any(task.match for task in tasks)
        has_body = headers.get("content-length", "0") != "0" or "transfer-encoding" in headers
        body: bytes | AsyncIterable[bytes] = self._passing_body()
        fields: Json = {}
        if not has_body:
            body = await self._whole_body(0)
        elif is_matched and "json" in headers.get("content-type", ""):
            body = await self._whole_body(MAX_FORWARDED_BYTES)
            with suppress(SelfcorrectError, HTTPException):  # It is the upstream's to refuse.
                fields = read_object(await unzipped(self.request, body, MAX_FORWARDED_BYTES))
        try:
            return await Relay(self.task(fields), self.request).respond(body, reason)
        except UpstreamError:
            if self._broke_off:
                raise HTTPException(CLIENT_LEFT, "The request was broken off.") from None
            raise

    def close(self) -> None:
        self._is_closed = True
        if self._watcher:
            self._watcher.cancel()

    async def _whole_body(self, most: int) -> bytes:
        content = await read_content(self.request, most)
        self._watch()
        return content

    async def _passing_body(self) -> AsyncIterator[bytes]:
        """A file of any size goes on piece by piece."""
        try:
            async for piece in self.request.stream():
                yield piece
        except ClientDisconnect:
            self._broke_off = True
            raise
        self._watch()

    def _watch(self) -> None:
        # An upstream may answer before it has the whole body.
        if not self._is_closed:
            self._watcher = asyncio.create_task(self._end_if_left())

    async def _end_if_left(self) -> None:
        """No one would read the answer, so the upstream can stop writing it."""
        await self.request.receive()
        if not self._limit.expired():
            self._limit.reschedule(0)


def endpoint(
    gateway: Gateway, route: Callable[[Call], Awaitable[Response]]
) -> Callable[[Request], Awaitable[Response]]:
    async def answer(request: Request) -> Response:
        try:
            async with gateway.request_limits.limit() as limit:
                with closing(Call(gateway, request, limit)) as call:
                    return await route(call)
        except Exception as error:
            task = request.state.task or next(iter(gateway.tasks.values()))
            return error_response(request, refusal_for(error, task))

    return answer
