"""What a run trained from logs delivers, with labels and without."""

import json
import subprocess
import sys

import pytest
from support import sayings
from support.mock_server import answer, asked, choice
from support.project import cli, write_rows

import selfcorrect
from sc_storage.pool.manifest import Manifest
from sc_storage.run.evidence import RunEvidence

SHOUTED, PASSING, QUESTION, _, PADDED = sayings.rows(5, first=1005)
NEW_ROWS = [SHOUTED, PASSING, QUESTION, PADDED]


def steps(run, overrides=None):
    return [each.by for each in selfcorrect.load(run, overrides).correct_batch(NEW_ROWS)]


def test_with_no_labels_only_exact_repairs_are_delivered(trained_without_labels):
    rows = write_rows(trained_without_labels.folder / "new.jsonl", NEW_ROWS)
    shouted, passing, question, padded = cli("correct", trained_without_labels.run, rows).lines()
    assert (padded["text"], padded["by"], padded["passed"]) == (
        PADDED["draft"].strip(),
        "exact",
        True,
    )
    assert (passing["by"], passing["passed"], passing["declined"]) == (None, True, None)
    for line in (shouted, question):
        assert (line["text"], line["by"], line["passed"]) == (line["draft"], None, False)
        assert "label" in line["declined"]
    assert shouted["suggestion"] == SHOUTED["draft"].lower()


def test_train_says_how_many_labels_it_needs_and_how_to_give_them(trained_without_labels):
    said = trained_without_labels.said.out
    assert "need at least 16 more labels" in said and "selfcorrect review" in said
    assert (
        "selfcorrect review" in cli("status", trained_without_labels.run, "--json").json()["next"]
    )


def test_a_bar_of_0_delivers_everything(trained_without_labels):
    by = steps(trained_without_labels.run, {"inference.min_right": 0})
    assert by == ["correct", None, "correct", "exact"]


def test_labels_switch_on_the_kind_that_is_right_and_the_rest_is_asked_for_again(judged):
    results = selfcorrect.load(judged.run).correct_batch(NEW_ROWS)
    assert [each.by for each in results] == ["correct", None, "reask", "exact"]
    assert [each.text for each in results] == [sayings.wanted(row["prompt"]) for row in NEW_ROWS]
    assert results[2].suggestion == "the blue box is on shelf 1007."


def test_an_export_delivers_the_same_and_its_evidence_holds_no_text(judged, tmp_path):
    cli("export", judged.run, "--out", tmp_path / "export")
    assert steps(tmp_path / "export") == steps(judged.run)
    assert "shelf" not in (tmp_path / "export/corrector.json").read_text()


def test_evaluate_counts_each_step_by_kind_and_shows_a_wrong_repair_as_wrong(judged):
    delivery = judged.evaluate()["delivery"]
    counts = {(k["kind"], k["step"]): (k["right"], k["wrong"]) for k in delivery["kinds"]}
    assert counts == {
        ("the form alone", "exact"): (10, 0),
        ("do not shout", "correct"): (10, 0),
        ("do not shout", "retry"): (10, 0),
        ("do not ask", "correct"): (5, 5),
        ("do not ask", "retry"): (10, 0),
    }
    assert delivery["not_delivered"] == {"unproven": 10}
    bars = {bar["min_right"]: (bar["wrong"], bar["retries"]) for bar in delivery["other_bars"]}
    assert (bars[0], bars[0.8], bars[0.95]) == ((5, 0), (0, 10), (0, 20))
    blue = [each for each in delivery["examples"] if "blue" in each["draft"]]
    assert blue and {(each["outcome"], each["right"]) for each in blue} == {("held back", False)}
    cli("report", judged.run, "--out", judged.folder / "report.html")
    assert "held back (corrector); wrong" in (judged.folder / "report.html").read_text()


def test_the_evidence_has_every_failing_draft_but_those_of_the_test_split(judged):
    cases = RunEvidence(judged.run, Manifest.read(judged.run)).cases(1).cases
    splits = {str(row["id"]): row["split"] for row in judged.sql("SELECT id, split FROM prompts")}
    failing = {str(row["id"]) for row in sayings.rows() if sayings.FAULTS[row["id"] % 5]}
    assert {case.id for case in cases} == {id for id in failing if splits[id] != "test"}
    assert all(case.is_cross_fitted == (splits[case.id] == "train") for case in cases)


