"""Rounds in which a model writes whole texts. A corrector and its baselines share these rules."""

from abc import abstractmethod
from collections.abc import Iterator

from sc_core.data.records import Completion
from sc_core.repair.candidates import Candidate, Costs, Trajectory, tally
from sc_core.repair.steps.base import Step, Wave

#: How often a round may be drawn again because it gave only texts already seen.
REDRAWS = 4


class Drawing(Step):
    """Keeps the best text seen, and stops at the target."""

    #: `corrector` or `generator`, whose calls are counted apart.
    model: str

    @property
    def rounds(self) -> int:
        return self.limits.rounds

    def wants(self, trajectory: Trajectory) -> bool:
        return not trajectory.answer.score.reaches(self.tools.target)

    @abstractmethod
    def draw(self, waiting: list[Trajectory], redraw: int) -> list[list[Completion]]:
        """Texts for each, given how many times this round was drawn before."""

    def propose(self, costs: Costs) -> Iterator[Wave]:
        """New texts for as many drafts as yield one. Redraws cost calls, but no round."""
        waiting = [each for each in self.live if Drawing.wants(self, each)]
        wave = Wave()
        for redraw in range(REDRAWS + 1):
            if not waiting:
                break
            repeated = []
            for each, drawn in zip(waiting, self.draw(waiting, redraw), strict=True):
                tally(drawn, self.model, costs)
                texts = [made for made in drawn if not made.skipped]
                new = {made.text: made for made in texts if made.text not in each.seen}
                each.seen += new
                wave += [
                    (each, Candidate.written(made, self.name, each.current))
                    for made in new.values()
                ]
                if not new and any(made.calls for made in texts):
                    repeated.append(each)
            waiting = repeated
        self.live = list(dict.fromkeys(each for each, _ in wave))
        yield wave

    def choose(self, checked: dict[Trajectory, list[Candidate]]) -> None:
        for each, candidates in checked.items():
            best = [a for a in candidates if not any(b.score.beats(a.score) for b in candidates)]
            self.offer_one(each, best)

    def offer_one(self, trajectory: Trajectory, equals: list[Candidate]) -> None:
        """Of the round's candidates with the highest value."""
        trajectory.offer(equals[0])
