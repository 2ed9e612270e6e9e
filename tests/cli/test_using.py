"""Checking settings, scoring, correcting, exporting, and the Python API."""

import json
import shutil
import subprocess
import sys

import pytest
from fastapi.testclient import TestClient
from support.gateway import create_app
from support.mock_server import answer, asked, choice
from support.project import Project, cli, spawn, write_rows

import selfcorrect
from sc_core.data.records import prompt_messages
from sc_core.settings.file import as_overrides

ROWS = [
    {"id": "a", "concepts": ["cat", "dog"], "draft": "cat dog"},
    {"id": "a", "concepts": ["cat", "dog"], "draft": ""},
    {"concepts": ["sun", "hat"]},
]


def test_correct_gives_one_line_per_row_in_order(finished, tmp_path):
    lines = spawn(
        "correct", finished.run, "-", input=write_rows(tmp_path / "a", ROWS).read_text()
    ).lines()
    same = {"passed": True, "declined": None, "suggestion": None, "value": 1}
    assert lines == [
        {"id": "a", "draft": "cat dog", "text": "cat dog", "by": None, "rounds": 0} | same,
        {"id": "a", "draft": "", "text": "cat dog ", "by": "correct", "rounds": 2} | same,
        {"id": 3, "draft": "sun", "text": "hat sun", "by": "correct", "rounds": 1} | same,
    ]
    corrector = selfcorrect.load(finished.run)
    assert [result.as_row() for result in corrector.correct_batch(ROWS)] == lines
    single = corrector.correct(concepts=["sun", "hat"])
    assert [(step.text, step.value) for step in single.trajectory] == [("sun", 0.5), ("hat sun", 1)]
    with pytest.raises(selfcorrect.SelfcorrectError, match="no `concepts`"):
        corrector.correct("Say: cat")


def test_without_the_value_it_still_corrects_and_leaves_a_good_draft(finished):
    results = selfcorrect.load(finished.run, {"inference.use_value": False}).correct_batch(ROWS)
    assert [(r.text, r.value, r.rounds) for r in results[::2]] == [
        ("cat dog", None, 0),
        ("hat sun", None, 1),
    ]


def test_a_refused_prompt_gets_no_made_up_text_and_is_counted(finished, server, tmp_path):
    refused = answer(choice(None, refusal="I will not."))
    server.script = lambda body: refused if "sun" in asked(body) else answer(choice("cat"))
    remote = {"generator.kind": None, "generator.model": "m", "generator.base_url": server.url}
    rows = write_rows(tmp_path / "a.jsonl", [{"concepts": ["sun"]}, {"concepts": ["cat", "dog"]}])
    result = cli("correct", finished.run, rows, *(f"--set={s}" for s in as_overrides(remote)))
    bad, good = result.lines()
    assert (bad["text"], bad["value"], good["text"]) == ("", None, "dog cat")
    assert bad["declined"] == "no draft (refused: I will not.)"
    assert "1 rows got no draft (refused)" in result.err
    client = TestClient(create_app(selfcorrect.load(finished.run, remote), None, 4, 4))
    reply = client.post("/v1/chat/completions", json={"messages": prompt_messages("Say: sun")})
    assert reply.json() == refused[1]


def test_a_filtered_row_stops_no_run(project, server):
    def filtering(body):
        if "cat, dog" in asked(body):
            return 400, {"error": {"code": "content_filter", "message": "Not allowed."}}, {}
        return answer(choice(asked(body)[: 8 + body.get("seed", 0) % 12]))

    server.script = filtering
    project.configure(
        {"generator.kind": None, "generator.model": "m", "generator.base_url": server.url}
    )
    said = project.train("loop.iterations=1").err
    assert "gave no text for 'Say: cat, dog" in said and "dropped filtered: " in said
    assert project.sql("FROM hypotheses WHERE text = ''") == []


