"""Starting a retry before the corrector has declined, where it is likely to decline.

The first of the two to pass gives the answer, unless the corrector is run for a suggestion.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from sc_core.repair.trust import kind_of

T = TypeVar("T")
#: A kind of fault is judged by its latest drafts, once there are so many.
LATEST_DRAFTS = 20
#: A retry that starts early is paid for even if the corrector succeeds, so that must be rare.
MOST_DELIVERED = 0.15


class TrackRecord:
    """How the corrector has lately done on each kind of fault. Threads may share one."""

    def __init__(self, words: frozenset[str]) -> None:
        """`words` name the kinds, as in `Trust`."""
        self._words = words
        self._latest: dict[str, deque[bool]] = defaultdict(lambda: deque(maxlen=LATEST_DRAFTS))

    def add(self, feedback: str | None, is_delivered: bool) -> None:
        self._latest[kind_of(feedback, self._words)].append(is_delivered)

    def usually_declines(self, feedback: str | None) -> bool:
        latest = self._latest[kind_of(feedback, self._words)]
        return len(latest) == LATEST_DRAFTS and latest.count(True) <= MOST_DELIVERED * LATEST_DRAFTS


class Overtaken(Exception):
    """Every draft that the corrector is working on has a retry that passes."""


class Race:
    """Between the corrector and the early retries of all its drafts."""

    def __init__(self, replies: Sequence[Future[Any]], all_pass: Callable[[], bool]) -> None:
        """`all_pass` is asked once, when all the replies are there."""
        self._replies = replies
        self._all_pass = all_pass
        self._is_decided = False

    def check(self) -> None:
        """Raises Overtaken if the corrector is no longer needed."""
        if self._is_decided or not all(reply.done() for reply in self._replies):
            return
        self._is_decided = True
        # A retry's error is for its own step to report, if the corrector does not succeed.
        has_error = any(reply.cancelled() or reply.exception() for reply in self._replies)
        if not has_error and self._all_pass():
            raise Overtaken

    def wait_for(self, corrections: Sequence[Future[Any]]) -> None:
        """If they are overtaken, those that have begun end unseen, and the others never begin."""
        news = threading.Event()
        for future in (*corrections, *self._replies):
            future.add_done_callback(lambda _: news.set())
        try:
            while not all(future.done() for future in corrections):
                self.check()
                news.wait()
                news.clear()
        finally:
            for future in corrections:
                future.cancel()


def in_background(work: Callable[[], T]) -> Future[T]:
    pool = ThreadPoolExecutor(1, thread_name_prefix="racing")
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future
