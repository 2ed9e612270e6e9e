"""A `prompted` corrector from its log to its export and the gateway."""

import re

import pytest
from support.gateway import CHAT, completion, gateway, metric
from support.mock_server import MockServer, answer, asked, choice, in_turn, refusal
from support.project import cli, write_rows
from support.refunds import facts_in, facts_in_files, note, refund_project

import selfcorrect

DRAFT, FIXED = (note("Zed Young", "sofa", "11112222", word) for word in ("payback", "refund"))


FILLER = " We hope that you will shop with us again." * 20


def editor(body):
    """The cheap model fixes only short drafts. The user's own gives edits if it is asked to."""
    if body["model"] == "strong":
        wants_edits = '"find"' in asked(body)
        text = '[{"find": "payback", "replace": "refund"}]' if wants_edits else FIXED + FILLER
        return 200, {"choices": [choice(text)], "usage": {"completion_tokens": len(text)}}, {}
    draft = re.search("Draft: (.*)", asked(body))[1]
    return answer(choice(draft if FILLER in draft else draft.replace("payback", "refund")))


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
    held_out = [{"prompt": f"Tell Zed Young, {n}.", "draft": DRAFT + FILLER} for n in range(10)]
    write_rows(project.folder / "held.jsonl", [*held_out, {"prompt": "Tell Zed.", "draft": DRAFT}])
    upstream = {"generator.model": "strong", "generator.base_url": cheap_model.url}
    project.configure(upstream | {"problem.validation": "held.jsonl"})
    project.configure({"evaluation.temperatures": [0.8]})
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
        assert request["model"] == "strong" or not facts_in(str(request["messages"][:-1]))


def test_edits_are_asked_for_since_validation_showed_that_they_pay(prompted):
    result = selfcorrect.load(prompted.run).correct("Tell Zed Young.", DRAFT + FILLER)
    assert (result.text, result.by) == (FIXED + FILLER, "edit")
    own_policy = selfcorrect.load(prompted.run, {"inference.policy": ["reask"]})
    assert own_policy.correct("Tell Zed Young.", DRAFT + FILLER).by == "reask"


def test_check_and_correct_call_the_model(prompted, tmp_path):
    assert "requests to the corrector's server" in cli("check", prompted.config).out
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
