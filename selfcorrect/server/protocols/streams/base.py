"""What the gateway asks of an API's stream."""

from abc import ABC, abstractmethod

from selfcorrect.server.protocols.replies import Json
from selfcorrect.server.protocols.streams.events import Event


class BrokenOff(Exception):
    """The stream stopped before its answer had ended."""


class StreamForm(ABC):
    #: What a client reads past, and that resets its timeout.
    keep_alive = b": keep-alive\n\n"

    @abstractmethod
    def is_settled(self, data: Json) -> bool:
        """Whether no repair changes this event, if none changes those before it."""

    @abstractmethod
    def words(self, data: Json) -> str | None:
        """What the event adds to the reply's words. None unless it is only about them."""

    @abstractmethod
    def assemble(self, events: list[Event]) -> Json:
        """The answer, as it would be if it were not streamed. Raises BrokenOff."""

    @abstractmethod
    def rewritten(self, held: list[Event], before: Json, after: Json) -> list[Event]:
        """The end of the stream of one answer, made into that of another. It may change `held`."""

    @abstractmethod
    def totals(self, events: list[Event]) -> list[Json]:
        """The objects of a stream that stand for the whole answer, and may hold its usage."""

    def error(self, message: str, status: int) -> Event:
        """An error of our own, once the status has gone out."""
        return Event({"error": {"message": message, "type": "server_error", "code": status}})


def first_change(before: list[Json], after: list[Json]) -> int:
    """The place of the first item that is not the same object in both."""
    changed = (n for n, (old, new) in enumerate(zip(before, after, strict=False)) if old is not new)
    return next(changed, min(len(before), len(after)))


def place_of(item: Json, items: list[Json]) -> int | None:
    return next((place for place, each in enumerate(items) if each is item), None)
