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


def units(run):
    """With each one's key, files and seconds, so that one done again differs.

    Figures have been added since, so those alone are worked out again.
    """
    found = json.loads(Path(run, "manifest.json").read_text())["units"]
    return {name: unit for name, unit in found.items() if not name.startswith("figures-")}


@pytest.mark.parametrize("run", RUNS)
def test_training_and_evaluating_again_redo_nothing(stored, prefect, run):
    before = units(run)
    (file,) = Path(run, "work").glob("figures-test-*/figures.json")
    systems = json.loads(file.read_text())["systems"]
    cli("train", f"{run}.toml", "--run", run, NO_REQUESTS)
    figures = cli("evaluate", run, NO_REQUESTS, "--json").json()
    assert units(run) == before
    assert [(row["system"], row["value"]) for row in figures["systems"]] == [
        (row["system"], pytest.approx(row["value"])) for row in systems
    ]


def test_work_done_again_gives_the_same_pool_from_the_saved_answers(stored, prefect):
    """This holds the seeds, which cache keys do not: of sampling, pairing, learning, exploring."""

    def made():
        queries = [
            "SELECT prompt_id, iteration, source, text, value, feedback FROM hypotheses",
            "SELECT iteration, prompt_id, worse_id, better_id FROM pairs",
            "SELECT split, system, prompt_id, text, value FROM outputs",
        ]
        tables = [cli("sql", "served", f"{q} ORDER BY ALL", "--format", "json") for q in queries]
        learned = Path("served/checkpoints/corrector-002/learned.json").read_text()
        return [table.json() for table in tables], learned

    before = made()
    for folder in ("pool", "work", "checkpoints"):
        shutil.rmtree(Path("served", folder))
    manifest = json.loads((file := Path("served/manifest.json")).read_text())
    file.write_text(json.dumps(manifest | {"units": {}, "tables": {}}))
    assert (
        "Reused from earlier work: 0"
        in cli("train", "served.toml", "--run=served", NO_REQUESTS).err
    )
    cli("evaluate", "served", NO_REQUESTS)
    assert all(before[0]) and made() == before


def test_a_lost_shard_is_rebuilt(stored, prefect):
    def pool():
        return cli("sql", "served", "FROM hypotheses ORDER BY ALL", "--format", "json").json()

    before = pool()
    for file in Path("served/pool").glob("[hp]*/*.parquet"):
        file.unlink()
    assert "Rebuilding it" in cli("train", "served.toml", "--run=served", NO_REQUESTS).err
    assert pool() == before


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


@pytest.mark.parametrize(("run", "more"), [("tuned", 3), ("edits", 2)])
def test_a_run_goes_on_from_its_checkpoint(stored, prefect, run, more):
    before = units(run)
    cli("train", f"{run}.toml", "--run", run, f"--set=loop.iterations={more}")
    after = units(run)
    assert f"corrector-{more:03d}" in after
    assert all(after[name]["stats"] == unit["stats"] for name, unit in before.items())
