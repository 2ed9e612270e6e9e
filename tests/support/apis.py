"""The three APIs as their providers write them, and as their official clients read them."""

import functools
import json
import random
from dataclasses import dataclass, field
from itertools import pairwise

import anthropic
import openai

STAY = {
    "type": "object",
    "properties": {"town": {"type": "string"}, "nights": {"type": "integer"}},
    "required": ["town", "nights"],
}
GHENT = '{"town": "Ghent", "nights": 2}'
LILLE = '{"town": "Lille", "nights": 1}'
QUESTION = [{"role": "user", "content": "Book a stay."}]
EVENT_STREAM = {"content-type": "text/event-stream"}


@dataclass
class Said:
    """What a model says. Each call is one of `book`, given by its arguments."""

    text: str = ""
    calls: list = field(default_factory=list)
    cut_off: bool = False
    thinking: str = ""

    def parsed(self):
        return Said(self.text, list(map(_parsed, self.calls)), self.cut_off, self.thinking)


def _parsed(arguments):
    try:
        return json.loads(arguments)
    except (TypeError, ValueError):
        return arguments


def pieces(text, dice):
    """Text or bytes, cut at up to four places."""
    cuts = sorted(dice.randint(0, len(text)) for _ in range(dice.randint(0, 4)))
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def sse(events):
    lines = [
        (f"event: {each['type']}\n" if "type" in each else "")
        + f"data: {json.dumps(each, ensure_ascii=False)}\n\n"
        for each in events
    ]
    return "".join(lines) + ("" if "type" in events[0] else "data: [DONE]\n\n")


@functools.cache
def _client(kind):
    """Its copies share one pool of connections, which takes a while to make."""
    return kind(base_url="http://127.0.0.1", api_key="theirs", max_retries=0)


class Api:
    def script(self, *replies):
        """For the mock: these replies in turn, and then the last for ever."""
        waiting = list(replies)
        return lambda body: self.reply(waiting.pop(0) if len(waiting) > 1 else waiting[0], body)

    def reply(self, said, body):
        whole = self.whole(said) if isinstance(said, Said) else said
        if body.get("stream"):
            return 200, sse(list(self.events(whole, random.Random(0)))), EVENT_STREAM
        return 200, whole, {}

    def ask(self, url, request, stream=False, **options):
        """The answer as the official client gives it, and its headers."""
        route = self.route(url, **options)
        request = dict(request)
        if not stream:
            raw = route.with_raw_response.create(**request)
            return raw.parse().to_dict(warnings=False), raw.headers
        with route.stream(**request) as events:
            self.seen = list(events)
            response = getattr(events, "response", None) or events._response
            return self.final(events).to_dict(warnings=False), response.headers

    def hear(self, url, request, stream=False, **options):
        """What was said, with its calls parsed, and the outcome."""
        answer, headers = self.ask(url, request, stream, **options)
        return self.said(answer).parsed(), headers.get("x-selfcorrect-outcome")

    def client(self, url, **options):
        return _client(openai.OpenAI).copy(base_url=f"{url}/v1", **options)

    def __repr__(self):
        return type(self).__name__.lower()


