import importlib
import json
import time
from itertools import islice

import pytest
from support.project import ROOT

from sc_core.exact.objects import repair_json
from sc_core.values.schema_checks import compile_schema, score_json

STAY = {
    "type": "object",
    "properties": {
        "town": {"type": "string"},
        "nights": {"type": "integer"},
        "price": {"anyOf": [{"type": "number"}, {"type": "null"}]},
        "paid": {"type": "boolean"},
        "room_kind": {"enum": ["twin room", "A", "A-", "1-2", 3]},
        "guests": {"type": "array", "items": {"$ref": "#/$defs/guest"}},
        "tags": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["town"],
    "additionalProperties": False,
    "$defs": {"guest": {"properties": {"first_name": {}, "age": {}}, "required": ["first_name"]}},
}
GHENT = '{"town": "Ghent"}'


def delivered(text, schema=STAY):
    compiled = compile_schema(json.dumps(schema))
    assert score_json(text, compiled).value < 1
    repaired = repair_json(text, compiled)
    return repaired if repaired and score_json(repaired, compiled).value == 1 else None


@pytest.mark.parametrize(
    "text",
    [
        f"```json\n{GHENT}\n```",
        f"```json\r\n{GHENT}",
        f"Sure! {GHENT} Let me know if you need more.",
        f"Here is the booking [draft]:\n\n```\n{GHENT}\n```\n\nI took the town from your note.",
        f"<think>Maybe {{'town': 'Lille'}}? I cannot be sure.</think>\n{GHENT}",
        f"Perhaps {{'town': 'Lille'}}?\n</think>\n{GHENT}",
        f"I apologize for the confusion. Here is the corrected JSON:\n```json\n{GHENT}\n```",
        f"Based on your example:\n{GHENT}\nLet me know if you need more examples!",
        f"结果如下：{GHENT}。",
        f"<answer>{GHENT}</answer>",
        f"\ufeff{GHENT}",
        GHENT + GHENT,
        GHENT + "}",
        f"[{GHENT}]",
        json.dumps(GHENT),
        json.dumps(GHENT)[1:-1],
        "{'town': 'Ghent',}",
        "{town: Ghent}",
        "{“town”: “Ghent”}",
        '{"town": /* where */ "Ghent"}',
        '{"Town": ["Ghent"]}',
    ],
)
def test_wrapping_comes_off(text):
    assert delivered(text) == GHENT


@pytest.mark.parametrize(
    ("given", "repaired"),
    [
        ('"nights": "107"', '"nights": 107'),
        ('"nights": "12345678901234567890123"', '"nights": 12345678901234567890123'),
        ('"price": "0.1000000000000000001"', '"price": 0.1000000000000000001'),
        ('"price": 1.50e400,', '"price": 1.50e400'),
        ('"price": None "paid": "True"', '"price": null, "paid": true'),
        ('"roomKind": "Twin_Room"', '"room_kind": "twin room"'),
        ('"room_kind": "a-"', '"room_kind": "A-"'),
        ('"room_kind": "3"', '"room_kind": 3'),
        ('"tags": [1.10, "b"]', '"tags": ["1.10", "b"]'),
        ('"tags": "quiet"', '"tags": ["quiet"]'),
        ('"tags": ["the "old" mill", "a\nb"]', '"tags": ["the \\"old\\" mill", "a\\nb"]'),
        ("\"tags\": ['it's', 'C:\\dir']", '"tags": ["it\'s", "C:\\\\dir"]'),
        ("\"guests\": \"[{'FirstName': 1, 'Age': 2}]\"", '"guests": [{"first_name": 1, "age": 2}]'),
    ],
)
def test_a_slip_with_one_reading_is_repaired(given, repaired):
    assert delivered(f'{{"town": "Gent", {given}}}') == f'{{"town": "Gent", {repaired}}}'


@pytest.mark.parametrize(
    "given",
    [
        '"nights": "007"',
        '"nights": 007',
        '"nights": "2.5"',
        '"nights": "1,000"',
        '"nights": "1.000"',
        '"nights": "12e3"',
        '"nights": 0 /* placeholder */',
        '"tags": ["a", // and 40 more\n]',
        '"tags": [1 .5]',
        '"tags": "no tags"',
        '"tags": "1. Mix 2. Bake"',
        '"nights": 1,000',
        '"nights": 1 000',
        '"nights": "2 nights"',
        '"nights": 1 + 1',
        '"nights": (2)',
        '"nights": null',
        '"nights": [1, 2]',
        '"price": NaN',
        '"paid": 1',
        '"paid": tru',
        '"room_kind": "12"',
        '"room_kind": "twin"',
        '"tags": "quiet, cheap"',
        '"tags": "[\\"quiet"',
        '"tags": ["a", ...]',
        '"tags": ["a",, "b"]',
        '"tags": ["a"; "b"]',
        '"tags": ["C:\\new\\dir"]',
        '"guests": {"results": []}',
        '"unknown": 1',
        '"town": "Lille"',
        '"Town": "Lille"',
    ],
)
def test_no_value_is_guessed_at_or_dropped(given):
    assert delivered(f'{{"town": "Gent", {given}}}') is None


@pytest.mark.parametrize(
    "text",
    [
        "{}",
        '{"town": town_name}',
        '{"town": string}',
        '{"town": "Ghent"',
        f'{{"stays": [{GHENT}, {{"to',
        f'"stay": {GHENT}',
        f'{GHENT}, "nights": 2}}',
        f'{GHENT}{{"town": "Lille"}}',
        f'{GHENT}\n{{"to',
        f"{GHENT}\n...",
        f"<think>It is:\n{GHENT}\n",
        f"I cannot book that.\n```json\n{GHENT}\n```",
        f"Which town? For example:\n{GHENT}",
        f"Send me something like {GHENT} and I will book it.",
        f"The format is {GHENT}.",
        f"Do not use this: {GHENT}",
        f"{GHENT}\nWait, that is wrong: it should be Lille.",
        f"Sorry for the confusion, but I cannot book that.\n{GHENT}",
        f"Here is a mock response:\n{GHENT}",
        f"Your input was:\n{GHENT}",
        f"{GHENT}\nThese values are invented.",
        f"{GHENT}\nEdit: it is Lille.",
        f"{GHENT}\n</think>\nUnknown.",
        f"```json\n{GHENT}\n```\nAnd the second:\n```json\n",
        f"Leider geht das nicht. Beispiel: {GHENT}",
    ],
)
def test_what_is_no_whole_answer_is_not_made_one(text):
    assert delivered(text) is None


def test_two_readings_are_none():
    either = {"anyOf": [{"type": "integer"}, {"type": "array"}]}
    assert delivered('{"a": "1"}', {"properties": {"a": either}}) is None
    assert delivered('{"a": "Mb"}', {"properties": {"a": {"enum": ["MB", "mb"]}}}) is None


@pytest.mark.parametrize(("given", "option"), [("MW", "mW"), ("Mb", "MB"), ("Gbps", "GBps")])
def test_a_unit_is_not_turned_into_another(given, option):
    assert delivered(json.dumps([given]), {"items": {"enum": [option, "mg"]}}) is None
    assert delivered('["MG"]', {"items": {"enum": [option, "mg"]}}) == '["mg"]'


@pytest.mark.parametrize(
    "text",
    [f"```json\n{GHENT}\n{GHENT}", f"{GHENT}\nNext:", "None were found. [1]", "Do:\n- [ ] Pack"],
)
def test_no_list_is_made_of_a_cut_off_text_or_a_mark_in_prose(text):
    assert delivered(text, {"type": "array"}) is None
    assert delivered("The ids are: [1]", {"type": "array"}) == "[1]"


def test_a_flat_list_is_not_cut_into_rows():
    assert delivered("[1, 2]", {"type": "array", "items": {"type": "array"}}) is None


@pytest.fixture
def slips(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("json_slips")


def repairs(slips, kind):
    """Each of 25 random failing texts, with what is delivered for it."""
    cases = ((case, compile_schema(json.dumps(case.schema))) for case in slips.cases(kind, seed=2))
    failing = (case for case, schema in cases if score_json(case.text, schema).value < 1)
    return [(case, delivered(case.text, case.schema)) for case in islice(failing, 25)]


def test_every_kind_of_slip_is_repaired_with_no_value_changed(slips):
    for kind in slips.SLIPS:
        made = [(case, text) for case, text in repairs(slips, kind) if text]
        assert [case.text for case, text in made if not case.is_right(text)] == [], kind
        # An unquoted in_progress may be a variable, so about half of those are left.
        assert len(made) >= (8 if kind == "unquoted texts" else 15), kind


def test_nothing_is_delivered_once_a_value_is_lost(slips):
    for kind in slips.LOSSES:
        assert [case.text for case, text in repairs(slips, kind) if text] == [], kind


def test_a_valid_document_keeps_its_layout():
    document = '{ "town":"G\\u00e9nt",\n\t"price":1.0 }'
    assert delivered(f"```json\n{document}\n```") == document


@pytest.mark.parametrize(
    "piece", ["[", "{", "[a] ", '{"a": "', '"a" ', "[1] ", "/*", "```", "<a", "not ", "\\_", " "]
)
def test_hostile_text_is_done_with_quickly(piece):
    began = time.process_time()
    for start in ("", "Here: ", "[", '{"town": "'):
        assert delivered(start + piece * 20_000 + "x") is None
    assert time.process_time() - began < 5
