"""Compare two runs, or two iterations of one run.

It shows how far B is ahead of A on the rows that they share, and which answers changed.
"""

import json
from argparse import ArgumentParser, Namespace

from selfcorrect.cli.commands import add_json, add_split, advanced_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "a",
        metavar="A",
        help="Name a run's folder to use the iteration that it serves, or choose an iteration, "
        "as in runs/first@2.",
    )
    parser.add_argument("b", metavar="B", help="Name the other run or iteration in the same way.")
    add_json(parser)

    advanced = advanced_options(parser)
    add_split(advanced, default="validation")
    advanced.add_argument(
        "--examples",
        type=int,
        default=10,
        metavar="N",
        help="Show this many changed answers, the largest changes first. The default is "
        "%(default)s.",
    )


def run(arguments: Namespace) -> None:
    from sc_core.base.errors import SelfcorrectError
    from selfcorrect.report.comparison import compare, print_comparison, read_side

    if arguments.examples < 0:
        raise SelfcorrectError("--examples must be 0 or more.")
    a, b = (read_side(name, arguments.split) for name in (arguments.a, arguments.b))
    found = compare(a, b, arguments.split, arguments.examples)
    if arguments.json:
        print(json.dumps(found, indent=1))
    else:
        print_comparison(found)
