"""Whether the whole policy gains with another checkpoint, on the same held-out drafts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from sc_core.evaluation.cases import RETRY, Case, Cases, Result
from sc_core.evaluation.paired import ROUNDING, differences
from sc_core.repair.policy import CORRECT
from sc_core.repair.trust import Trust

#: With fewer labelled retries than this, they say too little of what a retry would have given.
ENOUGH_RETRIES = 10
#: One draft's results under the served checkpoint and under the new one.
Pair = tuple[Result, Result]


@dataclass(frozen=True)
class Side:
    cases: Cases
    trust: Trust


@dataclass(frozen=True)
class Comparison:
    gains: bool
    reason: str
    #: The lead in mean value, on so many drafts.
    difference: float
    drafts: int


def compare(served: Side, new: Side, steps: Sequence[str], min_right: float) -> Comparison:
    """For no corrector, `served` is the new side with its corrector barred."""
    old = {case.key: case for case in served.cases.cases}
    shared = sorted(
        (case for case in new.cases.cases if case.key in old), key=lambda case: case.order
    )

    def results(case: Case, taken: Sequence[str]) -> Pair:
        before = served.cases.result(old[case.key], taken, served.trust)
        return before, new.cases.result(case, taken, new.trust)

    whole = {case.key: results(case, steps) for case in shared}
    leads = differences(
        {key: before.answer.value for key, (before, _) in whole.items()},
        {key: after.answer.value for key, (_, after) in whole.items()},
    )
    lead = math.fsum(leads.values()) / max(len(leads), 1)

    local = [step for step in steps if step != RETRY]
    changed = [case for case in shared if _differ(results(case, local))]
    labelled = [case for case in changed if _is_labelled(results(case, local))]
    if not any(_differ(pair) for pair in whole.values()):
        is_idle = not any(after.by == CORRECT for _, after in whole.values())
        gains, reason = False, "it would deliver nothing" if is_idle else "its answers are the same"
    elif new.cases.steered and any(_has_label(results(case, local)) for case in labelled):
        # Retries are labelled in the same order. Past the first gap only failing ones are known.
        retried = (whole[case.key] for case in labelled if RETRY in case.answers)
        known = list(takewhile(_is_labelled, retried))
        if len(known) >= min(ENOUGH_RETRIES, len(labelled)):
            gains, reason = _by_labels(known, None)
        else:
            may_err = min_right > 0 or served.trust.barred == CORRECT
            pairs = [results(case, local) for case in labelled]
            gains, reason = _by_labels(pairs, min_right if may_err else None)
    else:
        calls = sum(after.calls - before.calls for before, after in whole.values())
        gains = lead > ROUNDING or (lead >= -ROUNDING and calls < 0)
        reason = f"{lead:+.3f} in mean value and {calls:+d} retries, with no labels"
    return Comparison(gains, reason, lead, len(leads))


def _by_labels(pairs: list[Pair], min_right: float | None) -> tuple[bool, str]:
    """`min_right` is given where nothing shows what a retry would have answered.

    A draft that was left failing then has no wrong answer to compare with, and the user's own bar
    says how many of its repairs may be wrong.
    """
    right = sum((after.state == "right") - (before.state == "right") for before, after in pairs)
    wrong = sum((after.state == "wrong") - (before.state == "wrong") for before, after in pairs)
    calls = sum(after.calls - before.calls for before, after in pairs)
    reason = f"{right:+d} right, {wrong:+d} wrong and {calls:+d} retries"
    if min_right is not None:
        states = [after.state for before, after in pairs if before.state == "failing"]
        repaired = states.count("right") + states.count("wrong")
        if states.count("right") >= max(min_right * repaired, 1):
            wrong -= states.count("wrong")
            reason += ", which is within inference.min_right" * ("wrong" in states)
    is_no_worse = right >= 0 and wrong <= 0
    return is_no_worse and (right > 0 or wrong < 0 or calls < 0), reason


def _differ(pair: Pair) -> bool:
    before, after = pair
    return (before.answer.text, before.calls) != (after.answer.text, after.calls)


def _is_labelled(pair: Pair) -> bool:
    return all(result.state != "unlabelled" for result in pair)


def _has_label(pair: Pair) -> bool:
    return any(result.state in ("right", "wrong") for result in pair)
