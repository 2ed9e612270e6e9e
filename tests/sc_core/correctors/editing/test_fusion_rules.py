"""Fusion pairs that are made by rule."""

import pytest

from sc_core.datasets import rewriting
from sc_core.datasets.fusion_rules import only_joins, split_by_rule

#: These show which words are verbs.
KNOWN = ["He wrote it .", "She wrote it .", "It was there .", "It was here ."]
POEMS, PLAYS = "She wrote poems in her youth", "wrote plays in her old age ."
MILL = "The mill was near a river"


@pytest.mark.parametrize(
    ("sentence", "halves"),
    [
        (f"{POEMS} and {PLAYS}", f"{POEMS} . She {PLAYS}"),
        (f"{POEMS} , but she {PLAYS}", f"{POEMS} . However , she {PLAYS}"),
        (f"{MILL} , which was dry in the summer .", f"{MILL} . It was dry in the summer ."),
        (f"{MILL} ; the farm was on a hill .", f"{MILL} . The farm was on a hill ."),
        (f"{POEMS} and the plays of her old age .", None),
        (f"Although she wrote poems at first , she {PLAYS}", None),
        (f"{MILL} , which was dry , and a road .", None),
    ],
)
def test_a_sentence_is_cut_only_between_two_clauses(sentence, halves):
    assert list(split_by_rule([*KNOWN, sentence])) == ([(halves, sentence)] if halves else [])


def test_a_pair_that_also_rewords_is_no_plain_join():
    draft = f"{POEMS} . She {PLAYS}"
    assert only_joins(draft, f"{POEMS} , and {PLAYS}")
    assert not only_joins(draft, f"{POEMS} , and {PLAYS}".replace("poems", "verse"))


def test_no_pair_is_made_from_a_held_out_sentence(monkeypatch):
    def pairs(names):
        return [
            [f"{POEMS} at {name} and {PLAYS}", f"Nothing of {name} . {KNOWN[number % 2]}"]
            for number, name in enumerate(names)
        ]

    # Ghent's sentence is in a training row and in a test row, under different drafts.
    in_ghent = [pairs(["Ghent"])[0][0], "Quite another draft ."]
    parts = {"validation": pairs(["Ghent", "Lyon", "Bern", "Oslo"]), "tune": pairs(["Rome"])}
    parts["test"] = [in_ghent]
    monkeypatch.setattr(rewriting, "_wikisplit", lambda split, folder: parts[split])
    monkeypatch.setattr(rewriting, "FUSION_VALIDATION", 1)
    files = rewriting.fusion(None)
    made, held_out = (
        {row["references"][0] for name in names for row in files[name]}
        for names in (["train-joins"], ["validation", "test"])
    )
    assert len(made) >= 3 and not made & held_out
