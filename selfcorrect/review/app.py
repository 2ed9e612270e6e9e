"""The review page's routes. All lie under a secret path, which only the terminal is told."""

import logging
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from jinja2 import Environment, FileSystemLoader
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from sc_core.base.errors import SelfcorrectError
from sc_core.correctors.editing.explaining import explain
from selfcorrect.review.session import Session

#: The list of a day's changes is cut here. All of them still come up for a label.
MOST_LISTED = 200
log = logging.getLogger("selfcorrect")


class Action(BaseModel):
    action: Literal["right", "wrong", "rewrite", "undo"]
    #: What the page was showing: the item, and how many labels there were.
    key: str
    labels: int
    rewrite: str = ""


def review_app(session: Session, secret: str) -> Starlette:
    """The handlers do not yield while they work, so one label is stored at a time."""
    pages = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)

    def render() -> Response:
        nonce = secrets.token_urlsafe()
        html = pages.get_template("review.html").render(
            name=session.folder.name,
            view=session.view(),
            changes=session.changes,
            most_listed=MOST_LISTED,
            explain=explain,
            nonce=nonce,
        )
        sources = f"script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'"
        headers = {
            "Content-Security-Policy": f"default-src 'none'; {sources}; frame-ancestors 'none'",
            "Cache-Control": "no-store",
        }
        return HTMLResponse(html, headers=headers)

    def carry_out(body: bytes) -> Response:
        asked = Action.model_validate_json(body)
        if asked.action == "undo":
            session.undo(asked.labels)
        elif asked.action == "rewrite":
            session.label(asked.key, right=False, rewrite=asked.rewrite)
        else:
            session.label(asked.key, right=asked.action == "right")
        return Response(status_code=204)

    async def page(request: Request) -> Response:
        return _or_error(render)

    async def act(request: Request) -> Response:
        return _or_error(carry_out, await request.body())

    path = f"/{secret}/"
    return Starlette(routes=[Route(path, page), Route(path, act, methods=["POST"])])


def _or_error(handler: Callable[..., Response], *arguments: Any) -> Response:
    try:
        return handler(*arguments)
    except ValidationError:
        return PlainTextResponse("That is not a request that the review page sends.", 400)
    except SelfcorrectError as error:
        return PlainTextResponse(str(error), 409)
    except OSError as error:
        said = f"{error}. Check the run's folder and the free disk space, then press the key again."
        log.warning("%s", said)
        return PlainTextResponse(said, 503)
