"""Asking the user's model again, so that a server's error costs no row the text that it has."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from sc_core.base.errors import SelfcorrectError, TransientError
from sc_core.data.records import Completion, Decoding, Prompt, Request
from sc_core.generators.base import Skipped
from sc_core.generators.server import ServerGenerator
from sc_core.repair.candidates import Trajectory
from sc_core.repair.tools import Tools

#: A retry that ended in an error is counted as `dropped_server_error`.
SERVER_ERROR = "server_error"
log = logging.getLogger("selfcorrect")


class ForgivingTools(Tools):
    """Training stops at such an error and resumes later. An application cannot resume."""

    def correct(self, requests: Sequence[Request], decoding: Decoding) -> list[Completion]:
        try:
            return super().correct(requests, decoding)
        except TransientError as error:
            log.warning("The corrector's server failed, so the next step is tried. %s", error)
            return [Completion(each.text, skipped=SERVER_ERROR) for each in requests]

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

        if isinstance(self.generator(), ServerGenerator):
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
