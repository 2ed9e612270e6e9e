"""What is missing from an installation gets one line, and what is cached needs no network."""

import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.project import ROOT, Project, spawn

from sc_core.base.errors import SelfcorrectError


@pytest.fixture
def hub(tmp_path):
    """A model hub that refuses everything, and an environment that points to it."""

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_error(server.status)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        server.asked, server.status = [], 404
        server.env = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_address[1]}",
            "HF_HOME": str(tmp_path / "hub"),
            "NO_PROXY": "127.0.0.1",
        }
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("status", "says"), [(404, "Check the name"), (400, "Check the network")])
def test_a_model_that_cannot_be_downloaded_is_one_line(hub, tmp_path, status, says):
    project = Project(tmp_path / "own", {"generator.kind": None, "generator.model": "some/model"})
    hub.status = status
    done = spawn("train", project.config, "--run", project.run, env=hub.env)
    (line,) = done.err.splitlines()
    assert done.code == 1 and hub.asked and "generator.model" in line and says in line


def test_cached_models_are_used_without_asking_the_hub(hub, tmp_path, tiny):
    commit, home = "0" * 40, tmp_path / "hub/hub/models--some--model"
    shutil.copytree(tiny("gated"), home / "snapshots" / commit)
    (home / "refs").mkdir()
    (home / "refs/main").write_text(commit)
    changes = {"loop.iterations": 1, "corrector.kind": "seq2seq", "corrector.model": "some/model"}
    changes |= {"generator.kind": "plugins.py:Forgetful", "corrector.max_new_tokens": 12}
    project = Project(tmp_path / "own", changes)
    done = spawn("train", project.config, "--run", project.run, env=hub.env)
    assert (done.code, hub.asked) == (0, []), done.err


def test_serving_without_its_extra_is_one_line(finished):
    code = "import sys; sys.modules['fastapi'] = None; from selfcorrect.cli import main; "
    command = [sys.executable, "-c", code + "sys.exit(main())", "serve", finished.run]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "pip install '.[serve]'" in line


def test_ray_without_its_extra_names_it(prefect, make_settings, monkeypatch):
    from sc_tasks.runtime.on_ray import RayRunner

    monkeypatch.setitem(sys.modules, "prefect_ray", None)
    with pytest.raises(SelfcorrectError, match=r"pip install '\.\[ray\]'"):
        RayRunner(make_settings().compute, None)


def test_prefect_knows_every_variable_that_we_set():
    """It ignores a name that it does not know, and telemetry would then be on."""
    from prefect.settings import Settings
    from prefect.settings.legacy import _get_valid_setting_names

    sources = (file.read_text() for file in ROOT.glob("[fs]*/**/*.py"))
    named = {name for text in sources for name in re.findall(r"PREFECT_\w+", text)}
    assert len(named) > 10
    assert named - _get_valid_setting_names(Settings) == {"PREFECT_LOGGING"}  # That is a prefix.
