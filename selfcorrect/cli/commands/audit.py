"""Look for common problems in a run's training data.

Each audit is a ready-made query. Name one to see all of its rows, or none to see the first rows of
each.
"""

import json
from argparse import ArgumentParser, Namespace

from sc_sql.queries import audits, query
from selfcorrect.cli.commands import add_format, add_memory, add_run, advanced_options

FIRST_ROWS = 12
TEXTS = {"prompt", "text", "before", "after"}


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
    from sc_core.base.errors import SelfcorrectError, suggest
    from sc_storage.pool.database import fetch, open_pool
    from sc_storage.pool.manifest import Manifest
    from selfcorrect.cli.query_output import json_ready, print_result
    from selfcorrect.report.terminal import print_table

    known, name = audits(), arguments.name
    if name and name not in known:
        raise SelfcorrectError(f"There is no audit {name!r}. {suggest(name, known)}")
    if not name and arguments.format == "csv":
        raise SelfcorrectError(f"CSV holds one table, so name an audit: {', '.join(known)}.")
    parameters = {audit: {"id": arguments.id} if audit == "lineage" else {} for audit in known}
    with open_pool(arguments.run, arguments.memory) as database:
        if arguments.id and not fetch(database, "audits/lineage", id=arguments.id):
            raise SelfcorrectError(f"--id: no hypothesis has the hypothesis_id {arguments.id!r}.")
        if name:
            print_result(
                database.execute(query(f"audits/{name}"), parameters[name]), arguments.format
            )
        elif arguments.format == "json":
            every = {
                audit: fetch(database, f"audits/{audit}", **parameters[audit]) for audit in known
            }
            print(json.dumps(json_ready(every), indent=1))
        else:
            prompts = Manifest.read(arguments.run).units.get("prompts")
            hide = prompts and prompts.stats.get("offensive")
            for audit, meaning in known.items():
                result = database.execute(query(f"audits/{audit}"), parameters[audit])
                header, rows = (
                    [column[0] for column in result.description],
                    result.fetchmany(FIRST_ROWS),
                )
                more = sum(map(len, iter(lambda: result.fetchmany(10_000), [])))  # noqa: B023
                note = f" First {FIRST_ROWS} of {FIRST_ROWS + more} rows." if more else ""
                if hide and TEXTS & set(header):
                    rows = [
                        tuple(
                            "(hidden)" if n in TEXTS else c
                            for n, c in zip(header, row, strict=True)
                        )
                        for row in rows
                    ]
                    note += f" Texts may offend: `audit DIR {audit}` shows them."
                if rows:
                    print_table(header, rows, f"{audit}: {meaning}{note}")
                else:
                    print(f"{audit}: {meaning} None.\n")
