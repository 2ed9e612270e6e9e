"""Defaults that depend on another setting follow it, and what the user set stays."""

import pytest

from sc_core.base.errors import SelfcorrectError
from sc_core.settings.file import as_overrides, fork_settings, override_settings

LOGS = {"problem.kind": "custom", "problem.train": "a.jsonl", "problem.value": "checks.py:score"}


@pytest.mark.parametrize("own", [{}, {"corrector.learning_rate": 0.01, "loop.steps": 7}])
@pytest.mark.parametrize(
    ("given", "change"),
    [
        (LOGS, {"corrector.kind": "seq2seq"}),
        (LOGS, {"corrector.kind": "editnts", "inference.rounds": 8}),
        (LOGS | {"corrector.kind": "causal"}, {"corrector.kind": "patch"}),
        (LOGS | {"corrector.kind": "causal"}, {"loop.logs": False}),
        (LOGS, {"problem.test": "b.jsonl"}),
        (LOGS | {"problem.test": "b.jsonl"}, {"problem.test": None}),
        (LOGS, {"problem.value": None, "problem.values": [{"use": "sql"}]}),
        ({"corrector.kind": "pie"}, {"corrector.kind": "levenshtein"}),
    ],
)
def test_a_fork_has_the_settings_that_the_changed_file_would_give(
    make_settings, given, change, own
):
    forked = fork_settings(make_settings(given | own), as_overrides(change))
    assert forked.flat() == make_settings(given | own | change).flat()


def test_a_run_on_logs_stays_one(make_settings):
    generator = {"generator.model": "m", "generator.base_url": "http://localhost/v1"}
    forked = fork_settings(make_settings(LOGS), as_overrides(generator))
    assert forked.loop.logs and forked.corrector.kind == "patch"
    assert fork_settings(forked, ["corrector.kind=seq2seq"]).loop.logs


def test_an_arm_gets_its_kinds_defaults_and_another_test_file_changes_no_split(make_settings):
    varied = override_settings(make_settings(LOGS), ["corrector.kind=seq2seq", "problem.test=b"])
    assert (varied.corrector.learning_rate, varied.problem.test_share) == (3e-4, 0.1)


def test_a_bad_kind_is_named(make_settings):
    with pytest.raises(SelfcorrectError, match=r"corrector\.kind: .* not 5"):
        fork_settings(make_settings(LOGS), ["corrector.kind=5"])


def test_the_target_of_logs_is_the_full_marks_of_the_checker_in_use(make_settings):
    terms = [{"use": "sql"}, {"use": "a.py:f", "weight": 2}, {"use": "a.py:g", "weight": -1}]
    change = {"problem.value": None, "problem.values": terms}
    assert make_settings(LOGS | change).problem.target == 3
    assert override_settings(make_settings(LOGS), as_overrides(change)).problem.target == 3
    chosen = make_settings(LOGS | {"problem.target": 0.5})
    assert override_settings(chosen, as_overrides(change)).problem.target == 0.5
