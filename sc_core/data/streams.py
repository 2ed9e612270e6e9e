"""A streamed reply as a proxy logs it, put together as the response that it stands for."""

import ast
import json
import re
from collections.abc import Callable
from typing import Any

from sc_core.data.cells import ABSENT, parsed, reach
from sc_core.data.unusable import Reason, Unusable

Event = dict[str, Any]
#: Stands for the `[DONE]` that ends a stream of chat completions.
DONE: Event = {"type": "[DONE]"}
#: Stands for data that is no JSON object, as where the log has cut a line short.
UNREADABLE: Event = {"type": "unreadable"}
_BEGINS_WITH_FIELD = re.compile(r"[\s\ufeff]*(?:data|event|id|retry)?:")
_DATA = re.compile(r"^[\ufeff ]*data:[^\S\n]*(.*)", re.MULTILINE)
_PRINTED_BYTES = re.compile(r"""b['"](?:data|event):""")


def events_in(cell: Any) -> list[Event] | None:
    """The events of server-sent text, or of chunks in a list or one a line. None for all else."""
    if isinstance(cell, str) and _PRINTED_BYTES.match(cell):
        # A logger in Python has written `str(body)`.
        try:
            cell = ast.literal_eval(cell).decode()
        except (SyntaxError, ValueError, AttributeError):
            return [UNREADABLE]
    found = parsed(cell)
    if isinstance(found, list) and all(isinstance(piece, str) for piece in found):
        found = "\n".join(found)
    if isinstance(found, str) and _BEGINS_WITH_FIELD.match(found):
        lines = _DATA.findall(found.replace("\r", "\n"))
        # A reply of the model's own may begin with "data:" too.
        if any(line.startswith(("{", "[DONE]")) for line in lines):
            return [_event(line) for line in lines if line.strip()]
        return None
    if isinstance(found, str) and found.startswith("{"):
        found = [_event(line) for line in found.split("\n") if line.strip()]
    is_events = isinstance(found, list) and all(isinstance(each, dict) for each in found)
    return found if is_events and is_reply_stream(found) else None


def is_reply_stream(events: list[Event]) -> bool:
    return any(map(_assembler, events))


def assemble(events: list[Event]) -> Event:
    """Raises Unusable unless the stream is whole, and in a protocol that we know."""
    for event in events:
        if event.get("error") or event.get("type") == "error":
            raise Unusable(Reason.NO_REPLY, f"its stream ends in {event.get('error') or event}")
    assembler = next(filter(None, map(_assembler, events)), None)
    if assembler is None:
        raise Unusable(Reason.STREAM, "its events are of no known protocol")
    try:
        response = None if UNREADABLE in events else assembler(events)
    except (AttributeError, KeyError, TypeError):
        raise Unusable(Reason.STREAM, "its events break their protocol") from None
    if response is None:
        raise Unusable(Reason.STREAM, "it breaks off before its end")
    return response


def _event(data: str) -> Event:
    if data.strip() == "[DONE]":
        return DONE
    try:
        event = json.loads(data)
    except (ValueError, RecursionError):
        return UNREADABLE
    return event if isinstance(event, dict) else UNREADABLE


def _assembler(event: Event) -> Callable[[list[Event]], Event | None] | None:
    """By an event that only its protocol has. Each gives None for a stream that has no end."""
    kind = str(event.get("type"))
    if kind.startswith("response."):
        return _responses
    if kind in ("message_start", "content_block_start", "content_block_delta"):
        return _anthropic
    if _has(event, "choices.0.delta", "choices.0.finish_reason"):
        return _chat
    if _has(event, "candidates.0.content.parts", "candidates.0.finishReason"):
        return _gemini
    return _ollama if {"model", "done"} <= event.keys() else None


def _has(event: Event, *names: str) -> bool:
    return any(reach(event, name) is not ABSENT for name in names)


def _first_alternative(events: list[Event], key: str) -> list[Event]:
    """The pieces of the first choice, as that is what a whole response's draft is."""
    return [each for event in events for each in event.get(key) or [] if not each.get("index")]


def _chat(events: list[Event]) -> Event | None:
    choices = _first_alternative(events, "choices")
    if DONE not in events and not any(choice.get("finish_reason") for choice in choices):
        return None
    # The older completions route has `text` in place of a delta.
    deltas = [choice.get("delta") or {"content": choice.get("text")} for choice in choices]
    message = {
        "role": "assistant",
        "content": "".join(delta.get("content") or "" for delta in deltas),
        "refusal": "".join(delta.get("refusal") or "" for delta in deltas),
        "tool_calls": _chat_calls(deltas),
    }
    return {"choices": [{"message": message}]}


def _chat_calls(deltas: list[Event]) -> list[Event]:
    calls: list[Event] = []
    latest: dict[Any, Event] = {}  # By index.
    for delta in deltas:
        older_form = [{"function": delta["function_call"]}] if delta.get("function_call") else []
        for piece in delta.get("tool_calls") or older_form:
            call = latest.get(piece.get("index"))
            # Some servers give every call the index 0, and only its id tells it from the last.
            if call is None or (piece.get("id") and piece["id"] != call["id"]):
                call = {"id": piece.get("id"), "name": "", "arguments": ""}
                latest[piece.get("index")] = call
                calls.append(call)
            inner = piece.get("function") or piece.get("custom") or {}
            call["name"] = call["name"] or inner.get("name") or ""
            arguments = inner.get("arguments") or inner.get("input") or ""
            if not isinstance(arguments, str):
                arguments = json.dumps(arguments, ensure_ascii=False)
            call["arguments"] += arguments
    return calls


def _responses(events: list[Event]) -> Event | None:
    ends = ("response.completed", "response.incomplete", "response.failed")
    last = next((event for event in events if event.get("type") in ends), None)
    if last is None:
        return None
    # Some servers leave the output out of their last event.
    items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    response: Event = last["response"]
    return response | {"object": "response", "output": response.get("output") or items}


def _anthropic(events: list[Event]) -> Event | None:
    if not any(event.get("type") == "message_stop" for event in events):
        return None
    blocks: dict[int, Event] = {}
    arguments: dict[int, str] = {}
    for event in events:
        if event.get("type") == "content_block_start":
            blocks[event["index"]] = dict(event["content_block"])
        elif event.get("type") == "content_block_delta":
            index, delta = event["index"], event["delta"]
            if "text" in delta:
                block = blocks.setdefault(index, {"type": "text"})
                block["text"] = block.get("text", "") + delta["text"]
            elif delta.get("partial_json"):
                arguments[index] = arguments.get(index, "") + delta["partial_json"]
    for index, text in arguments.items():
        blocks[index]["input"] = text
    return {"role": "assistant", "content": list(blocks.values())}


def _gemini(events: list[Event]) -> Event | None:
    candidates = _first_alternative(events, "candidates")
    if not any(candidate.get("finishReason") for candidate in candidates):
        return None
    parts = [part for each in candidates for part in each.get("content", {}).get("parts", [])]
    return {"role": "model", "parts": parts}


def _ollama(events: list[Event]) -> Event | None:
    if not events[-1].get("done"):
        return None
    messages = [event.get("message") or {"content": event.get("response")} for event in events]
    return {
        "role": "assistant",
        "content": "".join(message.get("content") or "" for message in messages),
        "tool_calls": [call for message in messages for call in message.get("tool_calls") or []],
    }
