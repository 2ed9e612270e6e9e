"""Signs that a text is meant as tool calls, although it has words too or cannot be read."""

import re

from sc_core.exact.call_shapes import ARGUMENT_KEYS, Signatures
from sc_core.exact.chatter import shows_an_example
from sc_core.exact.written_calls import is_only_calls

#: How chat templates mark a call. A server that knew the template would have taken it for one.
_MARK = re.compile(r"<tool_call>|<function=|<\|python_tag\|>|\[TOOL_CALLS\]")
_CLOSING_TAG = re.compile(r"</(?:tool_call|function)>")
#: The start of a call in Python or JSON, with its tool's name.
_START = re.compile(
    rf"""\s*+(?: \[\s*+ (?P<python>[\w.\\-]++) \(
    | \[?\s*+\{{\s*+ ["'](?:name|function)["'] \s*+:\s*+ ["'](?P<json>[\w.-]++)["']
      [\s,]*+ (?: ["']?(?:{"|".join(ARGUMENT_KEYS)})\b | ["']?\w*+$ ))""",
    re.VERBOSE,
)


def begins_a_call(text: str, signatures: Signatures) -> bool:
    if found := _START.match(text):
        return (found["python"] or found["json"]).replace("\\", "") in signatures
    return bool(_MARK.match(text.lstrip()))


def marked_ending(text: str, signatures: Signatures) -> str | None:
    """The end of a text that goes on from its words to marked calls, and does not quote them."""
    if not (mark := _MARK.search(text)):
        return None
    words, ending = text[: mark.start()], text[mark.start() :]
    is_quoted = words.count("`") % 2 or shows_an_example(words)
    if is_quoted or not words.strip() or _has_a_call(words, signatures):
        return None
    if is_only_calls(ending, signatures):
        return ending
    # Calls that cannot be read must have lines of their own, and name a tool.
    after_tags = _CLOSING_TAG.split(ending)[1:]
    has_sequel = bool(after_tags) and after_tags[-1].strip() and not _MARK.search(after_tags[-1])
    stands_apart = words.rstrip(" \t").endswith("\n") and not has_sequel
    return ending if stands_apart and any(name in ending for name in signatures) else None


def _has_a_call(words: str, signatures: Signatures) -> bool:
    """A repair of the ending alone would lose it."""
    return any(f"{name}(" in words or ("{" in words and name in words) for name in signatures)
