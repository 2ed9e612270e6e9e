"""An answer is held to all that its request demands, in every API, whole and streamed."""

import json
import re
from types import SimpleNamespace

import pytest
from support.apis import CHAT, GHENT, LILLE, MESSAGES, RESPONSES, STAY, Said, sse
from support.gateway import chunks, gateway, metric
from support.listening import log_lines, no_checker

import selfcorrect

NO_NIGHTS = '{"town": "Lille"}'
TAGGED = f'<tool_call>{{"name": "book", "arguments": {GHENT}}}</tool_call>'
#: Dice under which a stream has each text in one piece.
NO_CUTS = SimpleNamespace(randint=lambda low, high: 0)
FENCED = f"Here it is:\n```json\n{GHENT}\n```"


def calls(*arguments, **more):
    return Said(calls=list(arguments), **more)


@pytest.mark.parametrize("gate", ["plain", "cats"])
@pytest.mark.parametrize(
    "draft",
    [
        calls('{"town": "Ghent", "nights": "2"}'),
        Said(TAGGED),
        Said(f'[{{"name": "book", "arguments": {GHENT}}}]'),
        Said("[book(town='Ghent', nights=2)]"),
    ],
    ids=["type", "tagged", "list", "python"],
)
def test_a_call_is_repaired_with_no_retry(request, gate, server, api, stream, draft):
    server.script = api.script(draft)
    heard = api.hear(request.getfixturevalue(gate).url, api.request("auto"), stream)
    assert heard == (calls(GHENT).parsed(), "corrected") and len(server.requests) == 1


def test_a_marked_call_after_some_words_becomes_a_call(cats, server, api, stream):
    server.script = api.script(Said(f"I will book it.\n{TAGGED}"))
    wanted = calls(GHENT, text="I will book it.").parsed()
    assert api.hear(cats.url, api.request("auto"), stream) == (wanted, "corrected")


def test_a_fenced_object_gets_the_repair_of_load(plain, server, api, stream, tmp_path):
    (tmp_path / "settings.toml").write_text('[problem]\nkind = "request"\n')
    loaded = selfcorrect.load(tmp_path / "settings.toml")
    repair = loaded.correct("Book a stay.", FENCED, request_schema=STAY)
    server.script = api.script(Said(FENCED, thinking="Hm."))
    heard = api.hear(plain.url, api.request(schema=STAY), stream)
    assert heard == (Said(repair.text, thinking="Hm."), "corrected") and repair.text == GHENT
    assert len(server.requests) == 1


@pytest.mark.parametrize("api", [CHAT, RESPONSES], ids=repr)
@pytest.mark.parametrize(
    ("arguments", "retry", "wanted", "outcome"),
    [
        (GHENT + LILLE, [GHENT], [GHENT, LILLE], "corrected"),
        (GHENT + GHENT, [LILLE], [GHENT], "corrected"),
        (GHENT + NO_NIGHTS, [GHENT, LILLE], [GHENT, LILLE], "corrected"),
        (GHENT + NO_NIGHTS, [LILLE], [GHENT, LILLE], "corrected"),
        (GHENT + '{"town": "Lil', [GHENT, LILLE], [GHENT, LILLE], "corrected"),
        (GHENT + NO_NIGHTS, [GHENT], None, "failing"),
        (GHENT + '{"town": "Lil', [GHENT], None, "failing"),
    ],
)
def test_calls_that_were_run_together_are_never_lost(
    plain, server, api, stream, arguments, retry, wanted, outcome
):
    server.script = api.script(calls(arguments), calls(*retry))
    said, found = api.hear(plain.url, api.request("auto"), stream)
    assert found == outcome
    assert said == calls(*wanted).parsed() if wanted else "Lil" in str(said.calls)


@pytest.mark.parametrize("retry", [[LILLE], [GHENT, LILLE], [LILLE, GHENT]])
def test_of_two_calls_only_the_failing_one_is_replaced(plain, server, api, stream, retry):
    server.script = api.script(calls(GHENT, NO_NIGHTS, text="Sure."), calls(*retry))
    answer, headers = api.ask(plain.url, api.request("auto"), stream)
    assert api.said(answer).parsed() == calls(GHENT, LILLE, text="Sure.").parsed()
    assert headers["x-selfcorrect-outcome"] == "passed, corrected"
    assert json.dumps(answer).index("call_0") < json.dumps(answer).index("call_1")


