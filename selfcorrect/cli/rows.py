"""The rows that a command reads, and the lines of JSON that it prints for them."""

import json
import re
from pathlib import Path
from typing import Any

from sc_core.base.copies import refresh_copy
from sc_core.base.errors import SelfcorrectError
from sc_core.base.remote import is_url
from sc_core.data.records import Row
from sc_core.data.sources import source_files
from sc_core.problems.base import Problem
from sc_core.problems.rows import Check, read_rows

# What a terminal would obey, what `splitlines` would take for a line's end, and lone surrogates.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def given_rows(name: str, problem: Problem, *checks: Check, must_map: bool = False) -> list[Row]:
    path = refresh_copy(name) if is_url(name) else Path(name)
    files = source_files(path) if name != "-" else []
    if not files and (is_url(name) or path.is_dir()):
        raise SelfcorrectError(f"{name} has no file of rows. Check the name.")
    # Otherwise it is standard input, a pipe, or a missing file, which reading reports.
    files = files or [path]
    return [row for file in files for row in read_rows(file, problem, *checks, must_map=must_map)]


def print_json_line(fields: dict[str, Any]) -> None:
    """Text stays readable, as `main` has made standard output UTF-8."""
    line = json.dumps(fields, ensure_ascii=False)
    print(_UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", line), flush=True)
