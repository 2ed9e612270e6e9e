"""Download a public data set for the examples.

It writes the training, validation and test rows as JSON Lines files.
"""

from argparse import ArgumentParser, Namespace

from sc_core.datasets import DATA_SETS
from selfcorrect.cli.commands import advanced_options, whole_path


def add_arguments(parser: ArgumentParser) -> None:
    names = ", ".join(DATA_SETS)
    parser.add_argument("name", metavar="NAME", choices=DATA_SETS, help=f"The sets are {names}.")
    parser.add_argument(
        "--out",
        required=True,
        metavar="DIR",
        type=whole_path,
        help="Write the files to this folder.",
    )
    advanced_options(parser).add_argument(
        "--from",
        dest="source",
        metavar="DIR",
        type=whole_path,
        help="Read the original files from this folder instead of downloading them.",
    )


def run(arguments: Namespace) -> None:
    import importlib
    import json

    from selfcorrect.report.terminal import print_table

    module, function = DATA_SETS[arguments.name].split(":")
    prepare = getattr(importlib.import_module(f"sc_core.datasets.{module}"), function)
    splits = prepare(arguments.source)
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, rows in splits.items():
        (arguments.out / f"{name}.jsonl").write_text(
            "".join(json.dumps(row) + "\n" for row in rows)
        )
    print_table(
        ["file", "rows"],
        [[arguments.out / f"{name}.jsonl", len(rows)] for name, rows in splits.items()],
    )
