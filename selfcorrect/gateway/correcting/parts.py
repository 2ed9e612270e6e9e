"""The parts of a reply that are checked one by one, and what the request demands of each."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from sc_core.data.records import REQUEST_SCHEMA, REQUEST_TOOL_CHOICE, REQUEST_TOOLS, Row
from sc_core.exact.call_marks import marked_ending
from sc_core.values.demands import Demands
from sc_core.values.tools import ToolChoice, read_tools
from selfcorrect.gateway.correcting.call_lists import apart, call_list, read_call_list
from selfcorrect.gateway.protocols.base import Protocol
from selfcorrect.gateway.protocols.replies import Call, Json, Reply, new_call_id

#: How a text is read: as an answer in words, as a list of calls, or as one call's arguments.
Form = Literal["words", "calls", "arguments"]
#: A text that starts with two words, in Markdown or not, is more than a call written as text.
PROSE = re.compile(
    r"[\s#*>\d.-]*+(?:(?:[^\W\d_]++(?:['’][^\W\d_]++)?[*,.!:]*+\s[\s#*>\d.-]*+){2}"
    r"|[\u3040-\u9fff]{4})"
)
NO_CALL_ALLOWED = "the request allows no call, and the answer makes one"
TOO_MANY_CALLS = "the request allows one call, and the answer makes several"


@dataclass(frozen=True)
class Part:
    """A reply's words, or one of its calls."""

    reply: Reply
    draft: str
    #: The row's `request_*` columns.
    demands: Json
    form: Form = "words"
    #: The reply's calls that it stands for.
    calls: tuple[Call, ...] = ()
    #: A checker that is meant for answers would have every call changed.
    is_for_checker: bool = True
    #: Why it cannot be checked.
    unchecked: str | None = None

    @property
    def cut_off(self) -> bool:
        """A limit on tokens cuts only the last of several calls."""
        is_last = not self.calls or self.calls[-1] is self.reply.calls[-1]
        return is_last and self.reply.may_lack_its_end

    @property
    def allowed_tools(self) -> list[str]:
        if self.form == "arguments":
            return [self.calls[0].name]
        choice = ToolChoice.read(self.demands[REQUEST_TOOL_CHOICE])
        return choice.names or list(read_tools(self.demands[REQUEST_TOOLS]))

    def read(self, text: str) -> list[Call]:
        """The calls that a text of this part makes."""
        if self.form == "arguments":
            return [Call(self.calls[0].name, text)]
        return read_call_list(text) if self.form == "calls" else []

    def put_in(self, reply: Reply, text: str, retry: Reply | None) -> Reply:
        """The reply with this text in the part's place. `retry` is the one that it comes from."""
        if not (calls := self.read(text)):
            if self.form != "words" and self.calls:
                raise ValueError("words would take the place of a call")
            changed = replace(reply, content=(retry or reply).reasoning + text, calls=())
            if changed.text.strip() != text.strip():
                raise ValueError("the text would be read as reasoning")
            return changed
        # A call keeps its id and its signature. If the draft had none, they are the retry's.
        models = self.calls or (retry.calls if retry else ())
        is_object = bool(models) and models[0].is_object
        calls = [replace(call, id=new_call_id(), is_object=is_object) for call in calls]
        for place, (call, model) in enumerate(zip(calls, models, strict=False)):
            calls[place] = replace(model, name=call.name, arguments=call.arguments)
        if not self.calls:
            before = reply.content.removesuffix(self.draft).rstrip()
            return replace(reply, content=before, calls=tuple(calls))
        place = next(n for n, call in enumerate(reply.calls) if call is self.calls[0])
        return replace(reply, calls=(*reply.calls[:place], *calls, *reply.calls[place + 1 :]))


