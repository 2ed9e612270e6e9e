"""The commands that only read a run."""

import csv
import io
import json
import os
import subprocess
import sys

import duckdb
import polars as pl
import pytest
from support.project import COMMAND, Project, cli, concept_rows, contents, write_rows

from sc_sql.queries import audits


@pytest.mark.parametrize(
    "attack",
    [
        "COPY (SELECT 1) TO '{file}'",
        "WITH a AS (COPY (SELECT 1) TO '{file}') FROM a",
        "SELECT 1; COPY (SELECT 1) TO '{file}'",
        "DELETE FROM hypotheses",
        "CREATE TABLE t AS SELECT 1",
        "ATTACH '{run}/new.db'",
        "SET enable_external_access = true",
        "FROM read_text('{run}/settings.json')",
        "SELEC 1",
    ],
)
def test_sql_changes_and_reads_no_file(finished, attack):
    before, file = contents(finished.run), finished.run / "pool/pairs/pair-001.parquet"
    assert (
        "read-only"
        in cli("sql", finished.run, attack.format(file=file, run=finished.run), fails=True).err
    )
    assert contents(finished.run) == before and not (finished.run / "new.db").exists()


def test_the_views_have_their_public_columns(finished):
    promised = {
        "prompts": "prompt_id split prompt",
        "hypotheses": "hypothesis_id prompt_id text value feedback source parent_id iteration",
        "improving_pairs": "prompt_id worse_id better_id gain",
        "pairs": "iteration prompt_id worse_id better_id gain similarity feedback",
        "trajectories": "iteration split system prompt_id sample round text value",
    }
    for view, columns in promised.items():
        assert set(columns.split()) <= {
            row["column_name"] for row in finished.sql(f"DESCRIBE {view};")
        }
    assert set(promised) <= {row["name"] for row in finished.sql("SHOW TABLES")}


def test_text_is_never_a_formula_markup_or_a_terminal_code(finished):
    query = "SELECT '=1+1' AS a, -1 AS b, '[bold]x' || chr(27) || '[2J' AS c, 'nan'::DOUBLE AS d"
    assert list(csv.reader(io.StringIO(cli("sql", finished.run, query, "--format", "csv").out)))[1][
        :2
    ] == ["'=1+1", "-1"]
    assert r"[bold]x\x1b[2J" in cli("sql", finished.run, query).out
    assert finished.sql(query) == [{"a": "=1+1", "b": -1, "c": "[bold]x\x1b[2J", "d": None}]
    assert finished.sql("FROM prompts WHERE false") == []


def test_a_huge_result_streams(finished):
    pipeline = f"{COMMAND} sql {finished.run} 'FROM range(1000000000000)' --format csv | head -n 2"
    done = subprocess.run(pipeline, shell=True, capture_output=True, text=True, timeout=60)
    assert (done.stdout.split(), done.stderr) == (["range", "0"], "")


