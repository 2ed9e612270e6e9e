"""Chat answers that we write ourselves: the generator is local, or the chat brought its draft."""

import json
import time
from collections.abc import Iterator
from typing import Any

from sc_core.base.errors import SelfcorrectError
from selfcorrect.server.correcting.texts import Text
from selfcorrect.server.rows import OURS

UNSUPPORTED = ("tools", "functions", "logprobs", "audio")


def check_request(body: dict[str, Any]) -> None:
    several = [] if body.get("n") in (None, 1) else ["n"]
    if asked := [name for name in UNSUPPORTED if body.get(name)] + several:
        raise SelfcorrectError(
            f"`{asked[0]}` is not supported unless a server writes the draft (generator.base_url)."
        )


def brings_draft(body: dict[str, Any]) -> bool:
    messages = body.get("messages")
    last = messages[-1] if isinstance(messages, list) and len(messages) > 1 else None
    return "draft" in body or (isinstance(last, dict) and last.get("role") == "assistant")


def response(text: Text, model: str, cut_off: bool) -> dict[str, Any]:
    message = {"role": "assistant", "content": text.correction.text}
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(text, cut_off)}
    return _envelope("chat.completion", text, model) | {"choices": [choice]}


def events(text: Text, model: str, cut_off: bool) -> Iterator[str]:
    """The text is not known until the last round, so a stream carries it in one piece."""
    envelope = _envelope("chat.completion.chunk", text, model)
    whole = {"role": "assistant", "content": text.correction.text}
    for delta, reason in [(whole, None), ({}, _finish_reason(text, cut_off))]:
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        yield f"data: {json.dumps(envelope | {'choices': [choice]})}\n\n"
    yield "data: [DONE]\n\n"


def _finish_reason(text: Text, draft_cut_off: bool) -> str:
    is_draft = text.correction.text == text.draft
    return "length" if text.is_cut_off(draft_cut_off and is_draft) else "stop"


def _envelope(kind: str, text: Text, model: str) -> dict[str, Any]:
    return {
        "id": f"chatcmpl-{text.id}",
        "object": kind,
        "created": int(time.time()),
        "model": model,
        OURS: text.as_note(),
    }
