import re
import textwrap

import pytest
from support.mock_server import answer, asked, choice

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Row
from sc_core.problems import build_problem

ROW = Row(1, "Say", columns={"Limit": 3, "answer": "7"})


@pytest.fixture
def custom(tmp_path, make_settings):
    def custom(code="", **problem):
        (tmp_path / "checks.py").write_text(textwrap.dedent(code))
        problem = problem if "values" in problem else {"value": "checks.py:score", **problem}
        return build_problem(
            make_settings({f"problem.{k}": v for k, v in {"kind": "custom", **problem}.items()})
        )

    return custom


def judge(problem, *texts):
    rows = [Row(n, ROW.prompt, columns=ROW.columns) for n in range(len(texts))]
    return problem.judge(rows, texts)


def values(problem, *texts):
    return [score.value for score in judge(problem, *texts)]


def test_every_form_of_result(custom):
    problem = custom("""
        import numpy
        def score(prompt, text):
            print("noise")
            return eval(text)
    """)
    scores = judge(
        problem, "True", "-2", "None", "float('nan')", "numpy.float32(0.5)", "(0, prompt)"
    )
    assert [score.value for score in scores] == [1, -2, None, None, 0.5, 0]
    assert scores[-1].feedback == "Say" and not scores[2].error
    with pytest.raises(SelfcorrectError, match=r"checks\.py:score returned 'good'"):
        judge(problem, "'good'")


@pytest.mark.parametrize(
    ("code", "needs_gold"),
    [
        ("def score(prompt, text, limit): return len(text) < limit", False),
        ("def score(question, reply): return reply == '7'", False),
        ("async def score(prompt, text, answer): return text == answer", True),
        (
            "def score(prompts, completions, Limit, **kw):\n"
            "    return [len(c) < n for c, n in zip(completions, Limit)]",
            False,
        ),
        (
            "def score(completions, **kw):\n"
            "    return [c == a for c, a in zip(completions, kw['answer'])]",
            True,
        ),
        (
            "def score(data_source, solution_str, ground_truth, extra_info=None):\n"
            "    return {'score': solution_str == ground_truth and extra_info['Limit'] == 3}",
            True,
        ),
    ],
)
def test_plain_trl_and_verl_functions_work_unchanged(custom, code, needs_gold):
    problem = custom(code)
    assert (values(problem, "7", "wrong"), problem.needs_gold) == ([1, 0], needs_gold)


def test_trl_gets_messages_for_a_chat_prompt(custom):
    problem = custom(
        "def score(completions, **kw): return [len(c[0]['content']) for c in completions]"
    )
    assert problem.judge([Row(1, [{"role": "user", "content": "Go"}])], ["abc"])[0].value == 3


def test_gold_is_withheld_from_a_function_not_known_to_read_it(custom):
    code = "def score(prompt, text, **kw): return 'ans' + 'wer'.lower() in kw"
    assert (values(custom(code), "a"), values(custom(code, needs_gold=True), "a")) == ([0], [1])


def test_a_batch_of_the_wrong_size_names_the_function_and_both_counts(custom):
    with pytest.raises(SelfcorrectError, match=r"checks\.py:score returned 1 value for 4 texts"):
        judge(custom("def score(completions, **kw): return 1.0"), *"abcd")


@pytest.mark.parametrize(
    ("head", "fault", "cause"),
    [
        ("def", "1 / 0", "ZeroDivisionError: division by zero (checks.py, line 4)"),
        ("def", "re.match('(a*)*b', 'a' * 99)", "no answer in 0.4 s"),
        ("def", "os._exit(3)", "crashed with code 3"),
        ("async def", "await asyncio.sleep(99)", "no answer in 0.4 s"),
    ],
)
def test_a_fault_costs_only_its_row(custom, head, fault, cause):
    code = f"import asyncio, os, re\n{head} score(prompt, text):\n"
    code += f"    if text == 'bad':\n        {fault}\n    return 1"
    scores = judge(custom(code, value_seconds=0.4), "a", "bad", "b")
    assert [score.value for score in scores] == [1, None, 1] and cause in scores[1].error


def test_a_fault_in_a_batch_costs_only_its_row(custom):
    assert values(
        custom("def score(completions): return [1 / len(c) for c in completions]"), "a", "", "ab"
    ) == [1, None, 0.5]


def test_a_transient_error_is_retried_and_too_many_faults_stop(custom):
    flaky = (
        "calls = []\ndef score(prompt, text):\n    calls.append(1)\n    return 1 / (len(calls) - 1)"
    )
    assert values(custom(flaky), "a") == [1]
    with pytest.raises(
        SelfcorrectError, match=r"failed on 3 of 20 texts.*KeyError.*failure_budget"
    ):
        judge(custom("def score(prompt, text): return {}[text]"), *"abcdefghijklmnopqrst")


def test_async_calls_run_together(custom):
    problem = custom(
        """
        import asyncio
        everyone = asyncio.Barrier(3)
        async def score(prompt, text):
            await everyone.wait()
            return 1
    """,
        value_seconds=2,
    )
    assert values(problem, *"abc") == [1, 1, 1]


def test_a_function_may_import_its_own_storage_module(custom, tmp_path):
    (tmp_path / "storage.py").write_text("VALUE = 5")
    assert values(custom("import storage\ndef score(prompt, text): return storage.VALUE"), "a") == [
        5
    ]