@pytest.mark.parametrize("retry", [GHENT, '{"town": "Ghent", "nights": 3}'])
def test_a_retry_of_the_other_call_replaces_nothing(plain, server, api, retry):
    server.script = api.script(draft := calls(GHENT, NO_NIGHTS), calls(retry))
    assert api.hear(plain.url, api.request("auto")) == (draft.parsed(), "passed, failing")


def test_a_call_that_the_retry_makes_as_two_is_two(plain, server, api, stream):
    both = '{"town": ["Ghent", "Lille"], "nights": 2}'
    server.script = api.script(calls(both), calls(GHENT, LILLE, '{"town": "Rome", "nights": 3}'))
    wanted = calls(GHENT, LILLE).parsed()
    assert api.hear(plain.url, api.request("auto"), stream) == (wanted, "corrected")


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "book", "arguments": {"town": Ghent or',
        "[book(town=nearest(), nights=2)]",
        '{"name": "book", "arguments": {"town": "Ghent", "nights": ',
        "<tool_call>\n<function=book>\n<parameter=town>Ghent</parameter>\n</function>",
    ],
)
def test_a_botched_call_in_the_words_is_asked_for_again(plain, server, text):
    server.script = CHAT.script(Said(text), calls(GHENT))
    assert CHAT.hear(plain.url, CHAT.request("auto")) == (calls(GHENT).parsed(), "corrected")


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Ada", "town": "Ghent"}',
        '[{"name": "ls", "arguments": {}}]',
        f"It would write:\n```\n{TAGGED}",
        f"A model marks a call so, for example:\n{TAGGED}",
        '{"name": "book", "description": "Books a stay."}',
        "You could call book(town='Ghent', nights=2) for that.",
    ],
)
def test_words_that_only_look_like_a_call_stay_words(plain, server, text):
    server.script = CHAT.script(Said(text))
    assert CHAT.hear(plain.url, CHAT.request("auto")) == (Said(text), "unchecked")


def test_what_fits_the_schema_is_an_answer_although_it_names_a_tool(plain, server):
    server.script = CHAT.script(draft := Said('{"name": "book"}'))
    request = CHAT.request("auto", schema={"required": ["name"]})
    assert CHAT.hear(plain.url, request) == (draft, "passed")


def test_a_retry_finds_its_call_however_its_letters_are_escaped(plain, server):
    tokyo = '{"town": "東京", "nights": 2}'
    server.script = CHAT.script(calls(GHENT, json.dumps({"town": "東京"})), calls(tokyo))
    assert CHAT.hear(plain.url, CHAT.request("auto"))[0] == calls(GHENT, tokyo).parsed()


def test_two_failing_calls_do_not_become_one_call_twice(plain, server, api):
    server.script = api.script(calls("{}", '{"nights": "many"}'), calls(GHENT))
    said, outcome = api.hear(plain.url, api.request("auto"))
    assert (said.calls, outcome) == ([json.loads(GHENT), {"nights": "many"}], "corrected, failing")


@pytest.mark.parametrize("choice", ["book", "required"])
def test_words_are_no_answer_where_a_call_is_required(cats, server, api, stream, choice):
    words = Said("Happy to help with your cat!", thinking="Hm.")
    server.script = api.script(words, calls(GHENT))
    wanted = calls(GHENT, thinking="Hm.").parsed()
    assert api.hear(cats.url, api.request(choice), stream) == (wanted, "corrected")
    server.script = api.script(words)
    assert api.hear(cats.url, api.request(choice), stream) == (words, "failing")
    assert len(server.requests) == 4


def test_a_call_is_no_answer_where_none_is_allowed(cats, server, api, stream):
    server.script = api.script(calls(GHENT, LILLE), Said("a cat"))
    assert api.hear(cats.url, api.request("none"), stream) == (Said("a cat"), "corrected")
    server.script = api.script(calls(GHENT))
    assert api.hear(cats.url, api.request("none"), stream) == (calls(GHENT).parsed(), "failing")


