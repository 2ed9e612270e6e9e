"""What the official clients accept from servers that are nearly OpenAI's is checked too."""

import json
import random

import pytest
from support.apis import CHAT, EVENT_STREAM, GHENT, LILLE, MESSAGES, RESPONSES, STAY, Said, sse
from support.gateway import chunks
from support.mock_server import Handler, in_turn, refusal

NO_NIGHTS = '{"town": "Lille"}'
STREAMED = {"stream": True}


def whole(api, **said):
    return 200, api.whole(Said(**said)), {}


def events_of(api, **said):
    return list(api.events(api.whole(Said(**said)), random.Random(1)))


def call(arguments, **more):
    return {"type": "function", "function": {"name": "book", "arguments": arguments}} | more


def streamed_calls(gate):
    """Joined by their ids, as the clients of such servers do it."""
    calls, chat = [], CHAT.route(gate.url).with_raw_response
    reply = chat.create(**CHAT.request("auto"), stream=True)
    for chunk in reply.parse():
        for choice in chunk.to_dict(warnings=False)["choices"]:
            assert not choice["delta"].get("content")
            calls += choice["delta"].get("tool_calls") or ()
    found = [(each.get("id"), each["function"]["arguments"]) for each in calls]
    return found, reply.headers["x-selfcorrect-outcome"]


@pytest.mark.parametrize(
    ("old", "new", "headers"),
    [
        ('"finish_reason": "stop"', '"finish_reason": null', EVENT_STREAM),
        ("data: [DONE]\n\n", "", EVENT_STREAM),
        ("", "", {"content-type": "application/json"}),
        ("\n", "\r\n", EVENT_STREAM),
        ("data: ", ": working\n\ndata:", {"content-type": "text/plain"}),
    ],
    ids=["no finish reason", "no end mark", "said to be json", "crlf", "comments"],
)
def test_a_stream_in_another_spelling_is_corrected(cats, server, old, new, headers):
    body = sse(events_of(CHAT, text="a dog")).replace(old, new)
    server.script = in_turn((200, body, headers), whole(CHAT, text="a cat"))
    answer, found = CHAT.ask(cats.url, CHAT.request(), stream=True)
    assert answer["choices"][0]["message"]["content"] == "a cat"
    assert found["x-selfcorrect-outcome"] == "corrected"


def test_a_retry_is_not_lost_on_a_connection_that_closes_after_its_stream(
    cats, server, monkeypatch
):
    """As llama.cpp does it, but with the close held back until the retry is on its way."""

    def answer_once(handler):
        handler.handle_one_request()
        handler.connection.recv(1)

    monkeypatch.setattr(Handler, "protocol_version", "HTTP/1.1")
    monkeypatch.setattr(Handler, "handle", answer_once)
    monkeypatch.setattr("selfcorrect.gateway.upstream.CLOSED_SECONDS", 60)
    ends_there = {"connection": "close"}
    retry = 200, CHAT.whole(Said("a cat")), ends_there
    server.script = in_turn(CHAT.reply(Said("a dog"), STREAMED), retry)
    assert CHAT.hear(cats.url, CHAT.request(), stream=True) == (Said("a cat"), "corrected")
    assert len(server.requests) == 2


def test_a_whole_answer_to_a_request_for_a_stream_is_corrected(cats, server):
    server.script = in_turn(whole(CHAT, text="a dog"), whole(CHAT, text="a cat"))
    assert CHAT.said(cats.post(CHAT.path, json=CHAT.request() | STREAMED).json()).text == "a cat"


def test_a_response_whose_last_event_lists_no_output_is_corrected(cats, server):
    events = events_of(RESPONSES, text="a dog")
    events[-1]["response"] = events[-1]["response"] | {"output": []}
    server.script = in_turn((200, sse(events), EVENT_STREAM), whole(RESPONSES, text="a cat"))
    got = list(RESPONSES.route(cats.url).create(**RESPONSES.request(), stream=True))
    assert "".join(event.delta for event in got if event.type.endswith(".delta")) == "a cat"
    assert [got[-4].text, got[-3].part.text, got[-2].item.content[0].text] == ["a cat"] * 3


