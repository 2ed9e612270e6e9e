"""Copies of the value, one for each call that runs, so that a call that hangs holds up no other."""

import logging
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sc_core.base.errors import describe
from sc_core.problems import build_problem
from sc_core.problems.base import Problem
from sc_core.settings.sections import Settings
from sc_core.values import value_parts

#: A copy whose call has run so long is not counted on. A busy machine stalls any call for less.
HUNG_SECONDS = 1.0
#: After so long a wait for a copy another is started, if calls usually take this long. If they are
#: quicker, it is the machine that is busy, and another copy would only cost memory.
WAIT_SECONDS, SLOW_CALL_SECONDS = 0.1, 0.02
#: The usual call is the median of so many.
RECENT_CALLS = 101
#: A spare copy that has not been used for so long is ended.
IDLE_SECONDS = 60.0
#: So many are kept that are not hung: when one hangs, the other is there already.
QUICK_COPIES = 2
REBUILD_SECONDS = 10.0
log = logging.getLogger("selfcorrect")


class ValuePool:
    """No copy is called by two threads at once, so a user's class need not allow for that."""

    def __init__(self, first: Problem, most: int) -> None:
        self.settings = first.settings
        self.most = 1 if _holds_a_model(self.settings) else most
        self.size = 1
        self._first = first
        #: Each with the time of its last use. The latest is taken first, so that spare ones age.
        self._idle = [(first, time.monotonic())]
        self._call_seconds: deque[float] = deque([0.0], RECENT_CALLS)
        #: When each busy copy's call began, by the copy's id.
        self._busy: dict[int, float] = {}
        self._may_build_at = 0.0
        self._change = threading.Condition()

    def warm(self) -> None:
        while self.size < min(QUICK_COPIES, self.most):
            self._add(build_problem(self.settings))

    @contextmanager
    def borrow(self, check_time: Callable[[], object]) -> Iterator[Problem]:
        """`check_time` raises when the caller can wait no longer."""
        began = time.monotonic()
        with self._change:
            self._grow_if_short(began)
            while not self._idle:
                check_time()
                self._change.wait(WAIT_SECONDS)
                self._grow_if_short(began)
            problem, _ = self._idle.pop()
            self._busy[id(problem)] = time.monotonic()
        try:
            yield problem
        finally:
            with self._change:
                now = time.monotonic()
                self._call_seconds.append(now - self._busy.pop(id(problem)))
                self._idle.append((problem, now))
                self._end_a_spare(now)
                self._change.notify()

    def _end_a_spare(self, now: float) -> None:
        """Its process ends with the last reference to it. The first copy has others."""
        if len(self._idle) <= QUICK_COPIES:
            return
        place = 1 if self._idle[0][0] is self._first else 0
        if now - self._idle[place][1] > IDLE_SECONDS:
            del self._idle[place]
            self.size -= 1

    def _grow_if_short(self, waiting_since: float) -> None:
        now = time.monotonic()
        hung = sum(now - began > HUNG_SECONDS for began in self._busy.values())
        is_short = self.size - hung < QUICK_COPIES or (
            now - waiting_since > WAIT_SECONDS
            and statistics.median(self._call_seconds) > SLOW_CALL_SECONDS
        )
        if is_short and self.size < self.most and now >= self._may_build_at:
            self._may_build_at = float("inf")  # One at a time: starting one takes a core.
            threading.Thread(target=self._build, daemon=True).start()

    def _build(self) -> None:
        try:
            self._add(build_problem(self.settings))
        except (Exception, SystemExit) as error:
            log.warning("Cannot start another copy of the checker: %s", describe(error))
            self._may_build_at = time.monotonic() + REBUILD_SECONDS

    def _add(self, problem: Problem) -> None:
        with self._change:
            self.size += 1
            self._idle.append((problem, time.monotonic()))
            self._may_build_at = 0.0
            self._change.notify()


def _holds_a_model(settings: Settings) -> bool:
    """Our own models do not hang, and a copy of one would cost its memory and gain no core."""
    parts = value_parts(settings)
    if ":" in settings.problem.kind or any(":" in part.use for part in parts):
        return False
    judges = [part.model_extra or {} for part in parts if part.use == "judge"]
    return (
        settings.problem.kind == "toxicity"
        or any(part.use == "classifier" for part in parts)
        or any(not judge.get("base_url") for judge in judges)
    )
