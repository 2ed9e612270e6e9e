"""Rules for tool calls that exact repairs leave failing. Each may be wrong, so it needs labels.

No rule makes a value up. Values are only read more freely, moved, or left out if they are null.
"""

import re
from collections.abc import Iterator
from typing import Any

import Levenshtein

from sc_core.exact.call_shapes import Shapes
from sc_core.exact.calls import Call, write_calls
from sc_core.exact.chatter import without_reasoning
from sc_core.exact.documents import UNREADABLE, read_json, write_json
from sc_core.exact.syntax import (
    FUNCTION_NAME,
    CallReader,
    PythonCall,
    Unclear,
    without_markdown_escapes,
)
from sc_core.exact.written_calls import find_calls
from sc_core.text.facts import own_facts
from sc_core.values.tools import Tools

#: A text with more is not searched, since each of its braces may be read to the text's end.
MOST_CHARACTERS, MOST_BRACES = 10_000, 100
#: A name stands for another if their parts are at least so alike, and no other comes close.
LEAST_LIKENESS = 0.6
LEAST_LEAD = 0.1
SCALARS = ("string", "integer", "number")
_START = re.compile(rf"\{{|(?<![\w.-])(?<!def )({FUNCTION_NAME})\((?!\))")
_LOOKS_CALLED = re.compile(rf"""(?<![\w.-])({FUNCTION_NAME})["']?[(\[]""")
_END_OF_ARGUMENT = r"(?=\s*+\)|,\s*+\w++\s*+=)"
_AMOUNT = re.compile(rf"[$€£]?(\d{{1,3}}(?:,\d{{3}})++|\d++)(\.\d++)?{_END_OF_ARGUMENT}")
_UNQUOTED = re.compile(rf"""[^\s'"\[{{(),=](?:[^()=\n,]|,(?!\s*+\w++\s*+=))*+{_END_OF_ARGUMENT}""")
_VARIABLE = re.compile(r"[^\W\d]\w*+(?=\s*+[,)\]}])")


def guess_calls(text: str, prompt: str, tools: Tools) -> str | None:
    """The guess may still have faults. None if there is none."""
    try:
        try:
            found = find_calls(text, tools.signatures)
            calls, form = found.calls, found.form
        except UNREADABLE:
            shapes = Shapes(tools.signatures)
            calls = _calls_anywhere(text, prompt, shapes)
            form = shapes.form
        guessed = [each for call in calls for each in _guessed(call, tools)]
        written = write_calls(guessed, tools.form or form)
    except (*UNREADABLE, TypeError):  # A call among another's arguments cannot be written.
        return None
    return tools.repair(written) or written


class _FreeReader(CallReader):
    """It also reads an amount of money, a variable that the text sets, and the prompt's words."""

    def __init__(self, text: str, place: int, prompt: str) -> None:
        super().__init__(text, place)
        self.prompt = prompt

    def value(self) -> Any:
        if name := _VARIABLE.match(self.text, self.place):
            setting = re.compile(rf"^[ \t]*+{name[0]} = ", re.MULTILINE)
            if settings := list(setting.finditer(self.text, 0, self.place)):
                self.place = name.end()
                return _literal_at(self.text, settings[-1].end())
        return super().value()

    def _value_of(self, key: str, unquoted: re.Pattern[str]) -> Any:
        start = self.place
        if amount := self._match(_AMOUNT):
            return read_json(amount[1].replace(",", "") + (amount[2] or ""))
        words = _UNQUOTED.match(self.text, start)
        try:
            value = self.value()
            if words is None or self.place >= start + len(words[0].rstrip()):
                return value
        except Unclear:
            if words is None:
                raise
        if _spaced(words[0]) not in _spaced(self.prompt):
            raise Unclear("a value that is neither written out nor in the prompt")
        self.place = words.end()
        return words[0].rstrip()


def _literal_at(text: str, place: int) -> Any:
    reader = CallReader(text, place)
    value = reader.value()
    rest_of_line = text[reader.place :].partition("\n")[0].partition("#")[0]
    if isinstance(value, PythonCall) or rest_of_line.strip():
        raise Unclear("a variable that is worked out")
    return value


def _spaced(text: str) -> str:
    return " " + " ".join(re.findall(r"[^\W_]++", text.lower())) + " "


