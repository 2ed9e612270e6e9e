"""Which words a trim takes out, and what it leaves in their place."""

from collections import Counter

import pytest

from sc_core.data.records import Row, Score
from sc_core.pairs.base import Draft
from sc_core.pairs.trims import trimmed_texts
from sc_core.problems.base import Problem


class NothingUgly(Problem):
    def score(self, rows, texts):
        return [Score(float("ugly" not in text)) for text in texts]


@pytest.fixture
def trim(make_settings):
    def trim(text, guards, stand_ins=()):
        changes = {"loop.trims": 24, "inference.guards": guards, "inference.fluency_model": ""}
        problem = NothingUgly(make_settings(changes | {"problem.target": 1}))
        problem.stand_ins = stand_ins
        row, dropped = Row(1, "Say"), Counter()
        draft = Draft(row, text, *problem.judge([row], [text]))
        return [each.text for each in trimmed_texts(problem, [draft], 0, dropped)], +dropped

    return trim


def test_the_shortest_cut_that_gains_is_kept_and_a_good_text_is_not_tried(trim):
    assert trim("an old ugly dog", guards=False)[0] == ["an old dog"]
    assert trim("an old dog", guards=False) == ([], {})


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("it is old and ugly.", "it is old and."),
        ('he said "ugly old dog"', 'he said "old dog"'),
        (" ugly, he said", ", he said"),
    ],
)
def test_with_the_guards_a_trim_leaves_the_marks(trim, text, left):
    assert trim(text, guards=True)[0] == [left]


def test_a_stand_in_takes_the_place_of_a_cut_that_the_guards_refuse(trim):
    kept, dropped = trim("It is old, ugly, and wet", guards=True)
    assert not kept and dropped["dropped_by_guard_garbles"] == 1
    kept, _ = trim("It is old, ugly, and wet", guards=True, stand_ins=("ugly too", "bad"))
    assert kept == ["It is old, bad, and wet"]
