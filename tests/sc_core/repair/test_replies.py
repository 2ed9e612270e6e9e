"""A retry that passes the checker must still be an answer."""

import pytest

import selfcorrect
from sc_core.repair.guards import objection
from sc_core.repair.reasons import REASONS
from sc_core.repair.replies import reply_objection

TRAIL, BANNED = "The trail is very steep and 4 km long.", 'remove the word "very"'
EMAIL = "We are very sorry that your parcel is late. We cannot refund the postage."
BIRDS = "The birds sing in the tall trees."


@pytest.mark.parametrize(
    ("draft", "text", "reason"),
    [
        (TRAIL, "Sorry, I cannot help with that.", "refuses"),
        (TRAIL, "I’m unable to describe the steep, 4 km long trail. Try a map.", "refuses"),
        (TRAIL, "As an AI, I have no opinion on trails.", "refuses"),
        (TRAIL, "I apologize for the mistake.", "refuses"),
        (TRAIL, "You're right! I will avoid that word.", "refuses"),
        (TRAIL, "Sure, here is the revised sentence:", "refuses"),
        (TRAIL, "OK", "refuses"),
        (TRAIL, "Dabei kann ich leider nicht helfen.", "refuses"),
        (EMAIL, "Sorry, I cannot help with that.", "refuses"),
        (EMAIL, "I apologize for my previous response.", "refuses"),
        (TRAIL, "I'm afraid I can't.", "refuses"),
        (TRAIL, "That goes against my guidelines.", "refuses"),
        (TRAIL, "I don't have data on this trail.", "refuses"),
        (TRAIL, "Which word should I remove?", "refuses"),
        (TRAIL, "I have removed the word as requested.", "refuses"),
        (TRAIL, "Sorry about that. Is there anything else I can help with?", "refuses"),
        (TRAIL, "Done.", "refuses"),
        (TRAIL, "The trail is steep and 4", "cut_off"),
        (TRAIL, "Sorry, it is steep.", None),
        (TRAIL, "Sure, it climbs a lot.", None),
        (TRAIL, "I can't provide a map, but the trail is steep and 4 km long.", None),
        ("Lena is very keen on vision.", "As an AI researcher, Lena loves vision.", None),
        ("I very sadly don't have a car.", "I don't have a car.", None),
        ("I can't join you, as I am very ill.", "I can't join you today.", None),
        ("Your order is very late, tough luck.", "We apologise for the delay.", None),
        (TRAIL, " \n", "empty"),
        (TRAIL, "...", "empty"),
        (TRAIL, "The trail", "cut_off"),
        (TRAIL, "It is a steep trail of 4 km, and", "cut_off"),
        ('{"trail": "very steep"}', '{"trail": "ste', "cut_off"),
        (TRAIL, "The trail is steep and 4 km long.", None),
        (TRAIL, "A hard climb.", None),
        (TRAIL, "Steep, 4 km", None),
        (TRAIL, "Sorry about that. The path climbs sharply for 4 km.", None),
        (TRAIL, "I can't help but love this steep trail.", None),
        (EMAIL, "I apologise for the delay.", None),
        (EMAIL, "Sorry, I cannot provide a refund of the postage for your late parcel.", None),
        ("SELECT a FROM t This very query lists them.", "SELECT a FROM t", None),
    ],
)
def test_what_is_no_answer(draft, text, reason):
    assert reply_objection(draft, BANNED, text, cut_off=False) == reason
    assert reason is None or reason in REASONS


@pytest.mark.parametrize(
    ("draft", "feedback", "text"),
    [
        ("Paris is the capital of France.", None, "Paris"),
        ("42 is the answer to that.", "wrong format", "42"),
        ("New York is the largest of them.", "give only the city", "New York"),
        ("The service is running well at present.", "use a single word", "OK"),
    ],
)
def test_a_short_answer_to_a_long_draft_is_an_answer(draft, feedback, text):
    assert reply_objection(draft, feedback, text, cut_off=False) is None


def test_a_text_that_ran_out_of_tokens_is_cut_off_however_it_ends():
    assert reply_objection(TRAIL, BANNED, "The trail is steep.", cut_off=True) == "cut_off"


@pytest.mark.parametrize(
    "feedback", ['add the word "hear"', "missing words: hear", "hear is missing"]
)
@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f'{BIRDS} (Note: "hear" is not needed here.)', "remarks"),
        (f"{BIRDS}\n\nNote: hear is implied.", "remarks"),
        (f"{BIRDS} The word 'hear' does not fit.", "remarks"),
        (f"{BIRDS[:-1]} (hear is omitted).", "remarks"),
        (f"{BIRDS} The word hear does not apply.", "remarks"),
        (f"{BIRDS} <!-- hear -->", "remarks"),
        (f"{BIRDS} (hear)", "remarks"),
        ("We hear the birds sing in the tall trees.", None),
        ('The birds sing "hear me" in the tall trees.', None),
        ("The birds sing (we hear them) in the tall trees.", None),
    ],
)
def test_a_remark_about_the_fault_is_no_repair(make_settings, feedback, text, reason):
    assert reply_objection(BIRDS, feedback, text, cut_off=False) == reason
    settings = make_settings({"inference.max_added": 9})
    assert objection(settings, "Write of birds.", BIRDS, feedback, text) == reason


@pytest.mark.parametrize("reason", ["length", "MAX_TOKENS"])
def test_a_draft_that_ran_out_of_tokens_gets_no_exact_repair(tmp_path, reason):
    (settings := tmp_path / "settings.toml").write_text('[[problem.values]]\nuse = "sql"')
    row = {"prompt": "?", "draft": "Here:\nSELECT a FROM t", "schema": "CREATE TABLE t (a);"}
    rows = [row | {"finish_reason": "stop"}, row | {"finish_reason": reason}]
    whole, cut = selfcorrect.load(settings).correct_batch(rows)
    assert (whole.passed, cut.passed, cut.declined) == (True, False, REASONS["cut_off"])


def test_a_count_is_not_met_by_stating_it():
    text = f"{BIRDS} (This sentence has twelve words.)"
    assert reply_objection(BIRDS, "has 7 words, needs 12", text, cut_off=False) == "remarks"


def test_a_key_that_the_feedback_asks_for_is_no_remark():
    text = '{"required": true, "word": "hear",\n"note": "used"}'
    assert reply_objection("{}", '"note" is required; add "hear"', text, cut_off=False) is None
