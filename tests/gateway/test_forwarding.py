"""A request goes upstream as it came, and its answer returns with only the text replaced."""

import json

import openai
import pytest
from support.gateway import ASK, CHAT, chunks, completion, configure_concepts, gateway, stream
from support.mock_server import in_turn, refusal

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TOOL = {"name": "count", "parameters": SCHEMA}


def official(client):
    return openai.OpenAI(base_url="http://testserver/v1", api_key="theirs", http_client=client)


def without_ours(answer):
    return {name: cell for name, cell in answer.items() if name != "selfcorrect"}


def calling(*arguments):
    calls = [
        {"id": f"call-{n}", "type": "function", "function": {"name": "count", "arguments": text}}
        for n, text in enumerate(arguments)
    ]
    return completion(None, reason="tool_calls", tool_calls=calls)


def response(*output):
    usage = {"input_tokens": 7, "total_tokens": 10}
    return {"id": "resp_1", "status": "completed", "output": list(output), "usage": usage}


def message(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": content}


def test_a_passing_draft_and_its_request_are_untouched(client, server):
    server.script = in_turn((200, completion("a cat")[1], {"x-request-id": "77"}))
    request = ASK | {"temperature": 0.3, "stop": ["\n"], "logprobs": True, "top_k": 5}
    reply = client.post(CHAT, json=request, headers={"authorization": "Bearer theirs"})
    assert (server.requests, server.keys) == ([request], ["Bearer theirs"])
    assert without_ours(reply.json()) == completion("a cat")[1]
    assert (reply.headers["x-request-id"], reply.headers["x-selfcorrect-outcome"]) == (
        "77",
        "passed",
    )


def test_a_failing_draft_is_asked_again_with_the_feedback_and_usage_is_summed(client, server):
    server.script = in_turn(completion("a dog"), completion("a cat"))
    answer = client.post(CHAT, json=ASK | {"temperature": 0.3}).json()
    usage = {"prompt_tokens": 14, "total_tokens": 20, "prompt_tokens_details": {"cached_tokens": 4}}
    assert without_ours(answer) == completion("a cat")[1] | {"usage": usage}
    assert answer["selfcorrect"].items() >= {"draft": "a dog", "value": 1, "by": "reask"}.items()
    again = server.requests[1]
    assert again["temperature"] == 0.3 and again["messages"][1]["content"] == "a dog"
    assert "say cat" in again["messages"][2]["content"]


def test_the_policy_is_followed_and_a_retry_that_is_no_better_changes_nothing(config, server):
    server.script = in_turn(completion("a dog"), completion("a cow"), refusal(500))
    with gateway(config, 'inference.policy=["resample", "reask"]') as client:
        reply = client.post(CHAT, json=ASK | {"seed": 1})
    assert reply.json()["choices"] == completion("a dog")[1]["choices"]
    assert [len(each["messages"]) for each in server.requests] == [1, 1, 3]
    assert len({each["seed"] for each in server.requests}) == 3
    assert reply.headers["x-selfcorrect-outcome"] == "failing"


def test_each_of_n_choices_is_corrected(client, server):
    def script(body):
        if "n" in body:
            return completion("dog", "cat", "cow")
        return completion(f"{body['messages'][1]['content']} cat")

    server.script = script
    choices = client.post(CHAT, json=ASK | {"n": 3}).json()["choices"]
    assert [each["message"]["content"] for each in choices] == ["dog cat", "cat", "cow cat"]
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    "reply",
    [
        completion(None, refusal="I cannot."),
        completion("half", reason="content_filter"),
        calling('{"n": 1}'),
        (200, {"error": {"message": "overloaded"}}, {}),
        (200, {"choices": "unheard of"}, {}),
    ],
    ids=["refusal", "filtered", "call", "error", "misshapen"],
)
def test_what_is_no_answer_to_improve_returns_as_it_came(client, server, reply):
    server.script = in_turn(reply)
    answer = client.post(CHAT, json=ASK | {"tools": [{"type": "function", "function": TOOL}]})
    assert without_ours(answer.json()) == reply[1] and len(server.requests) == 1


def test_a_calls_arguments_are_held_to_its_schema(client, server):
    server.script = in_turn(calling('{"n": 1}', '{"n": "two"}'), calling('{"n": 2}'))
    answer = client.post(CHAT, json=ASK | {"tools": [{"type": "function", "function": TOOL}]})
    assert answer.json()["choices"] == calling('{"n": 1}', '{"n": 2}')[1]["choices"]
    said, _, result = server.requests[1]["messages"][1:]
    assert said["tool_calls"][1]["id"] == result["tool_call_id"] == "call-1"
    assert "integer" in result["content"]


def test_a_response_format_is_checked_before_the_value(client, server):
    server.script = in_turn(completion('{"cat": 1}'), completion('{"cat": 1, "n": 1}'))
    form = {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}}
    answer = client.post(CHAT, json=ASK | {"response_format": form}).json()
    assert answer["choices"][0]["message"]["content"] == '{"cat": 1, "n": 1}'
    assert server.requests[1]["response_format"] == form


def test_a_text_that_breaks_the_schema_never_replaces_one_that_fits(client, server):
    server.script = in_turn(completion('{"n": 1}'), completion("cat"))
    form = {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}}
    answer = client.post(CHAT, json=ASK | {"response_format": form}).json()
    assert answer["choices"][0]["message"]["content"] == '{"n": 1}' and len(server.requests) == 2


def test_a_passing_stream_keeps_its_bytes(client, server):
    server.script = in_turn(sent := chunks({"content": "a "}, {"content": "cat"}))
    assert client.post(CHAT, json=ASK | {"stream": True}).text == sent[1]


