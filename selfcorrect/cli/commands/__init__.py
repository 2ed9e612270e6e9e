"""A file per command, each with `add_arguments(parser)` and `run(arguments)`.

A file's docstring is the command's help, and its first line is shown in the list of commands.
"""

import math
import re
from argparse import ArgumentParser, ArgumentTypeError, _ArgumentGroup
from collections.abc import Callable
from pathlib import Path

from sc_core.base.remote import is_url
from sc_core.text.patterns import MEMORY_SIZE

OptionList = ArgumentParser | _ArgumentGroup


def whole_path(text: str) -> Path:
    return Path(text).expanduser().resolve()


def path_or_url(text: str) -> Path | str:
    return text if is_url(text) else whole_path(text)


def memory_size(text: str) -> str:
    if not re.fullmatch(MEMORY_SIZE, text):
        raise ArgumentTypeError("write it as 500MB or 4GB")
    return text


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise ArgumentTypeError("must be above zero")
        return value

    return number


def advanced_options(parser: ArgumentParser) -> _ArgumentGroup:
    """The part of a command's help that most users can skip."""
    return parser.add_argument_group("advanced options")


def add_run(parser: ArgumentParser, help: str = "Name the run's folder.") -> None:
    parser.add_argument("run", metavar="DIR", type=whole_path, help=help)


def add_source(parser: ArgumentParser, is_optional: bool = False) -> None:
    """What to repair with, for `locate`."""
    parser.add_argument(
        "run",
        nargs="?" if is_optional else None,
        metavar="SOURCE",
        type=path_or_url,
        help="Name a checker (schema.json or checks.py:score), a settings file, a run's folder "
        "or an export. An export may also be at s3://bucket/folder or "
        "hf://owner/name[@revision].",
    )


def add_trust(options: OptionList) -> None:
    options.add_argument(
        "--trust-remote-code",
        action="store_true",
        help="Let an export from a model hub run its own code and call the servers that it names.",
    )


def add_rows(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="Name a file, folder or glob of rows, on this machine or on S3. Write - to read "
        "standard input.",
    )


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument(
        "config",
        metavar="CONFIG",
        type=whole_path,
        help="Name a settings file, or just a checker, such as schema.json or checks.py:score.",
    )


def add_overrides(options: OptionList) -> None:
    options.add_argument(
        "--set",
        dest="overrides",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="Change one setting, as in --set loop.iterations=5. You can repeat this.",
    )


def add_json(options: OptionList) -> None:
    options.add_argument("--json", action="store_true", help="Print JSON instead of tables.")


def add_split(options: OptionList, default: str) -> None:
    options.add_argument(
        "--split",
        choices=["test", "validation"],
        default=default,
        help="Choose the rows to measure on. The default is %(default)s.",
    )


def add_format(options: OptionList) -> None:
    options.add_argument(
        "--format",
        choices=["table", "csv", "json"],
        default="table",
        help="Choose how the result is printed. The default is a table.",
    )


def add_memory(options: OptionList) -> None:
    options.add_argument(
        "--memory",
        metavar="SIZE",
        default="2GB",
        type=memory_size,
        help="A query may use this much memory. The default is %(default)s.",
    )
