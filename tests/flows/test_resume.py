import json
import os
import re
import resource
import shutil

import psutil
import pytest
from support.mock_server import answer, asked, choice, refusal
from support.processes import wait_for
from support.project import cli, contents, final, spawn, write_rows

from sc_storage.run.locks import writer_lock


def training_contents(run):
    found = contents(run)
    return found | {
        "pool": {name: own for name, own in found["pool"].items() if "/test-" not in name}
    }


def test_a_failed_run_resumes_from_cache_and_from_its_checkpoint(project, finished):
    project.fail_at("generate", "lasting", after=1)
    assert "the plug is out" in project.train(fails=True).err
    status = cli("status", project.run, "--json").json()
    assert (status["state"], status["failures"][0]["task"]) == ("failed", "initialize-000-00001")
    assert len(project.events("generate")) == 2, "a lasting fault is not retried"

    project.fail_at("learn", "full", after=5)
    second = project.train(fails=True).err
    assert re.search(r"1 task done in [\d:]+; 1 reused from cache", second)
    assert "No space left" in second and "free some space" in second
    assert "Resuming from the checkpoint at step 4 of 6" in project.train().err
    assert len(project.events("learn")) == 12 + 2
    assert training_contents(project.run) == training_contents(finished.run)


def test_a_transient_error_is_retried(project):
    project.fail_at("generate", "transient")
    project.train("loop.iterations=1")
    stages = cli("status", project.run, "--json").json()["stages"]
    assert [(row["stage"], row["retries"]) for row in stages if row["retries"]] == [
        ("initialize", 1)
    ]


def test_more_iterations_continue_a_moved_run_and_old_checkpoints_go(trained, tmp_path):
    moved = trained.run.rename(tmp_path / "r[1] it's=5")
    assert "Tasks done: 0." in trained.train(run=moved).err
    trained.train("loop.iterations=3", run=moved)
    assert (len(trained.events("learn")), trained.events("generate")) == (6, [])
    kept = sorted(path.name for path in (moved / "checkpoints").iterdir())
    assert kept == ["corrector-001", "corrector-003"], "the served one, and the latest"
    assert len(list(moved.rglob("learned.json"))) == 4, "each, and its link in the cache"
    assert "Tasks done: 0." in trained.train("loop.iterations=3", run=moved).err
    assert (
        str(moved)
        not in (moved / "manifest.json").read_text() + (moved / "corrector.json").read_text()
    )
    assert len(cli("correct", moved, trained.folder / "test.jsonl").lines()) == 8


def test_the_best_checkpoint_is_kept_and_used(project):
    (project.folder / "worse.py").write_text(
        "from plugins import *\nclass Fading(Adder):\n    def correct(self, requests, decoding):\n"
        "        fine = len(self.learned) <= 6\n"
        "        return super().correct(requests, decoding) if fine "
        "else [selfcorrect.Completion('no')] * len(requests)\n"
    )
    assert "Kept: iteration 1" in project.train("corrector.kind=worse.py:Fading").out
    assert {
        row["value"] for row in cli("correct", project.run, project.folder / "test.jsonl").lines()
    } == {1}


def test_a_change_that_would_alter_finished_work_is_refused(trained):
    before = contents(trained.run)
    changes = "loop.seed=1", "loop.shard_size=7", "loop.alpha=1", "compute.retries=0"
    refused = trained.train(*changes, fails=True).err
    assert all(
        part in refused
        for part in ("loop.seed (was 0, now 1)", "loop.shard_size", "selfcorrect fork")
    )
    assert "compute" not in refused and "alpha" not in refused
    with (trained.folder / "plugins.py").open("a") as file:
        file.write("\n")
    assert "generator.kind (its content" in trained.train(fails=True).err
    assert contents(trained.run) == before


def test_a_fork_redoes_only_what_its_change_affects(trained, tmp_path):
    trained.configure({"loop.iterations": 3})
    trained.train()
    before, learned = contents(trained.run), len(trained.events("learn"))
    cli("fork", trained.run, tmp_path / "rounds", "--set", "inference.rounds=1")
    again = len(trained.events("learn")) - learned
    assert again == 6, "only the checkpoint of iteration 2, which was pruned"
    generated = len(trained.events("generate"))
    cli("fork", trained.run, tmp_path / "alpha", "--set", "loop.alpha=0")
    assert len(trained.events("generate")) == generated and contents(trained.run) == before
    trained.train("loop.alpha=0", run=tmp_path / "scratch")
    assert contents(tmp_path / "alpha") == contents(tmp_path / "scratch")


def test_runs_that_share_a_cache_redo_nothing(project, tmp_path):
    project.configure({"compute.cache": "shared-cache", "compute.keep_checkpoints": 3})
    project.train()
    assert "Tasks done: 0." in project.train(run=tmp_path / "twin").err
    shutil.rmtree(project.folder / "shared-cache")
    assert "Tasks done: 0." in project.train().err
    assert contents(tmp_path / "twin") == contents(project.run)


def test_evaluating_with_other_settings_leaves_the_runs_own_metrics(trained):
    trained.train()
    before = contents(trained.run)
    write_rows(trained.folder / "test.jsonl", [{"concepts": ["cat", "dog"]}] * 3)
    outputs = [
        {"prompt": row["prompt"], "concepts": "x", "text": "ok"}
        for row in trained.sql("FROM prompts")
    ]
    write_rows(trained.folder / "old.jsonl", [*outputs, {"concepts": "cat, dog", "text": "ok"}])
    metrics = trained.evaluate(
        "generator.kind=", "generator.recorded=old.jsonl", "inference.rounds=1"
    )
    assert (
        metrics["prompts"],
        final(metrics, "draft")["value"],
        final(metrics, "corrector")["value"],
    ) == (3, 0, 0.5)
    assert contents(trained.run) == before and not trained.events("learn")
    assert "loop.alpha" in cli("evaluate", trained.run, "--set", "loop.alpha=0", fails=True).err


