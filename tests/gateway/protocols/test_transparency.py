"""What is not repaired passes as it came and says why, and what describes a text goes with it."""

import json
import random

import pytest
from support.apis import CHAT, EVENT_STREAM, GHENT, MESSAGES, QUESTION, RESPONSES, STAY, Said, sse
from support.gateway import gateway, metric
from support.listening import log_lines, no_checker
from support.mock_server import in_turn
from support.processes import wait_for

from sc_core.base.errors import SelfcorrectError
from selfcorrect.gateway import proxy
from selfcorrect.gateway.streaming import Stream

DOG = Said("a dog")
PREFILLED = {"messages": [*QUESTION, {"role": "assistant", "content": "My pet is a"}]}
SUM_UP = {"type": "text", "text": "Sum it up."}
SHELL_CALL = {"type": "shell_call", "id": "sh_1", "call_id": "c", "action": {"commands": ["ls"]}}
CUSTOM_CALL = {"id": "c", "type": "custom", "custom": {"name": "stock", "input": "pears"}}


def chat_with(reason="stop", **message):
    answer = CHAT.whole(DOG)
    answer["choices"][0]["finish_reason"] = reason
    answer["choices"][0]["message"] |= message
    return answer


def response_with(*items):
    answer = RESPONSES.whole(Said("I will list the files."))
    return answer | {"output": [*answer["output"], *items]}


def broken_off(api):
    return sse(list(api.events(api.whole(DOG), random.Random(0)))[:-2]).removesuffix(
        "data: [DONE]\n\n"
    )


@pytest.mark.parametrize(
    ("api", "asked", "answer", "reason"),
    [
        (CHAT, {}, chat_with(content=None, refusal="I cannot."), "refusal"),
        (CHAT, {}, chat_with("content_filter"), "filtered"),
        (CHAT, {}, chat_with(audio={"id": "a"}), "audio"),
        (CHAT, {}, chat_with("length", content=None), "empty"),
        (CHAT, {}, chat_with(tool_calls=[CUSTOM_CALL]), "other_call"),
        (CHAT, {}, {"error": {"message": "overloaded"}}, "upstream_error"),
        (CHAT, {}, {"choices": "unheard of"}, "unreadable"),
        (CHAT, {}, "<html>Sign in</html>", "unreadable"),
        (CHAT, {}, [], "unreadable"),
        (CHAT, PREFILLED | {"continue_final_message": True}, CHAT.whole(DOG), "prefill"),
        (MESSAGES, PREFILLED, MESSAGES.whole(DOG), "prefill"),
        (MESSAGES, {}, MESSAGES.whole(DOG) | {"stop_reason": "refusal"}, "refusal"),
        (MESSAGES, {}, MESSAGES.whole(DOG) | {"stop_reason": "pause_turn"}, "paused"),
        (RESPONSES, {}, response_with(SHELL_CALL), "other_call"),
        (RESPONSES, {}, response_with({"type": "mcp_approval_request", "id": "m"}), "other_call"),
        (RESPONSES, {"background": True}, response_with() | {"status": "queued"}, "background"),
        (CHAT, {"stream": True}, broken_off(CHAT), "broken_off"),
        (RESPONSES, {"stream": True}, broken_off(RESPONSES), "broken_off"),
        (MESSAGES, {"stream": True}, broken_off(MESSAGES), "broken_off"),
    ],
    ids=lambda cell: cell if isinstance(cell, str) and len(cell) < 20 else "",
)
def test_what_cannot_be_checked_returns_as_it_came_and_is_counted(
    cats, server, api, asked, answer, reason
):
    server.script = in_turn((200, answer, {}))
    before = metric(cats, "unchecked_total", reason=reason)
    request = api.request(schema=STAY) | asked
    reply = cats.post(api.path, json=request)
    assert reply.text == (answer if isinstance(answer, str) else json.dumps(answer))
    assert reply.headers["x-selfcorrect-outcome"] == "unchecked"
    assert reply.headers["x-selfcorrect-reason"] == reason
    assert metric(cats, "unchecked_total", reason=reason) == before + 1
    assert server.requests == [request] and not log_lines(cats, reply.headers)


