"""A held stream keeps its client waiting, and what no repair would change is not held."""

import json
import random
import threading
import time

import httpx
import pytest
from support.apis import APIS, CHAT, EVENT_STREAM, GHENT, LILLE, STAY, Said, pieces, sse
from support.gateway import metric
from support.listening import listening, log_lines, no_checker
from support.mock_server import in_turn, refusal
from support.processes import wait_for

from selfcorrect.gateway import streaming
from selfcorrect.gateway.traffic import TrafficLog

TOWNS = ["Ghent", "Liège", "東京 🗼", 'the "old" mill\n\ndata: [DONE]\n\n', "a\\b \u2028 {}"]


@pytest.fixture
def begins_at_once(monkeypatch):
    monkeypatch.setattr(streaming, "HEADER_SECONDS", 0)


def raw_events(api, said):
    events = api.events(api.whole(said), random.Random(3))
    return [f"{each}\n\n".encode() for each in sse(list(events)).split("\n\n")[:-1]]


def pausing(api, said, go_on):
    """An upstream that sends all but the end of its stream, and that once it may."""

    def script(_):
        events = raw_events(api, said)

        def send():
            yield from events[:-3]
            go_on.wait(30)
            yield from events[-3:]

        return 200, send(), EVENT_STREAM

    return script


def first_and_rest(gate, api, request, go_on, wanted):
    """What comes while the upstream pauses, up to the `wanted` words; and all that comes."""
    with httpx.stream("POST", gate.url + api.path, json=request | {"stream": True}) as reply:
        chunks, first = reply.iter_text(), ""
        while wanted not in first:
            first += next(chunks)
        go_on.set()
        return reply.headers, first, first + "".join(chunks)


def a_case(dice):
    """What is asked for; the replies of the upstream; and what the client must hear."""
    stays = [
        json.dumps({"town": town, "nights": dice.randint(1, 9)}, ensure_ascii=dice.random() < 0.5)
        for town in dice.sample(TOWNS, dice.randint(1, 3))
    ]
    stay, place = stays[0], dice.randrange(len(stays))
    lacking = json.dumps({"town": json.loads(stays[place])["town"]})
    one_fails = [*stays[:place], lacking, *stays[place + 1 :]]
    as_text = "".join(f'<tool_call>{{"name": "book", "arguments": {s}}}</tool_call>' for s in stays)
    words, calls = {"schema": STAY}, {"choice": "auto"}
    return dice.choice(
        [
            (words, [Said(stay)], Said(stay)),
            (words, [Said(f"```json\n{stay}\n```")], Said(stay)),
            (words, [Said(lacking), Said(stay)], Said(stay)),
            (words, [Said(""), Said(stay)], Said(stay)),
            (words, [Said(stay[:-3], cut_off=True), Said(stay)], Said(stay)),
            (calls, [Said("On it, then.", stays)], Said("On it, then.", stays)),
            (
                calls,
                [Said("On it, then.", one_fails), Said("", stays)],
                Said("On it, then.", stays),
            ),
            (calls, [Said("", one_fails), Said("", [stays[place]])], Said("", stays)),
            (calls, [Said(as_text)], Said("", stays)),
            ({"choice": "required"}, [Said("Which town is it?"), Said("", stays)], Said("", stays)),
            ({"choice": "none"}, [Said("", stays), Said("I may not.")], Said("I may not.")),
        ]
    )


@pytest.mark.parametrize("seconds", [0, 60], ids=["begun", "held whole"])
def test_wherever_a_stream_is_cut_the_client_assembles_what_was_checked(
    plain, server, api, seconds, monkeypatch
):
    monkeypatch.setattr(streaming, "HEADER_SECONDS", seconds)
    for seed in range(40):
        dice = random.Random(seed + seconds)
        asked, (draft, *retries), wanted = a_case(dice)
        draft.thinking = wanted.thinking = dice.choice(["", "Hm, é…"])
        text = sse(list(api.events(api.whole(draft), dice)))
        content = text.replace("\n", dice.choice(["\n", "\r\n"])).encode()

        def trickle(cut=pieces(content, dice)):  # noqa: B008
            for piece in cut:
                yield piece
                time.sleep(0.002)

        retried = [(200, api.whole(each), {}) for each in retries]
        server.script = in_turn((200, trickle(), EVENT_STREAM), *retried, refusal(500))
        answer, headers = api.ask(plain.url, api.request(**asked), stream=True)
        assert api.said(answer).parsed() == wanted.parsed(), seed
        notes = [line["selfcorrect"] for line in log_lines(plain, headers)]
        assert notes and all(note["passed"] for note in notes), seed
        if not wanted.calls:
            assert [note["text"] for note in notes] == [wanted.text], seed


def test_a_held_stream_outlasts_the_clients_timeout(cats, server, api, monkeypatch):
    monkeypatch.setattr(streaming, "HEADER_SECONDS", 0.1)
    monkeypatch.setattr(streaming, "KEEP_ALIVE_SECONDS", 0.05)
    server.script = pausing(api, Said("a cat"), go_on := threading.Event())
    threading.Timer(2.5, go_on.set).start()
    assert api.hear(cats.url, api.request(), stream=True, timeout=2) == (Said("a cat"), "held")
    assert len(server.requests) == 1


