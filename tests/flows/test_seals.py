"""A finished iteration is sealed, and the next one starts from its seal."""

import json
import os
import shutil

import pytest
from support.project import Project, cli, concept_rows, contents, files_holding, write_rows

from sc_core.base.digests import file_digest


def seal(project, iteration):
    return json.loads((project.run / f"seals/{iteration:03d}.json").read_text())


def test_a_seal_records_its_iteration_and_is_never_written_again(trained):
    first = seal(trained, 1)
    assert first["settings"]["loop.steps"] == 6
    assert first["holdings"]["offsets"]["train"][0]["end"] == (
        (trained.folder / "train.jsonl").stat().st_size
    )
    assert first["metrics"].keys() >= {"draft", "resampling", "corrector"}
    assert first["promotion"]["outcome"] == "promoted"
    assert "pool/pairs/pair-001.parquet" in first["files"]

    trained.train("loop.iterations=3", "loop.steps=2", "inference.rounds=1")
    cli("evaluate", trained.run, "--split", "validation", "--iteration", 1)
    assert seal(trained, 1) == first and seal(trained, 3)["settings"]["loop.steps"] == 2
    for path, sha256 in first["files"].items():
        is_pruned = path.startswith("checkpoints/corrector-000")
        assert is_pruned or file_digest(trained.run / path) == sha256
    answers = "FROM outputs WHERE split = 'validation' AND iteration = 1"
    assert len(trained.sql(answers)) == 4, "the new answers have replaced the sealed ones"


def test_a_night_takes_no_more_tasks_or_files_as_the_run_ages(tmp_path, prefect):
    """benchmarks/nights.py does this for thirty nights of fifty rows."""
    from sc_flows.loop import iterate

    project = Project(
        tmp_path / "project", {"problem.validation_share": 0.5, "loop.shard_size": 64}
    )
    rows = concept_rows(4)
    tasks, files = [], []
    for night in range(1, 6):
        write_rows(project.folder / "train.jsonl", rows[: 11 * night])
        iterate(str(project.run), str(project.config))
        tasks.append(len(project.attempts()))
        files.append(sum(path.is_file() for path in project.run.rglob("*")))
    assert tasks[4] == tasks[2]
    assert files[4] - files[3] == pytest.approx(files[2] - files[1], abs=2)
    measured = project.sql("FROM outputs WHERE iteration = 5 AND system = 'corrector'")
    assert len(measured) == len(project.sql("FROM prompts WHERE split = 'validation'"))
    assert len(project.sql("FROM outputs WHERE system = 'resampling'")) == len(measured)


def test_a_lost_file_is_named_and_restored_from_the_cache(trained):
    before = contents(trained.run)
    lost = [
        trained.run / "pool/pairs/pair-001.parquet",
        trained.run / "checkpoints/corrector-001/learned.json",
        trained.run / "seals/002.json",
    ]
    for path in lost:
        path.unlink()
    assert lost[0].name in cli("sql", trained.run, "SELECT 1", fails=True).err
    assert (
        lost[1].name in cli("correct", trained.run, trained.folder / "test.jsonl", fails=True).err
    )
    assert cli("status", trained.run, "--json").json()["state"] == "damaged"
    said = trained.train().err
    assert all(f"{path} is missing. It was restored" in said for path in lost)
    assert contents(trained.run) == before and trained.tasks_done() == []


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[80] ^= 0xFF
    path.write_bytes(content)


def test_an_altered_file_is_restored_from_the_mirror_before_it_is_read(trained):
    trained.configure({"compute.mirror": "mirror"})
    trained.train()
    shutil.rmtree(trained.run / "cache")
    shard = trained.run / "pool/hypotheses/score-000-00000.parquet"
    good = shard.read_bytes()
    flip_a_byte(shard)
    assert shard.name in cli("sql", trained.run, "FROM hypotheses", fails=True).err
    assert f"{shard} is damaged" in trained.train("loop.iterations=3").err
    assert shard.read_bytes() == good


def test_a_file_with_no_copy_stops_only_the_work_that_reads_it(trained):
    shutil.rmtree(trained.run / "cache")
    os.truncate(old_pairs := trained.run / "pool/pairs/pair-001.parquet", 10)
    assert str(old_pairs) in trained.train(fails=True).err
    said = trained.train("loop.iterations=3").err
    assert str(old_pairs) in said and "Iteration 3 finished" in said

    flip_a_byte(shard := trained.run / "pool/hypotheses/score-000-00000.parquet")
    refused = trained.train("loop.iterations=4", fails=True).err
    assert f"{shard} is damaged" in refused and "selfcorrect fork" in refused


def test_a_damaged_result_of_evaluate_is_made_again(trained):
    before = trained.sql("FROM outputs WHERE split = 'test' ORDER BY ALL")
    shutil.rmtree(trained.run / "cache")
    os.truncate(trained.run / "pool/trajectories/test-corrector-001-00000.parquet", 10)
    trained.evaluate()
    assert trained.sql("FROM outputs WHERE split = 'test' ORDER BY ALL") == before


def test_a_fork_of_a_log_without_some_rows_does_not_hold_them(project, tmp_path):
    rows = concept_rows()[:20]
    write_rows(project.folder / "train.jsonl", [{"concepts": ["zebra", "cat"]}, *rows])
    project.train("loop.iterations=1")
    write_rows(project.folder / "train.jsonl", rows)
    cli("fork", project.run, tmp_path / "fork")
    assert files_holding("zebra", project.run / "cache")
    assert not files_holding("zebra", tmp_path / "fork")
