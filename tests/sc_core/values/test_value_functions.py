"""What a user's function is given, what it may return, and what happens when it fails."""

import logging
import subprocess
import sys
import textwrap

import psutil
import pytest
from support.processes import wait_for

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Row
from sc_core.problems import build_problem

ROW = Row(1, "Say", columns={"concepts": ["cat", "dog"]})


@pytest.fixture
def custom(tmp_path, make_settings):
    def custom(code, changes=None):
        (tmp_path / "checks.py").write_text(textwrap.dedent(code))
        own = {"problem.kind": "custom", "problem.values": [{"use": "checks.py:score"}]}
        return build_problem(make_settings(own | (changes or {})))

    return custom


def judge(problem, *texts):
    return problem.judge([ROW] * len(texts), texts)


def test_an_object_with_a_score_and_feedback_gives_both(custom):
    problem = custom("""
        class Prediction:
            score, feedback = 0.5, "add a date"
            def __float__(self): return self.score
        def score(prompt, text): return Prediction()
    """)
    (score,) = judge(problem, "a")
    assert (score.value, score.feedback) == (0.5, "add a date")


def test_a_value_that_is_not_finite_is_unscored_with_its_cause(custom):
    problem = custom("def score(text): return eval(text)", {"problem.failure_budget": 0})
    texts = ["1e999", "-1e999", "float('nan')", "10**400", "-10**5000, 'no'"]
    *bad, parted = judge(problem, *texts, "{'score': 1, 'big': 10**400, 'small': 2}")
    assert [score.value for score in bad] == [None] * 5
    causes = ["inf", "-inf", "nan", "a number too large", "a number too large"]
    assert all(f"it returned {c}" in s.error for c, s in zip(causes, bad, strict=True))
    assert (parted.value, parted.parts) == (1, {"small": 2})


def test_nan_from_a_trl_function_leaves_its_term_out_of_a_sum_and_inf_does_not(custom):
    terms = [{"use": "checks.py:score"}, {"use": "length", "max": 1}]
    code = "def score(completions): return [float(text) for text in completions]"
    scores = judge(custom(code, {"problem.values": terms}), "nan", "-inf", "2")
    assert [score.value for score in scores] == [1, None, 3]


def test_the_failure_budget_counts_texts(custom):
    problem = custom("def score(text): return 1 / int(text)")
    rows = [row for n in range(10) for row in [Row(n, "Say")] * 32]
    scores = problem.judge(rows, [str(n % 32) for n in range(320)])
    assert sum(bool(score.error) for score in scores) == 10
    # What that left of the budget covers a small, unlucky batch, but not a broken function.
    assert all(score.error for score in problem.judge(rows[30:34], ["0"] * 4))
    with pytest.raises(SelfcorrectError, match=r"failed on 52 of 320 texts"):
        problem.judge(rows, ["0"] * 320)


def test_one_bad_row_stops_nothing_unless_there_is_no_budget(custom):
    code = "def score(text): return 1 / 0"
    assert all("ZeroDivision" in score.error for score in judge(custom(code), *"abcdef"))
    with pytest.raises(SelfcorrectError, match="failed on 1 of 6 texts"):
        judge(custom(code, {"problem.failure_budget": 0}), *"abcdef")


def test_many_texts_keep_their_order_and_each_call_gets_its_own_arguments(custom):
    problem = custom("""
        def score(prompt, text, concepts):
            concepts.pop()
            return int(text), prompt + concepts[0]
    """)
    rows = [Row(n, f"p{n}", columns=ROW.columns) for n in range(7)] * 500
    scores = problem.judge(rows, [str(n) for n in range(3500)])
    assert [(s.value, s.feedback) for s in scores] == [(n, f"p{n % 7}cat") for n in range(3500)]


def test_a_trl_function_gets_all_that_the_trainer_passes(custom, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("selfcorrect"), "propagate", True)
    caplog.set_level(logging.INFO, "selfcorrect")
    problem = custom("""
        def score(prompts, completions, completion_ids, trainer_state, log_extra, **kwargs):
            log_extra("letters", [len(text) for text in completions])
            log_extra(column="parsed", values=completions)
            kwargs["log_metric"]("accuracy", 0.5)
            return [trainer_state.global_step / trainer_state.max_steps] * len(prompts)
    """)
    scores = judge(problem, "a", "abc") + judge(problem, "ab")
    assert [(s.value, s.parts) for s in scores] == [(1, {"letters": n}) for n in (1, 3, 2)]
    # pytest can capture one record twice, once a command has configured the logger.
    (said,) = {record for record in caplog.records if "not kept" in record.getMessage()}
    assert "logs accuracy, parsed," in said.getMessage()


READ_IDS = [
    "def score(completion_ids, **kwargs): return [sum(ids) for ids in completion_ids]",
    "def score(**kwargs): return [sum(ids) for ids in kwargs['completion_ids']]",
]
HANDS_IDS_ON = """
def inner(completion_ids, **kwargs): return [sum(ids) for ids in completion_ids]
def score(completions, **kwargs): return inner(**kwargs)
"""


@pytest.mark.parametrize("code", [READ_IDS[0], HANDS_IDS_ON])
def test_completion_ids_are_those_of_a_local_generator(custom, tiny, code):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny("causal"))
    texts = ["cat", "cat dog cat"]
    scores = judge(custom(code, {"generator.model": tiny("causal")}), *texts)
    expected = [sum(tokenizer.encode(text, add_special_tokens=False)) for text in texts]
    assert [score.value for score in scores] == expected


@pytest.mark.parametrize("code", READ_IDS)
def test_a_function_that_needs_ids_is_refused_at_the_start_without_a_tokenizer(custom, code):
    with pytest.raises(SelfcorrectError, match=r"no token ids.*Take `completions`"):
        custom(code)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it ends at problem.value_seconds")
def test_a_hung_worker_and_its_children_end_with_their_killed_parent(tmp_path):
    (tmp_path / "checks.py").write_text(
        "import os, re, subprocess\ndef score(text):\n"
        "    print(os.getpid(), subprocess.Popen(['sleep', '200']).pid, flush=True)\n"
        "    re.match('(a*)*b', 'a' * 99)"
    )
    (tmp_path / "rows.jsonl").write_text('{"prompt": "a", "draft": "b"}')
    (tmp_path / "settings.toml").write_text(
        '[problem]\nkind = "custom"\nvalue = "checks.py:score"\nvalue_seconds = 200'
    )
    command = [sys.executable, "-m", "selfcorrect", "score", "settings.toml", "rows.jsonl"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as parent:
        started = [psutil.Process(int(pid)) for pid in parent.stderr.readline().split()]
        parent.kill()

    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(started) == 2 and wait_for(lambda: all(map(has_ended, started)), 60)
