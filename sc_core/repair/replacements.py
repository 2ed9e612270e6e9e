"""Search-and-replace edits: how a model is asked for them, and how its reply is applied."""

import json
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import regex
from pydantic import BaseModel, ConfigDict, TypeAdapter

from sc_core.data.records import Completion
from sc_core.text.feedback import faults
from sc_core.text.tokens import UNSPACED_SCRIPTS, split

#: The step that asks for them.
EDIT = "edit"
ASK_FOR_EDITS = """Feedback: {feedback}
Do not write your answer again. Give only the few, short edits that fix it, as a JSON list:
[{{"find": "exact words from your answer", "replace": "the words to put in their place"}}]
Each "find" must occur exactly once in your answer. To replace every occurrence, add "all": true. \
An empty "find" adds text at the end. If small edits cannot fix it, give []."""
#: What a reply is counted as if it has no edits that can be applied.
UNUSABLE = "unusable_edits"
#: A cut of up to so many words leaves a hole in its sentence. A longer one takes out a clause.
LONGEST_HOLE = 3
#: A character of a word, in a script that puts spaces between its words.
_SPACED_LETTER = rf"[^\W{UNSPACED_SCRIPTS}]"


class Replacement(BaseModel, strict=True, defer_build=True):
    find: str
    replace: str
    all: bool = False


class _Change(NamedTuple):
    start: int
    end: int
    new: str


_REPLACEMENTS = TypeAdapter(list[Replacement], config=ConfigDict(defer_build=True))


def as_edited_text(reply: Completion, text: str) -> Completion:
    """The text with the reply's edits applied. It has the reply's cost, also if they fail."""
    if reply.skipped:
        return reply
    try:
        return replace(reply, text=apply_replacements(text, read_replacements(reply.text)))
    except ValueError:
        return replace(reply, text="", skipped=UNUSABLE)


def read_replacements(reply: str) -> list[Replacement]:
    """Words or a code fence may stand around the list. Raises ValueError if there is none."""
    end = reply.rindex("}") + 1
    if "{" in reply[end:]:
        raise ValueError("the last edit breaks off")
    listed = reply[reply.index("{") : end]
    try:
        # Not strict, as models write line breaks inside strings.
        return _REPLACEMENTS.validate_python(json.loads(f"[{listed}]", strict=False))
    except RecursionError as error:
        raise ValueError("the reply is nested too deeply") from error


def apply_replacements(text: str, replacements: list[Replacement]) -> str:
    """All or none: raises ValueError unless each has a clear place of its own in the text."""
    changes = [change for each in replacements for change in _locate(text, each)]
    changes.sort(key=lambda change: (change.start, change.end))
    if any(first.end > second.start for first, second in pairwise(changes)):
        raise ValueError("two edits overlap")
    edited = text
    for start, end, new in reversed(changes):
        edited = edited[:start] + new + edited[end:]
    if edited == text:
        raise ValueError("the edits change nothing")
    edited.encode()  # JSON can hold half of a surrogate pair, which is no text.
    return edited


def leaves_a_hole(text: str, feedback: str | None, edited: str) -> bool:
    """Whether a few words are gone with none in their place, though the feedback did not ban them.

    Told that `house,` has a comma, a model may replace all of that with nothing, which passes.
    """
    from sc_core.text.edits import differences  # Exact repairs should not wait for its imports.

    banned = {subject.lower() for fault in faults(feedback) for subject in fault.subjects}
    old = split(text)
    for start, end, new in differences(old, split(edited)):
        lost = split(old.slice(start, end)).words
        is_hole = 0 < len(lost) <= LONGEST_HOLE and not split(new).words
        if is_hole and " ".join(lost) not in banned:
            return True
    return False


def _locate(text: str, replacement: Replacement) -> list[_Change]:
    find, new = replacement.find, replacement.replace
    if not find:
        is_glued = text[-1:].strip() and new[:1].isalnum()
        return [_Change(len(text), len(text), f" {new}" if is_glued else new)]
    # Whole words only, or replacing `cat` would change `category` too.
    pattern = regex.escape(find)
    if regex.match(_SPACED_LETTER, find[0]):
        pattern = f"(?<!{_SPACED_LETTER}){pattern}"
    if regex.match(_SPACED_LETTER, find[-1]):
        pattern = f"{pattern}(?!{_SPACED_LETTER})"
    found = [_Change(match.start(), match.end(), new) for match in regex.finditer(pattern, text)]
    if not found or (len(found) > 1 and not replacement.all):
        raise ValueError(f"{find!r} occurs {len(found)} times")
    return found
