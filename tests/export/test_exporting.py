"""What an export is checked for, and what its card and a run's report say."""

import json
import re
import shutil

import pytest
from support.logs import warnings_said
from support.project import ROOT, Project, cli, write_rows

import selfcorrect

FLAWS = """
import os, uuid
from plugins import *

class Flawed(Adder):
    def export(self, folder):
        if os.environ["FLAW"] == "forgets":
            self.learned = []
        return {} if os.environ["FLAW"] == "writes nothing" else super().export(folder)

    def correct(self, requests, decoding):
        if os.environ.get("FLAW") == "varies":
            return [selfcorrect.Completion(uuid.uuid4().hex) for _ in requests]
        return super().correct(requests, decoding)
"""
VALUE = "def score(prompt, text):\n    return len(text.split()) / 3\n"


@pytest.fixture(scope="module")
def own(tmp_path_factory, prefect):
    """A run with a corrector and a value of the user's own. One round leaves drafts short."""
    project = Project(tmp_path_factory.mktemp("own") / "project", rows=10)
    (project.folder / "flaws.py").write_text(FLAWS)
    (project.folder / "checks.py").write_text(VALUE)
    project.configure(
        {
            "problem.kind": "custom",
            "problem.value": "checks.py:score",
            "problem.target": 1,
            "corrector.kind": "flaws.py:Flawed",
            "loop.iterations": 1,
            "inference.rounds": 1,
        }
    )
    project.train()
    return project


@pytest.mark.parametrize(
    ("flaw", "said"),
    [
        ("forgets", "differs from the trained corrector in 4 of 4"),
        ("writes nothing", "learned.json"),
    ],
)
def test_an_export_unlike_its_corrector_is_refused(own, tmp_path, monkeypatch, flaw, said):
    monkeypatch.setenv("FLAW", flaw)
    refused = cli("export", own.run, "--out", tmp_path / "out", fails=True)
    assert said in refused.err and "your corrector's `export`" in refused.err
    assert not list(tmp_path.iterdir())


def test_a_corrector_whose_texts_vary_is_exported_with_a_warning(own, tmp_path, monkeypatch):
    monkeypatch.setenv("FLAW", "varies")
    assert "export is unchecked" in cli("export", own.run, "--out", tmp_path / "out").err


def test_the_check_leaves_nothing_in_the_export_and_the_card_names_no_unused_model(
    finished, tmp_path
):
    assert "corrects 4 drafts as the run" in cli("export", finished.run, "--out", tmp_path).err
    assert [path.name for path in (tmp_path / "files").iterdir()] == ["plugins.py"]
    card = (tmp_path / "README.md").read_text()
    assert "A `plugins.py:Adder` corrector, trained by self-corrective" in card
    assert "flan-t5" not in card and "A corrector for `plugins.py:Forgetful`" in card


def test_a_built_in_corrector_is_checked_too(tmp_path, monkeypatch):
    from sc_core.models.loading.language_model import LanguageModel

    run = shutil.copytree(ROOT / "tests/promises/format-1", tmp_path / "stored") / "run"
    cli("export", run, "--out", tmp_path / "sound")
    assert "trained from `model` by" in (tmp_path / "sound/README.md").read_text()
    save = LanguageModel.save

    def save_another_start(model, folder):
        model.network.generation_config.forced_bos_token_id = 7
        save(model, folder)

    monkeypatch.setattr(LanguageModel, "save", save_another_start)
    assert "differs from the trained" in cli("export", run, "--out", tmp_path / "o", fails=True).err


def test_an_edited_value_is_named_by_correct_and_refused_by_export(own, tmp_path, monkeypatch):
    monkeypatch.setenv("FLAW", "none")
    folder = shutil.copytree(own.folder, tmp_path / "project")
    rows = write_rows(tmp_path / "rows.jsonl", [{"prompt": "Say: cat", "draft": "a b c"}])
    cli("export", folder / "run", "--out", out := tmp_path / "out")
    for corrector, file in ((folder / "run", folder), (out, out / "files")):
        assert "edited" not in cli("correct", corrector, rows).err
        (file / "checks.py").write_text(VALUE.replace("3", "2"))
        result = cli("correct", corrector, rows)
        assert "problem.value was edited" in result.err and result.lines()[0]["value"] == 1.5
    refused = cli("export", folder / "run", "--out", tmp_path / "again", fails=True)
    assert "problem.value was edited" in refused.err
    (folder / "other.py").write_text(VALUE)
    with warnings_said() as said:
        selfcorrect.load(folder / "run", {"problem.value": "other.py:score"})
    assert not said


def test_the_report_lists_as_many_fixes_as_its_table_counts(own, finished, tmp_path):
    def counts(project):
        cli("report", project.run, "--out", page := tmp_path / "report.html")
        kinds = re.findall(r'data-kind="(\w+)"', page.read_text())
        return kinds.count("fix"), kinds.count("improvement")

    metrics = json.loads((own.run / "work/figures-001/figures.json").read_text())
    assert [row["fixed"] for row in metrics["systems"] if row["system"] == "corrector"] == [0]
    assert (counts(own), counts(finished)) == ((0, 2), (8, 0))
