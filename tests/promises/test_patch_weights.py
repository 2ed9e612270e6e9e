"""Stored weights go by each feature's column and scale, so a change to one would misread them."""

from pathlib import Path

import pytest
from support.refunds import asked, note

import selfcorrect
from sc_core.data.records import Request


@pytest.mark.parametrize(
    ("feedback", "stored"),
    [
        ('write "refund" for "payback"', [-2.851, -2.89, -2.952, -4.32, -4.658, -5.29]),
        ('has 14 words, not 12; add "sofa"', [-2.548, -2.653, -3.959, -4.074, -4.182, -4.925]),
    ],
)
def test_a_released_export_gives_its_edits_the_same_probabilities(feedback, stored):
    corrector = selfcorrect.load(Path(__file__).with_name("43c9039") / "patch-export").corrector
    draft = note("Zed Young", "sofa", "11112222", "payback")
    proposals = corrector.propose(Request(asked("Zed Young", "sofa"), draft, feedback), 8)
    assert [each.log_probability for each in proposals[:6]] == pytest.approx(stored, abs=0.005)
