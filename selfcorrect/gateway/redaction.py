"""Giving every text of a record to the user's function, before the record is kept."""

from collections.abc import Callable
from typing import Any

from sc_core.data.records import REQUEST_SCHEMA, REQUEST_TOOL_CHOICE, REQUEST_TOOLS

Record = dict[str, Any]
Redact = Callable[[str], str | None]
NOTES = "selfcorrect"
#: What is ours, and holds no one's words. A function that hides numbers would spoil these.
_OWN = {"verdict", "time"}
_OWN_NOTES = {"time", "task", "model", "answer_id", "outcome", "by", "suggested_by"}
#: A schema must still hold a text to the same form. Its descriptions and values are texts.
_KEYWORDS = {"type", "name", "required", "format", "pattern", "$ref", "$schema", "$id"}
#: Under these, a schema holds data, whose own keys may be spelled as keywords are.
_SAMPLES = {"default", "examples", "const", "enum"}
_DEMANDS = (REQUEST_SCHEMA, REQUEST_TOOLS, REQUEST_TOOL_CHOICE)


class Withheld(Exception):
    """The user's function asked to leave the record out."""


def redacted(record: Record, redact: Redact) -> Record:
    cleaned = {}
    for name, cell in record.items():
        is_id = cell == record["id"]  # The settings may map it to a second name.
        if is_id or name in _OWN or (name == REQUEST_TOOL_CHOICE and isinstance(cell, str)):
            cleaned[name] = cell
        elif name == NOTES:
            cleaned[name] = _clean(cell, redact, _OWN_NOTES)
        else:
            cleaned[name] = _clean(cell, redact, _KEYWORDS if name in _DEMANDS else {"role"})
    return cleaned


def _clean(item: Any, redact: Redact, kept: set[str]) -> Any:
    """The texts under a key of `kept` stay as they are."""
    if isinstance(item, dict):
        cleaned = {}
        for key, cell in item.items():
            if key in kept and not isinstance(cell, dict):
                cleaned[key] = cell
            else:
                cleaned[key] = _clean(cell, redact, set() if key in _SAMPLES else kept)
        return cleaned
    if isinstance(item, list | tuple):
        return [_clean(cell, redact, kept) for cell in item]
    if not isinstance(item, str):
        return item
    if (text := redact(item)) is None:
        raise Withheld
    if not isinstance(text, str):
        raise TypeError("redaction must return text or None")
    return text
