"""Who may use the gateway: keys, hosts and web pages."""

import pytest
from support.gateway import ASK, CHAT, completion, gateway, logged, metric
from support.mock_server import in_turn
from support.project import cli

from selfcorrect.gateway.traffic import TrafficLog

PAGE = "https://app.example"
PREFLIGHT = {"access-control-request-method": "POST", "access-control-request-headers": "x-api-key"}


@pytest.fixture(autouse=True)
def _passing(server):
    status, body, _ = completion("a cat")
    server.script = in_turn((status, body, {"access-control-allow-origin": "*"}))


def test_with_no_key_a_foreign_page_or_host_spends_nothing_and_stores_nothing(config, server):
    foreign = [
        {"origin": PAGE},
        {"origin": "null"},
        {"origin": "http://localhost:3000"},
        {"sec-fetch-site": "cross-site"},
        {"host": "app.example:8000"},
        {"host": "app.example", "origin": "http://app.example"},
        {"host": "localhost.app.example"},
        {"host": "192.0.2.7"},
        {"host": "["},
    ]
    traffic = TrafficLog(log := config.with_name("log"), 10**6)
    with gateway(config, traffic=traffic) as client:
        verdict = {"id": client.post(CHAT, json=ASK).json()["id"], "verdict": "accept"}
        for headers in foreign:
            replies = [
                client.post(CHAT, json=ASK, headers=headers),
                client.post("/v1/embeddings", json={}, headers=headers),
                client.post("/v1/verdicts", json=verdict, headers=headers),
                client.get("/v1/models", headers=headers),
            ]
            assert {reply.status_code for reply in replies} == {403}, headers
        assert metric(client, "requests_total", status="403") == 4 * len(foreign)
        for host in ("localhost:8000", "127.0.0.1", "[::1]:8000", "LOCALHOST"):
            assert client.get("/v1/counts", headers={"host": host}).is_success
    assert len(server.requests) == 1 and not logged(log / "verdicts")


def test_an_open_port_takes_addresses_and_allowed_names_but_no_verdicts(config):
    traffic = TrafficLog(config.with_name("log"), 10**6)
    with gateway(config, traffic=traffic, is_open=True, hosts=("gateway",)) as client:
        statuses = [
            client.post(CHAT, json=ASK, headers={"host": host}).status_code
            for host in ("192.0.2.7:8000", "gateway:8000", "app.example")
        ]
        refused = client.post("/v1/verdicts", json={"id": "theirs", "verdict": "accept"})
    assert statuses == [200, 200, 403]
    assert refused.status_code == 403 and "SELFCORRECT_VERDICT_KEY" in refused.text


def test_the_key_may_come_as_any_client_sends_it_and_never_goes_on(config, server):
    with gateway(config, key="ours") as client:
        for headers in (
            {"authorization": "bearer ours"},
            {"x-api-key": "ours"},
            {"api-key": "ours"},
        ):
            for path in (CHAT, "/v1/embeddings"):
                assert client.post(path, json=ASK, headers=headers | {"host": "any"}).is_success
        for headers in (
            {},
            {"authorization": "ours"},
            {"x-api-key": "our"},
            {"x-api-key": b"\xe9"},
        ):
            for path in (CHAT, "/v1/embeddings", "/v1/verdicts", "/tasks/none/v1/correct"):
                assert client.post(path, json=ASK, headers=headers).status_code == 401
        assert [client.get(path).status_code for path in ("/health", "/metrics")] == [200, 401]
        refusal = client.post("/v1/messages", headers={"anthropic-version": "2023-06-01"}).json()
    assert (refusal["type"], refusal["error"]["type"]) == ("error", "authentication_error")
    assert len(server.requests) == 6 and not any("ours" in str(each) for each in server.headers)


@pytest.mark.parametrize("key", [None, "ours"])
def test_only_an_allowed_page_gets_a_preflight_and_may_read_answers(config, server, key):
    with gateway(config, key=key, origins=(PAGE,)) as client:
        allowed = client.options(CHAT, headers=PREFLIGHT | {"origin": PAGE})
        foreign = client.options(CHAT, headers=PREFLIGHT | {"origin": "https://other.example"})
        assert not server.requests
        client.headers["x-api-key"] = "ours"
        answer = client.post(CHAT, json=ASK, headers={"origin": PAGE})
        other = client.post(CHAT, json=ASK, headers={"origin": "https://other.example"})
    assert (allowed.status_code, foreign.status_code) == (200, 403)
    assert allowed.headers["access-control-allow-headers"] == "x-api-key"
    shown = [
        r.headers.get("access-control-allow-origin") for r in (allowed, answer, foreign, other)
    ]
    assert shown == [PAGE, PAGE, None, None]


def test_with_no_allowed_origin_every_preflight_is_refused(config, server):
    with gateway(config, key="ours") as client:
        assert client.options(CHAT, headers=PREFLIGHT | {"origin": PAGE}).status_code == 403


@pytest.mark.parametrize("key", [None, "", " \n"])
@pytest.mark.parametrize("flags", [["--host", "0.0.0.0"], ["--host", ""], ["--allow-origin", "*"]])
def test_with_no_key_it_does_not_start_for_everyone(config, monkeypatch, key, flags):
    monkeypatch.delenv("SELFCORRECT_API_KEY", raising=False)
    if key is not None:
        monkeypatch.setenv("SELFCORRECT_API_KEY", key)
    # No socket can have this port, so nothing listens even if the refusal is missing.
    said = cli("serve", config, *flags, "--port", 70000, fails=True).err
    assert "Set SELFCORRECT_API_KEY" in said