def test_a_call_of_a_tool_that_only_the_upstream_knows_is_not_checked(cats, server):
    server.script = RESPONSES.script(Said(calls=["{}"]))
    request = RESPONSES.request() | {"prompt": {"id": "stored"}}
    _, headers = RESPONSES.ask(cats.url, request)
    assert headers["x-selfcorrect-reason"] == "unknown_tool" and len(server.requests) == 1


@pytest.mark.parametrize("mark", ["prefix", "partial"])
def test_a_turn_that_is_marked_as_a_start_is_no_draft(cats, server, mark):
    server.script = CHAT.script(DOG)
    start = {"role": "assistant", "content": "My pet is a", mark: True}
    assert CHAT.hear(cats.url, {"model": "m", "messages": [*QUESTION, start]}) == (DOG, "unchecked")


def test_with_no_checker_a_last_turn_of_the_assistants_is_never_a_draft(plain, server):
    server.script = CHAT.script(DOG)
    assert CHAT.hear(plain.url, CHAT.request() | PREFILLED) == (DOG, "unchecked")


def test_a_request_keeps_its_bytes_its_query_and_its_headers(cats, server, api):
    server.script = api.script(DOG, Said("a cat"))
    headers = [("anthropic-beta", "a"), ("anthropic-beta", "b"), ("x-selfcorrect-task", "default")]
    cats.post(f"{api.path}?beta=true", json=api.request(), headers=headers)
    assert server.paths == [f"{api.path}?beta=true"] * 2 and server.requests[0] == api.request()
    assert all(sent["anthropic-beta"] == "a, b" for sent in server.headers)
    assert "x-selfcorrect-task" not in server.headers[0]


def cited(api, text, source):
    answer = api.whole(Said(text))
    if api is CHAT:
        note = {"url": source, "title": "t", "start_index": 2, "end_index": 5}
        answer["choices"][0]["message"]["annotations"] = [
            {"type": "url_citation", "url_citation": note}
        ]
        answer["choices"][0]["logprobs"] = {"content": [{"token": source, "logprob": -1}]}
    elif api is RESPONSES:
        note = {"type": "url_citation", "url": source, "start_index": 2, "end_index": 5}
        answer["output"][0]["content"][0]["annotations"] = [note]
    else:
        answer["content"][0]["citations"] = [{"type": "char_location", "cited_text": source}]
    return answer


def test_citations_and_logprobs_go_with_their_text(plain, server, api, stream):
    request = api.request(schema=STAY)
    server.script = api.script(cited(api, "no", "first-page"), cited(api, GHENT, "second-page"))
    answer, _ = api.ask(plain.url, request, stream)
    assert json.dumps(answer).count("second-page") == (2 if api is CHAT else 1)
    assert "first-page" not in json.dumps(answer)

    server.script = api.script(cited(api, f"```\n{GHENT}\n```", "first-page"))
    edited = plain.post(api.path, json=request | {"stream": stream})
    assert edited.headers["x-selfcorrect-outcome"] == "corrected"
    assert "first-page" not in edited.text


@pytest.mark.parametrize("api", [CHAT, RESPONSES], ids=repr)
def test_a_moderation_verdict_goes_with_its_text(plain, server, api, stream):
    def verdict(flagged):
        result = {"type": "moderation_result", "flagged": flagged}
        return {"type": "moderation_results", "results": [result]} if api is CHAT else result

    def moderated(text, flagged):
        moderation = {"input": verdict(flagged), "output": verdict(flagged)}
        return api.whole(Said(text)) | {"moderation": moderation}

    server.script = api.script(moderated("no", False), moderated(GHENT, True))
    moderation = api.ask(plain.url, api.request(schema=STAY), stream)[0]["moderation"]
    assert moderation == {"input": verdict(False), "output": verdict(True)}

    server.script = api.script(moderated(f"```\n{GHENT}\n```", False))
    moderation = api.ask(plain.url, api.request(schema=STAY), stream)[0]["moderation"]
    assert moderation["output"]["type"] == "error" and "flagged" not in str(moderation["output"])


def test_usage_includes_the_retry(cats, server, api, stream):
    server.script = api.script(DOG, Said("a cat"))
    usage = api.ask(cats.url, api.request(), stream)[0]["usage"]
    assert {14, 6} <= set(usage.values())


