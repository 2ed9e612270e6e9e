"""Strict JSON, read and written so that no value changes on the way."""

import json
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any, Self

#: What reading a text as JSON, or validating what was read, may raise.
UNREADABLE = (ValueError, ArithmeticError, RecursionError)


class Number(Decimal):
    """A fraction with its digits as written. A float would round 0.1000000000000000001."""

    digits: str

    def __new__(cls, digits: str) -> Self:
        number = super().__new__(cls, digits)
        number.digits = digits
        return number

    def __repr__(self) -> str:
        return self.digits


class RepeatedKey(ValueError):
    """Parsers disagree on which of the two values counts."""

    def __init__(self, key: str) -> None:
        super().__init__(f"give the key {key[:40]!r} only once")


def unique_keys(members: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(members)
    if len(found) < len(members):
        counts = Counter(key for key, _ in members)
        raise RepeatedKey(max(counts, key=counts.__getitem__))
    return found


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


_DECODER = json.JSONDecoder(
    parse_float=Number, parse_constant=_refuse_constant, object_pairs_hook=unique_keys
)
_ENCODER = json.JSONEncoder(ensure_ascii=False)
#: How to write the commonest values. The encoder takes far longer to start than to write one.
_PLAIN: dict[type, Callable[[Any], str]] = {
    str: encode_basestring,
    int: repr,
    bool: lambda truth: "true" if truth else "false",
    type(None): lambda _: "null",
}


def read_json(text: str) -> Any:
    """Raises one of UNREADABLE for anything but one JSON document."""
    return _DECODER.decode(text)


def with_decimals(document: Any) -> Any:
    """For the validator, which takes a Decimal and refuses any class derived from it."""
    if isinstance(document, dict):
        return {
            key: item if type(item) in _PLAIN else with_decimals(item)
            for key, item in document.items()
        }
    if isinstance(document, list):
        return [item if type(item) in _PLAIN else with_decimals(item) for item in document]
    return Decimal(document) if isinstance(document, Number) else document


def write_json(document: Any, indent: str | None = None) -> str:
    """On one line, or over several with `indent` as the margin that it starts at."""
    if write := _PLAIN.get(type(document)):
        return write(document)
    if isinstance(document, Number):
        return document.digits
    if not (document and isinstance(document, dict | list)):
        return _ENCODER.encode(document)
    inner = None if indent is None else indent + "  "
    if isinstance(document, dict):
        opener, closer = "{}"
        items = [f"{write_json(key)}: {write_json(item, inner)}" for key, item in document.items()]
    else:
        opener, closer = "[]"
        items = [write_json(item, inner) for item in document]
    if inner is None:
        return opener + ", ".join(items) + closer
    return f"{opener}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{closer}"


def rewrite_json(document: Any, original: str) -> str:
    """The `original` text if it is valid and spells this document, or else one laid out like it."""
    try:
        # Compared as text, since Python takes true for 1.
        if write_json(read_json(original)) == write_json(document):
            return original
    except UNREADABLE:
        pass
    return write_json(document, "" if original[1:].lstrip(" \r").startswith("\n") else None)
