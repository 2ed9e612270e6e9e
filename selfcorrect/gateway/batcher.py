"""Requests that arrive while a model is busy go together in its next batch."""

import asyncio
import queue
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from sc_core.base.errors import TransientError, exit_as_error

#: How long a batch stays open after its latest arrival, once clients are seen to overlap.
GATHER_SECONDS = 0.01


class TooBusy(Exception):
    pass


@dataclass(frozen=True)
class Ticket:
    item: Any
    #: Only items of one kind, such as one way of decoding, share a call.
    kind: Hashable
    result: Future[Any] = field(default_factory=Future)


class Batcher:
    """`run(items, kind)` gives a result for each item. It is always called from one thread."""

    def __init__(
        self, run: Callable[[list[Any], Any], list[Any]], max_batch: int, max_waiting: int
    ) -> None:
        self.run, self.max_batch, self.max_waiting = run, max_batch, max_waiting
        self.waiting: queue.SimpleQueue[Ticket | None] = queue.SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def put(self, item: Any, kind: Hashable = None) -> Future[Any]:
        if self.waiting.qsize() >= self.max_waiting:
            raise TooBusy
        self.waiting.put(ticket := Ticket(item, kind))
        return ticket.result

    async def submit(self, item: Any, kind: Hashable = None) -> Any:
        return await asyncio.wrap_future(self.put(item, kind))

    def close(self) -> None:
        """Ends the thread, which holds the model, once what waits is done."""
        self.waiting.put(None)

    def _work(self) -> None:
        batch: list[Ticket | None] = []
        while None not in batch:
            crowded = len(batch) > 1
            batch = [self.waiting.get()]
            try:
                while len(batch) < self.max_batch:
                    batch.append(self.waiting.get(block=crowded, timeout=GATHER_SECONDS))
            except queue.Empty:
                pass
            wanted = [each for each in batch if each and each.result.set_running_or_notify_cancel()]
            for kind in dict.fromkeys(ticket.kind for ticket in wanted):
                self._answer([ticket for ticket in wanted if ticket.kind == kind])

    def _answer(self, tickets: list[Ticket]) -> None:
        try:
            with exit_as_error():
                results = self.run([ticket.item for ticket in tickets], tickets[0].kind)
            answered = list(zip(tickets, results, strict=True))
        except Exception as error:
            if len(tickets) == 1 or isinstance(error, TransientError):
                for ticket in tickets:
                    ticket.result.set_exception(error)
            else:
                # One client's row must not fail the others'.
                self._answer(tickets[: len(tickets) // 2])
                self._answer(tickets[len(tickets) // 2 :])
        else:
            for ticket, result in answered:
                ticket.result.set_result(result)
