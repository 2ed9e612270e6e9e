"""What an earlier commit stored must open, whole."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support.project import cli, contents

import selfcorrect
from sc_core.base.stored import FORMAT
from sc_storage.pool.database import open_pool

FORMATS = sorted(Path(__file__).parent.glob("format-*"))


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "moved")


def test_the_current_format_is_among_them():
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


#: A run of each kind and release, with its settings file.
RUNS = [
    *((f"{folder.name}/run", "settings.toml") for folder in FORMATS),
    ("format-2/grown", "grown.toml"),
    ("243ccf7/tuned", "tuned.toml"),
    ("243ccf7/edits", "edits.toml"),
    ("43c9039/patch-run/run", "settings.toml"),
]


def manifest_of(run):
    return json.loads((run / "manifest.json").read_text())


def stored_rows(run):
    views = ["prompts", "hypotheses", "pairs", "scores", "arrivals", "settings", "trajectories"]
    with open_pool(run) as pool:
        return {(view, repr(row)) for view in views for row in pool.sql(f"FROM {view}").fetchall()}


@pytest.mark.parametrize(("name", "config"), RUNS)
def test_a_run_is_migrated_with_nothing_lost_and_trains_on(tmp_path, prefect, name, config):
    original = Path(__file__).parent / name
    run = shutil.copytree(original.parent, tmp_path / "moved") / original.name
    old, rows, files = manifest_of(run), stored_rows(run), contents(run)
    finished = len(old["validation"])
    options = [f"--set=loop.iterations={finished + 1}", "--set=compute.keep_checkpoints=9"]
    said = cli("train", run.parent / config, "--run", run, *options).err
    assert not re.search("Changed|New rows|Collecting|Drafting|scoring again|Resampling on", said)

    new = manifest_of(run)
    assert (new["format"], new["run_id"]) == (FORMAT, old["run_id"])
    assert len(new["seals"]) == finished + 1
    assert rows < stored_rows(run)
    assert all(files[area].items() < contents(run)[area].items() for area in files)
    # The new iteration drew from every file of the pool, each once.
    held = json.loads((run / new["seals"][-1]["path"]).read_text())["holdings"]["pool"]
    names = [name.split("/") for shard in held for name in shard]
    paths = [new["units"][unit]["files"][file]["path"] for unit, file in names]
    assert sorted(paths) == new["tables"]["hypotheses"]

    cli("evaluate", run)
    twice = "FROM outputs GROUP BY iteration, split, system, prompt_id, sample HAVING count(*) > 1"
    assert cli("sql", run, f"SELECT 1 {twice}", "--format", "json").json() == []


def test_the_cache_of_an_earlier_release_still_restores_a_lost_file(tmp_path, prefect):
    stored = shutil.copytree(FORMATS[1], tmp_path / "moved")
    run = stored / "run"
    unit = manifest_of(run)["units"]["pair-001"]
    former = run / "cache/objects" / unit["key"]
    former.mkdir(parents=True)
    (former / "product.json").write_text("{}")
    before = contents(run)
    for name, file in unit["files"].items():
        (run / file["path"]).rename(former / name)
    assert "It was restored" in cli("train", stored / "settings.toml", "--run", run).err
    assert contents(run) == before and not former.exists()


def test_the_status_of_a_migrated_run_lists_each_stage_once(tmp_path):
    run = shutil.copytree(Path(__file__).with_name("43c9039") / "patch-run/run", tmp_path / "run")
    stages = cli("status", run, "--json").json()["stages"]
    assert "make texts" in {row["stage"] for row in stages}
    assert all(row["tasks"] for row in stages)


def test_a_run_of_format_1_takes_in_new_rows(tmp_path, prefect):
    stored = shutil.copytree(FORMATS[0], tmp_path / "moved")
    with (stored / "train.jsonl").open("a") as file:
        file.write('{"concepts": ["cow", "w"]}\n')
    cli("train", stored / "settings.toml", "--run", stored / "run", "--set", "loop.iterations=2")
    joined = "SELECT id FROM prompts JOIN arrivals USING (prompt_id) WHERE iteration = 2"
    assert cli("sql", stored / "run", joined, "--format", "json").json() == [{"id": "7"}]


def test_an_unfinished_iteration_of_format_2_keeps_its_rows_though_their_file_is_gone(
    tmp_path, prefect
):
    stored = shutil.copytree(FORMATS[1], tmp_path / "moved")
    run = stored / "grown"
    # As if that release had been killed just before it finished its second iteration.
    manifest = manifest_of(run)
    manifest["validation"].pop()
    manifest["pending"] = [
        name
        for name, unit in manifest["units"].items()
        if unit["iteration"] == 2 or unit.get("value_version") == 2
    ]
    shutil.copytree(stored / "run/checkpoints", run / "checkpoints", dirs_exist_ok=True)
    manifest["units"]["corrector-001"]["pruned"] = False
    (run / "manifest.json").write_text(json.dumps(manifest))
    (stored / "grown.jsonl").unlink()
    prompts = cli("sql", run, "FROM prompts ORDER BY ALL").out
    said = cli("train", stored / "grown.toml", "--run", run, "--set=problem.train=train.jsonl").err
    assert "Iteration 2 finished" in said
    assert cli("sql", run, "FROM prompts ORDER BY ALL").out == prompts
    undrafted = "FROM prompts ANTI JOIN hypotheses USING (prompt_id) WHERE split = 'train'"
    assert cli("sql", run, undrafted, "--format", "json").json() == []


def test_a_row_that_a_stored_run_has_forgotten_stays_out_of_its_fork(tmp_path, prefect):
    stored = shutil.copytree(FORMATS[3] / "project", tmp_path / "moved")
    cli("fork", stored / "run", stored / "fork", "--set=loop.iterations=1")
    ids = "SELECT id FROM prompts ORDER BY ALL"
    assert cli("sql", stored / "fork", ids).out == cli("sql", stored / "run", ids).out


@pytest.mark.parametrize("folder", FORMATS[2:], ids=lambda folder: folder.name)
def test_a_labelled_run_keeps_its_labels_and_delivers_by_them(tmp_path, prefect, folder):
    stored = shutil.copytree(folder / "project", tmp_path / "moved")
    labels = (stored / "run/labels.json").read_text()
    cli("train", stored / "settings.toml", "--run", stored / "run")
    assert manifest_of(stored / "run")["format"] == FORMAT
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
