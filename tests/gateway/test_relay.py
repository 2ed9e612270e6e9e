"""What is not repaired passes as it came, and a zipped body is read."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.gateway import ASK, CHAT, completion, configure, gateway, metric
from support.mock_server import in_turn


class Recording(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        self.server.seen.append((self.command, self.path, body))
        self.server.headers = self.headers
        status, content, headers = self.server.reply
        self.send_response(status)
        for name, cell in ({"content-length": len(content)} | headers).items():
            self.send_header(name, str(cell))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def upstream():
    with ThreadingHTTPServer(("127.0.0.1", 0), Recording) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.seen, server.reply = [], (200, b"\x00\xff", {"x-request-id": "7"})
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def relaying(tmp_path, upstream):
    with gateway(configure(tmp_path, upstream)) as client:
        yield client


def test_every_route_and_method_goes_on_as_it_came(relaying, upstream):
    requests = [
        ("POST", "/v1/embeddings", b'{"input":  "a dog", "id": 1}'),
        ("GET", "/v1/responses/resp_1?include%5B%5D=a+b&x=%2F", b""),
        ("POST", "/v1/responses/resp_1/cancel", b""),
        ("DELETE", "/v1/files/a%2Fb", b""),
        ("GET", "/v1/chat/completions?limit=2", b""),
        ("PUT", "/v1/uploads/1", bytes(range(256)) * 140_000),
        ("POST", "/tokenize", b"{"),
    ]
    for method, path, body in requests:
        reply = relaying.request(method, path, content=body, headers={"x-api-key": "theirs"})
        assert (reply.status_code, reply.content) == (200, b"\x00\xff")
        assert reply.headers["x-request-id"] == "7" and upstream.headers["x-api-key"] == "theirs"
        assert reply.headers["x-selfcorrect-outcome"] == "unchecked"
    assert upstream.seen == requests
    assert relaying.head("/v1/files/1").headers["content-length"] == "2"
    assert metric(relaying, "unchecked_total", reason="other_route") == len(requests) + 1
    assert metric(relaying, "requests_total", route="other", task="default") == len(requests)


def test_a_bodys_type_and_encoding_stay(relaying, upstream):
    headers = {"content-type": "multipart/form-data; boundary=x", "content-encoding": "br"}
    relaying.post("/v1/audio/transcriptions", content=b"--x", headers=headers)
    assert {name: upstream.headers[name] for name in headers} == headers
    relaying.post("/v1/files", content=b"x")
    assert upstream.headers["content-type"] is None


def test_a_request_can_opt_out(relaying, upstream):
    upstream.reply = 200, json.dumps(completion("a dog")[1]).encode(), {}
    reply = relaying.post(CHAT, json=ASK, headers={"x-selfcorrect": "off"})
    assert reply.content == upstream.reply[1] and len(upstream.seen) == 1
    assert reply.headers["x-selfcorrect-reason"] == "opted_out"
    assert relaying.post(CHAT, json=ASK, headers={"x-selfcorrect": "of"}).status_code == 400


def test_another_spelling_of_a_checked_route_is_checked(client, server):
    server.script = in_turn(completion("a cat"))
    for path in ("/chat/completions", f"{CHAT}/"):
        assert client.post(path, json=ASK).headers["x-selfcorrect-outcome"] == "passed"


def test_the_gateways_key_goes_on_and_no_error_shows_it(tmp_path, upstream, monkeypatch):
    monkeypatch.setenv("UPSTREAM_KEY", "sk-hunter2")
    upstream.reply = 429, b'{"error": "sk-hunter2 is busy"}', {"retry-after": 3}
    with gateway(configure(tmp_path, upstream), "generator.api_key_env=UPSTREAM_KEY") as client:
        reply = client.post("/v1/embeddings", json={}, headers={"x-api-key": "theirs"})
        upstream.reply = 200, upstream.reply[1], {"content-type": "application/json"}
        under_200 = client.post("/v1/embeddings", json={})
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "3")
    assert reply.json() == under_200.json() == {"error": "*** is busy"}
    assert upstream.headers["authorization"] == "Bearer sk-hunter2"
    assert upstream.headers["x-api-key"] is None


def test_our_own_routes_and_paths_that_climb_do_not_go_on(relaying, upstream):
    paths = [
        "/v1/correct",
        "/v1/verdicts",
        "/v1/%2e%2e/admin",
        "/v1/a%5C..%5Cb",
        "/tasks/none/v1/x",
    ]
    assert [relaying.get(path).status_code for path in paths] == [405, 405, 400, 400, 404]
    assert not upstream.seen


def test_the_models_are_the_upstreams_and_ours(relaying, upstream):
    upstream.reply = 200, b'{"object": "list", "data": [{"id": "m"}]}', {}
    assert [each["id"] for each in relaying.get("/v1/models").json()["data"]] == [
        "m",
        "selfcorrect",
    ]
    upstream.reply = 404, b"", {}
    assert [each["id"] for each in relaying.get("/v1/models").json()["data"]] == ["selfcorrect"]
    upstream.reply = 401, b"{}", {}
    assert relaying.get("/v1/models").status_code == 401


def test_a_gzip_body_is_read_within_the_limit_and_another_encoding_is_named(client, server):
    def post(path, content, encoding="gzip"):
        return client.post(path, content=content, headers={"content-encoding": encoding})

    server.script = in_turn(completion("a cat"))
    zipped = gzip.compress(json.dumps(ASK).encode())
    assert post(CHAT, zipped).headers["x-selfcorrect-outcome"] == "passed"
    assert server.requests == [ASK] and server.headers[0]["content-encoding"] is None
    assert post(CHAT, gzip.compress(b" " * 2**20) * 33).status_code == 413
    assert post("/v1/correct", gzip.compress(b" " * 2**21)).status_code == 413
    assert post(CHAT, zipped[:-12]).status_code == 400
    refused = post(CHAT, zipped, "br")
    assert refused.status_code == 415 and "'br'" in refused.text
