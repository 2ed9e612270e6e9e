"""Every edit model through the commands, on the rewrite problem."""

import itertools
import shutil

import pytest
from fastapi.testclient import TestClient
from support.editing import KINDS, edit_settings
from support.gateway import create_app
from support.models import WORDS
from support.project import Project, cli, final, write_rows

import selfcorrect
from selfcorrect.report.results import caveats

ROWS = [
    {"draft": f"we eat {a} and {b} today", "references": [f"we ate {a} and {b} today"]}
    for a, b in itertools.permutations(WORDS, 2)
]


@pytest.mark.parametrize("kind", KINDS)
def test_train_evaluate_export_and_serve(kind, tmp_path, tiny, prefect):
    changes = edit_settings(kind, tiny)
    changes |= {f"corrector.options.{k}": v for k, v in changes.pop("corrector.options").items()}
    changes |= {"problem.kind": "rewrite", "problem.template": None, "problem.metric": "ter"}
    changes |= {"generator.kind": None, "inference.use_value": False, "inference.rounds": 1}
    changes |= {"loop.explore": "pool", "loop.keep_share": 0.3}
    changes |= {"loop.steps": 40, "loop.batch_size": 8, "loop.shard_size": 64}
    project = Project(tmp_path / "project", changes | {"compute.checkpoint_steps": 50})
    write_rows(project.folder / "train.jsonl", ROWS[:-6])
    test = write_rows(project.folder / "test.jsonl", ROWS[-6:])
    project.train()
    metrics = project.evaluate()
    ours, copy = final(metrics, "corrector"), final(metrics, "draft")
    assert ours["metrics"]["ter"] < copy["metrics"]["ter"] and ours["unchanged"] < copy["unchanged"]
    assert [(c["rival"], c["metrics"]["ter"]["verdict"]) for c in metrics["comparisons"]] == [
        ("draft", "ahead"), ("shorten", "ahead"),
    ]  # fmt: skip
    assert "disagree" not in " ".join(caveats(metrics))
    metrics["comparisons"][0]["verdict"] = "behind"
    assert "The checker and ter disagree on corrector against draft" in " ".join(caveats(metrics))

    lines = cli("correct", project.run, test, "--explain").lines()
    assert all(line["value"] is None for line in lines) and "[-eat-]" in lines[0]["marked"]
    cli("export", project.run, "--out", tmp_path / "export")
    shutil.rmtree(project.folder)
    loaded, draft = selfcorrect.load(tmp_path / "export"), ROWS[-6]["draft"]
    with TestClient(create_app(loaded, None, 4, 4)) as client:
        served = client.post("/v1/correct", json={"draft": draft}).json()
        chat = {"messages": [{"role": "user", "content": draft}]}
        (choice,) = client.post("/v1/chat/completions", json=chat).json()["choices"]
    assert choice["message"]["content"] == served["text"]
    assert loaded.correct(draft=draft).text == served["text"] == lines[0]["text"]
