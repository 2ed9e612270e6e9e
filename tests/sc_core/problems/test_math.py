import json
from types import SimpleNamespace

import pytest
from support.mock_server import answer, asked, choice
from support.project import DATA, needs_data, published_lines

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Completion
from sc_core.datasets import math as math_data
from sc_core.problems import build_problem
from sc_core.problems.math.answers import read_answer
from sc_core.problems.math.deriving import from_equation, from_notes
from sc_core.problems.math.numbers import is_answer, numbers_in
from sc_core.problems.math.problem import question_key
from sc_core.problems.math.sandbox import Sandbox
from sc_core.repair import loop
from sc_core.repair.candidates import Candidate, Trajectory
from sc_core.repair.drafts import judged
from sc_core.repair.policy import Policy
from sc_core.repair.tools import Tools


@pytest.fixture(scope="module")
def sandbox():
    return Sandbox(seconds=0.2, megabytes=16)


@pytest.fixture
def math(make_settings):
    def make(**changes):
        changes = {f"problem.{key}": value for key, value in changes.items()}
        problem = build_problem(make_settings({"problem.kind": "math", **changes}))
        fields = {"id": 1, "question": "How many?", "answer": "12,500", "solution": "GOLD"}
        return problem, problem.read_row(fields)

    return make


@pytest.mark.parametrize(
    ("written", "number"),
    [
        ("12,500", 12500), ("$1,234.50", 1234.5), ("-3", -3), ("\u22123", -3), ("-$5", -5),
        ("3/4", 0.75), ("1 1/2", 1.5), ("2½", 2.5), ("40%", 40), (".5", 0.5), ("1e3", 1000),
        ("18 dollars", 18), ("2 + 5 is 7\n#### 7", 7), (7, 7), (1e-05, 1e-05),
    ],
)  # fmt: skip
def test_answers_are_read_as_people_write_them(written, number):
    assert read_answer(written) == number


@pytest.mark.parametrize(
    "written", ["", "many", "3 or 4", "1,2", "1/0", "#DIV/0!", "Err:502", True, [3], float("nan")]
)
def test_what_is_not_one_number_is_refused(written):
    with pytest.raises(ValueError, match="one number"):
        read_answer(written)


@pytest.mark.parametrize(
    ("written", "number"),
    [
        (r"\sqrt{7}", 7**0.5), ("√5", 5**0.5), (r"2\sqrt3", 12**0.5), (r"\sqrt[3]{27}", 3),
        (r"4\pi", 12.566370614), (r"\frac{\pi}{6}", 0.523598776), ("2π", 6.283185307),
        (r"\frac34", 0.75), (r"\frac 3 4", 0.75), (r"\frac{3}4", 0.75), (r"{3 \over 8}", 0.375),
        (r"\frac{3}{8}", 0.375), (r"$\dfrac{3}{8}$", 0.375), (r"-\tfrac38", -0.375),
        (r"1\frac{1}{2}", 1.5), (r"-2 \frac14", -2.25), (r"\frac{1+\sqrt{5}}{2}", 1.618033989),
        (r"\left(\frac{1}{2}\right)^2", 0.25), (r"\frac{-3}{4}", -0.75), ("2(3)", 6),
        (r"-\$15", -15), ("\u201315", -15), ("10²", 100), ("10⁻²", 0.01), ("5!", 120),
        (r"1.5\times10^{3}", 1500), ("(-2)^3", -8), (r"9\pi\text{ cm}^2", 28.274333882),
        (r"10,\!000", 10**4), ("10{,}000", 10**4), (r"1\,000\,000", 10**6), ("10 000", 10**4),
        (r"24\text{ cm}^2", 24), ("24 m²", 24), (r"18\text{ cm}", 18), ("5 km/h", 5), ("5kg", 5),
        (r"Half of 16 is $\boxed{8}$.", 8), (r"\boxed{1}, no: \boxed{\frac{1}{2}}", 0.5),
        (r"\boxed{42}", 42), (r"35\%", 35), (r"60^\circ", 60), (r"60^{\circ}", 60), ("x = 5", 5),
        ("The answer is 18.", 18), ("**18**", 18), ("18 (dollars)", 18), ("Rs.500", 500),
    ],
)  # fmt: skip
def test_an_answer_is_read_as_what_it_means(written, number):
    assert read_answer(written) == pytest.approx(number)


