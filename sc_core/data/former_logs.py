"""How earlier releases read a logged row, so that a run knows one that it holds already.

They took a stream's raw text for the draft, left out OpenTelemetry's system instructions, and did
not look for a response beside `messages`.
"""

from collections.abc import Iterator
from typing import Any

from sc_core.data.cells import cell_at, parsed, unquoted, without
from sc_core.data.chats import is_chat, with_system
from sc_core.data.logs import EXCHANGES, prompt_in


def former_readings(fields: dict[str, Any], draft: str | None) -> Iterator[dict[str, Any]]:
    """The fields as they may have been read. `draft` is what is read of them today."""
    if fields.get("prompt") or fields.get("messages"):
        if is_chat(messages := fields.get("messages")) and not fields.get("prompt"):
            fields = fields | {"messages": with_system(list(messages or []), fields)}
        yield fields
        return
    for column, answer in EXCHANGES.items():
        request = cell_at(fields, column)
        if (prompt := prompt_in(parsed(request))) is None:
            continue
        found = without(fields, column) | {"prompt": prompt}
        yield found | {"draft": draft}  # A batch's result, or a draft of its own, kept the column.
        response = cell_at(fields, answer)
        for former in (draft, unquoted(response) if isinstance(request, str) else response):
            yield without(found, answer) | {"draft": former}
        return
