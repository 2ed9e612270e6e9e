"""Any input to a parser of ours gives a result or a clear error."""

import math
import operator
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sc_core.base.errors import SelfcorrectError
from sc_core.data.formats import read_records
from sc_core.problems.lexical.constraints import slots
from sc_core.problems.math.answers import read_answer
from sc_core.problems.math.deriving import from_equation, from_notes
from sc_core.problems.math.numbers import numbers_in
from sc_core.problems.math.sandbox import without_fences
from sc_core.settings.file import build_settings
from sc_core.settings.keys import KEYS

PIECES = [
    *"0129.,/-+*=()[]{}<>\"';|\t\n \0X$é½٣",
    "<<",
    ">>",
    "```",
    "e999",
    "prompt",
    "null",
    "true",
]
scraps = st.lists(st.sampled_from(PIECES), max_size=24).map("".join)


@settings(max_examples=400)
@given(scraps)
def test_numbers_programs_and_slots(text):
    assert all(abs(number) < float("inf") for number in numbers_in(text))
    assert len(without_fences(text)) <= len(text)
    for program in (from_equation(text), from_notes(f"<<{text}=1>>", text)):
        assert program is None or "answer = " in program
    with suppress(ValueError):
        assert slots(text)


FORMULA_PIECES = [*"12.,-^!{}()/ x²√$", r"\frac", r"\sqrt", r"\pi", r"\boxed", r"\text"]


@settings(max_examples=400)
@given(scraps | st.lists(st.sampled_from(FORMULA_PIECES), max_size=10).map("".join))
def test_gold_answers(text):
    try:
        assert abs(read_answer(text)) < float("inf")
    except ValueError as error:
        assert "must be one number" in str(error)


def combined(parts):
    """Formulas in LaTeX, each with its value."""
    forms = [
        (r"\frac{{{}}}{{{}}}", operator.truediv),
        ("({})({})", operator.mul),
        (r"({})\cdot({})", operator.mul),
        ("{}+{}", operator.add),
        (r"({})\sqrt{{{}}}", lambda a, b: a * b**0.5),
        ("({})^2+{}", lambda a, b: a**2 + b),
    ]
    return st.tuples(st.sampled_from(forms), parts, parts).map(
        lambda t: (t[0][0].format(t[1][0], t[2][0]), t[0][1](t[1][1], t[2][1]))
    )


LEAVES = st.sampled_from([("2", 2), ("12", 12), ("1.5", 1.5), (r"\pi", math.pi), ("3!", 6)])


@settings(max_examples=100)
@given(st.recursive(LEAVES, combined, max_leaves=4))
def test_a_formula_has_the_value_that_python_gives_it(formula):
    assert math.isclose(read_answer(formula[0]), formula[1])


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    scraps.map(str.encode) | st.binary(max_size=24),
    st.sampled_from(["csv", "json", "jsonl", "txt", "parquet"]),
)
def test_input_files(tmp_path, content, suffix):
    (file := tmp_path / f"rows.{suffix}").write_bytes(content)
    try:
        assert all(
            isinstance(fields, dict) for _, fields in read_records(file, {"prompt"}, "prompt")
        )
    except SelfcorrectError as error:
        assert file.name in str(error)


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(KEYS), st.sampled_from(["", ".x", ".x.y"]), scraps)
def test_overrides(tmp_path, key, more, text):
    try:
        assert build_settings(
            {"problem": {"kind": "lexical"}}, tmp_path, [f"{key}{more}={text}"], "--set"
        )
    except SelfcorrectError as error:
        assert "--set" in str(error)
