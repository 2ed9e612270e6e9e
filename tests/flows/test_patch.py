"""A trained `patch` corrector, on drafts that are unlike those of its log."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.notices import notice

import selfcorrect
from sc_core.text.tokens import split

PROMPT, TERMS = "Tell Ada that the bill is late as of Friday.", {"bill": "invoice"}
DRAFT = notice("Ada", "bill", "late", "Friday")
SURROUNDINGS = {
    "html": '<div  class="x">\r\n\t<p>&nbsp; {} </p>\r\n</div>\r\n',
    "markdown": "# Note\n\n| a |  b |\n|---|---|\n\n> {}  \n\n```py\nif a :\n\tpass\n```\n",
    "json": '{{"to":"Ada",  "body": "\\u00e9\\n {}" }}',
    "chinese": "尊敬的客户：\u3000{} 谢谢您的耐心。",
    "arabic": "\u200fمرحبًا بكِ،\xa0{} شكرًا\u200e",
    "accents and emoji": "\ufeffe\u0301te\u0301 été ﬁn 👩‍👩‍👧 {} 🇩🇪\0 ",
}


def new_words(draft, text):
    """Where they go is not tested: the encoder here is random, and knows no word's meaning."""
    return set(split(text).tokens) - set(split(draft).tokens)


@pytest.fixture(scope="module")
def corrector(patched):
    """Trained for seconds, it ranks well but is sure of nothing that is unlike its log."""
    return selfcorrect.load(patched.run, {"inference.min_confidence": 0, "inference.min_right": 0})


@pytest.mark.parametrize("name", SURROUNDINGS)
def test_every_byte_outside_the_edit_is_kept(corrector, name):
    draft = SURROUNDINGS[name].format(DRAFT)
    assert corrector.correct(PROMPT, draft, terms=TERMS).text == draft.replace("bill", "invoice")


def test_a_draft_and_a_prompt_of_thousands_of_tokens(corrector):
    lines = [f"Order {number} was sent on  day {number % 28}." for number in range(800)]
    draft = "\n".join([*lines[:600], DRAFT, *lines[600:]])
    prompt = "\n".join([*lines, PROMPT])
    assert min(len(prompt.split()), len(draft.split())) > 5000
    assert corrector.correct(prompt, draft, terms=TERMS).text == draft.replace("bill", "invoice")


def test_several_rounds_mend_several_faults(corrector):
    terms = {"bill": "invoice", "box": "parcel", "deal": "contract"}
    draft = " ".join(notice("Ada", word, "late", "Friday") for word in terms)
    result = corrector.correct(PROMPT, draft, terms=terms)
    assert new_words(draft, result.text) == set(terms.values())
    values = sorted({step.value for step in result.trajectory})
    assert values == pytest.approx([0, 1 / 3, 2 / 3, 1])


def test_a_term_that_no_log_had_is_copied_from_the_feedback(corrector):
    result = corrector.correct(PROMPT, DRAFT, terms={"bill": "Zahlungsübersicht"})
    assert new_words(DRAFT, result.text) == {"Zahlungsübersicht"}


def test_a_draft_that_cannot_be_repaired_comes_back_with_the_reason(patched):
    hasty = selfcorrect.load(patched.run, {"inference.rounds": 1})
    row = hasty.correct(PROMPT, DRAFT, terms=TERMS | {"late": "overdue"}).as_row()
    assert (row["text"], row["value"], row["declined"]) == (DRAFT, 0, "no edit made it pass")


@pytest.mark.parametrize("draft", ["", " "])
def test_a_blank_draft_is_repaired_or_declined(corrector, draft):
    result = corrector.correct(PROMPT, draft, terms=TERMS)
    assert result.text == draft if result.declined else result.value == 1


@settings(max_examples=30)
@given(st.text(min_size=1, max_size=40), st.text(max_size=40).filter(str.strip))
def test_any_draft_is_repaired_or_declined(corrector, prompt, draft):
    result = corrector.correct(f"?{prompt}", draft, terms=TERMS)
    if result.declined:
        assert result.text == draft
    else:
        assert "invoice" in result.text.lower()


@pytest.mark.parametrize("text", ["", "zebras graze quietly"])
def test_a_place_for_which_there_is_no_word_is_passed_over(make_settings, tiny, text):
    from sc_core.correctors import build_corrector

    corrector = build_corrector(
        make_settings({"corrector.kind": "patch", "corrector.model": tiny("encoder")})
    )
    corrector.prepare([selfcorrect.Example("Say it.", "a very big cat", None, "a big cat")])
    proposals = corrector.propose(selfcorrect.Request("", text, None), 8)
    assert text in [proposal.text for proposal in proposals]
