"""Holds a text to a JSON Schema, and words what is wrong with it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import jsonschema_rs
from pydantic import TypeAdapter, ValidationError

from sc_core.data.records import Score
from sc_core.exact.casts import folded_name
from sc_core.exact.documents import UNREADABLE, RepeatedKey, read_json
from sc_core.exact.objects import find_documents
from sc_core.exact.schemas import Schema, Tangled
from sc_core.values.schema_forms import allow_null_option, branching, standardize, subschemas

MOST_NOTES = 4
#: Stands for the faulty value in the validator's messages, where a long one would hide the cause.
MASK = "\ue000"
_FENCED = re.compile(r"```[\w-]*+(.*?)```", re.DOTALL)
_AMOUNT = r"(?:\d++(?:[.,]\d++)?{})?"
_ISO_DURATION = re.compile(
    "[-+]?P(?=.)"
    + "".join(map(_AMOUNT.format, "YMWD"))
    + f"(?:T(?=.){''.join(map(_AMOUNT.format, 'HMS'))})?",
    re.ASCII,
)
_FORMATS = {
    name: jsonschema_rs.validator_for({"format": name}, validate_formats=True).is_valid
    for name in jsonschema_rs.known_formats(jsonschema_rs.Draft202012)
}
#: Schemas that declare an old draft use newer formats too, such as `uuid`.
_LATER_FORMATS = {
    name: _FORMATS[name]
    for name in _FORMATS.keys() - set(jsonschema_rs.known_formats(jsonschema_rs.Draft4))
}


def _or_as_pydantic(name: str, kind: type) -> Callable[[str], bool]:
    """Pydantic takes a time with no zone or no seconds. A bare date or number is still no time."""
    adapter: TypeAdapter[Any] = TypeAdapter(kind)

    def is_valid(text: str) -> bool:
        try:
            return _FORMATS[name](text) or (":" in text and bool(adapter.validate_strings(text)))
        except ValidationError:
            return False

    return is_valid


#: Pydantic asks for these formats, and then takes more than the standard does.
_PYDANTIC_FORMATS = {
    "date-time": _or_as_pydantic("date-time", datetime),
    "time": _or_as_pydantic("time", time),
    "duration": lambda text: bool(_ISO_DURATION.fullmatch(text)),
}


class Fault(NamedTuple):
    path: tuple[str | int, ...]
    keyword: str
    message: str
    #: How many faults it counts as.
    weight: int = 1

    def note(self) -> str:
        place = ".".join(map(str, self.path))
        return f"{place}: {self.message}" if self.path else self.message


@lru_cache(maxsize=1024)
def compile_schema(text: str, of_request: bool = False) -> Schema:
    """Raises ValueError, in words that follow the schema's name, if it cannot be used.

    A request's schema is read as its client means it: see `allow_null_option` and the formats.
    """
    try:
        document = json.loads(text, parse_float=Decimal, parse_constant=read_json)
        if not isinstance(document, dict | bool):
            raise ValueError("it must be an object")
        names: set[str] = set()
        for part in subschemas(document):
            standardize(part)
            if of_request:
                allow_null_option(part)
            if isinstance(part.get("properties"), dict):
                names.update(map(folded_name, part["properties"]))
        validator = _validator(document, of_request)
        return Schema(document, validator, frozenset(names), branching(document))
    except (*UNREADABLE, TypeError) as error:
        raise ValueError(why_invalid(error)) from error


def _validator(document: Any, of_request: bool) -> Any:
    is_latest = jsonschema_rs.validator_cls_for(document) is jsonschema_rs.Draft202012Validator
    formats = ({} if is_latest else _LATER_FORMATS) | (_PYDANTIC_FORMATS if of_request else {})
    # Offline, a `$ref` to another document is never fetched.
    options: dict[str, Any] = {"formats": formats, "validate_formats": True, "offline": True}
    try:
        return jsonschema_rs.validator_for(document, mask=MASK, **options)
    except ValueError:
        jsonschema_rs.validator_for(document, **options)  # Unmasked, it words its own fault.
        raise


def why_invalid(error: Exception) -> str:
    cause = str(error).partition("\n")[0]
    if other := re.match(r"Resource '(.*?)' is not present", cause):
        return f"refers to another document: cannot resolve {other[1]}. Move it into $defs"
    place = ".".join(map(str, getattr(error, "instance_path", [])))
    return f"is no valid schema ({f'at {place}: ' if place else ''}{cause[:200]})"


def score_json(text: str, schema: Schema) -> Score:
    """1 / (1 + faults), or 0 for what is not JSON of the right type."""
    faults = []
    fenced = None
    try:
        faults = faults_of(read_json(text), schema)
    except UNREADABLE as error:
        if not (fenced := _FENCED.search(text)):
            return Score(0.0, syntax_fault(text, error))
    if fenced:
        around = " and the text around it" if fenced[0] != text.strip() else ""
        fence = Fault((), "fence", f"remove the code fence{around}")
        inside = fenced[1].strip()
        try:
            faults = [fence, *faults_of(read_json(inside), schema)]
        except UNREADABLE as error:
            return Score(0.0, f"{fence.message}; {syntax_fault(inside, error)}")
    # A wrong type is a single fault, and would otherwise beat an object that has two.
    if any(fault.keyword == "type" and not fault.path for fault in faults):
        return Score(0.0, score_faults(faults).feedback)
    return score_faults(faults)


def score_faults(faults: list[Fault]) -> Score:
    feedback = "; ".join(fault.note() for fault in faults[:MOST_NOTES])
    return Score(1 / (1 + sum(fault.weight for fault in faults)), feedback)


def faults_of(document: Any, schema: Schema) -> list[Fault]:
    try:
        faults = _explained(schema.errors(document))
    except Tangled as error:
        return [Fault((), "schema", str(error), weight=MOST_NOTES)]
    return sorted(faults, key=lambda fault: list(map(str, fault.path)))


def syntax_fault(text: str, error: Exception) -> str:
    """What keeps the text from being JSON, and where."""
    if isinstance(error, RepeatedKey):
        return str(error)
    if not text.lstrip().startswith(("{", "[")):
        return (
            "remove the text around the JSON" if _has_json(text) else "answer with valid JSON only"
        )
    if not isinstance(error, json.JSONDecodeError):
        is_constant = "JSON number" in str(error)
        return str(error) if is_constant else "the JSON is too deep, or has a value it cannot hold"
    before = text[: error.pos].rstrip()
    after = text[error.pos :].strip()
    if not after or error.msg.startswith("Unterminated string"):
        fault = "the JSON is cut off"
    elif "trailing comma" in error.msg or (before.endswith(",") and after[0] in "]}"):
        fault = "remove the trailing comma"
    elif error.msg.startswith("Invalid control character"):
        fault = "escape the line break or control character inside the string"
    elif error.msg == "Extra data":
        fault = "remove what follows the JSON"
    elif "',' delimiter" in error.msg and before.endswith('"') and after[0] not in '"{[]};':
        fault = "escape the quote inside the string"
    else:
        fault = f"invalid JSON ({error.msg[0].lower()}{error.msg[1:]})"
    return f"{fault} at line {error.lineno}, column {error.colno}"


def _has_json(text: str) -> bool:
    try:
        documents, _ = find_documents(text)
    except UNREADABLE:
        return False
    return isinstance(documents[0], dict | list)


def _explained(errors: Iterable[jsonschema_rs.ValidationError]) -> Iterator[Fault]:
    kinds = jsonschema_rs.ValidationErrorKind
    for error in errors:
        path, kind = tuple(error.instance_path), error.kind
        keyword = kind.name
        if isinstance(kind, kinds.AnyOf | kinds.OneOfNotValid) and kind.context:
            yield from _nearest([list(_explained(branch)) for branch in kind.context], path)
            continue
        if isinstance(kind, kinds.Enum):
            message = f"{MASK} is not one of {_shown(kind.options, 200)}"
            keyword = "const" if len(kind.options) == 1 else keyword
        elif isinstance(kind, kinds.Format) and _lacks_zone(kind.format, error.instance):
            message = f"{MASK} needs a time zone, written as Z or as an offset"
        else:
            message = re.sub(r'"([^"\']*)"', r"'\1'", error.message)[:200]
        if MASK in message:
            found = kind.error.instance if isinstance(kind, kinds.PropertyNames) else error.instance
            message = message.replace(MASK, _shown(found, 40))
        yield Fault(path, keyword, message)


def _lacks_zone(name: str, text: Any) -> bool:
    return name in ("date-time", "time") and _FORMATS[name](f"{text}Z")


def _nearest(branches: list[list[Fault]], path: tuple[str | int, ...]) -> list[Fault]:
    """The faults under the alternative that was meant: the one that the text contradicts least."""

    def contradictions(faults: list[Fault]) -> tuple[bool, ...]:
        own = {fault.keyword for fault in faults if fault.path == path}
        near = {fault.keyword for fault in faults if len(fault.path) <= len(path) + 1}
        return "type" in own, "const" in near, "additionalProperties" in own, "enum" in near

    def weight(faults: list[Fault]) -> int:
        return sum(fault.weight for fault in faults)

    least = min(map(contradictions, branches))
    possible = [faults for faults in branches if contradictions(faults) == least]
    first, *others = nearest = min(possible, key=weight)
    # A text that leaves the choice open counts as far from done as it may be. Otherwise {} would
    # beat the start of a long alternative, and taking out a right field would pay.
    doubt = max(map(weight, possible)) - weight(nearest)
    return [first._replace(weight=first.weight + doubt), *others]


def _shown(found: Any, width: int) -> str:
    text = re.sub(r"Decimal\('(.*?)'\)", r"\1", repr(found)[: 4 * width])
    return text if len(text) <= width else f"{text[: width - 3]}..."
