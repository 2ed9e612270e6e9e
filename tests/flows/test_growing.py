"""Runs that take in new rows, a changed value and changed settings."""

import json
import shutil

import pytest
from support.logs import warnings_said
from support.notices import LogProject, notices
from support.project import Project, cli, concept_rows, contents, write_rows

import selfcorrect

CHECKS = """
import pathlib, time

def score(prompt, text):
    if pathlib.Path(__file__).with_name("slow").exists() and prompt.startswith("Say: {slow}"):
        time.sleep(5)
    words = prompt.removeprefix("Say: ").split(", ")
    return (sum(word in text.split() for word in words) / len(words)) ** {power}
"""


def append(file, rows, end="\n"):
    with file.open("a") as opened:
        opened.write("\n".join(map(json.dumps, rows)) + end)


def splits(project):
    rows = project.sql("FROM prompts JOIN arrivals USING (prompt_id) WHERE split <> 'test'")
    return {row["prompt_id"]: (row["prompt"], row["iteration"]) for row in rows}


def status(project):
    return cli("status", project.run, "--json").json()


def write_checks(project, power=1, slow="none"):
    (project.folder / "checks.py").write_text(CHECKS.format(power=power, slow=slow))


@pytest.fixture
def custom(project):
    """With a value of the user's own, and one iteration."""
    write_checks(project)
    project.configure({"problem.kind": "custom", "problem.value": "checks.py:score"})
    project.configure({"loop.iterations": 1, "problem.target": 1})
    return project


def test_new_rows_join_the_next_iteration_and_old_ones_stay_as_they_are(trained):
    before, files, old = splits(trained), contents(trained.run)["pool"], concept_rows()[:20]
    repeats = [row | {"note": "again"} for row in old]
    append(trained.folder / "train.jsonl", concept_rows()[20:40] + repeats)
    assert "They join with iteration 3" in trained.train().err and splits(trained) == before
    printed = trained.train("loop.iterations=3")
    after = splits(trained)
    assert before.items() < after.items() and len(after) == 60
    assert {iteration for _, iteration in after.values()} == {0, 3}
    assert not trained.sql("SELECT prompt FROM prompts GROUP BY 1 HAVING count(DISTINCT split) > 1")
    kept = {name: sha for name, sha in files.items() if name.startswith(("prompts", "hypotheses"))}
    assert kept.items() < contents(trained.run)["pool"].items()
    drafted = trained.sql(
        "SELECT DISTINCT arrivals.iteration FROM hypotheses JOIN arrivals USING (prompt_id) "
        "WHERE source = 'generator' AND hypotheses.iteration = 3"
    )
    assert drafted == [{"iteration": 3}]

    first, second, third = status(trained)["iterations"]
    assert first["row_set"] == second["row_set"] != third["row_set"]
    assert third["rows"] == sum(name.startswith("validation/") for name in after) > first["rows"]
    assert all(each["row_set"] in printed.out for each in (first, third))
    assert status(trained)["promotions"][-1]["rows"] == third["rows"]
    assert "Tasks done: 0." in trained.train("loop.iterations=3").err
    assert trained.evaluate()["prompts"] == 8
    cli("report", trained.run)
    assert "From iteration 3 on" in (trained.run / "report.html").read_text()


@pytest.mark.parametrize("source", ["logs", "logs/*.jsonl"])
def test_a_folder_gains_and_loses_files_and_has_a_torn_and_a_bad_line(project, source):
    (logs := project.folder / "logs").mkdir()
    rows = concept_rows()
    (logs / "a.jsonl").write_bytes("".join(f"{json.dumps(row)}\r" for row in rows[:15]).encode())
    project.configure({"problem.train": source})
    project.train("loop.iterations=1")
    (logs / "a.jsonl").unlink()
    append(logs / "b.jsonl", [*rows[15:25], {"concepts": None}, rows[0]], end='\n{"concepts": ["c')
    said = project.train().err
    assert "b.jsonl, line 11" in said and "not whole" in said and len(splits(project)) == 25
    counts = status(project)["counts"]
    assert (counts["dropped_bad_rows"], counts["dropped_rows_held_already"]) == (1, 1)
    with (logs / "b.jsonl").open("a") as file:
        file.write('at"]}\n')
    project.train("loop.iterations=3")
    assert [row for row in splits(project).values() if row[1] == 3] == [("Say: cat", 3)]


