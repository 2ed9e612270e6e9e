"""The chunks of a chat."""

from itertools import takewhile
from typing import Any

from sc_core.base.grouping import grouped
from sc_core.exact.documents import write_json
from selfcorrect.gateway.protocols.replies import Json, is_object
from selfcorrect.gateway.protocols.streams.base import BrokenOff, StreamForm
from selfcorrect.gateway.protocols.streams.events import Event

#: What describes a text, and so is wrong for any other: on a choice, and on the whole answer.
ABOUT_CHOICE = ("logprobs", "content_filter_results", "token_ids")
ABOUT_ANSWER = ("citations", "search_results")
WORDS = ("content", "annotations")
CALLS = ("tool_calls", "function_call")
#: What every chunk repeats.
ENVELOPE = ("id", "object", "created", "model", "system_fingerprint")


class ChatStream(StreamForm):
    def is_settled(self, data: Json) -> bool:
        return self.words(data) == "" and not any(map(data.get, ABOUT_ANSWER))

    def words(self, data: Json) -> str | None:
        if data.get("moderation") or (data.get("usage") and not data.get("choices")):
            return None
        text = ""
        for choice in data.get("choices") or ():
            delta = choice.get("delta") or {}
            if choice.get("finish_reason") or any(map(delta.get, CALLS)):
                return None
            if delta.get("annotations") or not isinstance(delta.get("content") or "", str):
                return None
            text += delta.get("content") or ""
        return text

    def assemble(self, events: list[Event]) -> Json:
        chunks = self.totals(events)
        choices = [_joined(index, pieces) for index, pieces in _pieces(chunks).items()]
        # Some servers give no finish reason, and some no `[DONE]`.
        has_ended = choices and all(choice["finish_reason"] for choice in choices)
        if not (has_ended or any(event.is_done for event in events)):
            raise BrokenOff
        fields = {key: cell for chunk in chunks for key, cell in chunk.items() if cell}
        return fields | {"choices": choices}

    def rewritten(self, held: list[Event], before: Json, after: Json) -> list[Event]:
        for old, new in zip(before["choices"], after["choices"], strict=True):
            if new is old:
                continue
            if new["index"] not in _pieces(self.totals(held)):
                envelope = {key: before[key] for key in ENVELOPE if key in before}
                held.insert(0, Event(envelope | {"choices": [{"index": new["index"]}]}))
            _rewrite(_pieces(self.totals(held))[new["index"]], old, new)
        chunks = self.totals(held)
        for key in (*ABOUT_ANSWER, "moderation"):
            if after.get(key) is not before.get(key):
                for chunk in [each for each in chunks if each.get(key)] or chunks[-1:]:
                    chunk[key] = after[key]
        return held

    def totals(self, events: list[Event]) -> list[Json]:
        return [each.data for each in takewhile(lambda e: not e.is_done, events) if each.data]


def _pieces(chunks: list[Json]) -> dict[int, list[Json]]:
    """For each choice, by its index, its piece of each chunk."""
    pieces = (choice for chunk in chunks for choice in chunk.get("choices") or ())
    return dict(sorted(grouped((each.get("index") or 0, each) for each in pieces).items()))


def _joined(index: int, pieces: list[Json]) -> Json:
    deltas = [piece.get("delta") or {} for piece in pieces]
    by_key = grouped((key, cell) for delta in deltas for key, cell in delta.items() if cell)
    message = {key: _added_up(cells) for key, cells in by_key.items() if key not in CALLS}
    if "tool_calls" in by_key:
        message["tool_calls"] = _calls([call for each in by_key["tool_calls"] for call in each])
    if "function_call" in by_key:
        (call,) = _calls([{"function": each} for each in by_key["function_call"]])
        message["function_call"] = call["function"]
    fields = {key: cell for piece in pieces for key, cell in piece.items() if cell}
    fields.pop("delta", None)
    return {"finish_reason": None} | fields | {"index": index, "message": message}


def _added_up(cells: list[Any]) -> Any:
    if all(isinstance(cell, str) for cell in cells):
        return "".join(cells)
    if all(isinstance(cell, dict) for cell in cells):
        return {key: item for cell in cells for key, item in cell.items()}
    # Mistral's content is a list of parts while it reasons, and text afterwards.
    lists = ([{"type": "text", "text": c}] if isinstance(c, str) else c for c in cells)
    return [part for each in lists if isinstance(each, list) for part in each]


def _calls(pieces: list[Json]) -> list[Json]:
    """Gemini and Ollama give every call the index 0, or none, so the ids count too."""
    calls: list[Json] = []
    latest: dict[int | None, Json] = {}
    for piece in pieces:
        index, call_id = piece.get("index"), piece.get("id")
        alike = [each for each in calls if (each.get("id"), each.get("index")) == (call_id, index)]
        call = alike[-1] if call_id and alike and not _names_another(piece, alike[-1]) else None
        if call is None:
            call = latest.get(index)
            if call is None or _begins_another(piece, call):
                calls.append(call := {"index": index})
        latest[index] = latest[None] = call
        _add_piece(call, piece)
    return calls


def _names_another(piece: Json, call: Json) -> bool:
    """Some servers give every call the same id too."""
    new, old = piece.get("function") or {}, call.get("function") or {}
    is_whole = new.get("name") and is_object(_as_text(old.get("arguments")))
    return bool(is_whole) and new["name"] != old.get("name")


def _begins_another(piece: Json, call: Json) -> bool:
    new, old = piece.get("function") or {}, call.get("function") or {}
    if not (new.get("name") and old.get("name")):
        return False
    if piece.get("id") and call.get("id"):
        return True
    return bool(new.get("arguments")) and is_object(_as_text(old.get("arguments")))


def _add_piece(call: Json, piece: Json) -> None:
    for key, cell in piece.items():
        if key not in ("function", "custom"):
            call[key] = call.get(key) or cell
            continue
        inner = call.setdefault(key, {})
        for name, more in (cell or {}).items():
            held = inner.get(name)
            if held in (None, ""):
                inner[name] = more
            # Some servers repeat the name in every piece.
            elif more and not (name == "name" and more == held):
                inner[name] = _as_text(held) + _as_text(more)


def _as_text(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else write_json(arguments)


def _rewrite(pieces: list[Json], old: Json, new: Json) -> None:
    """The first piece that had any of the draft gets all that is new, and later ones none."""
    message, fields = new["message"], [*WORDS, *CALLS]
    changed = [key for key in fields if message.get(key) is not old["message"].get(key)]
    emptied = []
    for piece in pieces:
        delta = piece["delta"] = piece.get("delta") or {}
        if any(map(delta.get, changed)):
            emptied.append(piece)
        for key in filter(delta.get, changed):
            if key == "content":
                delta[key] = ""
            else:
                del delta[key]
        if piece.get("message"):  # Perplexity repeats the whole text so far.
            piece["message"] = message
        piece.update({key: None for key in ABOUT_CHOICE if piece.get(key)})
    first = (emptied or pieces)[0]
    first["delta"] |= {key: message[key] for key in changed if message.get(key)}
    if "tool_calls" in changed and message.get("tool_calls"):
        calls = enumerate(message["tool_calls"])
        first["delta"]["tool_calls"] = [call | {"index": index} for index, call in calls]
    first |= {key: new[key] for key in ABOUT_CHOICE if new.get(key)}
    if new["finish_reason"] != old["finish_reason"]:
        for piece in [each for each in pieces if each.get("finish_reason")] or pieces[-1:]:
            piece["finish_reason"] = new["finish_reason"]
