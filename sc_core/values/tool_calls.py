"""The ready-made value `tool_calls`."""

from collections.abc import Sequence
from typing import Any, ClassVar, get_args

from sc_core.data.cells import column_name
from sc_core.data.records import REQUEST_TOOL_CHOICE, REQUEST_TOOLS, Row, Score, prompt_text
from sc_core.data.requests import Exchange
from sc_core.exact.calls import Form
from sc_core.values.base import ReadyValue, cell, needed_cell, nested
from sc_core.values.demands import Demands
from sc_core.values.tools import ToolChoice, Tools, read_tools


class ToolCalls(ReadyValue):
    """1 / (1 + faults) for a list of calls of the row's tools, and 0 for any other text."""

    pass_or_fail: ClassVar[bool] = True
    column: str = "tools"
    #: The one form that passes. Without it, a row may name its own in `call_form`.
    form: Form | None = None

    @property
    def reads_requests(self) -> bool:
        return True

    def logged_columns(self, exchange: Exchange, fields: dict[str, Any]) -> dict[str, Any]:
        if REQUEST_TOOLS in fields:  # The gateway wrote this row.
            return {}
        if exchange.is_the_row or column_name(self.column) in map(column_name, fields):
            return exchange.calls_as_draft
        # As in the API, a request that says nothing lets the model answer in words.
        choice = exchange.request.get("tool_choice") or "auto"
        return {self.column: exchange.tools or [], "tool_choice": choice} | exchange.calls_as_draft

    def check_row(self, row: Row) -> None:
        tools = self._tools(row)
        for name in tools.parameters:
            tools.schema(name)

    def score(self, rows: Sequence[Row], texts: Sequence[str]) -> list[Score]:
        return [self._demands(row).score(text) for row, text in zip(rows, texts, strict=True)]

    def fixes(self, row: Row, text: str) -> list[str]:
        return self._demands(row).fixes(text)

    def guesses(self, row: Row, text: str) -> list[str]:
        from sc_core.values.call_guesses import guess_calls  # Its dictionary is slow to import.

        # An answer in words may be what was asked for, and then no call is looked for in it.
        demands = self._demands(row)
        if not (demands.tools and demands.needs_calls(text)):
            return []
        guessed = guess_calls(text, prompt_text(row.prompt), demands.tools)
        return [guessed] if guessed else []

    def _demands(self, row: Row) -> Demands:
        return Demands(None, self._tools(row), row.draft)

    def _given(self, row: Row) -> Any:
        if cell(row, self.column) is None and row.columns.get(REQUEST_TOOLS):
            return row.columns[REQUEST_TOOLS]
        return needed_cell(row, self.column, "tool_calls")

    def _tools(self, row: Row) -> Tools:
        given = nested(self._given(row), self.column)
        try:
            parameters = read_tools(given)
        except ValueError as error:
            raise ValueError(f"`{self.column}` {error}") from error
        if given and not parameters:
            raise ValueError(f"`{self.column}` has no tool with a `name`. Add the request's tools")
        form = self.form or cell(row, "call_form") or None
        if form not in (None, *get_args(Form)):
            raise ValueError(f'`call_form` must be "json" or "python", not {form!r:.40}')
        choice = cell(row, "tool_choice") or row.columns.get(REQUEST_TOOL_CHOICE)
        return Tools(parameters, ToolChoice.read(nested(choice, "tool_choice")), form)
