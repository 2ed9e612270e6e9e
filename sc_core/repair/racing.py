"""Starting a retry before the corrector has declined, where it is likely to decline.

The answer is the same either way. The client waits for the slower of the two, and not for both.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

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


def in_background(work: Callable[[], T]) -> Future[T]:
    pool = ThreadPoolExecutor(1, thread_name_prefix="early-retry")
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future
