"""Erase some rows, such as one customer's, from a run.

The rows go from the run's pool, ledger, cache, labels and mirror, and never join it again. The
command shows what it will remove and asks first. If it is killed, run it again.
"""

import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from sc_core.base.errors import SelfcorrectError
from selfcorrect.cli.commands import add_run, whole_path
from selfcorrect.report.terminal import print_table, printable

if TYPE_CHECKING:
    from sc_core.settings.sections import Settings
    from sc_storage.forget.erasure import Erasure
    from sc_storage.forget.finding import Found

OUT_OF_REACH = (
    "This cannot reach your own input files, exports, forks, backups, a bucket's old versions, or "
    "what your Prefect server and trackers hold."
)


def add_arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        type=_condition,
        help="Erase the rows that have this value, as in id=17 or metadata.user=ann. If you "
        "repeat this, a row must match them all.",
    )
    parser.add_argument(
        "--log",
        dest="logs",
        action="append",
        default=[],
        metavar="DIR",
        type=whole_path,
        help="Erase them from this log of a gateway too. The gateway may keep running.",
    )
    parser.add_argument("--yes", action="store_true", help="Do not ask first.")


def _condition(text: str) -> tuple[str, str]:
    column, _, value = text.partition("=")
    if not (column.strip() and value):
        raise ArgumentTypeError("write it as COLUMN=VALUE, as in user=ann")
    return column.strip(), value


def run(arguments: Namespace) -> None:
    from sc_core.provenance.bundle import read_settings
    from sc_storage.forget.erasing import begin, finish
    from sc_storage.forget.erasure import Erasure
    from sc_storage.forget.finding import find
    from sc_storage.run.folder import Run
    from sc_storage.run.locks import sole_access
    from sc_storage.sharing import catch_up, make_shared_cache

    folder, where = arguments.run, _checked(arguments)
    settings = read_settings(folder)
    with sole_access(folder):
        make_shared_cache(settings)
        catch_up(folder, settings)
        if unfinished := Erasure.read(folder):
            print("Finishing the erasure that was stopped.")
            finish(Run(folder, settings), settings, unfinished)
            _say_what_is_left(folder, unfinished)
        if not where:
            if not unfinished:
                raise SelfcorrectError("No erasure is unfinished. Name rows with --where.")
            return

        opened = Run(folder, settings)
        found = find(opened, settings, where, arguments.logs)
        is_same = unfinished and found.erasure.forgotten.marks <= unfinished.forgotten.marks
        if is_same and not found.counts:
            return
        _show(found, settings)
        if not arguments.yes:
            _ask()
        begin(opened, settings, found.erasure)
        finish(opened, settings, found.erasure)
        _say_what_is_left(folder, found.erasure)


def _checked(arguments: Namespace) -> dict[str, str]:
    for folder in arguments.logs:
        if not folder.is_dir():
            raise SelfcorrectError(f"--log: {folder} is no folder. Name that of `serve --log`.")
    where: dict[str, str] = {}
    for column, value in arguments.where:
        if where.setdefault(column, value) != value:
            raise SelfcorrectError(
                f"--where: a row must match every condition, and `{column}` is given two values. "
                "Run the command once for each."
            )
    return where


def _show(found: "Found", settings: "Settings") -> None:
    if not found.counts:
        print("No row matches. The run will still remember the condition.")
        return
    rows = [(place, count, what) for (place, what), count in found.counts.items()]
    print_table(["place", "count", "what"], sorted(rows, key=lambda row: row[0]), "To be erased:")
    if found.erasure.is_held and settings.compute.cache:
        print(f"The cache is emptied for all the runs that share it: {settings.compute.cache}")
    if settings.compute.mirror:
        print(f"They go from the mirror too: {settings.compute.mirror}")


def _ask() -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise SelfcorrectError("Nothing was erased, as there is no terminal to ask on. Add --yes.")
    print("This cannot be undone. Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise SelfcorrectError("Nothing was erased.")


def _say_what_is_left(folder: Path, erasure: "Erasure") -> None:
    from sc_storage.forget.gateway_log import other_files

    print("Done. The run skips every row that matches from now on, new ones too.")
    if erasure.checkpoints:
        print("These checkpoints learned from the rows, and so will any that go on from them:")
        for checkpoint in erasure.checkpoints:
            print(f"  {folder / checkpoint}")
        print("To train a corrector that never saw them, run this, and then delete the old run:")
        print(f"  {shlex.join(['selfcorrect', 'fork', str(folder), f'{folder}-retrained'])}")
    elif erasure.is_held:
        print("No checkpoint learned from the rows, so there is no need to retrain.")
    if not erasure.logs:
        print("No gateway's log was changed. For that, run this again with --log DIR.")
    for path in other_files(erasure.logs):
        print(printable(f"{path} is not JSON Lines, and was left as it is."))
    print(OUT_OF_REACH)