@pytest.mark.parametrize("stored", [{"previous_response_id": "r"}, {"conversation": "c"}])
def test_a_fragment_of_a_stored_conversation_is_no_training_row(cats, server, stored):
    server.script = RESPONSES.script(Said("a cat"))
    before = cats.service.traffic.counts["dropped_fragment"]
    _, headers = RESPONSES.ask(cats.url, {"model": "m", "input": "Shorter, please."} | stored)
    assert headers["x-selfcorrect-outcome"] == "passed" and not log_lines(cats, headers)
    assert cats.service.traffic.counts["dropped_fragment"] == before + 1


def test_a_custom_call_and_its_result_are_in_the_prompt(cats, server):
    server.script = RESPONSES.script(Said("14, said the cat."))
    turns = [
        {"role": "user", "content": "Pears left?"},
        {"type": "custom_tool_call", "call_id": "c", "name": "stock", "input": "pears"},
        {"type": "custom_tool_call_output", "call_id": "c", "output": "14"},
    ]
    (line,) = log_lines(cats, RESPONSES.ask(cats.url, {"model": "m", "input": turns})[1])
    said = [turn["content"] for turn in line["prompt"]]
    assert said == ["Pears left?", "stock(pears)", "stock returned: 14"]


def test_a_message_is_logged_with_its_system_turn_and_without_its_images(cats, server):
    server.script = MESSAGES.script(Said("a cat"))
    image = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
    result = {"type": "tool_result", "tool_use_id": "call_0", "content": [image]}
    turns = [
        {"role": "user", "content": [image, {"type": "text", "text": "Who is this?"}]},
        {
            "role": "assistant",
            "content": MESSAGES.whole(Said("", [GHENT], False, "Hm."))["content"],
        },
        {"role": "user", "content": [result]},
    ]
    request = MESSAGES.request() | {"messages": turns, "system": [{"type": "text", "text": "Hi"}]}
    (line,) = log_lines(cats, MESSAGES.ask(cats.url, request)[1])
    said = [turn["content"] for turn in line["prompt"]]
    assert said == ["Hi", "Who is this?", f"book({GHENT})", "book returned: "]


def test_a_message_that_ran_a_tool_is_checked_by_its_last_words_and_not_sent_again(cats, server):
    answer = MESSAGES.whole(DOG)
    ran = [{"type": "server_tool_use", "id": "s"}, {"type": "web_search_tool_result"}]
    answer["content"][:0] = [{"type": "text", "text": "I will look for a cat."}, *ran]
    server.script = MESSAGES.script(answer)
    assert MESSAGES.hear(cats.url, MESSAGES.request())[1] == "failing" and len(server.requests) == 1


def test_an_error_in_a_stream_hides_the_address(cats, server):
    server.script = in_turn((200, sse([{"error": {"message": server.url}}]), EVENT_STREAM))
    reply = cats.post(CHAT.path, json=CHAT.request() | {"stream": True})
    assert reply.text == sse([{"error": {"message": "***"}}])


@pytest.mark.parametrize(
    "body",
    [
        '{"detail": "no route at URL"}',
        '{"object": "error", "message": "URL"}',
        "<html>URL is down</html>",
        'event: error\ndata: {"message": "URL"}\n\n',
        "data: error at URL\n\n",
    ],
)
def test_a_failure_in_any_form_hides_the_address(cats, plain, server, stream, body):
    server.script = in_turn((200, body.replace("URL", server.url), {}))
    for gate in (cats, plain):
        reply = gate.post(CHAT.path, json=CHAT.request() | {"stream": stream})
        assert reply.text == body.replace("URL", "***")


