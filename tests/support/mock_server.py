"""A scripted OpenAI-compatible server on loopback."""

import contextlib
import json
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def choice(text, reason="stop", **message):
    return {
        "index": 0,
        "finish_reason": reason,
        "text": text,
        "message": {"role": "assistant", "content": text, **message},
    }


def answer(*choices):
    return (
        200,
        {"choices": list(choices), "usage": {"prompt_tokens": 7, "completion_tokens": 3}},
        {},
    )


def refusal(status, message="no", **headers):
    return (
        status,
        {"error": {"message": message}},
        {k.replace("_", "-"): v for k, v in headers.items()},
    )


def asked(body):
    return body["messages"][-1]["content"] if "messages" in body else body["prompt"]


def in_turn(*replies):
    """A script that gives these replies, and then the last for ever."""
    waiting = list(replies)
    return lambda body: waiting.pop(0) if len(waiting) > 1 else waiting[0]


def remote_generator(server, make_settings, **changes):
    from sc_core.generators import build_generator

    own = {"model": "m", "base_url": server.url, **changes}
    return build_generator(make_settings({f"generator.{key}": value for key, value in own.items()}))


class MockServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1"
        self.script = lambda body: answer(choice(f"{asked(body)} {body.get('seed')}"))
        self.requests, self.times, self.keys, self.headers = [], [], [], []
        self.paths = []
        self.busy = self.busiest = 0
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        with server.lock:
            server.requests.append(body)
            server.times.append(time.monotonic())
            server.keys.append(self.headers["authorization"])
            server.headers.append(self.headers)
            server.paths.append(self.path)
            server.busy += 1
            server.busiest = max(server.busiest, server.busy)
        status, reply, headers = server.script(body)
        with server.lock:
            server.busy -= 1
        if isinstance(reply, Iterator):
            return self.trickle(status, reply, headers)
        content = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        for name, value in {
            "content-type": "application/json",
            "content-length": len(content),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        with contextlib.suppress(ConnectionError):  # The client may have given up.
            self.wfile.write(content)

    def trickle(self, status, pieces, headers):
        """Each piece of bytes goes out as the script yields it."""
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            for piece in pieces:
                self.wfile.write(piece)

    def log_message(self, *_):
        pass
