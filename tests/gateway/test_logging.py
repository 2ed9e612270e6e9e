"""What a line of the log holds, what it never holds, and what training makes of it."""

import json

import pytest
from support.gateway import ASK, CHAT, completion, gateway, logged
from support.logs import warnings_said
from support.mock_server import in_turn
from support.project import cli, write_rows

from sc_core.problems import build_problem
from sc_core.problems.rows import read_rows
from sc_core.problems.survey import retries
from sc_core.repair.drafts import was_cut_off
from sc_core.settings.file import load_settings
from selfcorrect.gateway.traffic import TrafficLog
from selfcorrect.review.traffic import read_changes

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
CHECKS = """
def by_team(text, team):
    return float(team in text), f"name {team}"

def failing(text):
    raise ConnectionError(f"postgres://ada:hunter2@db/shop refused {text}")
"""


@pytest.fixture
def served(config):
    """Sends requests to a gateway with a log. Gives the replies and the logged lines."""
    config.with_name("more.py").write_text(CHECKS)

    def serve(requests, *overrides, redact=None, **options):
        traffic = TrafficLog(config.with_name("log"), 10**6, redact)
        with gateway(config, *overrides, traffic=traffic, **options) as client:
            replies = [client.post(CHAT, json=request) for request in requests]
        traffic.close()
        return replies, logged(traffic.folder)

    return serve


def training_rows(config, *overrides):
    (file,) = config.with_name("log").glob("*.jsonl")
    return read_rows(file, build_problem(load_settings(config, overrides)))


def test_a_line_shows_the_change_its_step_and_its_cause(served, server):
    server.script = in_turn(completion("a dog"), completion("a cat"))
    (reply,), (line,) = served([ASK])
    notes = line.pop("selfcorrect")
    assert line == {
        "id": reply.headers["x-selfcorrect-id"],
        "prompt": "Name a pet.",
        "draft": "a dog",
        "retries": ["a cat"],
    }
    change = {"text": "a cat", "by": "reask", "feedback": "say cat", "origin_feedback": "say cat"}
    context = {"task": "default", "answer_id": "theirs", "iteration": None, "cut_off": False}
    assert notes.items() >= (change | context | {"passed": True, "suggestion": None}).items()
    assert notes["time"].endswith("+00:00")


def test_only_the_fields_that_the_task_names_are_logged(served, server, config):
    server.script = in_turn(completion("red"))
    secrets = {"accessToken": "hunter2", "user": "hunter2", "selfcorrect": {"note": "hunter2"}}
    nested = {
        "metadata": {"team": "red", "email": "hunter2"},
        "client": {"API key": "Schlüssel", "auth": [{"api_key": "hunter2"}]},
        "session": {"headers": {"Authorization": "Bearer hunter2"}},
    }
    task = ["problem.value=more.py:by_team", 'problem.columns={team="metadata.team"}']
    _, (line,) = served([ASK | secrets | nested], *task, log_fields=("client", "session"))
    assert "hunter2" not in json.dumps(line) and line["client"]["API key"] == "Schlüssel"
    assert training_rows(config, *task)[0].columns["team"] == "red"


@pytest.mark.parametrize(
    "mapping", ["{}", '{references="gold", retry="second", draft="answer", id="request_id"}']
)
def test_no_field_of_a_request_becomes_a_pair(served, server, config, mapping):
    server.script = in_turn(completion("a dog"))
    names = ("references", "References", "retry", "retries", "gold", "second", "answer")
    requests = [ASK | {name: "planted cat"} for name in names]
    requests += [ASK | {"selfcorrect": {"retry": "planted cat", "request_only": True}}]
    requests += [ASK | {"retry": True}, ASK | {"references": 5}]
    replies, lines = served(requests, f"problem.columns={mapping}")
    assert {reply.headers["x-selfcorrect-outcome"] for reply in replies} == {"failing"}
    assert "planted" not in json.dumps(lines)
    rows = training_rows(config, f"problem.columns={mapping}")
    assert len(rows) == len(requests)
    assert all(not row.references and set(retries(row)) <= {"a dog"} for row in rows)


