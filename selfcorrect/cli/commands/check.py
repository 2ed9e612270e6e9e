"""Test your settings, rows and checker before you train.

It reads every row, tries each part of a run on a few of them, and estimates how long training will
take. For a log, it also says how many drafts fail, and in which ways.
"""

from argparse import ArgumentParser, Namespace

from selfcorrect.cli.commands import add_config, add_overrides, advanced_options


def add_arguments(parser: ArgumentParser) -> None:
    add_config(parser)
    add_overrides(parser)
    advanced_options(parser).add_argument(
        "--rows",
        metavar="N",
        type=int,
        default=4,
        help="Try each part on this many rows. The default is %(default)s.",
    )


def run(arguments: Namespace) -> None:
    from sc_core.settings.file import load_settings
    from selfcorrect.cli.check import try_settings
    from selfcorrect.report.terminal import printable

    for line in try_settings(
        load_settings(arguments.config, arguments.overrides), max(arguments.rows, 1)
    ):
        print(printable(line), flush=True)
