"""The private Prefect server, in a folder that describes the user's own Prefect."""

import os
import socket
import sqlite3
from contextlib import closing
from importlib.metadata import version
from importlib.util import find_spec
from inspect import signature

from support.project import Project, spawn

from sc_core.base.sockets import listen


def test_what_prefect_private_calls_is_as_it_was(prefect):
    """If a release of Prefect changes one of these, mend `prefect_private.py`."""
    from prefect.events.worker import EventsWorker
    from prefect.server.api.server import create_app

    assert find_spec("prefect.flow_engine") and find_spec("prefect._internal")
    assert "ephemeral" in signature(create_app).parameters
    assert "timeout" in signature(EventsWorker.drain_all).parameters


def test_a_reply_is_not_held_back_for_an_acknowledgement():
    with listen() as listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        with accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_it_leaves_the_users_own_prefect_alone(tmp_path, server):
    project = Project(tmp_path / "project", {"loop.iterations": 1}, rows=10)
    (theirs := tmp_path / "theirs").mkdir()
    files = {
        ".env": f"PREFECT_SERVER_DATABASE_CONNECTION_URL=sqlite+aiosqlite:///{theirs}/env.db\n"
        f"PREFECT_API_URL={server.url}\nPREFECT_API_KEY=theirs\n"
        f"PREFECT_LOGGING_CONFIG_PATH={theirs}/logging.yml\n",
        "prefect.toml": f'[server]\nmemo_store_path = "{theirs}/memo.toml"\n'
        f'[results]\nlocal_storage_path = "{theirs}/results"\n',
        # Prefect refuses to start on this one, so it shows any reading at all.
        "pyproject.toml": '[tool.prefect.client]\nmax_retries = "many"\n',
    }
    for name, text in files.items():
        (project.folder / name).write_text(text)
    # What release 243ccf7 left behind in such a folder.
    (cache := project.folder / "cache").mkdir()
    (empty := cache / f"prefect-{version('prefect')}.db").touch()
    alone = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    alone |= {
        "SELFCORRECT_CACHE": "cache",
        "prefect_server_database_connection_url": f"sqlite+aiosqlite:///{theirs}/shell.db",
    }

    done = spawn("train", "settings.toml", "--run", "run", cwd=project.folder, env=alone)

    assert done.code == 0, done.err
    assert not list(theirs.iterdir()) and not server.requests
    (template,) = set(cache.iterdir()) - {empty}
    with closing(sqlite3.connect(template)) as database:
        assert database.execute("SELECT count(*) FROM flow_run").fetchall() == [(0,)]
