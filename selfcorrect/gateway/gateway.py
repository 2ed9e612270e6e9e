"""The tasks behind one port, and what they share: connections, threads, limits and metrics."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

import aiohttp

from selfcorrect.gateway.deadlines import Deadlines
from selfcorrect.gateway.metrics import Metrics
from selfcorrect.gateway.options import Options

if TYPE_CHECKING:
    from selfcorrect.gateway.service import Service

T = TypeVar("T")
#: Threads mostly wait, for a checker, a turn or a retry. They are started as they are needed.
MAX_THREADS = 2048


class Gateway:
    def __init__(self, options: Options) -> None:
        self.options = options
        #: By name, in the order in which their matches are tried. A `Service` adds itself.
        self.tasks: dict[str, Service] = {}
        self.metrics = Metrics()
        self.session: aiohttp.ClientSession | None = None
        self.is_draining = False
        self.request_limits = Deadlines()
        self.text_limits = Deadlines()
        #: The calls that threads are making.
        self.running: set[Future[Any]] = set()
        #: One for each request whose answer has begun. It is done once its texts are logged too.
        self.finishing: set[asyncio.Future[None]] = set()
        self._threads = ThreadPoolExecutor(MAX_THREADS)

    def drain(self, seconds: float) -> None:
        """Drafts that are there go out in time, and other requests hear why they get none."""
        self.is_draining = True
        self.text_limits.end_all_in(0.8 * seconds)
        self.request_limits.end_all_in(0.9 * seconds)

    async def in_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        self.running.add(future := self._threads.submit(work, *arguments))
        future.add_done_callback(self.running.discard)
        return await asyncio.wrap_future(future)

    def close(self) -> None:
        for task in self.tasks.values():
            if task.traffic:
                task.traffic.close()
