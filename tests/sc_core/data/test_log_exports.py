"""Streams, traces and damaged rows, as proxies and tracing tools export them."""

import json
import logging

import polars as pl
import pytest

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Row
from sc_core.problems import Problem
from sc_core.problems.intake import first_batch
from sc_core.problems.joining import Joining, index_entry
from sc_core.problems.splits import read_split

USER = {"role": "user", "content": "Name a river."}
LOIRE = {"role": "assistant", "content": "The Loire."}
FRENCH = {"role": "system", "content": "Answer in French."}
REQUEST = {"model": "m", "messages": [USER]}
COMPLETION = {"object": "chat.completion", "choices": [{"message": LOIRE}]}
GOOD = {"request": REQUEST, "response": COMPLETION}
MESSAGE = LOIRE | {"type": "message", "content": [{"type": "output_text", "text": "The Loire."}]}
TOWN = '{"town": "Ghent"}'


class Plain(Problem):
    def score(self, rows, texts):
        raise NotImplementedError


@pytest.fixture
def log_of(tmp_path, make_settings, monkeypatch):
    monkeypatch.setattr(logging.getLogger("selfcorrect"), "propagate", True)

    def log_of(*rows, source="a.jsonl", **columns):
        (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        changes = {"problem.train": source, "problem.columns": columns, "generator.model": "m"}
        return Plain(make_settings(changes))

    return log_of


@pytest.fixture
def read(log_of):
    def read(*rows, **options):
        problem = log_of(*rows, **options)
        found = read_split(problem.settings.problem.train, problem)
        return [(row.prompt, row.draft) for row in found]

    return read


def sse(*events, end="\n\n"):
    return "".join(f"data: {e if isinstance(e, str) else json.dumps(e)}{end}" for e in events)


def chunk(reason=None, index=0, **delta):
    return {"choices": [{"index": index, "delta": delta, "finish_reason": reason}]}


def call_chunk(**function):
    return chunk(tool_calls=[{"index": 0, "function": function}])


def claude(block, *deltas):
    return [
        {"type": "message_start", "message": {"role": "assistant", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking"}},
        {"type": "content_block_delta", "index": 0, "delta": {"thinking": "Hm."}},
        {"type": "content_block_start", "index": 1, "content_block": block},
        *({"type": "content_block_delta", "index": 1, "delta": delta} for delta in deltas),
        {"type": "message_stop"},
    ]


def gemini(text, **more):
    return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, **more}]}


def ollama(text, done):
    return {"model": "m", "message": {"role": "assistant", "content": text}, "done": done}