class Chat(Api):
    path = "/v1/chat/completions"

    def route(self, url, **options):
        return self.client(url, **options).chat.completions

    def final(self, events):
        return events.current_completion_snapshot

    def request(self, choice=None, schema=None):
        """With a `choice`, it offers `book`."""
        request = {"model": "m", "messages": QUESTION}
        if choice:
            named = {"type": "function", "function": {"name": choice}}
            request["tools"] = [
                {"type": "function", "function": {"name": "book", "parameters": STAY}}
            ]
            request["tool_choice"] = named if choice == "book" else choice
        if schema:
            form = {"name": "stay", "schema": schema}
            request["response_format"] = {"type": "json_schema", "json_schema": form}
        return request

    def whole(self, said):
        message = {"role": "assistant", "content": said.text or None}
        if said.thinking:
            message["reasoning_content"] = said.thinking
        if said.calls:
            message["tool_calls"] = [
                {
                    "id": f"call_{n}",
                    "type": "function",
                    "function": {"name": "book", "arguments": a},
                }
                for n, a in enumerate(said.calls)
            ]
        reason = "length" if said.cut_off else "tool_calls" if said.calls else "stop"
        return {
            "id": "theirs",
            "object": "chat.completion",
            "created": 1,
            "model": "m",
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10},
        }

    def events(self, whole, dice):
        (choice,) = whole["choices"]
        message = choice["message"]
        deltas = [{"role": "assistant", "content": ""}]
        for key in ("reasoning_content", "content", "refusal"):
            if message.get(key):
                deltas += [{key: piece} for piece in pieces(message[key], dice)]
        if message.get("annotations"):
            deltas.append({"annotations": message["annotations"]})
        for index, call in enumerate(message.get("tool_calls", ())):
            first, *rest = pieces(call["function"]["arguments"], dice)
            start = call | {"function": call["function"] | {"arguments": first}}
            calls = [start, *({"function": {"arguments": piece}} for piece in rest)]
            deltas += [{"tool_calls": [each | {"index": index}]} for each in calls]
        envelope = {
            "id": whole["id"],
            "object": "chat.completion.chunk",
            "created": 1,
            "model": "m",
        }
        for delta in deltas:
            yield envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        last = {key: cell for key, cell in choice.items() if key != "message"}
        yield envelope | {"choices": [last | {"delta": {}}]}
        yield whole | envelope | {"choices": []}

    def said(self, answer):
        (choice,) = answer["choices"]
        message = choice["message"]
        calls = [call["function"]["arguments"] for call in message.get("tool_calls") or ()]
        assert choice["finish_reason"] in ("length", "tool_calls" if calls else "stop")
        thinking = message.get("reasoning_content", "")
        return Said(message["content"] or "", calls, choice["finish_reason"] == "length", thinking)


