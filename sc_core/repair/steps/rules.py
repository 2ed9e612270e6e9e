"""Repairs that need no model: exact ones, and rules that must guess."""

from abc import abstractmethod
from collections.abc import Iterator

from sc_core.problems.base import Problem
from sc_core.repair.candidates import Candidate, Costs, Trajectory
from sc_core.repair.steps.base import Step, Wave

#: One repair can uncover the next fault, as taking off a fence uncovers a wrong type.
MOST_ROUNDS = 3


class ByRule(Step):
    @property
    def rounds(self) -> int:
        return MOST_ROUNDS

    def wants(self, trajectory: Trajectory) -> bool:
        text = trajectory.current
        is_new = (self.name, text.text) not in trajectory.done
        # What is missing from a cut-off text is not a matter of form, and no rule knows it.
        return is_new and not text.cut_off and super().wants(trajectory)

    @abstractmethod
    def texts(self, problem: Problem, trajectory: Trajectory) -> list[str]:
        """Repairs of the current text, best first."""

    def propose(self, costs: Costs) -> Iterator[Wave]:
        if not self.live:
            return
        wave = Wave()
        with self.tools.checker() as problem:
            for each in self.live:
                known = {each.current.text, *(text.text for text in each.current.ancestors())}
                new = [text for text in self.texts(problem, each) if text not in known]
                wave += [(each, Candidate(text, self.name, each.current)) for text in new]
        yield wave

    def choose(self, checked: dict[Trajectory, list[Candidate]]) -> None:
        self.live = []
        for each, candidates in checked.items():
            best = candidates[0]
            for other in candidates[1:]:
                best = other if other.score.beats(best.score) else best
            if best.score.value is None or each.current.score.beats(best.score):
                continue
            # A text that still fails is a start for the next step, but no answer.
            passes = best.score.repairs(each.answer.score, self.tools.target)
            each.offer(best, may_answer=passes)
            if not passes:
                self.live.append(each)


class Exact(ByRule):
    def texts(self, problem: Problem, trajectory: Trajectory) -> list[str]:
        return problem.fixes(trajectory.row, trajectory.current.text, trajectory.current.score)


class Rules(ByRule):
    def texts(self, problem: Problem, trajectory: Trajectory) -> list[str]:
        return problem.guesses(trajectory.row, trajectory.current.text, trajectory.current.score)
