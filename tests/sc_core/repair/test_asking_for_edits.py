"""The step that asks the user's model for edits to a long draft, loaded and served."""

import json

import pytest
from support.gateway import ASK, CHAT, completion, configure, gateway, logged, metric
from support.mock_server import answer, asked, choice, in_turn

import selfcorrect
from sc_core.data.records import Completion, Row
from sc_core.evaluation.edits import try_edits
from sc_core.repair.gaming import silences_checker
from sc_core.repair.replacements import UNUSABLE, as_edited_text, leaves_a_hole
from sc_core.settings.sections import CostSettings
from selfcorrect.api.loaded import begin
from selfcorrect.gateway.traffic import TrafficLog

FILLER = " It sleeps in the sun for most of the day." * 20
LONG, FIXED, REWRITTEN = (f"{start}{FILLER}" for start in ("Get a dog.", "Get a cat.", "A cat!"))
POLICY = {"inference.policy": ["edit"]}


def edits(*pairs, **more):
    return json.dumps([{"find": find, "replace": new, **more} for find, new in pairs])


@pytest.mark.parametrize(
    "reply, text, expected",
    [
        (edits(("cat", "dog")), "A category of cat.", "A category of dog."),
        (edits(("a", "b"), ("b", "c")), "a b", "b c"),
        (edits((",", ""), all=True), "a, b, c", "a b c"),
        (edits(("", "Bye.")), "Hello.", "Hello. Bye."),
        (edits(("", "\n\nP.S. Bye.")), "Hello.", "Hello.\n\nP.S. Bye."),
        (edits(("猫", "狗")), "我的猫很好", "我的狗很好"),
        (edits(("f(x)", r"\1 {}")), "y = f(x)", r"y = \1 {}"),
        (f"Sure:\n```json\n{edits(('a', 'b'))}\n```", "a", "b"),
        ('{"find": "a\nb", "replace": "c"}', "a\nb", "c"),
    ],
)
def test_edits_are_applied_where_they_say(reply, text, expected):
    assert as_edited_text(Completion(reply, tokens=5), text) == Completion(expected, tokens=5)


@pytest.mark.parametrize(
    "reply",
    [
        edits(("cat", "dog")),  # Twice in the text.
        edits(("big", "small"), ("horse", "dog")),
        edits(("big cat", "dog"), ("a big", "the")),
        edits(("big", "big")),
        edits(("big", "\ud83d")),
        edits(("big", "small"), ("and", "or"))[:-20],
        '[{"find": "big"}]',
        '[{"find": "big", "replace": 5}]',
        '{"a":' * 5000 + "1" + "}" * 5000,
        "[]",
        "Replace big with small.",
    ],
    ids=range(11),
)
def test_one_unclear_edit_spoils_them_all_and_is_still_paid_for(reply):
    made = as_edited_text(Completion(reply, tokens=5), "a big cat and another cat")
    assert made == Completion("", tokens=5, skipped=UNUSABLE)


@pytest.mark.parametrize(
    "text, silences",
    [
        ("let x: any = f()", True),
        ("return (x as any).size", True),
        ("const m = new Map<string, any>()", True),
        ("return x as unknown as number", True),
        ("// @ts-ignore\nreturn x", True),
        ("x = f()  # type: ignore", True),
        ("def f(x: Any) -> int:", True),
        ("It is as good as any other. Note: any day will do.", False),
        ("return x as number", False),
        ("if any(xs): return any(ys)", False),
    ],
)
def test_switching_a_check_off_is_told_from_a_fix(text, silences):
    assert silences_checker("return x", text) == silences
    assert not silences_checker(text, f"{text}\n")


@pytest.mark.parametrize(
    "feedback, edited, is_hole",
    [
        ('has a comma: "house,"', "We saw the and it was very old. Then we all went home.", True),
        (
            'has a comma: "house,"',
            "We saw the house and it was very old. Then we all went home.",
            False,
        ),
        ('remove "very"', "We saw the house, and it was old. Then we all went home.", False),
        ("is too long", "We saw the house, and it was very old.", False),
    ],
)
def test_a_word_may_go_only_if_it_is_banned_or_its_clause_goes(feedback, edited, is_hole):
    text = "We saw the house, and it was very old. Then we all went home."
    assert leaves_a_hole(text, feedback, edited) == is_hole


def loaded(tmp_path, server, *replies):
    server.script = in_turn(*(answer(choice(text)) for text in replies))
    return selfcorrect.load(configure(tmp_path, server), POLICY)


