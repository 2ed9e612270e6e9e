"""The events of a response."""

from collections.abc import Iterator
from functools import partial

from selfcorrect.gateway.protocols.replies import Json
from selfcorrect.gateway.protocols.streams.base import BrokenOff, StreamForm, spliced
from selfcorrect.gateway.protocols.streams.events import Event

ENDINGS = ("response.completed", "response.incomplete")
ADDED, DONE = "response.output_item.added", "response.output_item.done"
TEXT, ARGUMENTS = "response.output_text.", "response.function_call_arguments."
PART = "response.content_part."
DELTAS = (f"{TEXT}delta", f"{ARGUMENTS}delta")
#: The fields of the last event's response that a repair may change, beside the output.
SUMMARY = ("status", "incomplete_details", "moderation", "output_text")


class ResponsesStream(StreamForm):
    def is_settled(self, data: Json) -> bool:
        kind = data.get("type") or ""
        is_call = kind.startswith(ARGUMENTS) or _item_type(data) == "function_call"
        return not is_call and kind not in ENDINGS and self.words(data) is None

    def words(self, data: Json) -> str | None:
        kind = data.get("type") or ""
        if kind == f"{TEXT}delta":
            return str(data["delta"])
        is_part = (data.get("part") or {}).get("type") == "output_text"
        return "" if kind.startswith(TEXT) or is_part or _item_type(data) == "message" else None

    def assemble(self, events: list[Event]) -> Json:
        if not (endings := self.totals(events)):
            raise BrokenOff
        output = endings[0].get("output") or []
        done = [event.data for event in events if event.data.get("type") == DONE]
        # Some servers do not repeat the items in the last event.
        if len(done) > len(output):
            output = [data["item"] for data in sorted(done, key=_stated_place)]
        if any(_place(e.data, output) is None for e in events if e.data.get("type") in DELTAS):
            raise ValueError("The stream has text of an item that it never finished.")
        return endings[0] | {"output": output}

    def rewritten(self, held: list[Event], before: Json, after: Json) -> list[Event]:
        old, new = before["output"], after["output"]
        numbers = [e.data["sequence_number"] for e in held if "sequence_number" in e.data]
        end = next(n for n, event in enumerate(held) if event.data.get("type") in ENDINGS)
        locate, events_of = partial(_place, output=old), partial(_item_events, old)
        events = spliced(held[:end], old, new, locate, events_of, "output_index")

        ending = held[end].data
        response = ending["response"]
        response |= {key: after[key] for key in SUMMARY if key in after}
        response["output"] = new
        if after.get("status") != before.get("status"):
            ending["type"] = f"response.{after['status']}"
        events += held[end:]
        if numbers:
            for number, event in enumerate((e for e in events if e.data), numbers[0]):
                event.data["sequence_number"] = number
        return events

    def totals(self, events: list[Event]) -> list[Json]:
        return [event.data["response"] for event in events if event.data.get("type") in ENDINGS]

    def error(self, message: str, status: int) -> Event:
        # The API's own event has no `error`, but only that makes the official client raise.
        own = {"type": "error", "code": str(status), "message": message, "param": None}
        return Event(own | super().error(message, status).data)


def _item_type(data: Json) -> str | None:
    return (data.get("item") or {}).get("type")


def _stated_place(data: Json) -> int:
    return data.get("output_index") or 0


def _place(data: Json, output: list[Json]) -> int | None:
    """Of the item that an event is about. llama.cpp's events name it, and give no index."""
    item = data.get("item") or {}
    names = {data.get("item_id"), item.get("id"), item.get("call_id")} - {None}
    named = [n for n, each in enumerate(output) if names & {each.get("id"), each.get("call_id")}]
    if len(named) == 1:
        return named[0]
    stated: int | None = data.get("output_index")
    return stated if stated in range(len(output)) else None


def _item_events(
    old: list[Json], item: Json, by_place: dict[int | None, list[Event]]
) -> list[Event]:
    """The draft's own events, as far as they can be made to say this item."""
    alike = (n for n, each in enumerate(old) if each.get("id") == item.get("id"))
    place = next(alike, None) if item.get("id") else None
    if place is not None and _is_plain(old[place]) and _is_plain(item):
        events = by_place.get(place, [])
        if any(event.data.get("type") in DELTAS for event in events):
            _put(events, item)
            return events
    return list(map(Event, _new_events(item)))


def _is_plain(item: Json) -> bool:
    """Whether it is one text, with no events but those of its pieces."""
    if item["type"] != "message":
        return isinstance(item["arguments"], str)
    return len(item["content"]) == 1 and not item["content"][0].get("annotations")


def _put(events: list[Event], item: Json) -> None:
    """The first delta gets the whole text, and later ones none."""
    is_message = item["type"] == "message"
    part = item["content"][0] if is_message else {}
    key = "text" if is_message else "arguments"
    text = (part or item)[key]
    unsent = {"delta": text, "logprobs": part.get("logprobs") or []}
    for data in (event.data for event in events):
        kind, fields = data["type"], {}
        if kind in DELTAS:
            fields, unsent = unsent, {"delta": "", "logprobs": []}
        elif kind.startswith((TEXT, ARGUMENTS)):
            fields = {key: text, "name": item.get("name"), "logprobs": part.get("logprobs") or []}
        elif kind == f"{PART}done":
            fields = {"part": part}
        elif kind == f"{PART}added":
            fields = {"part": _blank_part(part)}
        elif kind in (ADDED, DONE):
            fields = {"item": item if kind == DONE else _blank(item)}
        data |= {name: cell for name, cell in fields.items() if name in data}


def _new_events(item: Json) -> Iterator[Json]:
    at = {"item_id": item.get("id")}
    yield {"type": ADDED, "item": _blank(item)}
    if isinstance(arguments := item.get("arguments"), str):
        yield {"type": f"{ARGUMENTS}delta", "delta": arguments} | at
        yield {"type": f"{ARGUMENTS}done", "name": item["name"], "arguments": arguments} | at
    for index, part in enumerate(item.get("content") or ()):
        here = at | {"content_index": index}
        logprobs = {"logprobs": part.get("logprobs") or []}
        yield {"type": f"{PART}added", "part": _blank_part(part)} | here
        yield {"type": f"{TEXT}delta", "delta": part["text"]} | here | logprobs
        for number, annotation in enumerate(part.get("annotations") or ()):
            added = {"annotation_index": number, "annotation": annotation}
            yield {"type": f"{TEXT}annotation.added"} | added | here
        yield {"type": f"{TEXT}done", "text": part["text"]} | here | logprobs
        yield {"type": f"{PART}done", "part": part} | here
    yield {"type": DONE, "item": item}


def _blank(item: Json) -> Json:
    empty: Json = {"content": []} if item["type"] == "message" else {"arguments": ""}
    return item | empty | {"status": "in_progress"}


def _blank_part(part: Json) -> Json:
    return part | {"text": "", "annotations": [], "logprobs": []}
