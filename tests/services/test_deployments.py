"""A real Prefect server, `selfcorrect deploy`, and Prefect's own commands."""

import shutil

import pytest
from support.prefect_server import PREFECT
from support.processes import background, wait_for
from support.project import ROOT, Project, cli, spawn

pytestmark = pytest.mark.services


def finished_iterations(project):
    return cli("status", project.run, "--json").json()["finished"]


def test_one_deployment_run_per_iteration(api, wheel, tmp_path):
    project = Project(tmp_path / "project")
    (project.folder / "flows").mkdir()
    for name in ("storage.py", "flows/__init__.py"):
        (project.folder / name).write_text("raise SystemExit('the wrong module')")
    with background(
        [wheel[0], "deploy"], lambda output: "polling" in output, env=api.env, cwd=project.folder
    ):
        code, first = api.run("iterate/selfcorrect", run=project.run, config=project.config)
        assert (code, finished_iterations(project)) == (0, 1), api.state(first)
        kinds = sorted(artifact["type"] for artifact in api.find("artifacts", first))
        assert kinds == ["markdown", "progress", "table"]

        project.fail_at("correct", "lasting", after=1)
        code, second = api.run("iterate/selfcorrect", run=project.run)
        assert (code, finished_iterations(project)) == (1, 1)
        assert "the plug is out" in api.state(second)["message"]
        assert api.command("flow-run", "retry", second).returncode == 0
        wait_for(lambda: api.state(second)["type"] == "COMPLETED")
        assert finished_iterations(project) == 2
        explored = {("explore-002-00000", "Cached"), ("explore-002-00001", "Failed")}
        wait_for(lambda: explored <= api.task_states(second))
        stages = cli("status", project.run, "--json").json()["stages"]
        assert [
            (s["tasks"], s["cached"], s["failed"]) for s in stages if s["stage"] == "explore"
        ] == [(2, 1, 1)]
        wait_for(lambda: "1 reused from cache" in api.logs(second))

        # The command takes a turn. Then the old flow run is retried, and adds nothing.
        assert (
            spawn(
                "train",
                project.config,
                "--run",
                project.run,
                "--set",
                "loop.iterations=3",
                env=api.env,
            ).code
            == 0
        )
        assert api.command("flow-run", "retry", second).returncode == 0
        wait_for(lambda: api.state(second)["type"] == "COMPLETED")
        assert (finished_iterations(project), len(project.events("learn"))) == (3, 18)

        assert api.run("evaluate/selfcorrect", run=project.run)[0] == 0
        code, relative = api.run("train/selfcorrect", run="run")
        assert code == 1 and "relative path" in api.state(relative)["message"]


def test_prefect_yaml_runs_on_a_work_pool(api, tmp_path):
    project = Project(tmp_path / "project")
    shutil.copy(ROOT / "prefect.yaml", tmp_path)
    assert api.command("work-pool", "create", "selfcorrect", "--type", "process").returncode == 0
    deployed = api.command("--no-prompt", "deploy", "--all", cwd=tmp_path)
    assert deployed.stdout.count("successfully created") == 10, deployed.stdout + deployed.stderr
    worker, quick = (
        [PREFECT, "worker", "start", "--pool", "selfcorrect"],
        {"PREFECT_WORKER_QUERY_SECONDS": "2"},
    )
    with background(worker, lambda output: "started" in output, env=api.env | quick, cwd=tmp_path):
        code, flow_run = api.run("iterate/selfcorrect", run=project.run, config=project.config)
        assert (code, finished_iterations(project)) == (0, 1), api.state(flow_run)
        out, short = tmp_path / "out", '["loop.iterations=1"]'
        code, flow_run = api.run(
            "experiment-gain/selfcorrect", config=project.config, out=out, overrides=short
        )
        assert code == 0 and (out / "gain.csv").exists(), api.state(flow_run)


def test_registering_again_keeps_the_schedule_and_the_parameters(api, prefect):
    from prefect import get_client
    from prefect.client.schemas.actions import DeploymentUpdate
    from prefect.client.schemas.schedules import CronSchedule
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from sc_flows.deployments import deployment_of
    from sc_flows.loop import iterate

    schedule = CronSchedule(cron="0 2 1 1 *")
    with temporary_settings({PREFECT_API_URL: api.env["PREFECT_API_URL"]}):
        client = get_client(sync_client=True)
        nightly = deployment_of(iterate, "nightly").apply()
        client.update_deployment(nightly, DeploymentUpdate(parameters={"run": "/runs/sql"}))
        client.create_deployment_schedules(nightly, [(schedule, True)])
        deployment_of(iterate, "nightly").apply()
        kept = client.read_deployment(nightly)
    assert kept.parameters == {"run": "/runs/sql"}
    assert [(each.schedule, each.active) for each in kept.schedules] == [(schedule, True)]
