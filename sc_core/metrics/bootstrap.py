"""Percentile bootstrap intervals over prompts."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

RESAMPLES = 2000


def mean_with_interval(
    values: Iterable[tuple[str, float]],
) -> tuple[float | None, list[float] | None]:
    """The mean and 95% interval of (prompt id, value). One prompt's samples move together."""
    by_prompt = defaultdict(list)
    for prompt_id, value in values:
        by_prompt[prompt_id].append(value)
    means = np.array([sum(samples) / len(samples) for samples in by_prompt.values()])
    if len(means) < 2:
        return (float(means[0]) if len(means) else None), None
    dice = np.random.default_rng(0)
    resampled = [means[dice.integers(len(means), size=len(means))].mean() for _ in range(RESAMPLES)]
    return float(means.mean()), [float(end) for end in np.percentile(resampled, [2.5, 97.5])]
