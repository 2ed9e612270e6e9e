"""Time limits, which a shutdown brings forward."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Deadlines:
    def __init__(self) -> None:
        self._end = math.inf
        self._open: set[asyncio.Timeout] = set()

    @asynccontextmanager
    async def limit(self, seconds: float = math.inf) -> AsyncIterator[asyncio.Timeout]:
        when = min(asyncio.get_running_loop().time() + seconds, self._end)
        async with asyncio.timeout_at(None if when == math.inf else when) as timeout:
            self._open.add(timeout)
            try:
                yield timeout
            finally:
                self._open.discard(timeout)

    def end_all_in(self, seconds: float) -> None:
        self._end = asyncio.get_running_loop().time() + seconds
        for timeout in self._open:
            if not timeout.expired():
                timeout.reschedule(min(timeout.when() or math.inf, self._end))
