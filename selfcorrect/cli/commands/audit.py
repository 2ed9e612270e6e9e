"""Look for common problems in a run's training data.

Each audit is a ready-made query. Name one to see all of its rows, or none to see the first rows of
each.
"""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from sc_core.base.errors import SelfcorrectError, suggest
from sc_sql.queries import audits, query
from selfcorrect.cli.commands import add_format, add_memory, add_run, advanced_options
from selfcorrect.report.terminal import print_table

FIRST_ROWS = 12
#: The rest are only counted, a page at a time so that they never fill the memory.
COUNTED_AT_ONCE = 10_000
TEXT_COLUMNS = {"prompt", "text", "before", "after"}


def add_arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    names = ", ".join(audits())
    parser.add_argument("name", metavar="NAME", nargs="?", help=f"The audits are {names}.")
    add_format(parser)

    advanced = advanced_options(parser)
    advanced.add_argument(
        "--id", help="For the lineage audit, give the hypothesis_id of the text to trace."
    )
    add_memory(advanced)


def run(arguments: Namespace) -> None:
    from sc_storage.pool.database import fetch, open_pool
    from selfcorrect.cli.query_output import json_ready, print_result

    known = audits()
    name = arguments.name
    if name and name not in known:
        raise SelfcorrectError(f"There is no audit {name!r}. {suggest(name, known)}")
    if not name and arguments.format == "csv":
        raise SelfcorrectError(f"CSV holds one table, so name an audit: {', '.join(known)}.")
    parameters = {audit: {"id": arguments.id} if audit == "lineage" else {} for audit in known}

    with open_pool(arguments.run, arguments.memory) as database:
        if arguments.id and not fetch(database, "audits/lineage", id=arguments.id):
            raise SelfcorrectError(f"--id: no hypothesis has the hypothesis_id {arguments.id!r}.")
        if name:
            result = database.execute(query(f"audits/{name}"), parameters[name])
            print_result(result, arguments.format)
        elif arguments.format == "json":
            rows = {each: fetch(database, f"audits/{each}", **parameters[each]) for each in known}
            print(json.dumps(json_ready(rows), indent=1))
        else:
            hidden = TEXT_COLUMNS if _may_offend(arguments.run) else set()
            for audit, meaning in known.items():
                result = database.execute(query(f"audits/{audit}"), parameters[audit])
                _print_first_rows(audit, meaning, result, hidden)


def _may_offend(run: Path) -> bool:
    from sc_storage.pool.manifest import Manifest

    prompts = Manifest.read(run).units.get("prompts")
    return bool(prompts and prompts.stats.get("offensive"))


def _print_first_rows(audit: str, meaning: str, result: Any, hidden_columns: set[str]) -> None:
    header = [column[0] for column in result.description]
    rows = result.fetchmany(FIRST_ROWS)
    if not rows:
        print(f"{audit}: {meaning} None.\n")
        return

    title = f"{audit}: {meaning}"
    total = len(rows)
    while page := result.fetchmany(COUNTED_AT_ONCE):
        total += len(page)
    if total > len(rows):
        title += f" First {FIRST_ROWS} of {total} rows."
    hidden = [place for place, column in enumerate(header) if column in hidden_columns]
    if hidden:
        title += f" Texts may offend: `audit DIR {audit}` shows them."
    shown = [["(hidden)" if n in hidden else cell for n, cell in enumerate(row)] for row in rows]
    print_table(header, shown, title)