@dataclass(frozen=True)
class PartReader:
    protocol: Protocol
    #: What the checker is given of a call, if it is given calls at all.
    checked_as: Form | None

    def parts(self, reply: Reply) -> list[Part]:
        if reply.unchecked:
            return [Part(reply, "", {}, unchecked=reply.unchecked)]
        if not reply.calls:
            return [self._words(reply)]
        are_readable = not any(call.unchecked for call in reply.calls)
        if self._mode == "none" and self.protocol.tools() and are_readable:
            demands = self._schema | self._tools(self.protocol.tools())
            return [Part(reply, call_list(reply.calls), demands, calls=reply.calls)]
        return [self._call(reply, call) for call in reply.calls]

    @property
    def demands_nothing_of_prose(self) -> bool:
        """Under any other choice of tools, a retry may have to replace the whole reply."""
        return not self._schema and (self._mode == "auto" or not self.protocol.tools())

    def _words(self, reply: Reply) -> Part:
        text, tools = reply.text, self.protocol.tools()
        if not text.strip() and (reply.may_lack_its_end or reply.ran_tools):
            return Part(reply, "", {}, unchecked="empty")
        if not tools or (reply.ran_tools and self._may_be_the_upstreams_call):
            return Part(reply, text, self._schema)
        demands = self._tools(tools)
        written = None if self._mode == "none" else _written_calls(self._schema | demands, text)
        if written or self._mode == "required":
            is_for_checker = self.checked_as == "calls"
            return Part(reply, written or text, demands, "calls", is_for_checker=is_for_checker)
        has_a_say = self._mode == "none" or self.checked_as == "calls"
        return Part(reply, text, self._schema | (demands if has_a_say else {}))

    def _call(self, reply: Reply, call: Call) -> Part:
        if call.unchecked:
            return Part(reply, "", {}, calls=(call,), unchecked=call.unchecked)
        tools, checks_arguments = self.protocol.tools(call), self.checked_as == "arguments"
        arguments = call.arguments.strip() or "{}"
        if not tools:
            return Part(reply, arguments, {}, "arguments", (call,), checks_arguments)
        is_for_checker = self.checked_as == "calls"
        part = Part(reply, call_list([call]), self._tools(tools), "calls", (call,), is_for_checker)
        if not checks_arguments or len(apart(call)) > 1:
            return part
        # Only the list of calls shows a wrong name.
        schemas = read_tools(tools)
        if call.name not in schemas or call.name not in part.allowed_tools:
            return part
        demands = {REQUEST_SCHEMA: schemas[call.name] or {"type": "object"}}
        return Part(reply, arguments, demands, "arguments", (call,))

    def fault_of(self, reply: Reply) -> str | None:
        """What is wrong with a reply's calls, however right each of them is."""
        if reply.calls and self._mode == "none":
            return NO_CALL_ALLOWED
        if len(reply.calls) > 1 and not self.protocol.allows_several_calls():
            return TOO_MANY_CALLS
        return None

    @property
    def _may_be_the_upstreams_call(self) -> bool:
        """Whether a tool that the upstream ran can be the call that `tool_choice` demands."""
        choice = ToolChoice.read(self.protocol.tool_choice())
        # Such a tool has no schema in the request.
        schemas = read_tools(self.protocol.tools())
        return choice.mode == "required" and not any(map(schemas.get, choice.names))

    @property
    def _mode(self) -> str:
        return ToolChoice.read(self.protocol.tool_choice()).mode

    @property
    def _schema(self) -> Json:
        schema = self.protocol.schema()
        return {} if schema is None else {REQUEST_SCHEMA: schema}

    def _tools(self, tools: list[Json]) -> Json:
        return {REQUEST_TOOLS: tools, REQUEST_TOOL_CHOICE: self.protocol.tool_choice()}


def _written_calls(columns: Json, text: str) -> str | None:
    """The text, or the end of it, if that is meant as calls."""
    try:
        demands = Demands.of(Row(1, "", columns=columns))
    except ValueError:
        return None
    if (tools := demands.tools) is None:
        return None
    if ending := marked_ending(text, tools.signatures):
        return ending
    # A list of names and arguments may be an answer too, if none of them is a tool's.
    listed = read_call_list(text)
    if listed and not any(call.name in tools.parameters for call in listed):
        return None
    return text if not PROSE.match(text) and demands.makes_calls(text) else None
