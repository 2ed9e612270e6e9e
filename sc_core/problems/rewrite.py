"""Edit a given draft towards its references. The value is a metric against them, up to 1."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from sc_core.data.records import Row, Score
from sc_core.generators import generator_kind
from sc_core.metrics.references import METRICS, Item
from sc_core.problems.base import Problem

#: The share of its words that the baseline `shorten` keeps of a draft.
SHORTENED = 0.7


class RewriteProblem(Problem):
    line_column = "draft"
    target = 1.0
    needs_gold = True
    supervised = True

    def read_row(self, fields: dict[str, Any]) -> Row:
        if fields.get("draft") is None and not (fields.get("prompt") or fields.get("messages")):
            raise ValueError(f"has no `draft` to edit (its columns: {', '.join(fields)})")
        row = super().read_row(fields)
        # A table cannot tell an empty draft, which means to write from nothing, from none.
        drafted = row.draft is not None or generator_kind(self.settings)
        return row if drafted else replace(row, draft="")

    def word_prompt(self, columns: dict[str, Any]) -> str:
        return super().word_prompt(columns) if self.template else ""

    def check_scorable(self, row: Row) -> None:
        if not row.references:
            raise ValueError("has no `references`. Add what the draft should become")

    def identity(self, row: Row) -> object:
        return row.prompt, row.draft

    def score(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score]:
        metric = METRICS[self.settings.problem.metric]
        formula, scores = metric.smoothed or metric.formula, []
        for row, text in zip(rows, texts, strict=True):
            # People's rewrites differ, and none of them is to be improved into another.
            if text in row.references:
                scores.append(Score(1.0))
                continue
            item = Item(row.draft or "", text, tuple(row.references))
            share = formula(metric.statistics([item])[0]) / 100
            scores.append(Score(min(1 - share if metric.lower_is_better else share, 0.999)))
        return scores

    def baselines(self) -> dict[str, Callable[[Row, str], str]]:
        return {"shorten": _shorten}

    def reference_metrics(self) -> list[str]:
        return list(dict.fromkeys([self.settings.problem.metric, *super().reference_metrics()]))


def _shorten(row: Row, draft: str) -> str:
    words = draft.split()
    return " ".join(words[: round(SHORTENED * len(words))])
