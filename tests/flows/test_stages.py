"""What must hold of the stages together."""

import json
import shutil

import pytest
from support.project import contents

from sc_core.provenance.changes import OPERATIONAL, matching
from sc_core.settings.keys import KEYS


@pytest.fixture
def reads(prefect):
    from sc_tasks.runtime import reads

    lists = {name: keys for name, keys in vars(reads).items() if isinstance(keys, tuple)}
    return {key for name, keys in lists.items() if name != "FREE_IN_EVALUATION" for key in keys}


def test_every_setting_that_changes_a_result_is_in_some_cache_key(reads):
    unread = set(KEYS) - set(matching(KEYS, reads))
    # One only decides whether a task is called. The others' content is among a task's arguments.
    assert {key for key in unread if not key.startswith(OPERATIONAL)} == {
        "evaluation.longer_generator",
        "loop.verdicts",
        "problem.test",
        "problem.train",
        "problem.validation",
    }


def test_no_stage_reads_a_setting_that_does_not_exist(reads):
    assert {each for each in reads if not matching(KEYS, [each])} == set()


def units(project):
    return json.loads((project.run / "manifest.json").read_text())["units"]


def test_deleting_one_of_prefects_records_reruns_exactly_that_task(project):
    def resume():
        project.fail_at("learn", "lasting")
        project.train(fails=True)
        return project.tasks_done()

    assert len(resume()) > 5
    assert resume() == []
    before = contents(project.run)
    (project.run / "cache/results" / units(project)["initialize-000-00001"]["key"]).unlink()
    assert resume() == ["initialize-000-00001"]
    assert len(project.events("generate")) == 2 + 1
    assert contents(project.run) == before

    # A record whose files are damaged is no hit either.
    (
        project.run / units(project)["score-000-00001"]["files"]["repeats.parquet"]["path"]
    ).write_text("")
    assert resume() == ["score-000-00001"]
    assert contents(project.run) == before


def test_an_evaluation_goes_by_the_cache_alone(trained):
    trained.evaluate()
    assert trained.tasks_done() == []
    (trained.run / "cache/results" / units(trained)["test-corrector-001-00000"]["key"]).unlink()
    trained.evaluate()
    assert trained.tasks_done() == ["test-corrector-001-00000"]


def test_sealed_work_is_never_asked_for_again(trained):
    shutil.rmtree(trained.run / "cache")
    trained.train("loop.iterations=3")
    asked = trained.attempts()
    assert {each["iteration"] for each in asked if each["stage"] != "evaluate"} == {1, 3}
    assert {each["stage"] for each in asked if each["iteration"] == 1} == {"cases"}, (
        "the served one"
    )
    assert trained.events("generate") == [] and len(trained.events("learn")) == 6