def test_a_call_of_a_tool_that_was_not_offered_is_asked_for_again(plain, server, api, stream):
    wrong = json.loads(json.dumps(api.whole(calls(GHENT))).replace('"book"', '"fly"'))
    server.script = api.script(wrong, calls(GHENT))
    answer, headers = api.ask(plain.url, api.request("auto"), stream)
    answer.pop("selfcorrect", None)
    assert headers["x-selfcorrect-outcome"] == "corrected" and "fly" not in json.dumps(answer)


def test_two_calls_do_not_pass_where_one_is_allowed(plain, server, api):
    request = api.request("auto") | {"parallel_tool_calls": False}
    if api is MESSAGES:
        request = api.request("auto")
        request["tool_choice"]["disable_parallel_tool_use"] = True
    server.script = api.script(draft := calls(GHENT, LILLE))
    assert api.hear(plain.url, request) == (draft.parsed(), "failing, failing")


@pytest.mark.parametrize("empty", ["", " \n", "<think>Ghent?</think>", "<think>Ghent?"])
def test_no_text_does_not_fit_a_schema(plain, server, api, stream, empty):
    server.script = api.script(Said(empty), Said(GHENT))
    assert api.hear(plain.url, api.request(schema=STAY), stream) == (Said(GHENT), "corrected")
    assert '"content": ""' not in json.dumps(server.requests[1])


@pytest.mark.parametrize(
    "retry", [Said("Sorry, I cannot help with that cat."), Said("The cat", cut_off=True)]
)
def test_a_refusal_or_a_stump_is_no_correction(cats, server, api, stream, retry):
    server.script = api.script(draft := Said("The trail is steep and 4 km long."), retry)
    assert api.hear(cats.url, api.request(), stream) == (draft, "failing")


def test_a_text_that_was_cut_off_is_asked_for_again_and_never_closed(plain, server, api, stream):
    stump = Said(GHENT[:-1], cut_off=True)
    server.script = api.script(stump, Said(GHENT))
    assert api.hear(plain.url, api.request(schema=STAY), stream) == (Said(GHENT), "corrected")
    server.script = api.script(stump)
    answer, headers = api.ask(plain.url, api.request(schema=STAY), stream)
    assert (api.said(answer), headers["x-selfcorrect-outcome"]) == (stump, "failing")
    assert log_lines(plain, headers)[0]["selfcorrect"]["cut_off"] is True


def test_a_retry_that_is_better_and_still_fails_is_not_called_corrected(plain, server):
    server.script = CHAT.script(Said("{}"), Said(NO_NIGHTS))
    answer, headers = CHAT.ask(plain.url, CHAT.request(schema=STAY))
    assert (CHAT.said(answer).text, headers["x-selfcorrect-outcome"]) == (NO_NIGHTS, "failing")
    note = answer["selfcorrect"]
    assert (note["passed"], note["by"], note["declined"]) == (False, "reask", None)


@pytest.mark.parametrize(
    ("asked", "draft"),
    [
        ({"schema": STAY}, Said('{"cat": 1')),
        ({"schema": STAY}, Said("")),
        ({"choice": "book"}, Said("No.")),
        ({"choice": "auto"}, calls("{}")),
    ],
)
def test_a_logged_row_keeps_its_demands_and_still_fails(plain, server, api, asked, draft):
    server.script = api.script(draft)
    (line,) = log_lines(plain, api.ask(plain.url, api.request(**asked))[1])
    loaded = plain.service.engine.loaded
    row = loaded.read_row(line)
    assert not loaded.problem.judge([row], [row.draft])[0].fits


def test_a_change_to_a_call_is_logged_although_the_checker_is_for_words(cats, server, api):
    server.script = api.script(calls(NO_NIGHTS), calls(LILLE))
    (line,) = log_lines(cats, api.ask(cats.url, api.request("auto"))[1])
    notes = line["selfcorrect"]
    assert NO_NIGHTS in line["draft"] and LILLE in notes["text"]
    assert (notes["by"], notes["passed"]) == ("reask", True) and "nights" in notes[
        "origin_feedback"
    ]


