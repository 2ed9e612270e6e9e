"""What the commands say of a run on logs."""

import json
import shutil

import pytest
from fastapi.testclient import TestClient
from support.gateway import create_app
from support.menu import logged_rows, menu_project
from support.project import cli, write_rows

import selfcorrect

GOOD = {"prompt": "Say cat and dog", "word": "cat", "draft": "She owns a cat and a dog today"}
MENDABLE = GOOD | {"draft": "She owns a and a dog today"}
#: The value looks among single words, so no text has this one.
HOPELESS = MENDABLE | {"word": "two words"}


@pytest.fixture(scope="module")
def logged(tmp_path_factory, tiny, prefect):
    """Trained and evaluated. Tests only read it."""
    project = menu_project(tmp_path_factory.mktemp("logged") / "project", tiny)
    hopeless = [HOPELESS | {"id": f"h{n}", "prompt": f"Say {n}"} for n in range(12)]
    write_rows(project.folder / "train.jsonl", logged_rows() + 2 * hopeless)
    project.trained = project.train().out
    project.before_evaluating = cli("status", project.run, "--json").json()
    project.metrics = project.evaluate()
    return project


def test_training_prints_the_repairs(logged):
    for said in ("the retry alone", "What your application gets", "selfcorrect review"):
        assert said in logged.trained


def test_the_metrics_agree_with_the_pool(logged):
    metrics, repairs = logged.metrics, logged.metrics["repairs"]
    (pool,) = logged.sql(
        "SELECT count(*) FILTER (draft_value < 1) AS failing, count(*) AS drafts, "
        "count(*) FILTER (draft_value < 1 AND value = 1) AS repaired "
        "FROM outputs WHERE split = 'test' AND system = 'corrector'"
    )
    assert (repairs["failing"], repairs["repaired"]["count"]) == (pool["failing"], pool["repaired"])
    assert metrics["rows"] == pool["drafts"] == 2 * metrics["prompts"]
    assert pool["repaired"] and 0 < repairs["retries"]["retry"]["repaired"]["of"] < pool["failing"]


def test_the_reasons_add_up_to_the_drafts_declined(logged, tmp_path):
    run = shutil.copytree(logged.run, tmp_path / "run")
    repairs = cli("evaluate", run, "--json", "--set=inference.min_confidence=1.0").json()["repairs"]
    assert sum(repairs["reasons"].values()) == repairs["declined"]["count"] == repairs["failing"]
    assert repairs["reasons"]["unsure"]


def test_a_measure_of_rightness_can_be_added_without_training_again(logged, tmp_path):
    def trained():
        units = json.loads((run / "manifest.json").read_text())["units"]
        return {name: unit["key"] for name, unit in units.items() if unit["sealed"]}

    run = shutil.copytree(logged.run, tmp_path / "run")
    before = trained()
    said = logged.train("evaluation.right=gold.py:right", run=run).out
    assert "and 0 with no label" in said and trained() == before
    assert "gold.py" in logged.train("evaluation.right=no_gold.py:right", run=run, fails=True).err


def test_correct_says_which_drafts_it_declined_and_counts_them(logged, tmp_path):
    file = write_rows(tmp_path / "rows.jsonl", [GOOD, MENDABLE, HOPELESS])
    result = cli("correct", logged.run, file, "--set=inference.min_right=0")
    good, mended, hopeless = result.lines()
    assert not (good["declined"] or mended["declined"]) and (good["text"], mended["value"]) == (
        GOOD["draft"],
        1,
    )
    assert (hopeless["text"], hopeless["declined"]) == (HOPELESS["draft"], "no edit made it pass")
    assert "Of 3 drafts, 2 failed: 1 repaired, 1 declined." in result.err
    assert "1: no edit made it pass" in result.err


def test_the_server_repairs_a_chats_last_turn_and_counts_what_it_declines(logged):
    client = TestClient(
        create_app(selfcorrect.load(logged.run, {"inference.min_right": 0}), "key", 4, 4)
    )

    def chat(row, turns=2):
        said = [("user", row["prompt"]), ("assistant", row["draft"])][:turns]
        body = {"messages": [{"role": r, "content": text} for r, text in said], "word": row["word"]}
        return client.post("/v1/chat/completions", json=body).json()

    assert client.get("/v1/counts").status_code == 401
    client.headers["authorization"] = "Bearer key"
    assert "cat" in chat(MENDABLE)["choices"][0]["message"]["content"].split()
    assert chat(HOPELESS)["selfcorrect"]["declined"] == "no edit made it pass"
    assert client.post("/v1/correct", json=HOPELESS).json()["declined"] == "no edit made it pass"
    assert "End `messages` with the assistant's turn" in chat(GOOD, 1)["error"]["message"]
    expected = {"drafts": 3, "failing": 3, "repaired": 1, "declined_none": 2}
    assert expected.items() <= client.get("/v1/counts").json().items()


def test_an_export_says_what_it_keeps_of_the_log(logged, tmp_path):
    cli("export", logged.run, "--out", out := tmp_path / "out")
    card = (out / "README.md").read_text()
    kept = (out / "patch.json").read_text()
    assert "She owns a" in kept and not any(row["answer"] in kept for row in logged_rows())
    assert "only words and phrases that 3 or more training rows share" in card
    assert "| recorded retries |" in card and "Passing drafts changed: 0" in card
    (pool,) = logged.sql("SELECT count(value) AS texts FROM hypotheses")
    assert f"{pool['texts']} scored texts" in card and str(logged.folder) not in card


def test_the_report_shows_repairs_and_declined_drafts(logged, tmp_path):
    run = shutil.copytree(logged.run, tmp_path / "run")
    cli("report", run)
    page, repairs = (run / "report.html").read_text(), logged.metrics["repairs"]
    assert (
        "<td>recorded retries</td>" in page and "does not say whether the repairs are right" in page
    )
    assert page.count('data-kind="fix"') == repairs["repaired"]["count"]
    assert page.count('data-kind="declined"') == repairs["declined"]["count"] > 0


def test_the_retries_saved_are_shown_beside_the_retries_learned_from(logged, tmp_path):
    (real,) = logged.sql(
        "SELECT count(DISTINCT worse_id) AS n FROM pairs WHERE origin IN ('retry', 'fix')"
    )
    last = logged.metrics["retries_saved"][-1]
    assert last["learned_from"] == real["n"] > 0
    # With no labels, every repair is held back.
    assert last["saved"] == 0 < last["repaired"]
    cli("report", logged.run, "--out", tmp_path / "report.html")
    assert "Retries saved, by retries learned from" in (tmp_path / "report.html").read_text()


def test_status_counts_the_stages_of_logs_and_asks_for_labels(logged):
    status = logged.before_evaluating
    assert {"survey", "make texts"} <= {row["stage"] for row in status["stages"]}
    assert "selfcorrect review" in status["next"]
    (pool,) = logged.sql(
        "SELECT count(*) AS hypotheses, count(*) FILTER (source = 'spoiled') AS texts_spoiled, "
        "count(*) FILTER (source = 'draft' AND value < 1) AS drafts_failing FROM hypotheses"
    )
    assert pool.items() <= status["counts"].items()


def test_the_audits_show_origins_and_do_not_take_corruptions_for_gaming(logged):
    found = cli("audit", logged.run, "--format", "json").json()
    assert {"spoiled", "retry"} <= {row["origin"] for row in found["origins"]}
    assert sum(row["pairs"] for row in found["origins"]) == 10 * 8
    assert sum(row["share"] for row in found["origins"]) == pytest.approx(1)
    assert "spoiled" not in [row["source"] for row in found["gaming"]]
