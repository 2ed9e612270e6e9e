"""A Prefect server for one command, for whoever has set up none.

Prefect's own temporary server outlives a killed parent. This one ends when its input closes, and
starts from a migrated copy of an empty database, which saves most of the start-up time. It keeps no
history: the ledger does that.

Prefect takes settings from `.env`, `prefect.toml` and `pyproject.toml` in the working folder. Those
describe the user's own Prefect, so the server and our client both start in an empty folder.
"""

import gc
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from importlib.metadata import version
from pathlib import Path

from sc_core.base.errors import SelfcorrectError
from sc_core.base.sockets import listen
from sc_core.base.user_cache import user_cache
from sc_flows.prefect_private import import_engine, server_app, stop_sending_events

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}


@contextmanager
def prefect_api() -> Iterator[None]:
    """Use PREFECT_API_URL, or else a private server. Enter this before importing Prefect."""
    os.environ.update(NO_TELEMETRY)
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")
    if url := os.environ.get("PREFECT_API_URL"):
        _check_reachable(url)
        yield
        return
    home = tempfile.mkdtemp(prefix="selfcorrect-prefect-")
    for name in [name for name in os.environ if name.upper().startswith("PREFECT_")]:
        if name not in NO_TELEMETRY and not name.startswith("PREFECT_LOGGING"):
            del os.environ[name]
    password = f"selfcorrect:{secrets.token_hex(16)}"
    os.environ.update(
        PREFECT_HOME=home,
        PREFECT_API_AUTH_STRING=password,
        PREFECT_SERVER_API_AUTH_STRING=password,
        PREFECT_LOGGING_TO_API_ENABLED="false",
    )
    pipe, log = subprocess.PIPE, tempfile.TemporaryFile("w+")  # noqa: SIM115
    # Not `prefect-VERSION.db`: an earlier release may have saved an empty file under that name.
    template = user_cache().absolute() / f"prefect-{version('prefect')}-migrated.db"
    command = [sys.executable, "-P", __file__, str(template)]
    with (
        log,
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=log, text=True, start_new_session=True
        ) as server,
    ):
        assert server.stdout
        os.environ["PREFECT_API_URL"] = f"http://127.0.0.1:{server.stdout.readline().strip()}/api"
        for name in ("no_proxy", "NO_PROXY"):
            os.environ[name] = ",".join(filter(None, [os.environ.get(name), "127.0.0.1"]))
        # The import reads the settings. It is slow, so it happens while the server starts.
        with chdir(home):
            import_engine()
        if not server.stdout.readline():
            log.seek(0)
            cause = (log.read().strip().splitlines() or ["no message"])[-1]
            raise SelfcorrectError(f"Prefect's server did not start ({cause}). Is the disk full?")
        try:
            yield
        finally:
            stop_sending_events()


def _check_reachable(url: str) -> None:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            raise SelfcorrectError(
                f"No Prefect server answers at PREFECT_API_URL ({url.rpartition('@')[2]}). "
                "Start it with `prefect server start`, or unset the variable."
            )


def _end_with_parent(home: Path) -> None:
    sys.stdin.read()
    os.chdir(home.parent)  # Windows cannot delete a working folder.
    shutil.rmtree(home, ignore_errors=True)
    os._exit(0)


def _serve(template: Path) -> None:
    gc.set_threshold(50_000)  # It starts sooner.
    home = Path(os.environ["PREFECT_HOME"])
    os.chdir(home)
    threading.Thread(target=_end_with_parent, args=[home], daemon=True).start()
    listener = listen()
    print(listener.getsockname()[1], flush=True)
    os.environ.update(PREFECT_UI_ENABLED="false", PREFECT_SERVER_LOGGING_LEVEL="CRITICAL")
    database = home / "prefect.db"
    if template.exists():
        shutil.copyfile(template, database)
        os.environ["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = "false"
    os.environ["PREFECT_SERVER_REGISTER_BLOCKS_ON_START"] = "false"
    # Nobody reads what these record, and they would take a core from the run.
    os.environ.update(
        PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED="false",
        PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_ENABLED="false",
        PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED="false",
    )

    import uvicorn

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            if not template.exists():
                _save_template(database, template)
            print("ready", flush=True)

    Server(uvicorn.Config(server_app(), log_level="critical")).run([listener])


def _save_template(database: Path, template: Path) -> None:
    import sqlite3
    from contextlib import closing, suppress

    with suppress(OSError, sqlite3.Error):  # It only saves time.
        template.parent.mkdir(parents=True, exist_ok=True)
        aside = template.with_suffix(f".{os.getpid()}")
        with closing(sqlite3.connect(database)) as source, closing(sqlite3.connect(aside)) as copy:
            source.backup(copy)
        aside.replace(template)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