class Responses(Api):
    path = "/v1/responses"

    def route(self, url, **options):
        return self.client(url, **options).responses

    def final(self, events):
        """The client takes the last event's word for it, so the others are held to that here."""
        response = self.seen[-1].response
        numbers = [event.sequence_number for event in self.seen]
        assert numbers == list(range(len(numbers)))
        for index, item in enumerate(response.output):
            if item.type in ("message", "function_call"):
                own = [e for e in self.seen if getattr(e, "output_index", None) == index]
                text = item.content[0].text if item.type == "message" else item.arguments
                assert "".join(e.delta for e in own if e.type.endswith(".delta")) == text
                ends = [e.to_dict(warnings=False) for e in own if e.type.endswith(".done")]
                assert all(json.dumps(text) in json.dumps(end) for end in ends) and ends
        return response

    def request(self, choice=None, schema=None):
        request = {"model": "m", "input": QUESTION[0]["content"]}
        if choice:
            named = {"type": "function", "name": choice}
            request["tools"] = [{"type": "function", "name": "book", "parameters": STAY}]
            request["tool_choice"] = named if choice == "book" else choice
        if schema:
            request["text"] = {"format": {"type": "json_schema", "name": "stay", "schema": schema}}
        return request

    def whole(self, said):
        status = "incomplete" if said.cut_off else "completed"
        output = []
        if said.thinking:
            summary = [{"type": "summary_text", "text": said.thinking}]
            thought = {"type": "reasoning", "id": "rs_1", "encrypted_content": "sealed"}
            output.append(thought | {"summary": summary})
        if said.text:
            content = [{"type": "output_text", "text": said.text, "annotations": []}]
            message = {"type": "message", "id": "msg_1", "role": "assistant", "status": status}
            output.append(message | {"content": content})
        for n, arguments in enumerate(said.calls):
            call = {"type": "function_call", "id": f"fc_{n}", "call_id": f"call_{n}"}
            output.append(call | {"name": "book", "arguments": arguments, "status": status})
        return {
            "id": "theirs",
            "object": "response",
            "status": status,
            "incomplete_details": {"reason": "max_output_tokens"} if said.cut_off else None,
            "output": output,
            "usage": {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10},
        }

    def events(self, whole, dice):
        start = whole | {"status": "in_progress", "output": [], "usage": None, "moderation": None}
        events = [("created", {"response": start})]
        for index, item in enumerate(whole["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            events += [(kind, at | data) for kind, data in self._item_events(item, dice)]
        events.append((whole["status"], {"response": whole}))
        for number, (kind, data) in enumerate(events):
            yield {"type": f"response.{kind}", "sequence_number": number} | data

    def _item_events(self, item, dice):
        blank = {key: item[key][:0] for key in ("content", "arguments", "summary") if key in item}
        yield "output_item.added", {"item": item | blank}
        for part in item.get("summary", ()):
            for piece in pieces(part["text"], dice):
                yield "reasoning_summary_text.delta", {"summary_index": 0, "delta": piece}
        for index, part in enumerate(item.get("content", ())):
            at = {"content_index": index, "logprobs": []}
            yield "content_part.added", at | {"part": part | {"text": "", "annotations": []}}
            for piece in pieces(part["text"], dice):
                yield "output_text.delta", at | {"delta": piece}
            for annotation in part["annotations"]:
                yield "output_text.annotation.added", at | {"annotation": annotation}
            yield "output_text.done", at | {"text": part["text"]}
            yield "content_part.done", at | {"part": part}
        if "arguments" in item:
            for piece in pieces(item["arguments"], dice):
                yield "function_call_arguments.delta", {"delta": piece}
            yield "function_call_arguments.done", {"arguments": item["arguments"]}
        yield "output_item.done", {"item": item}

    def said(self, answer):
        items = answer["output"]
        return Said(
            "".join(part["text"] for item in items for part in item.get("content") or ()),
            [item["arguments"] for item in items if item["type"] == "function_call"],
            answer["status"] == "incomplete",
            "".join(part["text"] for item in items for part in item.get("summary", ())),
        )


class Messages(Api):
    path = "/v1/messages"

    def client(self, url, **options):
        return _client(anthropic.Anthropic).copy(base_url=url, **options)

    def route(self, url, **options):
        return self.client(url, **options).messages

    def final(self, events):
        return events.get_final_message()

    def request(self, choice=None, schema=None):
        request = {"model": "m", "max_tokens": 100, "messages": QUESTION}
        if choice:
            request["tools"] = [{"name": "book", "input_schema": STAY}]
            forms = {"book": {"type": "tool", "name": "book"}, "required": {"type": "any"}}
            request["tool_choice"] = forms.get(choice, {"type": choice})
        if schema:
            request["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return request

    def whole(self, said):
        blocks = []
        if said.thinking:
            blocks.append({"type": "thinking", "thinking": said.thinking, "signature": "signed"})
        if said.text:
            blocks.append({"type": "text", "text": said.text})
        for n, arguments in enumerate(said.calls):
            call = {"type": "tool_use", "id": f"call_{n}", "name": "book"}
            blocks.append(call | {"input": _parsed(arguments)})
        reason = "max_tokens" if said.cut_off else "tool_use" if said.calls else "end_turn"
        return {
            "id": "theirs",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": blocks,
            "stop_reason": reason,
            "stop_sequence": None,
            "usage": {"input_tokens": 7, "output_tokens": 3},
        }

    def events(self, whole, dice):
        usage = {"input_tokens": 7, "output_tokens": 1}
        start = whole | {"content": [], "stop_reason": None, "usage": usage}
        yield {"type": "message_start", "message": start}
        for index, block in enumerate(whole["content"]):
            blank, deltas = self._block_deltas(block, dice)
            yield {"type": "content_block_start", "index": index, "content_block": block | blank}
            yield {"type": "ping"}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 3}}
        yield {"type": "message_stop"}

    def _block_deltas(self, block, dice):
        kind = block["type"]
        if kind == "tool_use":
            given = block["input"]
            cut = pieces(given if isinstance(given, str) else json.dumps(given), dice)
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in cut]
        if kind not in ("text", "thinking"):
            return {}, []
        deltas = [{"type": f"{kind}_delta", kind: piece} for piece in pieces(block[kind], dice)]
        if kind == "thinking":
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
            return {"thinking": "", "signature": ""}, deltas
        cited = [{"type": "citations_delta", "citation": c} for c in block.get("citations", ())]
        return {"text": ""} | ({"citations": []} if cited else {}), cited + deltas

    def said(self, answer):
        blocks = answer["content"]
        calls = [block["input"] for block in blocks if block["type"] == "tool_use"]
        assert answer["stop_reason"] in ("max_tokens", "tool_use" if calls else "end_turn")
        assert all(each["signature"] == "signed" for each in blocks if each["type"] == "thinking")
        return Said(
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            calls,
            answer["stop_reason"] == "max_tokens",
            "".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
        )


CHAT, RESPONSES, MESSAGES = APIS = Chat(), Responses(), Messages()
