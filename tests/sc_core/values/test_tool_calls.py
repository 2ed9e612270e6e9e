import json
import time

import pytest

from sc_core.data.records import Row
from sc_core.problems import build_problem

STAY = {
    "type": "object",
    "properties": {"town": {"type": "string"}, "nights": {"type": "integer"}},
    "required": ["town", "nights"],
}
TOOLS = [{"name": "hotel.book", "parameters": STAY}, {"name": "roll_die", "parameters": {}}]
GHENT = '{"town": "Ghent", "nights": 2}'
LILLE = '{"town": "Lille", "nights": 1}'
CALL = "hotel.book(town='Ghent', nights=2)"
JSON_CALL = f'{{"name": "hotel.book", "arguments": {GHENT}}}'


def calls(*arguments):
    return json.dumps([{"name": "hotel.book", "arguments": each} for each in arguments])


@pytest.fixture
def problem(make_settings):
    values = [{"use": "tool_calls"}]
    return build_problem(make_settings({"problem.kind": "custom", "problem.values": values}))


def scored(problem, text, **columns):
    return problem.judge([Row(1, "Book it", columns={"tools": TOOLS} | columns)], [text])[0]


def delivered(problem, text, **columns):
    score = scored(problem, text, **columns)
    assert score.value < 1
    fixes = problem.fixes(Row(1, "Book it", columns={"tools": TOOLS} | columns), text, score)
    return next((fix for fix in fixes if scored(problem, fix, **columns).value == 1), None)


@pytest.mark.parametrize(
    "tools",
    [
        [{"type": "function", "function": TOOLS[0]}],
        [{"type": "web_search"}, {"type": "function", **TOOLS[0]}],
        [{"name": "hotel.book", "input_schema": STAY}],
        [{"functionDeclarations": TOOLS}],
        json.dumps(TOOLS),
    ],
)
def test_tools_and_calls_in_each_form(problem, tools):
    texts = [f"[{CALL}]", f"[{JSON_CALL}]", calls(GHENT), calls({"town": "a"})]
    assert [scored(problem, text, tools=tools).value for text in texts] == [1, 1, 1, 0.5]


@pytest.mark.parametrize(
    ("text", "feedback"),
    [
        ("[]", "call 'hotel.book' or 'roll_die'"),
        ("[fly()]", "'fly' is no tool"),
        ("[hotel.book(town='Ghent')]", "hotel.book: 'nights' is a required property"),
        ("[hotel.book(town='Ghent', nights=2, pets=1)]", "'pets' was unexpected"),
        ("[hotel.book(town=town, nights=2)]", "write a plain value in place of 'town'"),
        ("[hotel.book(town='Ghent', nights=2, nights=3)]", "give the key 'nights' only once"),
        (calls('{"town": "Gh'), "hotel.book: the JSON is cut off at line 1, column 10"),
        ("Happy to help!", "answer with only a list of calls"),
    ],
)
def test_feedback_names_the_fault(problem, text, feedback):
    score = scored(problem, text)
    assert score.value < 1 and feedback in score.feedback


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        (None, "`tools` cell is empty"),
        (["book"], "must be a list such as"),
        ([{"type": "web_search"}], "has no tool with a `name`"),
        ([{"name": "book", "parameters": {"type": "dict"}}], "'book' has `parameters` that is no"),
    ],
)
def test_tools_that_cannot_be_used_are_refused(problem, tools, message):
    with pytest.raises(ValueError, match=message):
        problem.check_scorable(Row(1, "Book it", columns={"tools": tools}))


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"```python\n[{CALL}]\n```",
        f'["{CALL}"]',
        "['hotel.book(town=Ghent, nights=2)']",
        f"Here is the call:\n\n[{CALL}]\n\nThe `hotel.book()` function books a room.",
        "```python\nprint(default_api.hotel_book(town='Ghent', nights=2))\n```",
        "[hotel\\_book(Town='Ghent', nights='2')]",
        f"hotel.book({GHENT})",
        "book(town='Ghent', nights=2)",
        f"[{{'{CALL}}}]",
        "['hotel.book', 'town=Ghent', 'nights=2']",
        "hotel.book('town=\"Ghent\"', 'nights=2')",
        r"""['hotel.book(town=\\"Ghent\\", nights=2)']""",
        f"The call would look like this:\n{CALL}\nSo the final answer is:\n[{CALL}]",
    ],
)
def test_calls_in_python_stay_in_python(problem, text):
    assert delivered(problem, text) == f"[{CALL}]"


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>\n{JSON_CALL}\n</tool_call>",
        f"[TOOL_CALLS][{JSON_CALL}]",
        f"<function=hotel.book>{GHENT}</function>",
        f"[{{'name': 'hotel.book', 'parameters': {GHENT}}}]",
        f'[{{"hotel.book": {GHENT}}}]',
        f'["hotel.book", {GHENT}]',
        f'{{"tool_calls": [{{"type": "function", "function": {JSON_CALL}}}]}}',
        '[{"name": "hotel.book", "town": "Ghent", "nights": 2}]',
    ],
)
def test_calls_in_json_stay_in_json(problem, text):
    assert delivered(problem, text) == f"[{JSON_CALL}]"


