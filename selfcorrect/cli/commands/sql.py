"""Query a run's data with SQL.

The query cannot change anything. The main views are prompts, hypotheses (every text that was
checked), pairs (what the corrector learned from) and outputs. The query SHOW TABLES lists them all.
"""

from argparse import ArgumentParser, Namespace

from selfcorrect.cli.commands import add_format, add_memory, add_run, advanced_options


def add_arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("query", metavar="QUERY", help="Write one SELECT statement.")
    add_format(parser)
    add_memory(advanced_options(parser))


def run(arguments: Namespace) -> None:
    import duckdb

    from sc_core.base.errors import SelfcorrectError
    from sc_sql.queries import query
    from sc_storage.pool.database import open_pool
    from selfcorrect.cli.query_output import print_result

    try:
        with open_pool(arguments.run, arguments.memory) as database:
            print_result(
                database.execute(query("user_query"), {"text": arguments.query}), arguments.format
            )
    except duckdb.Error as error:
        cause = str(error).partition("\n\nLINE")[0].strip()
        raise SelfcorrectError(
            f"{cause}\nThe pool is read-only: give one SELECT. `SHOW TABLES` lists the views."
        ) from error
