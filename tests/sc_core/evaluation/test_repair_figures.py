"""The metrics on repairs, worked by hand. A text passes if it has "ok"."""

import pytest

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Row, Score
from sc_core.evaluation.outcomes import Outcome, compare, describe_outcomes
from sc_core.evaluation.repairs import describe_repairs
from sc_core.problems import build_problem
from selfcorrect.report import results

OK = {"use": "regex", "pattern": ".*ok.*"}
RIGHT = "def right(text, answer):\n    return None if answer == '?' else text == answer\n"


@pytest.fixture
def make_problem(make_settings, tmp_path):
    (tmp_path / "gold.py").write_text(RIGHT)
    own = {"problem.kind": "custom", "problem.values": [OK]}
    return lambda right=None: build_problem(make_settings(own | {"evaluation.right": right}))


def outcomes(*cases):
    """Each case is a draft, its answer, and the row's other fields."""
    listed = []
    for number, (draft, text, fields) in enumerate(cases):
        columns = dict(fields)
        row = Row(columns.pop("id", number), "p", columns.pop("references", []), draft, columns)
        before, after = (Score(float("ok" in each)) for each in (draft, text))
        listed.append(Outcome(f"test/{number}", row, draft, before, text, after, after))
    return listed


def counts(share):
    return share["count"], share["of"]


def notes(repairs):
    return "\n".join(results.repair_notes({"repairs": repairs}))


def test_every_failing_draft_is_repaired_declined_or_changed_in_vain(make_problem):
    listed = outcomes(
        *[("a", "a ok", {}), ("b", "b", {}), ("c", "c", {}), ("d", "e", {})],
        *[("ok", "ok", {}), ("ok", "ok too", {})],
    )
    found = describe_repairs(listed, make_problem(), {"none": 1, "drops": 1})
    assert (counts(found["repaired"]), counts(found["declined"])) == ((1, 4), (2, 4))
    said = notes(found)
    assert "Passing drafts changed: 1 of 2." in said and "still failing: 1." in said
    assert "1: no edit made it pass" in said and "1: the repair would drop too much" in said
    assert "does not say whether the repairs are right" in said and found["retries"] is None
    assert "right" not in " ".join(results.repair_table({"repairs": found})[0])


def test_a_repair_that_passes_may_be_wrong_or_unjudged(make_problem):
    listed = outcomes(
        ("a", "a ok", {"answer": "a ok"}),
        ("b", "ok", {"answer": "b ok"}),
        ("c", "c ok", {}),
        ("d", "d ok", {"answer": "?"}),
        ("e", "e", {"answer": "e"}),
    )
    found = describe_repairs(listed, make_problem("gold.py:right"), {})
    assert (counts(found["right"]), found["unjudged"]) == ((1, 2), 2)
    assert "left 2 unjudged: row 2 has no `answer`" in notes(found)
    (row,) = results.repair_table({"repairs": found})[1]
    assert row[3].startswith("1 of 2: 50.0%") and row[4:] == ["1", "2"]


def test_without_a_function_the_references_judge(make_problem):
    from sacrebleu import sentence_chrf

    gold = {"references": ["the ok sign"]}
    listed = outcomes(("the sign", "the ok sign", gold), ("the sign", "ok", gold), ("a", "ok", {}))
    found = describe_repairs(listed, make_problem(), {})["chrf"]
    before, worse = (sentence_chrf(t, gold["references"]).score for t in ("the sign", "ok"))
    assert (found["of"], found["rose"], found["fell"], found["drafts"]) == (2, 1, 1, before)
    assert found["difference"] == pytest.approx((100 + worse) / 2 - before)


def test_retries_are_compared_on_the_drafts_that_have_them(make_problem):
    gold = {"answer": "a ok"}
    listed = outcomes(
        *[("a", "a ok", gold | {"retries": ["no", "ok", "a ok"]})] * 12,
        *[("a", "a", gold | {"retry": "a ok"})] * 2,
        ("a", "a", gold | {"retry": "no"}),
        ("a", "a ok", gold),
    )
    repairs = describe_repairs(listed, make_problem("gold.py:right"), {})
    found = repairs["retries"]
    assert [counts(found[name]["right"]) for name in results.RETRY_SYSTEMS] == [
        (12, 12), (2, 14), (14, 14),
    ]  # fmt: skip
    assert found["leads"]["repaired"]["difference"] == pytest.approx(-2 / 15)
    assert found["leads"]["right"]["difference"] == pytest.approx(10 / 15)
    assert "in share right on 15 failing drafts: ahead; +66.7%" in notes(repairs)


def test_answers_to_one_prompt_are_no_independent_evidence(make_problem):
    def widths(shared):
        fields = [{"id": n // 16 if shared else n} for n in range(16 * 20)]
        listed = outcomes(*(("a", "ok" if n // 16 % 2 else "a", f) for n, f in enumerate(fields)))
        drafts = outcomes(*(("a", "a", own) for own in fields))
        intervals = (
            describe_repairs(listed, make_problem(), {})["repaired"]["interval"],
            describe_outcomes(listed, make_problem(), None)["interval"],
            compare(listed, drafts, 1.0)["at_target_interval"],
        )
        return [high - low for low, high in intervals]

    assert widths(shared=False) == pytest.approx([1.96 / 320**0.5] * 3, rel=0.15)
    assert widths(shared=True) == pytest.approx([1.96 / 20**0.5] * 3, rel=0.15)


def test_a_share_of_all_or_none_is_not_shown_as_certain(make_problem):
    listed = outcomes(*(("a", "ok", {"id": n // 3}) for n in range(30)))
    found = describe_repairs(listed, make_problem(), {})
    # Clopper and Pearson's intervals for 10 of 10 and 0 of 10: there are ten prompts.
    assert found["repaired"]["interval"] == pytest.approx([0.6915029, 1])
    assert found["declined"]["interval"] == pytest.approx([0, 0.3084971])


def test_the_examples_are_the_first_failures_whatever_became_of_them(make_problem):
    gold = {"answer": "a ok"}
    listed = outcomes(
        *[("ok", "ok", gold), ("a", "a ok", gold), ("a", "ok", gold), ("a", "ok", {})],
        *[("a", "b", gold), ("a", "a", gold)],
    )
    examples = describe_repairs(listed, make_problem("gold.py:right"), {})["examples"]
    assert [(each["text"], each["right"]) for each in examples] == [
        ("a ok", True), ("ok", False), ("ok", None), ("b", False), ("a", False),
    ]  # fmt: skip


def test_every_answer_counts_once_however_many_share_its_id(make_problem):
    listed = outcomes(*[("a", "ok", {"id": "x"})] * 3, ("a", "a", {"id": "y"}))
    assert describe_outcomes(listed, make_problem(), None)["value"] == 0.75


def test_a_misnamed_function_blames_its_own_setting(make_problem):
    with pytest.raises(SelfcorrectError, match=r"^evaluation\.right: .*defines no 'rigth'"):
        describe_repairs(outcomes(("a", "ok", {})), make_problem("gold.py:rigth"), {})
