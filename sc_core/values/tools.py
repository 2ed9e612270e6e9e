"""Holds a list of calls to the tools that were offered."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sc_core.data.records import Score
from sc_core.exact.call_marks import begins_a_call, marked_ending
from sc_core.exact.call_shapes import Signatures
from sc_core.exact.calls import Call, Form, read_calls, write_calls
from sc_core.exact.casts import conformed
from sc_core.exact.documents import UNREADABLE, read_json
from sc_core.exact.schemas import Schema
from sc_core.exact.written_calls import find_calls, is_only_calls
from sc_core.generators.reasoning import answer_in
from sc_core.values.schema_checks import (
    Fault,
    compile_schema,
    faults_of,
    score_faults,
    syntax_fault,
)

#: Where OpenAI, Anthropic, MCP and Gemini put a tool's schema.
SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema")
TOOL_KEYS = ("function", "custom", "toolSpec")
GROUP_KEYS = ("tools", "functionDeclarations", "function_declarations")
#: With any of these, a schema says for itself which other arguments it takes.
OPEN_KEYWORDS = {
    *("additionalProperties", "unevaluatedProperties", "patternProperties", "dependentSchemas"),
    *("$ref", "allOf", "anyOf", "oneOf", "if"),
}
EXAMPLES = {
    "json": '[{"name": ..., "arguments": {...}}]',
    "python": "[name(argument=value)]",
}
MOST_NAMES_SHOWN = 10


@dataclass(frozen=True)
class ToolChoice:
    """A request's `tool_choice`, in any provider's form."""

    #: "auto", "none" or "required".
    mode: str = "required"
    #: The only tools that may be called, if it names any.
    names: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, given: Any) -> "ToolChoice":
        if not isinstance(given, dict):
            if given in (None, "", "required", "any"):
                return cls()
            return cls(given) if given in ("auto", "none") else cls(names=[str(given)])
        if given.get("type") == "allowed_tools":
            allowed = given.get("allowed_tools") or given
            if not isinstance(allowed, dict):
                raise ValueError("`allowed_tools` must be an object with `mode` and `tools`")
            return cls(allowed.get("mode", "auto"), list(read_tools(allowed.get("tools") or [])))
        if names := list(read_tools([given])):
            return cls(names=names)
        # Any other type names a tool that the provider runs itself, which leaves no call.
        return cls.read(given["type"] if given.get("type") in ("any", "none") else "auto")


def read_tools(given: Any) -> dict[str, dict[str, Any]]:
    """The schema of each tool's arguments, by its name. Raises ValueError for what is no tools."""
    listed = [given] if isinstance(given, dict) else given
    if not (isinstance(listed, list) and all(isinstance(tool, dict) for tool in listed)):
        raise ValueError('must be a list such as [{"name": "book", "parameters": {...}}]')
    tools: dict[str, dict[str, Any]] = {}
    for tool in listed:
        inner = next((tool[key] for key in TOOL_KEYS if isinstance(tool.get(key), dict)), tool)
        if group := next((tool[key] for key in GROUP_KEYS if tool.get(key)), None):
            tools |= read_tools(group)
        elif isinstance(inner.get("name"), str):  # A provider's own tool, such as search, has none.
            schema: Any = next((inner[key] for key in SCHEMA_KEYS if inner.get(key)), {})
            if not isinstance(schema, dict):
                raise ValueError(f"gives {inner['name']!r} parameters that are no JSON Schema")
            is_bedrocks = schema.keys() == {"json"}
            tools[inner["name"]] = schema["json"] if is_bedrocks else schema
    return tools


