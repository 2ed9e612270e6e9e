"""Forwarding a request for a model, and choosing whether its answer waits for the check."""

import time
from contextlib import AsyncExitStack

from starlette.background import BackgroundTask
from starlette.responses import Response

from selfcorrect.gateway.checking import Checking
from selfcorrect.gateway.exchange import Exchange
from selfcorrect.gateway.service import OUTCOME_HEADER, REASON_HEADER
from selfcorrect.gateway.streaming import Hold, Stream, fit_to_show


async def forward(exchange: Exchange) -> Response:
    began, upstream = time.monotonic(), exchange.upstream
    async with AsyncExitStack() as stack:
        reply = await stack.enter_async_context(exchange.post())
        headers = upstream.shown(reply.headers.items())
        is_streamed = exchange.protocol.request.get("stream")
        if reply.ok and (is_streamed or reply.content_type == "text/event-stream"):
            hold, outcome = await _what_to_hold(exchange)
            stream = Stream(exchange, reply, stack.pop_all(), hold)
            return await stream.respond(headers | outcome, began)
        content = await reply.read()
    if not reply.ok:
        return Response(upstream.hide_in(content), reply.status, headers)

    answer = await exchange.read(content)
    is_shadow = exchange.service.options.shadow
    checking = Checking(exchange, answer, is_delivered=not is_shadow)
    if answer.may_be_error:
        content = fit_to_show(exchange, content)
    if is_shadow:
        later = BackgroundTask(checking.run)
        return Response(content, reply.status, headers | {OUTCOME_HEADER: "shadow"}, None, later)
    checked = await checking.run()
    content = content if answer.may_be_error else checked.content
    return Response(content, reply.status, headers | checked.headers)


async def _what_to_hold(exchange: Exchange) -> tuple[Hold, dict[str, str]]:
    """Of a stream. If it is nothing, the headers say why."""
    options = exchange.service.options
    if exchange.unchecked:
        return "nothing", {OUTCOME_HEADER: "unchecked", REASON_HEADER: exchange.unchecked}
    if options.shadow or options.stream == "live":
        return "nothing", {OUTCOME_HEADER: "shadow" if options.shadow else "live"}
    try:
        reason = await _why_prose_is_unchecked(exchange)
        has_tools = bool(exchange.protocol.tools())
    except Exception:  # The check meets the same fault, and reports it.
        return "reply", {}
    if reason is None:
        return "reply", {}
    if has_tools:
        has_one_choice = exchange.protocol.request.get("n") in (None, 1)
        return "calls" if has_one_choice else "reply", {}
    return "nothing", {OUTCOME_HEADER: "unchecked", REASON_HEADER: reason}


async def _why_prose_is_unchecked(exchange: Exchange) -> str | None:
    engine, service = exchange.engine, exchange.service
    if not exchange.reader.demands_nothing_of_prose:
        return None
    if not engine.has_checker:
        return "nothing_to_check"
    if engine.has_corrector:  # It edits prose even with no checker to steer it.
        return None
    async with service.text_limits.limit(service.options.deadline):
        _, lack = await service.in_thread(exchange.row, "A draft.", {}, True)
    return "no_columns" if lack else None
