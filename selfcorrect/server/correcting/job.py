"""One draft's way through the policy, in a thread of its own."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from sc_core.base.errors import exit_as_error
from sc_core.correctors.base import Proposal, Proposer
from sc_core.data.records import Completion, Decoding, Prompt, Request, Row
from sc_core.problems.base import Problem
from sc_core.repair.candidates import Trajectory
from sc_core.repair.policy import RETRIES
from sc_core.repair.tools import Tools, retry_request
from selfcorrect.api.loaded import begin, finish
from selfcorrect.api.results import Correction
from selfcorrect.server.correcting.checks import Checks
from selfcorrect.server.correcting.engine import Engine

T = TypeVar("T")
#: Starts another try at a prompt, with a seed.
Retry = Callable[[Prompt, int], Future[Completion]]


class Abandoned(Exception):
    """The request went on without this job."""


class Job:
    def __init__(self, engine: Engine, retry: Retry | None = None) -> None:
        self.engine, self.retry = engine, retry
        self.began = time.monotonic()
        #: What it is waiting for, and so what a failure is put down to.
        self.stage = "value"
        self.checks = Checks(engine.loaded.problem, self._value)
        self.counts: Counter[str] = Counter()
        #: What the generator wrote when asked again.
        self.retries: list[Completion] = []
        self._abandoned = False
        self._pending: list[Future[Any]] = []
        self._has_turn = False

    def run(self, row: Row, may_retry: bool = True) -> Correction:
        shared = self.engine.loaded.policy
        steps = [step for step in shared.steps if may_retry or step not in RETRIES]
        policy = replace(shared, steps=steps, tools=_SharedTools(self), steered=self.checks.steers)
        try:
            with exit_as_error():
                (trajectory,) = begin([row], [Completion(row.draft or "", calls=0)], policy)
                self.counts.update(finish([trajectory], policy))
                return Correction.of(trajectory, self.checks.target)
        finally:
            self._give_turn()

    def abandon(self) -> None:
        self._abandoned = True
        for future in self._pending:
            future.cancel()

    def check_time(self) -> None:
        if self._abandoned:
            raise Abandoned

    def take_turn(self, is_new: bool = True) -> None:
        """From its first use of the corrector, a job computes only in its turn."""
        self.stage = "corrector"
        if not self._has_turn:
            self.engine.turns.take(self.began, self.check_time, is_new)
            self._has_turn = True
        self.check_time()

    def results(self, futures: list[Future[T]]) -> list[T]:
        self._pending = futures
        if self._abandoned:
            self.abandon()
        return [future.result() for future in futures]

    @contextmanager
    def waiting_for(self, stage: str) -> Iterator[None]:
        """Others have the turn meanwhile."""
        self.check_time()
        had_turn = self._give_turn()
        self.stage = stage
        yield
        if had_turn:
            self.take_turn(is_new=False)

    @contextmanager
    def _value(self) -> Iterator[Problem]:
        with self.waiting_for("value"), self.engine.values.borrow(self.check_time) as problem:
            yield problem

    def _give_turn(self) -> bool:
        had_turn, self._has_turn = self._has_turn, False
        if had_turn:
            self.engine.turns.give()
        return had_turn


class _SharedTools(Tools):
    """The corrector and the generator that all jobs share."""

    def __init__(self, job: Job) -> None:
        shared = job.engine.loaded.policy.tools
        super().__init__(job.checks, shared.corrector, None, shared.temperature)
        self.job = job

    def correct(self, requests: Sequence[Request], decoding: Decoding) -> list[Completion]:
        """The calls of a corrector that writes whole texts join those of other jobs in a batch."""
        if isinstance(self.corrector, Proposer):
            self.job.take_turn()
            return super().correct(requests, decoding)
        batcher = self.job.engine.corrections
        with self.job.waiting_for("corrector"):
            made = self.job.results([batcher.put(request, decoding) for request in requests])
        self.job.take_turn(is_new=False)  # The guards' fluency model is shared too.
        return made

    def propose(self, request: Request, most: int) -> list[Proposal]:
        self.job.take_turn()
        return super().propose(request, most)

    def retry(self, step: str, trajectories: Sequence[Trajectory]) -> list[Completion]:
        job, engine = self.job, self.job.engine
        (item,) = (retry_request(step, each) for each in trajectories)
        decoding = replace(self.settings.generator.decoding("sample"), temperature=self.temperature)
        with job.waiting_for("generator"):
            if job.retry:
                made = job.results([job.retry(*item)])
            elif engine.is_remote:
                made = [engine.generate_now(item, ("retry", decoding))]
            else:
                made = job.results([engine.drafts.put(item, ("retry", decoding))])
        job.retries += [each for each in made if each.text]
        return made