PIECES = [chunk(content="The "), chunk(index=1, content="A "), chunk(content="Loire.")]
STREAMS = {
    "chat": [*PIECES, chunk("stop")],
    "completions": [
        {"choices": [{"text": "The ", "finish_reason": None}]},
        {"choices": [{"text": "Loire.", "finish_reason": "stop"}]},
    ],
    "responses": [
        {"type": "response.output_text.delta", "delta": "The Loire."},
        {"type": "response.output_item.done", "item": MESSAGE},
        {"type": "response.completed", "response": {"output": []}},
    ],
    "anthropic": claude({"type": "text", "text": ""}, {"text": "The "}, {"text": "Loire."}),
    "gemini": [gemini("The "), gemini("Loire.", finishReason="STOP")],
    "ollama": [ollama("The ", False), ollama("Loire.", True)],
}
FORMS = {
    "events": lambda events: sse(*events),
    "named events": lambda events: ": ping\r\n\r\n" + sse(*events, end="\r\nevent: x\r\n\r\n"),
    "printed bytes": lambda events: str(sse(*events).encode()),
    "a list": list,
    "a list of lines": lambda events: [sse(event) for event in events],
    "one a line": lambda events: "\n".join(map(json.dumps, events)),
    "a body": lambda events: {"status": 200, "body": sse(*events)},
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("protocol", STREAMS)
def test_a_stream_is_put_together_and_one_with_no_end_is_counted(read, caplog, protocol, form):
    whole, broken = STREAMS[protocol], [STREAMS[protocol][0], *STREAMS[protocol][:-1]]
    rows = [{"request": REQUEST, "response": FORMS[form](events)} for events in (whole, broken)]
    assert read(*rows) == [([USER], "The Loire.")]
    assert "1 of 2 replies are streams" in caplog.text


@pytest.mark.parametrize(
    ("response", "draft"),
    [
        (sse(*PIECES, "[DONE]"), "The Loire."),
        (sse(call_chunk(name="book"), call_chunk(arguments=TOWN), "[DONE]"), TOWN),
        (sse(*claude({"type": "tool_use", "name": "book"}, {"partial_json": TOWN})), TOWN),
        ({"object": "response", "output": [{"type": "web_search_call"}, MESSAGE]}, "The Loire."),
        ("data: 14 pears", "data: 14 pears"),
        ('{"town": "Gh', '{"town": "Gh'),
        ([{"choices": [{"index": 0}]}], '[{"choices": [{"index": 0}]}]'),
        ("What is redacted-by-litellm for?", "What is redacted-by-litellm for?"),
    ],
)
def test_the_draft_is_the_reply_with_or_without_a_mapping(read, response, draft):
    row = {"request": REQUEST, "response": response}
    assert read(row) == read(row, prompt="request", draft="response") == [([USER], draft)]


def asking(text):
    return {"request": {"messages": [USER | {"content": text}]}, "response": COMPLETION}


def answering(response):
    return {"request": REQUEST, "response": response}


def responses(output=(MESSAGE,), **request):
    response = {"object": "response", "output": list(output)}
    return {"request": {"model": "m", "input": "Shorter."} | request, "response": response}


HIDDEN_CALL = {"function": {"name": "book", "arguments": "redacted-by-litellm"}}


@pytest.mark.parametrize(
    ("row", "counted"),
    [
        (answering(sse("The ", "Loire.", "[DONE]")), "streams"),
        (answering(str(sse(*PIECES).encode())[:-9]), "streams"),
        (answering(sse(*PIECES, '{"choices": [{"del', "[DONE]")), "streams"),
        (answering(sse(*PIECES, {"error": {"message": "Busy."}}, "[DONE]")), "got no reply"),
        (answering(chunk("stop", content=".")), "got no reply"),
        (answering("<html>Bad gateway</html>") | {"status": 502}, "got no reply"),
        (asking("redacted-by-litellm"), "redacted"),
        ({"prompt": "redacted-by-litellm", "draft": "redacted-by-litellm"}, "redacted"),
        ({"input": "redacted-by-litellm", "output": "redacted-by-litellm"}, "redacted"),
        ({"attributes": {"input.value": "__REDACTED__"}}, "redacted"),
        (answering({"text": "redacted-by-litellm"}), "redacted"),
        (answering(LOIRE | {"tool_calls": [HIDDEN_CALL]}), "redacted"),
        (answering("The ... (litellm_truncated skipped 3100 chars) ... Loire."), "cut by the log"),
        (asking("Name... (litellm_truncated 12 chars)"), "cut by the log"),
        ({"input": "<truncated due to size exceeding limit>", "output": LOIRE}, "cut by the log"),
        (answering(json.dumps(COMPLETION)[:-9]), "cut by the log"),
        ({"type": "GENERATION", "input": json.dumps([USER])[:-9]}, "cut by the log"),
        (responses(previous_response_id="resp_1"), "fragments"),
        (responses(conversation={"id": "conv_1"}), "fragments"),
        (responses(prompt={"id": "pmpt_1"}), "fragments"),
        (responses(input=[{"type": "item_reference", "id": "msg_1"}, USER]), "fragments"),
        (responses(input=[USER, {"type": "shell_call", "call_id": "c"}]), "built-in tool"),
        (responses([MESSAGE, {"type": "shell_call", "call_id": "c"}]), "for the client"),
        (responses([{"type": "custom_tool_call", "name": "a", "input": "b"}]), "for the client"),
        (responses([MESSAGE, {"type": "mcp_approval_request"}]), "for the client"),
        ({"messages": "{}", "proxy_server_request": "{}", "response": "{}"}, "with no prompt"),
        ({"proxy_server_request": REQUEST, "response": {}}, "got no reply"),
        ({"proxy_server_request": {"input": "a"}, "call_type": "aembedding"}, "no model call"),
        ({"type": "GENERATION", "input": [USER], "output": None}, "got no reply"),
        ({"type": "SPAN", "input": {"query": "rivers"}}, "no model call"),
        ({"attributes.openinference.span.kind": "RETRIEVER"}, "no model call"),
        ({"run_type": "tool", "inputs": {"query": "rivers"}}, "no model call"),
        ({"span_id": "1", "attributes": {"http.method": "GET"}}, "no model call"),
    ],
)
def test_a_row_of_no_use_is_skipped_and_counted(read, caplog, row, counted):
    assert read(GOOD, row) == [([USER], "The Loire.")]
    (said,) = caplog.messages
    assert said.startswith("1 of 2 ") and counted in said.partition(", and are skipped")[0]
    assert "line 2" in said
    with pytest.raises(SelfcorrectError, match=counted):
        read(row)


def test_a_chain_is_read_only_where_no_model_call_is(read, caplog):
    chain = {"type": "CHAIN", "input": [USER], "output": LOIRE}
    assert read(chain) == [([USER], "The Loire.")] and not caplog.text
    assert read(chain, chain | {"type": "GENERATION"}) == [([USER], "The Loire.")]
    assert "1 of 2 rows are no model call" in caplog.text


def test_a_plain_response_beside_a_chat_is_still_no_draft(read):
    assert read({"messages": [USER], "response": "The Loire."}) == [([USER], None)]


def test_a_custom_tool_call_and_its_output_are_in_the_prompt(read):
    call = {"type": "custom_tool_call", "call_id": "c", "name": "stock", "input": "pears"}
    output = {"type": "custom_tool_call_output", "call_id": "c", "output": "14"}
    ((prompt, _),) = read(responses(input=[USER, call, output]))
    assert [turn["content"] for turn in prompt[1:]] == ["stock(pears)", "stock returned: 14"]


def span(system, *turns):
    attributes = {"gen_ai.input.messages": list(turns), "gen_ai.output.messages": [LOIRE]}
    return {"attributes": attributes | {"gen_ai.system_instructions": system}}


@pytest.mark.parametrize("turns", [[USER], [FRENCH, USER]])
def test_system_instructions_are_the_system_turn_once(read, turns):
    parts = json.dumps([{"type": "text", "content": "Answer in French."}])
    rows = read(span(parts, *turns), span("Answer in French.", *turns))
    assert rows == [([FRENCH, USER], "The Loire.")] * 2


@pytest.mark.parametrize("source", ["a.jsonl", "."])
def test_otlp_json_is_read(read, caplog, source):
    def pairs(holder):
        return [{"key": key, "value": {"stringValue": text}} for key, text in holder.items()]

    reply = {"arrayValue": {"values": [{"kvlistValue": {"values": pairs(LOIRE)}}]}}
    attributes = pairs({"gen_ai.input.messages": json.dumps([USER])})
    attributes.append({"key": "gen_ai.output.messages", "value": reply})
    spans = [{"spanId": "1", "attributes": attributes}, {"spanId": "2", "name": "GET /"}]
    export = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
    assert read(export, source=source) == [([USER], "The Loire.")]
    assert "line 1, span 2" in caplog.text


STREAM = sse(*PIECES, "[DONE]")
SPAN = span("Answer in French.", USER)


@pytest.mark.parametrize(
    ("record", "held"),
    [
        (answering(STREAM), Row(1, [USER], draft=STREAM)),
        ({"prompt": "Go", "draft": STREAM}, Row(1, "Go", draft=STREAM)),
        (SPAN, Row(1, [USER], draft="The Loire.", columns=SPAN)),
        (
            {"messages": [USER], "response": COMPLETION},
            Row(1, [USER], columns={"response": COMPLETION}),
        ),
    ],
)
def test_a_row_that_is_held_as_it_was_read_before_does_not_join_again(log_of, record, held):
    problem = log_of(record, asking("Name another."))
    joining = Joining(pl.DataFrame([index_entry("train/1", held, problem)]), [], problem)
    splits = joining.splits({"train": first_batch("a.jsonl", problem.settings)})
    ((row, _),) = [named for own in splits.values() for named in own]
    assert row.prompt[0]["content"] == "Name another."
    assert joining.counts["dropped_rows_held_already"] == 1
