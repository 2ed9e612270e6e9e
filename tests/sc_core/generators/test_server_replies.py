"""What servers answer besides a plain text, and what becomes of it."""

import functools
from collections import Counter

import pytest
from support.logs import warnings_said
from support.mock_server import answer, asked, choice, in_turn, refusal, remote_generator

from sc_core.base.digests import derive_seed, digest
from sc_core.base.errors import SelfcorrectError, TransientError
from sc_core.data.records import Decoding
from sc_core.generators import Journal
from sc_core.repair.candidates import tally

SAMPLE = Decoding("sample", 0.8)
OK = answer(choice("Plum."))
AT_ONCE = {"retry-after": "0"}


class Saving(Journal):
    def __init__(self, saved=None):
        super().__init__()
        self.saved = saved or {}

    def recall(self, key):
        return self.saved.get(key)

    def record(self, key, answer):
        self.saved[key] = answer


@pytest.fixture
def remote(server, make_settings):
    return functools.partial(remote_generator, server, make_settings)


def one(generator, prompt="Name a fruit."):
    return generator.generate([prompt], Decoding(), 1, [0])[0][0]


def listed(message):
    return 400, [{"error": {"message": message}}], {}


def test_only_what_the_settings_ask_for_is_sent(remote, server):
    one(remote())
    remote(top_p=0.5, stop=["x"], options={"top_k": 5}).generate(
        ["a"], Decoding("sample", top_p=0.5), 2, [0]
    )
    plain = {"model", "messages", "max_tokens", "temperature"}
    assert set(server.requests[0]) == plain
    assert set(server.requests[1]) == plain | {"top_p", "stop", "top_k", "n", "seed"}


def test_options_have_the_last_word(remote, server):
    one(remote(thinking=False, options={"reasoning_effort": "low", "max_completion_tokens": 9}))
    (sent,) = server.requests
    assert (sent["reasoning_effort"], sent["max_completion_tokens"]) == ("low", 9)
    assert "max_tokens" not in sent


def test_a_setting_that_is_not_sent_is_named(remote):
    with warnings_said() as said:
        one(remote(top_k=5, thinking=False, api="completions"))
    assert [line.split()[0] for line in said] == ["generator.top_k", "generator.thinking"]


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("temperature", refusal(400, "Only 1 is supported for 'temperature'.")),
        ("seed", listed('Unknown name "seed": Cannot find field.')),
        ("n", listed("Multiple candidates is not enabled.")),
        ("min_p", (422, {"detail": "Unexpected fields in the request: {'min_p'}"}, {})),
        ("min_p", (400, {"error": "min_p is not known"}, {})),
    ],
)
def test_a_parameter_refused_by_name_is_left_out_and_said_once(remote, server, name, reply):
    server.script = lambda body: reply if name in body else OK
    with warnings_said() as said:
        drafts = remote(options={"min_p": 0.1}).generate(list("abcd"), SAMPLE, 2, range(4))
    assert [draft.text for own in drafts for draft in own] == ["Plum."] * 8
    assert len(said) == 1 and f"refuses `{name}`" in said[0]


@pytest.mark.parametrize("status", [400, 500])
def test_n_above_the_slots_is_asked_for_in_parts(remote, server, status):
    def slots(body):
        if body.get("n", 1) > 4:
            return refusal(status, "n_cmpl cannot be greater than the number of slots")
        return answer(*[choice("Plum.")] * body.get("n", 1))

    server.script = slots
    drafts = remote(concurrency=1).generate(["a", "b"], SAMPLE, 6, [0, 1])
    assert [len(own) for own in drafts] == [6, 6]
    assert [body["n"] for body in server.requests] == [6, 3, 3, 3, 3]


def test_the_token_limit_is_never_left_out(remote, server):
    too_large = {"message": "max_tokens is too large: 128.", "param": "max_tokens"}
    server.script = in_turn((400, {"error": too_large}, {}))
    with pytest.raises(SelfcorrectError, match=r"too large.*max_new_tokens"):
        one(remote())
    assert all(body["max_tokens"] == 128 for body in server.requests)


def test_an_error_in_a_list_is_shown(remote, server):
    server.script = in_turn(listed("The key is not valid."))
    with pytest.raises(SelfcorrectError, match=r"The key is not valid\..*generator\.api_key_env"):
        one(remote())
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("content", "draft"),
    [
        ("They want a fruit.\n</think>\n\nPlum.", "Plum."),
        ("They want a fruit.</think>Plum.", "Plum."),
        ('They said "fruit"</think>\nPlum.', "Plum."),
        ("<thought>A fruit.</thought>Plum.", "Plum."),
        ("[THINK]A fruit.[/THINK]Plum.", "Plum."),
        ("<|channel>thought\nA fruit.<channel|>Plum.", "Plum."),
        (
            "<|channel|>analysis<|message|>A fruit.<|end|><|start|>assistant"
            "<|channel|>final<|message|>Plum.",
            "Plum.",
        ),
        ("Put it between <think> and </think>.", "Put it between <think> and </think>."),
        ("End it with `</think>`.", "End it with `</think>`."),
        (
            [
                {"type": "thinking", "thinking": [{"type": "text", "text": "A fruit."}]},
                {"type": "text", "text": "Pl"},
                {"type": "text", "text": "um."},
            ],
            "Plum.",
        ),
    ],
)
def test_reasoning_is_no_part_of_the_draft(remote, server, content, draft):
    server.script = in_turn(answer(choice(content) | {"text": None}))
    assert (one(remote()).text, len(server.requests)) == (draft, 1)


