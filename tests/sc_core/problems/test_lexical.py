import gzip
import json
import random

import pyarrow as pa
import pytest
from support.project import COMMONGEN, needs_commongen

from sc_core.problems import build_problem
from sc_core.text.similarity import similarities
from sc_core.text.words import forms, holds, words


@pytest.mark.parametrize(
    ("concept", "text", "found"),
    [
        ("child", "The CHILDREN left.", True),
        ("go", "She went.", True),
        ("dog", "The dog’s bowl", True),
        ("dogs", "one dog", True),
        ("frisbee", "two frisbees", True),
        ("skateboard", "He is skateboarding.", True),
        ("pick up", "She picked up a pen.", True),
        ("ice cream", "ice-creams", True),
        ("café", "CAFE\u0301", True),
        ("苹果", "我喜欢苹果。", True),
        ("ice cream", "cream on ice", False),
        ("ice cream", "on ice. Cream", False),
        ("car", "She cared.", False),
        ("can", "I can't.", False),
        ("ground", "They grind it.", False),
        ("C++", "I write C.", False),
    ],
)
def test_concepts_match_as_whole_words_in_any_form(concept, text, found):
    assert holds(words(text), concept) == found


def test_value_and_feedback(make_settings):
    problem = build_problem(make_settings())
    row = problem.read_row({"id": 1, "concepts": "cat, run, ear"})
    none, every = problem.judge([row, row], ["The caterer hears a prune.", "Cats ran past my ear."])
    assert (none.value, none.feedback, every.value, every.feedback) == (
        0,
        "add cat, run, ear",
        1,
        "",
    )
    assert problem.pair_feedback(row, "A cat.", "add run, ear", "A cat runs.") == "add run"


def test_words_without_commas_are_ambiguous(make_settings):
    with pytest.raises(ValueError, match="several words or one phrase"):
        build_problem(make_settings()).read_row({"id": 1, "concepts": "ice cream"})


@needs_commongen
def test_the_matcher_accepts_the_published_inflections():
    def lines(name):
        return map(json.loads, gzip.decompress((COMMONGEN / name).read_bytes()).splitlines())

    accepted = {}
    for row, groups in zip(
        lines("commongen.dev.jsonl.gz"), lines("dev.constraint.json.gz"), strict=True
    ):
        concepts = [tagged.split("_")[0] for tagged in row["concept_set"].split("#")]
        for concept, group in zip(concepts, groups, strict=True):
            accepted |= {(concept, form.lower()): holds(words(form), concept) for form in group}
    missed = sorted(pair for pair, found in accepted.items() if not found)
    print(f"{len(accepted) - len(missed)} of {len(accepted)} forms; missed: {missed}")
    assert len(missed) < 0.02 * len(accepted)
    concepts = {concept for concept, _ in accepted}
    confused = [(one, other) for one in concepts for other in forms(one) & concepts - {one}]
    print(f"of {len(concepts)} concepts, one is taken for another: {confused}")
    assert len(confused) < 0.02 * len(concepts)


def similarity(first, second):
    return similarities(pa.array([first]), pa.array([second]))[0].as_py()


def test_similarity_counts_words():
    assert similarity("a b c d", "a x c") == 0.5
    assert similarity("", "") == similarity("a  b.", " a b .") == 1
    assert similarity("", "a") == 0
    assert similarity("我喜欢苹里", "我喜欢苹果") == 0.8


@pytest.mark.parametrize("line", ["total = total + price[3]\n", "x=f(a,b)*2;", "q"])
def test_long_programs_that_differ_in_one_character_are_near(line):
    program = (line * 300)[:300]
    assert 0.95 < similarity(program, f"Z{program[1:]}") < 1


def test_a_near_text_loses_a_whole_phrase(make_settings):
    problem = build_problem(make_settings())
    row = problem.read_row({"id": 1, "concepts": ["dog", "catch", "ball", "park"]})
    text = "A dog catches a ball in the park at night."
    made = {problem.spoil(row, text, random.Random(seed)) for seed in range(40)}
    assert made == {
        "A dog catches a ball.",
        "a dog catches a ball",
        "A dog catches a ball at night.",
        "a dog catches a ball at night",
    }
    # With no such phrase, any span goes.
    assert problem.spoil(row, "dog catch", random.Random(0)) in ("dog", "catch")
