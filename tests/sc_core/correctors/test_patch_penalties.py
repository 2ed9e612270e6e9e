"""What `patch` holds against an edit, whatever its network makes of it."""

import pytest

from sc_core.correctors.patch.knowledge import Knowledge
from sc_core.correctors.patch.penalties import (
    RULED_OUT,
    meaning_penalty,
    repetition_penalty,
    without_needless_brackets,
)
from sc_core.correctors.patch.reading import Reading
from sc_core.data.records import Example
from sc_core.models.loading.word_vectors import word_encoder
from sc_core.text.edits import Edit, Scope, scoped
from sc_core.text.tokens import split

SCHEMA = "CREATE TABLE boats (label TEXT, tonnage INTEGER, berth_fee INTEGER);"
COLUMNS = {"size": "tonnage", "cost": "berth_fee"}


@pytest.fixture
def penalty_of(tiny):
    """Of putting `new` in the place of every `old`, after a log of answers of this form."""

    def penalty_of(draft, old, new, form="SELECT label FROM boats WHERE {column} > {number}"):
        answers = {
            f"Which boats have a {word} over {number}?\n{SCHEMA}": form.format(
                column=column, number=number
            )
            for word, column in COLUMNS.items()
            for number in range(10, 20)
        } | {f"How many boats are there in port {n}?\n{SCHEMA}": f"SELECT {n}" for n in range(5)}
        pairs = [Example(prompt, text, None, text) for prompt, text in answers.items()]
        known = Knowledge.gather(pairs, word_encoder(tiny("encoder"), "cpu"), 100)
        prompt, feedback = f"Which boats have a size over 70?\n{SCHEMA}", f"no such column: {old}"
        reading = Reading(known, prompt, draft, feedback)
        place = reading.text.places[old][0]
        edits = scoped(reading.text, Edit(place, place + 1, new), Scope.EVERYWHERE)
        return meaning_penalty(reading, edits) + repetition_penalty(reading, edits)

    return penalty_of


def test_a_word_gives_way_to_the_one_with_which_the_logs_answer_it(penalty_of):
    draft = "SELECT label FROM boats WHERE size > 70"
    assert penalty_of(draft, "size", "tonnage") < 1 < penalty_of(draft, "size", "berth_fee")


@pytest.mark.parametrize(
    "draft",
    ["SELECT size FROM boats WHERE size > 70", "SELECT label, label FROM boats WHERE size > 70"],
)
def test_a_word_may_stand_twice_only_where_passing_drafts_do_that(penalty_of, draft):
    repeating = "SELECT {column} FROM boats WHERE {column} > {number}"
    assert penalty_of(draft, "size", "tonnage", repeating) < 1
    assert penalty_of(draft, "size", "tonnage") >= RULED_OUT


@pytest.mark.parametrize(("new", "meant"), [("(tonnage)", "tonnage"), ("(size)", "(size)")])
def test_a_new_word_comes_without_brackets_that_the_old_one_lacked(new, meant):
    assert without_needless_brackets(split("SELECT size"), Edit(1, 2, new)).new == meant