@pytest.mark.parametrize("index", [{"index": 0}, {"index": None}, {}], ids=str)
@pytest.mark.parametrize("ids", [("a", "b"), ("", "")], ids=str)
def test_streamed_calls_under_one_index_are_each_checked(plain, server, index, ids):
    pieces = [call(GHENT, id=ids[0], **index), call(NO_NIGHTS, id=ids[1], **index)]
    draft = chunks(*({"tool_calls": [piece]} for piece in pieces), reason="tool_calls")
    server.script = in_turn(draft, whole(CHAT, calls=[LILLE]))
    wanted = list(zip(ids, [GHENT, LILLE], strict=True))
    assert streamed_calls(plain) == (wanted, "passed, corrected")
    said, *results = server.requests[1]["messages"][1:]
    assert [each["id"] for each in said["tool_calls"]] == [r["tool_call_id"] for r in results]
    assert all(each["id"] and "index" not in each for each in said["tool_calls"])


def test_a_name_that_every_piece_repeats_is_one_name(plain, server):
    pieces = [call(GHENT[:9], id="a", index=0), call(GHENT[9:], id="a", index=0)]
    server.script = in_turn(chunks(*({"tool_calls": [piece]} for piece in pieces)))
    assert streamed_calls(plain)[1] == "passed"


@pytest.mark.parametrize("index", [0, None])
def test_whole_calls_under_one_index_are_each_checked(plain, server, index):
    draft = CHAT.whole(Said(calls=[NO_NIGHTS, GHENT]))
    for each in draft["choices"][0]["message"]["tool_calls"]:
        each["index"] = index
    server.script = CHAT.script(draft, Said(calls=[LILLE]))
    answer, headers = CHAT.ask(plain.url, CHAT.request("auto"))
    assert CHAT.said(answer) == Said(calls=[LILLE, GHENT])
    assert answer["choices"][0]["message"]["content"] is None
    assert headers["x-selfcorrect-outcome"] == "corrected, passed"


def test_arguments_that_are_an_object_stay_an_object(plain, server):
    draft, retry = {"town": "Lille"}, json.loads(LILLE)
    server.script = CHAT.script(Said(calls=[draft]), Said(calls=[retry]))
    assert CHAT.said(CHAT.ask(plain.url, CHAT.request("auto"))[0]).calls == [retry]
    piece = {"tool_calls": [call(draft, id="a", index=0)]}
    server.script = in_turn(chunks(piece), whole(CHAT, calls=[LILLE]))
    assert streamed_calls(plain) == ([("a", retry)], "corrected")


@pytest.mark.parametrize("nothing", ["", None])
def test_a_call_with_no_arguments_gets_an_object_that_a_client_can_parse(plain, server, nothing):
    server.script = CHAT.script(Said(calls=[nothing]))
    request = CHAT.request() | {"tools": [{"type": "function", "function": {"name": "book"}}]}
    assert CHAT.hear(plain.url, request) == (Said(calls=[{}]), "corrected")
    assert len(server.requests) == 1


def test_choices_that_share_a_stream_are_each_corrected(cats, server):
    texts = [(0, "<think>Hm.</think>a "), (1, "a "), (2, "a "), (1, "cat"), (0, "dog"), (2, "cow")]
    choices = [{"index": index, "delta": {"content": text}} for index, text in texts]
    choices += [{"index": index, "delta": {}, "finish_reason": "stop"} for index in range(3)]
    draft = sse([{"object": "chat.completion.chunk", "choices": [each]} for each in choices])

    def script(body):
        if "n" in body:
            return 200, draft, EVENT_STREAM
        return whole(CHAT, text=f"{body['messages'][1]['content']} cat")

    server.script = script
    answer, headers = CHAT.ask(cats.url, CHAT.request() | {"n": 3}, stream=True)
    texts = [choice["message"]["content"] for choice in answer["choices"]]
    assert texts == ["a dog cat", "a cat", "a cow cat"]
    assert headers["x-selfcorrect-outcome"] == "corrected, passed, corrected"


