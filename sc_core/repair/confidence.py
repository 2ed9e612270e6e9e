"""How many wrong labels a kind of repair may have, and still be shown right often enough.

With all labels given at once, this is the one-sided test of Clopper and Pearson. People label one
case after another and stop when they like the result, so for them each look is made stricter, by
exactly enough that all looks together keep the risk (as in Pocock's group sequential tests).
"""

import math
from functools import lru_cache

#: Each halves the range in which the risk of one look is sought.
BISECTIONS = 12


def most_wrong(labels: int, min_right: float, risk: float) -> int:
    """The most wrong among so many labels that a rate of `min_right` gives with at most `risk`.

    It is -1 if even a perfect record would prove too little.
    """
    if min_right >= 1:
        return -1
    chance = 0.0
    for wrong in range(labels + 1):
        right = labels - wrong
        ways = math.lgamma(labels + 1) - math.lgamma(wrong + 1) - math.lgamma(right + 1)
        chance += math.exp(ways + right * math.log(min_right) + wrong * math.log1p(-min_right))
        if chance > risk:
            return wrong - 1
    return labels


@lru_cache(maxsize=1024)
def risk_of_a_look(first: int, last: int, min_right: float, risk: float) -> float:
    """The risk to test at, if a test may be made after any of the labels from `first` to `last`."""
    if first >= last:
        return risk
    low, high = 0.0, risk
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        if _chance_of_passing(first, last, min_right, middle) <= risk:
            low = middle
        else:
            high = middle
    return low


def _chance_of_passing(first: int, last: int, rate: float, risk: float) -> float:
    """At some look, for repairs that are right at exactly this rate."""
    # By the number of wrong labels so far: the chance of that, with no look passed yet.
    waiting = [1.0] + [0.0] * max(most_wrong(last, rate, risk), 0)
    passed = 0.0
    for labels in range(1, last + 1):
        one_fewer = [0.0, *waiting[:-1]]
        waiting = [a * rate + b * (1 - rate) for a, b in zip(waiting, one_fewer, strict=True)]
        if labels >= first:
            passing = most_wrong(labels, rate, risk) + 1
            passed += sum(waiting[:passing])
            waiting[:passing] = [0.0] * passing
    return passed
