"""A verdict names a logged answer, comes from whoever may give one, and is on disk at its 202."""

import errno
import os
import threading

import httpx
import pytest
from support.gateway import ASK, CHAT, completion, gateway, logged, serving
from support.mock_server import in_turn

from sc_core.problems.verdicts import read_verdicts
from sc_core.settings.file import load_settings
from selfcorrect.gateway import segments
from selfcorrect.gateway.traffic import TrafficLog

VERDICTS = "/v1/verdicts"


@pytest.fixture
def log(config, server):
    server.script = in_turn(completion("a cat"))
    return config.with_name("log")


def ask(client):
    return client.post(CHAT, json=ASK).headers["x-selfcorrect-id"]


def judge(client, row_id, **fields):
    return client.post(VERDICTS, json={"id": row_id, "verdict": "accept"} | fields)


def test_a_verdict_by_either_id_is_kept_with_its_user_and_reason(config, log):
    with gateway(config, traffic=TrafficLog(log, 10**6)) as client:
        row_id = ask(client)
        assert judge(client, row_id).status_code == 202
        reply = judge(client, "theirs", verdict="reject", user="ada", reason="Too short.")
        assert (reply.status_code, reply.json()["id"]) == (202, row_id)
        kept = logged(log / "verdicts")
        for unknown in ("never-given", row_id[:-1], "a cat"):
            assert judge(client, unknown).status_code == 404
        ask(client)
        assert "Several logged texts" in judge(client, "theirs").json()["error"]["message"]
    assert kept == logged(log / "verdicts")
    assert kept[1].items() >= {"id": row_id, "user": "ada", "reason": "Too short."}.items()
    read = read_verdicts(load_settings(config, [f"problem.train={log}"]))
    assert [(each.id, each.verdict) for each in read] == [(row_id, "accept"), (row_id, "reject")]


def test_an_id_is_found_after_a_restart_wherever_it_is_in_its_file(config, log, monkeypatch):
    monkeypatch.setattr(segments, "READ_BYTES", 97)
    with gateway(config, traffic=TrafficLog(log, 10**5)) as client:
        ids = [ask(client) for _ in range(5)]
    with gateway(config, traffic=TrafficLog(log, 10**5)) as client:
        assert {judge(client, row_id).status_code for row_id in ids} == {202}


def test_a_verdict_waits_for_an_answer_that_is_still_being_checked(config, log, server):
    release = threading.Event()
    server.script = lambda body: (
        completion("a dog")
        if len(body["messages"]) == 1
        else release.wait(60) and completion("cat")
    )
    with (
        serving(config, "--log", log, "--shadow") as process,
        httpx.Client(base_url=process.url, timeout=60) as client,
    ):
        row_id = ask(client)
        threading.Timer(0.3, release.set).start()
        assert judge(client, row_id).status_code == 202


@pytest.mark.parametrize("failing", ["open", "fsync"])
def test_with_a_full_disk_a_verdict_is_refused_and_leaves_nothing(
    config, log, monkeypatch, failing
):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with gateway(config, traffic=TrafficLog(log, 10**6)) as client:
        row_id = ask(client)
        assert judge(client, row_id).status_code == 202
        with monkeypatch.context() as patch:
            patch.setattr(os, failing, full)
            statuses = [
                judge(client, each, verdict="reject").status_code for each in (row_id, ask(client))
            ]
        assert statuses == [503, 503]
        assert judge(client, row_id).status_code == 202
    assert [each["verdict"] for each in logged(log / "verdicts")] == ["accept", "accept"]


def test_with_a_verdict_key_no_other_client_writes_training_data(config, log):
    traffic = TrafficLog(log, 10**6)
    with gateway(config, traffic=traffic, key="clients", verdict_key="judges") as client:
        client.headers["x-api-key"] = "clients"
        row_id = ask(client)
        assert judge(client, row_id).status_code == 403
        assert client.post("/v1/correct", json={"prompt": "A pet.", "draft": "my cat"}).is_success
        client.headers["x-api-key"] = "judges"
        assert judge(client, row_id).status_code == 202
    traffic.close()
    assert [row["id"] for row in logged(log)] == [row_id]
    assert traffic.counts["dropped_client_draft"] == 1


def test_a_verdict_is_redacted_and_one_that_is_withheld_is_not_accepted(config, log):
    def redact(text):
        return None if "private" in text else text.replace("555", "#")

    with gateway(config, traffic=TrafficLog(log, 10**6, redact)) as client:
        row_id = ask(client)
        assert judge(client, row_id, verdict="replace", text="call 555", user="555").is_success
        assert judge(client, row_id, reason="private").status_code == 422
    (kept,) = logged(log / "verdicts")
    assert (kept["text"], kept["user"]) == ("call #", "#")


def test_an_unusable_verdict_is_refused(config, log):
    with gateway(config, traffic=TrafficLog(log, 10**6)) as client:
        for verdict, fault in [
            ({"id": 1}, "has no `verdict`"),
            ({"id": 1, "verdict": ""}, "is empty"),
            ({"id": 1, "verdict": "acept"}, "Did you mean 'accept'"),
            ({"verdict": "accept"}, "needs the `id`"),
            ({"id": 1, "verdict": "replace", "text": " "}, "the right answer"),
            ({"id": 1, "verdict": "accept", "text": 5}, "must be text"),
            ({"id": 1, "verdict": "accept", "user": {"token": "x"}}, "`user` must be text"),
        ]:
            reply = client.post(VERDICTS, json=verdict)
            assert reply.status_code == 422 and fault in reply.json()["error"]["message"]
    assert not list(log.iterdir())


def test_verdicts_past_the_cap_are_refused_and_none_is_deleted(config, log):
    (log / "verdicts").mkdir(parents=True)
    (old := log / "verdicts/verdicts-1.jsonl").write_text("\n" * 10_000)
    with gateway(config, traffic=TrafficLog(log, 10_000)) as client:
        reply = judge(client, ask(client))
    assert reply.status_code == 503 and "--log-size" in reply.text and old.exists()
