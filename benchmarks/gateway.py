"""What the gateway adds to a request, beside LiteLLM's proxy and no proxy, and its memory.

python benchmarks/gateway.py --litellm ENV/bin/litellm [--minutes 10]

ENV is a virtual environment of its own, with `pip install 'litellm[proxy]'`.

The upstream is a mock that takes --seconds. The gateway runs a user's function on every answer,
and logs it. LiteLLM only forwards, with no database. Both check a key. All share this machine,
so they take turns in short rounds, and whatever else it is doing falls on each alike. The row of no
proxy has the time over the upstream's own, and each other row the time over that row's.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import numpy as np
import psutil
from aiohttp import web

CLIENTS = 64
DRAFT = "The cat sat on the mat, and then it slept. " * 20
#: A streamed answer comes in so many pieces, spread over its second.
PIECES = 10
CHECKS = """import time
def score(prompt, text):
    if prompt == "hang in the checker":
        time.sleep(3600)
    return float("cat" in text)
"""
KEY = f"sk-{secrets.token_hex(32)}"
HEADERS = {"authorization": f"Bearer {KEY}"}
DIRECT, OURS, LITELLM = "no proxy", "selfcorrect", "LiteLLM"


@dataclass(frozen=True)
class Server:
    url: str
    process: psutil.Process

    def cpu_seconds(self) -> float:
        """With that of its children, such as the checker's processes."""
        times = [
            each.cpu_times() for each in (self.process, *self.process.children(recursive=True))
        ]
        return sum(each.user + each.system for each in times)


