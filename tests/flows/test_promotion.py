import json
import shutil
import signal
import subprocess
import sys

import pytest
from support.project import Project, cli

import selfcorrect
from sc_core.evaluation.paired import differences
from sc_storage.pool.manifest import Manifest
from sc_storage.pool.promotions import Decision, Promotions
from sc_storage.run.locks import writer_lock
from sc_storage.run.serving import decide

#: Iteration 1 adds nothing, 2 adds one word, 3 spoils what it is given, and 4 and 5 mend all.
MOODY = """
from plugins import *
from selfcorrect import Completion
class Moody(Adder):
    def correct(self, requests, decoding):
        iteration = len(self.learned) // 6
        if iteration == 3:
            return [selfcorrect.Completion("no") for _ in requests]
        texts = super().correct(requests, decoding)
        return [
            text if iteration > 3 or len(r.text.split()) < iteration else Completion(r.text)
            for r, text in zip(requests, texts)
        ]
"""


@pytest.fixture(scope="module")
def four_iterations(tmp_path_factory, prefect):
    changes = {"corrector.kind": "moody.py:Moody", "loop.iterations": 4, "loop.explore": "none"}
    project = Project(tmp_path_factory.mktemp("moody") / "project", changes)
    (project.folder / "moody.py").write_text(MOODY)
    project.train()
    return project


@pytest.fixture
def run(four_iterations, tmp_path):
    return shutil.copytree(four_iterations.folder, tmp_path / "copy") / "run"


def served(run):
    return selfcorrect.load(run).bundle.iteration


def test_only_a_checkpoint_that_gains_is_promoted_the_first_included(run):
    cli("train", run.parent / "settings.toml", "--run", run, "--set=loop.iterations=5")
    decisions = Manifest.read(run).promotions.decisions
    assert [(d.outcome, d.iteration, d.against) for d in decisions] == [
        ("held back", 1, None),
        ("promoted", 2, None),
        ("held back", 3, 2),
        ("promoted", 4, 2),
        ("held back", 5, 4),
    ]
    assert [d.difference for d in decisions] == pytest.approx([0, 1 / 3, -1 / 3, 1 / 3, 0])
    assert {d.rows for d in decisions} == {4} and served(run) == 4


def test_an_unscored_text_counts_against_its_side():
    before = {"a": 1.0, "b": 0.5, "c": None, "d": None, "gone": 1.0}
    after = {"a": None, "b": 1.0, "c": None, "d": 0.5, "new": 1.0}
    assert differences(before, after) == {"a": -1.0, "b": 0.5, "d": 0.5}
    assert differences({"a": -1.0, "b": -5.0}, {"a": None, "b": -5.0}) == {"a": -4.0, "b": 0.0}


def test_a_rollback_works_during_training_and_training_does_not_undo_it(run):
    with writer_lock(run):
        assert "from iteration 4 to iteration 2" in cli("rollback", run).out
    assert served(run) == 2
    assert "Tasks done: 0." in cli("train", run.parent / "settings.toml", "--run", run).err
    assert served(run) == cli("sql", run, "FROM run", "--format", "json").json()[0]["best"] == 2


def test_a_rollback_holds_through_another_iteration_until_it_is_lifted(run):
    cli("rollback", run)
    said = cli("train", run.parent / "settings.toml", "--run", run, "--set=loop.iterations=5").err
    assert served(run) == 2 and "--lift" in said
    assert "serves iteration 5" in cli("rollback", run, "--lift").out and served(run) == 5
    assert "nothing to lift" in cli("rollback", run, "--lift", fails=True).err


def test_the_first_promotion_can_be_undone(run):
    cli("rollback", run)
    assert "to no corrector" in cli("rollback", run).out
    result = selfcorrect.load(run).correct(concepts=["cat", "dog"], draft="cat")
    assert (result.text, result.passed, result.suggestion) == ("cat", False, "dog cat")
    assert "no promotion to undo" in cli("rollback", run, fails=True).err


def test_a_damaged_checkpoint_is_not_rolled_back_to(run):
    (run / "checkpoints/corrector-002/learned.json").write_text("[]")
    assert "learned.json is damaged" in cli("rollback", run, fails=True).err
    assert served(run) == 4


