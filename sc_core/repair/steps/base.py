"""What the loop asks of a step."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from sc_core.repair.candidates import Candidate, Costs, Trajectory
from sc_core.repair.policy import Policy
from sc_core.repair.racing import Race

#: Candidates that are checked together, each with the draft that it is for.
Wave = list[tuple[Trajectory, Candidate]]


class Step(ABC):
    """One use of a step, on a batch of drafts."""

    #: Whether it needs the value. If so, it is skipped where the value may not steer.
    needs_value = True
    #: Whether a later round or step may read its texts' feedback, if that is costly to word.
    needs_feedback = True

    def __init__(self, name: str, policy: Policy, trajectories: list[Trajectory]) -> None:
        self.name = name
        self.policy = policy
        self.tools = policy.tools
        self.limits = policy.settings.inference
        #: The text from which it starts, for each draft that it takes up.
        self.origins = {each: each.current for each in trajectories if self.wants(each)}
        #: The drafts that it still works on.
        self.live = list(self.origins)
        #: If retries that pass may end it.
        self.race: Race | None = None

    @property
    def rounds(self) -> int:
        return 1

    def wants(self, trajectory: Trajectory) -> bool:
        return self.policy.falls_short(trajectory.answer.score)

    @abstractmethod
    def propose(self, costs: Costs) -> Iterator[Wave]:
        """A round's candidates. The loop checks each wave before it asks for the next."""

    @abstractmethod
    def choose(self, checked: dict[Trajectory, list[Candidate]]) -> None:
        """End a round: add each draft's best candidate to its trajectory."""