def test_a_name_that_two_modules_have_is_left(problem):
    tools = [*TOOLS, {"name": "hostel.book", "parameters": STAY}]
    assert delivered(problem, "book(town='Ghent', nights=2)", tools=tools) is None


def test_a_row_may_take_only_one_form(problem):
    assert delivered(problem, f"[{CALL}]", call_form="json") == f"[{JSON_CALL}]"
    assert delivered(problem, calls(GHENT), call_form="python") == f"[{CALL}]"


def test_no_call_is_lost_or_doubled(problem):
    assert delivered(problem, calls(GHENT + LILLE)) == calls(GHENT, LILLE)
    assert delivered(problem, calls(GHENT + GHENT)) == calls(GHENT)
    assert delivered(problem, "roll_die(), roll_die()") == "[roll_die(), roll_die()]"


@pytest.mark.parametrize(
    "text",
    [
        f"[{CALL}",
        f"[{CALL}, hotel.book(town='Li",
        f"{CALL},",
        f"{CALL}\nhotel.bo",
        f"```python\n{CALL}\n",
        f"{CALL}\nfly(to='Ghent')",
        calls(GHENT + LILLE[:-1]),
        "hotel.book('Ghent', 2)",
        "hotel.book(town=town, nights=2)",
        "hotel.book(town='Ghent', nights=7/3)",
        "hotel.book(town='Ghent', nights=roll_die())",
        "hotel.book(town='Ghent', nights=2, pets=1)",
        f"```python\nif free:\n    {CALL}\n```",
        f"You could call {CALL} if you like.",
        f"Shall I run this?\n{CALL}",
        f"I need to know the town. For example:\n{CALL}",
        f"{CALL}\nor\nroll_die()",
        f"{CALL}\n# roll_die()",
        f"{CALL}\nThen call roll_die() to finish.",
        f"{CALL}\nThen I will call roll_die.",
        f"{CALL}\nlog_out()",
        f"{CALL}\nDo you approve?",
        f"{CALL}\nIf that fails:\nroll_die()",
        f"Option 1:\n{CALL}\nOption 2:\nroll_die()",
        f"I already ran:\n{CALL}",
        "Available tools:\n- roll_die()",
        f"1. {CALL}\n2.",
        f"<tool_call>\n{JSON_CALL}\n</tool_call>\n<tool_call>",
        "roll_die()\nThen once more:\nroll_die()",
        "roll_die()\nThen once more:\n[roll_die()]",
        "roll_die()\nWith more sides:\nroll_die(sides=8)",
        f"{CALL}\nIf you want a game too:\nroll_die()",
        "['roll_die', 'hotel.book']",
        "['hotel.book', 'town=Ghent', 'nights=2', 'quiet']",
    ],
)
def test_what_is_not_certain_is_left(problem, text):
    assert delivered(problem, text) is None


@pytest.mark.parametrize(
    "piece", ["[", "roll_die(", "roll_die() x ", "a.", "a(", "'", "print(", "[a] ", "\nif ", "{} "]
)
def test_hostile_text_is_done_with_quickly(problem, piece):
    began = time.process_time()
    for start in ("", "[roll_die(a=", "['roll_die(a="):
        assert delivered(problem, start + piece * 10_000 + "(") is None
    assert time.process_time() - began < 5
