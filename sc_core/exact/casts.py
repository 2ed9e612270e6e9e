"""Brings a document to its schema's types and spellings, where the fault has one reading.

The validator's errors lead the way, so references and combined schemas need no code here.
"""

import re
from collections.abc import Callable, Collection
from typing import Any

import jsonschema_rs

from sc_core.base.grouping import grouped
from sc_core.exact.documents import UNREADABLE, Number, read_json, write_json
from sc_core.exact.schemas import Error, Schema, part_at
from sc_core.exact.syntax import CONSTANTS, Reader

#: A renamed key or an unpacked string shows the faults inside it only in the next pass.
MOST_PASSES = 8
#: No reading, where None is JSON's null.
UNCLEAR: Any = object()
_TYPE_NAMES: dict[type, str] = {str: "string", list: "array", dict: "object", type(None): "null"}
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?")
# Only inside a name, and not between digits: "A-" is not "A", and "1-2" is not "12".
_SEPARATOR = re.compile(r"(?<=[^\W\d_])[\s_-](?=[^\W_])|(?<=\d)[\s_-](?=[^\W\d_])")
#: A string that may be several items, or none, is not made a list of one.
_NOT_ONE_ITEM = re.compile(
    r"[,;|/&+\n\[\]{}、，；•\t]|\b(?:and|or|und|oder|et|ou|и|или)\b|\s2[.)]\s|@[^@]*+@"
    r"|^\W*+(?:none|null|nil|nothing|unknown|empty|)\W*+$|^(?:no|not|none)\s",
    re.IGNORECASE,
)
#: "1.000" is a thousand in much of the world, and "12e3" is more likely a code than a count.
_DOUBTFUL_INTEGER = re.compile(r"-?[1-9][0-9]{0,2}\.000|[-.0-9]++[eE].*")
#: In a unit's symbol, letter case tells milli from mega and a bit from a byte.
_MILLI_OR_MEGA = re.compile(r"([mp])(?:wh?|v|ah?|hz|pa|j|n|g|m|ev|Ω)", re.IGNORECASE)
_BIT_OR_BYTE = re.compile(r"[kmgt]i?(b)(?:ps|/s)?", re.IGNORECASE)


def folded(text: str) -> str:
    """Equal for texts that differ only in letter case, or in how their words are joined."""
    return _SEPARATOR.sub("", text.strip()).lower()


def folded_name(name: str) -> str:
    return folded(name.strip("_").replace(".", "_"))


def respelled(word: str, options: Collection[str], fold: Callable[[str], str]) -> str | None:
    """The one option that is this word, spelled another way."""
    wanted = fold(word)
    matches = [option for option in options if fold(option) == wanted]
    return matches[0] if len(matches) == 1 else None


def conformed(document: Any, schema: Schema) -> Any:
    """Faults with no reading, or with several, stay. The given document is not changed."""
    for _ in range(MOST_PASSES):
        recast, _ = _recast(document, schema.errors(document), 0, schema)
        if recast is document:
            break
        document = recast
    return document


def _recast(item: Any, errors: list[Error], depth: int, schema: Schema) -> tuple[Any, bool]:
    """The item, which is the same object if nothing changed, and whether no fault is left over."""
    own = [error for error in errors if len(error.instance_path) == depth]
    # An object is renamed whole, so one missing key stands for all those of its part of the schema.
    for error in {tuple(error.schema_path): error for error in own}.values():
        if (reading := _reading(item, error, schema)) is not UNCLEAR:
            return reading, True
    is_complete = not own
    recast = item
    deeper = ((e.instance_path[depth], e) for e in errors if len(e.instance_path) > depth)
    for step, child_errors in grouped(deeper).items():
        child, is_child_complete = _recast(item[step], child_errors, depth + 1, schema)
        is_complete &= is_child_complete
        if child is not item[step]:
            recast = item.copy() if recast is item else recast
            recast[step] = child
    return recast, is_complete


