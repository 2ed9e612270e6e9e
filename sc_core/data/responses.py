"""The draft in a logged response. What wraps a reply is never its draft."""

import re
from collections.abc import Callable
from typing import Any

from sc_core.data.cells import cell_at, parsed
from sc_core.data.chats import Turn, reply_in
from sc_core.data.streams import assemble, events_in, is_reply_stream
from sc_core.data.unusable import Reason, Unusable, check_text_is_whole

#: Where a failed response says why.
CAUSES = (
    "error.error.message",
    "error.message",
    "body.error.message",
    "body.choices.0.message.refusal",
    "choices.0.message.refusal",
    "promptFeedback.blockReason",
)
#: Where a response is expected, one of these marks it. A model's own JSON may have them too.
LIKELY_FIELDS = ("status_code", "candidates", "usageMetadata", "usage")
#: Only a provider's response has one of these, or names itself as one of those objects.
ENVELOPE_FIELDS = ("choices.0.message.role", "choices.0.delta", "candidates.0.content.parts")
ENVELOPE_OBJECTS = ("chat.completion", "chat.completion.chunk", "text_completion", "response")
#: Items of the Responses API that wait for the client, unless the response has their output too.
CLIENT_CALLS = (
    *("custom_tool_call", "shell_call", "local_shell_call", "apply_patch_call", "computer_call"),
    *("tool_search_call", "mcp_approval_request"),
)
#: How OpenAI, its Responses API, Mistral, Anthropic and Gemini say that the tokens ran out.
OUT_OF_TOKENS = (
    *("length", "max_output_tokens", "model_length"),
    *("max_tokens", "model_context_window_exceeded"),
)
#: Where a response, an event of its stream or a trace says why the model stopped.
FINISH_REASONS = (
    *("choices.0.finish_reason", "incomplete_details.reason", "response.incomplete_details.reason"),
    *("stop_reason", "delta.stop_reason", "message.stop_reason"),
    *("candidates.0.finishReason", "stopReason", "done_reason"),
    *("finish_reason", "response_metadata.finish_reason"),
    "generations.0.0.generation_info.finish_reason",
)
_BEGINS_AS_ENVELOPE = re.compile(
    r'\s*\[?\{.{0,300}?(?:"object": ?"(?:chat\.completion|response")|"role": ?"assistant"'
    r'|"id": ?"(?:chatcmpl-|resp_)'
    r'|"(?:choices|candidates)": ?\[\s*\{\s*"(?:index|message|finish_reason|content)")',
    re.DOTALL,
)


def draft_in(response: Any, wording: Callable[[Turn], str] = Turn.as_draft) -> Any:
    """The reply, or the cell as it is if nothing wraps it. Raises Unusable if it holds none."""
    found = parsed(response)
    if isinstance(found, dict) and _is_reply(found.get("body")):
        return draft_in(found["body"], wording)
    if (events := events_in(found)) is not None:
        found = assemble(events)
    if isinstance(found, str) and _BEGINS_AS_ENVELOPE.match(found):
        raise Unusable(Reason.CUT, "its response is not valid JSON. Export it whole")
    if isinstance(found, dict) and (cause := cause_in(found)):
        raise Unusable(Reason.NO_REPLY, cause)
    if (reply := reply_in(_without_tool_work(found), wording)) is not None:
        if not reply:
            raise Unusable(Reason.NO_REPLY, "its reply is empty")
        return reply
    if isinstance(found, dict):
        check_text_is_whole(found.get("text"), "reply")  # LiteLLM's form of a hidden response.
        if found.get("type") in ("errored", "canceled", "expired"):
            raise Unusable(Reason.NO_REPLY, found["type"])
        if _is_envelope(found) or found.keys() & LIKELY_FIELDS:
            raise Unusable(Reason.NO_REPLY, "it holds no reply")
    return response


def is_response(cell: Any) -> bool:
    """Whether it is surely a provider's response, whole or streamed, and no text of a person's."""
    found = parsed(cell)
    if isinstance(found, dict):
        return _is_envelope(found)
    return is_reply_stream(events_in(found) or [])


def ran_out_of_tokens(response: Any) -> bool:
    found = parsed(response)
    if isinstance(found, dict) and "body" in found:
        found = parsed(found["body"])
    parts = events_in(found) or (found if isinstance(found, list) else [found])
    reasons = (cell_at(part, place) for part in parts for place in FINISH_REASONS)
    return any(isinstance(reason, str) and reason.lower() in OUT_OF_TOKENS for reason in reasons)


def cause_in(response: dict[str, Any]) -> str | None:
    causes = (cell_at(response, place) for place in CAUSES)
    return next((cause for cause in causes if cause and isinstance(cause, str)), None)


def _is_reply(body: Any) -> bool:
    return body is not None and (is_response(body) or reply_in(parsed(body)) is not None)


def _is_envelope(found: dict[str, Any]) -> bool:
    if found.get("object") in ENVELOPE_OBJECTS:
        return True
    is_anthropics = found.get("type") == "message" and "stop_reason" in found
    return is_anthropics or any(cell_at(found, name) is not None for name in ENVELOPE_FIELDS)


def _without_tool_work(found: Any) -> Any:
    """A response of the Responses API, less the searches and such that the provider itself ran."""
    items = found.get("output") if isinstance(found, dict) else found
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        return found
    outputs = [item for item in items if str(item.get("type")).endswith("_output")]
    answered = [item.get("call_id") for item in outputs]
    for item in items:
        if item.get("type") in CLIENT_CALLS and item.get("call_id") not in answered:
            raise Unusable(Reason.CLIENT_CALL, f"its reply is a {item['type']}")
    if not any(item.get("type") == "message" and "role" in item for item in items):
        return found
    return [item for item in items if item.get("type") in ("message", "function_call")]