def test_score_calls_shows_the_checker_the_arguments(tmp_path, config, server):
    cat = '{"town": "cat", "nights": 2}'
    server.script = CHAT.script(calls(GHENT), calls(cat))
    with gateway(config, score_calls=True) as client:
        answer = client.post(CHAT.path, json=CHAT.request("auto")).json()
    assert CHAT.said(answer) == calls(cat) and answer["selfcorrect"]["draft"] == GHENT


def test_the_tool_calls_checker_is_shown_the_calls(server):
    strict = "problem.kind=custom", 'problem.values=[{use="tool_calls"}]'
    extra = '{"town": "Ghent", "nights": 2, "pets": 1}'
    server.script = CHAT.script(calls(extra), calls(GHENT), Said("Which town?"))
    with gateway(None, *strict, *no_checker(server.url)) as client:
        replies = [client.post(CHAT.path, json=CHAT.request("auto")) for _ in range(2)]
    assert [CHAT.said(each.json()) for each in replies] == [calls(GHENT), Said("Which town?")]
    assert [each.headers["x-selfcorrect-outcome"] for each in replies] == ["corrected", "passed"]


def test_nothing_is_called_corrected_unless_it_reads_back(plain, server, stream, monkeypatch):
    monkeypatch.setattr("selfcorrect.gateway.protocols.chat.Chat.rewritten", lambda _, a, __: a)
    server.script = CHAT.script(Said(FENCED))
    before = metric(plain, "texts_total", outcome="corrected")
    answer, headers = CHAT.ask(plain.url, CHAT.request(schema=STAY), stream)
    assert (CHAT.said(answer), headers["x-selfcorrect-outcome"]) == (Said(FENCED), "failed_open")
    assert metric(plain, "texts_total", outcome="corrected") == before
    assert log_lines(plain, headers)[0]["selfcorrect"]["text"] == FENCED


def test_a_text_keeps_what_pydantic_accepts(plain, server):
    unit = {"type": ["string", "null"], "enum": ["F", "C"]}
    schema = {"properties": {"unit": unit, "at": {"type": "string", "format": "date-time"}}}
    server.script = CHAT.script(draft := Said('{"unit": null, "at": "2026-03-01T09:30:00"}'))
    assert CHAT.hear(plain.url, CHAT.request(schema=schema)) == (draft, "passed")


BOTCHED = '<tool_call>{"name": "book", "arguments": {"town": Lille or}</tool_call>'


@pytest.mark.parametrize(
    "draft",
    [
        calls(GHENT[:-1] + LILLE),
        calls(GHENT + LILLE[1:]),
        calls(f"{GHENT[:-1]}, {LILLE[1:]}"),
        calls(json.dumps(GHENT[:-1] + LILLE)),
        Said(f"{TAGGED}\n{BOTCHED}"),
        Said("[book(town='Ghent', nights=2), book(town='Lille', nights=one())]"),
        Said("<function=book><parameter=town>Ghent</parameter><parameter=town>Lille</parameter>"),
    ],
)
def test_a_retry_must_make_every_call_that_an_unreadable_draft_shows(plain, server, draft):
    server.script = CHAT.script(draft, calls(GHENT))
    assert CHAT.hear(plain.url, CHAT.request("auto")) == (draft.parsed(), "failing")
    server.script = CHAT.script(draft, both := calls(GHENT, LILLE))
    assert CHAT.hear(plain.url, CHAT.request("auto")) == (both.parsed(), "corrected")


def test_a_retry_must_call_every_tool_that_an_unreadable_draft_does(plain, server):
    request = CHAT.request("auto")
    request["tools"].append({"type": "function", "function": {"name": "pay"}})
    draft = Said("[book(town='Ghent', nights=2), pay(sum=total())]")
    server.script = CHAT.script(draft, calls(GHENT))
    assert CHAT.hear(plain.url, request) == (draft, "failing")


def test_one_repeated_key_is_no_second_call(plain, server):
    server.script = CHAT.script(calls(f'{GHENT[:-1]}, "nights": 3}}'), calls(GHENT))
    assert CHAT.hear(plain.url, CHAT.request("auto")) == (calls(GHENT).parsed(), "corrected")