def test_score_needs_only_the_problems_kind(tmp_path):
    (config := tmp_path / "s.toml").write_text('[problem]\nkind = "lexical"')
    lines = cli("score", config, write_rows(tmp_path / "a.jsonl", ROWS[:2])).lines()
    assert lines == [
        {"id": "a", "value": 1, "feedback": ""},
        {"id": "a", "value": 0, "feedback": "add cat, dog"},
    ]
    refused = cli("score", config, write_rows(tmp_path / "a.jsonl", ROWS), fails=True)
    assert "a.jsonl, line 3: has no `draft`" in refused.err and not refused.out


def test_check_tries_everything_and_estimates_requests(tmp_path, server):
    project = Project(
        tmp_path / "project",
        {"generator.kind": None, "generator.model": "m", "generator.base_url": server.url},
    )
    shown = cli("check", project.config, "--rows", 2).out
    assert all(
        part in shown for part in ("16 for training", "8 drafts", "make no pair", "Time to train")
    )
    assert "about 20, or 68 if the server ignores" in shown and len(server.requests) == 8
    (project.folder / "checks.py").write_text("def score(prompt, text): return {}[text]")
    broken = cli(
        "check",
        project.config,
        "--set=problem.kind=custom",
        "--set=problem.value=checks.py:score",
        fails=True,
    )
    assert "KeyError" in broken.err and not project.run.exists()


def test_the_api_trains_beside_modules_named_like_ours_and_an_export_stands_alone(
    project, tmp_path
):
    (project.folder / "flows").mkdir()
    for name in ("storage.py", "sql.py", "flows/__init__.py"):
        (project.folder / name).write_text("MINE = 1")
    (project.folder / "limit.txt").write_text("3")
    (project.folder / "checks.py").write_text(
        "import storage\ndef score(prompt, text):\n"
        "    return storage.MINE * len(text.split()) / int(open('limit.txt').read())"
    )
    project.configure(
        {
            "problem.kind": "custom",
            "problem.value": "checks.py:score",
            "problem.depends_on": ["limit.txt"],
        }
    )
    program = """
import sys, selfcorrect
assert len(selfcorrect.train("settings.toml", run="run", overrides={"loop.iterations": 1})) == 1
assert selfcorrect.load("run").correct("Say: cat, dog, sun").value == 1
assert not {"prefect", "sc_flows", "sc_storage", "sc_sql", "duckdb"} & set(sys.modules)
try:
    selfcorrect.train("settings.toml", run="run", overrides={"loop.stepz": 1})
except selfcorrect.SelfcorrectError as error:
    print(error)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=project.folder, capture_output=True, text=True
    )
    assert "Did you mean 'loop.steps'" in done.stdout, done.stderr

    cli("export", project.run, "--out", tmp_path / "out", "--pairs", tmp_path / "pairs.jsonl")
    assert "is not empty" in cli("export", project.run, "--out", tmp_path / "out", fails=True).err
    shutil.rmtree(project.folder)
    moved = (tmp_path / "out").rename(tmp_path / "shipped")
    assert selfcorrect.load(moved).correct("Say: cat, dog, sun").value == 1
    card = (moved / "README.md").read_text()
    assert all(part in card for part in ("against resampling", "## Data", "## Limits"))
    assert str(tmp_path) not in card + (moved / "settings.json").read_text()
    pairs = [json.loads(line) for line in (tmp_path / "pairs.jsonl").read_text().splitlines()]
    assert pairs and all(
        len(pair["chosen"].split()) > len(pair["rejected"].split()) for pair in pairs
    )
    assert set(pairs[0]) == {"prompt", "chosen", "rejected"}


def test_every_public_name_loads():
    assert all(getattr(selfcorrect, name) for name in selfcorrect.__all__)


def test_an_empty_file_is_mentioned(finished, tmp_path):
    result = cli("correct", finished.run, write_rows(tmp_path / "a.jsonl", []))
    assert not result.out and "a.jsonl has no rows" in result.err
