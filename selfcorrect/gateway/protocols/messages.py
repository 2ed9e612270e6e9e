"""Anthropic's Messages API."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sc_core.data.chats import with_system
from sc_core.data.responses import OUT_OF_TOKENS
from sc_core.exact.documents import write_json
from selfcorrect.gateway.protocols.base import (
    Protocol,
    is_text,
    only_text,
    schema_of_format,
    text_of,
    with_change,
)
from selfcorrect.gateway.protocols.documents import decoded
from selfcorrect.gateway.protocols.replies import Call, Change, Json, Reply, is_object
from selfcorrect.gateway.protocols.streams.messages import THINKING, MessagesStream

#: With these stop reasons, what came is no answer to improve on.
NO_ANSWER = {"refusal": "refusal", "pause_turn": "paused", "compaction": "paused"}
#: Blocks that the model only wrote. Any other is from a tool that the upstream ran.
WRITTEN = ("text", "tool_use", *THINKING)


class Messages(Protocol):
    path = "messages"
    fields = frozenset(
        {"model", "messages", "system", "max_tokens", "stream", "stop_sequences", "thinking"}
        | {"temperature", "top_k", "top_p", "tools", "tool_choice", "mcp_servers", "container"}
        | {"output_config", "output_format", "metadata", "cache_control", "context_management"}
        | {"service_tier", "speed", "inference_geo", "diagnostics"}
    )
    stream = MessagesStream()

    def messages(self) -> list[Any]:
        turns = [_without_media(turn) for turn in self.request["messages"]]
        return with_system(turns, {"system": self.request.get("system")})

    def schema(self) -> Any:
        config = self.request.get("output_config") or {}
        # `output_format` is its name in the beta.
        return schema_of_format(config.get("format") or self.request.get("output_format"))

    def tools(self, call: Call | None = None) -> list[Json]:
        # A request names a toolset, and the upstream knows its tools.
        return [] if call and call.source.get("toolset_name") else super().tools()

    def allows_several_calls(self) -> bool:
        choice = self.tool_choice()
        return not (isinstance(choice, dict) and choice.get("disable_parallel_tool_use"))

    def replies(self, answer: Json) -> list[Reply]:
        blocks, reason = answer["content"], answer.get("stop_reason") or ""
        reply = Reply(
            text_of(_last_words(blocks)),
            tuple(_call(block) for block in blocks if block["type"] == "tool_use"),
            cut_off=reason in OUT_OF_TOKENS,
            unchecked=NO_ANSWER.get(reason),
            ran_tools=any(block["type"] not in WRITTEN for block in blocks),
            answer=answer,
        )
        return [reply]

    def rewritten(self, answer: Json, change: Change) -> Json:
        blocks, text = answer["content"], change.new.content
        words = [{"type": "text", "text": text}] if text else []
        if retry := change.retry_of_words:
            words = _last_words(retry.answer["content"])
        blocks = with_change(blocks, change, _last_words(blocks), words, _block)
        answer = answer | {"content": blocks}
        if change.has_new_ending or answer.get("stop_reason") == "schema_enforcement_failed":
            whole = "tool_use" if change.new.calls else "end_turn"
            answer["stop_reason"] = "max_tokens" if change.new.cut_off else whole
            answer["stop_sequence"] = None
        return answer

    def reask(self, reply: Reply, feedback: Sequence[str]) -> Json:
        said: Any = reply.text
        heard: Any = feedback[0]
        if reply.calls:
            # The API refuses calls that come back without the signed thinking that led to them.
            said = [block for block in reply.answer["content"] if block["type"] in THINKING]
            said += [{"type": "text", "text": reply.text}] if reply.text.strip() else []
            said += map(_block, reply.calls)
            heard = [
                {"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": True}
                for call, text in zip(reply.calls, feedback, strict=True)
            ]
        turns = [{"role": "assistant", "content": said}, {"role": "user", "content": heard}]
        return self.resample() | {"messages": [*self.request["messages"], *turns]}


def _without_media(turn: Json) -> Json:
    if not isinstance(blocks := turn.get("content"), list):
        return turn
    kept = [block for block in blocks if block.get("type") in ("text", "tool_use", "tool_result")]
    return turn | {"content": [only_text(block) for block in kept] or ""}


def _last_words(blocks: list[Json]) -> list[Json]:
    """Citations cut a text into blocks. What comes before a tool's result is commentary."""
    ran = [place for place, block in enumerate(blocks) if block["type"] not in WRITTEN]
    return list(filter(is_text, blocks[ran[-1] if ran else 0 :]))


def _call(block: Json) -> Call:
    given = block.get("input")
    # A client takes `input` as it is, so an object inside a text is encoded once too often.
    if isinstance(given, str) and is_object(given):
        given = write_json(given)
    return replace(Call.read(block["name"], given, block["id"], block), is_object=True)


def _block(call: Call) -> Json:
    block = call.source or {"type": "tool_use", "id": call.id}
    return block | {"name": call.name, "input": decoded(call.arguments)}
