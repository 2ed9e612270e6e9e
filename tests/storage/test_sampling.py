import math
import random
from collections import Counter

import polars as pl
import pytest

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Example, Score
from sc_core.pairs.sources import choose_sources
from sc_core.settings.sections import Settings
from sc_storage.pool.database import connect
from sc_storage.pool.records import read_examples
from sc_storage.pool.sampling import Sampler
from sc_storage.pool.tables import write_table

HAND = [
    ("p", "a b c d", 0),
    ("p", "a b c x", 0.5),
    ("p", "w x y z", 1),
    ("q", "m", 0),
    ("q", "n", 1),
    ("r", "o", 1),
]


@pytest.fixture
def draw(tmp_path):
    # DuckDB would read this folder's name as a pattern and as a column.
    (folder := tmp_path / "r[1]" / "value=5").mkdir(parents=True)

    def draw(hypotheses, draws=12_000, threads=None, iteration=1, verdicts=(), **loop):
        shards = {}
        for prompt, text, value, *source in hypotheses:
            record = {"hypothesis_id": prompt + text, "prompt_id": prompt, "text": text}
            shards.setdefault(prompt, []).append(
                record
                | {"value": Score(value).value, "source": [*source, "generator"][0]}
                | {"parent_id": prompt + source[1] if source[1:] else None, "iteration": 0}
            )
        files = [
            [folder / write_table(folder, "hypotheses", records, name)]
            for name, records in shards.items()
        ]
        loop = {"steps": draws, "batch_size": 1, "keep_share": 0.0, **loop}
        settings = Settings(problem={"kind": "custom"}, loop=loop)
        records = [
            {"hypothesis_id": prompt + text, "prompt_id": prompt, "text": text}
            | {"value": value, "verdict": verdict}
            for prompt, text, value, verdict in verdicts
        ]
        judged = folder / write_table(folder, "verdicts", records) if verdicts else None
        with connect("500MB", threads) as database:
            sampler = Sampler(database, files, settings.loop, iteration, 1.0, judged)
            sample = sampler.draw(choose_sources(settings))
        return list(map(vars, sample.pairs))

    return draw


def assert_shares(pairs, expected):
    counts = Counter((pair["worse"], pair["better"]) for pair in pairs)
    assert counts.keys() == expected.keys()
    for key, share in expected.items():
        assert counts[key] / len(pairs) == pytest.approx(
            share, abs=4 * math.sqrt(share * (1 - share) / len(pairs))
        )


def test_frequencies_match_the_formula_worked_by_hand(draw):
    # Three texts can be improved, so each starts a third of the pairs. From "a b c d":
    # exp(2 * 0.5 + 3 * 0.75) = 25.790 against exp(2 * 1 + 3 * 0) = 7.389, a share of 0.7773.
    pairs = draw(HAND, alpha=2.0, beta=3.0)
    shares = {("a b c d", "a b c x"): 0.7773 / 3, ("a b c d", "w x y z"): 0.2227 / 3}
    assert_shares(pairs, shares | {("a b c x", "w x y z"): 1 / 3, ("m", "n"): 1 / 3})
    assert {(p["gain"], p["similarity"]) for p in pairs if p["worse"] == "a b c d"} == {
        (0.5, 0.75),
        (1, 0),
    }


def test_the_uniform_ablation(draw):
    assert_shares(
        draw(HAND[:3], alpha=0.0, beta=0.0),
        {("a b c d", "a b c x"): 0.25, ("a b c d", "w x y z"): 0.25, ("a b c x", "w x y z"): 0.5},
    )


def test_the_ablation_without_value_pairing(draw):
    pool = [("p", "a", 0), ("p", "b", 0), ("p", "c", 1), ("q", "d", 0)]
    assert_shares(
        draw(pool, pairing="any"), {(x, y): 1 / 6 for x in "abc" for y in "abc" if x != y}
    )


def test_keep_pairs_are_at_the_target(draw):
    assert_shares(
        draw(HAND[3:], keep_share=0.2), {("m", "n"): 0.8, ("n", "n"): 0.1, ("o", "o"): 0.1}
    )