def test_reasoning_in_the_words_stays_before_an_edit(plain, server, stream):
    server.script = CHAT.script(Said(f"<think>Hm.</think>\n```json\n{GHENT}\n```"))
    heard = CHAT.hear(plain.url, CHAT.request(schema=STAY), stream)
    assert heard == (Said(f"<think>Hm.</think>\n{GHENT}"), "corrected")


def test_the_older_form_of_tools_is_kept(plain, server, stream):
    function = CHAT.request("auto")["tools"][0]["function"]
    draft = CHAT.whole(Said(f'{{"name": "book", "arguments": {GHENT}}}'))
    server.script = CHAT.script(draft)
    answer, _ = CHAT.ask(plain.url, CHAT.request() | {"functions": [function]}, stream)
    (choice,) = answer["choices"]
    assert choice["message"]["function_call"] == {"name": "book", "arguments": GHENT}
    assert choice["finish_reason"] == "function_call" and not choice["message"]["content"]


def test_a_reask_brings_back_the_reasoning_that_the_upstream_wants(plain, server, api, stream):
    kept = {CHAT: '"reasoning_content": "Hm, so."', RESPONSES: "sealed", MESSAGES: "signed"}[api]

    def script(body):
        if "call_0" not in json.dumps(body):
            return api.reply(Said(calls=[NO_NIGHTS], thinking="Hm, so."), body)
        return whole(api, calls=[LILLE]) if kept in json.dumps(body) else refusal(400)

    server.script = script
    wanted = Said(calls=[LILLE], thinking="Hm, so.").parsed()
    assert api.hear(plain.url, api.request("auto"), stream) == (wanted, "corrected")


def test_a_reask_starts_with_the_call_that_gemini_signed(plain, server, stream):
    signed = {"google": {"thought_signature": "abc"}}
    draft = CHAT.whole(Said(calls=[GHENT, NO_NIGHTS]))
    draft["choices"][0]["message"]["tool_calls"][0]["extra_content"] = signed

    def script(body):
        if len(body["messages"]) == 1:
            return CHAT.reply(draft, body)
        said, *results = body["messages"][1:]
        is_taken = said["tool_calls"][0].get("extra_content") == signed and len(results) == 2
        return whole(CHAT, calls=[LILLE]) if is_taken else refusal(400)

    server.script = script
    answer, headers = CHAT.ask(plain.url, CHAT.request("auto"), stream)
    assert headers["x-selfcorrect-outcome"] == "passed, corrected"
    assert answer["choices"][0]["message"]["tool_calls"][0]["extra_content"] == signed


def test_a_reask_has_no_arguments_that_a_server_cannot_parse(plain, server):
    server.script = CHAT.script(Said(calls=['{"town": Ghent or']), Said(calls=[GHENT]))
    assert CHAT.hear(plain.url, CHAT.request("auto"))[1] == "corrected"
    said, result = server.requests[1]["messages"][1:]
    assert said["tool_calls"][0]["function"]["arguments"] == "{}"
    assert '{"town": Ghent or' in result["content"]


def test_a_retry_that_used_all_its_tokens_is_cut_off_whatever_its_status(cats, server):
    stump = RESPONSES.whole(Said("A cat is")) | {"usage": {"output_tokens": 16}}
    server.script = RESPONSES.script(Said("A dog"), stump)
    request = RESPONSES.request() | {"max_output_tokens": 16}
    assert RESPONSES.hear(cats.url, request) == (Said("A dog"), "failing")


def test_content_that_is_a_list_keeps_its_reasoning(cats, server):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    server.script = CHAT.script(Said([thought, {"type": "text", "text": "a dog"}]), Said("a cat"))
    answer = cats.post(CHAT.path, json=CHAT.request()).json()
    assert CHAT.said(answer).text == [thought, {"type": "text", "text": "a cat"}]
