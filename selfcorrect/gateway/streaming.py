"""A streamed answer on its way to the client: what may go out at once, and what is held."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import Literal

import aiohttp
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from selfcorrect.gateway.checking import Checked, Checking
from selfcorrect.gateway.correcting.parts import PROSE
from selfcorrect.gateway.errors import refusal_for
from selfcorrect.gateway.exchange import Exchange
from selfcorrect.gateway.protocols.answer import MISSHAPEN, Answer
from selfcorrect.gateway.protocols.streams.events import (
    Event,
    is_error,
    is_stream,
    read_events,
    whole_events,
)
from selfcorrect.gateway.service import OUTCOME_HEADER, REASON_HEADER

#: What is held until the check: the reply; only its calls, and words that may be calls; or nothing.
Hold = Literal["reply", "calls", "nothing"]
#: An answer that is checked so soon after its request goes out whole, with its outcome as a header.
HEADER_SECONDS = 1.0
#: Well under any timeout that a client would set.
KEEP_ALIVE_SECONDS = 0.5
#: A client stops at `[DONE]`. The upstream gets so long to end its body, and keep the connection.
END_SECONDS = 0.25
#: The second asks nginx, which is often in front, to pass keep-alives on as they come.
HELD = {OUTCOME_HEADER: "held", "x-accel-buffering": "no"}
BROKEN_OFF = {OUTCOME_HEADER: "unchecked", REASON_HEADER: "broken_off"}
#: Whether words are prose is told from so many characters.
PROSE_START = 80


class Stream:
    def __init__(
        self, exchange: Exchange, reply: aiohttp.ClientResponse, stack: AsyncExitStack, hold: Hold
    ) -> None:
        """`stack` closes the upstream's reply."""
        self.exchange, self.reply, self.hold = exchange, reply, hold
        self._stack, self._form = stack, exchange.protocol.stream
        self._received = bytearray()
        self._arrival = asyncio.Event()
        self._has_ended = False
        #: How many of the received bytes have been sent, and how many have been looked at.
        self._sent = self._seen = 0
        self._words = ""
        self._is_held_up = False
        self._work = asyncio.create_task(self._read_and_check())
        self._work.add_done_callback(lambda _: self._arrival.set())

    async def respond(self, headers: dict[str, str], began: float) -> Response:
        """`headers` has the outcome, if the stream is not held."""
        try:
            if self.hold != "nothing":
                await asyncio.wait([self._work], timeout=began + HEADER_SECONDS - time.monotonic())
            while not (self._work.done() or self._may_begin):
                await self._arrival.wait()
                self._arrival.clear()
        except BaseException:
            await self._close()
            raise
        if self._work.done() and self._work.exception() and is_stream(self._received):
            # The client gets what came, as it would from the upstream, and then the error.
            headers = BROKEN_OFF | headers
        elif self._work.done() and self.hold != "nothing":
            checked = self._work.result()
            return Response(checked.content, self.reply.status, headers | checked.headers)
        body = _ClosedAfterwards(self._body(), self.reply.status, HELD | headers)
        body.afterwards = self._afterwards
        return body

    @property
    def _may_begin(self) -> bool:
        """A keep-alive would spoil an answer that turns out to be no stream."""
        if self._received.strip():
            return is_stream(self._received)
        return self.reply.content_type == "text/event-stream"

    async def _read_and_check(self) -> Checked:
        async with self.exchange.service.gateway.request_limits.limit():
            async with self._stack:
                await self._read()
            content = bytes(self._received)
            if self.hold == "nothing":
                return Checked(fit_to_show(self.exchange, content, self._sent), {})
            # From here on, `_sent` must stay what the check takes it to be.
            self._has_ended = True
            answer = await self.exchange.read(content, self._sent)
            checked = await Checking(self.exchange, answer, is_delivered=True).run()
            if answer.may_be_error:
                return Checked(fit_to_show(self.exchange, content, self._sent), checked.headers)
            return checked

    async def _read(self) -> None:
        async for piece in self.reply.content.iter_any():
            self._received += piece
            self._arrival.set()
            if self._received[-24:].rstrip().endswith((b"\ndata: [DONE]", b"\ndata:[DONE]")):
                with suppress(TimeoutError, aiohttp.ClientError):
                    async with asyncio.timeout(END_SECONDS):
                        async for more in self.reply.content.iter_any():
                            self._received += more
                break

    async def _body(self) -> AsyncIterator[bytes]:
        due = time.monotonic()
        while not self._work.done():
            self._arrival.clear()
            ready = self._take_ready()
            if not ready and self.hold != "nothing" and time.monotonic() >= due:
                ready = self._form.keep_alive
            if ready:
                due = time.monotonic() + KEEP_ALIVE_SECONDS
                yield ready
            wait = None if self.hold == "nothing" else due - time.monotonic()
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._arrival.wait()
        yield self._rest()

    def _take_ready(self) -> bytes:
        """The events that have come, and that no repair would change."""
        if self._has_ended or self._is_held_up:
            return b""
        events, _ = whole_events(bytes(self._received[self._seen :]))
        end = self._sent
        for event in events:
            self._seen += len(event.raw)
            if self.hold != "nothing" and self._holds_up_the_rest(event):
                self._is_held_up = True
                break
            if not self._words or PROSE.match(self._words):
                end = self._seen
        ready, self._sent = bytes(self._received[self._sent : end]), end
        return _hidden(self.exchange, ready)

    def _holds_up_the_rest(self, event: Event) -> bool:
        try:
            if event.is_done or is_error(event.data):
                return True
            if self._form.is_settled(event.data):
                return False
            words = self._form.words(event.data)
        except MISSHAPEN:
            return True
        if words is None or self.hold == "reply":
            return True
        # Even an event that only opens a text must wait for its first words.
        self._words = (self._words or " ") + words[: max(PROSE_START - len(self._words), 0)]
        return False

    def _rest(self) -> bytes:
        try:
            checked = self._work.result()
        except Exception as error:
            # The status has gone out, so the client hears of it in the stream.
            refusal = refusal_for(error, self.exchange.service)
            if self.hold != "nothing":  # Any other is counted when it is checked afterwards.
                self.exchange.service.metrics.unchecked.labels("broken_off").inc()
            events, _ = whole_events(bytes(self._received[self._sent :]))
            came = _hidden(self.exchange, b"".join(event.raw for event in events))
            return came + self._form.error(refusal.detail, refusal.status_code).encode()
        comments = "".join(f": {name}: {cell}\n\n" for name, cell in checked.headers.items())
        return comments.encode() + checked.content[self._sent :]

    async def _afterwards(self) -> None:
        await self._close()
        if self.hold == "nothing":
            answer = await self.exchange.read(bytes(self._received))
            await Checking(self.exchange, answer, is_delivered=False).run()

    async def _close(self) -> None:
        """If the client left before the end, the upstream can stop writing."""
        self._work.cancel()
        await asyncio.gather(self._work, return_exceptions=True)
        await self._stack.aclose()


class _ClosedAfterwards(StreamingResponse):
    """Starlette runs no background task for a client that has left."""

    afterwards: Callable[[], Awaitable[None]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await self.afterwards()


def fit_to_show(exchange: Exchange, content: bytes, sent: int = 0) -> bytes:
    """An answer with no address or key in the errors that come after its first `sent` bytes."""
    if is_stream(content):
        return content[:sent] + _hidden(exchange, content[sent:])
    may_be_error = Answer(exchange.protocol, content).may_be_error
    return exchange.upstream.hide_in(content) if may_be_error else content


def _hidden(exchange: Exchange, events: bytes) -> bytes:
    if b"error" not in events:
        return events
    hide = exchange.upstream.hide_in
    return b"".join(hide(e.raw) if e.may_be_error else e.raw for e in read_events(events))
