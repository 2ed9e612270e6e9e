"""Records as the problem's rows, with every fault traced to its file and line."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sc_core.base.errors import SelfcorrectError
from sc_core.data.cells import ABSENT, parsed, reach, unquoted, without
from sc_core.data.chats import ROLES, chat_in, is_chat, read_turns, reply_in, with_system
from sc_core.data.formats import Record, check_limits, read_records
from sc_core.data.former_logs import former_readings
from sc_core.data.logs import (
    CHAT_COLUMNS,
    EXCHANGES,
    check_request_is_whole,
    has_response_beside_chat,
    joined,
    with_batch_result,
    with_finish_reason,
    with_logged,
)
from sc_core.data.mapping import header_names, mapped, near_misses, our_name, why_not_found
from sc_core.data.records import Row
from sc_core.data.responses import draft_in, is_response
from sc_core.data.traces import MODEL_KINDS, span_kind, with_otlp_spans
from sc_core.data.unusable import Skips, Unusable, check_row_is_whole
from sc_core.problems.base import Problem

Check = Callable[[Row], None]
_BEGINS_AS_CHAT = re.compile(r'\s*[\[{].{0,200}?"role": ?"(system|user|assistant)"', re.DOTALL)
log = logging.getLogger("selfcorrect")


def read_fields(path: Path, problem: Problem, content: bytes | None = None) -> Iterator[Record]:
    """The records under the file's own names, with any batch results joined to their requests."""
    section = problem.settings.problem
    theirs = header_names([*section.columns.values(), *CHAT_COLUMNS, *EXCHANGES])
    expected = problem.known_columns() | theirs
    encoding = section.encoding or "utf-8"
    records = read_records(path, expected, problem.line_column, encoding, content)
    return iter(joined(with_otlp_spans(records), path))


def read_rows(path: Path, problem: Problem, *checks: Check, must_map: bool = False) -> list[Row]:
    """Every row of a file. A check raises ValueError to refuse a row.

    A mapping that finds nothing is an error in the training file, or if `must_map`. Another file
    may lack a mapped column, with a warning: rows to correct need no gold, and may use our names.
    """
    records = list(read_fields(path, problem))
    if not records:
        log.warning("%s has no rows.", path)
        return []
    train = problem.settings.problem.train
    is_training = train is not None and path.resolve() == problem.settings.path(train).resolve()
    mapping = found_mapping([f for _, f in records], path, problem, must_map or is_training)
    return [row for _, row in placed_rows(records, mapping, path, problem, checks)]


def placed_rows(
    records: list[Record],
    mapping: dict[str, str],
    path: Path,
    problem: Problem,
    checks: Sequence[Check],
    faults: list[str] | None = None,
    numbered: bool = True,
) -> list[tuple[str, Row]]:
    """Each row after its place. With `faults`, a bad one is noted there and is no error.

    A row with no `id` is known by its number, or else by its place.
    """
    skips = Skips()
    named = _named_records(records, mapping, problem, faults, skips)
    _warn_of_broken_chats([records[number - 1] for number, _, _ in named])
    columns = {column for _, _, fields in named for column in fields}
    for column, ours in near_misses(columns, problem.known_columns()):
        log.warning(
            "%s: the column `%s` is not read as `%s`. If it is that, rename it, or map it: "
            'columns = { %s = "%s" }',
            *(path, column, ours, ours, column),
        )
    # A column that some rows have is merely empty in the others.
    blanks = dict.fromkeys(sorted(problem.template_columns() & columns))
    checks = [check_row_is_whole, *checks]
    placed = []
    for number, where, fields in named:
        with _blaming(where, faults, skips):
            row = _row(blanks | fields, number if numbered else where, problem, checks)
            placed.append((where, row))
    skipped = skips.sentences(len(records))
    if skipped and not placed and faults is None:
        raise SelfcorrectError("\n  ".join([f"{path} has no row that can be used:", *skipped]))
    for sentence in skipped:
        log.warning("%s", sentence)
    rows = [row for _, row in placed]
    _warn_of_drafts([fields for _, _, fields in named], rows, path, problem)
    _warn_of_roles(rows, path)
    return placed


