"""Whether a checkpoint gains on the served one."""

import pytest

from sc_core.evaluation.cases import Answer, Case, Cases
from sc_core.evaluation.promotion import Side, compare
from sc_core.repair.trust import Trust

STEPS = ["exact", "rules", "correct", "retry"]
LABELS = {"r": True, "w": False, "?": None}


def side(repairs, retries="", name="new"):
    """A letter for each draft: right, wrong, `?` for no label, or `-` for no text that passes."""
    cases = []
    for number, repair in enumerate(repairs):
        answers = {"draft": Answer("draft", 0, False)}
        if repair != "-":
            answers["correct"] = Answer(f"{name} {repair}", 1, True, judged=LABELS[repair])
        if retry := retries[number : number + 1]:
            passes = retry != "-"
            answers["retry"] = Answer("retry", int(passes), passes, 1, LABELS.get(retry))
        cases.append(Case(str(number), 0, str(number), "", str(number), answers))
    return Side(Cases(cases), Trust())


def gains_on_no_corrector(repairs, retries="", min_right=0.8):
    new = side(repairs, retries)
    return compare(Side(new.cases, Trust().without("correct")), new, STEPS, min_right).gains


@pytest.mark.parametrize(
    ("repairs", "retries", "gains"),
    [
        ("r" * 10 + "-" * 30, "r" * 40, True),  # The same answers for fewer calls.
        ("r" * 19 + "w", "r" * 20, False),
        ("r" * 19 + "w", "r" * 18 + "-w", True),
        ("r" * 18 + "ww", "-" * 19 + "w", False),  # More right, but more wrong too.
        ("-" * 20, "r" * 20, False),
    ],
)
def test_a_first_checkpoint_must_gain_on_the_retry(repairs, retries, gains):
    assert gains_on_no_corrector(repairs, retries) == gains


def test_where_no_retry_is_known_the_bar_says_how_many_may_be_wrong():
    assert gains_on_no_corrector("r" * 9 + "w")
    assert not gains_on_no_corrector("r" * 7 + "w" * 3)


@pytest.mark.parametrize("min_right", [0, 0.8])
def test_one_that_ties_on_the_value_with_wrong_answers_is_not_promoted(min_right):
    perfect = side("r" * 20, name="served")
    assert not compare(perfect, side("w" * 20), STEPS, min_right).gains
    assert not compare(perfect, side("r" * 20), STEPS, min_right).gains
    assert compare(side("w" * 20, name="served"), side("r" * 20), STEPS, min_right).gains


def test_without_labels_the_value_decides_and_a_tie_keeps_what_is_served():
    served = side("??-", name="served")
    gains = [compare(served, side(repairs), STEPS, 0).gains for repairs in ("?--", "-??", "???")]
    assert gains == [False, False, True]
