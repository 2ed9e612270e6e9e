"""What every request passes before its route: an id, the checks of access, and the count."""

import asyncio
import re
import time
import uuid
from collections.abc import Collection

from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from selfcorrect.gateway.access import check_key, check_may_train, check_place
from selfcorrect.gateway.errors import CLIENT_LEFT, error_response
from selfcorrect.gateway.gateway import Gateway
from selfcorrect.gateway.service import ID_HEADER, OUTCOME_HEADER, REASON_HEADER

TASK_HEADER = "x-selfcorrect-task"
PROBES = ("/health", "/ready")
VERDICTS = "/v1/verdicts"
#: Asked for by programs that watch the gateway, and so not counted as its traffic.
UNCOUNTED = (*PROBES, "/metrics")
_TASK_PREFIX = re.compile(r"/tasks/([\w-]+)(?=/)", re.ASCII)


class Front:
    """It leaves `id`, and the `task` that a path or a header names, in the request's state."""

    def __init__(self, app: ASGIApp, gateway: Gateway, routes: Collection[str]) -> None:
        self.app, self.gateway, self.routes = app, gateway, routes
        self._with_cors: ASGIApp = self._admit
        if origins := gateway.options.origins:
            self._with_cors = CORSMiddleware(
                self._admit,
                allow_origins=origins,
                allow_methods=["*"],
                allow_headers=["*"],
                allow_private_network=True,
                expose_headers=["*", ID_HEADER, OUTCOME_HEADER, REASON_HEADER],
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        scope["state"] = state = {"id": uuid.uuid4().hex, "task": None, "status": CLIENT_LEFT}
        state["prefix"] = _take_prefix(scope)
        # Some servers take these spellings too, and their answers would go unchecked.
        for path in (scope["path"].rstrip("/"), f"/v1{scope['path']}"):
            if path in self.routes:
                scope["path"], scope["raw_path"] = path, path.encode()
        if scope["path"] in UNCOUNTED:
            return await self._answer(scope, receive, send)
        metrics, began = self.gateway.metrics, time.monotonic()
        try:
            with metrics.in_flight.track_inprogress():
                await self._answer(scope, receive, send)
        finally:
            # A label must not hold what a client makes up, or there is no end to their number.
            route = scope["path"] if scope["path"] in self.routes else "other"
            task = scope["state"]["task"]
            name = task.name if task else ""
            metrics.requests.labels(name, route, state["status"]).inc()
            metrics.request_seconds.labels(name, route).observe(time.monotonic() - began)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        state, finishing = scope["state"], self.gateway.finishing
        finished: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                state["status"] = message["status"]
                ours = (ID_HEADER.encode(), state["id"].encode())
                # The upstream may be a gateway too.
                message["headers"] = [*(h for h in message["headers"] if h[0] != ours[0]), ours]
                finishing.add(finished)
            await send(message)

        request = Request(scope)
        try:
            check_place(scope, request.headers, self.gateway.options)
            await self._with_cors(scope, receive, send_with_id)
        except HTTPException as refusal:
            await error_response(request, refusal)(scope, receive, send_with_id)
        finally:
            finishing.discard(finished)
            finished.set_result(None)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Inside the CORS layer, so that an allowed page can read why it is refused."""
        request, options = Request(scope), self.gateway.options
        try:
            if scope["path"] == VERDICTS:
                check_may_train(request.headers, options)
            elif scope["path"] not in PROBES:
                check_key(request.headers, options)
            self._name_task(request)
        except HTTPException as refusal:
            return await error_response(request, refusal)(scope, receive, send)

        async def send_without_cors(message: Message) -> None:
            # Which pages may read an answer is for our user to say, and not for the upstream.
            if message["type"] == "http.response.start":
                headers = message["headers"]
                message["headers"] = [h for h in headers if not h[0].startswith(b"access-control-")]
            await send(message)

        await self.app(scope, receive, send_without_cors)

    def _name_task(self, request: Request) -> None:
        name, tasks = request.state.prefix or request.headers.get(TASK_HEADER), self.gateway.tasks
        if name and name not in tasks:
            known = "" if request.scope["path"] in PROBES else f" Choose from: {', '.join(tasks)}."
            raise HTTPException(404, f"There is no task {name!r:.80}.{known}")
        request.state.task = tasks[name] if name else None


def _take_prefix(scope: Scope) -> str | None:
    """Takes `/tasks/NAME` off the path, and returns the name."""
    raw_path = scope["raw_path"].decode("latin-1")
    if not (prefix := _TASK_PREFIX.match(raw_path)):
        return None
    scope["path"] = scope["path"][prefix.end() :]
    scope["raw_path"] = scope["raw_path"][prefix.end() :]
    return prefix[1]
