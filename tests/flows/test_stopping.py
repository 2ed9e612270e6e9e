"""Work that ends early must say so, and never pass for success."""

import asyncio
import os
import signal
import stat
import threading

import pytest
from support.project import cli, write_rows

from sc_core.base.errors import SelfcorrectError
from sc_storage.pool.database import connect
from sc_storage.run.cache import Cache
from selfcorrect.gateway.batcher import Batcher

QUITTER = """import sys, selfcorrect
class Quitter(selfcorrect.Problem):
    def score(self, rows, texts):
        sys.exit(0)
"""


def test_an_exit_in_a_users_class_is_a_failure_that_names_its_line(project):
    (project.folder / "quit.py").write_text(QUITTER)
    project.configure({"problem.kind": "quit.py:Quitter"})
    rows = write_rows(project.folder / "rows.jsonl", [{"concepts": ["cat"], "draft": "cat"}])
    for result in (
        cli("score", project.config, rows, fails=True),
        cli("check", project.config, fails=True),
        project.train(fails=True),
    ):
        assert "quit.py, line 4, called exit(0)" in result.err
    status = cli("status", project.run, "--json").json()
    assert status["state"] == "failed" and "quit.py" in status["failures"][0]["error"]


def test_an_exit_fails_one_request_and_the_server_goes_on():
    def correct(rows, _):
        if rows == ["bad"]:
            raise SystemExit(0)
        return rows

    batcher = Batcher(correct, 1, 4)
    with pytest.raises(SelfcorrectError, match=r"called exit\(0\)"):
        asyncio.run(asyncio.wait_for(batcher.submit("bad"), 30))
    assert asyncio.run(asyncio.wait_for(batcher.submit("good"), 30)) == "good"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_while_pairing_is_a_stop_and_the_run_resumes(project, monkeypatch, stop):
    def interrupted(worse, better):
        signal.raise_signal(stop)

    with monkeypatch.context() as patch:
        patch.setattr("sc_storage.pool.sampling.similarities", interrupted)
        # With one thread, DuckDB calls the function where Python handles signals.
        stopped = project.train("compute.threads=1", fails=True)
    assert stopped.code == 130 and "Stopped. Finished work is kept" in stopped.err
    assert cli("status", project.run, "--json").json()["state"] == "interrupted"
    assert "reused from cache" in project.train("loop.iterations=1").err


def test_ctrl_c_ends_a_long_query():
    given_up = threading.Event()
    with pytest.raises(KeyboardInterrupt), connect("200MB") as database:
        database.execute("SELECT 1").fetchall()  # Its imports are done before the signal comes.
        rescue = threading.Timer(30, lambda: (given_up.set(), database.interrupt()))
        rescue.start()
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        database.execute("SELECT sum(hash(range)) FROM range(1000000000000)").fetchall()
    rescue.cancel()
    assert not given_up.is_set()


def test_files_are_synced_as_windows_requires(tmp_path, monkeypatch):
    import fcntl

    synced = []

    def fsync(descriptor):
        assert fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        synced.append(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", fsync)
    (out := tmp_path / "out").mkdir()
    for name in ("weights", "copied"):
        (out / name).write_text(name)
    (out / "copied").chmod(stat.S_IREAD)
    cache = Cache(tmp_path / "cache")
    product = cache.put(out, {})
    assert (out / "weights").stat().st_ino in synced and not cache.damage(product)
