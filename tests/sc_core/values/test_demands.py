"""What a row's own request demands, under any checker or none."""

import json

import pytest

from sc_core.data.records import Row, Score
from sc_core.problems import build_problem
from sc_core.problems.rows import read_rows

STAY = {
    "type": "object",
    "properties": {"town": {"type": "string"}, "nights": {"type": "integer"}},
    "required": ["town", "nights"],
}
GHENT = '{"town": "Ghent", "nights": 2}'
TOOLS = [
    {"type": "function", "function": {"name": "book", "parameters": STAY}},
    {"type": "function", "function": {"name": "cancel"}},
]
CHECKS = """
import json

def nights(text):
    return -100 * json.loads(text)["nights"] or None

def shouts(text, word):
    return {"score": text.isupper(), "fix": text.upper()}
"""


def calls(*arguments, name="book"):
    return json.dumps([{"name": name, "arguments": each} for each in arguments])


@pytest.fixture
def checked(tmp_path, make_settings):
    (tmp_path / "checks.py").write_text(CHECKS)

    def checked(name, target=1.0):
        chosen = {"problem.value": f"checks.py:{name}", "problem.target": target}
        return build_problem(make_settings({"problem.kind": "custom", **chosen}))

    return checked


@pytest.fixture
def unchecked(make_settings):
    return build_problem(make_settings({"problem.kind": "request"}))


def judged(problem, *texts, draft=None, **columns):
    return problem.judge([Row(1, "Book it", draft=draft, columns=columns)] * len(texts), texts)


def test_the_value_sees_only_what_fits_and_loses_to_no_misfit(checked):
    free = '{"town": "Ghent", "nights": 0}'
    fitting, none, near, far = judged(
        checked("nights", -50.0), GHENT, free, '{"town": "Ghent"}', "{", request_schema=STAY
    )
    assert (fitting.value, fitting.fits) == (-200, True)
    assert none.reaches(-50), "the demands decide where the value has no view"
    assert fitting.beats(near) and near.beats(far) and not near.beats(fitting)
    assert near.value < -50 and near.feedback == "'nights' is a required property"
    assert not near.beats(Score(error="the checker broke"))
    assert not near.repairs(far, None)


def test_a_logged_row_keeps_its_schema_and_needs_no_columns(checked, tmp_path):
    problem = checked("shouts")
    fields = {"prompt": "Book it", "request_schema": STAY, "request_only": True}
    lines = [json.dumps(fields | {"draft": draft}) for draft in ('{"a": 1', GHENT)]
    (tmp_path / "log.jsonl").write_text("\n".join(lines))
    rows = read_rows(tmp_path / "log.jsonl", problem, problem.check_scorable)
    scores = problem.judge(rows, [row.draft for row in rows])
    assert [score.reaches(1) for score in scores] == [False, True]


def test_a_users_function_offers_a_fix(checked):
    problem = checked("shouts")
    row = Row(1, "Say it", columns={"word": "x"})
    (score,) = problem.judge([row], ["hello"])
    assert problem.fixes(row, "hello", score) == ["HELLO"]


def test_with_no_checker_the_request_decides(unchecked):
    assert judged(unchecked, "Hello") == [Score()]
    row = Row(1, "Book it", columns={"request_schema": STAY})
    draft = '```json\n{"town": "Ghent", "nights": "2"}\n```'
    (score,) = unchecked.judge([row], [draft])
    assert unchecked.fixes(row, draft, score) == [GHENT]
    assert [s.value for s in judged(unchecked, GHENT, "", request_schema=STAY)] == [1, 0]


def test_a_schema_that_cannot_be_used_leaves_the_text_unscored(unchecked):
    (score,) = judged(unchecked, "{}", request_schema={"$ref": "other.json"})
    assert score.value is None and "request's schema refers to another document" in score.error


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": ["string", "null"], "enum": ["F", "C"]}, [None, "F"], ["K"]),
        ({"type": "string", "enum": ["F", "C"]}, ["F"], [None]),
        ({"format": "date-time"}, ["2026-03-01T09:30:00"], ["next Tuesday", "2026-02-30T09:30:00"]),
        ({"format": "time"}, ["09:30:00", "09:30", "09:30:00.5+01:00"], ["25:00:00", "930"]),
        ({"format": "duration"}, ["PT1.5S", "-P1Y35DT2H"], ["P", "PT", "an hour"]),
    ],
)
def test_a_requests_schema_is_read_as_its_client_means_it(unchecked, schema, good, bad):
    scores = judged(unchecked, *map(json.dumps, good + bad), request_schema=schema)
    assert [score.fits for score in scores] == [True] * len(good) + [False] * len(bad)


@pytest.mark.parametrize(
    ("choice", "draft", "fitting"),
    [
        (None, "Happy to help!", [False, False, True, True]),
        ("required", "Happy to help!", [False, False, True, True]),
        ({"type": "function", "function": {"name": "book"}}, "", [False, False, True, False]),
        ({"type": "tool", "name": "book"}, "", [False, False, True, False]),
        ("none", calls(GHENT), [True, True, False, False]),
        ("auto", "Happy to help!", [True, True, True, True]),
        ("auto", calls("{"), [False, False, True, True]),
    ],
)
def test_tool_choice(unchecked, choice, draft, fitting):
    texts = ["Happy to help!", "[]", calls(GHENT), calls({}, name="cancel")]
    scores = judged(unchecked, *texts, draft=draft, request_tools=TOOLS, request_tool_choice=choice)
    assert [score.reaches(1) for score in scores] == fitting


def test_where_words_may_be_the_answer_only_a_bare_call_is_taken_for_one(unchecked):
    call = "book(town='Ghent', nights=2)"
    row = Row(1, "Book it", columns={"request_tools": TOOLS, "request_tool_choice": "auto"})
    bare, told = unchecked.judge([row] * 2, [f"<tool_call>{call}</tool_call>", f"Run:\n{call}"])
    assert (bare.fits, told.fits) == (False, True)
    assert unchecked.fixes(row, call, bare) == [calls(json.loads(GHENT))]


TAGGED = f'<tool_call>{{"name": "book", "arguments": {GHENT}}}</tool_call>'


@pytest.mark.parametrize(
    ("text", "fits", "is_repaired"),
    [
        (f"I will book it. {TAGGED}", False, True),
        (f"I cannot tell yet, so I will try.\n{TAGGED}", False, True),
        (f"<think>Or {TAGGED}?</think>Which town?", True, False),
        (f"For example:\n{TAGGED}", True, False),
        (f"It writes:\n{TAGGED}\nThe server then reads it.", True, False),
        ('I will book it.\n<tool_call>{"name": "book", "arguments": {"town": "Gh', False, False),
        ("[book(town=nearest(), nights=2)]", False, False),
        ('{"name": "book", "description": "Books a stay."}', True, False),
    ],
)
def test_under_auto_a_marked_or_botched_call_is_no_answer(unchecked, text, fits, is_repaired):
    columns = {"request_tools": TOOLS, "request_tool_choice": "auto"}
    row = Row(1, "Book it", draft=text, columns=columns)
    (score,) = unchecked.judge([row], [text])
    assert score.fits == fits
    assert unchecked.fixes(row, text, score) == [calls(json.loads(GHENT))] * is_repaired
