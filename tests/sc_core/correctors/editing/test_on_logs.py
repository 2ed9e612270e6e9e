"""Trained on a log, every edit model goes through the one repair loop and its guards."""

import pytest
from support.editing import KINDS, edit_settings, prepared

from sc_core.data.records import Completion, Decoding, Example, Request, Row
from sc_core.problems import build_problem
from sc_core.repair.candidates import Trajectory
from sc_core.repair.drafts import judged
from sc_core.repair.loop import repair
from sc_core.repair.policy import CORRECT, Policy
from sc_core.repair.tools import Tools

CHECKS = """
def score(prompt, text):
    if not any(map(str.isdigit, text)):
        return 0, "map"
    return (0, "eat") if "eat" in text else (1, "")
"""
#: One customer's table, which all that customer's rows repeat.
TABLE = "407"
#: These write from pieces, so they can spell a number that their vocabulary does not have.
SPELLERS = ("felix", "levenshtein")
LOG = [
    pair
    for prompt in ("cat", "dog", "hat")
    for pair in (
        Example(prompt, "we ate on", "map", f"we ate on {TABLE}"),
        Example(prompt, "we eat on 5", "eat", "we ate on 5"),
    )
]


@pytest.mark.parametrize("kind", KINDS)
def test_it_fixes_a_word_and_never_delivers_another_rows_number(
    make_settings, tiny, tmp_path, kind
):
    (tmp_path / "checks.py").write_text(CHECKS)
    changes = {"problem.kind": "custom", "problem.value": "checks.py:score", "problem.target": 1}
    changes |= {"loop.logs": True, "inference.fluency_model": "", "inference.passes": 1}
    settings = make_settings(edit_settings(kind, tiny) | changes)
    corrector = prepared(settings, LOG)
    for step in range(60):
        corrector.learn(LOG, min(step / 10, 1 - step / 70), step)
    (unguarded,) = corrector.correct([Request("cat", "we ate on", "map")], Decoding())
    assert (TABLE in unguarded.text) == (kind in SPELLERS)

    problem, rows = build_problem(settings), [Row(1, "cat"), Row(2, "cat")]
    drafts = judged(problem, rows, [Completion("we eat on 5"), Completion("we ate on")])
    wrong_word, no_table = (Trajectory.begin(*each, 0) for each in zip(rows, drafts, strict=True))
    repair([wrong_word, no_table], Policy([CORRECT], Tools(problem, corrector)))
    assert wrong_word.answer.text == "we ate on 5"
    assert no_table.answer.text == "we ate on" and no_table.declined
    assert not any(TABLE in each.text for each in no_table.tried)
