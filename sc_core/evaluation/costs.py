"""A policy's results in the user's units, per request and on top of the draft; and the choice.

Only drafts that fall short cost anything. So a figure is measured on those, and then scaled by
their share of all drafts.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sc_core.data.records import Score
from sc_core.evaluation import Metrics
from sc_core.evaluation.paired import ROUNDING
from sc_core.evaluation.trials import Policy, Result
from sc_core.metrics.bootstrap import Interval, mean_with_interval
from sc_core.settings.sections import CostSettings

REQUESTS = 1000
QUANTILES = {"p50": 0.5, "p95": 0.95}
RESAMPLES = 400


@dataclass(frozen=True)
class Measured:
    """Policies tried on one split."""

    target: float | None
    #: Counts of all drafts, of those at the target, and of those with a value below it.
    drafts: int
    passing: int
    short: int
    passing_value: float
    #: The row's own id and the draft's value, for each that was tried. With recorded retries,
    #: those that have some stand for all that fall short.
    ids: list[str]
    draft_values: list[float]
    results: Mapping[Policy, list[Result]]
    #: By kind of step: seconds that it took for one draft alone.
    seconds: Mapping[str, Sequence[float]]
    #: They take most of the time, and choosing reads none.
    with_intervals: bool = True

    @property
    def short_share(self) -> float:
        return self.short / self.drafts

    def mean(self, numbers: Sequence[float | None]) -> tuple[float, Interval]:
        """Over the tried drafts. Answers to one prompt are resampled together."""
        known = [(str(n), number) for n, number in enumerate(numbers) if number is not None]
        if not self.with_intervals:
            return sum(number for _, number in known) / max(len(known), 1), None
        mean, interval = mean_with_interval(known, {str(n): i for n, i in enumerate(self.ids)})
        return mean or 0.0, interval

    def reached(self, policy: Policy) -> list[float]:
        return [Score(each.value).reaches(self.target) for each in self.results[policy]]


def money(cost: CostSettings, tokens: tuple[float, float], seconds: tuple[float, float]) -> float:
    """From the generator's input and output tokens, and its seconds and all the others.

    A generator with token prices is somebody else's, so its time costs nothing more.
    """
    hours = (seconds[1] + (seconds[0] if cost.output_price is None else 0)) / 3600
    per_million = tokens[0] * (cost.input_price or 0) + tokens[1] * (cost.output_price or 0)
    return per_million / 1e6 + hours * (cost.machine_price or 0)


def spending(results: Sequence[Result], cost: CostSettings) -> list[float]:
    """Each draft's cost in money or, with no prices, in generator calls."""
    if cost.machine_price is None:
        return [each.calls for each in results]
    return [
        money(cost, (r.input_tokens, r.output_tokens), (r.generator_seconds, r.other_seconds))
        for r in results
    ]


def describe(measured: Measured, policy: Policy, cost: CostSettings) -> Metrics:
    results, share = measured.results[policy], measured.short_share
    scored = measured.passing + measured.short
    calls = sum(each.calls for each in results) / max(len(results), 1)

    def figure(name: str, numbers: Sequence[float], scale: Callable[[float], float]) -> Metrics:
        mean, interval = measured.mean(numbers)
        return {name: scale(mean), f"{name}_interval": interval and list(map(scale, interval))}

    found: Metrics = {"policy": list(policy), "calls": share * calls}
    found |= figure(
        "value",
        [each.value for each in results],
        lambda mean: (measured.passing_value + measured.short * mean) / scored,
    )
    if measured.target is not None:
        passing = measured.passing / measured.drafts
        found |= figure("at_target", measured.reached(policy), lambda mean: passing + share * mean)
    if cost.machine_price is not None:
        found |= figure("money", spending(results, cost), lambda mean: REQUESTS * share * mean)
    return found | _latencies(measured, results, cost)


def choose(described: Sequence[Metrics], cost: CostSettings) -> Metrics:
    """The most value within the budget; of equals the cheapest, and then the shortest."""
    allowed = [each for each in described if is_within(each, cost)]
    best = max(each["value"] for each in allowed)
    return min((each for each in allowed if each["value"] >= best - ROUNDING), key=_price)


def matching_retry(described: Sequence[Metrics], ours: Metrics) -> Metrics | None:
    """The cheapest plain retrying that is worth as much or, if none is, the one worth most."""
    plain = [each for each in described if each["policy"] and "correct" not in each["policy"]]
    if not plain:
        return None
    enough = min(ours["value"], max(each["value"] for each in plain)) - ROUNDING
    return min((each for each in plain if each["value"] >= enough), key=_price)


def is_within(described: Metrics, cost: CostSettings) -> bool:
    """A latency that is not known is not within a limit."""
    limits = {"money": cost.max_money, "p95": cost.max_seconds, "calls": cost.max_calls}
    return all(
        limit is None or (described.get(name) is not None and described[name] <= limit)
        for name, limit in limits.items()
    )


def _price(described: Metrics) -> tuple[float, float, int]:
    # Money holds measured seconds, so it is rounded, lest noise choose a step that does nothing.
    money = float(f"{described.get('money', 0):.2g}")
    return money, described["calls"], len(described["policy"])


def _latencies(measured: Measured, results: Sequence[Result], cost: CostSettings) -> Metrics:
    """Each step that a draft went through takes one of the times measured for its kind."""
    given = [cost.retry_seconds] if cost.retry_seconds else []
    samples = {"resample": given, "reask": given, "edit": given} | dict(measured.seconds)
    if any(not samples.get(step) for each in results for step in each.steps):
        return {}
    rng = np.random.default_rng(0)
    counts = {kind: np.array([r.steps.count(kind) for r in results], int) for kind in samples}
    counts = {kind: count for kind, count in counts.items() if count.any()}

    def quantiles(rows: Any, times: Mapping[str, Any]) -> list[float]:
        waits = np.zeros(len(rows))
        for kind, count in counts.items():
            for nth in range(count.max(initial=0)):
                waits += rng.choice(times[kind], len(rows)) * (count[rows] > nth)
        # The drafts that pass wait for nothing, and are the lowest part of the distribution.
        places = [1 - (1 - q) / max(measured.short_share, ROUNDING) for q in QUANTILES.values()]
        if not len(rows) or max(places) <= 0:
            return [0.0] * len(places)
        found = np.quantile(waits, np.maximum(places, 0))
        return [float(wait) if p > 0 else 0.0 for wait, p in zip(found, places, strict=True)]

    every = np.arange(len(results))
    again = [
        quantiles(
            rng.choice(every, len(every)),
            {kind: rng.choice(samples[kind], len(samples[kind])) for kind in counts},
        )
        for _ in range(RESAMPLES if len(every) > 1 and measured.with_intervals else 0)
    ]
    found: Metrics = dict(zip(QUANTILES, quantiles(np.tile(every, 50), samples), strict=True))
    for place, name in enumerate(QUANTILES):
        drawn = [each[place] for each in again]
        found[f"{name}_interval"] = np.percentile(drawn, [2.5, 97.5]).tolist() if drawn else None
    return found
