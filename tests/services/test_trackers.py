"""The real clients: MLflow's on a SQLite store, and Weights & Biases' offline."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.logs import warnings_said
from support.processes import free_port
from support.project import cli

import selfcorrect
from sc_core.base.sockets import listen
from sc_core.provenance.bundle import read_settings
from sc_storage.pool.manifest import Manifest
from sc_storage.tracking import track

pytestmark = pytest.mark.services


def test_mlflow_gets_each_figure_once_also_after_it_was_away(project, monkeypatch, tmp_path):
    from mlflow import MlflowClient

    monkeypatch.chdir(tmp_path)
    project.configure({"compute.tracker": "mlflow"})
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    assert "mlflow is not up to date" in project.train("loop.iterations=1").err
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    assert "not up to date" not in project.train("loop.steps=3").err
    test = project.evaluate()
    cli("rollback", project.run)

    client = MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("selfcorrect").experiment_id])

    def history(name):
        points = client.get_metric_history(run.info.run_id, name)
        return [(each.step, each.value) for each in sorted(points, key=lambda p: p.timestamp)]

    iterations = cli("status", project.run, "--json").json()["iterations"]
    expected = [(row["iteration"], row["value"]) for row in iterations]
    assert history("validation/corrector/value") == expected
    assert history("test/draft/value") == [(1, test["systems"][0]["value"])]
    # The second iteration only ties the first, and so is held back.
    assert history("served_iteration") == [(1, 1), (2, 1), (2, 0)]
    assert (run.data.params["loop.steps"], run.data.params["iteration_2/loop.steps"]) == ("6", "3")


def test_weights_and_biases_gets_metrics_and_no_text(project):
    assert "not up to date" not in project.train("compute.tracker=wandb").err
    sent = b"".join(file.read_bytes() for file in project.run.glob("wandb/offline-*/*.wandb"))
    assert b"validation/corrector/value" in sent and b"loop.steps" in sent
    assert not any(row["prompt"].encode() in sent for row in project.sql("FROM prompts"))


class Mlflow(BaseHTTPRequestHandler):
    """As much of MLflow's REST API as takes one run."""

    def answer(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"] or 0)) or "{}")
        self.server.asked.append((self.path, body))
        info = {"run_id": "a" * 32, "experiment_id": "7", "run_name": "run"}
        content = json.dumps({"run": {"info": info}, "run_info": info}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


def test_mlflow_over_http_gets_the_named_experiment_and_prints_nothing(trained, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mlflow) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.server_address[1]}")
        monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "7")
        metrics = selfcorrect.evaluate(trained.run, {"compute.tracker": "mlflow"})
        server.shutdown()
    assert metrics["split"] == "test" and (trained.run / "tracked.json").exists()
    (created,) = [body for path, body in server.asked if path.endswith("runs/create")]
    assert created["experiment_id"] == "7"
    assert not any("experiments/" in path for path, _ in server.asked)


def test_a_silent_mlflow_server_is_a_warning(trained, monkeypatch):
    with listen() as silent, warnings_said() as said:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        track(trained.run, read_settings(trained.run, ("compute.tracker=mlflow",)))
    (warning,) = said
    assert "mlflow is not up to date" in warning and "timeout=5" in warning


@pytest.mark.parametrize("sweep", [{}, {"WANDB_SWEEP_ID": "sweep", "WANDB_RUN_ID": "theirs"}])
def test_the_users_open_run_is_left_alone(trained, tmp_path, monkeypatch, sweep):
    import wandb

    for name, value in sweep.items():
        monkeypatch.setenv(name, value)
    try:
        with wandb.init(dir=tmp_path, config={"theirs": 1}) as theirs:
            track(trained.run, read_settings(trained.run, ("compute.tracker=wandb",)))
            theirs.log({"later": 1})
            assert wandb.run is theirs and dict(theirs.config) == {"theirs": 1}
    finally:
        wandb.teardown()
    (ours,) = trained.run.glob("wandb/offline-*/*.wandb")
    (other,) = tmp_path.glob("wandb/offline-*/*.wandb")
    assert ours.name == f"run-{Manifest.read(trained.run).run_id}.wandb"
    assert b"validation/" in ours.read_bytes() and b"validation/" not in other.read_bytes()
