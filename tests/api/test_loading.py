"""`load` with a checker and no training, and what its results say."""

import json

import pytest
from support.gateway import gateway
from support.mock_server import answer, asked, choice, refusal
from support.project import cli, write_rows

import selfcorrect
from sc_core.settings.file import as_overrides

SCHEMA = {"type": "object", "properties": {"seats": {"type": "integer"}}, "required": ["seats"]}
CHECKER = """
def score(text):
    return {"score": "very" not in text, "feedback": "remove the word very"}
"""


@pytest.fixture(autouse=True)
def checkers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    (tmp_path / "checks.py").write_text(CHECKER)


def asking(server):
    generator = {"model": "m", "base_url": server.url, "request_retries": 0, "concurrency": 1}
    return {f"generator.{key}": value for key, value in generator.items()}


def test_a_schema_alone_is_enough():
    result = selfcorrect.load("schema.json").correct("How many seats?", 'Sure! {Seats: "107",}')
    assert (result.text, result.passed, result.by) == ('{"seats": 107}', True, "exact")


def test_a_function_alone_is_enough(tmp_path):
    rows = [{"prompt": "Say", "draft": draft} for draft in ("steep", "very steep")]
    file = write_rows(tmp_path / "rows.jsonl", rows)
    lines = cli("correct", "checks.py:score", file).lines()
    assert [line["passed"] for line in lines] == [True, False]
    assert [line["value"] for line in cli("score", "checks.py:score", file).lines()] == [1, 0]


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("checks.py", "as checks.py:score"),
        ("checks.py:scor", "Did you mean 'score'"),
        ("absent.py:score", "no file .*absent.py"),
        ("absent.json", "absent.json"),
    ],
)
def test_a_checker_that_is_named_wrongly_is_explained(name, said):
    with pytest.raises(selfcorrect.SelfcorrectError, match=said):
        selfcorrect.load(name)


def test_a_cut_off_draft_does_not_pass():
    loaded = selfcorrect.load("checks.py:score")
    result = loaded.correct("Describe the trail.", "The trail is", finish_reason="length")
    assert (result.text, result.value, result.passed) == ("The trail is", 1, False)
    assert result.declined == "the text was cut off"
    assert loaded.correct("Describe the trail.", "It is steep.", finish_reason="stop").passed


DRAFTS = ["It is flat.", "It is very steep.", "It is very long.", "It is very wet."]
ROWS = [{"prompt": f"Trail {number}", "draft": draft} for number, draft in enumerate(DRAFTS)]


def failing_after_one(server, status):
    def script(body):
        is_first = len(server.requests) == 1
        return answer(choice("It is steep.")) if is_first else refusal(status, "out of order")

    server.script = script


@pytest.mark.parametrize("status", [401, 503])
def test_a_servers_error_in_a_retry_loses_no_row(server, status):
    failing_after_one(server, status)
    results = selfcorrect.load("checks.py:score", asking(server)).correct_batch(ROWS)
    assert [result.text for result in results] == [DRAFTS[0], "It is steep.", *DRAFTS[2:]]
    assert [result.passed for result in results] == [True, True, False, False]
    for result in results[2:]:
        assert result.declined.startswith("the retry failed") and "out of order" in result.declined
    assert not any("Trail 3" in str(request) for request in server.requests)


def test_a_retry_that_the_server_rejects_says_why(server):
    too_long = refusal(400, "This model's maximum context length is 8 tokens.")
    server.script = lambda body: too_long if "Feedback" in asked(body) else answer(choice("OK"))
    result = selfcorrect.load("checks.py:score", asking(server)).correct(**ROWS[1])
    assert result.text == DRAFTS[1] and "maximum context length" in result.declined


def test_the_command_prints_every_row_and_then_fails(server, tmp_path):
    failing_after_one(server, 503)
    changes = [f"--set={change}" for change in as_overrides(asking(server))]
    rows = write_rows(tmp_path / "rows.jsonl", ROWS)
    result = cli("correct", "checks.py:score", rows, *changes, fails=True)
    assert len(result.lines()) == len(ROWS)
    assert "2: the retry failed" in result.err and "out of order" in result.err


def test_the_gateway_serves_a_checker_alone_and_says_the_same(tmp_path):
    row = {"prompt": "Describe the trail.", "draft": "The trail is", "finish_reason": "length"}
    with gateway(tmp_path / "checks.py:score") as client:
        served = client.post("/v1/correct", json=row).json()
    assert served == selfcorrect.load("checks.py:score").correct(**row).as_row()


SUM = [{"use": "sql"}, {"use": "checks.py:score", "weight": 2}]


def test_a_sum_passes_only_at_its_full_marks():
    loaded = selfcorrect.load("checks.py:score", {"problem.value": None, "problem.values": SUM})
    schema = "CREATE TABLE t (a INTEGER)"
    good = loaded.correct("Ask", "SELECT a FROM t", schema=schema)
    bad = loaded.correct("Ask", "SELECT nope FROM t", schema=schema)
    assert (good.value, good.passed, bad.value, bad.passed) == (3, True, 2, False)
