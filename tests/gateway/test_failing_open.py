"""A fault of ours gives the draft, and one request's trouble is no other's."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.gateway import ASK, CHAT, completion, configure_concepts, gateway, metric
from support.logs import warnings_said
from support.mock_server import asked, in_turn, refusal
from support.processes import wait_for


def saying(text):
    return {"model": "m", "messages": [{"role": "user", "content": text}]}


def text_of(reply):
    return reply.json()["choices"][0]["message"]["content"]


def echo(body):
    return completion(asked(body))


def test_a_value_that_raises_gives_the_draft_with_the_cause(client, server):
    server.script = echo
    with warnings_said() as said:
        reply = client.post(CHAT, json=saying("raise"))
    assert text_of(reply) == "raise" and len(server.requests) == 1
    fault_id = reply.json()["selfcorrect"]["error"].split()[-1]
    assert "no such table" not in reply.text
    assert any("no such table" in line and fault_id in line for line in said)
    assert metric(client, "failures_total", stage="value", cause="error") == 1
    row = client.post("/v1/correct", json={"prompt": "A pet.", "draft": "raise"}).json()
    assert row["value"] is None and row["error"].startswith("value: it failed")


def test_a_value_that_keeps_failing_is_still_asked(client, server):
    server.script = echo
    for number in range(30):
        assert text_of(client.post(CHAT, json=saying(f"raise {number}"))) == f"raise {number}"
    assert client.post(CHAT, json=saying("a cat")).headers["x-selfcorrect-outcome"] == "passed"


def test_a_value_that_hangs_holds_up_no_other_request(config, server):
    server.script = echo
    with gateway(config, deadline=40) as client, ThreadPoolExecutor(17) as pool:
        hanging = pool.submit(client.post, CHAT, json=saying("hang"))
        wait_for(config.with_name("hanging").exists)
        others = pool.map(lambda n: client.post(CHAT, json=saying(f"cat {n}")), range(16))
        assert {each.headers["x-selfcorrect-outcome"] for each in others} == {"passed"}
        assert not hanging.done()
        client.portal.call(client.service.gateway.drain, 0.5)
        assert text_of(hanging.result()) == "hang"


def test_past_the_deadline_the_draft_goes_out(config, server):
    server.script = echo
    with gateway(config, "problem.value_seconds=5", deadline=0.3) as client:
        reply = client.post(CHAT, json=saying("hang"))
        assert (text_of(reply), reply.headers["x-selfcorrect-outcome"]) == ("hang", "failed_open")
        assert metric(client, "failures_total", stage="value", cause="deadline") == 1


@pytest.mark.parametrize("fault", [ZeroDivisionError, SystemExit])
def test_a_corrector_that_fails_gives_the_draft(tmp_path, server, finished, fault):
    def fail(*_):
        raise fault

    server.script = in_turn(completion("cat"))
    with gateway(configure_concepts(tmp_path, server), run=finished.run) as client:
        client.service.engine.loaded.corrector.correct = fail
        reply = client.post(CHAT, json=saying("Say: cat, dog") | {"concepts": ["cat", "dog"]})
        assert text_of(reply) == "cat" and reply.json()["selfcorrect"]["value"] == 0.5
        assert metric(client, "failures_total", stage="corrector") == 1


@pytest.mark.parametrize("route", [CHAT, "/v1/correct"])
def test_a_bad_and_a_slow_request_among_16_cost_16_calls_and_delay_no_other(client, server, route):
    release = threading.Event()

    def script(body):
        if asked(body) == "cat 0":
            release.wait(60)
        return refusal(400) if asked(body) == "cat 1" else echo(body)

    def post(number):
        body = saying(f"cat {number}") if route == CHAT else {"prompt": f"cat {number}"}
        return client.post(route, json=body)

    server.script = script
    with ThreadPoolExecutor(16) as pool:
        slow, bad, *others = (pool.submit(post, number) for number in range(16))
        assert {each.result().headers["x-selfcorrect-outcome"] for each in others} == {"passed"}
        assert bad.result().status_code == 400 or "no draft" in bad.result().json()["declined"]
        assert not slow.done()
        release.set()
    assert slow.result().is_success and len(server.requests) == 16


def test_a_silent_upstream_is_a_504(config, server):
    release = threading.Event()
    server.script = lambda body: release.wait(60) and echo(body)
    with gateway(config, "generator.request_seconds=0.2") as client:
        assert client.post(CHAT, json=ASK).status_code == 504
    release.set()


def test_a_schema_that_is_no_schema_is_the_upstreams_to_refuse(client, server):
    server.script = in_turn(completion("a cat"))
    form = {"type": "json_schema", "json_schema": {"schema": {"type": 5}}}
    reply = client.post(CHAT, json=ASK | {"response_format": form})
    assert text_of(reply) == "a cat" and "schema" in reply.json()["selfcorrect"]["error"]
