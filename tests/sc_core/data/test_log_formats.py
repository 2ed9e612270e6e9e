"""Logs as providers, tracing tools, pandas and people save them."""

import csv
import io
import json
import logging
import re

import pytest
from support.recipes import table_rows

from sc_core.base.errors import SelfcorrectError
from sc_core.data.cells import ABSENT, reach
from sc_core.data.showing import describe_row
from sc_core.problems import Problem, build_problem
from sc_core.problems.rows import read_rows

ASK = "Name a red fruit."
CITY = '{"city": "Oslo"}'


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def call(name, arguments):
    return {"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments}}


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def table(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


SYSTEM, USER, CHERRY = turn("system", "Be brief."), turn("user", ASK), turn("assistant", "Cherry.")
COMPLETION = {"choices": [{"index": 0, "message": CHERRY, "finish_reason": "stop"}]}


def request(name):
    return {"custom_id": name, "method": "POST", "body": {"model": "m", "messages": [SYSTEM, USER]}}


def result(name, body=COMPLETION, status=200):
    response = {"status_code": status, "body": body}
    return {"id": "batch_req_1", "custom_id": name, "response": response, "error": None}


class Plain(Problem):
    def score(self, rows, texts):
        raise NotImplementedError


@pytest.fixture
def read(tmp_path, make_settings, monkeypatch):
    monkeypatch.setattr(logging.getLogger("selfcorrect"), "propagate", True)

    def read(content, name="a.jsonl", **problem):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        changes = {f"problem.{key}": value for key, value in ({"train": name} | problem).items()}
        return read_rows(tmp_path / name, Plain(make_settings(changes)))

    return read


GEMINI = {
    "systemInstruction": {"parts": [{"text": "Be brief."}]},
    "contents": [{"role": "user", "parts": [{"text": ASK}]}],
}
GEMINI_REPLY = {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": "Cherry."}]}
CLAUDE = {"model": "m", "system": "Be brief.", "messages": [USER]}
CLAUDE_REPLY = turn(
    "assistant", [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Cherry."}]
)


def langchain(kind, text):
    return {"lc": 1, "id": ["langchain", "schema", "messages", kind], "kwargs": {"content": text}}


def in_parts(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


LOGS = {
    "Chat fine-tuning": [{"messages": [SYSTEM, USER, CHERRY]}],
    "parts": [
        {
            "messages": [
                turn(each["role"], [{"type": "text", "text": each["content"]}])
                for each in (SYSTEM, USER, CHERRY)
            ]
        }
    ],
    "ShareGPT": [
        {
            "system": "Be brief.",
            "conversations": [{"from": "human", "value": ASK}, {"from": "gpt", "value": "Cherry."}],
        }
    ],
    "Gemini tuning": [GEMINI | {"contents": [*GEMINI["contents"], GEMINI_REPLY]}],
    "OpenAI batch": [request("r-1"), result("r-1")],
    "Anthropic batch": [
        {"custom_id": "r-1", "params": CLAUDE},
        {"custom_id": "r-1", "result": {"type": "succeeded", "message": CLAUDE_REPLY}},
    ],
    "Gemini batch": [
        {"key": "r-1", "request": GEMINI},
        {"key": "r-1", "response": {"candidates": [{"content": GEMINI_REPLY}]}},
    ],
    "Bedrock batch": [{"recordId": "r-1", "modelInput": CLAUDE, "modelOutput": CLAUDE_REPLY}],
    "A proxy's log of Chat Completions": [
        {"request": {"messages": [SYSTEM, USER]}, "response": COMPLETION}
    ],
    "The same, of the Responses API": [
        {
            "request": {"model": "m", "instructions": "Be brief.", "input": ASK},
            "response": {
                "output": [
                    {"type": "reasoning", "summary": []},
                    turn("assistant", [{"type": "output_text", "text": "Cherry."}], type="message"),
                ]
            },
        }
    ],
    "Langfuse": [{"input": [SYSTEM, USER], "output": CHERRY}],
    "LangSmith": [
        {
            "inputs": {
                "messages": [
                    [langchain("SystemMessage", "Be brief."), langchain("HumanMessage", ASK)]
                ]
            },
            "outputs": {"generations": [[{"message": langchain("AIMessage", "Cherry.")}]]},
        }
    ],
    "OpenInference": [
        {
            "attributes.input.value": json.dumps({"messages": [SYSTEM, USER]}),
            "attributes.output.value": json.dumps(COMPLETION),
        }
    ],
    "LiteLLM's spend log": [
        {
            "messages": {},
            "proxy_server_request": {"model": "m", "messages": [SYSTEM, USER]},
            "response": COMPLETION,
        }
    ],
    "LiteLLM's other logs": [{"messages": [SYSTEM, USER], "response": COMPLETION}],
    "OpenTelemetry": [
        {
            "attributes": {
                "gen_ai.system_instructions": [{"type": "text", "content": "Be brief."}],
                "gen_ai.input.messages": [in_parts("user", ASK)],
                "gen_ai.output.messages": [in_parts("assistant", "Cherry.")],
            }
        }
    ],
}


@pytest.mark.parametrize("name", LOGS)
def test_a_log_needs_no_mapping(read, caplog, name):
    (row,) = read(lines(*LOGS[name]))
    assert (row.prompt, row.draft, caplog.text) == ([SYSTEM, USER], "Cherry.", "")


def test_the_table_of_logs_names_these_with_their_columns():
    listed = {name: " ".join(cells) for name, *cells in table_rows("reference/input.md", "Log")}
    assert listed.keys() == LOGS.keys() - {"parts"}
    for name, said in listed.items():
        for column in re.findall("`(.*?)`", said):
            assert any(reach(row, column) is not ABSENT for row in LOGS[name]), (name, column)


@pytest.mark.parametrize("name", [name for name in LOGS if len(LOGS[name]) == 1])
def test_a_log_reads_the_same_with_json_in_the_cells_of_a_table(read, name):
    (fields,) = LOGS[name]
    cells = [cell if isinstance(cell, str) else json.dumps(cell) for cell in fields.values()]
    (row,) = read(table(fields, cells), "a.csv")
    assert (row.prompt, row.draft) == ([SYSTEM, USER], "Cherry.")


def test_a_draft_beside_a_finished_chat_replaces_its_last_turn(read, caplog):
    (row,) = read(lines({"messages": [SYSTEM, USER, CHERRY], "draft": "Plum."}))
    assert (row.prompt, row.draft) == ([SYSTEM, USER], "Plum.")
    assert "1 chats end with an assistant's turn, which is left out" in caplog.text


def test_a_role_is_known_in_any_case_and_an_unknown_one_is_pointed_out(read, caplog):
    chats = [[USER, turn(role, "Cherry.")] for role in (" Assistant ", "bot", "agent")]
    rows = read(lines(*({"messages": chat} for chat in chats)))
    assert [row.draft for row in rows] == ["Cherry.", "Cherry.", None]
    assert "1 turns have an unknown role, such as 'agent'" in caplog.text


def test_a_chat_that_its_export_cut_short_is_pointed_out(read, caplog):
    chat, reply = json.dumps([SYSTEM, USER]), json.dumps(CHERRY)
    read(table(["prompt", "draft"], [chat, reply], [chat[:-9], "a"], [chat, reply[:-3]]), "a.csv")
    assert re.search(r"2 cells begin as a chat but are not valid.*line 3, `prompt`", caplog.text)


def test_a_logged_reply_with_no_text_is_counted_and_is_no_draft(read, caplog):
    empty = {"choices": [{"message": turn("assistant", None), "finish_reason": "length"}]}
    rows = read(lines(request("a"), request("b"), result("a", empty), result("b")))
    assert [row.id for row in rows] == ["b"] and "line 1: its reply is empty" in caplog.text


def test_a_chats_last_turn_may_be_the_reference(read):
    (row,) = read(lines({"messages": [USER, CHERRY]}), columns={"references": "messages.-1"})
    assert (row.prompt, row.draft, row.references) == ([USER], None, ["Cherry."])


def test_a_chat_gives_the_draft_to_rewrite(tmp_path, make_settings):
    (tmp_path / "a.jsonl").write_text(lines({"messages": [USER, CHERRY]}))
    problem = build_problem(make_settings({"problem.kind": "rewrite"}))
    assert read_rows(tmp_path / "a.jsonl", problem)[0].draft == "Cherry."


@pytest.mark.parametrize("content", [None, ""])
def test_a_tool_call_and_its_result_are_in_the_prompt(read, content):
    chat = [
        turn("user", "Pears left?"),
        turn("assistant", content, tool_calls=[call("stock", '{"item": "pears"}')]),
        turn("tool", "14", tool_call_id="c1"),
    ]
    (row,) = read(lines({"messages": chat}))
    assert row.draft is None and row.prompt[1:] == [
        turn("assistant", 'stock({"item": "pears"})'),
        turn("user", "stock returned: 14"),
    ]


@pytest.mark.parametrize(
    "last",
    [
        {"role": "assistant", "function_call": {"name": "trip", "arguments": CITY}},
        turn("assistant", None, tool_calls=[call("trip", CITY)]),
        turn("assistant", [{"type": "tool_use", "name": "trip", "input": {"city": "Oslo"}}]),
    ],
)
def test_the_arguments_of_a_last_call_are_the_draft(read, last):
    (row,) = read(lines({"messages": [USER, last]}))
    assert (row.prompt, row.draft) == ([USER], CITY)


@pytest.mark.parametrize("column", ["messages", "prompt", "asked"])
def test_a_cell_that_is_a_chat_is_read_as_one_and_other_json_stays_text(read, column):
    content = table([column], [json.dumps([USER])], [str([USER])], [CITY], ['[{"role": "cook"}]'])
    rows = read(content, "a.csv", columns={"prompt": column} if column == "asked" else {})
    assert [row.prompt for row in rows] == [[USER], [USER], CITY, '[{"role": "cook"}]']


def test_dotted_names_reach_into_objects_and_lists(read):
    columns = {
        "prompt": "body.messages",
        "draft": "response.body.choices.0.message.content",
        "model": "body.model",
    }
    (row,) = read(lines(request("r-1") | result("r-1") | {"id": None}), columns=columns)
    assert (row.id, row.prompt, row.draft) == ("r-1", [SYSTEM, USER], "Cherry.")
    assert row.columns["model"] == "m"


def test_a_mapping_beats_a_column_of_our_name_and_must_find_something(read, caplog):
    content = lines({"prompt": "template-v2", "input": {"question": ASK}})
    assert read(content, columns={"prompt": "input.question"})[0].prompt == ASK
    for train in ("a.jsonl", "other.jsonl"):
        with pytest.raises(SelfcorrectError, match=r"'input.questoin'.*Did you mean 'question'"):
            read(content, columns={"prompt": "input.questoin"}, train=train)
    with pytest.raises(SelfcorrectError, match=r"has 'gold', which is mapped to `answer`"):
        read(content, columns={"answer": "gold"})
    # Rows to correct have no gold.
    assert read(content, columns={"answer": "gold"}, train="other.jsonl")
    assert "'gold', which is mapped" in caplog.text


@pytest.mark.parametrize(
    ("output", "draft"),
    [([CHERRY], "Cherry."), (CHERRY, "Cherry."), ({"city": "Oslo"}, CITY), ([1, "å"], '[1, "å"]')],
)
def test_a_message_is_its_text_and_any_other_draft_its_json(read, output, draft):
    (row,) = read(lines({"prompt": [USER], "output": output}), columns={"draft": "output"})
    assert row.draft == draft


def test_a_message_in_a_cell_is_its_text(read):
    content = table(["prompt", "draft"], ["Go", json.dumps(turn("assistant", CITY))])
    assert read(content, "a.csv")[0].draft == CITY


def test_only_a_whole_column_looks_encoded_twice(read, caplog):
    twice = ["Go", json.dumps(CITY)]
    rows = read(table(["prompt", "draft"], twice, ["Go", CITY]), "a.csv")
    assert [row.draft for row in rows] == [twice[1], CITY] and not caplog.text
    read(table(["prompt", "draft"], twice, twice), "a.csv")
    assert "the drafts look encoded twice" in caplog.text


def test_batch_results_join_in_any_order_and_failures_are_counted(read, caplog):
    failed = {"error": {"message": "Too long."}}
    results = [result("c"), result("b", failed, 400), result("a", failed, 500), result("a")]
    rows = read(lines(*map(request, "abcd"), *results, result("z")))
    assert [(row.id, row.draft) for row in rows] == [("a", "Cherry."), ("c", "Cherry.")]
    assert re.search(r"2 of 4 requests got no reply.*line 2: Too long", caplog.text)
    assert "1 results have no request" in caplog.text


def test_empty_null_and_absent_cells_word_as_nothing(read):
    template = "{instruction}\n\n{input}"
    given = [{"instruction": "Go"} | more for more in ({"input": ""}, {"input": None}, {})]
    rows = read(lines(*given), template=template)
    rows += read("instruction,input\nGo,\n", "a.csv", template=template)
    assert [row.prompt for row in rows] == ["Go\n\n"] * 4
    with pytest.raises(SelfcorrectError, match="has no `input`"):
        read(lines(given[2]), template=template)


@pytest.mark.parametrize("cell", ["['a b', 'c d']", "['a b' 'c d']", '["a b", "c d"]'])
def test_a_list_saved_by_pandas_is_a_list(read, cell):
    (row,) = read(table(["prompt", "references"], ["Go", cell]), "a.csv")
    assert row.references == ["a b", "c d"]


def test_a_space_after_each_comma_is_no_part_of_a_cell(read):
    (row,) = read('id, prompt, draft, note\n1, Name it, "Red, green"\n', "a.csv")
    assert (row.prompt, row.draft) == ("Name it", "Red, green")


def test_quotes_in_a_tsv_with_no_quoting_are_text(read):
    rows = read('prompt\tdraft\nGreet\t"Hello\nSize\tsize 5"\n', "a.tsv")
    assert [row.draft for row in rows] == ['"Hello', 'size 5"']


def test_an_encoding_is_named_and_never_guessed(read):
    content = "prompt\nПривет\n".encode("cp1251")
    with pytest.raises(SelfcorrectError, match=r"line 2: .*\[problem\] encoding = "):
        read(content, "a.csv")
    assert read(content, "a.csv", encoding="cp1251")[0].prompt == "Привет"
    with pytest.raises(SelfcorrectError, match="'russian' is no text encoding"):
        read(content, "a.csv", encoding="russian")


def test_a_first_line_that_begins_with_a_columns_name_is_a_row(read):
    rows = read("Prompt, please answer\nAnd this\n", "a.txt")
    assert [row.prompt for row in rows] == ["Prompt, please answer", "And this"]


@pytest.mark.parametrize(
    ("column", "ours"),
    [("reference", "references"), ("Drafts", "draft"), ("response", "draft"), ("retrys", "retry")],
)
def test_a_misnamed_column_is_pointed_out(read, caplog, column, ours):
    read(lines({"prompt": "Go", column: "Gone"}))
    assert f"`{column}` is not read as `{ours}`" in caplog.text


def test_retries_stay_a_column(read, caplog):
    (row,) = read(lines({"prompt": "Go", "draft": "a", "retries": ["b"], "prompt_id": 3}))
    assert (row.columns, caplog.text) == ({"retries": ["b"], "prompt_id": 3}, "")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,prompt\n1,\n", "line 2: its `prompt` cell is empty"),
        ("a.csv", 'id,prompt,draft,note\n1,Go, "Red, green"\n', "a space stands between"),
        ("a.jsonl", lines({"messages": [turn("user", [{"type": "image_url"}])]}), "'image_url'"),
        ("a.jsonl", lines({"messages": [CHERRY]}), "only the assistant's turn"),
        ("a.jsonl", lines(result("a")), "Put the requests in the same file"),
        ("a.jsonl", lines(request("a"), request("a"), result("a")), "cannot be told apart"),
        ("a.jsonl", lines(request("a"), result("a", {}, 500)), "1 of 1 requests got no reply"),
    ],
    ids=lambda value: value[:24],
)
def test_what_cannot_be_read_is_refused_with_its_cause(read, name, content, message):
    with pytest.raises(SelfcorrectError, match=re.escape(message)):
        read(content, name)


def test_a_row_is_shown_as_it_was_understood(read):
    (row,) = read(lines({"messages": [SYSTEM, USER, CHERRY], "note": "å\x1b" + "x" * 200}))
    *shown, note = describe_row(row)
    assert shown == [
        "id: 1",
        "prompt, a chat:",
        '  system: "Be brief."',
        f'  user: "{ASK}"',
        'draft: "Cherry."',
    ]
    assert note.startswith('note (a column): "å\\u001bx') and len(note) < 120