@pytest.mark.parametrize(
    "written",
    [
        "2.5 million", "5k", "$3M", "3万", "2 dozen", "3 and a half", "negative 4", "sqrt(7)",
        "2x", "4i", "2 pi", "x^2", "x < 5", "3 4", "3-4", "1/2/24", "3:4", "101_2", "5!!", "(15)",
        "15-", "1.234,5", r"5\pm2", r"\sin 30", r"0.\overline{3}", r"\sqrt{-4}", r"\frac{1}{0}",
        r"1/2\pi", r"2\text{ million}", "10^{10^{10}}", "1000000000!", "(" * 99 + "1" + ")" * 99,
    ],
    ids=lambda written: written[:16],
)  # fmt: skip
def test_an_answer_is_never_reduced_to_its_digits(written):
    with pytest.raises(ValueError, match="one number"):
        read_answer(written)


def test_a_program_must_give_the_root_and_not_its_digit(math):
    problem, _ = math()
    row = problem.read_row({"id": 1, "question": "How long?", "answer": r"\sqrt{7}"})
    assert [s.value for s in problem.judge([row] * 2, ["print(7)", "print(7**0.5)"])] == [0, 1]


def test_only_a_rounded_answer_forgives_rounding():
    assert is_answer(1 / 3, 0.33) and is_answer(0.1 + 0.2, 0.3) and is_answer(1e-17, 0)
    assert not any(
        is_answer(*pair) for pair in [(7.4, 7), (0.54, 0.5), (1000001, 10**6), (0.34, 0.33)]
    )


@pytest.mark.parametrize(
    ("program", "result"),
    [
        ("print(1)\nprint('Total:', 2)", 2),
        ("answer = 3\nprint(4)", 4),
        ("ans = 5\nanswer = 6", 6),
        ("ans = 5", 5),
        ("Here:\n```python\nprint(7)\n```\nDone", 7),
        ("```\n  x = 8\n  print(x)", 8),
        ("print(9)\n```", 9),
        ("import numpy as np\nimport math\nans = math.ceil(9.5)", 10),
    ],
)
def test_a_programs_result(sandbox, program, result):
    assert sandbox.run(program).result == result


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("x = 1", "prints nothing"),
        ("", "prints nothing"),
        ("while True: pass", "more than 0.2 s"),
        ("x = [0] * 10**10", "16 MB"),
        ("while True: print('a' * 999)", "prints too much"),
        ("print(1 / 0)", "ZeroDivisionError"),
        ("print(1", "SyntaxError"),
        ("print('many')", "not a number"),
        ("ans = 10**400", "not a number"),
        ("import os\nprint(len(os.environ))", "environ"),
        ("import socket\nsocket.socket()", "No module"),
        ("print('\ud800')", "Error"),
    ],
)
def test_a_bad_program_gives_its_reason_and_the_next_one_runs(sandbox, program, reason):
    ran = sandbox.run(program)
    assert ran.result is None and reason in ran.fault
    assert sandbox.run("print(1)").result == 1


def test_a_program_reaches_no_file_and_no_earlier_program(sandbox, tmp_path):
    (tmp_path / "secret").write_text("42")
    assert "Permission" in sandbox.run(f"print(open('{tmp_path}/secret').read())").fault
    assert "Permission" in sandbox.run(f"open('{tmp_path}/new', 'w').write('1')").fault
    assert not (tmp_path / "new").exists()
    assert (sandbox.run("answer = 1").result, sandbox.run("x = 2").result) == (1, None)


def test_the_value_is_whether_the_result_is_the_answer(math):
    problem, row = math()
    scores = problem.judge([row] * 3, ["print(12500.0)", "print(500)", "print(x)"])
    assert [(s.value, s.feedback) for s in scores[:2]] == [(1, ""), (0, "")]
    assert scores[2].value == 0 and "NameError" in scores[2].feedback
    with pytest.raises(ValueError, match="no `answer`"):
        problem.check_scorable(problem.read_row({"id": 1, "question": "Why?"}))


def test_a_vote_is_on_results_and_failing_programs_abstain(math):
    problem, row = math()
    trajectory = Trajectory.begin(row, Candidate("print(1)"), 0)
    samples = iter([["x", "y", "z"], ["print(2)"], ["answer = 4 / 2"]])
    generator = SimpleNamespace(generate=lambda *_: [list(map(Completion, next(samples)))])
    tools = Tools(problem, None, lambda: generator)
    loop.repair([trajectory], Policy(["voting"], tools, steered=False))
    assert trajectory.chosen == [0, 0, 0, 3]


