"""Asking the user's own model again, for its whole answer, or only for the edits that fix it."""

from collections.abc import Iterator, Sequence
from functools import partial

from sc_core.base.grouping import grouped
from sc_core.data.records import Completion
from sc_core.repair.candidates import Candidate, Costs, Trajectory, tally
from sc_core.repair.gaming import silences_checker
from sc_core.repair.policy import CORRECT, RETRIES, WHOLE_RETRIES, Policy
from sc_core.repair.replacements import leaves_a_hole
from sc_core.repair.steps.base import Step, Wave

#: In characters, about 200 tokens. Edits take some 50, and the prompt is paid for either way.
LONG_DRAFT = 800


class Retry(Step):
    def propose(self, costs: Costs) -> Iterator[Wave]:
        if not self.live:
            return
        replies = self._replies()
        tally((reply for reply in replies if reply.calls or reply.text), "generator", costs)
        yield [
            (each, self._candidate(each, reply))
            for each, reply in zip(self.live, replies, strict=True)
        ]

    def _replies(self) -> list[Completion]:
        replies = {}
        for each in self.live:
            early = each.early_retry
            if early and early.step == self.name and early.current is each.current:
                each.early_retry = None
                replies[each] = early.result()
        if unasked := [each for each in self.live if each not in replies]:
            replies.update(zip(unasked, self.tools.retry(self.name, unasked), strict=True))
        return [replies[each] for each in self.live]

    def _candidate(self, trajectory: Trajectory, reply: Completion) -> Candidate:
        from sc_core.repair.replies import without_lead_in  # Its patterns are slow to compile.

        written = Candidate.written(reply, self.name, trajectory.current)
        text = without_lead_in(trajectory.draft.text, reply.text)
        if self.name != "reask" or text == reply.text:
            return written
        return Candidate(text, self.name, written, cost=reply)

    def choose(self, checked: dict[Trajectory, list[Candidate]]) -> None:
        for each, (reply,) in checked.items():
            each.retries += 1
            each.seen.append(reply.text)
            reply.objection = self._objection(each, reply)
            if reply.objection is None:
                each.offer(reply)
            else:
                each.objections[reply.objection] += 1
                each.add(reply, is_answer=False)

    def _objection(self, trajectory: Trajectory, reply: Candidate) -> str | None:
        from sc_core.repair.replies import reply_objection

        if reply.cost and reply.cost.skipped in ("refused", "filtered"):
            return "refuses"
        if reply.score.value is None:
            return None
        # A text that continues its prompt has no end but the limit on tokens.
        cut_off = reply.cut_off and not self.tools.problem.continues_prompt
        feedback = trajectory.current.score.feedback
        return reply_objection(trajectory.draft.text, feedback, reply.text, cut_off)


class AskingForEdits(Retry):
    """The tools apply the model's edits, so a reply arrives here as the edited text."""

    def wants(self, trajectory: Trajectory) -> bool:
        return can_be_edited(trajectory) and super().wants(trajectory)

    def choose(self, checked: dict[Trajectory, list[Candidate]]) -> None:
        """Edits that do not pass leave no trace on the whole retry that follows them."""
        for each, (edited,) in checked.items():
            is_repair = edited.score.repairs(each.answer.score, self.tools.target)
            if is_repair and not edited.is_absent:
                edited.objection = self._objection(each, edited)
                if edited.objection is None:
                    each.offer(edited)
                    continue
                each.objections[edited.objection] += 1
            each.add(edited, is_answer=False)

    def _objection(self, trajectory: Trajectory, reply: Candidate) -> str | None:
        before = trajectory.current
        if silences_checker(before.text, reply.text):
            return "silences"
        if leaves_a_hole(before.text, before.score.feedback, reply.text):
            return "drops"
        return super()._objection(trajectory, reply)


def start_early(correcting: Step, later_steps: Sequence[str]) -> None:
    """Send the retries that are likely to follow the corrector's step."""
    racers = []
    for each in filter(partial(_is_likely_declined, correcting.policy), correcting.live):
        fitting = RETRIES if can_be_edited(each) else WHOLE_RETRIES
        if step := next((name for name in later_steps if name in fitting), None):
            racers.append((step, each))
    for step, trajectories in grouped(racers).items():
        # Copies, since the corrector changes them meanwhile.
        started = correcting.tools.start_retries(step, [each.copy() for each in trajectories])
        for each, early in zip(trajectories, started, strict=False):
            each.early_retry = early


def _is_likely_declined(policy: Policy, trajectory: Trajectory) -> bool:
    if policy.track_record is None or trajectory.early_retry:
        return False
    if not policy.falls_short(trajectory.answer.score):
        return False
    feedback = trajectory.current.score.feedback
    if not policy.trust.allows(CORRECT, feedback):
        return True
    # Under a budget for calls, none is spent that might not be needed.
    return policy.settings.cost.max_calls is None and policy.track_record.usually_declines(feedback)


def can_be_edited(trajectory: Trajectory) -> bool:
    """A request with a schema or with tools would force the list of edits into that form."""
    text = trajectory.current
    return len(text.text) >= LONG_DRAFT and not (text.cut_off or trajectory.row.has_demands)
