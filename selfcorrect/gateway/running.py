"""The gateway's process: watching its runs while it serves, and draining when it stops."""

import asyncio
import logging
import os
import signal
import socket
import threading
from collections.abc import Mapping
from concurrent.futures import wait
from contextlib import suppress
from pathlib import Path
from types import FrameType

import uvicorn

import sc_core
from selfcorrect.gateway.app import app_for
from selfcorrect.gateway.gateway import Gateway
from selfcorrect.gateway.reloading import Source
from selfcorrect.gateway.upstream import UpstreamError

#: Longer than clients and load balancers keep an idle connection, so that we never close one
#: on which a request has just been sent.
KEEP_ALIVE_SECONDS = 75
#: For this share of the drain, new requests are still served while `/ready` says 503, so that a
#: load balancer can learn of the stop before connections are refused.
UNREADY_SHARE = 0.1


class _Server(uvicorn.Server):
    def __init__(self, gateway: Gateway, drain_seconds: float) -> None:
        self.gateway, self.drain_seconds = gateway, drain_seconds
        self.unready_seconds = 0.0
        config = uvicorn.Config(
            app_for(gateway),
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            ws="none",
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )
        super().__init__(config)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if sig == signal.SIGTERM:  # Ctrl-C comes from a person, who need not wait.
            self.unready_seconds = UNREADY_SHARE * self.drain_seconds
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.gateway.drain(self.drain_seconds)
        await asyncio.sleep(self.unready_seconds)
        left = self.drain_seconds - self.unready_seconds
        self.config.timeout_graceful_shutdown = left  # type: ignore[assignment]
        await super().shutdown(sockets)


def serve(
    gateway: Gateway, sources: Mapping[str, Source], listener: socket.socket, drain_seconds: float
) -> None:
    """`sources` has each task's, by its name."""
    server, stop = _Server(gateway, drain_seconds), threading.Event()
    logging.getLogger("uvicorn.error").addFilter(_is_news)
    if any(task.traffic and task.traffic.redact for task in gateway.tasks.values()):
        logging.getLogger("selfcorrect").addFilter(_without_quotations)
    for name, source in sources.items():
        threading.Thread(target=source.watch, args=(gateway.tasks[name], stop), daemon=True).start()
    try:
        with suppress(KeyboardInterrupt):
            server.run([listener])
    finally:
        stop.set()
        gateway.close()
    if wait(list(gateway.running), timeout=0.2).not_done:
        os._exit(0)  # Python would wait for the thread of a call that hangs.


def _without_quotations(record: logging.LogRecord) -> bool:
    """The core knows nothing of --redact, and its warnings quote the prompt that they are about."""
    if (file := Path(record.pathname)).is_relative_to(Path(sc_core.__file__).parent):
        record.msg = "%s/%s, line %d [--redact hides the message]"
        record.args = (file.parent.name, file.name, record.lineno)
    return True


def _is_news(record: logging.LogRecord) -> bool:
    """The drain and an upstream that breaks off end a request on purpose, by an exception."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, asyncio.CancelledError | UpstreamError)