def test_many_bad_rows_stop_an_intake_until_they_are_mended(trained):
    good = (file := trained.folder / "train.jsonl").read_text()
    append(file, [{"concept": "cat"}] * 5)
    assert "train.jsonl, line 21" in trained.train("loop.iterations=3", fails=True).err
    file.write_text(good)
    append(file, concept_rows()[20:25])
    trained.train("loop.iterations=3")
    assert len(splits(trained)) == 25


def test_a_new_row_that_asks_what_a_test_row_asks_is_left_out(trained):
    append(trained.folder / "train.jsonl", concept_rows()[-1:])
    assert "dropped repeats across files: 1" in trained.train("loop.iterations=3").err
    assert len(splits(trained)) == 20


def test_a_resumed_iteration_keeps_its_rows_and_later_ones_wait(trained):
    append(trained.folder / "train.jsonl", concept_rows()[20:25])
    trained.fail_at("learn", "lasting", after=4)
    trained.train("loop.iterations=3", fails=True)
    append(trained.folder / "train.jsonl", concept_rows()[25:30])
    assert "Resuming from the checkpoint at step 4" in trained.train("loop.iterations=4").err
    assert sorted(row[1] for row in splits(trained).values()) == [0] * 20 + [3] * 5 + [4] * 5


def test_an_unfinished_first_iteration_follows_rows_that_were_replaced(project):
    project.fail_at("learn", "lasting")
    project.train("loop.iterations=1", fails=True)
    write_rows(project.folder / "train.jsonl", concept_rows()[20:35])
    project.train("loop.iterations=1")
    prompts = {f"Say: {', '.join(row['concepts'])}" for row in concept_rows()[20:35]}
    assert {prompt for prompt, _ in splits(project).values()} == prompts


def test_a_changed_value_rescores_and_keeps_every_draft_and_the_old_scores(custom):
    custom.configure({"evaluation.temperatures": [0.8], "inference.rounds": 1})
    custom.train()
    texts = "SELECT hypothesis_id, value FROM hypotheses WHERE iteration = 0 ORDER BY 1"
    drafts = "SELECT prompt_id, text, value FROM outputs WHERE system = 'draft' ORDER BY 1"
    before, drafted = custom.sql(texts), custom.sql(drafts)
    write_checks(custom, power=2)
    assert "but not used yet: problem.value" in custom.train().err
    assert custom.sql(texts) == before
    assert "Drafting" not in (said := custom.train("loop.iterations=2").err)
    assert "Collecting" not in said
    for query, old in [(texts, before), (drafts, drafted)]:
        assert custom.sql(query) == [r | {"value": pytest.approx(r["value"] ** 2)} for r in old]
    old = custom.sql("SELECT hypothesis_id, value FROM scores WHERE value_version = 1 ORDER BY 1")
    assert old == before
    assert [row["value_version"] for row in status(custom)["iterations"]] == [1, 2]
    assert "Tasks done: 0." in custom.train("loop.iterations=2").err

    sides = f"{custom.run}@1", f"{custom.run}@2", "--json"
    assert not cli("compare", *sides).json()["same_value"]
    cli("evaluate", custom.run, "--split", "validation", "--iteration", 1)
    assert cli("compare", *sides).json()["same_value"]
    assert "edited" not in cli("export", custom.run, "--out", custom.folder / "out").err


def test_a_value_that_made_no_pair_is_mended_with_no_draft_lost(custom):
    write_checks(custom, power=0)
    assert "No pair exists" in custom.train(fails=True).err
    drafted = custom.sql("SELECT hypothesis_id FROM hypotheses ORDER BY 1")
    write_checks(custom)
    custom.fail_at("learn", "lasting")
    custom.train(fails=True)
    assert len(custom.events("generate")) == 2, "once for each shard"
    assert custom.sql("SELECT hypothesis_id FROM hypotheses ORDER BY 1") == drafted


def test_a_change_that_fails_leaves_the_served_corrector_as_it_was(custom):
    custom.train()
    custom.train("loop.iterations=2", "problem.value=checks.py:scor", fails=True)
    with warnings_said() as said:
        assert selfcorrect.load(custom.run).correct("Say: cat, dog", "cat").value == 1
    assert not said
    custom.train("loop.iterations=2")
    assert [row["value_version"] for row in status(custom)["iterations"]] == [1, 1]


