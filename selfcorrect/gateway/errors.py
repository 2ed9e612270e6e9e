"""Answering a failure of our own, in the error form of the client's API."""

import json
from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from sc_core.base.errors import SelfcorrectError, TransientError, describe
from selfcorrect.gateway.batcher import TooBusy
from selfcorrect.gateway.rows import reason
from selfcorrect.gateway.service import Service
from selfcorrect.gateway.upstream import UpstreamError

#: The status of a request whose client went away, as nginx counts it.
CLIENT_LEFT = 499
ANTHROPIC_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
}


def refusal_for(error: Exception, task: Service) -> HTTPException:
    """What a client hears of an error in its request's work."""
    hide = task.engine.upstream.hide
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, TooBusy):
        return HTTPException(429, "Too many requests are waiting.", {"Retry-After": "1"})
    if isinstance(error, UpstreamError):
        task.warn("upstream", describe(error.__cause__ or error))
        return HTTPException(error.status, hide(str(error)), error.headers)
    if isinstance(error, TransientError):
        return HTTPException(503, hide(str(error)), {"Retry-After": "1"})
    if isinstance(error, SelfcorrectError):
        return HTTPException(422, hide(reason(error)))
    if isinstance(error, TimeoutError) and not str(error):
        if task.gateway.is_draining:
            return HTTPException(503, "The server is shutting down. Send the request again.")
        return HTTPException(CLIENT_LEFT, "The client left.")
    fault_id = task.warn("A request failed", describe(error))
    return HTTPException(500, f"The request failed; the gateway's log has id {fault_id}.")


def error_response(request: Request, refusal: HTTPException) -> Response:
    status, message = refusal.status_code, refusal.detail
    body: Mapping[str, object]
    if "anthropic-version" in request.headers:
        kind = ANTHROPIC_TYPES.get(
            status, "api_error" if status >= 500 else "invalid_request_error"
        )
        body = {"type": "error", "error": {"type": kind, "message": message}}
    else:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        body = {"error": {"message": message, "type": kind, "code": status}}
    return Response(json.dumps(body), status, refusal.headers, "application/json")
