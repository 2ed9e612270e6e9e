"""Finds the tool calls that a text was reaching for, however they are written and wrapped."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product

from sc_core.exact.call_shapes import Shapes, Signatures
from sc_core.exact.calls import Call, Form
from sc_core.exact.chatter import (
    NEAR,
    PROSE_BRACKET,
    has_open_fence,
    has_words,
    require_chatter,
    stands_alone,
    without_reasoning,
)
from sc_core.exact.documents import UNREADABLE, read_json, write_json
from sc_core.exact.syntax import (
    FUNCTION_NAME,
    CallReader,
    Unclear,
    without_markdown_escapes,
)

_START = re.compile(rf"[\[{{]|(?<![\w.-])({FUNCTION_NAME})\((\s*+\w++\s*+=)?")
#: As Llama and Mistral mark a call: the name, and then the arguments as JSON.
_NAME_BEFORE = re.compile(r"<function=([\w.-]++)>\s*+$|\[TOOL_CALLS\]([\w.-]++)(?:\[ARGS\])?$")
_ASSIGNED = re.compile(r"(?<=\n)\w++ = $")
_SUMS_UP = re.compile(r"\b(?:final|therefore|in summary|together|format)\b", re.IGNORECASE)
#: Calls that have words between them are compared in pairs, so their number has a limit.
MOST_APART = 100
_SEPARATORS = re.compile(r"[\s,;]*+")
#: In a program, a call may be made never, or many times.
_PROGRAM = re.compile(r"^[ \t]*+(?:def|class|if|elif|else|for|while|try|with)\b[^\n]*:", re.M)
_COMMENTED_OUT = re.compile(r"(?:^|\n)[ \t]*+(?:#|//)[ \t]*+\Z")
#: A line that is a call, though of no tool that is known.
_OTHER_CALL = re.compile(rf"^[ \t]*+(?!print\b){FUNCTION_NAME}\([^\n]*\)[ \t\r;]*+$", re.M)
_WILL_CALL = re.compile(rf"\b(?:call|run|invoke) (?:the )?`?({FUNCTION_NAME})")
_REPEATS = re.compile(r"\brepeat (?:this|that|it|these)\b", re.IGNORECASE)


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
        self.shapes = Shapes(signatures)

    def find(self, text: str) -> Found:
        answer = []
        mentioned = []
        for stretch in self._stretches(text):
            assigned = _ASSIGNED.search(text, max(stretch.start - NEAR, 0), stretch.start)
            if stands_alone(text, assigned.start() if assigned else stretch.start, stretch.end):
                answer.append(stretch)
            else:
                mentioned += stretch.calls
        is_summed_up = _is_summed_up(text, answer)
        meant = answer[-1:] if is_summed_up else answer
        calls = [call for stretch in meant for call in stretch.calls]
        # With no arguments, `book()` in a sentence may only name the tool of a call that is made.
        called = {call.name for call in calls}
        mentioned = [call for call in mentioned if call.arguments or call.name not in called]
        if not calls or (mentioned and not _keys(mentioned) <= _keys(calls)):
            raise Unclear("a call inside a sentence")
        if _comes_again(meant):
            raise Unclear("a call comes again further on, to be made again or in the first's place")
        starts = [0, *(stretch.end for stretch in answer)]
        ends = [*(stretch.start for stretch in answer), len(text)]
        gaps = [text[start:end] for start, end in zip(starts, ends, strict=True)]
        require_chatter(gaps)
        if any(map(_PROGRAM.search, gaps)) or any(map(_COMMENTED_OUT.search, gaps[:-1])):
            raise Unclear("a program")
        if any(map(_OTHER_CALL.search, gaps)) or self._tells_of_more_calls(gaps[-1], called):
            raise Unclear("a further call, which would be lost")
        if self._is_cut_off(gaps):
            raise Unclear("cut off, perhaps before another call")
        return Found(calls, self.shapes.form, has_words(gaps))

    def _tells_of_more_calls(self, sequel: str, called: set[str]) -> bool:
        named = {name.rstrip(".") for name in _WILL_CALL.findall(sequel)}
        return bool((named - called) & self.signatures.keys() or _REPEATS.search(sequel))

    def _is_cut_off(self, gaps: list[str]) -> bool:
        """Calls that stand in no list have no closing bracket to show that they are all there."""
        last_line = gaps[-1].rstrip().rpartition("\n")[2].strip()
        begins_a_name = last_line and any(name.startswith(last_line) for name in self.signatures)
        return bool(begins_a_name or has_open_fence("\n".join(gaps)))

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
                if self.shapes.tool(bracket[0][1:-1]):
                    raise Unclear("a tool's name with no arguments")
                if bracket[0] != "{}":
                    place = bracket.end()
                    continue
            name, has_keyword = found.groups()
            is_printed = name == "print" and self._starts_a_call(text, found.end())
            if name and not (has_keyword or is_printed or self.shapes.tool(name)):
                place = found.end()  # Such as sin(x), or "call(s)".
                continue
            reader = CallReader(text, start)
            value = reader.value()
            place = reader.place
            if marked := _NAME_BEFORE.search(text, max(start - NEAR, 0), start):
                value = {"name": marked[1] or marked[2], "arguments": value}
                start = marked.start()
            yield _Stretch(start, place, self.shapes.calls(value))

    def _starts_a_call(self, text: str, place: int) -> bool:
        found = _START.match(text, place)
        return bool(found and found[1] and self.shapes.tool(found[1]))


def _is_summed_up(text: str, stretches: list[_Stretch]) -> bool:
    """Whether calls are explained one by one, and the text then ends with a list of them all."""
    if len(stretches) < 2:
        return False
    *earlier, last = stretches
    lists = [stretch for stretch in stretches if text[stretch.start] == "["]
    is_announced = _SUMS_UP.search(text, earlier[-1].end, last.start)
    explained = [call for stretch in earlier for call in stretch.calls]
    return lists == [last] and bool(is_announced) and explained == last.calls


def _comes_again(stretches: list[_Stretch]) -> bool:
    """Whether a later stretch repeats a call, as it was or with more arguments."""
    if len(stretches) == 1:
        return False
    if sum(len(stretch.calls) for stretch in stretches) > MOST_APART:
        raise Unclear("too many calls to compare")
    described = [list(map(_described, stretch.calls)) for stretch in stretches]
    return any(
        call <= later_call
        for earlier, later in combinations(described, 2)
        for call, later_call in product(earlier, later)
    )


def _described(call: Call) -> set[str]:
    arguments = read_json(call.arguments) if isinstance(call.arguments, str) else call.arguments
    return {call.name, *(write_json([key, item]) for key, item in arguments.items())}


def _keys(calls: list[Call]) -> set[str]:
    return {write_json([call.name, call.arguments]) for call in calls}


def is_only_calls(text: str, signatures: Signatures) -> bool:
    """Whether the text calls tools and says nothing else, so that it cannot be meant as prose."""
    try:
        found = find_calls(text, signatures)
    except UNREADABLE:
        return False
    return not found.has_prose and all(call.name in signatures for call in found.calls)
