"""Records as the problem's rows, with every fault traced to its file and line."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sc_core.errors import SelfcorrectError
from sc_core.inputs.formats import Record, check_limits, column_name, read_records
from sc_core.problems.base import Problem
from sc_core.records import Row

Check = Callable[[Row], None]


def read_fields(path: Path, problem: Problem) -> Iterator[Record]:
    mapped = map(column_name, problem.settings.problem.columns.values())
    return read_records(path, {*problem.known_columns(), *mapped}, problem.line_column)


def read_rows(path: Path, problem: Problem, *checks: Check) -> list[Row]:
    """Every row of a file. A check raises ValueError to refuse a row."""
    rows = [
        to_row(fields, number, where, problem, *checks)
        for number, (where, fields) in enumerate(read_fields(path, problem), 1)
    ]
    if not rows:
        logging.getLogger("selfcorrect").warning("%s has no rows.", path)
    return rows


def to_row(
    fields: dict[str, Any], number: int, where: str, problem: Problem, *checks: Check
) -> Row:
    """A row without an `id` is known by its `number`."""
    try:
        check_limits(fields)
        named = renamed(fields, problem)
        if named.get("id") is None:
            named["id"] = number
        row = problem.read_row(named)
        for check in checks:
            check(row)
    except ValueError as error:
        raise SelfcorrectError(f"{where}: {error}.") from error
    return row


def renamed(fields: dict[str, Any], problem: Problem) -> dict[str, Any]:
    """The fields under our names, whatever their case and spacing."""
    mapping = problem.settings.problem.columns
    ours = {column_name(theirs): name for name, theirs in mapping.items()}
    known = problem.known_columns()
    named: dict[str, Any] = {}
    for key, value in fields.items():
        if (plain := column_name(key)) not in ours:
            name = plain if plain in known else key
            if name in named:
                raise ValueError(f"has two columns for {name!r}. Keep one")
            named[name] = value
    named.update({ours[column_name(k)]: v for k, v in fields.items() if column_name(k) in ours})
    return named
