"""A gateway in this process, on a real port, for clients that need one."""

import contextlib
import json
import socket

import uvicorn

from support.gateway import gateway
from support.processes import wait_for


@contextlib.contextmanager
def listening(config, *overrides, **options):
    """Gives what `gateway` does, with the address as `url`. With no config, it has no checker."""
    with gateway(config, *overrides, **options) as client:
        server = uvicorn.Server(uvicorn.Config(client.app, lifespan="off", log_config=None))
        server.force_exit = True
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            serving = client.portal.start_task_soon(server.serve, [listener])
            wait_for(lambda: server.started)
            client.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            try:
                yield client
            finally:
                server.should_exit = True
                serving.result(10)


def no_checker(upstream_url):
    """The overrides of `selfcorrect serve --upstream URL`."""
    return "generator.model=selfcorrect", f"generator.base_url={upstream_url}"


def log_lines(client, headers):
    """What the log has of the answer with these headers."""
    client.service.traffic.catch_up(10)
    texts = (
        line for file in client.log.rglob("*.jsonl") for line in file.read_bytes().splitlines()
    )
    lines = map(json.loads, texts)
    return [line for line in lines if line["id"].startswith(headers["x-selfcorrect-id"])]