def to_row(
    fields: dict[str, Any], number: int, where: str, problem: Problem, *checks: Check
) -> Row:
    """One row from a program, whose text stays text. Without an `id`, it is known by `number`."""
    with _blaming(where):
        check_limits(fields)
        named = _with_logs(renamed(fields, problem), fields, problem)
        return _row(_with_request(named, fields, problem), number, problem, checks)


def renamed(fields: dict[str, Any], problem: Problem) -> dict[str, Any]:
    """The fields under our names, whatever their case and spacing."""
    return mapped(fields, problem.settings.problem.columns, problem.known_columns())


@contextmanager
def _blaming(
    where: str, faults: list[str] | None = None, skips: Skips | None = None
) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if skips is not None and isinstance(error, Unusable):
            skips.add(where, error)
        elif faults is not None:
            faults.append(f"{where}: {error}.")
        else:
            raise SelfcorrectError(f"{where}: {error}.") from error


def _row(
    named: dict[str, Any], number: int | str, problem: Problem, checks: Sequence[Check]
) -> Row:
    row = problem.read_row(named if named.get("id") is not None else named | {"id": number})
    for check in checks:
        check(row)
    return row


def found_mapping(
    rows: list[dict[str, Any]], path: Path, problem: Problem, required: bool
) -> dict[str, str]:
    """Those of `problem.columns` that find a field in some row."""
    found = {}
    for ours, theirs in problem.settings.problem.columns.items():
        if any(reach(fields, theirs) is not ABSENT for fields in rows):
            found[ours] = theirs
            continue
        fault = f"problem.columns: no row of {path} has {theirs!r}, which is mapped to `{ours}`."
        start = theirs.partition(".")[0]
        if required or any(reach(fields, start) is not ABSENT for fields in rows):
            raise SelfcorrectError(f"{fault} {why_not_found(theirs, rows)}")
        log.warning("%s", fault)
    return found


def former_rows(given: dict[str, Any], row: Row, problem: Problem) -> Iterator[Row]:
    """What an earlier release may have made of the record that is now read as `row`."""
    fields = _named(given, problem.settings.problem.columns, problem)
    if "finish_reason" in row.columns:
        yield replace(row, columns=without(row.columns, "finish_reason"))
    for former in former_readings(fields, row.draft):
        with suppress(ValueError):
            yield problem.read_row(former | {"id": row.id})


def _named_records(
    records: list[Record],
    mapping: dict[str, str],
    problem: Problem,
    faults: list[str] | None,
    skips: Skips,
) -> list[tuple[int, str, dict[str, Any]]]:
    """Each record's number, place and fields, but for the logged rows that are of no use."""
    traced = (given for _, given in records if "prompt" not in given)
    has_model_calls = any(span_kind(given) in MODEL_KINDS for given in traced)
    named = []
    for number, (where, given) in enumerate(records, 1):
        with _blaming(where, faults, skips):
            check_limits(given)
            fields = _named(given, mapping, problem)
            if isinstance(request := parsed(reach(given, mapping.get("prompt", "prompt"))), dict):
                check_request_is_whole(request)
            if is_response(fields.get("draft")):
                fields["draft"] = draft_in(fields["draft"])
            fields = _with_logs(fields, given, problem, has_model_calls)
            fields = _with_request(fields, given, problem)
            # JSON in a cell was a mere text to the first check.
            for name, cell in fields.items():
                if cell is not given.get(name):
                    check_limits(cell)
            named.append((number, where, fields))
    return named


