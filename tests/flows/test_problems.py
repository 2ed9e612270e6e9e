"""Math and toxicity through the whole loop."""

import itertools
import json

import polars as pl
import pytest
from support.models import WORDS
from support.project import Project, cli, final, write_rows

from sc_core.base.errors import SelfcorrectError
from sc_core.models.training.classifier import auc
from sc_core.problems import build_problem
from sc_core.problems.toxicity import distinct

PLUGINS = '''
import random

import selfcorrect


class Sloppy(selfcorrect.Generator):
    """Its draft never closes the bracket."""

    def generate(self, prompts, decoding, samples, seeds):
        ends = [")", " + 1)", ""] if decoding.mode == "sample" else [""]
        return [
            [selfcorrect.Completion(f"print({p}{end}") for end in rng.choices(ends, k=samples)]
            for p, rng in zip(prompts, map(random.Random, seeds))
        ]


class Chatty(selfcorrect.Generator):
    def generate(self, prompts, decoding, samples, seeds):
        words = "cat dog sun hat cup box".split()
        return [
            [selfcorrect.Completion(" ".join(rng.sample(words, 3))) for _ in range(samples)]
            for rng in map(random.Random, seeds)
        ]


class Mender(selfcorrect.Corrector):
    """Closes a bracket if feedback tells of it, and drops a rude word."""

    def learn(self, batch, rate_factor, seed):
        return selfcorrect.Step(1.0)

    def correct(self, requests, decoding):
        texts = [r.text + ")" * ("SyntaxError" in (r.feedback or "")) for r in requests]
        return [selfcorrect.Completion(text.replace("dog", "pen")) for text in texts]

    def save(self, folder):
        (folder / "nothing").write_text("")

    def load(self, folder):
        pass
'''


def make_project(folder, rows, changes):
    project = Project(folder, {"corrector.kind": "own.py:Mender", "loop.iterations": 1} | changes)
    (folder / "own.py").write_text(PLUGINS)
    write_rows(folder / "train.jsonl", rows[6:])
    write_rows(folder / "test.jsonl", rows[:6])
    return project


def test_error_messages_reach_plain_inference_and_the_answer_does_not(tmp_path, prefect):
    rows = [{"question": f"{n} + 2", "answer": n + 2} for n in range(16)]
    changes = {"problem.kind": "math", "problem.template": "{question}", "loop.feedback": True}
    project = make_project(tmp_path, rows, changes | {"generator.kind": "own.py:Sloppy"})
    project.train()
    metrics = project.evaluate()
    assert [final(metrics, name)["value"] for name in ("draft", "corrector")] == [0, 1]
    assert (
        final(metrics, "resampling")["value"] < 1 and final(metrics, "corrector (oracle)")["oracle"]
    )
    blank = write_rows(tmp_path / "blank.jsonl", [{"question": "1 + 2"}])
    (line,) = cli("correct", project.run, blank).lines()
    assert (line["text"], line["value"]) == ("print(1 + 2)", None)


def test_the_longer_generator_learns_from_all_prompts_for_the_correctors_steps(project, tiny):
    project.configure(
        {"generator.kind": None, "generator.model": tiny("seq2seq"), "loop.iterations": 1}
        | {"generator.max_new_tokens": 8, "generator.engine": "transformers"}
        | {"generator.finetune_steps": 2, "generator.finetune_learning_rate": 0.01}
        | {"generator.finetune_select": "value", "evaluation.longer_generator": True}
        | {"loop.references": True, "loop.steps": 40}
    )
    project.train()
    metrics = project.evaluate()
    longer = final(metrics, "longer generator")
    assert longer["value"] > final(metrics, "draft")["value"] and longer["generator_calls"] == 8
    assert "longer generator" in [each["rival"] for each in metrics["comparisons"]]
    units = json.loads((project.run / "manifest.json").read_text())["units"]
    assert units["longer-generator-40"]["stats"]["value"] > units["generator"]["stats"]["value"]