def _reading(item: Any, error: Error, schema: Schema) -> Any:
    kind, kinds = error.kind, jsonschema_rs.ValidationErrorKind
    if isinstance(kind, kinds.AnyOf | kinds.OneOfNotValid):
        depth = len(error.instance_path)
        tried = (_recast(item, branch, depth, schema) for branch in kind.context)
        return _only([reading for reading, is_complete in tried if is_complete])
    if isinstance(kind, kinds.Type):
        # Where a list of lists is wanted, [1, 2] may be [[1, 2]] or [[1], [2]].
        is_in_a_list = any(isinstance(step, int) for step in error.instance_path[-1:])
        return _cast(item, kind.types, schema, may_wrap=not is_in_a_list)
    if isinstance(kind, kinds.Enum):
        return _option(item, kind.options)
    if isinstance(kind, kinds.Constant):
        return _option(item, [kind.expected_value])
    if isinstance(kind, kinds.Required | kinds.AdditionalProperties):
        return _renamed(item, part_at(schema.document, error.schema_path[:-1]))
    return UNCLEAR


def _only(readings: list[Any]) -> Any:
    return readings[0] if len(set(map(write_json, readings))) == 1 else UNCLEAR


def _cast(item: Any, types: Collection[str], schema: Schema, may_wrap: bool) -> Any:
    spelled = _spelled(item) if isinstance(item, str) else UNCLEAR
    if isinstance(spelled, Number) and _DOUBTFUL_INTEGER.fullmatch(spelled.digits):
        spelled = spelled if "number" in types else UNCLEAR
    if spelled is not UNCLEAR and _types(spelled) & set(types):
        return spelled
    if "string" in types and "number" in _types(item):
        return write_json(item)
    if isinstance(item, list) and len(item) == 1 and item[0] is not None:
        return item[0] if _types(item[0]) & set(types) else UNCLEAR
    if may_wrap and "array" in types and _is_one_item(item, schema):
        return [item]
    return UNCLEAR


def _spelled(text: str) -> Any:
    """The number, constant, list or object that a string spells. "007" and "1,000" spell none."""
    text = text.strip()
    try:
        if _JSON_NUMBER.fullmatch(text):
            return read_json(text)
        if text.startswith(("[", "{")):
            (value,) = Reader(text).values()
            return value
    except UNREADABLE:
        return UNCLEAR
    return CONSTANTS.get(text.lower(), UNCLEAR)


def _types(item: Any) -> set[str]:
    if isinstance(item, bool):
        return {"boolean"}
    if isinstance(item, int | Number):
        is_whole = isinstance(item, int) or item == item.to_integral_value()
        return {"number", "integer"} if is_whole else {"number"}
    return {_TYPE_NAMES[type(item)]}


def _is_one_item(item: Any, schema: Schema) -> bool:
    if isinstance(item, dict):  # And not a wrapper of the list, as {"results": [...]} is.
        return bool(item) and all(folded_name(key) in schema.names for key in item)
    if isinstance(item, str):
        return not _NOT_ONE_ITEM.search(item)
    return item is not None


def _option(item: Any, options: list[Any]) -> Any:
    if item is None or isinstance(item, list | dict):
        return UNCLEAR
    wanted = folded(item if isinstance(item, str) else write_json(item))
    # The validator gives a fraction among the options as a float, which may be rounded.
    exact = [option for option in options if isinstance(option, str | int)]
    option = _only([option for option in exact if folded(str(option)) == wanted])
    return UNCLEAR if _are_two_units(str(item).strip(), str(option)) else option


def _are_two_units(one: str, other: str) -> bool:
    """As "MW" and "mW" are. "MG" for "mg" is only written in capitals."""
    if all(each.isupper() or each.islower() for each in (one, other)):
        return False
    for pattern in (_MILLI_OR_MEGA, _BIT_OR_BYTE):
        first, second = pattern.fullmatch(one), pattern.fullmatch(other)
        if first and second and first[1] != second[1]:
            return True
    return False


def _renamed(item: dict[str, Any], part: dict[str, Any]) -> Any:
    """With each unknown key spelled as the schema spells it, unless two would then be equal."""
    declared = {*part.get("properties", ()), *part.get("required", ())}
    spellings = grouped((folded_name(name), name) for name in declared)
    keys = []
    for key in item:
        matches = [] if key in declared else spellings.get(folded_name(key), [])
        keys.append(matches[0] if len(matches) == 1 else key)
    if keys == list(item) or len(set(keys)) < len(keys):
        return UNCLEAR
    return dict(zip(keys, item.values(), strict=True))
