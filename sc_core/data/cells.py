"""What a cell holds: JSON or Python's notation written as text, and fields named with dots."""

import ast
import json
import re
import warnings
from functools import lru_cache
from typing import Any

#: What a name finds where there is no such field. A field that is null is found.
ABSENT: Any = object()
_STRING = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
# pandas saves a list as Python prints it, and an array as NumPy does: with no commas.
_PRINTED_TEXTS = re.compile(rf"\[\s*+(?:(?:{_STRING})(?:\s*+,\s*+|\s++|(?=\])))++\]")


@lru_cache(maxsize=4096)
def column_name(header: str) -> str:
    return re.sub(r"[\s-]+", "_", header.strip().casefold())


def parsed(cell: Any) -> Any:
    """The list or object that a text spells, even if encoded twice. Anything else as it is."""
    if not isinstance(cell, str) or not (text := cell.strip()).startswith(("[", "{", '"')):
        return cell
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        found = _printed(text)
    found = parsed(found) if isinstance(found, str) else found
    return found if isinstance(found, list | dict) else cell


def _printed(text: str) -> Any:
    if _PRINTED_TEXTS.fullmatch(text):
        text = f"[{', '.join(re.findall(_STRING, text))}]"
    elif not re.match(r"\[*\{'", text):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            # Through JSON, which refuses sets and bytes, and makes lists of tuples.
            return json.loads(json.dumps(ast.literal_eval(text.replace("}\n {", "}, {"))))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def unquoted(cell: Any) -> Any:
    """The text that a JSON string spells. Anything else as it is."""
    try:
        return json.loads(cell) if isinstance(cell, str) and cell.startswith('"') else cell
    except ValueError:
        return cell


def reach(holder: Any, name: str) -> Any:
    """The field that a name such as `body.choices.0.text` stands for, or ABSENT."""
    holder = parsed(holder)
    steps = name.split(".")
    # A key may have dots of its own, as in flattened exports, so the longest is tried first.
    for count in range(len(steps), 0, -1):
        found = _field(holder, ".".join(steps[:count]))
        if found is not ABSENT and count < len(steps):
            found = reach(found, ".".join(steps[count:]))
        if found is not ABSENT:
            return found
    return ABSENT


def cell_at(holder: Any, name: str) -> Any:
    """Like `reach`, with None where there is no such field."""
    return None if (found := reach(holder, name)) is ABSENT else found


def without(fields: dict[str, Any], *columns: str) -> dict[str, Any]:
    return {name: cell for name, cell in fields.items() if name not in columns}


def _field(holder: Any, key: str) -> Any:
    if isinstance(holder, list) and re.fullmatch(r"-?[0-9]{1,9}", key):
        return holder[int(key)] if -len(holder) <= int(key) < len(holder) else ABSENT
    if not isinstance(holder, dict):
        return ABSENT
    if key in holder:
        return holder[key]
    return next((v for k, v in holder.items() if column_name(k) == column_name(key)), ABSENT)
