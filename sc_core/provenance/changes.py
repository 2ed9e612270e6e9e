"""Which settings may change during a run, and from when."""

from collections.abc import Iterable
from typing import Any

#: No stage reads these, so a change of them takes effect at once.
OPERATIONAL = (
    "compute.",
    "cost.",
    "loop.iterations",
    "inference.min_right",
    "inference.suggest",
    "inference.search_seconds",
    "problem.value_seconds",
    "problem.value_retries",
    "problem.failure_budget",
    "generator.api_key_env",
    "generator.concurrency",
    "generator.max_requests",
    "generator.request_",
    "generator.revision",
    "corrector.revision",
    "corrector.base_url",
    "corrector.api_key_env",
    "corrector.max_lossy_share",
)
#: Files of rows. A run takes in what they gain, and only `evaluate` reads the last.
SOURCES = ("problem.train", "problem.validation", "problem.test")
#: Those that name the value's code and files.
VALUE_KEYS = ("problem.kind", "problem.value", "problem.values", "problem.depends_on")
#: Finished work has made these what they are: the splits, the first pool, the models' shapes.
FIXED = (
    *("problem.columns", "problem.encoding", "problem.template", "problem.group_by"),
    *("problem.validation_share", "problem.test_share", "evaluation.samples"),
    *("loop.logs", "loop.seed", "loop.shard_size", "loop.feedback", "loop.examples"),
    *("corrector.", "generator.finetune_"),
)
OF_LEARNING = tuple(
    f"corrector.{key}" for key in ("learning_rate", "dropout", "copy_weight", "blind_share")
)


def matching(keys: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """The keys that are listed, or that begin as a pattern does that ends in `*`."""
    exact = set(patterns)
    beginnings = tuple(pattern.removesuffix("*") for pattern in exact if pattern.endswith("*"))
    return [key for key in keys if key in exact or key.startswith(beginnings)]


def is_binding(key: str) -> bool:
    """Whether a change of it must wait for the next iteration.

    Nothing is trained on the labels that `evaluation.right` gives, so it may change at any time.
    """
    return key not in (*SOURCES, "evaluation.right", "evaluation.judge")


def recorded(flat: dict[str, Any]) -> dict[str, Any]:
    """Those settings that an iteration keeps a record of."""
    return {key: value for key, value in flat.items() if not key.startswith(OPERATIONAL)}


def may_change(key: str, is_renamed: bool, on_logs: bool) -> bool:
    """From the next iteration on. If not `is_renamed`, only the file that it names was edited."""
    if key == "problem.kind":
        return not is_renamed
    if key.startswith(FIXED):
        return key in OF_LEARNING
    # The baselines must be the model that wrote the drafts. In logs, that is the user's to say.
    return not key.startswith("generator.") or key == "generator.base_url" or on_logs