def test_a_stop_string_in_the_reasoning_ends_nothing(remote, server):
    def stopping(body):
        whole = "<think>One.\nTwo.</think>Plum.\nMore"
        return answer(choice(whole.split("\n")[0] if "stop" in body else whole))

    server.script = stopping
    assert one(remote(stop=["\n"], thinking=True)).text == "Plum."
    assert one(remote(stop=["\n"])).cut_off


FILTER = (400, {"error": {"code": "content_filter", "message": "Not allowed."}}, {})


@pytest.mark.parametrize(
    ("reply", "kind", "reason"),
    [
        (FILTER, "filtered", "Not allowed."),
        (answer(choice("A ripe", "content_filter")), "filtered", "content_filter"),
        (answer(choice(None, refusal="I will not.")), "refused", "I will not."),
        (refusal(400, "The stop word seed is bad."), "rejected", "is bad"),
        (refusal(413, "Too big."), "too_long", "Too big."),
        (refusal(500, "Roles must alternate.", retry_after=0), "rejected", "must alternate"),
    ],
)
def test_a_bad_row_is_named_and_counted_and_the_others_go_on(remote, server, reply, kind, reason):
    server.script = lambda body: reply if asked(body) == "bad" else OK
    counts = Counter()
    with warnings_said() as said:
        drafts = remote(concurrency=1).generate(["a", "bad", "c"], SAMPLE, 1, range(3))
    tally((draft for (draft,) in drafts), "generator", counts)
    assert [draft.text for (draft,) in drafts] == ["Plum.", "", "Plum."]
    assert (counts[f"dropped_{kind}"], counts["cut_off"]) == (1, 0)
    assert len(said) == 1 and "'bad'" in said[0] and reason in said[0]
    assert "seed" in server.requests[-1]


def test_an_error_for_every_prompt_stops_the_run_even_after_good_answers(remote, server):
    server.script = in_turn(OK, refusal(400, "Your credit balance is too low."))
    with pytest.raises(SelfcorrectError, match="credit balance is too low"):
        remote(concurrency=1).generate(list("abc"), Decoding(), 1, range(3))


def test_an_outage_that_just_ended_costs_no_row(remote, server):
    server.script = in_turn(refusal(500), OK)
    assert one(remote(request_retries=0)).text == "Plum."


def test_a_refusal_is_not_paid_for_twice(remote, server):
    server.script = in_turn(answer(choice(None, refusal="I will not.")))
    generator = remote()
    generator.journal = Saving()
    assert one(generator) == one(generator) and len(server.requests) == 1


BROKEN = choice("A ripe red", "error") | {"error": {"code": 502, "message": "Upstream left."}}


def test_an_answer_that_broke_off_is_asked_again_and_never_saved(remote, server):
    server.script = in_turn((200, {"choices": [BROKEN]}, AT_ONCE))
    generator = remote(request_retries=1)
    generator.journal = Saving()
    with pytest.raises(TransientError, match="Upstream left"):
        one(generator)
    assert (generator.journal.saved, len(server.requests)) == ({}, 2)
    server.script = in_turn(answer(BROKEN, choice("Fig.")), OK)
    (drafts,) = generator.generate(["a"], SAMPLE, 2, [0])
    assert [draft.text for draft in drafts] == ["Fig.", "Plum."]


@pytest.mark.parametrize(("code", "passing", "requests"), [(429, True, 2), (401, False, 1)])
def test_an_error_sent_as_200_is_handled_as_its_status(remote, server, code, passing, requests):
    error = {"code": code, "message": "The daily allowance is used up."}
    server.script = in_turn((200, {"error": error}, AT_ONCE))
    with pytest.raises(SelfcorrectError, match="allowance is used up") as raised:
        one(remote(request_retries=1))
    assert (isinstance(raised.value, TransientError), len(server.requests)) == (passing, requests)
    assert "base_url" not in str(raised.value)


def test_a_spent_quota_is_not_retried(remote, server):
    server.script = in_turn((429, {"error": {"code": "insufficient_quota", "message": "No."}}, {}))
    with pytest.raises(SelfcorrectError, match="credit"):
        one(remote())
    assert len(server.requests) == 1


def test_the_arguments_of_a_single_call_are_the_draft(remote, server):
    call = {"type": "function", "function": {"name": "trip", "arguments": '{"city": "Oslo"}'}}
    server.script = in_turn(
        answer(choice(None, "tool_calls", tool_calls=[call])),
        answer(choice(None, "function_call", function_call=call["function"])),
        answer(choice(None, "tool_calls", tool_calls=[call, call])),
    )
    generator = remote()
    assert [one(generator).text, one(generator).text] == ['{"city": "Oslo"}'] * 2
    several = one(generator)
    assert (several.skipped, several.reason) == ("several_calls", "the reply calls trip, trip")


def test_answers_saved_by_the_first_release_are_found(remote, server):
    request = {
        "model": "m",
        "max_tokens": 128,
        "temperature": 0.8,
        "messages": [{"role": "user", "content": "a"}],
        "stop": ["END"],
        "n": 2,
        "seed": derive_seed(5, 0),
    }
    rest = {"tokens": 3, "calls": 1, "cut_off": False, "input_cut": False, "input_tokens": 7}
    saved = [{"text": "Fig.", **rest}, {"text": "Hmm.\n</think>\n\nPlum.", **rest}]
    journal = Saving({digest(server.url, request, {"top_k": 5}): saved})

    def texts(**changes):
        generator = remote(stop=["END"], options={"top_k": 5}, **changes)
        generator.journal = journal
        return [draft.text for draft in generator.generate(["a"], SAMPLE, 2, [5])[0]]

    assert texts() == ["Fig.", "Plum."] and not server.requests
    assert texts(thinking=False) != ["Fig.", "Plum."]
