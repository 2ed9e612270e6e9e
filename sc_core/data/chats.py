"""Chats, requests and replies as providers and tracing tools save them, read as plain turns.

Tool calls and their results become text, which every server, chat template and corrector takes.
Reasoning is left out.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sc_core.data.cells import ABSENT, parsed, reach

ROLES = {
    **dict.fromkeys(["system", "systemmessage"], "system"),
    "developer": "developer",
    **dict.fromkeys(["user", "human", "humanmessage"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "bard", "bing", "bot", "model"], "assistant"),
    **dict.fromkeys(["ai", "aimessage", "aimessagechunk", "function_call"], "assistant"),
    **dict.fromkeys(["tool", "function", "observation", "toolmessage"], "tool"),
}
#: Where a request holds its turns, and its system prompt.
TURN_KEYS = ("messages", "conversations", "conversation", "contents", "input")
SYSTEM_KEYS = ("system", "systemInstruction", "system_instruction", "instructions")
#: Where a response holds the model's turn.
REPLY_PLACES = (
    "choices.0.message",
    "candidates.0.content",
    "generations.0.0.message",
    "generations.0.message",
    "output.message",
    "message",
    "output",
    "messages",
)
CONTENT_KEYS = ("content", "parts", "value", "tool_calls", "function_call", "refusal")
CALL_PARTS = (
    "tool_use",
    "tool_call",
    "function_call",
    "custom_tool_call",
    "functionCall",
    "toolUse",
)
RESULT_PARTS = (
    "tool_result",
    "tool_call_response",
    "function_call_output",
    "custom_tool_call_output",
    "function_response",
    "functionResponse",
    "toolResult",
)
REASONING_PARTS = ("thinking", "redacted_thinking", "reasoning", "reasoningContent")
#: The Responses API lists these beside messages.
LONE_PARTS = {
    "function_call": "assistant",
    "custom_tool_call": "assistant",
    "reasoning": "assistant",
    "function_call_output": "user",
    "custom_tool_call_output": "user",
}


@dataclass
class Turn:
    role: str
    text: str = ""
    #: Each call's name and arguments.
    calls: list[tuple[str, str]] = field(default_factory=list)
    #: What tools returned, worded.
    results: list[str] = field(default_factory=list)

    def as_message(self) -> dict[str, str]:
        calls = [f"{name}({arguments})" for name, arguments in self.calls]
        lines = filter(None, [*self.results, self.text, *calls])
        return {"role": self.role, "content": "\n".join(lines)}

    def as_draft(self) -> str:
        """A lone call is how a model is made to answer in JSON, so its arguments are the answer."""
        lone_call = len(self.calls) == 1 and not self.text.strip()
        return self.calls[0][1] if lone_call else self.as_message()["content"]


def is_chat(found: Any) -> bool:
    """Whether this is surely a list of messages, and not some other JSON."""
    return bool(found) and isinstance(found, list) and all(map(_is_message, found))


def chat_in(found: Any) -> list[Any] | None:
    """The messages of a chat or of a request, with its system prompt first."""
    if not isinstance(found, dict):
        return found if is_chat(found) else None
    for key in TURN_KEYS:
        messages = parsed(found.get(key))
        if isinstance(messages, list) and len(messages) == 1 and is_chat(messages[0]):
            messages = messages[0]  # LangChain saves a batch of one chat.
        if key == "input" and isinstance(messages, str) and found.get("model"):
            messages = [{"role": "user", "content": messages}]
        if key == "contents" and isinstance(messages, list):  # Gemini's role is optional.
            messages = [{"role": "user"} | m if isinstance(m, dict) else m for m in messages]
        if is_chat(messages):
            return with_system(messages, found)
    return None


def with_system(messages: list[Any], request: dict[str, Any]) -> list[Any]:
    given = (reach(request, key) for key in SYSTEM_KEYS)
    system = next((each for each in given if each is not ABSENT and each), None)
    if isinstance(spelled := parsed(system), dict) and "parts" in spelled:
        system = spelled
    if not isinstance(system, str | list | dict) or _role(messages[0]) == "system":
        return messages
    content = system.get("parts", system) if isinstance(system, dict) else system
    return [{"role": "system", "content": content}, *messages]


def reply_in(found: Any, wording: Callable[[Turn], str] = Turn.as_draft) -> str | None:
    """The draft in an assistant's message, or in a response. None for any other JSON."""
    if isinstance(found, dict) and not _is_message(found):
        if isinstance(found.get("body"), dict) and "status_code" in found:
            return reply_in(found["body"], wording)
        text = reach(found, "choices.0.text")
        if isinstance(text, str) and reach(found, "choices.0.finish_reason") is not ABSENT:
            return text
        places = (reach(found, place) for place in REPLY_PLACES)
        found = next((each for each in places if _is_message(each) or is_chat(each)), None)
    messages = found if isinstance(found, list) else [found]
    if not is_chat(messages) or _role(messages[-1]) != "assistant":
        return None
    return wording(read_turns(messages)[-1])


def read_turns(messages: list[Any]) -> list[Turn]:
    """Raises ValueError for what is no message, or holds more than text."""
    turns: list[Turn] = []
    names: dict[str, str] = {}  # Of the tools called, by the call's id.
    for message in messages:
        turn = _turn(message, names)
        last = turns[-1] if turns and turns[-1].role == turn.role else None
        # Parallel calls and their results are listed apart, but templates want roles to alternate.
        if last and (turn.calls or last.results or not last.as_message()["content"]):
            last.text = _joined([last.text, turn.text], turn.role)
            last.calls += turn.calls
            last.results += turn.results
        else:
            turns.append(turn)
    return turns


