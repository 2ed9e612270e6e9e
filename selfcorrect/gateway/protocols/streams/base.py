"""What the gateway asks of an API's stream."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from sc_core.base.grouping import grouped
from selfcorrect.gateway.protocols.replies import Json
from selfcorrect.gateway.protocols.streams.events import Event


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


def spliced(
    held: list[Event],
    old: list[Json],
    new: list[Json],
    locate: Callable[[Json], int | None],
    events_of: Callable[[Json, dict[int | None, list[Event]]], list[Event]],
    index_key: str,
) -> list[Event]:
    """The events of a list of items, for an API that streams one item after another.

    `locate` gives the place of the old item that an event is about. `events_of` gives the events of
    a changed item, and may make them from the old ones. Any other item keeps its events.
    """
    first = _first_change(old, new)
    by_place = grouped((locate(event.data), event) for event in held)
    events = [event for event in held if locate(event.data) not in range(first, len(old))]
    for index, item in list(enumerate(new))[first:]:
        place = next((n for n, each in enumerate(old) if each is item), None)
        own = events_of(item, by_place) if place is None else by_place.get(place, [])
        for event in own:
            event.data[index_key] = index
        events += own
    return events


def _first_change(before: list[Json], after: list[Json]) -> int:
    """The place of the first item that is not the same object in both."""
    changed = (n for n, (old, new) in enumerate(zip(before, after, strict=False)) if old is not new)
    return next(changed, min(len(before), len(after)))
