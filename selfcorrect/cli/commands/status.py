"""Show how far a run has come, and what to do next."""

import json
from argparse import ArgumentParser, Namespace

from selfcorrect.cli.commands import add_json, add_run


def add_arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    add_json(parser)


def run(arguments: Namespace) -> None:
    from sc_storage.run.status import run_status
    from selfcorrect.report.terminal import print_table, printable

    status = run_status(arguments.run)
    if arguments.json:
        print(json.dumps(status, indent=1, default=str))
        return
    print(printable(f"{arguments.run}: {status['state']}"))
    # The iterate deployment goes past loop.iterations.
    planned = max(status["planned"], status["finished"])
    print(f"Iterations finished: {status['finished']} of {planned}\n")
    titles = {
        "iterations": "Validation",
        "promotions": "Promotions",
        "stages": "Stages",
        "executions": "Flow runs",
        "failures": "Failures",
    }
    for key, title in titles.items():
        if rows := status[key]:
            print_table(
                [name.replace("_", " ") for name in rows[0]],
                [list(row.values()) for row in rows],
                title,
            )
    for key, title in {"counts": "Counts", "requests": "Server requests"}.items():
        if counts := status[key]:
            print(
                f"{title}: "
                + ", ".join(f"{name.replace('_', ' ')} {n:,}" for name, n in counts.items())
            )
    for line in [*status["faults"], f"Next: {status['next']}"]:
        print(printable(line))