def test_readers_import_no_torch_no_prefect_and_none_of_the_runs_code(finished, tmp_path):
    run = str(finished.run)
    commands = [
        ["sql", run, "SELECT 1"],
        ["audit", run],
        ["status", run],
        ["report", run, "--out", str(tmp_path / "r.html")],
        ["init", "custom"],
    ]
    program = (
        "import sys; from selfcorrect.cli import main\n"
        f"assert not any(main(command) for command in {commands})\n"
        "assert not [m for m in sys.modules if m in ('torch', 'prefect') or 't_plugin_' in m]"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_pool_opens_in_plain_duckdb_and_polars(finished):
    files = [
        str(finished.run / name)
        for name in json.loads((finished.run / "manifest.json").read_text())["tables"]["hypotheses"]
    ]
    count = finished.sql("SELECT count(*) AS n FROM hypotheses")[0]["n"]
    assert len(duckdb.read_parquet(files)) == pl.read_parquet(files).height == count


def test_a_newer_format_and_a_folder_that_is_no_run_are_refused(trained):
    file = trained.run / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    assert "Upgrade selfcorrect" in cli("status", trained.run, fails=True).err
    assert "is not a run" in cli("audit", trained.folder, fails=True).err


@pytest.fixture(scope="module")
def flawed(tmp_path_factory, prefect):
    """A run with one of everything that the audits look for."""
    project = Project(tmp_path_factory.mktemp("flawed") / "project", rows=30)
    (project.folder / "babble.py").write_text(
        "from plugins import *\nclass Babbler(Adder):\n    def correct(self, requests, decoding):\n"
        "        return [selfcorrect.Completion('ok ' * 9, cut_off=True)] * len(requests)\n"
    )
    rows = [*concept_rows()[:30], {"id": "done", "concepts": ["cat"], "draft": "cat"}]
    write_rows(project.folder / "train.jsonl", rows)
    write_rows(project.folder / "validation.jsonl", concept_rows()[30:34])
    write_rows(
        project.folder / "test.jsonl", [{"id": "twin", "concepts": rows[0]["concepts"][::-1]}]
    )
    trained = project.train(
        "corrector.kind=babble.py:Babbler", "problem.validation=validation.jsonl"
    )
    assert "shared with training: 1" in trained.err
    return project


def audit(project, *arguments):
    return cli("audit", project.run, *arguments, "--format", "json").json()


def test_the_audits_find_what_is_wrong(flawed):
    found = audit(flawed)
    assert set(found) == set(audits()) and all(found.values())
    assert [(row["iteration"], row["source"]) for row in found["values"]] == [
        (0, "draft"),
        (0, "generator"),
        (2, "corrector"),
    ]
    assert ("train/done", "all at the target") in [
        (row["prompt_id"], row["reason"]) for row in found["unpaired"]
    ]
    assert found["diversity"][-1]["repeat_share"] == 0.5
    assert sum(row["pairs"] for row in found["pairs"]) == 48
    assert {row["seen_in"] for row in found["regressions"]} == {"explore", "validation"}
    assert [row["prompt_ids"] for row in found["leaks"]] == ["test/twin, train/1"]
    assert all(row["cut_off"] for row in found["unscored"])
    assert found["gaming"][-1]["warning"] == "much longer, repetitive"
    parent, child = found["lineage"]
    assert (child["parent_id"], parent["generation"]) == (parent["hypothesis_id"], -1)
    assert [
        row["generation"] for row in audit(flawed, "lineage", "--id", parent["hypothesis_id"])
    ] == [0, 1]
    assert "First 12 of" in cli("audit", flawed.run).out


def test_the_audits_are_quiet_on_a_sound_run(finished):
    assert [audit(finished, name) for name in ("regressions", "leaks", "unscored")] == [[], [], []]
    assert "Did you mean 'leaks'" in cli("audit", finished.run, "leak", fails=True).err
    assert "no hypothesis" in cli("audit", finished.run, "lineage", "--id", "0", fails=True).err


def test_status_shows_stages_and_the_next_step(finished, flawed):
    shown = cli("status", finished.run).out
    assert all(
        word in shown
        for word in ("2 of 2", "initialize", "explore", "learn", "Next: selfcorrect report")
    )
    assert "Next: selfcorrect evaluate" in cli("status", flawed.run).out


def test_no_text_can_close_an_artifacts_code_block(prefect):
    from sc_tasks.artifacts import fenced

    assert fenced("a\n```\n![x](y)") == "````text\na\n```\n![x](y)\n````"


def test_score_prints_readable_text_and_counts_failures(tmp_path):
    (tmp_path / "checks.py").write_text("def score(text): return 1 / len(text), text")
    (config := tmp_path / "settings.toml").write_text(
        '[problem]\nkind = "custom"\nvalue = "checks.py:score"\ntarget = 1'
    )
    rows = [{"prompt": "Go", "draft": draft} for draft in ("å", "苹果\x9b\u2028", "")]
    done = cli("score", config, write_rows(tmp_path / "rows.jsonl", rows))
    assert [line["value"] for line in done.lines()] == [1, 0.25, None]
    assert r"苹果\u009b\u2028" in done.out
    assert "Scored 2 drafts: mean value 0.625, 1 below the target of 1." in done.err
    assert "1 of 3 rows got no value. The first cause: ZeroDivisionError" in done.err


def test_a_table_whose_reader_has_gone_ends_quietly(finished):
    read, write = os.pipe()
    os.close(read)
    command = [COMMAND, "status", finished.run]
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    done = subprocess.run(command, stdout=write, stderr=subprocess.PIPE, env=buffered)
    os.close(write)
    assert (done.returncode, done.stderr) == (0, b"")
