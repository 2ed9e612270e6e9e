"""Chat answers that we write ourselves: the generator is local, or the chat brought its draft."""

import json
import time
from collections.abc import Iterator
from typing import Any

from sc_core.base.errors import SelfcorrectError
from selfcorrect.gateway.correcting.engine import Engine
from selfcorrect.gateway.correcting.texts import Text
from selfcorrect.gateway.rows import OURS

UNSUPPORTED = ("tools", "functions", "logprobs", "audio")


def check_request(body: dict[str, Any]) -> None:
    several = [] if body.get("n") in (None, 1) else ["n"]
    several += ["continue_final_message"] if is_prefill(body) else []
    if asked := [name for name in UNSUPPORTED if body.get(name)] + several:
        raise SelfcorrectError(
            f"`{asked[0]}` is not supported unless a server writes the draft (generator.base_url)."
        )


def is_ours(engine: Engine, body: dict[str, Any]) -> bool:
    """Whether we answer this chat ourselves."""
    if not engine.forwards or engine.loaded.bundle.drafts_only:
        return True
    return engine.has_checker and ("draft" in body or _ends_with_a_draft(body))


def is_prefill(body: dict[str, Any]) -> bool:
    """Whether it says that its last turn is to be continued: as vLLM, Mistral or Kimi take it."""
    last = _last_turn(body)
    is_marked = body.get("continue_final_message") or last.get("prefix") or last.get("partial")
    goes_on = is_marked or body.get("add_generation_prompt") is False
    return bool(goes_on) and last.get("role") == "assistant"


def _ends_with_a_draft(body: dict[str, Any]) -> bool:
    last = _last_turn(body)
    is_answer = last.get("role") == "assistant" and bool(last.get("content"))
    return is_answer and not is_prefill(body) and not any(map(body.get, UNSUPPORTED))


def _last_turn(body: dict[str, Any]) -> dict[str, Any]:
    messages = body.get("messages")
    last = messages[-1] if isinstance(messages, list) and len(messages) > 1 else None
    return last if isinstance(last, dict) else {}


def response(text: Text, model: str) -> dict[str, Any]:
    message = {"role": "assistant", "content": text.correction.text}
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(text)}
    return _envelope("chat.completion", text, model) | {"choices": [choice]}


def events(text: Text, model: str) -> Iterator[str]:
    """The text is not known until the last round, so a stream carries it in one piece."""
    envelope = _envelope("chat.completion.chunk", text, model)
    whole = {"role": "assistant", "content": text.correction.text}
    for delta, reason in [(whole, None), ({}, _finish_reason(text))]:
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        yield f"data: {json.dumps(envelope | {'choices': [choice]})}\n\n"
    yield "data: [DONE]\n\n"


def _finish_reason(text: Text) -> str:
    return "length" if text.ends_cut_off else "stop"


def _envelope(kind: str, text: Text, model: str) -> dict[str, Any]:
    return {
        "id": f"chatcmpl-{text.id}",
        "object": kind,
        "created": int(time.time()),
        "model": model,
        OURS: text.as_note(),
    }
