"""The `selfcorrect` command. Each subcommand imports what it needs only when it runs."""

import argparse
import gc
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

from sc_core.base.errors import ERROR_PREFIX, SelfcorrectError, describe, exit_as_error
from selfcorrect.report.terminal import printable

DESCRIPTION = """\
Check a language model's answers, and repair the ones that fail.
Run `selfcorrect COMMAND --help` to learn more about a command."""
#: What most users need, in the order of their work.
COMMON = ("init", "check", "correct", "serve", "train", "review", "evaluate", "status", "demo")
ADVANCED = (
    *("score", "report", "compare", "rollback", "forget", "export", "fork", "sql", "audit"),
    *("deploy", "data", "experiment", "classifier"),
)


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time, since a progress bar redirects it.
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


def build_parser() -> argparse.ArgumentParser:
    # argparse can list commands only under one heading, so the lists are part of the description.
    lists = [_listed("commands", COMMON), _listed("advanced commands", ADVANCED)]
    parser = argparse.ArgumentParser(
        prog="selfcorrect",
        usage="%(prog)s COMMAND ...",
        description="\n\n".join([DESCRIPTION, *lists]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
    )
    _add_help(parser)
    commands = parser.add_subparsers(
        prog="selfcorrect", required=True, metavar="COMMAND", help=argparse.SUPPRESS
    )
    for name in (*COMMON, *ADVANCED):
        module = _module(name)
        command = commands.add_parser(name, description=module.__doc__, add_help=False)
        module.add_arguments(command)
        _add_help(command)
        command.set_defaults(command=module.run)
    return parser


def _module(command: str) -> ModuleType:
    return importlib.import_module(f"selfcorrect.cli.commands.{command}")


def _listed(heading: str, commands: Sequence[str]) -> str:
    lines = [f"{heading}:"]
    for name in commands:
        summary = (_module(name).__doc__ or "").partition("\n")[0]
        lines.append(f"  {name:<12}{summary}")
    return "\n".join(lines)


def _add_help(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-h", "--help", action="help", help="Show this help.")


def main(argv: Sequence[str] | None = None) -> int:
    # The libraries hold a million lasting objects, which the default would search again and again.
    gc.set_threshold(50_000)
    words = sys.argv[1:] if argv is None else argv
    arguments = build_parser().parse_args(words or ["--help"])
    log = logging.getLogger("selfcorrect")
    log.handlers, log.propagate = [_Lines()], False
    log.setLevel(logging.INFO)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # By default a waiting thread of torch spins 300,000 times. Where other programs share the
    # cores, that keeps the thread it waits for from running, and learning is many times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    previous = signal.signal(signal.SIGTERM, _interrupt)
    try:
        with exit_as_error():
            arguments.command(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("Stopped. Finished work is kept; the same command goes on.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # As in `selfcorrect sql ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        if os.environ.get("SELFCORRECT_DEBUG"):
            raise
        print(ERROR_PREFIX + printable(_message(error)), file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _interrupt(*_: object) -> NoReturn:
    raise KeyboardInterrupt


def _message(error: Exception) -> str:
    if isinstance(error, SelfcorrectError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}. Check the path, its permissions and the free disk space, then run again."
    return f"{describe(error)}. This was not expected; SELFCORRECT_DEBUG=1 shows the traceback."
