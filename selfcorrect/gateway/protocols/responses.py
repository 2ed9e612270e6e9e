"""OpenAI's Responses API."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from sc_core.data.chats import with_system
from selfcorrect.gateway.protocols.base import (
    Protocol,
    described_by,
    has_document,
    is_text,
    moderated_by,
    only_text,
    schema_of_format,
    text_of,
    with_change,
)
from selfcorrect.gateway.protocols.replies import Call, Change, Json, Reply
from selfcorrect.gateway.protocols.streams.responses import ResponsesStream

#: Items of the input that a prompt shows, beside the messages.
CALLS_AND_RESULTS = (
    "function_call",
    "function_call_output",
    "custom_tool_call",
    "custom_tool_call_output",
)
#: Items of the output that the model only wrote. Any other may be a tool that the upstream ran.
WRITTEN = ("message", "reasoning", "function_call", "custom_tool_call")
#: With one of these, the upstream adds to the request from what it has stored.
STORED = ("previous_response_id", "conversation", "prompt")


class Responses(Protocol):
    path = "responses"
    fields = frozenset(ResponseCreateParamsStreaming.__annotations__)
    stream = ResponsesStream()

    def messages(self) -> list[Any]:
        items = [
            only_text(only_text(item), "output")
            for item in self._input
            if item.get("type", "message") in ("message", *CALLS_AND_RESULTS)
            and ("role" in item or "call_id" in item)
        ]
        system = {"instructions": self.request.get("instructions")}
        return with_system(items, system) if items else []

    def schema(self) -> Any:
        return schema_of_format((self.request.get("text") or {}).get("format"))

    def tools(self, call: Call | None = None) -> list[Json]:
        tools = [*super().tools(), *(t for item in self._input for t in item.get("tools") or ())]
        if call is None:
            return tools
        # Two namespaces may each have a tool of one name.
        if namespace := call.source.get("namespace"):
            tools = [tool for tool in tools if tool.get("name") == namespace] or tools
        names = {each.get("name") for tool in tools for each in tool.get("tools") or [tool]}
        has_more = self.request.get("prompt") or any(t.get("type") == "tool_search" for t in tools)
        return [] if has_more and call.name not in names else tools

    def unchecked(self) -> str | None:
        # The client fetches the upstream's own copy later.
        if self.request.get("background"):
            return "background"
        is_prefill = self._input and self._input[-1].get("role") == "assistant"
        return "prefill" if is_prefill and self.request.get("continue_final_message") else None

    def is_fragment(self) -> bool:
        # Such as a reference to a stored item, or what a shell or a search gave.
        shown = ("message", "reasoning", *CALLS_AND_RESULTS)
        has_more = any(
            item.get("type", "message" if "role" in item else None) not in shown
            and "tools" not in item
            for item in self._input
        )
        return has_more or has_document(self._input) or any(map(self.request.get, STORED))

    def may_repeat(self) -> bool:
        return not self.request.get("conversation")

    def replies(self, answer: Json) -> list[Reply]:
        output = answer["output"]
        reason = (answer.get("incomplete_details") or {}).get("reason")
        content = self._parts(output)
        reply = Reply(
            text_of(content),
            tuple(_calls(output)),
            cut_off=reason == "max_output_tokens",
            at_limit=self._is_at_limit(answer),
            ran_tools=any(item.get("type") not in WRITTEN for item in output),
            answer=answer,
        )
        if answer.get("status") not in (None, "completed") and not reply.cut_off:
            why = "filtered" if reason == "content_filter" else "broken_off"
            return [replace(reply, unchecked=why)]
        if any(isinstance(part, dict) and part.get("type") == "refusal" for part in content):
            return [replace(reply, unchecked="refusal")]
        return [reply]

    def rewritten(self, answer: Json, change: Change) -> Json:
        output, status = answer["output"], "incomplete" if change.new.cut_off else "completed"
        ending = {"status": status} if change.has_new_ending else {}
        drafts, words = self._answering(output), []
        if change.has_new_words and change.new.content:
            words = [self._message(drafts[0] if drafts else {}, change) | ending]
        output = with_change(output, change, drafts, words, lambda call: _item(call) | ending)
        answer = moderated_by(answer, change.retry) | {"output": output}
        if isinstance(answer.get("output_text"), str):
            messages = (item for item in answer["output"] if item.get("type") == "message")
            answer["output_text"] = "".join(text_of(item["content"]) for item in messages)
        if change.new.cut_off != change.old.cut_off:
            details = {"reason": "max_output_tokens"} if change.new.cut_off else None
            answer |= {"status": status, "incomplete_details": details}
        return answer

    def reask(self, reply: Reply, feedback: Sequence[str]) -> Json:
        if not reply.calls:
            # llama.cpp refuses an assistant's turn that does not say what it is.
            turns = [
                {"type": "message", "role": "assistant", "content": reply.text},
                {"type": "message", "role": "user", "content": feedback[0]},
            ]
            return self.resample() | {"input": [*self._input, *turns]}
        # Reasoning that is only an id may not be stored, and a call's `id` would ask for it.
        reasoning = [
            item
            for item in reply.answer["output"]
            if item.get("type") == "reasoning"
            and (item.get("encrypted_content") or item.get("content"))
        ]
        dropped = ("status",) if reasoning else ("status", "id")
        calls = [_item(replace(call, is_object=False)) for call in reply.calls]
        turns = [{key: cell for key, cell in call.items() if key not in dropped} for call in calls]
        results: list[Json] = [
            {"type": "function_call_output", "call_id": call.id, "output": said}
            for call, said in zip(reply.calls, feedback, strict=True)
        ]
        return self.resample() | {"input": [*self._input, *reasoning, *turns, *results]}

    def _answering(self, output: list[Json]) -> list[Json]:
        """The messages that are the answer. Those before them are commentary on the way to it."""
        messages = [item for item in output if item.get("type") == "message"]
        if self.schema() is None:
            return messages[-1:]
        # A client parses them all, but for those that say what they are or precede a tool.
        since = takewhile(lambda item: item.get("type") in WRITTEN, reversed(output))
        final = [m for m in since if m["type"] == "message" and m.get("phase") != "commentary"]
        return final[::-1] or messages[-1:]

    def _parts(self, output: list[Json]) -> list[Json]:
        contents = [each.get("content") or [] for each in self._answering(output)]
        return [part for content in contents for part in _as_parts(content)]

    def _message(self, draft: Json, change: Change) -> Json:
        """It keeps the draft's id, as OpenAI ties the reasoning before it to that."""
        message = draft or _new_item("message", "msg") | {"role": "assistant"}
        if retry := change.retry_of_words:
            return message | {"content": self._parts(retry.answer["output"])}
        blank: Json = {"type": "output_text", "annotations": []}
        part = next(filter(is_text, message.get("content") or ()), blank)
        part = described_by(part, {}, ["annotations", "logprobs"])
        return message | {"content": [part | {"text": change.new.content}]}

    def _is_at_limit(self, answer: Json) -> bool:
        """llama.cpp calls every response completed."""
        limit = self.request.get("max_output_tokens")
        return limit is not None and (answer.get("usage") or {}).get("output_tokens") == limit

    @property
    def _input(self) -> list[Json]:
        given = self.request.get("input") or []
        return [{"role": "user", "content": given}] if isinstance(given, str) else given


def _as_parts(content: list[Json] | str) -> list[Json]:
    return [{"type": "output_text", "text": content}] if isinstance(content, str) else content


def _calls(output: list[Json]) -> list[Call]:
    """Those that the client must answer. One that the upstream ran is followed by its result."""
    answered = {item.get("call_id") for item in output if item["type"].endswith("_output")} - {None}
    calls = []
    for item in output:
        call_id = item.get("call_id")
        if call_id in answered:
            continue
        if item["type"] == "function_call":
            calls.append(Call.read(item.get("name"), item.get("arguments"), call_id, item))
        elif call_id or item["type"] == "mcp_approval_request":
            calls.append(Call.other(item))
    return calls


def _new_item(kind: str, prefix: str) -> Json:
    return {"type": kind, "id": f"{prefix}_{uuid.uuid4().hex}", "status": "completed"}


def _item(call: Call) -> Json:
    item = call.source or _new_item("function_call", "fc")
    return item | {"call_id": call.id, "name": call.name, "arguments": call.written_arguments}
