"""Splitting a log: by prompt or by a column, with its few failures on every side."""

import random
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.project import write_rows

from sc_core.base.errors import SelfcorrectError
from sc_core.problems import build_problem
from sc_core.problems.splits import training_splits, unique_names

SPLITS = ("train", "validation", "test")
DRAFTS = {"passes": "SELECT a FROM t", "column": "SELECT b FROM t", "table": "SELECT a FROM u"}


def log(**counts):
    kinds = [kind for kind, count in counts.items() for _ in range(count)]
    return [
        {"id": n, "prompt": f"Question {n}", "draft": DRAFTS[kind], "kind": kind}
        | {"schema": "CREATE TABLE t (a);", "Customer": f"c{n % 20}"}
        for n, kind in enumerate(kinds)
    ]


@pytest.fixture
def split_up(make_settings, tmp_path):
    def run(rows, changes=None):
        write_rows(tmp_path / "log.jsonl", rows)
        own = {"problem.train": "log.jsonl", "problem.values": [{"use": "sql"}]}
        return training_splits(
            build_problem(make_settings({"problem.kind": "custom"} | own | (changes or {})))
        )

    return run


def ids(splits):
    return {name: sorted(row.id for row in rows) for name, rows in splits.items()}


def test_each_kind_of_rare_failure_reaches_every_split(split_up):
    splits = split_up(log(passes=384, column=12, table=4))
    kinds = {name: Counter(row.columns["kind"] for row in splits[name]) for name in SPLITS}
    assert all(set(found) == set(DRAFTS) for found in kinds.values()), kinds
    assert [kinds[name]["passes"] for name in SPLITS] == [308, 38, 38]
    assert [kinds[name]["column"] + kinds[name]["table"] for name in SPLITS] == [8, 4, 4]


def test_the_splits_depend_on_neither_the_order_of_the_rows_nor_the_seed(split_up):
    rows = log(passes=50, column=10)
    shuffled = random.Random(0).sample(rows, len(rows))
    assert ids(split_up(rows)) == ids(split_up(shuffled, {"loop.seed": 5}))


def test_rows_that_agree_in_a_column_stay_together(split_up):
    def customers(changes):
        splits = split_up(log(passes=195, column=5), changes)
        assert all(any(row.columns["kind"] == "column" for row in splits[s]) for s in SPLITS)
        return [{row.columns["Customer"] for row in splits[name]} for name in SPLITS]

    assert sum(map(len, customers({"problem.group_by": "customer"}))) == 20
    assert sum(map(len, customers({}))) > 20


def test_a_misnamed_or_constant_group_column_is_refused(split_up):
    with pytest.raises(SelfcorrectError, match=r"log\.jsonl.*`custmer`.*Customer"):
        split_up(log(passes=9), {"problem.group_by": "custmer"})
    with pytest.raises(SelfcorrectError, match="only one distinct value of `schema`"):
        split_up(log(passes=9), {"problem.group_by": "schema"})


def test_a_test_file_or_a_share_of_nothing_leaves_the_rows_to_training(split_up, tmp_path):
    write_rows(tmp_path / "other.jsonl", log(passes=3))
    rows = log(passes=40, column=10)
    for changes in ({"problem.test": "other.jsonl"}, {"problem.test_share": 0.0}):
        splits = split_up(rows, changes)
        assert set(splits) == {"train", "validation"} and sum(map(len, splits.values())) == 50
    splits = split_up(rows, {"problem.validation": "other.jsonl"})
    assert (len(splits["validation"]), len(splits["train"]) + len(splits["test"])) == (3, 50)


def test_answers_may_share_an_id_only_if_they_share_the_prompt(split_up):
    rows = log(passes=10)
    again = [rows[0] | {"draft": DRAFTS["column"]}, rows[0], rows[1] | {"id": "0#2"}]
    every = [row for own in split_up(rows + again).values() for row in own]
    assert len(set(unique_names(every))) == 13
    with pytest.raises(SelfcorrectError, match="the id 0 is taken"):
        split_up([*rows, rows[1] | {"id": 0}])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=100)
@given(
    st.lists(st.tuples(st.integers(0, 11), st.sampled_from(list(DRAFTS))), min_size=2, max_size=30),
    st.sampled_from([0.1, 0.45, 0.9]),
)
def test_no_row_is_lost_no_prompt_is_in_two_splits_and_training_has_a_passing_draft(
    split_up, answers, share
):
    rows = [log(passes=12)[number] | {"draft": DRAFTS[kind]} for number, kind in answers]
    if len({row["id"] for row in rows}) == 1:
        return
    splits = split_up(rows, {"problem.validation_share": share})
    kept = Counter((row.id, row.draft) for own in splits.values() for row in own)
    assert kept == Counter((row["id"], row["draft"]) for row in rows)
    assert sum(len(set(own)) for own in ids(splits).values()) == len({row["id"] for row in rows})
    assert splits["train"] and splits["validation"]
    if sum(row["draft"] == DRAFTS["passes"] for row in rows) > len(rows) / 2:
        assert any(row.draft == DRAFTS["passes"] for row in splits["train"])
