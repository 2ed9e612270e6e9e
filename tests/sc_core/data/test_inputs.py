import csv
import gzip
import io
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sc_core.base.errors import SelfcorrectError
from sc_core.problems import Problem
from sc_core.problems.rows import read_rows

reuses_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


class Plain(Problem):
    def score(self, rows, texts):
        raise NotImplementedError


@pytest.fixture
def read(tmp_path, make_settings):
    def read(name, content, changes=None):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_rows(tmp_path / name, Plain(make_settings(changes)))

    return read


cells = st.text(
    st.characters(exclude_categories=["Cs", "Cc"], include_characters='\n\t,;"'), max_size=12
)
tables = st.lists(
    st.tuples(cells.map("x{}".format), cells.map("{}y".format)), min_size=1, max_size=5
)


@reuses_folder
@given(
    rows=tables,
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    header=st.sampled_from([["prompt", "draft"], [" Prompt", "DRAFT "]]),
    title=st.sampled_from([[], [["My prompts, March"], []]]),
    zipped=st.booleans(),
)
def test_a_table_reads_the_same_however_it_was_saved(
    read, rows, delimiter, encoding, newline, header, title, zipped
):
    text = io.StringIO()
    spaced = [line for row in rows for line in (row, ["", ""])]
    csv.writer(text, delimiter=delimiter, lineterminator=newline).writerows(
        [*title, header, *spaced]
    )
    content = text.getvalue().encode(encoding)
    found = read("a.csv.gz", gzip.compress(content)) if zipped else read("a.csv", content)
    assert [(row.id, row.prompt, row.draft) for row in found] == [
        (n, *row) for n, row in enumerate(rows, 1)
    ]


@reuses_folder
@given(rows=tables, ascii_only=st.booleans())
def test_json_lines_json_and_parquet_agree(read, rows, ascii_only):
    records = [{"prompt": prompt, "note": note} for prompt, note in rows]
    lines = read(
        "a.jsonl", "\r\n\r\n".join(json.dumps(r, ensure_ascii=ascii_only) for r in records)
    )
    pq.write_table(pa.Table.from_pylist(records), parquet := io.BytesIO())
    assert (
        lines
        == read("a.json", json.dumps(records, indent=2))
        == read("a.parquet", parquet.getvalue())
    )
    assert [(row.prompt, row.columns["note"]) for row in lines] == rows


@reuses_folder
@given(
    name=st.sampled_from(["a.csv", "a.jsonl", "a.txt", "a.parquet"]),
    content=st.binary(max_size=40)
    | st.lists(st.sampled_from([*'{}[]",:;\n1', "prompt", '"prompt"', "id"])).map("".join),
)
def test_any_bytes_give_rows_or_a_message_that_names_the_file(read, name, content):
    try:
        assert all(row.prompt for row in read(name, content))
    except SelfcorrectError as error:
        assert name in str(error)


def test_text_stays_text_in_windows_1252(read):
    content = "id;prompt;Gold Answer;draft\r\n007;café – €5;1.50;NA\r\n".encode("cp1252")
    (row,) = read("a.csv", content, {"problem.encoding": "cp1252"})
    assert (row.id, row.prompt, row.draft, row.columns) == (
        "007",
        "café – €5",
        "NA",
        {"gold_answer": "1.50"},
    )


def test_columns_are_mapped_and_worded(read):
    changes = {"problem.columns": {"city": "Town Name"}, "problem.template": "Go to {city} {{now}}"}
    assert read("a.tsv", "Town Name\tx\nOslo\t1\n", changes)[0].prompt == "Go to Oslo {now}"


def test_plain_lines_and_a_single_column_keep_their_commas(read):
    assert read("a.txt", "a, b\n\nc\n") == read("a.csv", "Prompt\na, b\nc\n")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"prompt": "a"}\n\n{"prompt": }', "a.jsonl, line 3"),
        (
            "a.jsonl",
            '{"prompt": "a"}\n{"question": "b"}',
            "line 2: has no `prompt` (its other columns: question)",
        ),
        ("a.jsonl", '{"prompt": "a", "prompt": "b"}', "'prompt' occurs twice"),
        ("a.jsonl", '{"prompt": "\\ud800"}', "surrogate"),
        ("a.jsonl", '{"prompt": "a", "draft": 5}', "`draft` must be text"),
        ("a.jsonl", '{"prompt": "a", "x": ' + "[" * 70 + "]" * 70 + "}", "nested over 64"),
        ("a.jsonl", "[" * 100_000, "nested over 64"),
        ("a.jsonl", json.dumps({"prompt": "a" * 4_000_001}), "over 4,000,000 characters"),
        ("a.csv", "prompt,draft\na,b\nc,d,e\n", "line 3: 3 cells under 2 columns"),
        ("a.csv", 'prompt,draft\n"a,b\nc,d\n', "line 2: unexpected end"),
        ("a.csv", "prompt,Prompt\na,b\n", "two columns are named 'prompt'"),
        ("a.csv", "question,answer\na,b\n", "no header names"),
        ("a.csv", "prompt\né\n".encode() + b"\xe9\n", "line 3: bytes that are not valid"),
        ("a.csv", "prompt\na\nb\0\n", "line 3: a NUL character"),
        ("a.csv.gz", gzip.compress(b"prompt\na\n", mtime=0)[:-6], "damaged gzip"),
        ("a.xlsx", b"PK\x03\x04", "Save it as CSV"),
    ],
    # Workers must collect the same names, so no name holds bytes that a library wrote.
    ids=lambda value: ascii(value[:24]) if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_named_with_its_line_and_cause(read, name, content, message):
    with pytest.raises(SelfcorrectError, match=re.escape(message)):
        read(name, content)
