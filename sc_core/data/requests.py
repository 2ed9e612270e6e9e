"""The request behind a logged row, for the values that read its schema or its tools."""

import json
from dataclasses import dataclass
from typing import Any

from sc_core.data.cells import cell_at, column_name, parsed
from sc_core.data.chats import Turn, chat_in, reply_in
from sc_core.data.logs import EXCHANGES, prompt_in
from sc_core.data.responses import draft_in


@dataclass(frozen=True)
class Exchange:
    request: dict[str, Any]
    #: The reply's calls, each as {"name", "arguments"} with the arguments as JSON text.
    calls: list[dict[str, str]]
    #: Whether the request's fields are the row's own columns, as in a chat file.
    is_the_row: bool = False

    @property
    def tools(self) -> Any:
        places = ("tools", "functions", "toolConfig.tools")
        return next(filter(None, (cell_at(self.request, place) for place in places)), None)

    @property
    def calls_as_draft(self) -> dict[str, str]:
        """The column that makes the list of calls the row's draft, if the reply had any."""
        return {"draft": json.dumps(self.calls, ensure_ascii=False)} if self.calls else {}


def logged_exchange(record: dict[str, Any]) -> Exchange | None:
    """None if the record holds no request."""
    # Most rows are no logged request, and looking each name up in depth takes time.
    starts = {column_name(key).partition(".")[0] for key in record}
    for column, answer in EXCHANGES.items():
        if column_name(column).partition(".")[0] not in starts:
            continue
        request = parsed(cell_at(record, column))
        if isinstance(request, dict) and prompt_in(request) is None:
            request = parsed(request.get("body"))
        if isinstance(request, dict) and prompt_in(request) is not None:
            return Exchange(request, _calls(cell_at(record, answer)))
    chat = chat_in(record)
    if chat is None and "response_format" not in record:
        return None
    response = record.get("response") or (chat if reply_in(chat) else None)
    return Exchange(record, _calls(response), is_the_row=True)


def _calls(response: Any) -> list[dict[str, str]]:
    calls: list[dict[str, str]] = []

    def note_calls(turn: Turn) -> str:
        calls.extend({"name": name, "arguments": arguments} for name, arguments in turn.calls)
        return turn.as_draft()

    try:
        draft_in(response, note_calls)
    except ValueError:
        return []  # Reading the row's draft has said why already, unless it has one of its own.
    return calls
