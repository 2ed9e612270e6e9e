"""The demo on its bundled log, with a tiny encoder and a few steps."""

import json
import runpy

import pytest
from support.project import cli

from selfcorrect.cli.commands.demo import FILES

LOG = [json.loads(line) for line in (FILES / "logs" / "log.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def demo(tmp_path_factory, tiny, prefect):
    """Its run, and what it printed."""
    run = tmp_path_factory.mktemp("demo") / "run"
    short = [f"corrector.model={tiny('encoder')}", "loop.spoiled=200", "loop.iterations=1"]
    short += ["loop.steps=10", "inference.rounds=1", "inference.min_right=0"]
    return run, cli("demo", "--logs", "--run", run, *(f"--set={each}" for each in short)).out


def test_it_shows_held_out_failures_of_the_log_before_and_after(demo):
    run, said = demo
    query = "SELECT draft, text FROM outputs WHERE split = 'test' AND system = 'corrector'"
    repairs = cli("sql", run, f"{query} AND value > draft_value", "--format", "json").json()
    assert repairs and {own["draft"] for own in repairs} <= {row["draft"] for row in LOG}
    for shown in ("  feedback  no such column", "  repair    SELECT", "(exact repair); right"):
        assert shown in said


def test_the_other_demo_does_not_take_its_folder(demo):
    run, _ = demo
    assert "holds another run" in cli("demo", "--run", run, fails=True).err
    assert not (run / "inputs" / "demo.toml").exists()


def test_a_query_is_right_only_if_it_returns_the_gold_rows():
    right = runpy.run_path(str(FILES / "logs" / "gold.py"))["right"]
    schema, gold = LOG[0]["schema"], "SELECT unit_price FROM products"
    assert right(f"{gold} ORDER BY stock_level;", schema, gold)
    for wrong in ("stock_level", "DISTINCT unit_price", "colour, unit_price", "price"):
        assert not right(f"SELECT {wrong} FROM products", schema, gold)
    assert all(right(row["gold"], row["schema"], row["gold"]) for row in LOG)
