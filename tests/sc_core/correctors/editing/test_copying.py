"""Taking words from the feedback and the prompt."""

import pytest
from support.editing import KINDS, edit_settings, fit, prepared
from support.models import WORDS

from sc_core.correctors import build_corrector
from sc_core.correctors.editing.copying import Copies
from sc_core.correctors.editing.felix.plans import link, link_with_few_moves
from sc_core.data.records import Decoding, Example, Request

USUAL = ["add", "use"]


@pytest.mark.parametrize("kind", KINDS)
def test_it_inserts_a_word_that_it_has_never_seen(make_settings, tiny, tmp_path, kind):
    pairs = [Example(f"use {w}", "we eat today", f"add {w}", f"we eat {w} today") for w in WORDS]
    changes = edit_settings(kind, lambda _: tiny("copying-encoder"), copy_words=True) | {
        "inference.passes": 1
    }
    corrector = prepared(settings := make_settings(changes), pairs)
    assert fit(corrector, pairs)
    corrector.save(tmp_path)
    (loaded := build_corrector(settings)).load(tmp_path)
    (made,) = loaded.correct([Request("use Käse", "we eat today", "add Käse")], Decoding())
    assert made.text == "we eat Käse today"


@pytest.mark.parametrize(
    ("prompt", "feedback", "better", "hidden"),
    [
        ("use dog", "add ride", "a dog is riding", "a dog is gamma"),
        ("use dog, mouse, ride", None, "mice ride a dog", "beta omega a dog"),
        ("", 'add "New York"', "a dog in New York", "a dog in alpha"),
        ("", 'add "C++ (1.0)"', "a dog in C++ (1.0)", "a dog in alpha"),
        ("use dogs", "", "a dog", "a dog"),
    ],
)
def test_only_what_the_draft_lacks_gets_a_stand_in(prompt, feedback, better, hidden):
    copies = Copies(prompt, "a dog", feedback, USUAL)
    assert (copies.hide(better), copies.reveal(hidden)) == (hidden, better)


def test_a_drafts_own_words_are_never_taken_for_stand_ins():
    copies = Copies("", "Alpha and the betamax", "add ride", USUAL)
    assert copies.reveal("Alpha and the betamax beta omega") == "Alpha and the betamax rides"


def test_no_form_of_a_word_is_made_up():
    assert Copies("", "", "add museum", USUAL).reveal("beta gamma") == "museums museum"


def test_without_the_option_no_text_changes():
    copies = Copies("use cat", "a dog", "add cat", None)
    assert (copies.feedback, copies.hide("a cat"), copies.reveal("omega")) == (
        "add cat",
        "a cat",
        "omega",
    )


def test_felix_can_move_runs_and_leave_stray_words_to_its_filler():
    source, target = map(
        str.split, ["it rained so we all left the", "the we all left as it rained"]
    )
    assert link(source, target) == ([0, 7, 4, 5, 6, 1, 2, 8], {6: [4]})
    assert link_with_few_moves(source, target) == ([0, 4, 5, 6, 1, 2, 8], {0: [0], 6: [4]})