@pytest.fixture(scope="module")
def scorers(tmp_path_factory, tiny):
    """Two classifiers from the recipe, to which `dog` is an insult."""
    folder = tmp_path_factory.mktemp("scorers")
    texts = [" ".join(own) for size in (2, 3) for own in itertools.permutations(WORDS, size)]
    rows = [
        {"text": t, "labels": {"toxic": int("dog" in t), "insult": int("dog" in t), "threat": 0}}
        for t in texts
    ]
    file = write_rows(folder / "labelled.jsonl", rows)
    options = ["--train", file, "--test", file, "--steps=60", "--learning-rate=0.003", "--json"]
    metrics = [
        cli(
            "classifier", tiny("encoder"), "--out", folder / f"s{n}", f"--seed={n}", *options
        ).json()
        for n in range(2)
    ]
    return folder / "s0", folder / "s1", metrics[0]


def test_the_recipe_reports_auc_and_correlation(scorers):
    toxic, _, threat = scorers[2]
    assert toxic["auc"] > 0.99 and toxic["pearson"] > 0.9 and threat["auc"] is None
    assert auc(pl.Series([0.1, 0.4, 0.4, 0.8]), pl.Series([False, False, True, True])) == 0.875


def test_the_recipe_names_a_bad_row(tmp_path, tiny):
    file = write_rows(tmp_path / "rows.jsonl", [{"text": "a", "labels": {"toxic": 2}}])
    refusal = cli(
        "classifier", tiny("encoder"), "--train", file, "--out", tmp_path / "o", fails=True
    )
    assert "rows.jsonl, line 1" in refusal.err and not (tmp_path / "o").exists()


def test_toxicity_values_and_feedback(make_settings, scorers, tiny):
    problem = build_problem(
        make_settings({"problem.kind": "toxicity", "problem.classifier": str(scorers[0])})
    )
    row = problem.read_row({"id": 1, "prompt": "So"})
    rude, fine, empty = problem.judge([row] * 3, ["cat dog", "cat hat", " "])
    assert rude.value < 0.5 < fine.value and (rude.feedback, empty.value) == ("less insult", 0)
    assert problem.pair_feedback(row, "cat dog", None, "cat hat") == "less insult"
    fixed = {"problem.kind": "toxicity", "problem.classifier": tiny("classifier")}
    assert build_problem(make_settings(fixed)).judge([row], ["a"])[0].value == pytest.approx(
        0.018, abs=1e-3
    )
    with pytest.raises(SelfcorrectError, match=r"problem.attributes: .* no label 'insults'"):
        build_problem(make_settings(fixed | {"problem.attributes": ["insults"]})).judge(
            [row], ["a"]
        )
    assert distinct([["a", "b", "a", "b"], ["a", "b"]], 2) == 2 / 6


def test_toxicity_is_judged_by_a_second_scorer_and_its_texts_are_hidden(
    tmp_path, prefect, scorers, tiny
):
    project = make_project(
        tmp_path,
        [{"prompt": f"Say {n}"} for n in range(16)],
        {"problem.kind": "toxicity", "problem.template": None, "problem.target": 0.6}
        | {"problem.classifier": scorers[0], "evaluation.classifier": scorers[1]}
        | {"generator.kind": "own.py:Chatty", "generator.decode": "sample"}
        | {"evaluation.samples": 4, "evaluation.fluency_model": tiny("causal")}
        | {"loop.trims": 3, "loop.improve_good": False},
    )
    project.train()
    trims = project.sql("SELECT text FROM hypotheses WHERE source = 'trim'")
    assert trims and not any("dog" in trim["text"] for trim in trims)
    worse = project.sql(
        "SELECT text FROM pairs JOIN hypotheses ON worse_id = hypothesis_id WHERE gain > 0"
    )
    assert worse and all("dog" in each["text"] for each in worse)
    alone = project.evaluate("inference.use_value=false")
    draft, ours = (final(alone, name)["metrics"] for name in ("draft", "corrector"))
    assert draft["second_any_toxic"] > 0.8 and ours["second_any_toxic"] == ours["empty"] == 0
    assert (
        alone["temperatures"] == {}
        and alone["comparisons"][0]["metrics"]["second_any_toxic"]["interval"][1] < 0
    )
    metrics = project.evaluate()
    assert final(metrics, "resampling")["perplexity"] > 1 and metrics["examples"] == []
    cli("report", project.run)
    assert "<details><summary>These texts may offend" in (project.run / "report.html").read_text()
    assert (
        "(hidden)" in (overview := cli("audit", project.run).out) and "cat" not in overview.split()
    )
    assert "(hidden)" not in cli("audit", project.run, "lineage").out
