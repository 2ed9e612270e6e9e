"""Pairs from the better answers that a failing row records: its retries and its references."""

from collections.abc import Iterator
from typing import Any

from sc_core.pairs.base import Draft, Logs, Made, Source
from sc_core.problems.survey import retries


class Retries(Source):
    name = "retries"
    query = "retries"
    makes_texts = True

    def texts(self, logs: Logs, surveyed: Any, seed: int) -> Iterator[Made]:
        for draft in logs.failing:
            yield from recorded_answers(logs, draft)


def recorded_answers(logs: Logs, draft: Draft) -> list[Made]:
    """The row's retries and references that are better than its draft."""
    return [
        *logs.better_texts(draft, retries(draft.row), "retry"),
        *logs.better_texts(draft, draft.row.references, "reference"),
    ]
