import importlib
import json
import sys

import polars as pl
import pytest
from support.project import ROOT, write_rows
from support.recipes import commands

from sc_core.base.errors import SelfcorrectError

SCRIPTS = ("logs", "execution", "rivals", "measure", "blind", "blind_runs")
SCHEMA = "CREATE TABLE pet (name TEXT, age INT);"
DRAFT, RIGHT, WRONG = "SELECT nme FROM pet", "SELECT name FROM pet", "SELECT age FROM pet"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks/logs")
    yield importlib.import_module
    for name in SCRIPTS:
        sys.modules.pop(name, None)


@pytest.fixture
def spider(tmp_path, script):
    """Four failing drafts. The corrector gets two right and one wrong, and declines one."""
    keys = [{"id": number, "system": "model"} for number in range(4)]
    columns = {"db_id": "zoo", "question": "Names?", "schema": SCHEMA, "draft": DRAFT}
    write_rows(tmp_path / "test.jsonl", [key | columns for key in keys])
    retries = zip(keys, (WRONG, WRONG, DRAFT, RIGHT), strict=True)
    write_rows(
        tmp_path / "measuring.jsonl", [k | {"gold": RIGHT, "retries": [r]} for k, r in retries]
    )
    contents = f"{SCHEMA} INSERT INTO pet VALUES ('Rex', 3);"
    write_rows(tmp_path / "databases.jsonl", [{"db_id": "zoo", "sql": contents}])
    outputs = [
        {"text": RIGHT, "confidence": 0.9},
        {"text": RIGHT, "confidence": 0.8},
        {"text": WRONG, "confidence": 0.5},
        {"text": DRAFT, "confidence": 0.1, "best_text": WRONG},
    ]
    rows = [key | {"draft": DRAFT} | output for key, output in zip(keys, outputs, strict=True)]
    return script("logs").Half("spider", tmp_path, "test"), write_rows(tmp_path / "out.jsonl", rows)


def test_spiders_metrics_and_curve(spider, script, capsys):
    script("measure").measure(*spider)
    metrics = {}
    for line in capsys.readouterr().out.splitlines():
        if line.startswith("|"):
            name, *cells = (cell.strip() for cell in line.strip("|").split("|"))
            metrics.setdefault(name, " ".join(cell.split()[0] for cell in cells))
    # Right, wrong but compiling, declined, and the corrector's lead.
    assert metrics["corrector"] == "2 1 1 0"
    assert metrics["corrector, before declining"] == "2 2 0 0"
    assert metrics["retry"] == "1 2 1 1"
    assert metrics["corrector, or retry if declined"] == "3 1 0 -1"
    assert metrics["search with no learning"] == "4 0 0 -2"
    # The last is right with retries.
    assert (metrics["0.9"], metrics["0.8"], metrics["0.1"]) == ("1 0 3 2", "2 0 2 3", "2 2 0 2")


def test_the_documented_command(spider, script, tmp_path, monkeypatch, capsys):
    lines = commands("reference/problems.md", {"data/spider": tmp_path, "outputs.jsonl": spider[1]})
    (words,) = [words for words in lines if "benchmarks/logs/measure.py" in words]
    monkeypatch.setattr(sys, "argv", words[1:])
    script("measure").main()
    printed = capsys.readouterr().out
    script("measure").measure(*spider)
    assert "|" in printed and printed == capsys.readouterr().out


def test_outputs_for_other_drafts_are_refused(spider):
    half, outputs = spider
    write_rows(outputs, [{"id": 0, "system": "model", "draft": WRONG, "text": RIGHT}])
    with pytest.raises(SelfcorrectError, match="row 1: spider's test half has no such draft"):
        half.answered(outputs)


def test_blind_labels_reach_their_sides_and_hold_no_text(spider, script, tmp_path):
    blind = script("blind")
    sheet, labels = blind.draw(*spider, size=100)
    assert {key for row in sheet for key in row} == {"key", "prompt", "gold", "text"}
    assert "pet" not in json.dumps(labels)
    with pytest.raises(SelfcorrectError, match="6 rows need a label"):
        blind.tally(labels)
    answers = tmp_path / "answers.txt"
    answers.write_text("".join(f"{row['key']} {int(row['text'] == RIGHT)}\n" for row in sheet))
    ours, theirs, _ = blind.tally(blind.label(labels, answers))
    assert ours.startswith("corrector: 2 of 3 good")
    assert theirs.startswith("retry: 1 of 3 good")


def test_a_tally_pools_files_and_compares_every_two_sides(script, tmp_path, monkeypatch, capsys):
    seeds = {"first": {"a": 1, "b": 1, "c": 0}, "second": {"a": 1, "b": 0, "c": 0}}
    for name, labels in seeds.items():
        rows = [{"key": by, "id": 7, "by": by, "label": label} for by, label in labels.items()]
        write_rows(tmp_path / name, rows)
    monkeypatch.setattr(sys, "argv", ["blind", "tally", *(str(tmp_path / name) for name in seeds)])
    script("blind").main()
    assert capsys.readouterr().out.splitlines() == [
        "a: 2 of 2 good, 100.0%",
        "b: 1 of 2 good, 50.0%",
        "c: 0 of 2 good, 0.0%",
        "a less b: +50.0%",
        "a less c: +100.0%",
        "b less c: +50.0%",
    ]


def test_rows_match_in_any_order_of_columns_but_repeats_count(script):
    same_rows = script("execution").same_rows
    assert same_rows([(1, "a"), (2, "b")], [("b", 2), ("a", 1)], ordered=False)
    assert not same_rows([(1, "a"), (2, "b")], [("b", 2), ("a", 1)], ordered=True)
    assert not same_rows([(1, "a"), (2, "b")], [(1, "b"), (2, "a")], ordered=False)
    assert not same_rows([(1,), (1,), (2,)], [(1,), (2,), (2,)], ordered=False)


def test_the_simple_rivals_and_the_words_kept(script):
    rivals = script("rivals")
    assert rivals.appended("A dog runs. ", ["ball"]) == "A dog runs ball. "
    assert rivals.swapped("Die Abrechung ist da.", ["Rechnung"]) == "Die Rechnung ist da."
    assert script("measure").words_kept("One, two, three four", "ONE two five four") == (3, 4)


def test_a_blind_sheet_has_only_chosen_fixes_and_hides_who_wrote_them(
    script, tmp_path, monkeypatch
):
    def rounds(name, *rows):
        columns = ["prompt_id", "round", "chosen_round", "text", "value"]
        pl.DataFrame(rows, columns, orient="row").write_parquet(tmp_path / name)
        return f"{name}={tmp_path / name}"

    good, mended = ("a", 0, 0, "fine", 1.0), ("b", 0, 0, "a dog", 0.5)
    ours = rounds("ours", good, mended, ("b", 1, 1, "A dog runs.", 1.0), ("b", 2, 1, "no", 0.0))
    theirs = rounds("theirs", mended, ("b", 1, 1, "a dog runs", 1.0), ("c", 1, 1, "near", 0.9))
    sheet, labels = tmp_path / "sheet.jsonl", tmp_path / "labels.jsonl"
    monkeypatch.setattr(sys, "argv", ["blind_runs", str(sheet), str(labels), ours, theirs])
    script("blind_runs").main()
    (shown,) = script("logs").read_lines(sheet)
    assert shown == {"key": shown["key"], "text": "a dog runs"}
    assert [(each["by"], each["key"]) for each in script("logs").read_lines(labels)] == [
        ("ours", shown["key"]),
        ("theirs", shown["key"]),
    ]
