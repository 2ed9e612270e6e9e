"""A request as a row: its prompt, and those of its fields that are the value's columns."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from sc_core.base.errors import SelfcorrectError
from sc_core.data.cells import ABSENT, column_name, reach
from sc_core.data.chats import read_turns
from sc_core.data.mapping import RETRY_COLUMNS
from sc_core.data.records import REQUEST_COLUMNS, Prompt, Row
from sc_core.problems.base import Problem
from sc_core.problems.custom import CustomProblem
from sc_core.values.function import FunctionValue
from sc_core.values.tool_calls import ToolCalls
from selfcorrect.api.loaded import LoadedCorrector

#: The field for columns that must not go upstream, whatever their names. Also that of our notes.
OURS = "selfcorrect"
#: What a checker is given under these names does not come from a request's field.
_ARGUMENTS = {"prompt", "prompts", "messages", "text", "completions"}
#: Training takes what these hold for good answers, so no client may fill them in the log.
_ANSWER_COLUMNS = {"references", *RETRY_COLUMNS}
#: The log has its own.
_LOG_COLUMNS = {"id", "draft", OURS, *_ARGUMENTS, *REQUEST_COLUMNS}
#: Names as programs spell them. A glossary's "API key" or "authorization" is the task's own data.
_KEY_NAME = re.compile(r"(api[_-]?key|(access|refresh|auth)[_-]?token|client[_-]?secret)$", re.I)
#: What a provider needs to sign in at a remote tool.
_MCP_ACCESS = ("authorization", "headers", "server_url")


class RowReader:
    def __init__(self, loaded: LoadedCorrector, has_corrector: bool) -> None:
        self.loaded, self.has_corrector = loaded, has_corrector
        problem, section = loaded.problem, loaded.settings.problem
        checkers = _read_by_checkers(problem)
        #: Whether the checker needs a column that no client may put in the log.
        self.reads_answers = any(map(is_answer_column, checkers))
        self._mapping = {column_name(ours): theirs for ours, theirs in section.columns.items()}
        #: The task's columns, under our names.
        self._named = checkers | problem.known_columns() | self._mapping.keys()
        self._named |= {column_name(section.group_by)} if section.group_by else set()
        fields = {column_name(theirs.partition(".")[0]) for theirs in self._mapping.values()}
        #: The fields of a request that those come from.
        self.read_by_value = (self._named | fields) - _ARGUMENTS
        if section.kind == "request":  # No checker reads even an `id`.
            self.read_by_value = set()

    def columns(self, request: dict[str, Any], protocol: Collection[str]) -> dict[str, Any]:
        """A field of the API, such as `user`, is a column only if the checker names it."""
        given = {
            name: cell
            for name, cell in request.items()
            if name != OURS and (name not in protocol or self._is_read(name))
        }
        if not isinstance(apart := request.get(OURS) or {}, dict):
            raise SelfcorrectError(f'`{OURS}` must hold columns, as {{"{OURS}": {{"id": 7}}}}.')
        return {name: cell for name, cell in (given | apart).items() if self._may_set(name)}

    def for_upstream(self, request: dict[str, Any], protocol: Collection[str]) -> dict[str, Any]:
        """OpenAI refuses a field that it does not know, but other servers have their own."""
        return {
            name: cell
            for name, cell in request.items()
            if name in protocol or not (name == OURS or self._is_read(name))
        }

    def for_log(self, columns: dict[str, Any], also: Collection[str] = ()) -> dict[str, Any]:
        """The fields that the task names. Of one such as `metadata.team`, only that part."""
        named = {}
        for ours in sorted({*self._named, *also}):
            theirs = self._mapping.get(column_name(ours), ours)
            if may_be_logged(ours) and (cell := reach(columns, theirs)) is not ABSENT:
                named[theirs] = without_keys(cell)
        return named

    def prompt(self, messages: list[dict[str, str]]) -> Prompt:
        """In the form that the corrector was trained on."""
        whole = self.loaded.bundle.chat_prompts if self.has_corrector else len(messages) > 1
        return messages if whole else messages[-1]["content"]

    def row(
        self, messages: list[dict[str, str]], columns: dict[str, Any]
    ) -> tuple[Row, str | None]:
        """The row and, if it must do without the value, why."""
        prompt, lack = self.prompt(messages), None
        try:
            row = self.loaded.read_row({**columns, "prompt": prompt})
        except SelfcorrectError as error:
            if not prompt or columns.keys() & self.loaded.problem.known_columns() - {"draft"}:
                raise
            # A plain client sends no columns. It still gets a correction, with a null value.
            row, lack = Row(1, prompt, draft=columns.get("draft")), reason(error)
        # The generator hears the whole conversation, even if the corrector knows single prompts.
        whole = prompt is messages or len(messages) == 1
        return (row if whole else replace(row, conversation=messages)), lack

    def _may_set(self, name: str) -> bool:
        """The demands come from the request itself."""
        is_unread_answer = is_answer_column(name) and not self.reads_answers
        return not is_unread_answer and column_name(name) not in REQUEST_COLUMNS

    def _is_read(self, name: str) -> bool:
        return column_name(name) in self.read_by_value


def is_answer_column(name: str) -> bool:
    return column_name(name) in _ANSWER_COLUMNS


def may_be_logged(name: str) -> bool:
    """Whether a client's field of this name may be kept in a training row."""
    return not is_answer_column(name) and column_name(name) not in _LOG_COLUMNS


def without_keys(cell: Any) -> Any:
    """A field that is logged whole may have a key inside, which is no part of the task."""
    if isinstance(cell, list):
        return [without_keys(item) for item in cell]
    if not isinstance(cell, dict):
        return cell
    hidden = _MCP_ACCESS if cell.get("type") == "mcp" else ()
    return {
        name: without_keys(item)
        for name, item in cell.items()
        if name not in hidden and not _is_key(name, item)
    }


def _is_key(name: str, cell: Any) -> bool:
    if not isinstance(cell, str):
        return False
    is_header = name.lower() == "authorization" and cell.startswith(("Bearer ", "Basic "))
    return is_header or bool(_KEY_NAME.search(name))


def plain_messages(messages: Any) -> list[dict[str, str]]:
    if not (messages and isinstance(messages, list) and all(isinstance(m, dict) for m in messages)):
        raise SelfcorrectError(
            '`messages` must be a list such as [{"role": "user", "content": "..."}].'
        )
    try:
        return [turn.as_message() for turn in read_turns(messages)]
    except ValueError as error:
        raise SelfcorrectError(f"`messages`: {error}.") from error


def reason(error: SelfcorrectError) -> str:
    return re.sub(r"^Row 1: (?=has|holds|is )", "The request ", str(error)).removeprefix("Row 1: ")


def _read_by_checkers(problem: Problem) -> set[str]:
    names: set[str] = set()
    for value in problem.values if isinstance(problem, CustomProblem) else ():
        if isinstance(value, FunctionValue):
            signature = value.caller.signature
            names.update(set(signature.names) - value.caller.options.keys())
            names.update(signature.strings if signature.takes_any else ())
        else:
            named = (getattr(value, key, None) for key in ("column", "language_column"))
            names.update(filter(None, named), ["rules"] if hasattr(value, "rules") else [])
            names.update(["tool_choice"] if isinstance(value, ToolCalls) else [])
    return set(map(column_name, names))
