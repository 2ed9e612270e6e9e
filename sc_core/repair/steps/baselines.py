"""What a corrector is measured against: the generator, given as many calls."""

from collections import Counter
from collections.abc import Iterator

from sc_core.data.records import Completion, Prompt
from sc_core.repair.candidates import Candidate, Costs, Trajectory, tally
from sc_core.repair.policy import Policy
from sc_core.repair.steps.base import Wave
from sc_core.repair.steps.drawing import Drawing
from sc_core.repair.tools import with_feedback


class Resampling(Drawing):
    """One sample for each call that the corrector makes in a round."""

    model = "generator"
    needs_feedback = False

    def prompt(self, trajectory: Trajectory) -> Prompt:
        return trajectory.row.prompt

    def draw(self, waiting: list[Trajectory], redraw: int) -> list[list[Completion]]:
        prompts = [self.prompt(each) for each in waiting]
        seeds = [each.next_seed(redraw) for each in waiting]
        return self.tools.sample(prompts, self.limits.calls, seeds)


class Reasking(Resampling):
    """The generator as its own corrector: it is shown its text and the feedback."""

    needs_feedback = True

    def prompt(self, trajectory: Trajectory) -> Prompt:
        return with_feedback(trajectory.row.prompt, trajectory.current)


class Voting(Resampling):
    """Resampling with no value: the commonest answer wins, and the earliest breaks a tie."""

    needs_value = False

    def __init__(self, name: str, policy: Policy, trajectories: list[Trajectory]) -> None:
        super().__init__(name, policy, trajectories)
        self.vote = self.tools.problem.vote
        self.votes = {each: Counter([self.vote(each.answer.text)]) for each in self.live}

    def propose(self, costs: Costs) -> Iterator[Wave]:
        wave = Wave()
        for each, drawn in zip(self.live, self.draw(self.live, 0), strict=True):
            tally(drawn, self.model, costs)
            self.votes[each].update(self.vote(made.text) for made in drawn if not made.skipped)
            del self.votes[each][None]
            wave += [(each, Candidate.written(made, self.name)) for made in drawn]
        yield wave

    def choose(self, checked: dict[Trajectory, list[Candidate]]) -> None:
        for each, candidates in checked.items():
            counts = [self.votes[each][self.vote(candidate.text)] for candidate in candidates]
            leader = candidates[counts.index(max(counts))]
            each.add(leader, is_answer=max(counts) > self.votes[each][self.vote(each.answer.text)])
