"""Several tasks behind one port, and a gateway with no checker at all."""

import subprocess
import sys

import httpx
import openai
import pytest
from fastapi.testclient import TestClient
from support.gateway import ASK, CHAT, completion, logged, metric, serving
from support.mock_server import in_turn
from support.project import cli
from support.recipes import page_text

from selfcorrect.gateway.app import app_for
from selfcorrect.gateway.gateway import Gateway
from selfcorrect.gateway.matching import Match
from selfcorrect.gateway.options import Options
from selfcorrect.gateway.starting import Starter
from selfcorrect.gateway.tasks import Task

SCHEMA = {"type": "object", "properties": {"seats": {"type": "integer"}}, "required": ["seats"]}
FORM = {"type": "json_schema", "json_schema": {"name": "Booking", "schema": SCHEMA}}
TASKS = """
[tasks.cats]
settings = "settings.toml"
match = { model = ["gpt-*", "o3"] }

[tasks.dogs]
settings = "settings.toml"
set = ["problem.value=dogs.py:score"]
match = { schema = "Dog" }
log = "kennel"
"""


def test_a_task_is_chosen_by_path_header_or_match_and_has_its_own_log(config, server):
    config.with_name("dogs.py").write_text("def score(text):\n    return float('dog' in text)")
    (tasks := config.with_name("tasks.toml")).write_text(TASKS)
    log = config.with_name("log")
    server.script = in_turn(completion('"a cat"'))
    dog = {"response_format": {"type": "json_schema", "json_schema": {"name": "Dog", "schema": {}}}}
    with serving(tasks, "--log", log) as process, httpx.Client(base_url=process.url) as client:
        replies = [
            client.post(CHAT, json=ASK | {"model": "gpt-5"}),
            client.post(CHAT, json=ASK | dog),
            client.post(f"/tasks/dogs{CHAT}", json=ASK | {"model": "o3"}),
            client.post(CHAT, json=ASK | dog, headers={"x-selfcorrect-task": "cats"}),
            client.post(CHAT, json=ASK),
        ]
        outcomes = [reply.headers["x-selfcorrect-outcome"] for reply in replies]
        assert outcomes == ["passed", "failing", "failing", "passed", "unchecked"]
        assert client.post("/v1/embeddings", json={"model": "o3"}).is_success
        assert "cats, dogs" in client.post(f"/tasks/cows{CHAT}", json=ASK).text
        counted = [
            metric(client, "requests_total", task=name) for name in ("cats", "dogs", "default")
        ]
        assert counted == [3, 2, 1]
        assert metric(client, "texts_total", task="dogs", outcome="failing") == 2
        assert client.get("/tasks/dogs/v1/counts").json()["drafts"] == 2
        assert list(client.get("/ready").json()["tasks"]) == ["cats", "dogs", "default"]
        verdict = {"id": replies[1].headers["x-selfcorrect-id"], "verdict": "reject"}
        assert client.post("/v1/verdicts", json=verdict).status_code == 202
    assert log.stat().st_mode & 0o777 == 0o700
    kennel = config.with_name("kennel")
    assert [line["selfcorrect"]["task"] for line in logged(log / "cats")] == ["cats"] * 2
    assert (len(logged(kennel)), len(logged(kennel / "verdicts"))) == (2, 1)


def test_the_flags_upstream_is_only_for_tasks_that_name_none(config, server):
    (own := config.with_name("own.toml")).write_text('[problem]\nvalue = "checks.py:score"')
    tasks = {"first": Task(settings=str(config)), "second": Task(settings=str(own))}
    gateway, other = Gateway(Options()), server.url.replace("/v1", "/other")
    Starter(gateway, 10**6, upstream=other).start(tasks)
    urls = {name: task.engine.upstream.url for name, task in gateway.tasks.items()}
    assert urls == {"first": server.url, "second": other}
    # With two upstreams, there is no telling where the rest should go.
    reply = TestClient(app_for(gateway)).post(CHAT, json=ASK)
    assert reply.status_code == 404 and "first, second" in reply.text


