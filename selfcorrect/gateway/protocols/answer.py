"""An upstream's answer, streamed or not. Until it is changed, it is the bytes that came."""

import json
from collections.abc import Sequence

from sc_core.exact.documents import UNREADABLE, Number
from selfcorrect.gateway.protocols.base import Protocol
from selfcorrect.gateway.protocols.documents import decoded, encoded
from selfcorrect.gateway.protocols.replies import Change, Json, Reply
from selfcorrect.gateway.protocols.streams.base import BrokenOff
from selfcorrect.gateway.protocols.streams.events import is_error, is_stream, read_events
from selfcorrect.gateway.rows import OURS

#: What reading JSON of another shape than the API's raises.
MISSHAPEN = (*UNREADABLE, LookupError, TypeError, AttributeError)


class Answer:
    def __init__(self, protocol: Protocol, content: bytes, sent: int = 0) -> None:
        """`sent` is how many bytes of a stream the client has already."""
        self.protocol, self.content, self.sent = protocol, content, sent
        # Clients go by what they asked for, so some servers get away with any content type.
        self.is_streamed = is_stream(content)
        self.whole: Json = {}
        try:
            self.replies = self._read() or [Reply(unchecked="empty")]
        except BrokenOff:
            self.replies = [Reply(unchecked="broken_off")]
        except MISSHAPEN:
            self.replies = [Reply(unchecked="unreadable")]

    def _read(self) -> list[Reply]:
        if self.is_streamed:
            events = read_events(self.content)
            has_error = any(is_error(event.data) for event in events)
            self.whole = {} if has_error else self.protocol.stream.assemble(events)
        else:
            whole = decoded(self.content)
            has_error = is_error(whole)
            self.whole = whole
        if has_error:  # Some servers report a failure under status 200.
            return [Reply(unchecked="upstream_error")]
        return self.protocol.replies(self.whole)

    @property
    def may_be_error(self) -> bool:
        """What is no answer may be a failure, in whatever form, and so quote a secret."""
        return self.replies[0].unchecked in ("upstream_error", "unreadable", "broken_off")

    @property
    def has_sent_words(self) -> bool:
        stream, sent = self.protocol.stream, read_events(self.content[: self.sent])
        return any(stream.words(event.data) for event in sent)

    def encode(self, changes: Sequence[Change], usage: Sequence[Json], note: Json | None) -> bytes:
        """With the changes, the usage of our retries added to its own, and our note."""
        if not (changes or usage):
            if note is None:
                return self.content
            if not self.is_streamed and OURS not in self.whole and self.content.endswith(b"}"):
                return self.content[:-1] + b"," + json.dumps({OURS: note}).encode()[1:]
        after = dict(self.whole)
        for change in changes:
            after = self.protocol.rewritten(after, change)
        # An answer that was asked for no usage gets none.
        for more in usage if isinstance(after.get("usage"), dict) else ():
            after["usage"] = _summed(after["usage"], more)
        if not self.is_streamed:
            return encoded(after | ({OURS: note} if note else {}))

        stream, held = self.protocol.stream, read_events(self.content[self.sent :])
        held = stream.rewritten(held, self.whole, after) if changes else held
        totals = stream.totals(held)
        counted = [each for each in totals if isinstance(each.get("usage"), dict)]
        if usage and counted:
            counted[-1]["usage"] = after["usage"]
        # Only at the ends, as a stream has thousands of chunks.
        for each in totals[:1] + totals[-2:] if note else ():
            each[OURS] = note
        return self.content[: self.sent] + b"".join(event.encode() for event in held)


def _summed(total: Json, more: Json) -> Json:
    """Every count is summed, also nested ones and those that only this provider has."""
    summed = dict(total)
    for name, added in more.items():
        held = total.get(name)
        if isinstance(added, dict) and isinstance(held, dict):
            summed[name] = _summed(held, added)
        elif type(added) in (int, Number) and type(held) in (int, Number):
            both = held + added
            summed[name] = both if type(both) is int else Number(str(both))
        elif held is None:
            summed[name] = added
    return summed
