"""Tool calls as the text that the repair loop works on, and a retry's calls put in their places."""

import json
import re
from collections.abc import Collection, Sequence
from itertools import product

from sc_core.base.grouping import grouped
from sc_core.exact.call_shapes import Signatures
from sc_core.exact.calls import read_calls
from sc_core.exact.documents import UNREADABLE, write_json
from selfcorrect.gateway.protocols.replies import Call, is_object

#: A string, whole or not, or a brace.
_STRING_OR_BRACE = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}]', re.DOTALL)
_BLANK = re.compile(r"^\s*+\{\}\s*+\{|\}\s*+\{\}")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[^\"])")
_KEY_OR_WORD = re.compile(r"""\w++["']?\s*+:|(\w++)""")
#: A name that is given a value, in JSON, Python or Qwen's tags, and the start of that value.
_ARGUMENT = re.compile(
    r"""(?: [{,"']\s*+(\w++)\\?["']?\s*+: | \b(\w++)\s*+=(?!\w++>) | <parameter=(\w++)> )
    (?= [\s\\"']*+ ([^,"'\\{}<)]{0,80}) )""",
    re.VERBOSE,
)
#: A tool's name where a call has it.
_CALLED = re.compile(
    r"""(?<![\w.-])([\w.-]++)\( | (?:["']name["']\s*+:\s*+["']|<function=|_CALLS\])([\w.-]++)""",
    re.VERBOSE,
)


def call_list(calls: Sequence[Call]) -> str:
    """Arguments that are no object are given as text, so that their fault is not the list's."""
    items = []
    for call in calls:
        arguments = call.arguments if is_object(call.arguments) else write_json(call.arguments)
        items.append(f'{{"name": {write_json(call.name)}, "arguments": {arguments}}}')
    return f"[{', '.join(items)}]"


def read_call_list(text: str) -> list[Call]:
    """Empty if the text is no such list."""
    try:
        calls, _ = read_calls(text)
    except UNREADABLE:
        return []
    texts = [
        c.arguments if isinstance(c.arguments, str) else write_json(c.arguments) for c in calls
    ]
    return [Call(call.name, arguments) for call, arguments in zip(calls, texts, strict=True)]


def apart(call: Call) -> list[Call]:
    """A server that loses a call's index runs the arguments of several calls together."""
    arguments = call.arguments
    try:
        if isinstance(inner := json.loads(arguments), str):  # Encoded twice.
            arguments = inner
    except UNREADABLE:
        pass
    starts, depth = [], 0
    for found in _STRING_OR_BRACE.finditer(arguments):
        if found[0] == "{" and depth == 0:
            starts.append(found.start())
        depth = max(depth + (found[0] == "{") - (found[0] == "}"), 0)
    if len(starts) < 2:
        return [call]
    spans = zip(starts, [*starts[1:], len(arguments)], strict=True)
    calls = distinct([Call(call.name, arguments[a:b].rstrip(", \n]")) for a, b in spans])
    # Some streams begin a call's arguments with an empty object.
    return [each for each in calls if each.arguments != "{}"] or calls


def has_a_blank(call: Call) -> bool:
    """Whether an empty object is run together with its arguments, and so may be a call too."""
    return bool(_BLANK.search(call.arguments)) and not is_object(call.arguments)


def distinct(calls: Sequence[Call]) -> list[Call]:
    return [call for place, call in enumerate(calls) if not any(map(call.is_same, calls[:place]))]


def matched(
    turn: Sequence[Call], own: range, retried: Sequence[Call], allowed: Collection[str]
) -> tuple[list[Call], list[Call]]:
    """The turn's `own` calls as a retry gives them, and those of the retry's that are new.

    A retry may repeat the whole turn or any part of it. A call that it leaves out stays as it was,
    so none is lost. `allowed` names the tools that may be called.
    """
    retried = distinct(retried)

    def likeness(pair: tuple[int, int]) -> tuple[bool, bool, float, bool, bool]:
        old, new = turn[pair[0]], retried[pair[1]]
        has_its_place = len(turn) == len(retried) and pair[0] == pair[1]
        is_own = pair[0] in own
        return old.is_same(new), old.name == new.name, _share_kept(old, new), has_its_place, is_own

    pairs = [
        (old, new)
        for old, new in product(range(len(turn)), range(len(retried)))
        if turn[old].name == retried[new].name or turn[old].name not in allowed
    ]
    chosen: dict[int, int] = {}
    for old, new in sorted(pairs, key=likeness, reverse=True):
        if old not in chosen and new not in chosen.values():
            chosen[old] = new
    ours = [retried[chosen[place]] if place in chosen else turn[place] for place in own]
    return ours, [call for place, call in enumerate(retried) if place not in chosen.values()]


def split_off(old: Sequence[Call], ours: Sequence[Call], new: Sequence[Call]) -> list[Call]:
    """The new calls that hold what ours lost, as when a list of two towns becomes two calls."""
    lost = _words(*old) - _words(*ours)
    names = {call.name for call in ours}
    return [call for call in new if call.name in names and _words(call) & lost]


def loses_a_call(unread: str, calls: Sequence[Call], tools: Signatures) -> bool:
    """Whether a text that cannot be read has the traces of more calls than these.

    It then calls a tool that they do not, or gives a parameter more values than they do.
    """
    called = {"".join(names) for names in _CALLED.findall(unread)}
    if (called & tools.keys()) - {call.name for call in calls}:
        return True
    before, after = _values(unread), _values(" ".join(call.arguments for call in calls))
    shared = {name for names in tools.values() for name in names} & before.keys() & after.keys()
    fewer = {name for name in shared if len(set(before[name])) > len(after[name])}
    # In an object that is otherwise sound, one repeated key is a slip and not a second call.
    return bool(fewer) and (fewer == shared or not _is_lax_json(unread))


def _values(text: str) -> dict[str, list[str]]:
    return grouped(("".join(names), value.strip()) for *names, value in _ARGUMENT.findall(text))


def _is_lax_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except UNREADABLE:
        return False


def _share_kept(old: Call, new: Call) -> float:
    before = _words(old)
    return len(before & _words(new)) / len(before) if before else 1.0


def _words(*calls: Call) -> set[str]:
    """The words and numbers in their values, whether or not their letters are escaped."""
    arguments = " ".join(call.arguments for call in calls)
    unescaped = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", arguments)
    return set(_KEY_OR_WORD.findall(unescaped.casefold())) - {""}