def _calls_anywhere(text: str, prompt: str, shapes: Shapes) -> list[Call]:
    """Every call of a known tool, whatever stands around it. One that comes again counts once."""
    if len(text) > MOST_CHARACTERS or text.count("{") > MOST_BRACES:
        raise Unclear("too long")
    text = without_markdown_escapes(without_reasoning(text))
    calls: dict[str, Call] = {}
    place = 0
    while start := _START.search(text, place):
        place = start.end()
        reader = _FreeReader(text, start.start(), prompt)
        if start[1] and (tool := shapes.tool(start[1])):
            # A call that cannot be read would be lost, so it ends the guess.
            found = shapes.calls(_with_names(reader.value(), list(shapes.signatures[tool])))
        elif start[1] or not (found := _json_calls(reader, shapes)):
            continue
        place = reader.place
        calls.update((write_json([call.name, call.arguments]), call) for call in found)
    if not calls:
        raise Unclear("no call")
    named = {shapes.tool(name) for name in _LOOKS_CALLED.findall(text)}
    if named - {None} - {call.name for call in calls.values()}:
        raise Unclear("a call in a form that was not read, which would be lost")
    # A model that explains a call may fill it with an example.
    if own_facts(prompt).foreign_identifiers("\n".join(calls)):
        raise Unclear("an id or an address that the prompt does not have")
    return list(calls.values())


def _json_calls(reader: _FreeReader, shapes: Shapes) -> list[Call]:
    """Empty if the object at the reader's place is no call."""
    start = reader.place
    try:
        calls = shapes.calls(reader.value())
    except UNREADABLE:
        first_member = re.findall(FUNCTION_NAME, reader.text[start : reader.place])[:2]
        if any(map(shapes.tool, first_member)):
            raise  # It is a call, and would be lost.
        return []
    return calls if all(shapes.tool(call.name) for call in calls) else []


def _with_names(call: PythonCall, parameters: list[str]) -> PythonCall:
    """Arguments with no names are taken to follow the order in which the tool lists them."""
    unnamed = [name for name in parameters if name not in call.named]
    is_one_object = len(call.positional) == 1 and isinstance(call.positional[0], dict)
    if is_one_object or len(call.positional) > len(unnamed):
        return call
    return PythonCall(call.name, [], dict(zip(unnamed, call.positional, strict=False)) | call.named)


def _guessed(call: Call, tools: Tools) -> Iterator[Call]:
    given = read_json(call.arguments) if isinstance(call.arguments, str) else call.arguments
    name = call.name
    if name not in tools.signatures:
        fitting = [tool for tool, keys in tools.signatures.items() if given.keys() <= set(keys)]
        name = _likest(name, fitting) or name
    schema = tools.parameters.get(name, {})
    properties = schema.get("properties", {})
    required = schema.get("required", [])
    arguments = _renamed(_unwrapped(given, properties), properties, required)
    for key in [key for key, item in arguments.items() if item is None and key not in required]:
        del arguments[key]
    for number, each in enumerate(_one_for_each_item(arguments, properties)):
        # Of the calls that one becomes, the first keeps its id.
        yield Call(name, call.arguments, None if number else call.id).with_arguments(each)


def _unwrapped(arguments: dict[str, Any], properties: dict[str, Any]) -> dict[str, Any]:
    """Arguments that stand in an object under a key which the tool does not have."""
    flat = {}
    for key, item in arguments.items():
        is_wrapper = key not in properties and isinstance(item, dict) and bool(item)
        if is_wrapper and item.keys() <= properties.keys() - arguments.keys():
            flat.update(item)
        else:
            flat[key] = item
    return flat


def _renamed(
    arguments: dict[str, Any], properties: dict[str, Any], required: list[str]
) -> dict[str, Any]:
    """An unknown key takes the name that is like it, or the only one that is lacking."""
    unknown = [key for key in arguments if key not in properties]
    unused = [key for key in properties if key not in arguments]
    lacking = [key for key in required if key not in arguments]
    names: dict[str, str] = {}
    for key in unknown:
        only = lacking[0] if len(unknown) == len(lacking) == 1 else None
        if name := only or _likest(key, [each for each in unused if each not in names.values()]):
            names[key] = name
    return {names.get(key, key): item for key, item in arguments.items()}


def _likest(name: str, options: list[str]) -> str | None:
    def parts(each: str) -> str:
        return " ".join(sorted(_spaced(each).split()))

    ranked = sorted((Levenshtein.ratio(parts(name), parts(each)), each) for each in options)
    (second, _), (best, option) = [(0.0, ""), (0.0, ""), *ranked][-2:]
    return option if best >= LEAST_LIKENESS and best - second >= LEAST_LEAD else None


def _one_for_each_item(
    arguments: dict[str, Any], properties: dict[str, Any]
) -> list[dict[str, Any]]:
    """Lists where the tool takes one value stand for several calls, if they are equally long."""
    lists = {
        key: item
        for key, item in arguments.items()
        if isinstance(item, list) and _takes_one_value(properties.get(key))
    }
    lengths = set(map(len, lists.values()))
    if len(lengths) != 1 or lengths == {0}:
        return [arguments]
    columns = zip(*lists.values(), strict=True)
    return [arguments | dict(zip(lists, items, strict=True)) for items in columns]


def _takes_one_value(schema: Any) -> bool:
    return isinstance(schema, dict) and schema.get("type") in SCALARS
