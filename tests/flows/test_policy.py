"""The policy that training chooses, what it costs, and the warnings of a run that does not work."""

from statistics import mean

import pytest
from support.project import Project, cli, concept_rows, write_rows

import selfcorrect

PRICES = {"cost.machine_price": 0.1, "cost.input_price": 1000, "cost.output_price": 4000}


@pytest.fixture
def priced(project):
    """One round adds one word and a draft lacks two, so the corrector alone is not enough."""
    write_rows(project.folder / "validation.jsonl", concept_rows()[20:55])
    write_rows(project.folder / "test.jsonl", concept_rows(4)[:35])
    project.configure({"problem.validation": "validation.jsonl", "loop.shard_size": 64})
    project.configure({"loop.iterations": 1, "inference.rounds": 1, **PRICES})
    return project


def test_the_budget_chooses_a_policy_that_evaluate_load_and_an_export_all_follow(priced):
    assert "The policy is: correct." in priced.train("cost.max_calls=0").err
    said = priced.train("cost.max_calls=3").err
    steps = selfcorrect.load(priced.run).settings.inference.policy
    assert f"The policy is: {', '.join(steps)}." in said and {"correct"} < set(steps)

    shipping = priced.evaluate()["shipping"]
    (ours,) = (each for each in shipping["systems"] if each["policy"] == steps)
    assert shipping["policy"] == steps and shipping["saving"] > 0
    cli("export", priced.run, "--out", priced.folder / "out")
    for folder in (priced.run, priced.folder / "out"):
        rows = cli("correct", folder, priced.folder / "test.jsonl").lines()
        values = [row["value"] for row in rows]
        assert sum(values) / len(values) == pytest.approx(ours["value"])
    drafted, _, written = shipping["texts"]["systems"]
    assert written["policy"] == steps and written["value"] == pytest.approx(ours["value"])
    assert written["length"] == pytest.approx(mean(len(row["text"].split()) for row in rows))
    assert (drafted["unchanged"], written["unchanged"]) == (35, 0)

    verdict = f"Verdict: {shipping['verdict']}"
    printed = cli("evaluate", priced.run).out
    assert printed.splitlines()[-1].startswith(verdict) and printed.count("similarity") == 2
    cli("report", priced.run)
    page = (priced.run / "report.html").read_text()
    assert all(words in page for words in ("money per 1,000 requests", "at p95", verdict))
    priced.train()
    assert selfcorrect.load(priced.run).settings.inference.policy is None


def test_a_useless_corrector_loses_to_plain_retries(priced):
    (priced.folder / "idle.py").write_text(
        "from plugins import *\nclass Idle(Adder):\n    def correct(self, requests, decoding):\n"
        "        return [selfcorrect.Completion(each.text) for each in requests]\n"
    )
    priced.configure({"corrector.kind": "idle.py:Idle", "cost.max_calls": 3, "loop.iterations": 2})
    assert priced.train().err.count("validation has stopped rising") == 1
    assert set(selfcorrect.load(priced.run).settings.inference.policy) <= {"resample", "reask"}
    assert priced.evaluate()["shipping"]["verdict"] == "do not ship"


def test_a_policy_in_the_settings_is_not_paid_for_in_training(priced):
    assert "policies" not in priced.train('inference.policy=["correct", "reask"]').err


def test_too_few_rows_cannot_tell(trained):
    said = cli("evaluate", trained.run, *(f"--set={k}={v}" for k, v in PRICES.items())).out
    assert "Verdict: cannot tell: only 8 prompts" in said


@pytest.mark.parametrize(
    ("check", "trick"),
    [("'ok' not in text and len(text) < 9", "an empty text"), ("len(text.split()) == 2", None)],
)
def test_check_and_train_warn_of_a_value_that_can_be_gamed(project, check, trick):
    (project.folder / "checks.py").write_text(
        f"def score(prompt, text):\n    return ({check}), 'it has the wrong length'"
    )
    project.configure({"problem.kind": "custom", "problem.value": "checks.py:score"})
    project.configure({"problem.target": 1, "loop.iterations": 1})
    for said in (cli("check", project.config).out, trained := project.train().err):
        assert (f"Failing drafts pass as {trick}" in said) if trick else ("gamed" not in said)
    assert "the validation split is too small" in trained


def test_a_pool_of_references_is_not_said_to_have_few_failing_drafts(project):
    given = ["loop.iterations=1", "loop.references=true", "loop.near_pairs=1"]
    assert "drafts fall short" not in project.train(*given, "loop.samples=0").err
    few = Project(project.folder / "few", rows=8)
    assert "drafts fall short" in few.train(*given, "loop.samples=1").err
