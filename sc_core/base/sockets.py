"""The listening socket that our servers hand to uvicorn."""

import socket

from sc_core.base.errors import SelfcorrectError


def listen(host: str = "127.0.0.1", port: int = 0) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=2048)
    # asyncio sets this only on sockets of its own. Without it each reply's body waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def listen_or_explain(host: str, port: int) -> socket.socket:
    """For a command with a `--port`."""
    try:
        return listen(host, port)
    except (OSError, OverflowError) as error:
        raise SelfcorrectError(
            f"Cannot listen on {host}:{port} ({error}). Choose another --port."
        ) from error
