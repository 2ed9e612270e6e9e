"""Schemas and tools that come with a row, or with its logged request."""

import json

import pytest

from sc_core.base.errors import SelfcorrectError
from sc_core.problems import build_problem
from sc_core.problems.rows import read_rows
from sc_core.repair.drafts import was_cut_off

STAY = {"type": "object", "properties": {"town": {}}, "required": ["town"]}
FORMAT = {"type": "json_schema", "json_schema": {"name": "stay", "schema": STAY}}
TOOLS = [{"type": "function", "function": {"name": "book", "parameters": STAY}}]
ASKED = [{"role": "user", "content": "Book it"}]
GHENT = '{"town": "Ghent"}'


@pytest.fixture
def verdicts(tmp_path, make_settings):
    def verdicts(value, *records):
        problem = build_problem(
            make_settings({"problem.kind": "custom", "problem.values": [value]})
        )
        (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, records)))
        rows = read_rows(tmp_path / "log.jsonl", problem, problem.check_scorable)
        scores = problem.judge(rows, [row.draft for row in rows])
        return [None if score.value is None else score.reaches(1) for score in scores]

    return verdicts


def reply(content=None, *arguments):
    calls = [{"function": {"name": "book", "arguments": each}} for each in arguments]
    return {"role": "assistant", "content": content, "tool_calls": calls}


def logged(message, **request):
    return {
        "request": {"messages": ASKED, **request},
        "response": {"choices": [{"message": message}]},
    }


def test_a_schema_in_a_column(verdicts):
    given = [STAY, json.dumps(FORMAT), {"required": ["nights"]}]
    rows = [{"prompt": "Book it", "draft": GHENT, "Shape": schema} for schema in given]
    assert verdicts({"use": "json_schema", "column": "shape"}, *rows) == [True, True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": "shape"}, "line 1: `shape` constrains nothing"),
        ({"column": "other"}, "has no `other`"),
        ({}, "has no schema"),
        ({"column": "shape", "schema": STAY}, "not both"),
    ],
)
def test_a_row_with_no_usable_schema_is_refused(verdicts, options, message):
    with pytest.raises(SelfcorrectError, match=message):
        verdicts({"use": "json_schema", **options}, {"prompt": "Go", "shape": {"town": "string"}})


def test_the_schema_of_a_logged_request(verdicts):
    assert verdicts(
        {"use": "json_schema"},
        logged(reply(GHENT), response_format=FORMAT),
        logged(reply("{}"), response_format=FORMAT),
        logged(reply("[]"), response_format={"type": "json_object"}),
        logged(reply("Hello"), response_format={"type": "text"}, tools=TOOLS),
        logged(reply(None, GHENT), tools=TOOLS),
        logged(reply(None, GHENT, "{}"), tools=TOOLS),
        {"messages": [*ASKED, reply("{}")], "response_format": FORMAT},
    ) == [True, False, False, None, True, False, False]


def test_the_tools_of_a_logged_request(verdicts):
    assert verdicts(
        {"use": "tool_calls"},
        logged(reply(None, GHENT), tools=TOOLS),
        logged(reply(None, GHENT, "{}"), tools=TOOLS),
        logged(reply("Which town?"), tools=TOOLS),
        logged(reply("Which town?"), tools=TOOLS, tool_choice="required"),
        logged(reply("Hello")),
        {"messages": [*ASKED, reply(None, GHENT)], "tools": TOOLS},
        {"messages": ASKED, "tools": TOOLS, "draft": "Which town?"},
    ) == [True, False, True, False, True, True, False]


CUT = "SELECT id FROM pets WHERE id = 1"
CHOICE = {"message": {"role": "assistant", "content": CUT}, "finish_reason": "REASON"}
CHUNK = {"choices": [{"index": 0, "delta": {"content": CUT}, "finish_reason": "REASON"}]}
MESSAGE = {"type": "message", "role": "assistant", "content": CUT, "stop_reason": "REASON"}
CANDIDATE = {"content": {"role": "model", "parts": [{"text": CUT}]}, "finishReason": "REASON"}
REQUEST = {"messages": ASKED}


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"request": REQUEST, "response": {"choices": [CHOICE]}}, "length"),
        ({"prompt": "Which?", "draft": {"choices": [CHOICE]}}, "length"),
        (
            {"custom_id": "a", "body": REQUEST, "response": {"body": {"choices": [CHOICE]}}},
            "length",
        ),
        ({"request": REQUEST, "response": f"data: {json.dumps(CHUNK)}\n\ndata: [DONE]"}, "length"),
        ({"request": REQUEST, "response": {"choices": [CHOICE]}}, "model_length"),
        ({"request": REQUEST, "response": json.dumps(MESSAGE)}, "max_tokens"),
        ({"request": REQUEST, "response": MESSAGE}, "model_context_window_exceeded"),
        ({"custom_id": "a", "params": REQUEST, "result": {"message": MESSAGE}}, "max_tokens"),
        ({"request": REQUEST, "response": {"candidates": [CANDIDATE]}}, "MAX_TOKENS"),
    ],
)
def test_a_logged_reply_that_ran_out_of_tokens_is_known_to_be_cut_off(
    tmp_path, make_settings, record, reason
):
    lines = [json.dumps(record).replace("REASON", each) for each in (reason, "stop")]
    changes = {
        "problem.kind": "custom",
        "problem.values": [{"use": "banned_words", "words": ["x"]}],
    }
    problem, found = build_problem(make_settings(changes)), []
    for line in lines:
        (tmp_path / "log.jsonl").write_text(line)
        found += read_rows(tmp_path / "log.jsonl", problem)
    assert [(row.draft, was_cut_off(row)) for row in found] == [(CUT, True), (CUT, False)]