def test_a_long_draft_is_fixed_by_its_models_edits(tmp_path, server):
    corrector = loaded(tmp_path, server, edits(("dog", "cat")))
    result = corrector.correct("Name a pet.", LONG)
    assert (result.text, result.by, result.passed) == (FIXED, "edit", True)
    (request,) = server.requests
    assert request["messages"][1] == {"role": "assistant", "content": LONG}
    assert "say cat" in asked(request) and '"find"' in asked(request)
    assert corrector.counts["generator_calls"] == 1 and corrector.counts["generator_tokens"] == 3


@pytest.mark.parametrize(
    "reply",
    [
        "I would say cat.",
        edits(("dog", "fish")),
        edits(("dog. It sleeps in the sun", "cat. It sleeps in the")),
        edits(("", '\n\n(Note: the word "cat" is included.)')),
        edits(("dog.", "cat. // @ts-ignore")),
    ],
)
def test_edits_that_are_no_repair_give_way_to_the_usual_retry(tmp_path, server, reply):
    corrector = loaded(tmp_path, server, reply, REWRITTEN)
    result = corrector.correct("Name a pet.", LONG)
    assert (result.text, result.by) == (REWRITTEN, "reask")
    assert corrector.counts["generator_calls"] == 2 and corrector.counts["generator_tokens"] == 6
    selfcorrect.load(configure(tmp_path, server)).correct("Name a pet.", LONG)
    assert server.requests[1] == server.requests[2]


def test_a_short_draft_is_asked_for_whole(tmp_path, server):
    result = loaded(tmp_path, server, "Get a cat.").correct("Name a pet.", "Get a dog.")
    assert result.by == "reask" and len(server.requests) == 1


@pytest.mark.parametrize(
    "drafts, working, saving", [(10, 10, 0.9), (10, 5, 0.4), (10, 1, 0.0), (9, 9, 0.0)]
)
def test_edits_pay_only_if_enough_of_them_work(tmp_path, server, drafts, working, saving):
    def model(body):
        text, tokens = REWRITTEN, 100
        if '"find"' in asked(body):
            works = int(body["messages"][0]["content"]) < working
            text, tokens = edits(("dog", "cat")) if works else "[]", 10
        return 200, {"choices": [choice(text)], "usage": {"completion_tokens": tokens}}, {}

    policy, server.script = loaded(tmp_path, server, "").policy, model
    rows = [Row(number, str(number)) for number in range(drafts)]
    trial = try_edits(begin(rows, [Completion(LONG)] * drafts, policy), policy)
    only_output = CostSettings(input_price=0, output_price=1)
    assert trial.saving(only_output) == pytest.approx(saving)
    assert trial.pays(only_output) == (saving > 0)
    assert len(server.requests) == (20 if drafts == 10 else 0)


def test_the_gateway_delivers_and_logs_the_edited_text_and_counts_its_tokens(tmp_path, server):
    server.script = in_turn(completion(LONG), completion(edits(("dog", "cat"))))
    traffic = TrafficLog(tmp_path / "log", 10**6)
    with gateway(
        configure(tmp_path, server), 'inference.policy=["edit"]', traffic=traffic
    ) as client:
        reply = client.post(CHAT, json=ASK).json()
        assert metric(client, "retry_tokens_total") == 10
    assert reply["choices"][0]["message"]["content"] == FIXED
    assert reply["selfcorrect"]["by"] == "edit" and reply["usage"]["total_tokens"] == 20
    assert [line["retries"] for line in logged(tmp_path / "log")] == [[FIXED]]


def test_the_gateway_never_delivers_the_list_of_edits(tmp_path, server):
    unusable = completion(edits(("horse", "cat")))  # As a text, it would pass.
    server.script = in_turn(completion(LONG), unusable, completion(REWRITTEN))
    with gateway(configure(tmp_path, server), 'inference.policy=["edit"]') as client:
        reply = client.post(CHAT, json=ASK).json()
    assert reply["choices"][0]["message"]["content"] == REWRITTEN


def test_a_request_with_a_schema_is_asked_for_whole(tmp_path, server):
    schema = {"type": "json_schema", "json_schema": {"name": "s", "schema": {"type": "object"}}}
    server.script = in_turn(*(completion(json.dumps({"a": text})) for text in (LONG, FIXED)))
    with gateway(configure(tmp_path, server), 'inference.policy=["edit"]') as client:
        reply = client.post(CHAT, json=ASK | {"response_format": schema}).json()
    assert reply["selfcorrect"]["by"] == "reask" and len(server.requests) == 2
