"""A repair has only its own row's facts, and leaves the draft's values alone."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.project import ROOT

from sc_core.repair.facts import alters_values, foreign_facts, foreign_identifiers
from sc_core.repair.guards import objection

NOTE = [
    "Write a refund note for Maria Lopez and Kofi Okafor, order 4471, room 2093, for $1,200.50.",
    "We have sent the refund to account [ACCOUNT]. Write to help@shop.example or see "
    "https://shop.example/refunds. We are at 12 Elm Street, by Baker Road, for twenty-five days.",
    "give the account number",
]
QUERY = [
    "Which pets are dogs and older than 3?\nCREATE TABLE pets (id, Pet_Name, kind, age, owner_id);",
    "SELECT nme FROM pets WHERE kind = 'dog'",
    "no such column: nme",
]


@pytest.mark.parametrize(
    ("text", "fact"),
    [
        ("to account 88210457.", "88210457"),
        ("to account 4471-2093.", "4471-2093"),
        ("to account 4471 2093.", "4471 2093"),
        ("to account 44712093.", "44712093"),
        ("to account 4471.2093.", "4471.2093"),
        ("to account ACCOUNT-4471.", "ACCOUNT-4471"),
        ("to account 447.", "447"),
        ("to account 004471.", "004471"),
        ("to account ８８２１.", "8821"),
        ("to account ٨٨٢١.", "8821"),
        ("to account 44\u200b712093.", "44712093"),
        ("a refund of $120,050", "120,050"),
        ("a refund of $50", "50"),
        ("a refund of -12", "-12"),
        ("in seat B12", "B12"),
        ("for thirty days", "thirty"),
        ("for five days", "five"),
        ("for one hundred and twelve days", "one hundred and twelve"),
        ("account four four seven two", "four four seven two"),
        ("call +44 20 7946 0958", "+44 20 7946 0958"),
        ("Write to maria@shop.example.", "maria@shop.example"),
        ("See https://shop.example/refunds/4471.", "https://shop.example/refunds/4471"),
        ("See refunds.com.", "refunds.com"),
        ("We are at 12 Baker Road.", "12 Baker Road"),
        ("Dear Priya, we have sent it.", "Priya"),
        ("Dear Mario, we have sent it.", "Mario"),
        ("Dear Marian, we have sent it.", "Marian"),
        ("Dear Maria Okafor, we have sent it.", "Maria Okafor"),
        ("Priya has the refund.", "Priya"),
        ("It is sent. Mark has the refund.", "Mark"),
        ("Grace, we have sent it.", "Grace"),
        ("We told Mr. Baxter and Dr. Hope.", "Hope"),
        ("We sent it to priya.", "priya"),
        ("We sent it to paris.", "paris"),
        ("We sent it to ACME.", "ACME"),
        ("We sent it on Friday.", "Friday"),
        ("We sent it to Иван.", "Иван"),
        ("We sent it to 王伟.", "王伟"),
        ("We sent it to محمد.", "محمد"),
        ('{"to": "\\u00c9mile"}', "Émile"),
        ('{"status": "cancelled"}', "cancelled"),
        ('{"tags": ["refund", "urgent"]}', "urgent"),
    ],
)
def test_a_fact_that_the_row_lacks_is_found(text, fact):
    assert fact in foreign_facts(text, NOTE)


@pytest.mark.parametrize(
    "text",
    [
        "Please note that we have quickly sent Maria's refund. However, it may take a while.",
        "Thanks, MARIA LOPEZ. The refunds are on their way, and I'm sure that they won't be late.",
        "Dear Kofi, order #4471 comes to 1200.5 dollars, within 25 days or by the 12th.",
        "Write to HELP@shop.example, or see shop.example/refunds/. We are at 12 Elm St.",
        "No one has sent the twelve refunds, and this one is one of them.",
        '{"orderId": 4471, "kind": "Refunds", "ok": true, "note": "it is on its way\\nThanks"}',
    ],
)
def test_ordinary_words_and_the_rows_own_facts_in_any_form_are_allowed(text):
    assert foreign_facts(text, NOTE) == []


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        (
            "SELECT T1.pet_name, AVG(age) AS MeanAge FROM pets AS T1 GROUP BY id ORDER BY age DESC",
            [],
        ),
        ("select distinct p2.PetName from pets p2 where kind like '%Dogs%' and age > 3", []),
        ("SELECT strftime('%Y', age) FROM pets Inner Join pets AS b USING (id)", []),
        ("SELECT id FROM pets WHERE kind = 'cat'", ["cat"]),
        ('SELECT id FROM pets WHERE kind IN ("dog", "guinea pig")', ["guinea pig"]),
        ("SELECT id FROM pets WHERE age IN (3,4,5) LIMIT 10", ["4", "5", "10"]),
    ],
)
def test_a_querys_form_is_free_and_its_values_are_not(text, facts):
    assert foreign_facts(text, QUERY) == facts


@pytest.mark.parametrize(
    ("own", "allowed", "foreign"),
    [
        ("Der Speicher von Anna ist voll.", "wegen des vollen Speichers", "von Jonas"),
        ("Анна живёт в городе Москва.", "Анна живёт в Москве.", "Анна живёт в Казани."),
        ("退款已发给王伟。", "您的退款已发给王伟了。", "退款已发给王芳。"),
        ("أرسلنا المبلغ إلى محمد", "أرسلنا المبلغ لمحمد", "أرسلنا المبلغ إلى خالد"),
        ("Konto 4471 2093, 1.200,50 Euro", "Konto 4471-2093, 1200.5 Euro", "Konto 2093-4471"),
    ],
)
def test_other_languages(own, allowed, foreign):
    assert foreign_facts(allowed, [own]) == []
    assert foreign_facts(foreign, [own])


@given(st.text(max_size=80), st.sampled_from(["", " ", "\\n"]))
def test_a_text_has_no_fact_that_is_foreign_to_itself(text, space):
    assert foreign_facts(text + space, ["a prompt", text]) == []


@pytest.mark.parametrize(
    "identifier",
    [
        *("88210457", "4471-2093", "INV-204", "AB1234", "(020) 7946 0958", "+1 415 555 0100"),
        *("ada@mail.example", "https://mail.example/a", "10.0.0.7"),
        "123e4567-e89b-12d3-a456-426614174000",
    ],
)
def test_an_identifier_cannot_be_worked_out(identifier):
    assert foreign_identifiers(f"It is {identifier}.", NOTE) == [identifier]
    assert foreign_identifiers(f"It is {identifier}.", [f"Use {identifier}, please"]) == []


@pytest.mark.parametrize(
    "text",
    [
        "answer = (1500-300) * 12.5 / 7\nx2 = 2500000 + 0.333333333\n16128-3294=12834",
        "Priya pays $1,234,567.89 for 365 days, from 2026-03-01 at 09:30:00, as in 1990-1995.",
    ],
)
def test_amounts_dates_and_names_can_be_worked_out(text):
    assert foreign_identifiers(text, NOTE) == []


def test_every_right_answer_of_the_tutorial_is_allowed():
    catalogue = json.loads((ROOT / "examples/orders/catalogue.json").read_text())
    for count, (item, city) in enumerate(zip(*catalogue.values(), strict=True), 2):
        own = [f"Our {city} shop needs {count} {item}.", '{"item": "cups"', "take count, city"]
        assert foreign_facts(json.dumps({"item": item, "count": count, "city": city}), own) == []


BOOKING = "Book 107 seats in 25 rooms for Maria in Ghent, or else Lille. The total is 980."


@pytest.mark.parametrize(
    ("draft", "text", "reason"),
    [
        ('{"seats": "107"}', '{"seats": 25}', "alters"),
        ('{"seats": "108"}', '{"seats": 25}', "alters"),
        ('{"seats": 107}', '{"seats": 25}', "alters"),
        ('{"seats": 107}', '{"seats": -107}', "alters"),
        ('{"seats": "107", "rooms": 25}', '{"seats": 25, "rooms": 25}', "alters"),
        ('{"a": [{"town": "Ghent"}]}', '{"a": [{"town": "Lille"}]}', "alters"),
        ('{"paid": "false"}', '{"paid": true}', "alters"),
        ('{"seats": 107}', '{"seats": 107, "total": 107}', "alters"),
        ('{"seats": 107}', '{"seats": 107, "total": null}', "alters"),
        ('{"seats": 107}', '{"seats": 107, "total": ""}', "alters"),
        ("SELECT a FROM t WHERE seats > 107", "SELECT a FROM t WHERE seats > 25", "alters"),
        ('{"seats": 107, "seat": 25}', '{"seats": 107, "seats": 25}', "garbles"),
        ('{"seats": 107, "account', '{"seats": 107}', "cut_off"),
        ('{"seats": 107', '{"seats": 107}', "cut_off"),
        ('{"seats": "107"}', '{"seats": 107}', None),
        ('{"seats": "107 seats"}', '{"seats": 107}', None),
        ('{"seats": 3}', '{"seats": 107}', None),
        ('{"seat": 107, "paid": True}', '{"seats": 107, "paid": true}', None),
        ('{"state": "Shiped"}', '{"state": "shipped"}', None),
        ('{"seats": 107}', '{"seats": 107, "total": 980}', None),
        ('{"a": {"n": 107}, "b": {"m": 25}}', '{"a": {"n": 107}, "b": {"n": 25}}', None),
        ('{"note": "we have sent your bill"}', '{"note": "we have sent your invoice"}', None),
        ("SELECT TOP 25 a FROM t", "SELECT a FROM t LIMIT 25", None),
    ],
)
def test_a_drafts_values_stay_as_they_are(make_settings, draft, text, reason):
    assert objection(make_settings(), BOOKING, draft, "does not fit the schema", text) == reason


def test_the_feedback_may_ask_for_a_swap(make_settings):
    draft, text, said = '{"kind": "bill"}', '{"kind": "invoice"}', 'write "invoice" for "bill"'
    assert objection(make_settings(), "Send the bill.", draft, said, text) is None


@pytest.mark.parametrize(
    ("old", "new", "is_altered"),
    [
        ("unpaid", "paid", True),
        ("active", "inactive", True),
        ("Austria", "Australia", True),
        ("5 kg", "5 g", True),
        ("5k", 5, True),
        ("recieved", "received", False),
        ("complete", "completed", False),
        ("5 kg", 5, False),
    ],
)
def test_a_value_that_only_looks_like_the_old_one_is_another(old, new, is_altered):
    draft, text = (json.dumps({"field": each}) for each in (old, new))
    assert alters_values("Fill it in.", draft, "not allowed", text) == is_altered


def test_a_compound_may_take_the_rows_own_word_for_one_of_its_ends():
    own = ["Die folgenden Zuweisungsschritte von Johannes sind da.", 'use "Verrechnung" for "son"']
    assert not foreign_facts("Die folgenden Verrechnungsschritte sind da.", own)
    for word in ("Verrechnungskonten", "Zahlungsschritte", "Johannesson"):
        assert foreign_facts(f"Die folgenden {word} sind da.", own) == [word]


def test_an_english_prompt_does_not_make_names_of_a_translations_small_words():
    prompt = "Translate this sentence into the language of the customer, and keep all of its terms."
    draft = "Hier wird nur eine Liste angezeigt."
    assert not foreign_facts("Hier wird für euch eine Liste angezeigt.", [prompt, draft])
    assert foreign_facts("Here is a list for nkechi.", [prompt, "Here is a list."]) == ["nkechi"]


GERMAN = "Bitte sagen Sie mir, wohin meine Erstattung geschickt wurde und wann sie ankommt."


@pytest.mark.parametrize(
    ("prompt", "draft", "feedback"),
    [
        (GERMAN, "We have sent your refund to [NAME].", "give the name"),
        (f"Translate: {GERMAN}", "Please tell me where it went, [NAME].", "give the name"),
        ("Who has it?", "It went to [NAME].", "der name fehlt noch immer"),
        ("Who has it?", "It went to [NAME].", "unknown keys qty sku addr"),
        ("Please list all of the people who have had a refund.", "ravi, anil, priya, [NAME]", ""),
        ("Please list all of the people who came.", "ravi kumar and anil mehta and [NAME]", ""),
    ],
)
@pytest.mark.parametrize("name", ["nkechi", "nkechi adaeze okonkwo chukwu obi ezeani nwosu"])
def test_a_lower_case_name_is_found_whatever_language_the_rest_of_the_row_has(
    prompt, draft, feedback, name
):
    assert "nkechi" in foreign_facts(draft.replace("[NAME]", name), [prompt, draft, feedback])
