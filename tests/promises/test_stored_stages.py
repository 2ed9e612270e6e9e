"""Three runs that release 243ccf7 wrote with `store_stages.py`, which hold every kind of unit."""

import json
import shutil
from pathlib import Path

import pytest
from support.project import cli

RUNS = ["served", "tuned", "edits"]
#: The server is long gone. With the budget spent, only its saved answers can be used.
NO_REQUESTS = "--set=generator.max_requests=1"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("243ccf7"), tmp_path / "moved"))


@pytest.mark.parametrize("run", RUNS)
def test_evaluating_again_gives_the_same_metrics_and_pays_for_no_answer(stored, prefect, run):
    (file,) = Path(run, "work").glob("figures-test-*/figures.json")
    systems = json.loads(file.read_text())["systems"]
    assert "Tasks done: 0." in cli("train", f"{run}.toml", "--run", run, NO_REQUESTS).err
    metrics = cli("evaluate", run, NO_REQUESTS, "--json").json()
    assert [(row["system"], row["value"]) for row in metrics["systems"]] == [
        (row["system"], pytest.approx(row["value"])) for row in systems
    ]


@pytest.mark.parametrize("run", RUNS)
def test_a_run_and_its_export_correct_as_they_did(stored, run):
    expected = list(map(json.loads, Path(f"{run}-corrected.jsonl").read_text().splitlines()))
    for folder in (run, f"{run}-export"):
        options = ["--set=inference.use_value=false", "--trajectory"]
        result = cli("correct", folder, "drafts.jsonl", *options)
        lines = [{key: line[key] for key in expected[0]} for line in result.lines()]
        for line in lines:  # A round has gained fields since.
            known = expected[0]["trajectory"][0]
            line["trajectory"] = [{key: each[key] for key in known} for each in line["trajectory"]]
        assert lines == expected
        assert "edited" not in result.err