@pytest.mark.parametrize("sees_solution", [False, True])
def test_only_a_critic_without_the_solution_advises_plain_inference(math, server, sees_solution):
    server.script = lambda body: answer(
        choice("Correct." if "12500" in asked(body) else "Add.\nMore")
    )
    problem, row = math(
        critic={"model": "m", "base_url": server.url, "sees_solution": sees_solution}
    )
    texts = ["print(12500)", "print(5)", "print("]
    feedback = [a.score.feedback for a in judged(problem, [row] * 3, list(map(Completion, texts)))]
    assert feedback[:2] == ["", "Add."] and "SyntaxError" in feedback[2]
    assert len(server.requests) == (1 if sees_solution else 2)
    assert all(("GOLD" in asked(body)) == sees_solution for body in server.requests)
    assert asked(server.requests[0]).count("Question:") == 7
    assert problem.advise([row] * 3, texts) == ["", "" if sees_solution else "Add.", feedback[2]]


def test_a_critic_takes_examples_from_a_file_that_has_some(math, server, tmp_path):
    critic = {"model": "m", "base_url": server.url, "examples": "shots.csv"}
    (file := tmp_path / "shots.csv").write_text("question,program,feedback\n")
    with pytest.raises(SelfcorrectError, match=r"shots.csv has no rows"):
        problem, row = math(critic=critic)
        problem.advise([row], ["print(5)"])
    file.write_text("question,program,feedback\nTwo and two?,print(5),One too many.\n")
    problem, row = math(critic=critic)
    problem.advise([row], ["print(5)"])
    assert "Program: print(5)\nFeedback: One too many." in asked(server.requests[0])


def test_a_key_of_another_problem_is_refused(make_settings):
    with pytest.raises(SelfcorrectError, match=r'problem.program_seconds: only kind = "math"'):
        make_settings({"problem.program_seconds": 2})
    with pytest.raises(SelfcorrectError, match="Did you mean 'sees_solution'"):
        make_settings({"problem.kind": "math", "problem.critic": {"model": "m", "see_solution": 1}})


@pytest.mark.parametrize(
    ("equation", "program"),
    [
        ("X=((32.0+42.0)-35.0)", "answer = 32 + 42 - 35"),
        ("( 7.5 - 2.0 ) * 10.05", "answer = (7.5 - 2) * 10.05"),
        ("X - 7 - 4 = 5", "answer = 5 + 4 + 7"),
        ("9 - X = 5", "answer = 9 - 5"),
        ("8 = 2 * X", "answer = 8 / 2"),
        ("X + X = 4", None),
        ("X = open('f')", None),
    ],
)
def test_programs_from_equations(equation, program):
    assert from_equation(equation) == program


def test_programs_from_calculator_notes():
    notes = "She sold <<48/2=24>>24, so <<48+24=72>>72.\n#### 72"
    assert from_notes(notes, "48 clips") == "a = 48 / 2; answer = 48 + a"
    assert from_notes("No notes. #### 3", "") is None


@needs_data
def test_no_question_is_in_two_splits_and_multiarith_splits_alike_in_both():
    alone, together = math_data.multiarith(DATA), math_data.multitask(DATA)
    keys = [
        question_key(r["question"]) for n in ("train", "validation", "test") for r in together[n]
    ]
    assert len(keys) == len(set(keys)) == 2506
    assert alone["test"] == [row for row in together["test"] if row["source"] == "MultiArith"]


@needs_data
@pytest.mark.parametrize(
    ("name", "published"),
    [("gsm8K_s0_e-1_11_17_10_20", 0.716), ("multiarith_zs_s0_e-1_11_19_20_12", 0.922)],
)
def test_codex_programs_score_as_published(sandbox, name, published):
    rows = map(json.loads, published_lines(f"codex_programs/{name}.jsonl"))
    right = [
        (result := sandbox.run("".join(row["generated"])).result) is not None
        and is_answer(result, row["answer"])
        for row in rows
        if "executed" in row
    ]
    assert sum(right) / len(right) == pytest.approx(published, abs=0.01)


@needs_data
def test_gpt3_solutions_are_graded_as_published():
    rows = list(map(json.loads, published_lines("gsm8k/example_model_solutions.jsonl")))

    def is_right(row, model):
        gold = read_answer(row["ground_truth"].rpartition("A: ")[2])
        _, marker, last = row[model]["solution"].rpartition("\nA: ")
        return bool(marker) and any(is_answer(number, gold) for number in numbers_in(last)[:1])

    models = [f"{size}_{way}" for size in ("6b", "175b") for way in ("finetuning", "verification")]
    assert [sum(is_right(row, model) for row in rows) for model in models] == [286, 515, 458, 742]
