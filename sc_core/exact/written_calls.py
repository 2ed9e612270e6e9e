"""Finds the tool calls that a text was reaching for, however they are written and wrapped."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sc_core.exact.calls import Call, Form
from sc_core.exact.casts import folded_name, respelled
from sc_core.exact.chatter import (
    FENCE,
    NEAR,
    PROSE_BRACKET,
    has_words,
    require_chatter,
    stands_alone,
    without_reasoning,
)
from sc_core.exact.documents import UNREADABLE, write_json
from sc_core.exact.objects import find_documents
from sc_core.exact.syntax import (
    FUNCTION_NAME,
    CallReader,
    PythonCall,
    QuotedCallReader,
    Unclear,
    without_markdown_escapes,
)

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
_START = re.compile(rf"[\[{{]|(?<![\w.-])({FUNCTION_NAME})\((\s*+\w++\s*+=)?")
#: As Llama and Mistral mark a call: the name, and then the arguments as JSON.
_NAME_BEFORE = re.compile(r"<function=([\w.-]++)>\s*+$|\[TOOL_CALLS\]([\w.-]++)(?:\[ARGS\])?$")
_ASSIGNED = re.compile(r"(?<=\n)\w++ = $")
_SEPARATORS = re.compile(r"[\s,;]*+")
#: In a program, a call may be made never, or many times.
_PROGRAM = re.compile(r"^[ \t]*+(?:def|class|if|elif|else|for|while|try|with)\b[^\n]*:", re.M)


@dataclass(frozen=True)
class Found:
    calls: list[Call]
    form: Form
    #: Whether any words stood around the calls.
    has_prose: bool = False


@dataclass
class _Stretch:
    """Calls that stand side by side in the text."""

    start: int
    end: int
    calls: list[Call]


def find_calls(text: str, signatures: Signatures) -> Found:
    """Every call's arguments are then one object, or valid JSON text of one.

    Raises one of UNREADABLE unless all the calls in the text can be read, and are its answer.
    """
    text = without_reasoning(text).strip()
    unescaped = without_markdown_escapes(text)
    try:
        return _Finder(signatures).find(text)
    except Unclear:
        if unescaped == text:
            raise
        return _Finder(signatures).find(unescaped)


class _Finder:
    def __init__(self, signatures: Signatures) -> None:
        self.signatures = signatures
        self.form: Form = "json"

    def find(self, text: str) -> Found:
        answer = []
        mentioned = []
        for stretch in self._stretches(text):
            assigned = _ASSIGNED.search(text, max(stretch.start - NEAR, 0), stretch.start)
            if stands_alone(text, assigned.start() if assigned else stretch.start, stretch.end):
                answer.append(stretch)
            else:
                mentioned += [call for call in stretch.calls if call.arguments]
        calls = [call for stretch in answer for call in stretch.calls]
        if not calls or not _keys(mentioned) <= _keys(calls):
            raise Unclear("a call inside a sentence")
        if sum(len(_keys(stretch.calls)) for stretch in answer) > len(_keys(calls)):
            raise Unclear("a call comes again further on, to be made again or only as a summary")
        starts = [0, *(stretch.end for stretch in answer)]
        ends = [*(stretch.start for stretch in answer), len(text)]
        gaps = [text[start:end] for start, end in zip(starts, ends, strict=True)]
        require_chatter(gaps)
        if any(map(_PROGRAM.search, gaps)):
            raise Unclear("a program")
        if self._is_cut_off(gaps):
            raise Unclear("cut off, perhaps before another call")
        return Found(calls, self.form, has_words(gaps))

    def _is_cut_off(self, gaps: list[str]) -> bool:
        """Calls that stand in no list have no closing bracket to show that they are all there."""
        ending = gaps[-1].rstrip()
        last_line = ending.rpartition("\n")[2].strip()
        begins_a_name = last_line and any(name.startswith(last_line) for name in self.signatures)
        has_open_fence = sum(len(FENCE.findall(gap)) for gap in gaps) % 2
        return bool(begins_a_name or has_open_fence or ending.endswith(":"))

    def _stretches(self, text: str) -> list[_Stretch]:
        stretches: list[_Stretch] = []
        for stretch in self._pieces(text):
            if stretches and _SEPARATORS.fullmatch(text, stretches[-1].end, stretch.start):
                stretches[-1].end = stretch.end
                stretches[-1].calls += stretch.calls
            else:
                stretches.append(stretch)
        return stretches

    def _pieces(self, text: str) -> Iterator[_Stretch]:
        place = 0
        while found := _START.search(text, place):
            start = found.start()
            if bracket := PROSE_BRACKET.match(text, start):
                if self._tool(bracket[0][1:-1]):
                    raise Unclear("a tool's name with no arguments")
                if bracket[0] != "{}":
                    place = bracket.end()
                    continue
            name, has_keyword = found.groups()
            is_printed = name == "print" and self._starts_a_call(text, found.end())
            if name and not (has_keyword or is_printed or self._tool(name)):
                place = found.end()  # Such as sin(x), or "call(s)".
                continue
            reader = CallReader(text, start)
            value = reader.value()
            place = reader.place
            if marked := _NAME_BEFORE.search(text, max(start - NEAR, 0), start):
                value = {"name": marked[1] or marked[2], "arguments": value}
                start = marked.start()
            yield _Stretch(start, place, self._calls(value))

    def _starts_a_call(self, text: str, place: int) -> bool:
        found = _START.match(text, place)
        return bool(found and found[1] and self._tool(found[1]))

    def _tool(self, name: str) -> str | None:
        if name in self.signatures:
            return name
        return respelled(name, self.signatures, folded_name) or respelled(
            _NAMESPACE.sub("", name), self.signatures, folded_name
        )

    def _calls(self, value: Any) -> list[Call]:
        """Raises Unclear if any part of the value is no call, as that part would be lost."""
        match value:
            case PythonCall("print", [PythonCall() as printed], named) if not named:
                return self._calls(printed)
            case PythonCall():
                self.form = "python"
                return self._named(value.name, self._python_arguments(value))
            case [str() as name, dict() as arguments] if self._tool(name):
                return self._named(name, arguments)
            case [_, *_]:
                return [call for item in value for call in self._calls(item)]
            case str() if value.strip():
                return self._calls(QuotedCallReader(value).values())
            case dict():
                return self._json_calls(value)
        raise Unclear("no call")

    def _python_arguments(self, call: PythonCall) -> dict[str, Any]:
        parameters = self.signatures.get(self._tool(call.name) or "", ())
        if not call.positional:
            key, inner = next(iter(call.named.items()), ("", None))
            is_wrapper = len(call.named) == 1 and key in ARGUMENT_KEYS and key not in parameters
            fits = isinstance(inner, dict) and inner.keys() <= set(parameters)
            return dict(inner or {}) if is_wrapper and fits else call.named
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
            is_wrapper = key in LIST_KEYS and not self._tool(key)
            if not is_wrapper and not self._tool(key):
                raise Unclear("no call")
            calls = self._calls(inner) if is_wrapper else self._named(key, inner)
        else:
            raise Unclear("no call")
        # Of calls that were run together, the first keeps the id.
        return [replace(calls[0], id=call_id or calls[0].id), *calls[1:]]

    def _arguments_among(self, fields: dict[str, Any], name: str, name_key: str) -> Any:
        """They have a key of their own, or stand beside the tool's name."""
        if len(fields) == 1 and (key := next(iter(fields))) in ARGUMENT_KEYS:
            return fields[key]
        parameters = set(self.signatures.get(self._tool(name) or "", ()))
        if fields and (parameters & {name_key, "id", "type"} or not parameters >= fields.keys()):
            raise Unclear("more than a name and arguments")
        return fields

    def _named(self, name: str, arguments: Any) -> list[Call]:
        call = Call(self._tool(name) or name, arguments)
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
        if name == PARALLEL:
            return self._calls(list(distinct.values()))
        # A stream that lost a call's index runs two objects together, or gives one twice.
        return [call.with_arguments(each) for each in distinct.values()]


def _keys(calls: list[Call]) -> set[str]:
    return {write_json([call.name, call.arguments]) for call in calls}


def is_only_calls(text: str, signatures: Signatures) -> bool:
    """Whether the text calls tools and says nothing else, so that it cannot be meant as prose."""
    try:
        found = find_calls(text, signatures)
    except UNREADABLE:
        return False
    return not found.has_prose and all(call.name in signatures for call in found.calls)
