import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.processes import background, free_port
from support.project import cli, contents, spawn

pytestmark = pytest.mark.services


def test_ray_gives_the_local_pool_also_when_a_worker_dies(project, tiny, tmp_path):
    project.configure(
        {
            "corrector.kind": "causal",
            "corrector.model": tiny("causal"),
            "corrector.max_new_tokens": 20,
        }
    )
    project.configure({"inference.rounds": 1, "loop.shard_size": 4})
    project.train(run=tmp_path / "local")
    (project.folder / "events.log").unlink()
    project.fail_at("generate", "SIGKILL")
    done = spawn("train", project.config, "--run", project.run, "--set", "compute.runner=ray")
    assert done.code == 0, done.err
    assert not (project.folder / "faults/generate").exists()
    assert contents(project.run) == contents(tmp_path / "local")
    loads = project.events("load-generator")
    assert len(loads) == len(set(loads)) >= 2, "each worker loads once, and one was replaced"


def test_a_ray_worker_that_asks_for_no_gpu_sees_none(project):
    (project.folder / "checks.py").write_text(
        "import os\ndef score(prompt, text):\n"
        "    return len(text) / 12, 'sees ' + (os.environ['CUDA_VISIBLE_DEVICES'] or 'none')"
    )
    project.configure({"problem.kind": "custom", "problem.value": "checks.py:score"})
    project.configure({"loop.iterations": 1, "compute.runner": "ray"})
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "0"}
    done = spawn("train", project.config, "--run", project.run, env=environment)
    assert done.code == 0, done.err
    assert project.sql("SELECT DISTINCT feedback FROM hypotheses") == [{"feedback": "sees none"}]


def test_ray_is_asked_for_gpus(project):
    done = spawn(
        "train",
        project.config,
        "--run",
        project.run,
        "--set=compute.runner=ray",
        "--set=compute.worker_gpus=64",
    )
    assert done.code == 1 and "compute.worker_gpus: this machine has" in done.err


def test_two_processes_learn_what_one_does(project, tiny, tmp_path):
    project.configure(
        {
            "corrector.kind": "causal",
            "corrector.model": tiny("causal"),
            "corrector.max_new_tokens": 20,
        }
    )
    project.configure({"loop.iterations": 1, "loop.batch_size": 5, "corrector.learning_rate": 3e-3})
    project.train(run=tmp_path / "one")
    done = spawn(
        "train", project.config, "--run", project.run, "--set", "compute.learn_processes=2"
    )
    assert done.code == 0, done.err
    one, two = (
        json.loads((run / "manifest.json").read_text())["units"]["corrector-001"]["stats"]["losses"]
        for run in (tmp_path / "one", project.run)
    )
    assert two == pytest.approx(one, rel=1e-3) and one[-1] < 0.9 * one[0]


@pytest.fixture
def postgres():
    found = [
        *filter(None, [shutil.which("initdb")]),
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")),
    ]
    assert found, "PostgreSQL is not installed"
    programs, port = Path(found[-1]).resolve().parent, free_port()
    user = {"user": "nobody"} if os.geteuid() == 0 else {}  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, **user)
        subprocess.run(
            [programs / "initdb", "-U", "tester", "-A", "trust", "-N", folder],
            check=True,
            capture_output=True,
            cwd="/",
            **user,
        )
        start = [programs / "postgres", "-D", folder, "-p", port, "-h", "127.0.0.1", "-k", folder]
        with background(start, lambda output: "ready to accept" in output, cwd="/", **user):
            yield f"postgresql://tester:hunter2@127.0.0.1:{port}/postgres"


def test_runs_share_a_postgres_ledger(project, postgres, server, monkeypatch, tmp_path):
    project.configure({"compute.ledger_url_env": "LEDGER", "loop.iterations": 1})
    assert "$LEDGER" in project.train(fails=True).err
    monkeypatch.setenv("LEDGER", postgres)
    project.train()
    remote = ["generator.kind=", "generator.model=m", f"generator.base_url={server.url}"]
    assert "No pair exists" in project.train(*remote, run=tmp_path / "other", fails=True).err
    first, other = (
        cli("status", run, "--json").json() for run in (project.run, tmp_path / "other")
    )
    assert ([row["state"] for row in first["executions"]], first["requests"]) == (["done"], {})
    assert (other["state"], other["requests"]["answered"]) == ("failed", 64)
    cli("forget", tmp_path / "other", "--where=id=1", "--yes")
    erased = cli("status", tmp_path / "other", "--json").json()
    assert "was erased" in erased["executions"][0]["error"]
    assert erased["requests"] == other["requests"]
    assert not (project.run / "ledger.sqlite").exists()
    assert not any(
        b"hunter2" in path.read_bytes() for path in project.run.rglob("*") if path.is_file()
    )
