"""The rounds of the `prompted` corrector, where each call is paid for and may bring mere chat."""

from dataclasses import replace

from sc_core.data.records import Completion, Decoding
from sc_core.repair.candidates import Candidate, Trajectory
from sc_core.repair.gaming import silences_checker
from sc_core.repair.policy import Policy
from sc_core.repair.replies import reply_objection, without_lead_in
from sc_core.repair.steps.rewriting import Rewriting


class Prompting(Rewriting):
    def __init__(self, name: str, policy: Policy, trajectories: list[Trajectory]) -> None:
        super().__init__(name, policy, trajectories)
        #: The texts that the model has been asked about.
        self._asked: set[Candidate] = set()

    def wants(self, trajectory: Trajectory) -> bool:
        return self.policy.falls_short(trajectory.answer.score) and super().wants(trajectory)

    def draw(self, waiting: list[Trajectory], redraw: int) -> list[list[Completion]]:
        drawn = super().draw(waiting, redraw)
        self._asked.update(each.current for each in waiting)
        return [
            [replace(made, text=without_lead_in(each.current.text, made.text)) for made in replies]
            for each, replies in zip(waiting, drawn, strict=True)
        ]

    def choose(self, checked: dict[Trajectory, list[Candidate]]) -> None:
        for each, candidates in checked.items():
            before = each.current
            for candidate in candidates:
                candidate.objection = _objection(self.origins[each], candidate.text)
            if allowed := [candidate for candidate in candidates if not candidate.objection]:
                super().choose({each: allowed})
            else:
                each.objections.update(filter(None, [candidates[0].objection]))
                each.add(candidates[0], is_answer=False)
            # A change that fixed nothing may still have done harm, so no round builds on it.
            if each.current.objection or not each.current.score.beats(before.score):
                each.current = before

    def _decoding(self, trajectory: Trajectory, redraw: int) -> Decoding | None:
        """A model that only repeats a text is not asked again. A second try at one is sampled."""
        if redraw:
            return None
        usual = self.limits.decoding()
        return replace(usual, mode="sample") if trajectory.current in self._asked else usual


def _objection(draft: Candidate, text: str) -> str | None:
    if silences_checker(draft.text, text):
        return "silences"
    return reply_objection(draft.text, draft.score.feedback, text, cut_off=False)
