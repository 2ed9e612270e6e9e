"""The routes. Whatever has none of its own here goes on to the upstream."""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from prometheus_client.exposition import choose_encoder
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from selfcorrect.gateway import own_chat
from selfcorrect.gateway.bodies import MAX_BODY_BYTES, MAX_FORWARDED_BYTES, as_row
from selfcorrect.gateway.calls import Call, endpoint
from selfcorrect.gateway.direct import Direct, waiting_rows
from selfcorrect.gateway.exchange import Exchange
from selfcorrect.gateway.front import Front
from selfcorrect.gateway.gateway import Gateway
from selfcorrect.gateway.protocols.base import Protocol
from selfcorrect.gateway.protocols.chat import Chat
from selfcorrect.gateway.protocols.messages import Messages
from selfcorrect.gateway.protocols.responses import Responses
from selfcorrect.gateway.proxy import forward
from selfcorrect.gateway.relay import Relay
from selfcorrect.gateway.service import Service
from selfcorrect.gateway.upstream import new_session
from selfcorrect.gateway.verdicts import take_verdict

Route = Callable[[Call], Awaitable[Response]]
#: The APIs whose answers are checked.
PROTOCOLS: list[type[Protocol]] = [Chat, Responses, Messages]
METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
#: With the value `off`, a request and its answer pass untouched.
OPT_OUT_HEADER = "x-selfcorrect"


def app_for(gateway: Gateway) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with new_session() as gateway.session:
            yield
        gateway.session = None

    routes = OWN_ROUTES | {f"/v1/{each.path}": ("POST", _checked(each)) for each in PROTOCOLS}
    routes["/v1/models"] = ("GET", _models)
    app = FastAPI(title="selfcorrect", docs_url=None, redoc_url=None, lifespan=lifespan)
    app.add_middleware(Front, gateway, routes)
    # Plain Starlette routes: FastAPI's own would double what a passing draft costs.
    for path, (method, route) in routes.items():
        app.add_route(path, endpoint(gateway, route), [method])
    app.add_route("/{path:path}", endpoint(gateway, _any_other), METHODS)
    return app


def _checked(protocol: type[Protocol]) -> Route:
    async def route(call: Call) -> Response:
        if _opts_out(call):
            return await call.relay("opted_out")
        may_forward = any(task.engine.forwards for task in call.gateway.tasks.values())
        body, content = await call.read(MAX_FORWARDED_BYTES if may_forward else MAX_BODY_BYTES)
        task = call.task(body)
        engine = task.engine
        if protocol is Chat and own_chat.is_ours(engine, body):
            return await Direct(task, call.request).chat(as_row(body, content))
        if not engine.forwards:
            raise HTTPException(
                404, "This route needs a chat server as the generator. Set generator.base_url."
            )
        return await forward(Exchange(task, protocol, call.request, body, content))

    return route


def _opts_out(call: Call) -> bool:
    wish = call.request.headers.get(OPT_OUT_HEADER, "on").strip().lower()
    if wish not in ("on", "off"):
        raise HTTPException(400, f"The header {OPT_OUT_HEADER} must be `off` or `on`.")
    return wish == "off"


async def _any_other(call: Call) -> Response:
    if own := OWN_ROUTES.get(call.request.scope["path"]):
        raise HTTPException(405, f"This route takes {own[0]}.", {"Allow": own[0]})
    return await call.relay("other_route")


async def _models(call: Call) -> Response:
    return await Relay(call.task(), call.request).models()


async def _correct(call: Call) -> Response:
    row = await call.read_row()
    return await Direct(call.task(row), call.request).row(row)


async def _verdicts(call: Call) -> Response:
    row_id = await take_verdict(await call.read_row(), _named_or_all(call))
    return JSONResponse({"status": "accepted", "id": row_id}, 202)


async def _counts(call: Call) -> Response:
    total: Counter[str] = Counter()
    for task in _named_or_all(call):
        total.update(dict(task.counts))
    return JSONResponse(total)


async def _health(call: Call) -> Response:
    return JSONResponse({"status": "ok", "waiting": sum(map(waiting_rows, _named_or_all(call)))})


async def _ready(call: Call) -> Response:
    tasks = {task.name: _served_by(task) for task in _named_or_all(call)}
    state = next(iter(tasks.values())) if len(tasks) == 1 else {"tasks": tasks}
    if call.gateway.is_draining:
        return JSONResponse({"status": "draining"} | state, 503)
    return JSONResponse({"status": "ready"} | state)


async def _metrics(call: Call) -> Response:
    encode, kind = choose_encoder(call.request.headers.get("accept", ""))
    return Response(encode(call.gateway.metrics.registry), media_type=kind)


def _served_by(task: Service) -> dict[str, Any]:
    return {"iteration": task.served_iteration, "shadow": task.options.shadow}


def _named_or_all(call: Call) -> list[Service]:
    named = call.request.state.task
    return [named] if named else list(call.gateway.tasks.values())


#: The routes that no upstream shares, each with its method.
OWN_ROUTES: dict[str, tuple[str, Route]] = {
    "/health": ("GET", _health),
    "/ready": ("GET", _ready),
    "/metrics": ("GET", _metrics),
    "/v1/counts": ("GET", _counts),
    "/v1/correct": ("POST", _correct),
    "/v1/verdicts": ("POST", _verdicts),
}