def test_a_decision_against_what_is_no_longer_served_is_not_recorded(run):
    writer = Manifest.read(run)
    cli("rollback", run)
    before = Promotions.read(run)
    assert not decide(run, writer, selfcorrect.load(run).settings, 4, served=4)
    assert Promotions.read(run) == before and served(run) == 2


def test_a_run_from_before_promotions_can_roll_back_to_what_it_served():
    promotions = Promotions((Decision("held back", 3, 1), Decision("promoted", 4, 1)))
    assert [promotions.served(finished) for finished in (2, 3, 4)] == [[], [1], [1, 4]]


KILLER = """
import os, sys
from selfcorrect.cli import main
def watch(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(sys.argv[1]):
        os.kill(os.getpid(), 9)
sys.addaudithook(watch)
main(sys.argv[2:])
"""


@pytest.mark.parametrize("file", ["promotions.json", "corrector.json"])
def test_a_killed_rollback_is_finished_and_not_made_twice(run, file):
    killed = subprocess.run([sys.executable, "-c", KILLER, file, "rollback", run])
    assert (killed.returncode, served(run)) == (-signal.SIGKILL, 4)
    cli("rollback", run)
    outcomes = [d.outcome for d in Manifest.read(run).promotions.decisions]
    assert (served(run), outcomes.count("rolled back")) == (2, 1)


@pytest.mark.parametrize("file", ["promotions.json", "manifest.json", "corrector.json"])
def test_a_promotion_stopped_before_any_of_its_writes_is_made_once(run, monkeypatch, file):
    def train(fails=False):
        more = ["--run", run, "--set=loop.iterations=5"]
        cli("train", run.parent / "settings.toml", *more, fails=fails)

    def stop(path, target):
        is_promoting = file == "promotions.json" or Promotions.read(run) != before
        if target.name == file and is_promoting and waiting:
            raise KeyboardInterrupt(waiting.pop())
        return replace(path, target)

    # With iteration 2 served and no hold, the fifth gains.
    before = Promotions(Promotions.read(run).decisions[:3])
    before.write(run)
    cli("train", run.parent / "settings.toml", "--run", run, "--set=loop.iterations=3")
    replace, waiting = type(run).replace, [None]
    monkeypatch.setattr(type(run), "replace", stop)
    train(fails=True)
    assert served(run) == 2
    train()
    assert [d.iteration for d in Promotions.read(run).decisions] == [1, 2, 3, 5]
    assert served(run) == 5


def test_compare_gives_the_paired_difference_and_what_changed(run):
    found = cli("compare", f"{run}@1", run, "--json", "--examples", 3).json()
    assert (found["a"]["iteration"], found["b"]["iteration"], found["rows"]) == (1, 4, 4)
    assert (found["a"]["at_target"], found["b"]["at_target"]) == (0, 1)
    assert found["difference"] == pytest.approx(2 / 3) and found["verdict"] == "ahead"
    assert (found["changed"], found["better"], found["worse"]) == (4, 4, 0)
    assert [(e["a"], len(e["b"].split())) for e in found["examples"]] == [
        (e["draft"], 3) for e in found["examples"]
    ] and len(found["examples"]) == 3
    shown = cli("compare", f"{run}@2", f"{run}@3").out
    assert "-0.333" in shown and "behind" in shown and "0 are better in B, and 4 worse" in shown


def test_compare_pairs_two_runs_on_the_rows_that_both_have(run, finished):
    found = cli("compare", run, finished.run, "--json").json()
    assert (found["rows"], found["difference"], found["changed"]) == (4, 0, 0)


def test_compare_says_how_to_get_what_it_lacks(run):
    assert "iterations 1 to 4" in cli("compare", f"{run}@5", run, fails=True).err
    assert "is not a run" in cli("compare", run.parent, run, fails=True).err
    lacking = cli("compare", f"{run}@2", run, "--split", "test", fails=True).err
    assert "--split test --iteration 2" in lacking


def test_a_damaged_list_of_promotions_is_named(run):
    (run / "promotions.json").write_text(json.dumps({"format": 1, "decisions": [{"x": 1}]}))
    assert "promotions.json is damaged" in cli("status", run, fails=True).err
