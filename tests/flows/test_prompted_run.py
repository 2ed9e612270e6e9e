"""A `prompted` corrector from its log to its export and the gateway."""

import re

import pytest
from support.gateway import CHAT, completion, gateway, metric
from support.mock_server import MockServer, answer, asked, choice, in_turn, refusal
from support.project import cli, write_rows
from support.refunds import facts_in, facts_in_files, note, refund_project

import selfcorrect

DRAFT, FIXED = (note("Zed Young", "sofa", "11112222", word) for word in ("payback", "refund"))


def editor(body):
    draft = re.search("Draft: (.*)", asked(body))[1]
    return answer(choice(draft.replace("payback", "refund")))


@pytest.fixture(scope="module")
def cheap_model():
    server = MockServer()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(autouse=True)
def edits_drafts(cheap_model):
    cheap_model.script = editor


@pytest.fixture(scope="module")
def prompted(tmp_path_factory, prefect, cheap_model):
    cheap_model.script = editor
    project = refund_project(tmp_path_factory.mktemp("prompted") / "project", "cheap")
    own = {"corrector.kind": "prompted", "corrector.base_url": cheap_model.url, "loop.steps": 8}
    project.configure(own | {"corrector.options.width": None, "inference.min_right": 0})
    project.train()
    return project


def test_no_request_and_no_export_has_another_rows_facts(prompted, cheap_model, tmp_path):
    sent = len(cheap_model.requests)
    cli("export", prompted.run, "--out", tmp_path / "export")
    assert len(cheap_model.requests) == sent and not facts_in_files(tmp_path / "export")
    result = selfcorrect.load(tmp_path / "export").correct("Tell Zed Young.", DRAFT)
    assert FIXED in (result.text, result.suggestion)
    assert len(cheap_model.requests[-1]["messages"]) > 2
    for request in cheap_model.requests:
        assert not facts_in(str(request["messages"][:-1]))


def test_check_and_correct_call_the_model(prompted, tmp_path):
    assert "learns and corrects" in cli("check", prompted.config).out
    rows = write_rows(tmp_path / "rows.jsonl", [{"prompt": "Tell Zed Young.", "draft": DRAFT}])
    (line,) = cli("correct", prompted.run, rows).lines()
    assert (line["text"], line["by"]) == (FIXED, "correct")


def test_if_its_server_is_away_the_users_model_is_asked(prompted, cheap_model, server):
    upstream = {"generator.model": "m", "generator.base_url": server.url}
    overrides = [f"{key}={value}" for key, value in upstream.items()]
    ask = {"model": "m", "messages": [{"role": "user", "content": "Tell Zed Young."}]}
    with gateway(None, *overrides, run=prompted.run) as client:
        server.script = in_turn(completion(DRAFT))
        assert client.post(CHAT, json=ask).json()["selfcorrect"]["by"] == "correct"
        cheap_model.script = in_turn(refusal(503, retry_after=0))
        server.script = in_turn(completion(DRAFT), completion(FIXED))
        assert client.post(CHAT, json=ask).json()["selfcorrect"]["by"] == "reask"
        assert metric(client, "failures_total", stage="corrector") == 1
    assert selfcorrect.load(prompted.run, upstream).correct("Tell Zed Young.", DRAFT).by == "reask"
