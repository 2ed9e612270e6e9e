"""Shadow mode, the log, probes and draining."""

import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import pytest
from support.gateway import ASK, CHAT, chunks, completion, gateway, logged, metric, serving
from support.mock_server import asked, in_turn
from support.processes import wait_for
from support.project import cli

from selfcorrect.gateway.traffic import TrafficLog


@pytest.mark.parametrize("streamed", [False, True])
def test_shadow_mode_returns_the_draft_and_logs_the_correction(config, server, tmp_path, streamed):
    draft = chunks({"content": "a dog"}) if streamed else completion("a dog")
    server.script = in_turn(draft, completion("a cat"))
    traffic = TrafficLog(tmp_path / "log", 10**6)
    with gateway(config, traffic=traffic, shadow=True) as client:
        reply = client.post(CHAT, json=ASK | {"stream": streamed})
    traffic.close()
    assert reply.text == (draft[1] if streamed else json.dumps(draft[1]))
    (row,) = logged(tmp_path / "log")
    assert (row["id"], row["draft"]) == (reply.headers["x-selfcorrect-id"], "a dog")
    assert row["selfcorrect"].items() >= {"text": "a cat", "shadow": True}.items()


def test_the_log_is_redacted_survives_a_kill_and_is_read_by_training(config, server, tmp_path):
    server.script = in_turn(completion("Ada's dog"), completion("Ada's cat"))
    log = tmp_path / "log"
    flags = ["--log", log, "--redact", "checks.py:redact", "--log-field", "team"]
    with serving(config, *flags) as process:
        reply = httpx.post(process.url + CHAT, json=ASK | {"team": "red", "api_key": "hunter2"})
        verdict = {"id": reply.headers["x-selfcorrect-id"], "verdict": "accept"}
        assert httpx.post(f"{process.url}/v1/verdicts", json=verdict).status_code == 202
        assert httpx.post(f"{process.url}/v1/verdicts", json={"id": 1}).status_code == 422
    (row,) = logged(log)
    assert len(logged(log / "verdicts")) == 1
    assert reply.json()["choices"][0]["message"]["content"] == "Ada's cat"
    assert row.pop("selfcorrect")["text"] == "NAME's cat"
    assert row == {"id": verdict["id"], "prompt": "Name a pet.", "team": "red"} | {
        "draft": "NAME's dog",
        "retries": ["NAME's cat"],
    }
    assert cli("score", config, log).lines() == [
        {"id": row["id"], "value": 0, "feedback": "say cat"}
    ]


def test_with_redaction_no_warning_quotes_a_prompt(config, server, tmp_path):
    server.script = in_turn(completion(None, refusal="No."))
    with serving(config, "--log", tmp_path / "log", "--redact", "checks.py:redact") as process:
        httpx.post(f"{process.url}/v1/correct", json={"prompt": "Ada's pet."}, timeout=60)
        warning = process.stderr.readline()
    assert "--redact hides" in warning and "Ada" not in warning


def test_metrics_and_readiness(client, server):
    server.script = in_turn(completion("a dog"), completion("a cat"))
    for _ in range(2):
        client.post(CHAT, json=ASK)
    assert metric(client, "requests_total", route=CHAT, status="200") == 2
    assert metric(client, "texts_total", outcome="corrected") == 1
    assert metric(client, "upstream_requests_total", purpose="retry") == 1
    assert metric(client, "retry_tokens_total") == 10
    assert client.get("/ready").json() == {"status": "ready", "iteration": None, "shadow": False}
    client.portal.call(client.service.gateway.drain, 10)
    assert (client.get("/ready").status_code, client.get("/health").status_code) == (503, 200)


def test_sigterm_finishes_open_requests_and_no_stalled_client_blocks_it(config, server, tmp_path):
    release, never = threading.Event(), threading.Event()
    server.script = lambda body: (
        (never if asked(body) == "never" else release).wait(60) and completion("a cat")
    )
    stuck = {"model": "m", "messages": [{"role": "user", "content": "never"}]}
    with (
        serving(config, "--drain", 6, "--log", tmp_path / "log") as process,
        socket.create_connection(("127.0.0.1", urlsplit(process.url).port)) as stalled,
        ThreadPoolExecutor() as pool,
    ):
        stalled.sendall(
            b"POST /v1/correct HTTP/1.1\r\nhost: localhost\r\ncontent-length: 99\r\n\r\n{"
        )
        sent = [
            pool.submit(httpx.post, process.url + CHAT, json=b, timeout=60) for b in (ASK, stuck)
        ]
        wait_for(lambda: len(server.requests) == 2)
        process.send_signal(signal.SIGTERM)
        wait_for(lambda: httpx.get(f"{process.url}/ready").status_code == 503)
        release.set()
        assert [each.result().status_code for each in sent] == [200, 503]
        assert process.wait(30) == 0
    never.set()
    assert len(logged(tmp_path / "log")) == 1


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--redact", "checks.py:redact"], "Add --log DIR"),
        (["--log", "log", "--redact", "checks.py:none"], "--redact"),
        (["--set", "inference.use_value=false"], "a repair needs the checker"),
        (["--max-values", "0"], "at least 1"),
        (["--log", "log", "--log-field", "references"], "no client may fill it"),
    ],
)
def test_bad_flags_are_refused(config, monkeypatch, flags, said):
    monkeypatch.chdir(config.parent)
    assert said in cli("serve", config, *flags, fails=True).err
