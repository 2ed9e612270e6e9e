"""Asking the user's model again, so that a server's error costs no row the text that it has."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cached_property, partial

from sc_core.base.errors import SelfcorrectError, TransientError
from sc_core.data.records import Completion, Decoding, Prompt, Request
from sc_core.generators import generator_kind, is_local
from sc_core.generators.base import Skipped
from sc_core.repair.candidates import EarlyRetry, Trajectory
from sc_core.repair.racing import Race, in_background
from sc_core.repair.tools import Tools

#: A retry that ended in an error is counted as `dropped_server_error`.
SERVER_ERROR = "server_error"
log = logging.getLogger("selfcorrect")


class ForgivingTools(Tools):
    """Training stops at such an error and resumes later. An application cannot resume."""

    #: The calls of a corrector on this machine that were given to `_worker`.
    _running: Sequence[Future[list[Completion]]] = ()

    @property
    def _asks_a_server(self) -> bool:
        if self.generator is None or generator_kind(self.settings) is None:
            return False
        # The OpenAI client takes longer to import than all the rest of an exact repair.
        from sc_core.generators.server import ServerGenerator

        return not is_local(self.settings) and isinstance(self.generator(), ServerGenerator)

    def correct(
        self, requests: Sequence[Request], decoding: Decoding, race: Race | None = None
    ) -> list[Completion]:
        work = partial(self._correct, requests, decoding)
        if race is None:
            wait(self._running)
            return work()
        if self.settings.corrector.base_url:
            made = in_background(work)
        else:
            made = self._worker.submit(work)
            self._running = [*(each for each in self._running if not each.done()), made]
        race.wait_for([made])
        return made.result()

    @cached_property
    def _worker(self) -> ThreadPoolExecutor:
        """An overtaken call may still be using the model, so later ones queue behind it."""
        return ThreadPoolExecutor(1, thread_name_prefix="corrector")

    def _correct(self, requests: Sequence[Request], decoding: Decoding) -> list[Completion]:
        try:
            return super().correct(requests, decoding)
        except TransientError as error:
            log.warning("The corrector's server failed, so the next step is tried. %s", error)
            return [Completion(each.text, skipped=SERVER_ERROR) for each in requests]

    def start_retries(self, step: str, trajectories: Sequence[Trajectory]) -> list[EarlyRetry]:
        # A model on this machine would only take the cores from the corrector.
        if not self._asks_a_server:
            return []
        replies = in_background(partial(self.retry, step, trajectories))

        def reply(place: int) -> Completion:
            return replies.result()[place]

        return [
            EarlyRetry(step, each.current, replies, partial(reply, place))
            for place, each in enumerate(trajectories)
        ]

    def sample(
        self, prompts: Sequence[Prompt], samples: int, seeds: Sequence[int]
    ) -> list[list[Completion]]:
        assert self.generator
        errors: list[SelfcorrectError] = []

        def ask(prompts: Sequence[Prompt], seeds: Sequence[int]) -> list[list[Completion]]:
            # The client has used up its own attempts by then, so the rest would only wait too.
            if not errors:
                try:
                    return Tools.sample(self, prompts, samples, seeds)
                except SelfcorrectError as error:
                    errors.append(error)
            failure = Skipped("", skipped=SERVER_ERROR, reason=str(errors[0]))
            return [[failure] * samples for _ in prompts]

        if self._asks_a_server:
            # Each prompt is asked apart, so that the answers which did arrive are kept.
            with ThreadPoolExecutor(self.settings.generator.concurrency) as pool:
                answers = pool.map(lambda prompt, seed: ask([prompt], [seed]), prompts, seeds)
                replies = [texts for (texts,) in answers]
        else:
            replies = ask(prompts, seeds)
        if errors:
            log.warning("A retry failed, so its row keeps the text that it had. %s", errors[0])
        return replies


def failed_retry(trajectory: Trajectory) -> Skipped | None:
    """The latest retry that gave no text, other than by the model's own refusal."""
    for candidate in reversed(trajectory.tried[1:]):
        if isinstance(candidate.cost, Skipped) and candidate.objection is None:
            return candidate.cost
    return None
