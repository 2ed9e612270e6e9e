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
from typing import NoReturn

from sc_core.base.errors import ERROR_PREFIX, SelfcorrectError, describe, exit_as_error
from selfcorrect.report.terminal import printable

COMMANDS = (
    "demo", "init", "check", "train", "evaluate", "correct", "score", "fork",
    "status", "sql", "audit", "report", "export", "serve", "deploy", "data",
    "review", "compare", "rollback", "experiment", "classifier",
)  # fmt: skip


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time, since a progress bar redirects it.
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="selfcorrect", description="Train a small corrector for a frozen language model."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"selfcorrect.cli.commands.{name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(command=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    # The libraries hold a million lasting objects, which the default would search again and again.
    gc.set_threshold(50_000)
    arguments = build_parser().parse_args(argv)
    log = logging.getLogger("selfcorrect")
    log.handlers, log.propagate = [_Lines()], False
    log.setLevel(logging.INFO)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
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
