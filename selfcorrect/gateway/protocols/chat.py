"""OpenAI's Chat Completions API, as the servers that imitate it speak it too."""

from collections.abc import Sequence
from typing import Any

from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

from sc_core.data.responses import OUT_OF_TOKENS
from selfcorrect.gateway.protocols.base import (
    Protocol,
    described_by,
    is_text,
    moderated_by,
    only_text,
    schema_of_format,
    text_of,
    with_items,
)
from selfcorrect.gateway.protocols.replies import Call, Change, Json, Reply, new_call_id
from selfcorrect.gateway.protocols.streams.chat import ABOUT_ANSWER, ABOUT_CHOICE, ChatStream

#: With a finish reason that starts so, what came is no answer to improve on.
NO_ANSWER = {
    "content_filter": "filtered",
    "refusal": "refusal",
    "error": "upstream_error",
    "abort": "broken_off",
    "insufficient_system_resource": "broken_off",
}
#: DeepSeek, OpenRouter, Gemini and LiteLLM refuse calls that come back without these.
REASONING_FIELDS = (
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "extra_content",
    "thinking_blocks",
)


class Chat(Protocol):
    path = "chat/completions"
    fields = frozenset(CompletionCreateParamsStreaming.__annotations__)
    stream = ChatStream()

    def messages(self) -> list[Any]:
        return [only_text(message) for message in self.request["messages"]]

    def schema(self) -> Any:
        return schema_of_format(self.request.get("response_format"))

    def tools(self, call: Call | None = None) -> list[Json]:
        return super().tools() or self.request.get("functions") or []

    def tool_choice(self) -> Any:
        return self.request.get("function_call") or super().tool_choice()

    def allows_several_calls(self) -> bool:
        return super().allows_several_calls() and not self._has_functions

    def unchecked(self) -> str | None:
        return "audio" if "audio" in (self.request.get("modalities") or ()) else super().unchecked()

    def replies(self, answer: Json) -> list[Reply]:
        return [_reply(answer, number) for number in range(len(answer["choices"]))]

    def rewritten(self, answer: Json, change: Change) -> Json:
        new, retry = change.new, change.retry_of_words
        choices = list(answer["choices"])
        theirs = retry.answer["choices"][retry.number] if retry else {}
        choice = described_by(choices[new.number], theirs, ABOUT_CHOICE)
        message = choice["message"]
        if change.has_new_words:
            message = described_by(message, theirs.get("message", {}), ["annotations"])
            message["content"] = _content(message.get("content"), new.content)
        if change.has_new_calls:
            calls = ("tool_calls", "function_call")
            message = {key: cell for key, cell in message.items() if key not in calls or not cell}
            message |= self._written_calls(new.calls)
        if change.has_new_ending:
            calling = "function_call" if message.get("function_call") else "tool_calls"
            choice["finish_reason"] = "length" if new.cut_off else calling if new.calls else "stop"
        choices[new.number] = choice | {"message": message}

        # What is said of the whole answer is about all of its choices.
        alone = change.retry if len(choices) == 1 else None
        if change.has_new_words:
            answer = described_by(answer, alone.answer if alone else {}, ABOUT_ANSWER)
        return moderated_by(answer, alone) | {"choices": choices}

    def reask(self, reply: Reply, feedback: Sequence[str]) -> Json:
        turn: Json = {"role": "assistant", "content": reply.text or None}
        answers: list[Json] = [{"role": "user", "content": feedback[0]}]
        if reply.calls:
            message = reply.answer["choices"][reply.number]["message"]
            turn |= {key: message[key] for key in REASONING_FIELDS if message.get(key)}
            turn |= self._written_calls([_as_input(call) for call in reply.calls])
        if "function_call" in turn:
            answers = [{"role": "function", "name": reply.calls[0].name, "content": feedback[0]}]
        elif "tool_calls" in turn:
            answers = [
                {"role": "tool", "tool_call_id": call["id"], "content": said}
                for call, said in zip(turn["tool_calls"], feedback, strict=True)
            ]
        return self.resample() | {"messages": [*self.request["messages"], turn, *answers]}

    @property
    def _has_functions(self) -> bool:
        """Whether the request has the older form of tools, which allows one call."""
        return bool(self.request.get("functions")) and not self.request.get("tools")

    def _written_calls(self, calls: Sequence[Call]) -> Json:
        written = [_written(call) for call in calls]
        if self._has_functions and written:
            (only,) = written
            return {"function_call": only["function"]}
        return {"tool_calls": written} if written else {}


def _reply(answer: Json, number: int) -> Reply:
    choice = answer["choices"][number]
    message, reason = choice["message"], (choice.get("finish_reason") or "").lower()
    unchecked = next((why for start, why in NO_ANSWER.items() if reason.startswith(start)), None)
    if choice.get("error"):
        unchecked = "upstream_error"
    elif message.get("refusal"):
        unchecked = "refusal"
    elif message.get("audio"):
        unchecked = "audio"
    listed = message.get("tool_calls") or []
    if not listed and message.get("function_call"):
        listed = [{"function": message["function_call"]}]
    calls = tuple(map(_call, listed))
    content = text_of(message.get("content"))
    return Reply(content, calls, reason in OUT_OF_TOKENS, unchecked, answer=answer, number=number)


def _call(source: Json) -> Call:
    if not (function := source.get("function")):
        return Call.other(source)
    return Call.read(function.get("name"), function.get("arguments"), source.get("id"), source)


def _written(call: Call) -> Json:
    if call.unchecked:
        return call.source
    written = call.source or {"id": call.id, "type": "function"}
    function = {"name": call.name, "arguments": call.written_arguments}
    return written | {"function": written.get("function", {}) | function}


def _as_input(call: Call) -> Call:
    """A request's calls have an id, no index, and their arguments as text."""
    source = {key: cell for key, cell in call.source.items() if key != "index"}
    source |= {"id": call.id or new_call_id(), "type": "function"}
    return Call(call.name, call.arguments, source=source)


def _content(old: Any, text: str) -> Any:
    """Mistral's content is a list, which holds the reasoning too."""
    if not isinstance(old, list):
        return text or None
    new = [{"type": "text", "text": text}] if text else []
    return with_items(old, list(filter(is_text, old)), new)