def test_a_cut_is_never_the_better_text(draw):
    pool = [("p", "a", 0), ("p", "b", 0.5, "cut"), ("p", "c", 1), ("p", "d", 0.5)]
    shares = {("a", "c"): 1 / 6, ("a", "d"): 1 / 6, ("b", "c"): 1 / 3, ("d", "c"): 1 / 3}
    assert_shares(draw(pool, alpha=0.0), shares)


def test_past_the_limit_a_subset_stands_in_without_bias_and_is_counted(draw):
    pairs = draw([("p", "low", 0), *(("p", text, 1) for text in "abcdefg")], max_siblings=3)
    assert_shares(pairs, {("low", text): 1 / 7 for text in "abcdefg"})
    assert all(pair["subset"] for pair in pairs) and not any(
        pair["subset"] for pair in draw(HAND, 50)
    )


def test_a_seed_gives_one_sample_on_any_threads_row_order_and_blocks(draw, monkeypatch):
    rng = random.Random(0)
    pool = [
        (f"p{p}", f"{n} {rng.random():.1f}", rng.randrange(4) / 3)
        for p in range(12)
        for n in range(300)
    ]
    sample = draw(pool, 400, threads=1, keep_share=0.1)
    rng.shuffle(pool)
    assert draw(pool, 400, threads=8, keep_share=0.1) == sample
    monkeypatch.setattr("sc_storage.pool.sampling.BLOCK_ROWS", 900)
    assert draw(pool, 400, threads=2, keep_share=0.1) == sample
    assert sample not in (
        draw(pool, 400, keep_share=0.1, seed=1),
        draw(pool, 400, keep_share=0.1, iteration=2),
    )


def test_missing_values_pair_with_nothing(draw):
    pool = [
        ("p", "a", -2),
        ("p", "b", -1),
        ("p", "c", None),
        ("p", "d", math.nan),
        ("p", "e", math.inf),
    ]
    assert {(p["worse"], p["better"], p["gain"]) for p in draw(pool, 50, keep_share=0.5)} == {
        ("a", "b", 1)
    }


def test_equal_values_stop_with_what_to_change(draw):
    with pytest.raises(SelfcorrectError, match=r"No pair exists.*loop\.samples"):
        draw([("p", "a", 0.5), ("p", "b", 0.5), ("q", "c", 1)])


def test_lineage_pairs_a_text_with_its_better_children_and_a_cut_with_its_parent(draw):
    family = [
        ("p", "a b", 0.5),
        ("p", "a b c", 1, "corrector", "a b"),
        ("p", "x y z", 0.75, "corrector", "a b"),
        ("p", "a", 0, "corrector", "a b"),
        ("p", "v w", 1, "reference"),
        ("p", "v", 0.5, "cut", "v w"),
        ("p", "unscored", None, "corrector", "a b"),
    ]
    pairs = draw(family, pairing="lineage", alpha=2.0, beta=1.5, keep_share=0.2)
    near = 1 / (1 + math.exp(-(2 * 0.25 + 1.5 * 2 / 3)))
    shares = {("a b", "a b c"): 0.4 * near, ("a b", "x y z"): 0.4 * (1 - near), ("v", "v w"): 0.4}
    assert_shares(pairs, shares | {("a b c", "a b c"): 0.1, ("v w", "v w"): 0.1})
    assert pairs == draw(family, threads=1, pairing="lineage", alpha=2.0, beta=1.5, keep_share=0.2)
    with pytest.raises(SelfcorrectError, match="near_pairs"):
        draw(HAND, pairing="lineage")


#: By prompt: a repair that games the value, a draft that only the value dislikes, a passing draft
#: that a person rewrote, and two prompts that no one judged.
JUDGED = [
    ("gamed", "draft", 0, "draft"),
    ("gamed", "glued on", 1, "corrector", "draft"),
    ("gamed", "fixed", 0.5, "corrector", "draft"),
    ("fine", "fine as it is", 0, "draft"),
    ("fine", "mangled", 1, "corrector", "fine as it is"),
    ("rude", "rude", 1, "draft"),
    ("rude", "rude, spoiled", 0, "spoiled", "rude"),
    ("free", "bad", 0, "draft"),
    ("free", "good", 1, "corrector", "bad"),
    ("whole", "whole", 1, "draft"),
    ("whole", "hole", 0, "spoiled", "whole"),
]
VERDICTS = [
    ("gamed", "glued on", 1, "reject"),
    ("fine", "fine as it is", 0, "accept"),
    ("rude", "rude", 1, "reject"),
    ("rude", "polite", 0.2, "replace"),
]