def test_the_account_headers_go_with_the_key_that_is_sent(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ours")
    monkeypatch.setenv("OPENAI_ORG_ID", "our-org")
    theirs = {"authorization": "Bearer x", "openai-organization": "o", "openai-project": "p"}
    server.script = lambda _: (200, CHAT.whole(DOG), {})
    for own_key in ([], ["generator.api_key_env=OPENAI_API_KEY"]):
        with gateway(None, *no_checker(server.url), *own_key) as client:
            for path in (CHAT.path, "/v1/embeddings"):
                client.post(path, json=CHAT.request(), headers=theirs)
    sent = [[headers[name] for name in theirs] for headers in server.headers]
    assert sent == [["Bearer x", "o", "p"]] * 2 + [["Bearer ours", "our-org", None]] * 2


def test_anthropics_api_gets_the_key_in_its_own_header(server, monkeypatch):
    monkeypatch.setenv("THE_KEY", "ours")
    server.script = MESSAGES.script(DOG)
    theirs = {"x-api-key": "theirs", "anthropic-version": "2023-06-01"}
    with gateway(None, *no_checker(server.url), "generator.api_key_env=THE_KEY") as client:
        client.post(MESSAGES.path, json=MESSAGES.request(), headers=theirs)
    assert server.headers[0].get_all("x-api-key") == ["ours"]


@pytest.fixture
def no_proxies(monkeypatch):
    for name in ("all_proxy", "http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return monkeypatch


@pytest.mark.parametrize(("variable", "scheme"), [("ALL_PROXY", "http://"), ("HTTP_PROXY", "")])
def test_requests_go_through_the_proxy_of_the_environment(server, no_proxies, variable, scheme):
    no_proxies.setenv(variable, f"{scheme}127.0.0.1:{server.server_address[1]}")
    server.script = CHAT.script(DOG)
    with gateway(None, *no_checker(server.url)) as client:
        assert client.post(CHAT.path, json=CHAT.request()).is_success
    # The mock is its own proxy, and only a proxy is sent the whole address.
    assert server.paths == [f"{server.url}/chat/completions"]


def test_a_socks_proxy_is_refused_and_not_passed_by(server, no_proxies):
    no_proxies.setenv("ALL_PROXY", f"socks5://127.0.0.1:{server.server_address[1]}")
    with pytest.raises(SelfcorrectError, match="socks5"), gateway(None, *no_checker(server.url)):
        pass


@pytest.mark.parametrize(
    ("api", "turns"),
    [
        (CHAT, [{"role": "user", "content": [{"type": "file"}, SUM_UP]}]),
        (MESSAGES, [{"role": "user", "content": [{"type": "document"}, SUM_UP]}]),
        (RESPONSES, [{"role": "user", "content": [{"type": "input_file"}, SUM_UP]}]),
        (RESPONSES, [*QUESTION, SHELL_CALL, {"type": "shell_call_output", "call_id": "c"}]),
    ],
)
def test_a_prompt_that_lacks_what_the_model_read_is_no_training_row(cats, server, api, turns):
    server.script = api.script(Said("a cat"))
    request = api.request() | {"input" if api is RESPONSES else "messages": turns}
    _, headers = api.ask(cats.url, request)
    assert headers["x-selfcorrect-outcome"] == "passed" and not log_lines(cats, headers)


def test_a_stored_prompt_keeps_its_own_model(cats, server):
    server.script = RESPONSES.script(Said("a cat"))
    RESPONSES.ask(cats.url, request := {"prompt": {"id": "pmpt_1"}})
    assert server.requests == [request]


def test_tools_of_another_shape_are_the_upstreams_to_refuse(plain, server, api, stream):
    server.script = api.script(DOG)
    assert plain.post(api.path, json=api.request() | {"tools": 5, "stream": stream}).is_success


def test_content_that_is_no_text_does_not_pass_as_an_empty_one(cats, server):
    server.script = in_turn((200, chat_with(content={"pet": "dog"}), {}))
    assert cats.post(CHAT.path, json=CHAT.request()).headers["x-selfcorrect-reason"] == "unreadable"


def test_a_stream_whose_connection_breaks_goes_out_as_far_as_it_came(
    cats, server, api, monkeypatch
):
    came, streams = broken_off(api), []
    monkeypatch.setattr(proxy, "Stream", lambda *a: streams.append(Stream(*a)) or streams[0])

    def pieces():
        yield came.encode()
        wait_for(lambda: streams and streams[0]._received == came.encode())

    server.script = in_turn((200, pieces(), EVENT_STREAM | {"content-length": len(came) + 1}))
    before = metric(cats, "unchecked_total", reason="broken_off")
    reply = cats.post(api.path, json=api.request() | {"stream": True})
    assert reply.text.startswith(came) and "no whole answer" in reply.text
    assert reply.headers["x-selfcorrect-reason"] == "broken_off"
    assert metric(cats, "unchecked_total", reason="broken_off") == before + 1