def test_reasoning_is_not_held_and_the_draft_is(cats, server, api, begins_at_once):
    draft = pausing(api, Said("Rex", thinking="é"), go_on := threading.Event())
    server.script = lambda body: draft(body) if "stream" in body else api.reply(Said("cat"), body)
    _, first, whole = first_and_rest(cats, api, api.request(), go_on, "é")
    assert "R" not in first and ": x-selfcorrect-outcome: corrected\n" in whole


def test_prose_beside_tools_is_not_held_if_no_checker_reads_it(plain, server, api, begins_at_once):
    server.script = pausing(api, Said("I will é", [GHENT, LILLE]), go_on := threading.Event())
    _, first, whole = first_and_rest(plain, api, api.request("auto"), go_on, "é")
    assert "call_0" not in first and ": x-selfcorrect-outcome: passed, passed\n" in whole


def test_words_that_have_gone_out_stay_when_they_end_in_a_call(plain, server, api, begins_at_once):
    text = f'I will book it. <tool_call>{{"name": "book", "arguments": {GHENT}}}</tool_call>'
    server.script = pausing(api, Said(text), go_on := threading.Event())
    with api.route(plain.url).stream(**api.request("auto")) as events:
        api.seen = []
        for event in events:
            api.seen.append(event)
            if "I will book" in str(event):
                go_on.set()
        answer = api.final(events).to_dict(warnings=False)
    assert api.said(answer).parsed() == Said(text, [GHENT]).parsed()


def test_what_cannot_be_checked_is_not_held_and_says_so(plain, server, api):
    server.script = pausing(api, said := Said("é"), go_on := threading.Event())
    before = metric(plain, "unchecked_total", reason="nothing_to_check")
    headers, _, whole = first_and_rest(plain, api, api.request(), go_on, "é")
    assert whole.encode() == b"".join(raw_events(api, said))
    assert headers["x-selfcorrect-reason"] == "nothing_to_check"
    wait_for(lambda: metric(plain, "unchecked_total", reason="nothing_to_check") > before)


def test_a_request_that_lacks_the_checkers_column_is_not_held(server):
    checker = "problem.kind=custom", 'problem.values=[{use="json_schema", column="schema"}]'
    server.script = pausing(CHAT, Said("é"), go_on := threading.Event())
    with listening(None, *checker, *no_checker(server.url)) as gate:
        headers, _, _ = first_and_rest(gate, CHAT, CHAT.request(), go_on, "é")
    assert headers["x-selfcorrect-reason"] == "no_columns"


def test_a_live_stream_goes_out_at_once_and_its_check_is_only_logged(server, tmp_path):
    traffic = TrafficLog(tmp_path, 1 << 20)
    with listening(None, *no_checker(server.url), traffic=traffic, stream="live") as gate:
        gate.log = tmp_path
        for api in APIS:
            server.script = pausing(api, said := Said("é"), go_on := threading.Event())
            headers, _, whole = first_and_rest(gate, api, api.request(schema=STAY), go_on, "é")
            assert whole.encode() == b"".join(raw_events(api, said))
            assert headers["x-selfcorrect-outcome"] == "live"
            wait_for(lambda headers=headers: log_lines(gate, headers))
            assert log_lines(gate, headers)[0]["selfcorrect"]["outcome"] == "failing"
    traffic.close()
    assert len(server.requests) == len(APIS)


def test_an_error_status_reaches_a_client_however_late(cats, server, api, begins_at_once):
    server.script = lambda _: time.sleep(0.1) or refusal(429)
    assert cats.post(api.path, json=api.request() | {"stream": True}).status_code == 429


def test_an_upstream_that_falls_silent_is_an_error_in_the_stream(server, api, begins_at_once):
    server.script = pausing(api, Said("{}"), go_on := threading.Event())
    with (
        listening(None, *no_checker(server.url), "generator.request_seconds=0.3") as gate,
        pytest.raises(Exception, match=r"generator\.request_seconds"),
    ):
        api.ask(gate.url, api.request(schema=STAY), stream=True)
    go_on.set()


def test_a_client_is_told_not_to_repeat_a_request_that_took_too_long(server, api):
    go_on = threading.Event()
    server.script = lambda body: go_on.wait(30) and api.reply(Said("late"), body)
    with (
        listening(None, *no_checker(server.url), "generator.request_seconds=0.2") as gate,
        pytest.raises(Exception, match="504"),
    ):
        api.ask(gate.url, api.request(), max_retries=2)
    go_on.set()
    assert len(server.requests) == 1


def test_a_client_that_leaves_ends_the_upstreams_stream(cats, server, begins_at_once):
    ended = threading.Event()

    def for_ever():
        try:
            while True:
                yield raw_events(CHAT, Said("dog"))[1]
                time.sleep(0.01)
        finally:
            ended.set()

    server.script = lambda _: (200, for_ever(), EVENT_STREAM)
    with httpx.stream(
        "POST", cats.url + CHAT.path, json=CHAT.request() | {"stream": True}
    ) as reply:
        next(reply.iter_raw())
    assert ended.wait(10)