@pytest.mark.parametrize("way", [{}, {"pairing": "lineage"}, {"logs": True}])
def test_verdicts_outrank_the_value(draw, way):
    pairs = draw(JUDGED, 400, verdicts=VERDICTS, keep_share=0.2, **way)
    found = Counter((pair["worse"], pair["better"]) for pair in pairs)
    by_people = {("rude", "polite"), ("polite", "polite"), ("fine as it is", "fine as it is")}
    by_value = {("draft", "fixed"), ("bad", "good"), ("whole", "whole")}
    assert found.keys() - {("good", "good"), ("hole", "whole")} == by_people | by_value
    assert {found[pair] for pair in by_people} == {4}
    assert [pair["draw"] for pair in pairs] == list(range(400))


def test_verdicts_take_at_most_a_quarter_of_the_draws_unless_nothing_else_pairs(draw):
    pool = [(f"p{n}", "draft", 1, "draft") for n in range(30)]
    verdicts = [
        (f"p{n}", *judged)
        for n in range(30)
        for judged in [("draft", 1, "reject"), ("mine", 1, "replace")]
    ]
    pairs = draw([*pool, *HAND], 40, verdicts=verdicts)
    assert [pair["draw"] for pair in pairs if pair["better"] == "mine"] == list(range(0, 40, 4))
    pairs = draw(pool, 200, verdicts=verdicts)
    assert [pair["better"] for pair in pairs] == ["mine"] * 200
    with pytest.raises(SelfcorrectError, match="No pair exists"):
        draw(pool, 40, verdicts=verdicts[:1])


def test_a_corrupted_text_that_a_new_value_likes_is_no_pair(draw):
    pool = [("p", "a", 1, "draft"), ("p", "b", 0, "spoiled", "a"), ("p", "c", 1, "spoiled", "a")]
    assert {pair["worse"] for pair in draw(pool, 20, logs=True)} == {"b"}


def test_real_pairs_get_their_share_in_every_batch_and_corruptions_the_rest(draw):
    pool = [("good", "good", 1, "draft")]
    pool += [("good", f"bad {n}", 0, "spoiled", "good") for n in range(200)]
    for n in range(20):
        pool += [(f"p{n}", "draft", 0, "draft"), (f"p{n}", "again", 1, "retry", "draft")]
    pool += [("q", "draft", 0, "draft"), ("q", "found", 1, "search", "draft")]
    first, second = (draw(pool, 100, iteration=n, logs=True, keep_share=0.1) for n in (1, 2))
    # The one repair comes four times, and the twenty retries fill a quarter of the draws.
    expected = {"corruptions": 61, "retries": 25, "repairs": 4, "passing_drafts": 10}
    assert Counter(pair["source"] for pair in first) == expected
    for start in range(0, 100, 10):
        assert "retries" in [pair["source"] for pair in first[start : start + 10]]
    corrupted = [pair["worse"] for pair in first + second if pair["source"] == "corruptions"]
    assert len(set(corrupted)) == len(corrupted)


def test_examples_that_were_stored_with_a_rejected_try_still_open(tmp_path):
    stored = {
        "prompt": ["p"],
        "worse": ["w"],
        "feedback": ["f"],
        "better": ["b"],
        "rejected": ["r"],
    }
    pl.DataFrame(stored).write_parquet(tmp_path / "examples.parquet")
    assert read_examples([tmp_path / "examples.parquet"]) == [Example("p", "w", "f", "b")]


def test_a_fix_stands_in_for_its_retry_unless_a_person_rejected_that(draw):
    pool = [("good", "good", 1, "draft"), ("good", "bad", 0, "spoiled", "good")]
    pool += [("p", "draft", 0, "draft"), ("p", "again", 1, "retry"), ("p", "fixed", 1, "fix")]
    pool += [("q", "draft", 0, "draft"), ("q", "whole", 1, "retry")]

    def taught(**given):
        pairs = draw(pool, 40, logs=True, **given)
        return {pair["better"] for pair in pairs if pair["source"] == "retries"}

    assert taught() == {"fixed", "whole"}
    assert taught(verdicts=[("p", "again", 1, "reject")]) == {"whole"}
