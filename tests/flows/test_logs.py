"""Logs and a value in, a corrector out, with no generator."""

import json
import shutil

import polars as pl
import pytest
from fastapi.testclient import TestClient
from support.gateway import create_app
from support.notices import LogProject, notices
from support.project import cli, contents, write_rows

import selfcorrect

ROWS = {row["id"]: row for row in notices()}


@pytest.fixture
def copied(patched, tmp_path, tiny):
    project = LogProject(tmp_path / "project", tiny("encoder"))
    shutil.copytree(patched.run, project.run)
    return project


def short_project(folder, tiny, rows, changes=None):
    short = {"loop.iterations": 1, "loop.steps": 2, "loop.spoiled": 60, "inference.rounds": 1}
    return LogProject(folder / "project", tiny("encoder"), short | (changes or {}), rows)


def test_a_log_alone_chooses_patch_with_guards(patched):
    settings = selfcorrect.load(patched.run).settings
    assert (settings.corrector.kind, settings.inference.guards) == ("patch", True)
    assert cli("status", patched.run, "--json").json()["state"] == "done"


def test_pairs_of_every_origin_are_learned_from(patched):
    drawn = patched.sql("SELECT DISTINCT origin, iteration FROM pairs WHERE kind = 'improve'")
    first = {row["origin"] for row in drawn if row["iteration"] == 1}
    second = {row["origin"] for row in drawn if row["iteration"] == 2}
    assert first == {"spoiled", "search", "fix", "reference"}
    assert {"spoiled", "corrector"} <= second


def test_a_made_text_is_kept_only_where_the_value_moves_the_right_way(patched):
    moves = patched.sql(
        "SELECT DISTINCT made.source, parent.source AS parent, parent.value AS was, made.value "
        "FROM hypotheses made LEFT JOIN hypotheses parent ON parent.hypothesis_id = made.parent_id "
        "WHERE made.source <> 'draft'"
    )
    found = {(row["source"], row["parent"], row["was"], row["value"]) for row in moves}
    repairs = ("search", "retry", "reference", "fix", "corrector")
    assert found == {("spoiled", "draft", 1, 0), *((name, "draft", 0, 1) for name in repairs)}
    assert patched.sql("SELECT min(gain) AS gain FROM pairs WHERE kind = 'improve'") == [
        {"gain": 1}
    ]


def test_held_out_failures_get_the_right_repair_and_no_passing_draft_changes(patched):
    outputs = patched.sql(
        "SELECT id, outputs.split, draft, draft_value, text FROM outputs "
        "JOIN prompts USING (prompt_id) WHERE system = 'corrector'"
    )
    passing = [row for row in outputs if row["draft_value"] == 1]
    assert passing and all(row["text"] == row["draft"] for row in passing)
    failing = [row for row in outputs if row["draft_value"] == 0 and row["split"] == "test"]
    right = [row for row in failing if row["text"] == ROWS[int(row["id"])]["wanted"]]
    assert len(failing) >= 7 and len(right) >= 0.7 * len(failing), failing


def test_training_again_redoes_nothing_and_a_further_iteration_only_its_own_work(copied, patched):
    assert "Tasks done: 0." in copied.train().err
    assert contents(copied.run) == contents(patched.run)
    copied.train("loop.iterations=3")
    before, after = (
        json.loads((project.run / "manifest.json").read_text())["units"]
        for project in (patched, copied)
    )
    assert "corrector-003" in after
    assert all("-003" in name for name in set(after) - set(before))
    assert contents(patched.run)["pool"].items() < contents(copied.run)["pool"].items()


def test_a_run_made_in_two_goes_equals_one_made_in_one(patched, tmp_path, tiny):
    project = LogProject(tmp_path / "project", tiny("encoder"))
    project.train("loop.iterations=1")
    project.train()
    cli("evaluate", project.run)
    assert contents(project.run) == contents(patched.run)


def test_export_load_correct_and_serve_give_the_trained_correctors_text(patched, tmp_path):
    evaluated = patched.sql(
        "SELECT id, text FROM outputs JOIN prompts USING (prompt_id) "
        "WHERE system = 'corrector' AND outputs.split = 'test'"
    )
    rows = [ROWS[int(row["id"])] for row in evaluated]
    rows = [{key: row[key] for key in ("id", "prompt", "terms", "draft")} for row in rows]
    texts = [row["text"] for row in evaluated]
    assert texts != [row["draft"] for row in rows]

    export = tmp_path / "export"
    cli("export", patched.run, "--out", export)
    export = export.rename(tmp_path / "moved")
    file = write_rows(tmp_path / "rows.jsonl", rows)
    for folder in (patched.run, export):
        loaded = selfcorrect.load(folder, {"inference.min_right": 0})
        assert [each.text for each in loaded.correct_batch(rows)] == texts
        lines = cli("correct", folder, file).lines()
        assert [line["suggestion"] or line["text"] for line in lines] == texts
    assert loaded.settings.path(loaded.settings.corrector.model).is_relative_to(export)
    with TestClient(create_app(loaded, None, 8, 8)) as client:
        assert [client.post("/v1/correct", json=row).json()["text"] for row in rows] == texts


