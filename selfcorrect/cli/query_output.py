"""A query's result as a table, CSV or JSON, a page at a time."""

import csv
import json
import math
import sys
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from selfcorrect.report.terminal import print_table, printable

PAGE_ROWS = 1000
FORMULA_STARTS = ("=", "+", "-", "@")


def print_result(result: Any, form: str) -> None:
    header = [column[0] for column in result.description]
    pages = iter(lambda: result.fetchmany(PAGE_ROWS), [])
    {"table": _print_tables, "csv": _print_csv, "json": _print_json}[form](header, pages)


def _print_tables(header: list[str], pages: Iterator[list[Any]]) -> None:
    print_table(header, next(pages, []))
    for page in pages:
        print_table(header, page)


def _print_csv(header: list[str], pages: Iterator[list[Any]]) -> None:
    writer = csv.writer(sys.stdout)
    # A terminal would obey control characters. A file keeps every text as it is.
    shown = _for_terminal if sys.stdout.isatty() else inert
    writer.writerow(map(shown, header))
    for page in pages:
        writer.writerows(map(shown, row) for row in page)


def _for_terminal(cell: object) -> object:
    return inert(printable(cell)) if isinstance(cell, str) else cell


def _print_json(header: list[str], pages: Iterator[list[Any]]) -> None:
    separator = "["
    for page in pages:
        for row in page:
            print(
                separator,
                json.dumps(json_ready(dict(zip(header, row, strict=True)))),
                sep="\n",
                end="",
            )
            separator = ","
    print("[]" if separator == "[" else "\n]")


def inert(cell: object) -> object:
    """A spreadsheet reads text after an apostrophe as text. Numbers stay numbers."""
    if isinstance(cell, str) and (
        cell.lstrip().startswith(FORMULA_STARTS) or cell.startswith(("\t", "\r"))
    ):
        return f"'{cell}"
    return cell


def json_ready(cell: Any) -> Any:
    if isinstance(cell, dict):
        return {str(key): json_ready(item) for key, item in cell.items()}
    if isinstance(cell, list | tuple):
        return [json_ready(item) for item in cell]
    if isinstance(cell, float | Decimal):
        return float(cell) if math.isfinite(cell) else None
    return cell if isinstance(cell, str | int | None) else str(cell)