@pytest.mark.parametrize(
    "request_",
    [
        {"tools": [{"type": "function", "function": {"name": "book"}}], "response_format": FORM},
        {"tools": [{"type": "function", "name": "book"}], "text": {"format": {"name": "Booking"}}},
        {
            "tools": [{"name": "book"}],
            "output_config": {"format": {"schema": {"title": "Booking"}}},
        },
    ],
    ids=["chat", "responses", "messages"],
)
def test_a_match_reads_every_api_and_needs_all_of_its_keys(request_):
    assert Match.model_validate({"tool": "book", "schema": "Book*"}).fits(request_)
    assert not Match.model_validate({"tool": "book", "model": "*"}).fits(request_)
    assert not Match.model_validate({"tool": "book"}).fits({"tools": [5, {"function": []}]})


def test_the_guides_call_is_repaired_with_only_an_upstream(server):
    stay = {"town": {"type": "string"}, "nights": {"type": "integer"}}
    book = {"name": "book", "parameters": {"type": "object", "properties": stay}}
    function = {"name": "book", "arguments": "{'town': 'Ghent', 'nights': '2'}"}
    call = {"id": "c", "type": "function", "function": function}
    server.script = in_turn(completion(None, reason="tool_calls", tool_calls=[call]))
    with serving("--upstream", server.url.removesuffix("/v1")) as process:
        client = openai.OpenAI(base_url=f"{process.url}/v1", api_key="theirs")
        tools = [{"type": "function", "function": book}]
        reply = client.chat.completions.create(**ASK, tools=tools)
    repaired = reply.choices[0].message.tool_calls[0].function.arguments
    assert f"`{function['arguments']}` become `{repaired}`" in page_text("gateway.md")
    assert reply.selfcorrect["by"] == "exact"
    assert server.keys == ["Bearer theirs"]


def test_with_no_checker_every_field_goes_upstream(server):
    server.script = in_turn(completion("a dog"))
    gateway, request = Gateway(Options()), ASK | {"id": 7, "references": ["a"], "draft": True}
    Starter(gateway, 10**6).start({"default": Task(upstream=server.url)})
    assert TestClient(app_for(gateway)).post(CHAT, json=request).json() == completion("a dog")[1]
    assert server.requests == [request]


def test_before_there_is_a_run_no_torch_is_imported(config, server):
    script = f"""
import pathlib, sys
from fastapi.testclient import TestClient
from selfcorrect.cli import main
from selfcorrect.gateway import running

def serve(gateway, *_):
    reply = TestClient(running.app_for(gateway)).post({CHAT!r}, json={ASK!r})
    print(reply.headers["x-selfcorrect-outcome"], *{{"torch", "prefect"}} & sys.modules.keys())

running.serve = serve
main(["serve", {str(config)!r}, "--run", "no-run-yet", "--port", "0"])
"""
    server.script = in_turn(completion("a dog"), completion("a cat"))
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["corrected"], done.stderr


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('[tasks.a]\nsetings = "settings.toml"', "tasks.a.setings: unknown key. Did you mean"),
        ('[tasks.a]\nmatch = { shema = "x" }', "Did you mean 'schema'"),
        ("[tasks.a]\nmatch = {}", "needs a model, a schema or a tool"),
        ('[tasks."../a"]\nsettings = "settings.toml"', "name it with letters"),
        ('[tasks.a]\nupstream = "https://ada:hunter2@llm.example"', "tasks.a.upstream: must be"),
        ('[[tasks]]\nname = "a"', "as [tasks.NAME]"),
        ('[problem]\n[tasks.a]\nsettings = "settings.toml"', "problem: a file of tasks has only"),
        ("[tasks.a]", "Task a: There is nothing to serve"),
        ('[tasks.a]\nsettings = "none.toml"', "Task a: Cannot read"),
        ('[tasks.a]\nlog = "x"\n[tasks.b]\nlog = "./x"', "Two tasks log to"),
    ],
)
def test_a_bad_file_of_tasks_is_refused_by_its_key(tmp_path, content, said):
    (tasks := tmp_path / "tasks.toml").write_text(content)
    error = cli("serve", tasks, fails=True).err
    assert said in error and "hunter2" not in error
