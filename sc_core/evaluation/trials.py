"""Trying policies on held-out drafts: what each makes of those that fall short, and what it spends.

Nothing here knows a price, so new prices cost no call.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sc_core.base.digests import digest
from sc_core.correctors.base import Corrector
from sc_core.data.records import Completion, prompt_text
from sc_core.problems.base import Problem
from sc_core.problems.survey import retries
from sc_core.repair.policy import Retry, retry_request, take_step, waiting_for
from sc_core.repair.rounds import Costs, Trajectory, tally
from sc_core.settings.sections import PolicyStep

Policy = tuple[PolicyStep, ...]
RETRIES = (1, 2, 3)
#: Plain retrying also gets so many. It is the rival, and a repeated text wastes one of its tries.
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


def recorded_retry(step: PolicyStep, waiting: list[Trajectory]) -> list[Completion]:
    """The log's own next attempts, which end where the log does."""
    left = [retries(each.row)[each.retries :] for each in waiting]
    return [
        Completion(texts[0]) if texts else Completion("", calls=0, cut_off=True) for texts in left
    ]


class Trials:
    """Policies that begin alike share those steps, and no retry is paid for twice."""

    def __init__(
        self, short: list[Trajectory], corrector: Corrector, retry: Retry, problem: Problem
    ) -> None:
        self.corrector, self.retry, self.problem = corrector, retry, problem
        #: What was really spent.
        self.costs = Costs(float)
        drafts = [Result(each.answer.text, each.answer.score.value or 0.0) for each in short]
        self._states = {Policy(): (short, drafts)}
        self._answers: dict[str, tuple[Completion, float]] = {}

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
        waiting = waiting_for(step, every, self.problem)
        # Asked first, so that the step's own time is that of checking.
        asked = [] if step == "correct" else self._ask(step, waiting)
        texts = [made for made, _ in asked]
        began = time.perf_counter()
        spent = take_step(waiting, step, self.corrector, lambda *_: texts, self.problem)
        seconds = (time.perf_counter() - began) / max(len(waiting), 1)
        self.costs["corrector_calls"] += sum(costs["corrector_calls"] for costs in spent)
        places, results = {id(each): place for place, each in enumerate(every)}, list(before)
        for number, each in enumerate(waiting):
            made, wait = asked[number] if asked else (Completion("", calls=0), 0.0)
            if step == "correct" or made.calls:
                old = before[places[id(each)]]
                results[places[id(each)]] = Result(
                    *(each.answer.text, each.answer.score.value or 0.0, (*old.steps, step)),
                    calls=old.calls + made.calls,
                    input_tokens=old.input_tokens + made.input_tokens,
                    output_tokens=old.output_tokens + made.tokens,
                    generator_seconds=old.generator_seconds + wait,
                    other_seconds=old.other_seconds + seconds,
                )
        return results

    def _ask(self, step: PolicyStep, waiting: list[Trajectory]) -> list[tuple[Completion, float]]:
        requests = [retry_request(step, each) for each in waiting]
        keys = [
            digest(request, retries(each.row))
            for request, each in zip(requests, waiting, strict=True)
        ]
        if new := list({key: n for n, key in enumerate(keys) if key not in self._answers}.values()):
            began = time.perf_counter()
            texts = self.retry(step, [waiting[n] for n in new])
            seconds = (time.perf_counter() - began) / len(new)
            if self.retry is not recorded_retry:
                tally(texts, "generator", self.costs)
            for n, made in zip(new, texts, strict=True):
                self._answers[keys[n]] = _with_tokens(made, prompt_text(requests[n][0])), seconds
        return [self._answers[key] for key in keys]


def time_steps(
    short: list[Trajectory],
    steps: Sequence[PolicyStep],
    corrector: Corrector,
    retry: Retry,
    problem: Problem,
) -> tuple[dict[str, list[float]], Costs]:
    """The seconds that each kind of step takes for one draft alone, as a request waits for it."""
    seconds, costs = dict[str, list[float]](), Costs(float)
    for step in steps:
        # The first one loads and warms up what the step needs, so it is not counted.
        for number, each in enumerate([*short[:1], *short]):
            alone = replace(each.copy(), seed=each.seed + number + 1)
            began = time.perf_counter()
            for spent in take_step([alone], step, corrector, retry, problem):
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
