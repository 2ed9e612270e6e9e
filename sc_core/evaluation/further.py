"""A problem's further metrics: metrics against references, and its own by prompt."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sc_core.evaluation.outcomes import Outcome, shared_ids
from sc_core.metrics import captions
from sc_core.metrics.bootstrap import interval_of_sum, mean_with_interval, verdict
from sc_core.metrics.references import METRICS, Item
from sc_core.problems.base import Problem


class Further:
    """Of one system's outcomes. Those that are slow to compute need `thorough`."""

    def __init__(self, outcomes: Sequence[Outcome], problem: Problem, thorough: bool) -> None:
        ids, texts = [o.prompt_id for o in outcomes], [o.text for o in outcomes]
        self.by_prompt = problem.metrics_by_prompt(ids, texts, thorough)
        covered = [outcome for outcome in outcomes if outcome.row.references]
        self.clusters = shared_ids(outcomes)
        self.ids = [self.clusters[outcome.prompt_id] for outcome in covered]
        self.items = [Item(o.draft, o.text, tuple(o.row.references)) for o in covered]
        names = problem.reference_metrics() if covered else []
        self.statistics = {n: METRICS[n].statistics(self.items) for n in names if n in METRICS}
        self.captions = [name for name in names if thorough and name in captions.NAMES]

    def describe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Each figure by name, and the intervals of those that have one."""
        metrics, intervals = {}, {}
        for name, values in self.by_prompt.items():
            metrics[name], intervals[name] = mean_with_interval(values.items(), self.clusters)
        for name, rows in self.statistics.items():
            metrics[name] = METRICS[name].score(self.items)
            intervals[name] = interval_of_sum(self.ids, rows, METRICS[name].formula)
        metrics |= {name: captions.caption_score(name, self.items) for name in self.captions}
        return metrics, intervals

    def added_to(self, row: dict[str, Any]) -> dict[str, Any]:
        """A row of `describe_outcomes`, with these metrics and their intervals."""
        metrics, intervals = self.describe()
        return row | {"metrics": row["metrics"] | metrics, "intervals": intervals}

    def against(self, baseline: "Further") -> dict[str, Any]:
        """The paired difference in each figure that has an interval."""
        found: dict[str, Any] = {}
        for name, values in self.by_prompt.items():
            theirs = baseline.by_prompt[name]
            leads = ((key, value - theirs[key]) for key, value in values.items())
            difference, interval = mean_with_interval(leads, self.clusters)
            found[name] = {"difference": difference, "interval": interval}
        for name, rows in self.statistics.items():
            found[name] = self._corpus_difference(
                name, np.hstack([rows, baseline.statistics[name]])
            )
        return found

    def _corpus_difference(self, name: str, both: Any) -> dict[str, Any]:
        metric, half = METRICS[name], both.shape[1] // 2

        def difference(total: Any) -> float:
            return metric.formula(total[:half]) - metric.formula(total[half:])

        interval = interval_of_sum(self.ids, both, difference)
        said = verdict(interval, metric.lower_is_better)
        return {"difference": difference(both.sum(0)), "interval": interval, "verdict": said}
