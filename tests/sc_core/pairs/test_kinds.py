"""What each kind of corruption does to a draft."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sc_core.correctors.patch.labels import label
from sc_core.pairs.corruptions.kinds import KINDS, Corrupter
from sc_core.pairs.corruptions.learned import Damage
from sc_core.text.corpus import Corpus
from sc_core.text.tokens import split

PROSE = "The **red** parcel is late. We are sorry."
QUERY = "SELECT a.pet_name, b.age FROM a JOIN b ON a.id = b.id WHERE age > 3"
#: By the draft that is corrupted: its prompt, and the other rows of its log.
LOGS = {
    PROSE: [
        ("Where is my parcel?", PROSE),
        ("Where is my invoice?", "The invoice is ready, at last. We are glad."),
        ("Where is my voucher?", "The voucher is on its way. Thank you."),
    ],
    QUERY: [
        ("Give the pet_name of the old pets.", QUERY),
        ("Name the young pets.", "SELECT pet_name FROM a WHERE age < 2"),
    ],
}
SIMILAR = {"parcel": ["box"], "pet": ["animal"]}
#: As if learned from a retry that turned `HAVING` into `WHERE`, and a draft that "is very steep".
REAL_FAULTS = [[Damage(["where"], "HAVING", "id", "age")]]
OFFENDERS = [Damage((), "very", "is", "steep")]


def corrupter(text, seed):
    prompt, rng = LOGS[text][0][0], random.Random(seed)
    return Corrupter(Corpus(LOGS[text]), SIMILAR, prompt, split(text), rng, REAL_FAULTS, OFFENDERS)


#: For each kind: a draft, a seed, and what the kind makes of them.
EXPECTED = {
    "delete": (PROSE, 1, "The **red** is late. We are sorry."),
    "delete_phrase": (QUERY, 0, "SELECT a.pet_name, b.age FROM a WHERE age > 3"),
    "delete_with_mentions": (QUERY, 0, "SELECT pet_name, age FROM a WHERE age > 3"),
    "delete_prefix": (
        QUERY,
        1,
        "SELECT a.pet_name, age FROM a JOIN b ON a.id = b.id WHERE age > 3",
    ),
    "swap_prefix": (
        QUERY,
        1,
        "SELECT b.pet_name, b.age FROM a JOIN b ON a.id = b.id WHERE age > 3",
    ),
    "respell": (
        QUERY,
        31,
        "SELECT a.animal_name, b.age FROM a JOIN b ON a.id = b.id WHERE age > 3",
    ),
    "delete_sentence": (PROSE, 1, "We are sorry."),
    "swap_similar": (PROSE, 1, "The **red** box is late. We are sorry."),
    "swap_nearby": (PROSE, 20, "The **red** voucher is late. We are sorry."),
    "swap_phrase": (PROSE, 25, "The **red** parcel is late. We are glad."),
    "insert": (PROSE, 285, "The **red** parcel is late, at last. We are sorry."),
    "insert_sentence": (PROSE, 5, "The **red** parcel is late. We are sorry. Thank you."),
    "scatter": (PROSE, 22, "The **red** parcel is late?. We are sorry."),
    "borrow": (QUERY, 5, "SELECT a.pet_name, b.age FROM a JOIN b ON a.id = b.id WHERE age < 2"),
    "recase": (PROSE, 19, "the **red** parcel is late. we are sorry."),
    "unwrap": (PROSE, 0, "The red parcel is late. We are sorry."),
    "trim_edges": (PROSE, 0, "The **red** parcel is late. We are sorry"),
    "undo_fix": (QUERY, 0, "SELECT a.pet_name, b.age FROM a JOIN b ON a.id = b.id HAVING age > 3"),
    "plant_offender": (PROSE, 0, "The **red** parcel is very late. We are sorry."),
}
PIECES = ["cat", "Größe", "猫が", "👩‍👩‍👧", "t.name", "**", '"', ", ", ". ", " ", "\n", "\0", "is"]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=30).map("".join)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_makes_its_own_fault(kind):
    draft, seed, expected = EXPECTED[kind]
    assert corrupter(draft, seed).corrupt(kind) == expected


@pytest.mark.parametrize(
    ("kind", "draft"),
    [("delete_prefix", PROSE), ("swap_prefix", PROSE), ("unwrap", QUERY), ("undo_fix", PROSE)],
)
def test_a_draft_with_no_place_for_a_kind_is_passed_over(kind, draft):
    assert {corrupter(draft, seed).corrupt(kind) for seed in range(20)} == {None}


@settings(max_examples=100)
@given(texts, texts, st.integers(0, 99))
def test_any_text_is_corrupted_or_passed_over(prompt, draft, seed):
    corpus = Corpus([(prompt, draft), ("Name a pet.", "A cat, or t.name.")])
    faults = [[Damage(["", "."], "", "or", "name", True), Damage([], "so", "is", "")]]
    rng = random.Random(seed)
    own = Corrupter(corpus, {"cat": ["dog"]}, prompt, split(draft), rng, faults, OFFENDERS)
    for kind in KINDS:
        corrupted = own.corrupt(kind)
        assert corrupted is None or (corrupted.strip() and corrupted != draft)


@pytest.mark.parametrize("wrapped", ["*very steep*", "**steep**", "[steep]", "<<very steep>>"])
def test_marks_around_a_phrase_go_and_come_back_as_one_edit(wrapped):
    draft, rng = f"The trail is {wrapped} today.", random.Random(0)
    corpus = Corpus([("Describe it.", draft)])
    corrupted = Corrupter(corpus, {}, "Describe it.", split(draft), rng).corrupt("unwrap")
    assert corrupted == draft.replace(wrapped, wrapped.strip("*[]<>"))
    (edit,) = label(split(corrupted), split(draft), rng).variants
    assert edit.new == wrapped