def test_a_second_writer_is_refused_while_readers_work(trained):
    with writer_lock(trained.run):
        assert "Another process" in trained.train(fails=True).err
        assert "Another process" in cli("evaluate", trained.run, fails=True).err
        assert cli("status", trained.run, "--json").json()["state"] == "running"
        assert trained.sql("SELECT iterations FROM run") == [{"iterations": 2}]


@pytest.mark.parametrize(
    ("signal", "code", "state"), [("SIGINT", 130, "interrupted"), ("SIGKILL", -9, "killed")]
)
def test_a_stopped_writer_leaves_no_lock_and_no_server(project, finished, signal, code, state):
    project.fail_at("learn", signal, after=3)
    alone = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    stopped = spawn(
        "train", project.config, "--run", project.run, env=alone | {"MARK": str(project.run)}
    )
    assert stopped.code == code, stopped.err

    def survivors():
        return [
            p
            for p in psutil.process_iter(["environ"])
            if (p.info["environ"] or {}).get("MARK") == str(project.run)
        ]

    assert wait_for(lambda: not survivors())
    assert cli("status", project.run, "--json").json()["state"] == state
    project.train()
    assert training_contents(project.run) == training_contents(finished.run)


def test_a_write_that_really_fails_is_named_and_loses_nothing(project, tiny):
    project.configure(
        {
            "corrector.kind": "causal",
            "corrector.model": tiny("causal"),
            "corrector.max_new_tokens": 24,
        }
    )
    project.configure({"loop.iterations": 1, "inference.rounds": 1})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (450_000, limits[1]))
    try:
        failure = project.train(fails=True).err
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ".safetensors" in failure and "free some space" in failure
    assert "Iteration 1 finished" in project.train().err


def test_a_judge_is_within_the_budget_and_is_not_paid_twice(project, server):
    def script(body):
        words = asked(body).split("<response>")[1].split("</response>")[0].split()
        return answer(choice(f"Feedback: more\nScore: {min(len(words), 10)}"))

    server.script = script
    judge = json.dumps([{"use": "judge", "criteria": "long", "model": "m", "base_url": server.url}])
    project.configure({"problem.kind": "custom", "loop.iterations": 1})
    judged = f"problem.values={judge}"
    assert "to a judge or a critic: about" in cli("check", project.config, "--set", judged).out
    server.requests.clear()
    assert "budget of 5" in project.train(judged, "generator.max_requests=5", fails=True).err
    assert len(server.requests) == 5
    project.train(judged)
    bodies = [json.dumps(body) for body in server.requests]
    assert len(set(bodies)) == len(bodies) > 5
    assert cli("status", project.run, "--json").json()["requests"]["sent"] == len(bodies)


def test_no_request_is_paid_for_twice_and_no_key_is_stored(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2")
    project.configure({"generator.api_key_env": "OPENAI_API_KEY"})

    def script(body):
        if len(server.requests) == 11:
            return refusal(402, "broken")
        if body.get("seed", 1) % 7 == 0:
            return answer(choice(None, "length"))
        return answer(choice(" ".join(asked(body)[5:].split(", ")[: 1 + body.get("seed", 0) % 3])))

    server.script = script
    project.configure(
        {"generator.kind": None, "generator.model": "m", "generator.base_url": server.url}
    )
    project.configure({"loop.iterations": 1, "evaluation.reask": True})
    assert "broken" in project.train(fails=True).err
    assert "budget of 40" in project.train("generator.max_requests=40", fails=True).err
    assert len(server.requests) <= 40
    assert "corrector against reask" in project.train().out
    bodies = [json.dumps(body) for body in server.requests]
    assert len(bodies) - len(set(bodies)) == 1, "only the refused request is sent again"
    totals = cli("status", project.run, "--json").json()["requests"]
    answered = len(set(bodies))
    assert totals == {
        "sent": len(bodies),
        "answered": answered,
        "input_tokens": 7 * answered,
        "output_tokens": 3 * answered,
    }
    assert project.sql("SELECT DISTINCT text, value FROM hypotheses WHERE cut_off") == [
        {"text": "", "value": None}
    ]
    assert not any(
        b"hunter2" in path.read_bytes() for path in project.run.rglob("*") if path.is_file()
    )


def test_iterate_runs_exactly_one_more(project):
    from sc_flows.loop import iterate

    run, config = str(project.run), str(project.config)
    for parameters, message in [({"run": "run"}, "relative path"), ({"run": run}, "config=FILE")]:
        with pytest.raises(Exception, match=message):
            iterate(**parameters)
    assert iterate(run, config)["iteration"] == iterate(run, iteration=1)["iteration"] == 1
    with pytest.raises(Exception, match=r"next one of .* is 2"):
        iterate(run, iteration=3)
    project.train()
    assert iterate(run)["iteration"] == 3 and len(project.events("learn")) == 18


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("problem.train=none.jsonl", "problem.train: no file"),
        ("corrector.kind=seq2se", "Did you mean 'seq2seq'"),
        ("problem.train=plugins.py", "plugins.py, line"),
        ("corrector.kind=plugins.py:Forgetful", "must subclass selfcorrect.Corrector"),
    ],
)
def test_bad_input_is_named_and_the_mended_run_goes_on(project, change, message):
    assert message in project.train(change, fails=True).err
    assert "Iteration 1 finished" in project.train("loop.iterations=1").err


def test_a_folder_of_other_files_is_no_run(project):
    assert "is not empty" in project.train(run=project.folder, fails=True).err