def _named(given: dict[str, Any], mapping: dict[str, str], problem: Problem) -> dict[str, Any]:
    known = problem.known_columns()
    fields = mapped(given, mapping, known)
    # Where a mapping finds nothing, the file's own column of our name must not stand in.
    for ours, theirs in mapping.items():
        if reach(given, theirs) is ABSENT and our_name(ours, known) in fields:
            fields[our_name(ours, known)] = None
    return _with_cells_read(fields)


def _with_cells_read(fields: dict[str, Any]) -> dict[str, Any]:
    """A cell that spells a chat or a reply is read as one. Other JSON stays text."""
    read = dict(fields)
    for name in ("prompt", "messages"):
        if isinstance(cell := fields.get(name), str) and (chat := chat_in(parsed(cell))):
            read[name] = chat
    cell = fields.get("draft")
    if isinstance(cell, str) and (reply := reply_in(parsed(cell))) is not None:
        read["draft"] = reply
    return read


def _with_logs(
    fields: dict[str, Any], given: dict[str, Any], problem: Problem, has_model_calls: bool = False
) -> dict[str, Any]:
    section = problem.settings.problem
    fields = with_batch_result(fields, given)
    if fields.get("prompt"):
        return fields
    worded = section.template is not None or fields.get(problem.line_column) is not None
    is_log = not worded and "prompt" not in section.columns
    messages = fields.get("messages")
    if is_log and (not messages or has_response_beside_chat(fields)):
        return with_logged(fields, has_model_calls)
    if is_chat(messages):
        return fields | {"messages": with_system(fields["messages"], fields)}
    return fields


def _with_request(
    fields: dict[str, Any], given: dict[str, Any], problem: Problem
) -> dict[str, Any]:
    """With what a logged request demanded, and how its response ended."""
    draft_column = problem.settings.problem.columns.get("draft", "draft")
    return with_finish_reason(problem.read_request(fields, given), given, draft_column)


def _warn_of_broken_chats(records: list[Record]) -> None:
    """Spreadsheets and tracing tools cut long cells short."""
    broken = [
        f"{where}, `{column}`"
        for where, fields in records
        for column, cell in fields.items()
        if isinstance(cell, str) and _BEGINS_AS_CHAT.match(cell) and parsed(cell) is cell
    ]
    if broken:
        log.warning(
            "%d cells begin as a chat but are not valid JSON, so they are taken as plain text. "
            "If the export cut them short, export them whole. The first is in %s.",
            *(len(broken), broken[0]),
        )


def _warn_of_roles(rows: list[Row], path: Path) -> None:
    chats = (row.prompt for row in rows if not isinstance(row.prompt, str))
    if odd := [role for chat in chats for turn in chat if (role := turn["role"]) not in ROLES]:
        log.warning(
            "%s: %d turns have an unknown role, such as %.40r, and stay in the prompt. If they "
            'are the model\'s, name their role "assistant".',
            *(path, len(odd), odd[0]),
        )


def _warn_of_drafts(
    named: list[dict[str, Any]], rows: list[Row], path: Path, problem: Problem
) -> None:
    drafts = [row.draft for row in rows if row.draft]
    quoted = bool(drafts) and all(unquoted(draft) != draft for draft in drafts)
    if quoted and any("\\" in draft or parsed(draft) != draft for draft in drafts):
        log.warning(
            "%s: the drafts look encoded twice: each is a JSON string, as %.60s. They are taken "
            "as they stand, quotes and all. If that is wrong, export the column as plain text.",
            *(path, drafts[0]),
        )
    if "draft" in problem.settings.problem.columns:
        return  # The user has said which of the two is the draft.
    drafted = (fields for fields in named if fields.get("draft") is not None)
    chats = (fields.get("prompt") or fields.get("messages") or [] for fields in drafted)
    if count := sum(is_chat(c) and read_turns(c[-1:])[0].role == "assistant" for c in chats):
        log.warning(
            "%s: %d chats end with an assistant's turn, which is left out, as their rows "
            "have a draft.",
            *(path, count),
        )
