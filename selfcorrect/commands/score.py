"""Print the value and feedback of each row's draft, as JSON Lines."""

import json
import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from selfcorrect.commands import add_config, add_overrides

if TYPE_CHECKING:
    from sc_core.records import Row


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("file", metavar="FILE", type=Path, help="the rows; - is standard input")
    add_overrides(parser)


def run(arguments: Namespace) -> None:
    from sc_core.inputs.rows import read_rows
    from sc_core.problems import build_problem
    from sc_core.settings_file import load_settings

    problem = build_problem(load_settings(arguments.config, arguments.overrides))
    rows = read_rows(arguments.file, problem, _has_draft, problem.check_scorable)
    size, unscored = problem.settings.loop.shard_size, 0
    for first in range(0, len(rows), size):
        batch = rows[first : first + size]
        for row, score in zip(
            batch, problem.judge(batch, [row.draft or "" for row in batch]), strict=True
        ):
            extras = {
                key: v for key, v in {"parts": score.parts, "error": score.error}.items() if v
            }
            print(
                json.dumps(
                    {"id": row.id, "value": score.value, "feedback": score.feedback} | extras
                )
            )
            unscored += score.value is None
    if unscored:
        logging.getLogger("selfcorrect").warning("%d of %d rows got no value.", unscored, len(rows))


def _has_draft(row: "Row") -> None:
    if row.draft is None:
        raise ValueError(
            'has no `draft` to score. Add one, or map yours with columns = { draft = "Yours" }'
        )
