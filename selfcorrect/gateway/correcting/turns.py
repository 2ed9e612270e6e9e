"""Taking turns at the corrector."""

import threading
from collections.abc import Callable

from selfcorrect.gateway.batcher import TooBusy

POLL_SECONDS = 0.5


class Turns:
    """A lock that goes to the oldest request. Shared evenly, an overload would make all late."""

    def __init__(self, max_waiting: int) -> None:
        self.max_waiting = max_waiting
        self._guard = threading.Lock()
        self._is_held = False
        self._waiting: dict[threading.Event, float] = {}

    def take(self, since: float, check_time: Callable[[], object], is_new: bool) -> None:
        """`check_time` raises when the caller can wait no longer."""
        with self._guard:
            if not self._is_held:
                self._is_held = True
                return
            if is_new and len(self._waiting) >= self.max_waiting:
                raise TooBusy
            self._waiting[mine := threading.Event()] = since
        while not mine.wait(POLL_SECONDS):
            with self._guard:
                if not mine.is_set():
                    del self._waiting[mine]
                    check_time()
                    self._waiting[mine] = since

    def give(self) -> None:
        with self._guard:
            if not self._waiting:
                self._is_held = False
                return
            oldest = min(self._waiting, key=self._waiting.__getitem__)
            del self._waiting[oldest]
            oldest.set()