def _unwrapped(message: dict[str, Any]) -> dict[str, Any]:
    """A message with a `role`, whatever it was saved as."""
    if message.get("role"):
        return message
    if isinstance(message.get("kwargs"), dict) and isinstance(message.get("id"), list):
        return message["kwargs"] | {"role": reach(message, "id.-1")}
    kind = message.get("type")
    if isinstance(kind, str) and kind in LONE_PARTS:
        return {"role": LONE_PARTS[kind], "content": [message]}
    inner = message["data"] if isinstance(message.get("data"), dict) else message
    return inner | {"role": message.get("from") or kind}


def _role(message: Any) -> str | None:
    """None unless it is one of the usual roles, under any of its names."""
    role = _unwrapped(message)["role"] if isinstance(message, dict) else None
    return ROLES.get(role.strip().casefold()) if isinstance(role, str) else None


def _is_message(found: Any) -> bool:
    return _role(found) is not None and any(key in _unwrapped(found) for key in CONTENT_KEYS)


def _turn(given: Any, names: dict[str, str]) -> Turn:
    message = _unwrapped(given) if isinstance(given, dict) else {}
    if not isinstance(message.get("role"), str) or not any(k in message for k in CONTENT_KEYS):
        raise ValueError(
            f"a message needs a `role` and `content`, which {_as_text(given):.80} lacks. "
            'Write messages as [{"role": "user", "content": "..."}]'
        )
    role = _role(message) or message["role"]
    keys = ("content", "parts", "value", "refusal")
    content = next((message[key] for key in keys if message.get(key) is not None), None)
    if role == "tool" and not any(_kind(part) in RESULT_PARTS for part in _listed(content)):
        return Turn("user", results=[_result(message | {"content": content}, names)])
    calls = _listed(message.get("tool_calls") or message.get("function_call") or None)
    if message["role"] == "function_call":  # ShareGPT's, whose value is the call as JSON.
        calls, content = _listed(parsed(content)), None
    if content is None and role != "assistant":
        raise ValueError(f"a {role} message has no `content`. Give it some, or remove it")
    turn = Turn("user" if role == "tool" else role)
    texts = []
    for part in _listed(content):
        kind = _kind(part)
        if kind in CALL_PARTS:
            # Anthropic's calls are repeated under `tool_calls` by LangChain.
            turn.calls += [] if calls else [_call(part.get(kind) or part, names)]
        elif kind in RESULT_PARTS:
            turn.results.append(_result(part.get(kind) or part, names))
        elif kind not in REASONING_PARTS:
            texts.append(_text(part))
    turn.text = _joined(texts, role)
    turn.calls += [_call(call, names) for call in calls]
    return turn


def _listed(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [] if content is None else [content]


def _kind(part: Any) -> str:
    """A part's `type`. Gemini and Bedrock have none, and name a part by its key."""
    if not isinstance(part, dict):
        return "text" if isinstance(part, str) else type(part).__name__
    if part.get("thought"):
        return "thinking"
    keys = [key for key, item in part.items() if item is not None]
    known = [key for key in keys if key in ("text", *CALL_PARTS, *RESULT_PARTS)]
    return str(part.get("type") or next(iter(known + keys), "empty"))


def _text(part: Any) -> str:
    if isinstance(part, str):
        return part
    if (kind := _kind(part)) in ("text", "input_text", "output_text", "refusal"):
        for key in ("text", "content", "refusal"):
            if isinstance(text := part.get(key), str):
                return text
    raise ValueError(
        f"a message's `content` must be text, but it has a part of type {kind!r:.40}. "
        "Remove that part, or the row"
    )


def _joined(texts: list[str], role: str) -> str:
    """A model's parts are pieces of one text. Other parts must not run into each other."""
    whole = ""
    for text in texts:
        touching = whole[-1:].strip() and text[:1].strip() and role != "assistant"
        whole += f"\n{text}" if touching else text
    return whole


def _call(call: Any, names: dict[str, str]) -> tuple[str, str]:
    inner = (call.get("function") or call.get("custom") or call) if isinstance(call, dict) else None
    if not (isinstance(inner, dict) and isinstance(name := inner.get("name"), str)):
        raise ValueError(f"the tool call {_as_text(call):.80} has no `name`. Give it one")
    if call_id := _first(call, "call_id", "toolUseId", "id"):
        names[str(call_id)] = name
    return name, _as_text(_first(inner, "arguments", "args", "input") or {})


def _result(result: Any, names: dict[str, str]) -> str:
    result = result if isinstance(result, dict) else {"content": result}
    call_id = _first(result, "tool_call_id", "tool_use_id", "call_id", "toolUseId", "id")
    name = result.get("name") or names.get(str(call_id), "The tool")
    content = _first(result, "content", "output", "response", "result")
    kinds = {_kind(part) for part in content} if isinstance(content, list) else set()
    # A list is parts if it says so, and otherwise the data that the tool returned.
    if kinds & {"text", "input_text", "image", "image_url", "input_image"} and all(
        isinstance(part, dict) and ("type" in part or len(part) == 1) for part in content
    ):
        content = _joined([_text(part) for part in content], "tool")
    return f"{name} returned: {_as_text(content)}"


def _first(holder: dict[str, Any], *keys: str) -> Any:
    return next((holder[key] for key in keys if holder.get(key) is not None), None)


def _as_text(found: Any) -> str:
    return found if isinstance(found, str) else json.dumps(found, ensure_ascii=False, default=str)