def test_a_checkers_error_reaches_no_client_and_no_line(served, server):
    server.script = in_turn(completion("Ada's cat"))
    with warnings_said() as said:
        (reply,), lines = served([ASK], "problem.value=more.py:failing")
    assert "postgres" not in reply.text + json.dumps(lines)
    fault_id = reply.json()["selfcorrect"]["error"].split()[-1]
    (warning,) = said
    assert fault_id in warning and "postgres://***@db/shop refused" in warning


def test_with_redaction_standard_error_has_no_text(served, server):
    server.script = in_turn(completion("Ada's cat"))
    with warnings_said() as said:
        served([ASK], "problem.value=more.py:failing", redact=lambda text: text)
    (warning,) = said
    assert "Ada" not in warning and "ConnectionError (more.py, line 6)" in warning


def test_a_chat_is_logged_whole_and_a_cut_off_answer_is_marked(config, server, finished):
    turns = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello"), ("user", "Say: cat")]
    chat = [{"role": role, "content": content} for role, content in turns]
    server.script = in_turn(completion("cat", reason="length"))
    traffic = TrafficLog(config.with_name("log"), 10**6)
    with gateway(config, run=finished.run, traffic=traffic) as client:
        client.post(CHAT, json={"model": "m", "messages": chat})
    traffic.close()
    (row,) = training_rows(config)
    assert row.prompt == chat and was_cut_off(row)


def test_a_logged_row_keeps_its_schema_through_redaction_and_still_fails(served, server, config):
    server.script = in_turn(completion('{"cat": 1'))
    form = {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}}
    _, (line,) = served([ASK | {"response_format": form}], redact=lambda t: t.replace("e", "#"))
    assert line["request_schema"] == SCHEMA
    (score,) = cli("score", config, config.with_name("log")).lines()
    assert score["value"] < 1 and "JSON" in score["feedback"]


def test_a_changed_call_is_logged_with_its_tools_and_none_of_their_keys(served, server, config):
    def calling(arguments):
        call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": arguments}}
        return completion(None, reason="tool_calls", tool_calls=[call])

    server.script = in_turn(calling("{}"), calling('{"a": 2}'))
    remote = {"type": "mcp", "authorization": "hunter2", "headers": {"x-token": "hunter2"}}
    tools = [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}, remote]
    _, rows = served([ASK | {"tools": tools}])
    # The checker is not meant for calls, so its corrector has nothing to learn from this one.
    (line,) = logged(other := config.with_name("log") / "other")
    assert not rows and len(read_changes(other.parent).items) == 1
    assert line["selfcorrect"]["by"] == "reask" and "hunter2" not in json.dumps(line)
    (score,) = cli("score", config, other).lines()
    assert score["value"] < 1 and "'a'" in score["feedback"]


def test_a_log_of_the_released_gateway_is_read_whole(config):
    notes = {"text": "a cat", "value": 1.0, "draft_value": 0.0, "outcome": "corrected"}
    notes |= {"declined": None, "error": None, "shadow": False, "iteration": None}
    notes |= {"time": "2026-10-01T09:30:00.000+00:00"}
    line = {"team": "red", "prompt": "Name a pet.", "id": "7f3c", "draft": "a dog"}
    line |= {"retries": ["a cat"], "selfcorrect": notes}
    config.with_name("log").mkdir()
    # It logged whatever field a client sent.
    lines = [line, line | {"retry": True}, line | {"retry": "planted cat"}]
    write_rows(config.with_name("log") / "traffic-20261001T093000000000-0a1b2c3d.jsonl", lines)
    rows = training_rows(config)
    assert [(row.draft, retries(row), row.columns["team"]) for row in rows] == [
        ("a dog", ["a cat"], "red")
    ] * 3
