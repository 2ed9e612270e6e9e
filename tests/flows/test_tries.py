"""Learning from the corrector's tries that read best, through the flows."""

import polars as pl
import pytest

CLUMSY = '''

class Clumsy(Adder):
    """Its samples add a word, add it with open brackets, or ruin the text."""

    def correct(self, requests, decoding):
        made = super().correct(requests, decoding)
        ways = ["{}", "{} ( ( (", "no"] if decoding.mode == "sample" else ["{}"]
        return [
            selfcorrect.Completion(ways[ask.seed % len(ways)].format(each.text))
            for ask, each in zip(requests, made, strict=True)
        ]
'''


@pytest.fixture
def clumsy(project):
    with (project.folder / "plugins.py").open("a") as file:
        file.write(CLUMSY)
    project.configure({"corrector.kind": "plugins.py:Clumsy", "loop.shard_size": 64})
    project.configure({"loop.pairing": "lineage", "loop.near_pairs": 1, "loop.steps": 20})
    project.configure({"loop.explore_samples": 4, "compute.checkpoint_steps": 99})
    return project


def last_examples(project):
    return pl.read_parquet(max(project.run.rglob("pair-002*/examples.parquet")))


def test_the_guards_keep_garbled_tries_out_of_the_pairs(clumsy):
    clumsy.configure({"inference.fluency_model": ""})
    said = clumsy.train("inference.guards=true").err
    garbled = "SELECT count(*) AS n FROM hypotheses WHERE text LIKE '%(' AND value > 0.5"
    pairs = last_examples(clumsy)
    assert clumsy.sql(garbled)[0]["n"] and "dropped by guard garbles" in said
    fixed = pairs.filter(pl.col("worse") != pl.col("better"))
    assert len(pairs) == 80 and not fixed["better"].str.ends_with("(").any()