@dataclass(frozen=True)
class Tools:
    parameters: dict[str, dict[str, Any]]
    choice: ToolChoice
    #: The one form that the calls must have, if there is one.
    form: Form | None
    #: A request is held to its schemas as they stand. Otherwise an unknown argument is a fault.
    of_request: bool = False

    @cached_property
    def signatures(self) -> Signatures:
        listed = {name: schema.get("properties") for name, schema in self.parameters.items()}
        return {name: each if isinstance(each, dict) else {} for name, each in listed.items()}

    def schema(self, name: str) -> Schema:
        """Raises ValueError if the tool's schema cannot be used."""
        given = self.parameters[name]
        if not self.of_request and "properties" in given and not given.keys() & OPEN_KEYWORDS:
            given = given | {"additionalProperties": False}
        try:
            return compile_schema(json.dumps(given, default=str), self.of_request)
        except ValueError as error:
            raise ValueError(f"the tool {name!r} has `parameters` that {error}") from error

    def makes_calls(self, text: str) -> bool:
        """Whether the text is meant as calls, however badly, and not as an answer in words."""
        try:
            return bool(read_calls(text)[0])
        except UNREADABLE:
            signs = (begins_a_call, marked_ending, is_only_calls)
            return any(sign(answer_in(text) or "", self.signatures) for sign in signs)

    def score(self, text: str) -> Score:
        """1 / (1 + faults), or 0 for what is no list of calls."""
        try:
            calls, form = read_calls(text)
        except UNREADABLE as error:
            return Score(0.0, self._form_fault(text, error))
        if not calls:
            return Score(0.0, f"call {self._wanted()}")
        if self.form not in (None, form):
            return Score(0.0, self._form_advice())
        return score_faults([fault for call in calls for fault in self._faults(call)])

    def repair(self, text: str) -> str | None:
        """The exact repair, which may still have faults. None if there is none."""
        try:
            ending = marked_ending(answer_in(text) or "", self.signatures)
            found = find_calls(ending or text, self.signatures)
            calls = [self._conformed(call) for call in found.calls]
            repaired = write_calls(calls, self.form or found.form)
        except UNREADABLE:
            return None
        return None if repaired == text else repaired

    def _conformed(self, call: Call) -> Call:
        if call.name not in self.parameters:
            return call
        arguments = read_json(call.arguments) if isinstance(call.arguments, str) else call.arguments
        return call.with_arguments(conformed(arguments, self.schema(call.name)))

    def _faults(self, call: Call) -> Iterator[Fault]:
        if call.name not in (self.choice.names or self.parameters):
            cause = "may not be called" if call.name in self.parameters else "is no tool"
            yield Fault((), "name", f"{call.name[:80]!r} {cause}, so call {self._wanted()}")
        if call.name not in self.parameters:
            return
        schema = self.schema(call.name)
        arguments = call.arguments
        try:
            arguments = read_json(arguments) if isinstance(arguments, str) else arguments
            if isinstance(arguments, dict):
                faults = faults_of(arguments, schema)
            else:
                faults = [_unread("give the arguments as an object", schema)]
        except UNREADABLE as error:
            faults = [_unread(syntax_fault(str(call.arguments), error), schema)]
        for fault in faults:
            yield fault._replace(path=(call.name, *fault.path))

    def _wanted(self) -> str:
        names = (self.choice.names or list(self.parameters))[:MOST_NAMES_SHOWN]
        return " or ".join(map(repr, names)) or "a tool"

    def _form_fault(self, text: str, error: Exception) -> str:
        start = "".join(text.lstrip()[:40].split())
        if isinstance(error, json.JSONDecodeError):
            is_broken_json = start.startswith('[{"') and self.form != "python"
            return syntax_fault(text.strip(), error) if is_broken_json else self._form_advice()
        return str(error) if isinstance(error, ValueError) else self._form_advice()

    def _form_advice(self) -> str:
        return f"answer with only a list of calls, as {EXAMPLES[self.form or 'json']}"


def _unread(message: str, schema: Schema) -> Fault:
    """Arguments that cannot be read count as worse than those that lack every field."""
    return Fault((), "arguments", message, weight=2 + len(schema.names))