def test_the_note_on_several_calls_passes_only_if_all_do(plain, server):
    server.script = CHAT.script(calls(GHENT, NO_NIGHTS))
    note = CHAT.ask(plain.url, CHAT.request("auto"))[0]["selfcorrect"]
    assert [note["passed"], *(each["passed"] for each in note["texts"])] == [False, True, False]


def test_a_call_fails_under_none_although_no_tool_was_offered(cats, server):
    server.script = CHAT.script(calls(GHENT))
    assert CHAT.hear(cats.url, CHAT.request() | {"tool_choice": "none"})[1] == "failing"


def test_a_search_of_the_upstreams_is_not_the_call_that_was_named(cats, server):
    searched = RESPONSES.whole(Said("A cat."))
    searched["output"].insert(0, {"type": "web_search_call", "id": "ws_1"})
    server.script = RESPONSES.script(searched)
    assert RESPONSES.hear(cats.url, RESPONSES.request("book"))[1] == "failing"
    assert RESPONSES.hear(cats.url, RESPONSES.request("required"))[1] == "passed"


def test_an_anthropic_input_that_is_text_becomes_an_object(plain, server):
    whole = MESSAGES.whole(calls(GHENT))
    whole["content"][0]["input"] = GHENT
    server.script = MESSAGES.script(whole)
    answer, headers = MESSAGES.ask(plain.url, MESSAGES.request("auto"))
    assert answer["content"][0]["input"] == json.loads(GHENT)
    assert headers["x-selfcorrect-outcome"] == "corrected"


def test_a_repair_changes_no_digit_of_an_object(plain, server, stream):
    numbers = "[12345678901234567.89, 0.10000000000000000001, 1e400]"
    draft = calls('{"town": "Ghent", "nights": "2", "x": 777}', LILLE[:-1] + ', "x": 777}')
    whole = MESSAGES.whole(draft)
    sent = sse(list(MESSAGES.events(whole, NO_CUTS))) if stream else json.dumps(whole)
    server.script = lambda _: (200, sent.replace("777", numbers), {})
    reply = plain.post(MESSAGES.path, json=MESSAGES.request("auto") | {"stream": stream})
    assert reply.headers["x-selfcorrect-outcome"] == "corrected, passed"
    assert re.sub(r'"selfcorrect": .*', "", reply.text).count(numbers) == 2


@pytest.mark.parametrize(("phase", "outcome"), [(None, "corrected"), ("commentary", "passed")])
def test_every_message_that_a_client_parses_must_fit(plain, server, stream, phase, outcome):
    whole = RESPONSES.whole(Said(GHENT))
    (first,) = RESPONSES.whole(Said("Here it is: "))["output"]
    whole["output"].insert(0, first | {"id": "msg_0", "phase": phase})
    server.script = RESPONSES.script(whole)
    wanted = Said(f"Here it is: {GHENT}" if phase else GHENT)
    assert RESPONSES.hear(plain.url, RESPONSES.request(schema=STAY), stream) == (wanted, outcome)


@pytest.mark.parametrize("required", [[], ["town", "nights"]])
def test_an_empty_object_before_the_arguments_makes_up_no_call(plain, server, required):
    request = CHAT.request("auto")
    request["tools"][0]["function"]["parameters"] = STAY | {"required": required}
    server.script = CHAT.script(calls("{}" + GHENT), calls(GHENT))
    assert CHAT.hear(plain.url, request) == (calls(GHENT).parsed(), "corrected")
    server.script = CHAT.script(calls("{}" + GHENT), both := calls(LILLE, GHENT))
    assert CHAT.hear(plain.url, request) == (both.parsed(), "corrected")


def test_streamed_calls_of_two_tools_may_share_an_id_and_an_index(plain, server):
    request = CHAT.request("auto") | {"stream": True}
    request["tools"].append({"type": "function", "function": {"name": "pay"}})
    functions = [{"name": "book", "arguments": GHENT}, {"name": "pay", "arguments": "{}"}]
    deltas = [{"tool_calls": [{"index": 0, "id": "0", "function": each}]} for each in functions]
    server.script = lambda _: chunks(*deltas, reason="tool_calls")
    assert plain.post(CHAT.path, json=request).headers["x-selfcorrect-outcome"] == "passed, passed"