def run_upstream(listener: socket.socket, seconds: float) -> None:
    envelope = {"id": "x", "created": 1, "model": "m"}

    async def answer(request: web.Request) -> web.StreamResponse:
        body = await request.json()
        asked = body["messages"][0]["content"]
        if body.get("stream"):
            return await stream(request, asked)
        await asyncio.sleep(3600 if asked == "hang upstream" else seconds)
        message = {"role": "assistant", "content": DRAFT + asked}
        choice = {"index": 0, "finish_reason": "stop", "message": message}
        usage = {"prompt_tokens": 9, "completion_tokens": 240, "total_tokens": 249}
        whole = {"object": "chat.completion", "choices": [choice], "usage": usage}
        return web.json_response(envelope | whole)

    async def stream(request: web.Request, asked: str) -> web.StreamResponse:
        began = time.perf_counter()
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        size = len(DRAFT) // PIECES
        for number in range(1, PIECES + 1):
            await asyncio.sleep(began + seconds * number / PIECES - time.perf_counter())
            await response.write(chunk({"content": DRAFT[(number - 1) * size : number * size]}))
        await response.write(chunk({"content": asked}) + chunk({}, "stop") + b"data: [DONE]\n\n")
        return response

    def chunk(delta: dict[str, str], reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        event = envelope | {"object": "chat.completion.chunk", "choices": [choice]}
        return f"data: {json.dumps(event)}\n\n".encode()

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    web.run_app(app, sock=listener, print=None, access_log=None, handler_cancellation=True)


def start_upstream(seconds: float) -> Server:
    listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
    process = multiprocessing.Process(target=run_upstream, args=[listener, seconds], daemon=True)
    process.start()
    return Server(f"http://127.0.0.1:{listener.getsockname()[1]}", psutil.Process(process.pid))


@contextmanager
def our_gateway(upstream: str, folder: Path, log: Path) -> Iterator[Server]:
    (folder / "checks.py").write_text(CHECKS)
    (folder / "settings.toml").write_text(
        '[problem]\nkind = "custom"\nvalue = "checks.py:score"\n'
        f'[generator]\nmodel = "m"\nbase_url = "{upstream}/v1"\n'
    )
    command = [sys.executable, "-m", "selfcorrect", "serve", "settings.toml", "--port", "0"]
    command += ["--log", str(log), "--drain", "1"]
    environment = os.environ | {"SELFCORRECT_API_KEY": KEY}
    with psutil.Popen(
        command, stderr=subprocess.PIPE, text=True, cwd=folder, env=environment
    ) as process:
        try:
            url = next(line for line in process.stderr if "Serving on" in line).split()[-1]
            yield Server(url, process)
        finally:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
            print(process.stderr.read(), end="", file=sys.stderr)


@contextmanager
def litellm_proxy(program: Path, upstream: str, folder: Path) -> Iterator[Server]:
    target = {"model": "openai/m", "api_base": f"{upstream}/v1", "api_key": "none"}
    config = {"model_list": [{"model_name": "m", "litellm_params": target}]}
    (folder / "litellm.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "--config", "litellm.yaml", "--host", "127.0.0.1", "--port", str(port)]
    # As its own guide to production advises, and with nothing fetched or reported.
    quiet = {"LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"}
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        [*command, "--telemetry", "False"],
        cwd=folder,
        env=os.environ | quiet | offline | {"LITELLM_MASTER_KEY": KEY},
        stdout=subprocess.DEVNULL,
    ) as process:
        try:
            while not _answers(f"{url}/health/liveliness"):
                if process.poll() is not None:
                    sys.exit("LiteLLM's proxy did not start.")
                time.sleep(1)
            yield Server(url, psutil.Process(process.pid))
        finally:
            process.terminate()


def _answers(url: str) -> bool:
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False


async def ask(
    session: aiohttp.ClientSession, url: str, streamed: bool = False, prompt: str = ""
) -> float:
    """Milliseconds until the answer's end, or NaN for one that is not the checked draft."""
    began = time.perf_counter()
    prompt = prompt or f"Request {time.perf_counter_ns()}"
    body = {"model": "m", "messages": [{"role": "user", "content": prompt}], "stream": streamed}
    async with session.post(f"{url}/v1/chat/completions", json=body) as reply:
        is_right = prompt in await reply.text() and reply.ok
        # A stream's headers may go out before its outcome is known.
        is_right &= streamed or reply.headers.get("x-selfcorrect-outcome", "passed") == "passed"
    return 1000 * (time.perf_counter() - began) if is_right else np.nan


async def one_round(
    session: aiohttp.ClientSession, url: str, requests: int, seconds: float, streamed: bool = False
) -> list[float]:
    """The clients start within `seconds`, and each asks again as soon as it has its answer."""

    async def client(number: int) -> list[float]:
        await asyncio.sleep(seconds * number / CLIENTS)
        return [await ask(session, url, streamed) for _ in range(requests)]

    return [each for times in await asyncio.gather(*map(client, range(CLIENTS))) for each in times]


def show(name: str, times: list[float], baseline: list[float], **more: object) -> None:
    added = np.nanpercentile(times, [50, 99]) - np.nanpercentile(baseline, [50, 99])
    counts = {"requests": len(times), "failed": int(np.isnan(times).sum())}
    figures = {"added_p50_ms": round(added[0], 1), "added_p99_ms": round(added[1], 1)}
    load = {"load_average": round(os.getloadavg()[0], 1)}
    print(f"{name}: {json.dumps(counts | figures | more | load)}", flush=True)


async def compare(
    session: aiohttp.ClientSession,
    servers: dict[str, Server],
    streamed: bool,
    options: argparse.Namespace,
) -> list[float]:
    """Returns the times with no proxy."""
    times: dict[str, list[float]] = {name: [] for name in servers}
    for server in servers.values():
        await one_round(session, server.url, 1, options.seconds, streamed)  # To warm up.
    cpu = dict.fromkeys(servers, 0.0)
    for _ in range(options.rounds):
        for name, server in servers.items():
            before = server.cpu_seconds()
            times[name] += await one_round(
                session, server.url, options.requests, options.seconds, streamed
            )
            cpu[name] += server.cpu_seconds() - before
    kind = "streamed" if streamed else "whole"
    for name in servers:
        baseline = [1000 * options.seconds] if name == DIRECT else times[DIRECT]
        cpu_ms = round(1000 * cpu[name] / len(times[name]), 1)
        show(f"{kind}, {name}", times[name], baseline, cpu_ms_a_request=cpu_ms)
    return times[DIRECT]


async def sustained(
    session: aiohttp.ClientSession, url: str, rate: int, seconds: int, server: psutil.Process
) -> tuple[list[float], list[str]]:
    """Requests arrive on time whether or not earlier ones are answered. Every other is streamed."""
    began, times, memory = time.perf_counter(), [], []

    async def one(number: int) -> None:
        times.append(await ask(session, url, streamed=number % 2 == 0))

    async with asyncio.TaskGroup() as group:
        for number in range(1, rate * seconds + 1):
            await asyncio.sleep(began + number / rate - time.perf_counter())
            group.create_task(one(number))
            if number % (rate * seconds // 10) == 0:
                checkers = sum(each.memory_info().rss for each in server.children(recursive=True))
                memory.append(f"{server.memory_info().rss / 1e6:.0f}+{checkers / 1e6:.0f}")
    return times, memory


async def measure(servers: dict[str, Server], options: argparse.Namespace) -> None:
    ours = servers[OURS]
    # Under the time after which a proxy may close an idle connection.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=4)
    async with aiohttp.ClientSession(connector=connector, headers=HEADERS) as session:
        baseline = await compare(session, servers, False, options)
        await compare(session, servers, True, options)
        if seconds := round(60 * options.minutes):
            times, memory = await sustained(session, ours.url, options.rate, seconds, ours.process)
            name = f"{options.rate} a second for {seconds} s, {OURS}"
            show(name, times, baseline, megabytes_own_and_checkers=memory)
        for prompt in ("hang upstream", "hang in the checker"):
            hanging = asyncio.create_task(ask(session, ours.url, prompt=prompt))
            times = await one_round(session, ours.url, 2 * options.requests, options.seconds)
            show(f"whole, {OURS}, while one request has a {prompt}", times, baseline)
            hanging.cancel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--litellm", type=Path, help="its program. Without it, it is left out")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--requests", type=int, default=6, help="for each client, in a round")
    parser.add_argument("--seconds", type=float, default=1, help="that the upstream takes")
    parser.add_argument("--minutes", type=float, default=10, help="of steady load")
    parser.add_argument("--rate", type=int, default=64, help="requests a second, in those")
    options = parser.parse_args()
    upstream = start_upstream(options.seconds)
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, servers = Path(name), {DIRECT: upstream}
        servers[OURS] = stack.enter_context(our_gateway(upstream.url, folder, folder / "log"))
        if options.litellm:
            proxy = litellm_proxy(options.litellm.absolute(), upstream.url, folder)
            servers[LITELLM] = stack.enter_context(proxy)
        asyncio.run(measure(servers, options))


if __name__ == "__main__":
    main()
