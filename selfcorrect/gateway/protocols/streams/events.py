"""Server-sent events, read so that an event which is left alone keeps its bytes."""

import re
from dataclasses import dataclass
from typing import Any

from sc_core.exact.documents import UNREADABLE
from selfcorrect.gateway.protocols.documents import decoded, encoded

_END = re.compile(rb"\n\r?\n|\r\r")
_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:data|event|id|retry)?:")
_DONE = re.compile(rb"^data: ?\[DONE\]", re.MULTILINE)
_NAMED_ERROR = re.compile(rb"^event: ?error", re.MULTILINE)


@dataclass(eq=False)
class Event:
    #: Empty for a comment, and for `[DONE]`.
    data: dict[str, Any]
    #: Empty for an event of our own.
    raw: bytes = b""

    @property
    def is_done(self) -> bool:
        return not self.data and bool(_DONE.search(self.raw))

    @property
    def may_be_error(self) -> bool:
        """Also one that only its name calls so, or that is no JSON."""
        return is_error(self.data) or not self.data or bool(_NAMED_ERROR.search(self.raw))

    def encode(self) -> bytes:
        if (before := _data(self.raw)) == self.data:
            return self.raw
        others = [line for line in self.raw.splitlines() if line and not line.startswith(b"data:")]
        if before.get("type") != self.data.get("type"):
            others = [f"event: {self.data['type']}".encode()]
        return b"\n".join([*others, b"data: " + encoded(self.data), b"\n"])


def is_stream(start: bytes | bytearray) -> bool:
    return bool(_START.match(start))


def is_error(data: dict[str, Any]) -> bool:
    kinds = data.get("type"), data.get("object")  # SGLang and older vLLM use the second.
    return bool(data.get("error")) or "error" in kinds or "response.failed" in kinds


def read_events(stream: bytes) -> list[Event]:
    events, rest = whole_events(stream)
    return [*events, Event(_data(rest), rest)] if rest else events


def whole_events(stream: bytes) -> tuple[list[Event], bytes]:
    """The events that have ended, and the start of the next."""
    events, start = [], 0
    for end in _END.finditer(stream):
        raw = stream[start : end.end()]
        events.append(Event(_data(raw), raw))
        start = end.end()
    return events, stream[start:]


def _data(raw: bytes) -> dict[str, Any]:
    lines = [line[5:] for line in raw.splitlines() if line.startswith(b"data:")]
    try:
        found = decoded(b"\n".join(lines).decode())
    except UNREADABLE:
        return {}
    return found if isinstance(found, dict) else {}
