"""One draft's way through the policy, in a thread of its own."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

from sc_core.base.errors import SelfcorrectError, exit_as_error
from sc_core.correctors.base import Proposal, Proposer
from sc_core.data.records import Completion, Decoding, Request, Row
from sc_core.problems.base import Problem
from sc_core.repair.candidates import Candidate, EarlyRetry, Trajectory
from sc_core.repair.policy import CORRECT, Policy
from sc_core.repair.racing import Race, in_background
from sc_core.repair.tools import Tools, read_retry, retry_request
from selfcorrect.api.loaded import begin, finish
from selfcorrect.api.results import Correction
from selfcorrect.gateway.correcting.engine import Engine

T = TypeVar("T")
#: Is given the step, one of `RETRIES`, and waits for the upstream's next try.
AskAgain = Callable[[str, Trajectory], Completion]


class Abandoned(Exception):
    """The request went on without this job."""


class Job:
    def __init__(self, engine: Engine, ask_again: AskAgain | None = None) -> None:
        self.engine, self.ask_again = engine, ask_again
        self.began = time.monotonic()
        #: What it is waiting for, and so what a failure is put down to.
        self.stage = "value"
        self.counts: Counter[str] = Counter()
        #: The draft once it is checked, and the text that came of it.
        self.checked_draft: Correction | None = None
        self.answer: Candidate | None = None
        #: What the generator wrote when asked again.
        self.retries: list[Completion] = []
        #: The stage and the cause of each fault that the policy went on from.
        self.errors: list[tuple[str, str]] = []
        self._abandoned = False
        self._pending: list[Future[Any]] = []
        self._has_turn = False

    def run(
        self, row: Row, cut_off: bool, has_columns: bool, skipped: Collection[str] = ()
    ) -> Correction:
        """`has_columns` is whether the row has all that the checker reads."""
        policy = self._policy(row, has_columns, skipped)
        draft, target = Completion(row.draft or "", calls=0, cut_off=cut_off), policy.tools.target
        self.stage = "value"
        try:
            with exit_as_error():
                (trajectory,) = begin([row], [draft], policy)
                if error := trajectory.draft.score.error:
                    raise SelfcorrectError(error)
                self.checked_draft = Correction.of(trajectory, target)
                self.counts.update(finish([trajectory], policy))
        finally:
            self._give_turn()
        self.answer = trajectory.answer
        self.errors += [
            ("value", each.score.error) for each in trajectory.tried if each.score.error
        ]
        return Correction.of(trajectory, target)

    def _policy(self, row: Row, has_columns: bool, skipped: Collection[str]) -> Policy:
        engine, loaded = self.engine, self.engine.loaded
        is_checked = has_columns and loaded.uses_value and loaded.problem.is_checked(row)
        # What the request alone demands runs no code of the user's, and so waits for none.
        by_demands = row.has_demands and not is_checked
        tools = _SharedTools(self, engine.demands if by_demands else loaded.problem)
        # A corrector knows the texts that its checker judged, or else those that requests did.
        is_its_kind = not by_demands if engine.has_checker else by_demands
        shared = loaded.policy
        steps = [n for n in shared.steps if n not in skipped and (is_its_kind or n != CORRECT)]
        return replace(shared, steps=steps, tools=tools, steered=is_checked or by_demands)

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

    def results(self, futures: list[Future[T]], race: Race | None = None) -> list[T]:
        self._pending += futures
        if self._abandoned:
            self.abandon()
        if race:
            race.wait_for(futures)
        return [future.result() for future in futures]

    @contextmanager
    def waiting_for(self, stage: str) -> Iterator[None]:
        """Others have the turn meanwhile."""
        self.check_time()
        had_turn = self._give_turn()
        before, self.stage = self.stage, stage
        yield
        if before == "corrector":  # As when an early retry is checked meanwhile.
            self.stage = before
        if had_turn:
            self.take_turn(is_new=False)

    @contextmanager
    def own_checker(self) -> Iterator[Problem]:
        with self.waiting_for("value"), self.engine.values.borrow(self.check_time) as problem:
            yield problem

    def _give_turn(self) -> bool:
        had_turn, self._has_turn = self._has_turn, False
        if had_turn:
            self.engine.turns.give()
        return had_turn


class _SharedTools(Tools):
    """The checker, the corrector and the generator that all jobs share."""

    def __init__(self, job: Job, problem: Problem) -> None:
        shared = job.engine.loaded.policy.tools
        super().__init__(problem, shared.corrector, None, shared.temperature)
        self.job = job

    def checker(self) -> AbstractContextManager[Problem]:
        if self.problem is self.job.engine.demands:
            self.job.check_time()
            return super().checker()
        return self.job.own_checker()

    def correct(
        self, requests: Sequence[Request], decoding: Decoding, race: Race | None = None
    ) -> list[Completion]:
        """The calls of a corrector that writes whole texts join those of other jobs in a batch."""
        if isinstance(self.corrector, Proposer):
            self.job.take_turn()
            return super().correct(requests, decoding)
        if self.job.engine.has_remote_corrector:
            return self._ask_the_correctors_server(requests, decoding, race)
        batcher = self.job.engine.corrections
        with self.job.waiting_for("corrector"):
            made = self.job.results([batcher.put(request, decoding) for request in requests], race)
        self.job.take_turn(is_new=False)  # The guards' fluency model is shared too.
        return made

    def propose(self, request: Request, most: int) -> list[Proposal]:
        self.job.take_turn()
        return super().propose(request, most)

    def retry(self, step: str, trajectories: Sequence[Trajectory]) -> list[Completion]:
        (trajectory,) = trajectories
        return [self._received(step, trajectory, partial(self._ask, step, trajectory))]

    def start_retries(self, step: str, trajectories: Sequence[Trajectory]) -> list[EarlyRetry]:
        # A model on this machine would only take the cores from the corrector.
        if not self.job.engine.is_remote:
            return []
        (trajectory,) = trajectories
        reply = in_background(partial(self._ask, step, trajectory))
        result = cache(partial(self._received, step, trajectory, reply.result))
        return [EarlyRetry(step, trajectory.current, reply, result)]

    def _ask(self, step: str, trajectory: Trajectory) -> Completion:
        return (self.job.ask_again or self._ask_the_generator)(step, trajectory)

    def _received(
        self, step: str, trajectory: Trajectory, wait: Callable[[], Completion]
    ) -> Completion:
        with self.job.waiting_for("generator"):
            reply = wait()
        made = read_retry(step, trajectory, reply)
        if made.text:
            self.job.retries.append(made)
        return made

    def _ask_the_correctors_server(
        self, requests: Sequence[Request], decoding: Decoding, race: Race | None
    ) -> list[Completion]:
        """In no batch, where all would wait for the slowest. If it fails, the policy goes on."""
        with self.job.waiting_for("corrector"):
            ask = partial(super().correct, requests, decoding)
            if race:
                reply = in_background(ask)
                race.wait_for([reply])
                ask = partial(reply.result)
            try:
                made = ask()
            except SelfcorrectError as error:
                self.job.errors.append(("corrector", str(error)))
                made = [Completion(each.text, skipped="server_error") for each in requests]
        self.job.take_turn(is_new=False)
        return made

    def _ask_the_generator(self, step: str, trajectory: Trajectory) -> Completion:
        engine, item = self.job.engine, retry_request(step, trajectory)
        decoding = replace(self.settings.generator.decoding("sample"), temperature=self.temperature)
        if engine.is_remote:
            return engine.generate_now(item, ("retry", decoding))
        made: Completion = self.job.results([engine.drafts.put(item, ("retry", decoding))])[0]
        return made
