"""A file per command, each with `add_arguments(parser)` and `run(arguments)`."""

import math
import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

from sc_core.base.remote import is_url
from sc_core.text.patterns import MEMORY_SIZE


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


def add_run(parser: ArgumentParser, help: str = "the run's folder") -> None:
    parser.add_argument("run", metavar="DIR", type=whole_path, help=help)


def add_corrector(
    parser: ArgumentParser, help: str = "a run or an exported corrector", is_optional: bool = False
) -> None:
    """For `locate(arguments.run, arguments.overrides, arguments.trust_remote_code)`."""
    places = "an export may be at s3://bucket/folder or hf://owner/name[@revision]"
    count = "?" if is_optional else None
    parser.add_argument(
        "run", nargs=count, metavar="DIR", type=path_or_url, help=f"{help}; {places}"
    )
    parser.add_argument(
        "--trust-remote-code",
        action="store_true",
        help="run the code, and call the servers, that an export on a hub names",
    )


def add_rows(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="the rows: a file, folder or glob, here or on S3; - is stdin"
    )


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", type=whole_path, help="the settings file")


def add_overrides(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        dest="overrides",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change one setting, as in loop.steps=100; may be repeated",
    )


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")


def add_query_options(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=["table", "csv", "json"], default="table")
    parser.add_argument(
        "--memory", default="2GB", type=memory_size, help="DuckDB's memory limit (default: 2GB)"
    )
