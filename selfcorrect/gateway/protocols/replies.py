"""What a model said, in one form for every API."""

import json
import secrets
import string
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sc_core.exact.documents import UNREADABLE, read_json, write_json
from sc_core.generators.reasoning import MARKERS, answer_in
from selfcorrect.gateway.protocols.documents import decoded

Json = dict[str, Any]
#: Mistral's models take an id of exactly so many letters and digits. Other APIs take any.
ID_LENGTH = 9


@dataclass(frozen=True)
class Call:
    name: str
    #: As text, also where the API gives an object.
    arguments: str
    id: str | None = None
    #: Whether the API gave the arguments as an object.
    is_object: bool = False
    #: The call as the upstream wrote it, with whatever else it must get back, such as a signature.
    source: Json = field(default_factory=dict, compare=False)
    #: Why it cannot be checked.
    unchecked: str | None = None

    @classmethod
    def read(cls, name: Any, arguments: Any, call_id: Any, source: Json) -> "Call":
        if arguments is None or isinstance(arguments, str):
            return cls(str(name or ""), arguments or "", call_id, False, source)
        return cls(str(name or ""), write_json(arguments), call_id, True, source)

    @classmethod
    def other(cls, source: Json) -> "Call":
        """One that the client must answer, but that has no JSON arguments: a shell's, say."""
        return cls("", "", source=source, unchecked="other_call")

    @property
    def written_arguments(self) -> Any:
        """In the form that they came in."""
        return decoded(self.arguments) if self.is_object else self.arguments

    def is_same(self, other: "Call") -> bool:
        """Whether both ask the same of the same tool, however they are laid out."""
        return self.name == other.name and _plain(self.arguments) == _plain(other.arguments)


@dataclass(frozen=True)
class Reply:
    """A chat's choice, or all the output of an API that has no choices."""

    #: Its words, with any reasoning that the model wrote before them.
    content: str = ""
    calls: tuple[Call, ...] = ()
    cut_off: bool = False
    #: Why it cannot be checked.
    unchecked: str | None = None
    #: Whether it used all its tokens, although it does not say that it was cut off.
    at_limit: bool = False
    #: Whether the upstream ran a tool of its own for it.
    ran_tools: bool = False
    #: The whole answer that it stands in, and its place among the choices.
    answer: Json = field(default_factory=dict, compare=False)
    number: int = 0

    @cached_property
    def text(self) -> str:
        # Looking for the answer takes a quarter of the time that a passing draft costs.
        if not any(marker in self.content for pair in MARKERS for marker in pair):
            return self.content
        return answer_in(self.content) or ""

    @property
    def may_lack_its_end(self) -> bool:
        return self.cut_off or self.at_limit

    @property
    def reasoning(self) -> str:
        return self.content.removesuffix(self.text)

    def is_same(self, other: "Reply") -> bool:
        return (
            self.content == other.content
            and self.cut_off == other.cut_off
            and self.unchecked == other.unchecked
            and len(self.calls) == len(other.calls)
            and all(map(Call.is_same, self.calls, other.calls))
        )


@dataclass(frozen=True)
class Change:
    old: Reply
    new: Reply
    #: The retry that wrote all that is new, if nothing edited it since.
    retry: Reply | None = None

    @property
    def has_new_words(self) -> bool:
        return self.new.content != self.old.content

    @property
    def has_new_calls(self) -> bool:
        return self.new.calls != self.old.calls

    @property
    def has_new_ending(self) -> bool:
        old, new = self.old, self.new
        return old.cut_off != new.cut_off or bool(old.calls) != bool(new.calls)

    @property
    def retry_of_words(self) -> Reply | None:
        return None if self.new.calls else self.retry


def is_object(arguments: str) -> bool:
    try:
        return isinstance(read_json(arguments), dict)
    except UNREADABLE:
        return False


def new_call_id() -> str:
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(ID_LENGTH))


def _plain(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments
