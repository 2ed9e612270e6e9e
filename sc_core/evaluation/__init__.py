"""A system's metrics on a problem, from its trajectories."""

from typing import Any

#: What an evaluation found, as JSON. docs/reference/metrics.md describes the keys.
Metrics = dict[str, Any]
