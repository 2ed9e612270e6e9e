"""The events of an Anthropic message."""

from collections.abc import Iterator

from sc_core.base.grouping import grouped
from sc_core.exact.documents import read_json, write_json
from selfcorrect.gateway.protocols.replies import Json, is_object
from selfcorrect.gateway.protocols.streams.base import BrokenOff, StreamForm, spliced
from selfcorrect.gateway.protocols.streams.events import Event

THINKING = ("thinking", "redacted_thinking")
START, DELTA, STOP = "content_block_start", "content_block_delta", "content_block_stop"
ENDINGS = ("message_delta", "message_stop")


class MessagesStream(StreamForm):
    keep_alive = Event({"type": "ping"}).encode()

    def is_settled(self, data: Json) -> bool:
        is_call = (data.get("content_block") or {}).get("type") == "tool_use"
        return not is_call and data.get("type") not in ENDINGS and self.words(data) is None

    def words(self, data: Json) -> str | None:
        inner = data.get("content_block") or data.get("delta") or {}
        is_words = inner.get("type") in ("text", "text_delta", "citations_delta")
        return inner.get("text", "") if is_words else None

    def assemble(self, events: list[Event]) -> Json:
        by_type = grouped((event.data.get("type"), event.data) for event in events)
        if not by_type.keys() & ENDINGS:
            raise BrokenOff
        message: Json = by_type["message_start"][0]["message"]
        usage = dict(message.get("usage") or {})
        for data in by_type.get("message_delta", ()):
            message = message | data["delta"]
            # They are totals so far, and leave out what has not changed.
            usage |= {key: n for key, n in (data.get("usage") or {}).items() if n is not None}
        deltas = grouped((data["index"], data["delta"]) for data in by_type.get(DELTA, ()))
        starts = by_type.get(START, [])
        # The official client takes a block's index for its place.
        if [data["index"] for data in starts] != list(range(len(starts))):
            raise ValueError("The blocks are not numbered in order.")
        blocks = [_block(data["content_block"], deltas.pop(data["index"], [])) for data in starts]
        if deltas or message.get("content"):
            raise ValueError("The stream has content outside its blocks.")
        return message | {"content": blocks, "usage": usage}

    def rewritten(self, held: list[Event], before: Json, after: Json) -> list[Event]:
        end = next(n for n, event in enumerate(held) if event.data.get("type") in ENDINGS)
        events = spliced(
            held[:end],
            before["content"],
            after["content"],
            lambda data: data.get("index"),
            lambda block, _: list(map(Event, _new_events(block))),
            "index",
        )
        for event in held[end:]:
            if event.data.get("type") == "message_delta":
                stop = (key for key in ("stop_reason", "stop_sequence") if key in after)
                event.data["delta"] |= {key: after[key] for key in stop}
        return events + held[end:]

    def totals(self, events: list[Event]) -> list[Json]:
        kinds = ("message_start", "message_delta")
        return [e.data.get("message", e.data) for e in events if e.data.get("type") in kinds]

    def error(self, message: str, status: int) -> Event:
        kind = "timeout_error" if status == 504 else "api_error"
        return Event({"type": "error", "error": {"type": kind, "message": message}})


def _block(start: Json, deltas: list[Json]) -> Json:
    by_key = grouped((key, cell) for delta in deltas for key, cell in delta.items())
    block = dict(start)
    for key in by_key.keys() & {"text", "thinking"}:
        block[key] = block.get(key, "") + "".join(by_key[key])
    if "signature" in by_key:
        block["signature"] = by_key["signature"][-1]
    if "citation" in by_key:
        block["citations"] = by_key["citation"]
    if arguments := "".join(by_key.get("partial_json", ())):
        block["input"] = read_json(arguments) if is_object(arguments) else arguments
    return block


def _new_events(block: Json) -> Iterator[Json]:
    if block["type"] == "tool_use":
        start: Json = block | {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": write_json(block["input"])}]
    else:
        start = {"type": "text", "text": ""}
        deltas = [{"type": "citations_delta", "citation": c} for c in block.get("citations") or ()]
        deltas.append({"type": "text_delta", "text": block["text"]})
    yield {"type": START, "content_block": start}
    for delta in deltas:
        yield {"type": DELTA, "delta": delta}
    yield {"type": STOP}
