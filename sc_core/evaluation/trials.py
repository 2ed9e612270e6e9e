"""Trying policies on held-out drafts: what each makes of those that fall short, and what it spends.

Nothing here knows a price, so new prices cost no call.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sc_core.base.digests import digest
from sc_core.data.records import Completion, prompt_text
from sc_core.problems.survey import retries
from sc_core.repair import policy as policies
from sc_core.repair.candidates import Costs, Trajectory, tally
from sc_core.repair.loop import repair
from sc_core.repair.tools import Tools, retry_request
from sc_core.settings.sections import PolicyStep

Policy = tuple[PolicyStep, ...]
RETRIES = (1, 2, 3)
#: Plain retrying also gets so many. It is the baseline. A repeated text wastes one of its tries.
MOST_RETRIES = 6
#: For a text whose tokens nobody counted, such as a recorded one.
CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class Result:
    """What a policy made of one draft, and spent on it. Seconds are its share of a batch's."""

    text: str
    value: float
    #: Those that it went through before it reached the target.
    steps: tuple[str, ...] = ()
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    generator_seconds: float = 0.0
    #: Of correcting and checking.
    other_seconds: float = 0.0


def plain_retries(kinds: Sequence[PolicyStep]) -> list[Policy]:
    return [(kind,) * count for kind in kinds for count in (*RETRIES, MOST_RETRIES)]


def candidates(kinds: Sequence[PolicyStep]) -> list[Policy]:
    """Retries of one kind: alone, after a correction, or each corrected in turn."""
    found: list[Policy] = [("correct",)]
    for again in plain_retries(kinds):
        in_turn: Policy = ("correct", *(again[0], "correct") * len(again))
        mixed: list[Policy] = [("correct", *again), in_turn[:-1], in_turn]
        found += [again, *mixed] if len(again) in RETRIES else [again]
    return list(dict.fromkeys(found))


class Trials:
    """Policies that begin alike share those steps, and no retry is paid for twice.

    Each has the exact repairs, so that a corrector gets no credit for those.
    """

    def __init__(self, short: list[Trajectory], policy: policies.Policy) -> None:
        """`policy` gives the tools and the trust. Its steps are not read."""
        self.tools = _SavingRetries(policy.tools)
        self.policy = replace(policy, tools=self.tools)
        #: What was really spent.
        self.costs = self.tools.costs
        repair(short, replace(self.policy, steps=policies.all_steps([])))
        firsts = [Result(each.answer.text, each.answer.score.value or 0.0) for each in short]
        self._states = {Policy(): (short, firsts)}

    def results(self, policy: Policy) -> list[Result]:
        return self._state(policy)[1]

    def _state(self, policy: Policy) -> tuple[list[Trajectory], list[Result]]:
        if policy not in self._states:
            before, results = self._state(policy[:-1])
            after = [each.copy() for each in before]
            self._states[policy] = after, self._step(policy[-1], after, results)
        return self._states[policy]

    def _step(
        self, step: PolicyStep, every: list[Trajectory], before: list[Result]
    ) -> list[Result]:
        waiting = [each for each in every if self.policy.falls_short(each.answer.score)]
        if step == "correct":
            waiting = [each for each in waiting if (step, each.current.text) not in each.done]
        self.tools.asked.clear()
        began = time.perf_counter()
        spent = repair(waiting, replace(self.policy, steps=policies.all_steps([step])[1:]))
        seconds = time.perf_counter() - began - self.tools.take_waited()
        self.costs["corrector_calls"] += sum(costs["corrector_calls"] for costs in spent)
        results = dict(zip(every, before, strict=True))
        for each in waiting:
            # Edits that fail are followed by a whole retry, so a step may make two calls.
            asked = [call for call in self.tools.asked[each] if call.reply.calls]
            if step == "correct" or asked:
                old, replies = results[each], [call.reply for call in asked]
                results[each] = Result(
                    text=each.answer.text,
                    value=each.answer.score.value or 0.0,
                    steps=(*old.steps, *([call.step for call in asked] or [step])),
                    calls=old.calls + sum(reply.calls for reply in replies),
                    input_tokens=old.input_tokens + sum(reply.input_tokens for reply in replies),
                    output_tokens=old.output_tokens + sum(reply.tokens for reply in replies),
                    generator_seconds=old.generator_seconds + sum(call.seconds for call in asked),
                    other_seconds=old.other_seconds + seconds / len(waiting),
                )
        return list(results.values())


class _Call(NamedTuple):
    step: str
    reply: Completion
    seconds: float


class _SavingRetries(Tools):
    """Keeps each retry, with the seconds that it took."""

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools.problem, tools.corrector, tools.generator, tools.temperature)
        self.costs = Costs(float)
        #: The calls that each draft needed, whether they were made now or saved earlier.
        self.asked = defaultdict[Trajectory, list[_Call]](list)
        self._calls: dict[str, _Call] = {}
        self._waited = 0.0

    def take_waited(self) -> float:
        """The seconds spent waiting for the generator since this was last asked."""
        waited, self._waited = self._waited, 0.0
        return waited

    def retry(self, step: str, trajectories: Sequence[Trajectory]) -> list[Completion]:
        keys = {each: digest(retry_request(step, each), retries(each.row)) for each in trajectories}
        new = {key: each for each, key in keys.items() if key not in self._calls}
        if new:
            began = time.perf_counter()
            replies = super().retry(step, list(new.values()))
            seconds = time.perf_counter() - began
            self._waited += seconds
            if self.generator:
                tally(replies, "generator", self.costs)
            for (key, each), reply in zip(new.items(), replies, strict=True):
                prompt, _ = retry_request(step, each)
                counted = _with_tokens(reply, prompt_text(prompt))
                self._calls[key] = _Call(step, counted, seconds / len(new))
        for each, key in keys.items():
            self.asked[each].append(self._calls[key])
        return [self._calls[key].reply for key in keys.values()]


def time_steps(
    short: list[Trajectory], steps: Sequence[PolicyStep], policy: policies.Policy
) -> tuple[dict[str, list[float]], Costs]:
    """The seconds that each kind of step takes for one draft alone, as a request waits for it."""
    seconds, costs = dict[str, list[float]](), Costs(float)
    for step in steps:
        # The first one loads and warms up what the step needs, so it is not counted.
        for number, each in enumerate([*short[:1], *short]):
            alone = replace(each.copy(), seed=each.seed + number + 1)
            began = time.perf_counter()
            for spent in repair([alone], replace(policy, steps=policies.all_steps([step])[1:])):
                costs.update({name: costs[name] + amount for name, amount in spent.items()})
            if number:
                seconds.setdefault(step, []).append(time.perf_counter() - began)
    return seconds, costs


def _with_tokens(made: Completion, prompt: str) -> Completion:
    def guess(text: str) -> int:
        return -(-len(text) // CHARACTERS_PER_TOKEN) if made.calls else 0

    return replace(
        made,
        tokens=made.tokens or guess(made.text),
        input_tokens=made.input_tokens or guess(prompt),
    )