def test_a_timeout_is_no_lasting_null(custom):
    custom.configure({"problem.value_seconds": 0.3, "problem.value_retries": 0, "loop.samples": 2})
    custom.configure({"problem.failure_budget": 1, "inference.rounds": 1})
    custom.configure({"problem.validation": "validation.jsonl"})
    slow = concept_rows()[0]["concepts"]
    write_checks(custom, slow=", ".join(slow))
    rows = [{"concepts": [*slow, "more"]}, *concept_rows()[20:23]]
    write_rows(custom.folder / "validation.jsonl", rows)
    (custom.folder / "slow").touch()
    custom.train()
    nulls = (
        "SELECT (FROM hypotheses SELECT count(*) WHERE value IS NULL) AS pool, "
        "(FROM outputs SELECT count(*) WHERE value IS NULL AND system = 'draft') AS drafts"
    )
    assert all(custom.sql(nulls)[0].values())
    (custom.folder / "slow").unlink()
    custom.train("loop.iterations=2")
    assert custom.sql(nulls) == [{"pool": 0, "drafts": 0}]
    assert not custom.sql("FROM scores WHERE value IS NULL")
    assert "Tasks done: 0." in custom.train("loop.iterations=2").err


def test_settings_change_from_the_next_iteration_and_each_records_its_own(trained):
    changes = "loop.steps=3", "loop.pairing=any", "inference.rounds=1"
    before = contents(trained.run)["pool"]
    assert "not used yet" in trained.train(*changes).err
    assert selfcorrect.load(trained.run).settings.inference.rounds == 3
    trained.train(*changes, "loop.iterations=3")
    assert len(trained.events("learn")) == 3
    assert selfcorrect.load(trained.run).settings.inference.rounds == 1
    steps = trained.sql("SELECT value FROM settings WHERE key = 'loop.steps' ORDER BY iteration")
    assert [row["value"] for row in steps] == ["6", "6", "3"]
    kept = {name: sha for name, sha in before.items() if "resampling" not in name}
    assert kept.items() < contents(trained.run)["pool"].items()
    assert "Tasks done: 0." in trained.train(*changes, "loop.iterations=3").err


def test_an_unfinished_iteration_follows_a_further_change(trained, finished, tmp_path):
    trained.fail_at("learn", "lasting", after=3)
    trained.train("loop.iterations=3", "loop.steps=9", fails=True)
    trained.train("loop.iterations=3", "loop.steps=2")
    straight = Project(tmp_path / "straight")
    shutil.copytree(finished.run, straight.run)
    straight.train("loop.iterations=3", "loop.steps=2")
    assert contents(trained.run) == contents(straight.run)


def test_editing_the_test_file_never_blocks_training(trained):
    (test := trained.folder / "test.jsonl").write_text("{ half a row")
    trained.train("loop.iterations=3")
    test.unlink()
    trained.train("loop.iterations=4")
    write_rows(test, concept_rows()[-3:])
    assert trained.evaluate()["prompts"] == 3
    counted = "SELECT count(DISTINCT prompt_id) AS n FROM {} WHERE split = 'test'"
    assert [trained.sql(counted.format(view)) for view in ("prompts", "outputs")] == [
        [{"n": 3}]
    ] * 2


def test_new_logs_are_spoiled_and_a_changed_value_spoils_all_anew(tmp_path, tiny, prefect):
    changes = {"loop.iterations": 1, "loop.steps": 4, "loop.repairs": 2, "inference.rounds": 1}
    project = LogProject(tmp_path / "project", tiny("encoder"), changes, notices(60))
    project.train()
    append(project.log, notices(100)[60:])
    project.train("loop.iterations=2")
    spoiled = (
        "SELECT DISTINCT arrivals.iteration FROM hypotheses JOIN arrivals USING (prompt_id) "
        "WHERE source = 'spoiled' AND hypotheses.iteration = {} ORDER BY 1"
    )
    assert project.sql(spoiled.format(2)) == [{"iteration": 2}]
    paired = "FROM pairs JOIN arrivals USING (prompt_id) WHERE arrivals.iteration = 2"
    assert project.sql(paired)
    project.configure({"problem.values": [{"use": "terms"}, {"use": "length", "min": 9}]})
    project.train("loop.iterations=3", "corrector.learning_rate=0.001")
    assert project.sql(spoiled.format(3)) == [{"iteration": 0}, {"iteration": 2}]
    assert project.sql("SELECT target FROM run") == [{"target": 2}]
