"""One corrector, or none, with all that its requests share. A promotion swaps in another."""

import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

from sc_core.base.digests import derive_seed
from sc_core.data.records import Completion, Decoding, Row
from sc_core.generators import Generator, generator_kind
from sc_core.generators.server import ServerGenerator
from sc_core.problems.custom import CustomProblem, RequestProblem
from sc_core.repair.fluency import warm_up
from sc_core.values.tool_calls import ToolCalls
from selfcorrect.api.loaded import LoadedCorrector
from selfcorrect.gateway.batcher import Batcher
from selfcorrect.gateway.correcting.turns import Turns
from selfcorrect.gateway.correcting.values import ValuePool
from selfcorrect.gateway.options import Options
from selfcorrect.gateway.rows import RowReader
from selfcorrect.gateway.upstream import ServingClient, Upstream


class Engine:
    def __init__(self, loaded: LoadedCorrector, options: Options) -> None:
        self.loaded, self.settings = loaded, loaded.settings
        self.has_corrector = loaded.has_corrector
        _ = loaded.policy  # The corrector is loaded now, and not by a request.
        self.has_remote_corrector = bool(self.has_corrector and self.settings.corrector.base_url)
        self.has_checker = not isinstance(loaded.problem, RequestProblem)
        values = loaded.problem.values if isinstance(loaded.problem, CustomProblem) else []
        #: Whether the checker is one for lists of tool calls.
        self.checks_calls = any(isinstance(value, ToolCalls) for value in values)
        #: For the texts that only their request's demands apply to.
        self.demands = RequestProblem(loaded.problem.settings)
        self.iteration = loaded.bundle.iteration if self.has_corrector else None
        self.rows = RowReader(loaded, self.has_corrector)
        self.values = ValuePool(loaded.problem, options.max_values)
        self.turns = Turns(options.max_waiting)
        self.upstream = Upstream(self.settings)
        # Bad generator settings stop the start, not the first request.
        self.generator = loaded.generator if generator_kind(self.settings) else None
        self.steps = loaded.named_steps
        self.is_remote = type(self.generator) is ServerGenerator
        #: Whether requests are forwarded. A server that only completes text has no route for them.
        self.forwards = self.is_remote and self.settings.generator.api == "chat"
        if isinstance(self.generator, ServerGenerator):
            self.generator.client = ServingClient(self.generator)
        sizes = options.max_batch, options.max_batch + options.max_waiting
        # Apart, so that a corrector that hangs keeps no one from their draft.
        self.corrections = Batcher(partial(_correct, loaded), *sizes)
        self.drafts = Batcher(partial(_generate, self.generator), *sizes)
        for batcher in (self.corrections, self.drafts):
            weakref.finalize(self, batcher.close)

    def warm(self) -> None:
        """Load now what the first requests would otherwise wait for."""
        if self.loaded.uses_value:
            self.values.warm()
        if self.has_corrector:
            warm_up(self.settings)
            self.loaded.corrector.warm()

    def draft_job(self, row: Row) -> tuple[tuple[Row, int], tuple[str, Decoding]]:
        """The item and its kind, for `drafts`."""
        section = self.settings.generator
        seed = derive_seed(self.settings.loop.seed, row.prompt)
        return (row, seed), ("draft", section.decoding(section.decode))

    def generate_now(self, item: Any, kind: tuple[str, Decoding]) -> Completion:
        """For a server, which gains nothing from a batch, and where a batch would share a fault."""
        return _generate(self.generator, [item], kind)[0]


def _correct(loaded: LoadedCorrector, requests: list[Any], decoding: Decoding) -> list[Completion]:
    return loaded.corrector.correct(requests, decoding)


def _generate(
    generator: Generator | None, items: Sequence[tuple[Any, int]], kind: tuple[str, Decoding]
) -> list[Completion]:
    """Drafts for rows, or retries for prompts."""
    assert generator
    asked, seeds = [each for each, _ in items], [seed for _, seed in items]
    if kind[0] == "draft":
        return generator.draft(asked, kind[1], seeds)
    return [made for (made,) in generator.generate(asked, kind[1], 1, seeds)]
