"""A compiled JSON Schema, and the errors that it finds in a document."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import jsonschema_rs

from sc_core.exact.documents import with_decimals

Error = jsonschema_rs.ValidationError
#: The validator lists the errors of this many tries in about 50 ms, and no other thread runs then.
MOST_TRIES = 5_000


class Tangled(ValueError):
    def __init__(self) -> None:
        super().__init__("it does not fit the schema, and is nested too deeply to say where")


@dataclass(frozen=True)
class Schema:
    document: Any
    validator: Any
    #: Every property that it declares, at any depth, as `folded_name` gives it.
    names: frozenset[str]
    #: The most alternatives of one `anyOf` or `oneOf` that lead into a recursion.
    branching: int

    def errors(self, document: Any) -> list[Error]:
        """Raises Tangled for a document that does not fit, if listing why would take too long."""
        instance = with_decimals(document)
        if self.validator.is_valid(instance):
            return []
        # A verdict takes linear time, but the errors are listed for every path through the tree.
        if self.branching > 1 and _tries(instance, self.branching) > MOST_TRIES:
            raise Tangled
        return list(self.validator.iter_errors(instance))


def part_at(schema: Any, path: Iterable[str | int]) -> dict[str, Any]:
    """Empty if there is none, as when the path starts at a part with an `$id` of its own."""
    try:
        for step in path:
            schema = schema[int(step) if isinstance(schema, list) else step]
    except (LookupError, TypeError, ValueError):
        return {}
    return schema if isinstance(schema, dict) else {}


def _tries(item: Any, branching: int, is_field: bool = False) -> int:
    if isinstance(item, dict):
        return 1 + branching * sum(_tries(field, branching, True) for field in item.values())
    if isinstance(item, list):
        # A field's list of children is no level of the tree by itself.
        return 1 + (1 if is_field else branching) * sum(_tries(each, branching) for each in item)
    return 0