def test_held_out_rows_and_their_references_never_reach_training(tmp_path, tiny, prefect):
    def marked(rows, mark):
        return [
            row
            | {name: f"{row[name]} {mark}" for name in ("prompt", "draft")}
            | {"references": [f"{row['wanted']} {mark}"], "retry": f"{mark} {row['wanted']}"}
            for row in rows
        ]

    rows = notices(60)
    files = {"problem.validation": "validation.jsonl", "problem.test": "test.jsonl"}
    project = short_project(
        tmp_path, tiny, marked(rows[:40], "zebra"), files | {"loop.iterations": 2}
    )
    write_rows(project.folder / "validation.jsonl", marked(rows[40:50], "quokka"))
    write_rows(project.folder / "test.jsonl", marked(rows[50:], "quokka"))
    project.train()
    pool = json.dumps([project.sql(f"FROM {table}") for table in ("hypotheses", "pairs")])
    learned = "".join(file.read_text() for file in project.run.glob("checkpoints/*/*.json"))
    for text in (pool, learned):
        assert "zebra" in text and "quokka" not in text


def test_answers_that_share_a_prompt_and_its_id_lend_each_other_repairs(tmp_path, tiny, prefect):
    firsts = [{key: row[key] for key in ("id", "prompt", "terms")} for row in notices(20)]
    rows = [
        first | {"draft": draft}
        for first, row in zip(firsts, notices(20), strict=True)
        for draft in (row["wanted"], row["wanted"].replace(*row["terms"].values(), "thing"))
    ]
    project = short_project(tmp_path, tiny, rows, {"loop.shard_size": 5})
    project.train()
    shared = "SELECT count(DISTINCT prompt_id) AS n, count(DISTINCT split) AS splits FROM prompts"
    assert project.sql(f"{shared} GROUP BY id") == [{"n": 2, "splits": 1}] * 20
    (found,) = project.sql(
        "SELECT count(*) FILTER (source = 'draft' AND value = 0) AS failing, "
        "count(*) FILTER (source = 'borrowed') AS borrowed FROM hypotheses"
    )
    assert found["borrowed"] == found["failing"] > 0


def test_a_log_with_no_failure_trains_on_corrupted_drafts(tmp_path, tiny, prefect):
    rows = [row | {"draft": row["wanted"]} for row in notices(20)]
    project = short_project(tmp_path, tiny, rows, {"loop.iterations": 2})
    project.train()
    origins = project.sql("SELECT DISTINCT origin FROM pairs WHERE kind = 'improve'")
    assert origins == [{"origin": "spoiled"}]
    cli("evaluate", project.run)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"terms": ["absent"]}, "no training draft reaches"), ({"terms": []}, "No pair exists")],
)
def test_a_log_that_gives_no_pair_is_refused(tmp_path, tiny, prefect, change, message):
    project = short_project(tmp_path, tiny, [row | change for row in notices(20)])
    assert message in project.train(fails=True).err


def test_a_later_test_file_does_not_mix_with_the_rows_that_were_split_off(copied):
    query = (
        "SELECT prompt, draft, text FROM outputs JOIN prompts USING (prompt_id) "
        "WHERE outputs.split = 'test' AND system = 'corrector' ORDER BY ALL"
    )
    before = copied.sql(query)
    later = [row | {"prompt": f"Please: {row['prompt']}"} for row in ROWS.values()][:40]
    write_rows(copied.folder / "later.jsonl", later)
    assert copied.evaluate("problem.test=later.jsonl")["prompts"] == 40
    assert copied.sql(query) == before
    assert copied.evaluate()["prompts"] == len(before)


NO_VERY = """
def score(prompt, text):
    count = text.lower().split().count("very")
    return 1 / (1 + count), 'remove the word "very"' if count else ""
"""


def test_check_finds_pairs_for_a_banned_word_that_only_failing_drafts_have(tmp_path, tiny, server):
    rows = [{"prompt": row["prompt"], "draft": row["wanted"]} for row in notices(40)]
    for row in rows[::4]:
        row["draft"] = row["draft"].replace("been", "been very")
    changes = {"problem.values": None, "problem.value": "checks.py:score", "loop.logs": True}
    changes |= {"generator.base_url": server.url, "generator.model": "paid"}
    project = short_project(tmp_path, tiny, rows, changes)
    (project.folder / "checks.py").write_text(NO_VERY)
    said = cli("check", project.config).out
    assert "6 of 6 failing drafts got a better text" in said and " gave 0 pairs" not in said
    # Two failing validation drafts, at four temperatures.
    assert "API requests to train: up to about 8," in said
    assert not server.requests


def test_own_sources_and_rewrites_reach_the_corrector(tmp_path, tiny, prefect):
    rows = notices(20)
    changes = {"loop.sources": ["own.py:drop"], "loop.verdicts": "verdicts.jsonl", "loop.steps": 8}
    project = short_project(tmp_path, tiny, rows, changes | {"inference.min_right": 0})
    (project.folder / "own.py").write_text("def drop(row, text):\n    return text[:9]\n")
    rewrites = [
        {"id": row["id"], "verdict": "replace", "text": row["wanted"].replace("Dear", "Hello")}
        for row in rows[::5]
    ]
    write_rows(project.folder / "verdicts.jsonl", rewrites)
    project.train()
    assert {"own_fault", "verdict"} <= {row["origin"] for row in project.sql("FROM pairs")}
    examples = pl.read_parquet(next(project.run.glob("work/pair-001*/examples.parquet")))
    taught = examples.filter(source="verdicts")["better"]
    assert {text.split()[0] for text in taught} == {"Dear", "Hello"}