def test_a_missing_column_or_function_is_named(custom):
    with pytest.raises(ValueError, match="has no `city`"):
        custom("def score(prompt, text, city): return 1").check_scorable(ROW)
    with pytest.raises(SelfcorrectError, match="Did you mean 'scores'"):
        custom("def scores(prompt, text): return 1")
    with pytest.raises(SelfcorrectError, match="SyntaxError"):
        custom("def score(")


def test_a_weighted_sum_keeps_parts_and_joins_feedback(custom):
    parts = [
        {"use": "checks.py:f", "weight": 2, "bonus": 1},
        {"use": "length", "max": 1, "weight": 0.5},
    ]
    (score,) = judge(
        custom("def f(prompt, text, bonus): return bonus, 'be kind'", values=parts), "a b"
    )
    assert (score.value, score.parts) == (2.25, {"f": 1, "length": 0.5})
    assert score.feedback == "be kind; use at most 1 words"


SCHEMA = {"type": "object", "required": ["age"], "properties": {"age": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("part", "good", "bad", "value", "feedback"),
    [
        (
            {"use": "json_schema", "schema": SCHEMA},
            '{"age": 3}',
            '{"age": "3"}',
            0.5,
            "age: '3' is not of type",
        ),
        ({"use": "json_schema", "schema": {"type": "array"}}, "[]", "NaN", 0, "valid JSON"),
        ({"use": "regex", "pattern": r"\d+", "must": "match_whole"}, "12", "12a", 0, "match"),
        ({"use": "regex", "pattern": r"\d+", "must": "not_occur"}, "a", "a 12", 0, "remove 12"),
        ({"use": "length", "min": 4, "unit": "characters"}, "abcd", "a", 0.25, "at least 4"),
        (
            {"use": "banned_words", "words": ["ass", "delve"]},
            "a class",
            "She DELVED.",
            0.5,
            "remove delve",
        ),
    ],
)
def test_ready_made_rules(custom, part, good, bad, value, feedback):
    problem = custom(values=[part])
    passed, failed = judge(problem, good, bad)
    assert passed.reaches(problem.target) and failed.value == value and feedback in failed.feedback


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"use": "lenght"}, "Did you mean 'length'"),
        ({"use": "length", "maxx": 3}, "Did you mean 'max'"),
        ({"use": "regex", "pattern": "("}, "bad pattern"),
        ({"use": "json_schema", "schema": {"type": "thing"}}, "no valid schema"),
        ({"use": "json_schema", "schema": {"$ref": "other.json"}}, "cannot resolve other.json"),
    ],
)
def test_bad_options_are_named(custom, part, message):
    with pytest.raises(SelfcorrectError, match=re.escape(message)):
        judge(custom(values=[part]), "1")


@pytest.mark.parametrize(
    ("text", "unit", "count"),
    [
        ("今天早上我们坐火车去海边，下午在沙滩上散步，晚上才回到家里。", "words", 27),
        ("新しい iPhone を買った", "words", 8),
        ("ไปทะเล", "words", 6),
        ("བོད་སྐད་ཡིག", "words", 3),
        ("मैं घर जा रहा हूँ", "words", 5),
        ("Don't re-read it, Åse", "words", 4),
        ("e\u0301 👩\u200d🚀", "characters", 3),
    ],
)
def test_length_counts_in_every_script(custom, text, unit, count):
    bounds = [{"min": count, "max": count}, {"max": count - 1}, {"min": count + 1}]
    found = [values(custom(values=[{"use": "length", "unit": unit} | b]), text)[0] for b in bounds]
    assert found == pytest.approx([1, (count - 1) / count, count / (count + 1)])


def test_a_multi_label_classifier_is_read_by_name(custom, tiny):
    part = {"use": "classifier", "model": tiny("classifier"), "label": "toxic", "avoid": True}
    for score in judge(custom(values=[part]), "cat", "dog " * 200, ""):
        assert (score.parts["toxic"], score.value) == pytest.approx((0.982, 0.018), abs=1e-3)
    with pytest.raises(SelfcorrectError, match="no label 'toxik'"):
        custom(values=[part | {"label": "toxik"}])


def test_a_model_as_judge(custom, server):
    replies = {"kind": "Feedback: Shorten it.\n**Score:** 8/10", "rude": "I refuse."}
    server.script = lambda body: answer(
        choice(replies["kind" if "\nkind\n" in asked(body) else "rude"])
    )
    part = {"use": "judge", "criteria": "Be polite.", "model": "m", "base_url": server.url}
    graded, ungraded = judge(custom(values=[part]), "kind", "rude")
    assert (graded.value, graded.feedback, ungraded.value) == (0.8, "Shorten it.", None)
    assert "no grade" in ungraded.error


def test_the_fluency_guard_takes_value_only_above_its_limit(custom, tiny):
    guard = {"values": [{"use": "length", "max": 9}], "fluency_model": tiny("causal")}
    assert values(custom(max_perplexity=1e9, **guard), "cat dog", "") == [1, 0]
    (score,) = judge(custom(max_perplexity=5, **guard), "cat dog")
    assert 0 < score.value < 0.1 and "fluently" in score.feedback
