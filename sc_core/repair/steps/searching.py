"""The step that runs each draft's search, within the time that a draft may take."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sc_core.repair.candidates import Candidate, Costs, Trajectory
from sc_core.repair.policy import Policy
from sc_core.repair.steps.base import Step, Wave
from sc_core.repair.steps.correcting import may_correct
from sc_core.repair.steps.search import Node, Search


class Searching(Step):
    """It runs all drafts' searches together, to batch the checks."""

    needs_feedback = False

    def __init__(self, name: str, policy: Policy, trajectories: list[Trajectory]) -> None:
        super().__init__(name, policy, trajectories)
        self.searches = [Search(each, self.tools) for each in self.live]
        # Loading is no part of any draft's time.
        if self.searches and self.tools.corrector:
            self.tools.corrector.warm()
        for search in self.searches:
            if search.has_reader:
                search.reader.model.load()

    @property
    def rounds(self) -> int:
        return self.limits.rounds

    def wants(self, trajectory: Trajectory) -> bool:
        return super().wants(trajectory) and may_correct(self.policy, trajectory)

    def propose(self, costs: Costs) -> Iterator[Wave]:
        self.searches = [search for search in self.searches if search.frontier]
        for search in filter(self._is_late, self.searches):
            _count_as_late(search, costs)
        self.searches = [search for search in self.searches if not self._is_late(search)]
        costs["corrector_calls"] = 0
        for search in self.searches:
            with _timed([search]):
                costs["corrector_calls"] += search.expand()
        while wave := self._next_wave():
            with _timed([search for search, _ in wave]):
                yield [(search.trajectory, node) for search, node in wave]
                for search, node in wave:
                    if node.objection is None:
                        costs["checks"] += 1
                        costs["unscored_edits"] += 1 if node.score.value is None else 0
                    search.take(node)
        for search in self.searches:
            if search.unchecked:  # Only a lack of time leaves any.
                _count_as_late(search, costs)

    def choose(self, checked: dict[Trajectory, list[Candidate]]) -> None:
        for search in self.searches:
            with _timed([search]):
                search.settle()

    def _next_wave(self) -> list[tuple[Search, Node]]:
        wave = []
        for search in self.searches:
            if not self._is_late(search):
                with _timed([search]):
                    wave += [(search, node) for node in search.next_wave()]
        return wave

    def _is_late(self, search: Search) -> bool:
        return search.seconds > self.policy.search_seconds


def _count_as_late(search: Search, costs: Costs) -> None:
    objections = search.trajectory.objections
    if not objections["late"]:
        objections["late"] = 1
        costs["out_of_time"] += 1


@contextmanager
def _timed(searches: list[Search]) -> Iterator[None]:
    """They share the time evenly. A search may be listed several times."""
    began = time.perf_counter()
    yield
    share = (time.perf_counter() - began) / len(searches)
    for search in searches:
        search.seconds += share
