import json
import logging
import re
from itertools import combinations, product

import pytest

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Row
from sc_core.problems import build_problem

TRIP = {"type": "object", "required": ["city", "days", "paid"]}
GOOD = '{"city": "Oslo", "days": 2, "paid": true}'
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


@pytest.fixture
def judge(tmp_path, make_settings, monkeypatch):
    monkeypatch.setattr(logging.getLogger("selfcorrect"), "propagate", True)

    def judge(schema, *texts):
        (tmp_path / "schema.json").write_text(json.dumps(schema))
        values = [{"use": "json_schema", "schema": "schema.json"}]
        problem = build_problem(make_settings({"problem.kind": "custom", "problem.values": values}))
        return problem.judge([Row(1, "Plan")] * len(texts), texts)

    return judge


NAMED = {"name": "trip", "strict": True, "schema": TRIP}
FUNCTION = {"name": "trip", "description": "Plans.", "parameters": TRIP}


@pytest.mark.parametrize(
    "wrapped",
    [
        NAMED,
        FUNCTION,
        {"type": "json_schema", "json_schema": NAMED},
        {"model": "m", "response_format": {"type": "json_schema", "json_schema": NAMED}},
        {"text": {"format": {"type": "json_schema", **NAMED}}},
        {"tools": [{"type": "function", "function": FUNCTION}]},
        [{"name": "trip", "input_schema": TRIP}],
        {"output_config": {"format": {"type": "json_schema", "schema": TRIP}}},
        {"generationConfig": {"responseSchema": TRIP | {"type": "OBJECT"}}},
        {"model": "m", "format": TRIP},
    ],
)
def test_the_schema_inside_a_request_is_used(judge, caplog, wrapped):
    assert [score.value for score in judge(wrapped, GOOD, '{"x": 1}')] == [1, 0.25]
    assert not caplog.text


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({}, "constrains nothing"),
        ({"name": "trip", "schema": {"properties": {}}}, "constrains nothing"),
        ({"city": "string"}, "constrains nothing (its keys: city)"),
        ({"tools": [FUNCTION, FUNCTION]}, "it lists 2 tools"),
        ({"properties": {"a": {"pattern": "("}}}, "at properties.a.pattern"),
        ({"$ref": "#/$defs/gone"}, "/$defs/gone"),
        ({"$ref": "other.json"}, "cannot resolve other.json"),
        ("trip", "must be an object"),
    ],
)
def test_a_schema_that_cannot_be_used_is_refused_at_the_start(judge, schema, message):
    with pytest.raises(SelfcorrectError, match=re.escape(message)):
        judge(schema)


def test_what_is_not_checked_is_named_at_the_start(judge, caplog):
    judge({"type": "object", "requried": ["a"], "properties": {"a": {"format": "phone"}}})
    assert "not checked: `requried`, the format 'phone'." in caplog.text


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"format": "uri"}, ["urn:isbn:1"], "next Tuesday"),
        ({"format": "duration"}, ["P3D"], "next Tuesday"),
        ({"format": "date"}, ["2024-02-29"], "2023-02-29"),
        (DRAFT_7 | {"format": "uuid"}, ["2eb8aa08-aa98-11ea-b4aa-73b441d16380"], "next Tuesday"),
        ({"multipleOf": 0.01}, [19.99, 0.07, 1.15], 19.995),
        ({"pattern": r"^\p{L}+$"}, ["Åse"], "R2"),
        ({"pattern": "^[A-Z]{3}$"}, ["ABC"], "ABC\n"),
        ({"items": {"type": "string", "nullable": True}}, [[None, "a"]], [1]),
        ({"items": {"enum": ["a"], "nullable": True}}, [[None, "a"]], ["b"]),
        ({"properties": {"nullable": {"const": {"type": "A"}}}}, [{}], {"nullable": {"type": "a"}}),
    ],
)
def test_what_fits_scores_one_and_one_fault_a_half(judge, schema, good, bad):
    scores = judge(schema, *map(json.dumps, [*good, bad]))
    assert [score.value for score in scores] == [1] * len(good) + [0.5]


@pytest.mark.parametrize("schema", [TRIP, {"anyOf": [TRIP, {"type": "null"}]}])
def test_a_wrong_type_ranks_below_any_document_of_the_right_one(judge, schema):
    scores = judge(schema, "7", "[]", "{}", '{"city": "Oslo"}')
    assert [score.value for score in scores] == pytest.approx([0, 0, 1 / 4, 1 / 3])
    assert scores[0].feedback == "7 is not of type 'object'"


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
def test_feedback_comes_from_the_nearest_branch(judge, keyword):
    stay = {"type": "object", "required": ["city", "days"], "properties": {"kind": {"const": "a"}}}
    pause = {"type": "object", "properties": {"kind": {"const": "b"}}, "required": ["kind"]}
    schema = {"properties": {"stop": {keyword: [{"type": "null"}, pause, stay]}}}
    (score,) = judge(schema, json.dumps({"stop": {"kind": "a", "city": "Oslo" * 99}}))
    assert (score.value, score.feedback) == (0.5, "stop: 'days' is a required property")


