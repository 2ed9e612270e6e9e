"""The rules that guess at tool calls which exact repairs leave failing."""

import json

import pytest

import selfcorrect

STAY = {"town": {"type": "string"}, "nights": {"type": "integer"}, "budget": {"type": "integer"}}
TOOLS = [
    {"name": "hotel.book", "parameters": {"properties": STAY, "required": ["town", "nights"]}},
    {"name": "roll_die", "parameters": {"properties": {"sides": {"type": "integer"}}}},
]
PROMPT = "Book 2 nights in New Ghent or Lille, for $1,200."
CALL = "hotel.book(town='Lille', nights=2)"


@pytest.fixture
def correct(tmp_path):
    (file := tmp_path / "settings.toml").write_text('[problem]\nvalues = [{ use = "tool_calls" }]')

    def run(draft, min_right=0, **columns):
        loaded = selfcorrect.load(file, {"inference.min_right": min_right})
        return loaded.correct(PROMPT, draft, tools=TOOLS, **columns)

    return run


@pytest.mark.parametrize(
    ("draft", "text"),
    [
        ("[hotel.book('Lille', 2)]", CALL),
        ("[book.hotel(town='Lille', nights=2)]", CALL),
        ("[hotel.book(city='Lille', nights=2)]", CALL),
        ("[hotel.book(town='Lille', nights=2, budget=None)]", CALL),
        ("[hotel.book(type={'town': 'Lille', 'nights': 2})]", CALL),
        (f"I would use {CALL} here. So {CALL} it is.", CALL),
        ("```python\nplace = 'Lille'\nhotel.book(town=place, nights=2)\n```", CALL),
        ("[hotel.book(town=New_Ghent, nights=2)]", CALL.replace("Lille", "New_Ghent")),
        ("[hotel.book(town='Lille', nights=2, budget=$1,200)]", f"{CALL[:-1]}, budget=1200)"),
        (
            "[hotel.book(town=['Lille', 'New Ghent'], nights=2)]",
            f"{CALL}, {CALL.replace('Lille', 'New Ghent')}",
        ),
    ],
)
def test_a_guess_is_delivered_only_if_the_bar_allows(correct, draft, text):
    guessed = correct(draft)
    assert (guessed.text, guessed.by) == (f"[{text}]", "rules")
    held = correct(draft, min_right=0.8)
    assert (held.text, held.suggestion) == (draft, f"[{text}]")


@pytest.mark.parametrize(
    "draft",
    [
        "[hotel.book(town='Lille')]",
        "[hotel.book(town='Lille', nights=None)]",
        "[hotel.book(town=somewhere, nights=2)]",
        "[hotel.book(town='Lille', nights=2, pets=True)]",
        "[hotel.book(town='Lille', nights=roll_die(sides=6))]",
        "[hotel.book(town=['Lille', 'New Ghent'], nights=[2, 2, 2])]",
        "[cancel(town='Lille', nights=2)]",
        f"First {CALL}, and then roll_die[sides=6].",
        f"First {CALL}, and then roll_die(sides=",
        "With your code it would be hotel.book(town='AB-48213', nights=2), say.",
        "n = 2 * days\nhotel.book(town='Lille', nights=n)",
        "def hotel.book(town='Lille', nights=2): pass",
    ],
)
def test_no_value_is_made_up_and_no_value_or_call_is_lost(correct, draft):
    assert correct(draft).text == draft


def test_of_the_calls_that_one_becomes_only_the_first_has_its_id(correct):
    arguments = json.dumps({"town": ["Lille", "New Ghent"], "nights": 2})
    calls = json.loads(
        correct(json.dumps([{"name": "hotel.book", "arguments": arguments, "id": "c"}])).text
    )
    assert [call.get("id") for call in calls] == ["c", None]
    assert json.loads(calls[1]["arguments"]) == {"town": "New Ghent", "nights": 2}


def test_an_answer_in_words_is_left_alone_where_words_are_allowed(correct):
    draft = f"You could try {CALL} later."
    assert correct(draft, tool_choice="none").text == draft


def test_a_text_with_very_many_braces_is_not_searched(correct):
    draft = f"I would use {CALL} here. " + "{a} "
    assert correct(draft).passed and not correct(draft + "{a} " * 100).passed
