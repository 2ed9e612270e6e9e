"""The shapes in which models write a call, from a Python call to a list of name and arguments."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from sc_core.exact.calls import Call, Form
from sc_core.exact.casts import folded_name, respelled
from sc_core.exact.documents import unique_keys, write_json
from sc_core.exact.objects import find_documents
from sc_core.exact.syntax import PythonCall, QuotedCallReader, Unclear

#: The names of each tool's parameters, by the tool's name.
Signatures = Mapping[str, Collection[str]]
NAME_KEYS = ("name", "function", "func", "function_name", "tool", "tool_name", "recipient_name")
ARGUMENT_KEYS = ("arguments", "parameters", "params", "args", "input", "tool_input", "kwargs")
LIST_KEYS = ("tool_calls", "function_calls", "calls", "tool_uses", "function_call", "function")
CALL_TYPES = ("function", "function_call", "tool_call", "tool_use")
#: OpenAI's models know this tool, whose arguments are a list of calls.
PARALLEL = "multi_tool_use.parallel"
#: Providers show a model its tools under these names, and it may repeat them.
_NAMESPACE = re.compile(r"^(?:functions|default_api|tools)\.")
_NAMED_ARGUMENT = re.compile(r"(\w++)=")
_BARE_QUOTE = re.compile(r'(?<!\\)"')


class Shapes:
    """Makes calls of the values that a reader has found."""

    def __init__(self, signatures: Signatures) -> None:
        self.signatures = signatures
        #: "python" once any call was written so.
        self.form: Form = "json"

    def tool(self, name: str) -> str | None:
        """The one tool with this name, however spelled, and with or without its module."""
        if name in self.signatures:
            return name
        bare = _NAMESPACE.sub("", name)
        in_a_module = [tool for tool in self.signatures if tool.endswith(f".{bare}")]
        return (
            respelled(name, self.signatures, folded_name)
            or respelled(bare, self.signatures, folded_name)
            or (in_a_module[0] if len(in_a_module) == 1 else None)
        )

    def calls(self, value: Any) -> list[Call]:
        """Raises Unclear if any part of the value is no call, as that part would be lost."""
        match value:
            case PythonCall("print", [PythonCall() as printed], named) if not named:
                return self.calls(printed)
            case PythonCall():
                self.form = "python"
                return self._named(value.name, self._python_arguments(value))
            case [str() as name, str() as first, *_] if self._is_argument_of(name, first):
                return self.calls(PythonCall(name, value[1:], {}))
            case [_, *_]:
                return self._listed(value)
            case str() if value.strip():
                # If all its quotes are escaped, they were escaped once too often.
                text = value if _BARE_QUOTE.search(value) else value.replace('\\"', '"')
                return self.calls(QuotedCallReader(text).values())
            case dict():
                return self._json_calls(value)
        raise Unclear("no call")

    def _is_argument_of(self, name: str, argument: str) -> bool:
        return _is_named(argument, self.signatures.get(self.tool(name) or "", ()))

    def _listed(self, items: list[Any]) -> list[Call]:
        """Each item is a call, or a tool's name whose arguments are the next item."""
        calls = []
        remaining = iter(items)
        for item in remaining:
            if isinstance(item, str) and self.tool(item):
                arguments = next(remaining, None)
                calls += self._named(item, arguments)
            else:
                calls += self.calls(item)
        return calls

    def _python_arguments(self, call: PythonCall) -> dict[str, Any]:
        parameters = self.signatures.get(self.tool(call.name) or "", ())
        if not call.positional:
            key, inner = next(iter(call.named.items()), ("", None))
            is_wrapper = len(call.named) == 1 and key in ARGUMENT_KEYS and key not in parameters
            fits = isinstance(inner, dict) and inner.keys() <= set(parameters)
            return dict(inner or {}) if is_wrapper and fits else call.named
        if not call.named and all(_is_named(each, parameters) for each in call.positional):
            return unique_keys([_named_argument(each) for each in call.positional])
        if len(call.positional) == 1 and not call.named:
            (given,) = call.positional
            known = set(map(folded_name, parameters))
            if isinstance(given, dict) and known.issuperset(map(folded_name, given)):
                return given
            if len(parameters) == 1 and not isinstance(given, dict) and "=" not in str(given):
                return dict.fromkeys(parameters, given)
        # The order in which a schema lists its properties means nothing.
        raise Unclear("arguments with no names")

    def _json_calls(self, given: dict[str, Any]) -> list[Call]:
        fields = dict(given)
        if fields.get("type") in CALL_TYPES:
            del fields["type"]
        call_id = fields.pop("id") if isinstance(fields.get("id"), str) else None
        name_key = next((key for key in NAME_KEYS if isinstance(fields.get(key), str)), None)
        if name_key:
            name = fields.pop(name_key)
            calls = self._named(name, self._arguments_among(fields, name, name_key))
        elif len(fields) == 1:
            ((key, inner),) = fields.items()
            is_wrapper = key in LIST_KEYS and not self.tool(key)
            if not is_wrapper and not self.tool(key):
                raise Unclear("no call")
            calls = self.calls(inner) if is_wrapper else self._named(key, inner)
        else:
            raise Unclear("no call")
        # Of calls that were run together, the first keeps the id.
        return [replace(calls[0], id=call_id or calls[0].id), *calls[1:]]

    def _arguments_among(self, fields: dict[str, Any], name: str, name_key: str) -> Any:
        """They have a key of their own, or stand beside the tool's name."""
        if len(fields) == 1 and (key := next(iter(fields))) in ARGUMENT_KEYS:
            return fields[key]
        parameters = set(self.signatures.get(self.tool(name) or "", ()))
        if fields and (parameters & {name_key, "id", "type"} or not parameters >= fields.keys()):
            raise Unclear("more than a name and arguments")
        return fields

    def _named(self, name: str, arguments: Any) -> list[Call]:
        call = Call(self.tool(name) or name, arguments)
        if not isinstance(arguments, str):
            objects = [arguments]
        elif arguments.strip():
            objects, _ = find_documents(arguments)
        else:
            objects = [{}]  # As some servers write the arguments of a tool that takes none.
        if len(objects) == 1 and isinstance(objects[0], str):
            objects, _ = find_documents(objects[0])  # Encoded twice.
        if not all(isinstance(each, dict) for each in objects):
            raise Unclear("arguments that are no object")
        try:
            distinct = {write_json(each): each for each in objects}
        except TypeError as error:
            raise Unclear("a call among the arguments of another") from error
        if len(distinct) > 1 and "{}" in distinct:
            raise Unclear("an empty object, which is a call or only how a stream began")
        if name == PARALLEL:
            return self.calls(list(distinct.values()))
        # A stream that lost a call's index runs two objects together, or gives one twice.
        return [call.with_arguments(each) for each in distinct.values()]


def _is_named(argument: Any, parameters: Collection[str]) -> bool:
    """Whether it is a whole argument in quotes, such as "nights=2"."""
    found = _NAMED_ARGUMENT.match(argument) if isinstance(argument, str) else None
    return found is not None and found[1] in parameters


def _named_argument(argument: str) -> tuple[str, Any]:
    match QuotedCallReader(f"call({argument})").values():
        case [PythonCall(_, [], named)] if len(named) == 1:
            return named.popitem()
    raise Unclear("more than one argument in one pair of quotes")
