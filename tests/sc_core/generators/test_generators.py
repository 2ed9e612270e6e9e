import functools
import threading

import pytest
from support.mock_server import answer, asked, choice, in_turn, refusal, remote_generator
from support.project import write_rows

from sc_core.base.errors import SelfcorrectError, TransientError
from sc_core.data.records import Decoding
from sc_core.generators import build_generator

SAMPLE = Decoding("sample", 0.8)


@pytest.fixture
def remote(server, make_settings):
    return functools.partial(remote_generator, server, make_settings)


@pytest.mark.parametrize("api", ["chat", "completions"])
def test_a_server_that_ignores_n_is_asked_again_with_new_seeds(remote, server, api):
    first = remote(api=api).generate(["a", "b"], SAMPLE, 3, [1, 2])
    assert [[draft.text[0] for draft in own] for own in first] == [["a"] * 3, ["b"] * 3]
    assert len({draft.text for own in first for draft in own}) == len(server.requests) == 6
    assert remote(api=api).generate(["a", "b"], SAMPLE, 3, [1, 2]) == first
    assert remote(api=api).generate(["a", "b"], SAMPLE, 3, [3, 4]) != first


def test_a_server_that_honours_n_gets_one_request(remote, server):
    server.script = lambda body: answer(*(choice(str(n)) for n in range(body["n"])))
    (drafts,) = remote().generate(["a"], SAMPLE, 3, [0])
    assert (len(drafts), len(server.requests), sum(draft.tokens for draft in drafts)) == (3, 1, 3)


def test_refused_fields_are_dropped_or_renamed(remote, server):
    def strict(body):
        if "max_tokens" in body:
            return refusal(400, "Unsupported parameter. Use 'max_completion_tokens' instead.")
        return refusal(400, "'n' must be 1") if "n" in body else answer(choice("ok"))

    server.script = strict
    assert len(remote().generate(["a"], SAMPLE, 2, [0])[0]) == 2
    assert server.requests[-1]["max_completion_tokens"] == 128


def test_reasoning_and_null_content_are_no_draft(remote, server):
    server.script = in_turn(
        answer(choice(None, "length", reasoning_content="Hmm")),
        answer(choice("<think>Hmm", "length")),
        answer(choice("<think>Hmm</think>\nYes")),
    )
    (drafts,) = remote().generate(["a"], SAMPLE, 3, [0])
    assert [(draft.text, draft.cut_off) for draft in drafts] == [
        ("", True),
        ("", True),
        ("Yes", False),
    ]


def test_retry_after_is_honoured(remote, server):
    server.script = in_turn(refusal(429, Retry_After=1), answer(choice("ok")))
    assert remote().generate(["a"], Decoding(), 1, [0])[0][0].text == "ok"
    assert server.times[1] - server.times[0] >= 1


@pytest.mark.parametrize("reply", [refusal(503), (200, "<html>", {}), (200, {"choices": []}, {})])
def test_a_lasting_outage_is_a_transient_error_after_the_retries(remote, server, reply):
    server.script = in_turn(reply)
    with pytest.raises(TransientError, match="after 2 attempts"):
        remote(request_retries=1).generate(["a"], Decoding(), 1, [0])
    assert len(server.requests) == 2


def test_a_bad_key_fails_at_once_and_is_not_shown(remote, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "hunter2")
    server.script = in_turn(refusal(401, "bad key hunter2"))
    with pytest.raises(SelfcorrectError, match=r"\$MY_KEY") as raised:
        remote(api_key_env="MY_KEY", concurrency=1).generate(
            list("abcdefgh"), Decoding(), 1, range(8)
        )
    assert not isinstance(raised.value, TransientError) and "hunter2" not in str(raised.value)
    assert server.keys[0] == "Bearer hunter2" and len(server.requests) < 4


def test_concurrency_is_used_and_bounded(remote, server):
    together = threading.Barrier(3, timeout=20)
    server.script = lambda body: (together.wait(), answer(choice(asked(body))))[1]
    drafts = remote(concurrency=3).generate(list("abcdefghi"), Decoding(), 1, range(9))
    assert ("".join(draft.text for (draft,) in drafts), server.busiest) == ("abcdefghi", 3)


def test_the_budget_is_never_passed(remote, server):
    with pytest.raises(SelfcorrectError, match="budget of 5 requests"):
        remote(max_requests=5).generate(list("abcdefghi"), Decoding(), 1, range(9))
    assert len(server.requests) <= 5


def test_recorded_outputs(tmp_path, make_settings):
    rows = [{"concepts": ["cat"], "outputs": ["a", "b"]}, {"concepts": ["cat"], "text": "c"}]
    file = write_rows(tmp_path / "old.jsonl", rows)
    recorded = build_generator(
        make_settings({"generator.recorded": file.name, "problem.template": "{concepts}"})
    )
    assert recorded.generate(["cat"], Decoding(), 1, [0])[0][0].text == "a"
    assert sorted(draft.text for draft in recorded.generate(["cat"], SAMPLE, 3, [0])[0]) == list(
        "abc"
    )
    with pytest.raises(SelfcorrectError, match=r"old\.jsonl has no output for the prompt 'dog'"):
        recorded.generate(["dog"], Decoding(), 1, [0])