def test_what_a_corrector_knows_by_heart_is_no_evidence(tmp_path, prefect):
    changes = {"corrector.kind": "sayings.py:ByHeart", "evaluation.right": "sayings.py:right"}
    project = sayings.project_in(tmp_path, changes | {"loop.steps": 40}, sayings.rows(100))
    project.train()
    learned = json.loads((project.run / "checkpoints/corrector-001/prompts.json").read_text())
    evidence = RunEvidence(project.run, Manifest.read(project.run)).evidence(1)
    assert len(learned) > 10 and len(evidence.observations) > 20
    assert not any(each.right for each in evidence.observations)


def test_the_ready_made_judge_gives_labels(tmp_path, prefect, server):
    server.script = lambda body: answer(
        choice("Score: 1" if "blue" in asked(body) else "Score: 10")
    )
    judge = {"base_url": server.url, "model": "judge"}
    changes = {"evaluation.right": "judge", "evaluation.judge": judge}
    project = sayings.project_in(tmp_path, changes, sayings.rows(120))
    project.train()
    assert steps(project.run) == ["correct", None, None, "exact"]


NO_TORCH = """
import sys, selfcorrect
from selfcorrect.cli import main
assert main(["correct", sys.argv[1], sys.argv[2]]) == 0
print(selfcorrect.load(sys.argv[1]).correct("How many?", '{"seats": "107"}').text)
assert "torch" not in sys.modules
"""


def test_a_settings_file_repairs_with_no_run_and_no_torch(tmp_path):
    seats = {"type": "integer"}
    schema = {"type": "object", "properties": {"seats": seats}, "required": ["seats"]}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    config = tmp_path / "settings.toml"
    config.write_text('[[problem.values]]\nuse = "json_schema"\nschema = "schema.json"\n')
    drafts = ['```json\n{"seats": 4,}\n```', "{}", '{"seats": 10']
    rows = write_rows(tmp_path / "rows.jsonl", [{"prompt": "?", "draft": d} for d in drafts])
    done = subprocess.run([sys.executable, "-c", NO_TORCH, config, rows], capture_output=True)
    assert done.returncode == 0, done.stderr
    fenced, missing, cut_off, cast = map(json.loads, done.stdout.splitlines())
    assert (json.loads(fenced["text"]), fenced["by"], cast) == (
        {"seats": 4},
        "exact",
        {"seats": 107},
    )
    assert [(each["text"], each["passed"]) for each in (missing, cut_off)] == [
        (draft, False) for draft in drafts[1:]
    ]


def retried(tmp_path, draft, retry):
    (tmp_path / "checks.py").write_text(
        "def score(text):\n"
        "    count = text.split().count('very')\n"
        "    return 1 / (1 + count), 'remove the word \"very\"' if count else ''\n"
    )
    (tmp_path / "model.py").write_text(
        "from selfcorrect import *\n"
        "class Model(Generator):\n"
        "    def generate(self, prompts, decoding, samples, seeds):\n"
        f"        return [[Completion(**{retry!r})] for _ in prompts]\n"
    )
    config = tmp_path / "settings.toml"
    config.write_text('problem.value = "checks.py:score"\ngenerator.kind = "model.py:Model"\n')
    return selfcorrect.load(config).correct("Describe the trail.", draft)


@pytest.mark.parametrize(
    "retry", [{"text": "Sorry, I cannot help with that."}, {"text": "The trail", "cut_off": True}]
)
def test_a_refusal_or_a_stump_is_no_repair(tmp_path, retry):
    result = retried(tmp_path, "The trail is very steep and 4 km long.", retry)
    assert (result.text, result.passed, result.by) == (result.draft, False, None)
    assert result.declined


def test_a_retry_that_is_better_but_still_fails_is_returned_as_failing(tmp_path):
    better = "The trail is very steep and long."
    result = retried(tmp_path, "The trail is very steep and very long.", {"text": better})
    assert (result.text, result.passed, result.by, result.declined) == (
        better,
        False,
        "reask",
        None,
    )


@pytest.mark.parametrize(
    "opening",
    ["Here is the corrected text:\n\n", "Sorry about that! Here's a revised sentence without it: "],
)
def test_a_retry_is_delivered_without_its_word_to_whoever_asked_again(tmp_path, opening):
    result = retried(
        tmp_path, "The trail is very steep.", {"text": f"{opening}The trail is steep."}
    )
    assert (result.text, result.passed, result.by) == ("The trail is steep.", True, "reask")


def test_such_an_opening_stays_if_the_draft_has_one(tmp_path):
    answer = "Here is the corrected sentence: It is steep."
    assert retried(tmp_path, answer.replace("steep", "very steep"), {"text": answer}).text == answer
