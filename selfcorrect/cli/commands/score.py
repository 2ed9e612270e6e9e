"""Run your checker on the drafts in a file.

It prints one line of JSON for each row, with the draft's value and the checker's feedback.
"""

import logging
import statistics
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from selfcorrect.cli.commands import add_config, add_overrides, add_rows

if TYPE_CHECKING:
    from sc_core.data.records import Row, Score


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    add_rows(parser)
    add_overrides(parser)


def run(arguments: Namespace) -> None:
    from sc_core.problems import build_problem
    from sc_core.settings.file import load_settings
    from selfcorrect.cli.rows import given_rows, print_json_line

    problem = build_problem(load_settings(arguments.config, arguments.overrides))
    # With no training file, `problem.columns` can only be meant for this one.
    must_map = problem.settings.problem.train is None
    rows = given_rows(
        arguments.file, problem, _has_draft, problem.check_scorable, must_map=must_map
    )
    size, scores = problem.settings.loop.shard_size, []
    for first in range(0, len(rows), size):
        batch = rows[first : first + size]
        scores += problem.judge(batch, [row.draft or "" for row in batch])
        for row, score in zip(batch, scores[first:], strict=True):
            extras = {"parts": score.parts, "error": score.error}
            shown = {"id": row.id, "value": score.value, "feedback": score.feedback}
            print_json_line(shown | {key: extra for key, extra in extras.items() if extra})
    _summarize(scores, problem.target)


def _summarize(scores: list["Score"], target: float | None) -> None:
    log = logging.getLogger("selfcorrect")
    values = [score.value for score in scores if score.value is not None]
    if values:
        drafts = "draft" if len(values) == 1 else "drafts"
        summary = f"Scored {len(values)} {drafts}: mean value {statistics.mean(values):.4g}"
        if target is not None:
            failing = len(values) - sum(score.reaches(target) for score in scores)
            summary += f", {failing} below the target of {target:g}"
        log.info("%s.", summary)
    if unscored := len(scores) - len(values):
        cause = next((f" The first cause: {score.error}" for score in scores if score.error), "")
        log.warning("%d of %d rows got no value.%s", unscored, len(scores), cause)


def _has_draft(row: "Row") -> None:
    if row.draft is None:
        raise ValueError(
            'has no `draft` to score. Add one, or map yours with columns = { draft = "Yours" }'
        )
