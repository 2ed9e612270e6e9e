"""A request that nothing repairs. It goes upstream as it came, and so its answer returns."""

import json
import re
import time
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import AsyncExitStack

import aiohttp
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from yarl import URL

from sc_core.data.sources import json_object
from selfcorrect.gateway.service import OUTCOME_HEADER, REASON_HEADER, Service
from selfcorrect.gateway.upstream import MODEL, UpstreamError

API_PREFIX = "/v1"
#: They describe the body, which goes on untouched.
BODY_HEADERS = ("content-type", "content-encoding", "content-length")
#: What a server answers that has no list of its models.
NO_SUCH_ROUTE = (404, 405, 501)
#: Some servers report an error under status 200. JSON up to this size is read, to see if it is one.
MOST_ERROR_BYTES = 16 << 10
_DOT_SEGMENT = re.compile(r"[/\\]\.\.?(?:[/\\;]|$)")


class Relay:
    def __init__(self, service: Service, request: Request) -> None:
        self.service, self.request = service, request
        self.upstream = service.engine.upstream

    async def respond(self, body: bytes | AsyncIterable[bytes], reason: str) -> Response:
        """`reason` is why the answer is not checked."""
        async with AsyncExitStack() as stack:
            reply = await self._send(stack, body)
            self.service.metrics.unchecked.labels(reason).inc()
            headers = self.upstream.shown(reply.headers.items())
            headers |= {OUTCOME_HEADER: "unchecked", REASON_HEADER: reason}
            if not reply.ok:
                return Response(self.upstream.hide_in(await reply.read()), reply.status, headers)
            if "location" in reply.headers and "location" not in headers and reply.status >= 300:
                raise UpstreamError(502, "The upstream redirects. Check generator.base_url.")
            size = reply.content_length or 0
            if (
                reply.content_type == "application/json"
                and 0 < size <= MOST_ERROR_BYTES
                and self.request.method != "HEAD"
            ):
                return Response(self._fit_to_show(await reply.read()), reply.status, headers)
            # The session has unzipped an answer that was zipped.
            if "content-length" in reply.headers and "content-encoding" not in reply.headers:
                headers["content-length"] = reply.headers["content-length"]
            held = stack.pop_all()

        async def pieces() -> AsyncIterator[bytes]:
            async with held:
                async for piece in reply.content.iter_any():
                    yield piece

        # The client may leave before the end, or before the start.
        return StreamingResponse(pieces(), reply.status, headers, None, BackgroundTask(held.aclose))

    async def models(self) -> Response:
        """The upstream's list, and the name that stands for the model of the settings."""
        if self.upstream.url and not self.upstream.section.model:
            return await self.respond(b"", "other_route")
        ours = {"id": MODEL, "object": "model", "created": 0, "owned_by": MODEL}
        listed = {"object": "list", "data": [ours]}
        if not self.upstream.url:
            return JSONResponse(listed)
        async with AsyncExitStack() as stack:
            reply = await self._send(stack, b"")
            content = await reply.read()
        if reply.status in NO_SUCH_ROUTE:
            return JSONResponse(listed)
        headers = self.upstream.shown(reply.headers.items())
        if not reply.ok:
            content = self.upstream.hide_in(content)
        elif (theirs := json_object(content) or {}).get("object") == "list":
            # Anthropic's list has pages and another form, and so stays as it is.
            models = theirs.get("data")
            models = [*models, ours] if isinstance(models, list) else [ours]
            content = json.dumps(theirs | {"data": models}).encode()
        return Response(content, reply.status, headers)

    def _fit_to_show(self, content: bytes) -> bytes:
        is_error = (json_object(content) or {}).get("error")
        return self.upstream.hide_in(content) if is_error else content

    async def _send(
        self, stack: AsyncExitStack, body: bytes | AsyncIterable[bytes]
    ) -> aiohttp.ClientResponse:
        service, given, url = self.service, self.request.headers, self._url()
        headers = self.upstream.headers_for(given, bool(service.options.key))
        headers.pop("content-type", None)
        headers |= {name: given[name] for name in BODY_HEADERS if name in given}
        sent = self.upstream.send(service.session, self.request.method, url, body or None, headers)
        began, status = time.monotonic(), "no_answer"
        try:
            reply = await stack.enter_async_context(sent)
            status = str(reply.status)
        finally:
            service.metrics.upstream.labels("other", status).inc()
            service.metrics.upstream_seconds.labels("other").observe(time.monotonic() - began)
        return reply

    def _url(self) -> URL:
        """Our `/v1` stands for `generator.base_url`. Other paths start beside it."""
        base, scope = self.upstream.url, self.request.scope
        if not base:
            raise HTTPException(404, "There is no such route, and no upstream to send it on to.")
        if _DOT_SEGMENT.search(scope["path"]):
            raise HTTPException(400, "A path may not hold `.` or `..`.")
        path = scope["raw_path"].decode("latin-1")
        if path.startswith(f"{API_PREFIX}/"):
            address = base + path.removeprefix(API_PREFIX)
        elif base.endswith(API_PREFIX):
            address = base.removesuffix(API_PREFIX) + path
        else:
            raise HTTPException(404, f"The upstream's routes are under {API_PREFIX}/ here.")
        query = scope["query_string"].decode("latin-1")
        return URL(f"{address}?{query}" if query else address, encoded=True)
