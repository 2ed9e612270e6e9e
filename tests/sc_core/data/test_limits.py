"""Input past a limit, and text that a terminal would obey."""

import gzip
import io
import resource
import subprocess
import sys

import duckdb
import pytest

from sc_core.base.errors import SelfcorrectError
from sc_core.data.formats import read_records
from sc_core.data.limits import MAX_LINE_BYTES
from sc_core.data.sources import parse_lines
from sc_core.data.spans import find_news
from selfcorrect.cli.query_output import print_result

ROW = b'{"prompt": "a", "draft": "b"}\n'


def score_within(address_space, content, folder):
    if sys.platform != "linux":
        pytest.skip("only Linux enforces a cap on address space")
    settings = '[problem]\nkind = "custom"\nvalues = [{ use = "length", max = 3 }]\n'
    (folder / "s.toml").write_text(settings)
    return subprocess.run(
        [sys.executable, "-m", "selfcorrect", "score", folder / "s.toml", "-"],
        input=content,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (address_space, address_space)),
    )


def test_a_short_row_is_scored_in_a_gigabyte_of_address_space(tmp_path):
    done = score_within(10**9, ROW, tmp_path)
    assert b'"value": 1.0' in done.stdout, done.stderr


def test_a_list_that_outgrows_the_memory_is_refused_by_its_line(tmp_path):
    done = score_within(10**9, b'[{"x": [' + b"[]," * 15_000_000 + b"1]}]", tmp_path)
    assert b"line 1: too large to read" in done.stderr


@pytest.mark.parametrize(
    ("size", "said"),
    [(3 << 30, "over 1,073,741,824 bytes"), (90_000_000, "line 2: holds over 4,000,000")],
)
def test_a_huge_file_or_line_is_refused_before_it_is_parsed(tmp_path, size, said):
    with (path := tmp_path / "a.jsonl").open("wb") as file:
        file.write(ROW)
        file.truncate(size)  # With NULs, which parsing would blame instead.
    with pytest.raises(SelfcorrectError, match=said):
        read_records(path, [], "prompt")
    with pytest.raises(SelfcorrectError, match=said):
        find_news(path, whole=True)


def test_a_line_is_refused_while_it_is_unzipped(tmp_path):
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(b"a" * (1 << 20)) * 3000)
    with pytest.raises(SelfcorrectError, match="line 1: holds over 4,000,000"):
        read_records(path, [], "prompt")


def test_a_list_of_rows_may_have_a_longer_line(tmp_path):
    (path := tmp_path / "a.json").write_bytes(b"[" + b" " * MAX_LINE_BYTES + ROW.strip() + b"]")
    assert len(list(read_records(path, [], "prompt"))) == 1


def test_in_a_growing_log_a_huge_line_spoils_no_other(tmp_path):
    lines = parse_lines(ROW + b"a" * (MAX_LINE_BYTES + 1) + b"\n" + ROW, tmp_path)
    assert len(lines.records) == 2 and "line 2: holds over" in lines.faults[0]


@pytest.mark.parametrize("form", ["table", "csv", "json"])
@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_gets_no_control_character_and_a_csv_file_gets_all(
    monkeypatch, form, is_terminal
):
    text, output = "a\x1b[2Jb\x9bc\u202ed", io.StringIO()
    output.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stdout", output)
    monkeypatch.setenv("TERM", "dumb")
    print_result(duckdb.execute(f'SELECT $1 AS "{text}", [$1] AS listed', [text]), form)
    if form == "csv" and not is_terminal:
        assert output.getvalue().count(text) == 2
    else:
        assert "[2Jb" in output.getvalue() and not set("\x1b\x9b\u202e") & set(output.getvalue())
