"""What an earlier commit stored must open, whole."""

import json
import shutil
from pathlib import Path

import pytest
from support.project import cli

import selfcorrect

FORMATS = sorted(Path(__file__).parent.glob("format-*"))


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "moved")


def test_the_current_format_is_among_them():
    from sc_core.base.stored import FORMAT

    assert f"format-{FORMAT}" in [folder.name for folder in FORMATS]


def test_a_run_is_queried_audited_and_reported(stored):
    query = (
        "SELECT (FROM pairs SELECT count(*)) AS pairs, (FROM prompts SELECT count(*)) AS prompts"
    )
    assert cli("sql", stored / "run", query, "--format", "json").json() == [
        {"pairs": 4, "prompts": 8}
    ]
    assert cli("status", stored / "run", "--json").json()["finished"] == 1
    assert "reference" in cli("audit", stored / "run").out
    cli("report", stored / "run")
    assert "on 2 test prompts" in (stored / "run" / "report.html").read_text()


def test_a_run_resumes_and_redoes_no_training(stored, prefect):
    def trained():
        units = json.loads((stored / "run" / "manifest.json").read_text())["units"]
        # A unit that was done again has the same key, but other seconds.
        trained = {name: unit for name, unit in units.items() if unit["stage"] != "evaluate"}
        return {name: (unit["key"], unit["stats"]["seconds"]) for name, unit in trained.items()}

    before = trained()
    cli("train", stored / "settings.toml", "--run", stored / "run", "--set", "loop.iterations=2")
    assert before.items() < trained().items()
    assert cli("evaluate", stored / "run", "--json").json()["prompts"] == 2


def test_format_1_is_migrated_with_nothing_lost_and_takes_in_new_rows(tmp_path, prefect):
    stored = shutil.copytree(FORMATS[0], tmp_path / "moved")
    views = ["prompts", "hypotheses", "pairs", "trajectories"]

    def rows():
        found = (cli("sql", stored / "run", f"FROM {v}", "--format", "json").json() for v in views)
        return {json.dumps(row) for table in found for row in table}

    before, old = rows(), json.loads((stored / "run/manifest.json").read_text())
    with (stored / "train.jsonl").open("a") as file:
        file.write('{"concepts": ["cow", "w"]}\n')
    cli("train", stored / "settings.toml", "--run", stored / "run", "--set", "loop.iterations=2")
    new = json.loads((stored / "run/manifest.json").read_text())
    assert (old["format"], new["format"], new["run_id"]) == (1, 3, old["run_id"])
    assert before < rows()
    joined = "SELECT id FROM prompts JOIN arrivals USING (prompt_id) WHERE iteration = 2"
    assert cli("sql", stored / "run", joined, "--format", "json").json() == [{"id": "7"}]


def test_a_grown_run_keeps_its_versions_and_goes_on(tmp_path, prefect):
    stored = shutil.copytree(FORMATS[1], tmp_path / "moved")
    query = "SELECT DISTINCT value_version FROM scores ORDER BY 1"
    assert len(cli("sql", stored / "grown", query, "--format", "json").json()) == 2
    said = cli("train", stored / "grown.toml", "--run", stored / "grown", "--set=loop.iterations=3")
    assert "Iteration 3 finished" in said.err and "New rows" not in said.err
    assert "scoring again" not in said.err


def test_a_labelled_run_keeps_its_labels_and_delivers_by_them(tmp_path, prefect):
    stored = shutil.copytree(FORMATS[2] / "project", tmp_path / "moved")
    labels = (stored / "run/labels.json").read_text()
    assert "Tasks done: 0." in cli("train", stored / "settings.toml", "--run", stored / "run").err
    assert selfcorrect.load(stored / "run").correct("Say: hello", "HELLO.").by == "correct"
    assert (stored / "run/labels.json").read_text() == labels


def test_a_run_and_its_export_correct_alike(stored):
    row = {"concepts": ["cat", "y"], "draft": "cat"}
    made = [selfcorrect.load(stored / name).correct(**row).trajectory for name in ("run", "export")]
    assert made[0] == made[1] and len(made[0]) == 2


@pytest.mark.parametrize(
    ("command", "file"), [("status", "run/manifest.json"), ("correct", "export/corrector.json")]
)
def test_a_newer_format_is_refused(stored, command, file):
    (stored / file).write_text(json.dumps(json.loads((stored / file).read_text()) | {"format": 99}))
    more = [stored / "test.jsonl"] * (command == "correct")
    assert "Upgrade selfcorrect" in cli(command, (stored / file).parent, *more, fails=True).err