def test_a_failing_stream_carries_the_correction(client, server):
    server.script = in_turn(chunks({"content": "a "}, {"content": "dog"}), completion("a cat"))
    *pieces, last = official(client).chat.completions.create(**ASK, stream=True)
    assert "".join(each.choices[0].delta.content or "" for each in pieces) == "a cat"
    assert (last.id, last.usage.total_tokens) == ("theirs", 20)
    assert "stream" not in server.requests[1]


def test_a_streamed_call_is_corrected(client, server):
    first = {"index": 0, "id": "c", "type": "function", "function": {"name": "count"}}
    rest = [{"index": 0, "function": {"arguments": piece}} for piece in ('{"n":', '"two"}')]
    deltas = [{"tool_calls": [call]} for call in (first, *rest)]
    server.script = in_turn(chunks(*deltas, reason="tool_calls"), calling('{"n": 2}'))
    tools = [{"type": "function", "function": TOOL}]
    pieces = official(client).chat.completions.create(**ASK, tools=tools, stream=True)
    calls = [call for p in pieces for c in p.choices for call in c.delta.tool_calls or ()]
    assert "".join(call.function.arguments or "" for call in calls) == '{"n": 2}'


def test_responses(client, server):
    thought = {"type": "reasoning", "id": "rs_1", "summary": []}
    replies = response(thought, message("a dog")), response(message("a cat"))
    server.script = in_turn(*((200, reply, {}) for reply in replies))
    answer = official(client).responses.create(model="m", input="Name a pet.", instructions="Hi")
    assert (answer.id, answer.output[0].id, answer.output_text) == ("resp_1", "rs_1", "a cat")
    assert answer.usage.total_tokens == 20
    assert server.requests[0] == {"model": "m", "input": "Name a pet.", "instructions": "Hi"}
    assert [turn["role"] for turn in server.requests[1]["input"]] == ["user", "assistant", "user"]


def test_every_event_of_a_streamed_response_agrees_with_the_correction(client, server):
    draft, at = message("a dog"), {"output_index": 0, "content_index": 0, "item_id": "msg_1"}
    events = stream(
        {"type": "response.output_text.delta", "delta": "a ", **at},
        {"type": "response.output_text.delta", "delta": "dog", **at},
        {"type": "response.output_text.done", "text": "a dog", **at},
        {"type": "response.content_part.done", "part": draft["content"][0], **at},
        {"type": "response.output_item.done", "item": draft, **at},
        {"type": "response.completed", "response": response(draft)},
    )
    server.script = in_turn(events, (200, response(message("a cat")), {}))
    got = list(official(client).responses.create(model="m", input="Name a pet.", stream=True))
    texts = got[0].delta + got[1].delta, got[2].text, got[3].part.text, got[5].response.output_text
    assert {*texts, got[4].item.content[0].text} == {"a cat"}


def test_a_call_in_a_response_is_corrected(client, server):
    def call(text):
        item = {"type": "function_call", "id": "fc", "call_id": "c", "name": "count"}
        return 200, response(item | {"arguments": text}), {}

    server.script = in_turn(call("{}"), call('{"n": 2}'))
    request = {"model": "m", "input": "Count.", "tools": [{"type": "function", **TOOL}]}
    assert (
        client.post("/v1/responses", json=request).json()["output"] == call('{"n": 2}')[1]["output"]
    )
    assert server.requests[1]["input"][-1]["type"] == "function_call_output"


def test_a_request_that_did_more_than_write_is_not_sent_again(client, server):
    searched = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    server.script = in_turn((200, response(searched, message("a dog")), {}))
    reply = client.post("/v1/responses", json={"model": "m", "input": "Name a pet."})
    assert reply.headers["x-selfcorrect-outcome"] == "failing" and len(server.requests) == 1


@pytest.mark.parametrize("status", [400, 401, 404, 429, 500])
def test_an_error_keeps_its_status_and_hides_the_address_and_key(
    config, server, monkeypatch, status
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hunter2")
    server.script = in_turn(refusal(status, f"sk-hunter2 fails at {server.url}", retry_after=3))
    with gateway(config, "generator.api_key_env=OPENAI_API_KEY") as client:
        reply = client.post(CHAT, json=ASK, headers={"authorization": "Bearer theirs"})
    assert (reply.status_code, reply.headers["retry-after"]) == (status, "3")
    assert reply.json() == {"error": {"message": "*** fails at ***"}}
    assert server.keys == ["Bearer sk-hunter2"]


def test_an_upstreams_401_is_no_422_for_a_row(client, server):
    server.script = in_turn(refusal(401))
    assert client.post("/v1/correct", json={"prompt": "Name a pet."}).status_code == 401


def test_an_upstream_that_is_away_is_a_502_with_no_address(client, server):
    server.shutdown()
    server.server_close()
    reply = client.post(CHAT, json=ASK)
    assert reply.status_code == 502 and "127.0.0.1" not in reply.text


def test_our_key_stays_with_us(config, server):
    server.script = in_turn(completion("a cat"))
    with gateway(config, key="ours") as client:
        assert client.post(CHAT, json=ASK).status_code == 401
        assert client.post(CHAT, json=ASK, headers={"authorization": "Bearer ours"}).is_success
    assert server.keys == [None]


def test_a_corrector_mends_a_forwarded_draft_and_its_columns_stay_here(tmp_path, server, finished):
    server.script = in_turn(completion("cat"))
    request = {"model": "m", "messages": [{"role": "user", "content": "Say: cat, dog"}]}
    with gateway(configure_concepts(tmp_path, server), run=finished.run) as client:
        answer = client.post(CHAT, content=json.dumps(request | {"concepts": ["cat", "dog"]}))
    assert without_ours(answer.json()) == completion("dog cat")[1]
    assert server.requests == [request]