def test_feedback_keeps_its_cause_after_a_long_value_and_lists_the_choices(judge):
    schema = {"properties": {"a": {"maxLength": 5}, "b": {"enum": [*"wxyz"]}, "c": {"minimum": 2}}}
    (score,) = judge(schema, json.dumps({"a": "a" * 999, "b": "v", "c": 1.5}))
    assert score.feedback.endswith(
        "... is longer than 5 characters; b: 'v' is not one of ['w', 'x', 'y', 'z']; "
        "c: 1.5 is less than the minimum of 2"
    )


def test_a_code_fence_is_one_fault(judge):
    scores = judge(TRIP, f"```json\n{GOOD}\n```\n", f"Here: ```{GOOD}```", "I cannot say")
    assert [(score.value, score.feedback) for score in scores] == [
        (0.5, "remove the code fence"),
        (0.5, "remove the code fence and the text around it"),
        (0, "answer with valid JSON only"),
    ]


def test_no_draft_breaks_the_validator(judge):
    texts = ["[" * 900 + "]" * 900, "[" * 99999, '"\\ud800"', "9" * 9999, "1e" + "9" * 30, "NaN"]
    assert [score.value for score in judge(TRIP, *texts)] == [0] * 6
    (huge,) = judge({"maximum": 5, "multipleOf": 0.01}, "1e999999999")
    assert huge.value < 1


@pytest.mark.parametrize(
    ("text", "feedback"),
    [
        ('{"note": "the "old" mill"}', "escape the quote inside the string at line 1, column 16"),
        ('{"note": "mill",}', "remove the trailing comma at line 1"),
        ('{"note": "mil', "the JSON is cut off at line 1, column 10"),
        ('{\n"note": "a\nb"}', "escape the line break or control character inside the string at "),
        ('{"note": 1, "note": 1}', "give the key 'note' only once"),
        ('{"note" 1}', "invalid JSON (expecting ':' delimiter) at line 1, column 9"),
        ('Sure: {"note": 1}', "remove the text around the JSON"),
    ],
)
def test_feedback_says_what_keeps_a_text_from_being_json(judge, text, feedback):
    (score,) = judge({"required": ["note"]}, text)
    assert score.value == 0 and score.feedback.startswith(feedback)


@pytest.mark.parametrize("tag", [lambda kind: {"const": kind}, lambda kind: {"enum": [kind]}])
def test_taking_out_a_right_field_never_raises_the_value(judge, tag):
    legs = [{"kind": "walk", "km": 3}, {"kind": "train", "from": 1, "to": 2, "seat": 3, "coach": 4}]
    branches = [
        {
            "properties": dict.fromkeys(leg, True) | {"kind": tag(leg["kind"])},
            "required": list(leg),
            "additionalProperties": False,
        }
        for leg in legs
    ]
    schema = {"anyOf": branches}
    for leg in legs:
        kept = [keys for size in range(len(leg) + 1) for keys in combinations(leg, size)]
        scores = judge(schema, *(json.dumps({key: leg[key] for key in keys}) for keys in kept))
        for (fewer, low), (more, high) in product(zip(kept, scores, strict=True), repeat=2):
            assert low.value <= high.value or not set(fewer) < set(more)
    (score,) = judge(schema, '{"kind": "train", "from": "Ghent"}')
    assert re.findall(r"'(\w+)'", score.feedback) == ["to", "seat", "coach"]


def test_feedback_says_that_a_zone_is_missing(judge):
    (score,) = judge({"format": "date-time"}, '"2026-03-01T09:30:00"')
    assert "needs a time zone" in score.feedback


def test_a_deep_tree_of_alternatives_is_judged_without_trying_every_path(judge):
    nodes = [{"properties": {"op": {"const": op}, "arg": {"$ref": "#/$defs/node"}}} for op in "ab"]
    schema = {"$ref": "#/$defs/node", "$defs": {"node": {"anyOf": nodes, "type": "object"}}}
    texts = [
        '{"op": "b", "arg": ' * n + leaf + "}" * n for n, leaf in [(40, "{}"), (40, "1"), (2, "1")]
    ]
    good, deep, shallow = judge(schema, *texts)
    assert good.value == 1 > deep.value and "nested too deeply" in deep.feedback
    assert shallow.feedback == "arg.arg: 1 is not of type 'object'"
