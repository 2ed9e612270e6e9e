"""Each option of the method, through the real flows."""

import pytest
from support.project import cli, concept_rows, contents, final, write_rows


@pytest.mark.parametrize("kind", ["seq2seq", "causal"])
def test_each_corrector_raises_the_value_and_exports(project, tiny, kind, tmp_path):
    import transformers

    write_rows(project.folder / "train.jsonl", concept_rows()[:-8])
    corrector = {"kind": kind, "model": tiny(kind), "learning_rate": 4e-3, "max_new_tokens": 16}
    corrector |= {"freeze_embeddings": False}
    project.configure({f"corrector.{key}": value for key, value in corrector.items()})
    project.configure(
        {"loop.shard_size": 64, "loop.batch_size": 16, "compute.checkpoint_steps": 99}
    )
    project.configure({"inference.rounds": 1, "evaluation.fluency_model": tiny("causal")})
    project.train("loop.steps=80")
    metrics = project.evaluate()
    draft, corrected = final(metrics, "draft"), final(metrics, "corrector")
    assert corrected["value"] > draft["value"] + 0.3 and corrected["broken"] == 0
    assert corrected["perplexity"] > 1

    cli("export", project.run, "--out", out := tmp_path / "export")
    rows = project.folder / "test.jsonl"
    assert cli("correct", out, rows).out == cli("correct", project.run, rows).out
    plain = (
        transformers.AutoModelForCausalLM
        if kind == "causal"
        else transformers.AutoModelForSeq2SeqLM
    )
    assert not plain.from_pretrained(out, output_loading_info=True)[1]["missing_keys"]


@pytest.mark.parametrize("kind", ["seq2seq", "causal"])
def test_a_fine_tuned_generator_fills_the_pool_and_starts_a_lora_corrector(
    project, tiny, kind, tmp_path
):
    generator = {
        "kind": None,
        "model": tiny(kind),
        "max_new_tokens": 8,
        "finetune_steps": 24,
        "finetune_learning_rate": 5e-3,
    }
    project.configure({f"generator.{key}": value for key, value in generator.items()})
    project.configure(
        {"corrector.kind": kind, "corrector.model": tiny(kind), "corrector.lora_rank": 2}
    )
    project.configure(
        {
            "corrector.max_new_tokens": 24,
            "corrector.max_lossy_share": 0.9,
            "compute.checkpoint_steps": 99,
        }
    )
    project.train("loop.iterations=1", "loop.shard_size=32")
    splits = project.sql("SELECT DISTINCT split FROM hypotheses JOIN prompts USING (prompt_id)")
    assert splits == [{"split": "train"}]
    assert project.sql("SELECT count(*) AS n FROM prompts WHERE split = 'finetune'") == [{"n": 8}]
    assert project.sql("SELECT avg(value) AS v FROM hypotheses")[0]["v"] > 0.1

    rows = project.folder / "test.jsonl"
    expected = cli("correct", project.run, rows).out
    cli("export", project.run, "--out", tmp_path / "export")
    project.run.rename(tmp_path / "away")
    assert cli("correct", tmp_path / "export", rows).out == expected


def test_the_pool_is_unique_and_its_pairs_improve(finished):
    def one(query):
        return next(iter(finished.sql(query)[0].values()))

    assert one("SELECT count(*) - count(DISTINCT (prompt_id, text)) FROM hypotheses") == 0
    repeats = one("SELECT sum(count) FROM repeats WHERE iteration = 0")
    assert one("SELECT count(*) FROM hypotheses WHERE iteration = 0") + repeats == 16 * 4
    assert one("SELECT list(DISTINCT iteration) FROM hypotheses WHERE source = 'corrector'") == [2]
    assert one("SELECT count(*) FROM pairs") == 2 * 6 * 4
    strays = "FROM pairs ANTI JOIN improving_pairs USING (worse_id, better_id, gain)"
    assert one(f"SELECT count(*) {strays} WHERE kind = 'improve'") == 0
    assert one("SELECT bool_and(feedback LIKE 'add %') FROM pairs WHERE kind = 'improve'")
    assert one("SELECT list(DISTINCT split) FROM hypotheses JOIN prompts USING (prompt_id)") == [
        "train"
    ]


def test_an_evaluation_counts_calls_apart_and_reuses_itself(trained):
    result = cli("evaluate", trained.run, "--json")
    metrics = result.json()
    assert "Tasks done: 0." in result.err and not trained.events("generate")
    rounds = [row for row in metrics["systems"] if row["system"] == "corrector"]
    assert [row["value"] for row in rounds] == pytest.approx([2 / 3, 1, 1])
    assert [(row["generator_calls"], row["corrector_calls"]) for row in rounds] == [
        (8, 8),
        (8, 16),
        (8, 16),
    ]
    assert (rounds[-1]["fixed"], final(metrics, "append")["value"]) == (8, 1)
    assert final(metrics, "resampling")["generator_calls"] > 16
    assert {each["rival"]: each["verdict"] for each in metrics["comparisons"]}["draft"] == "ahead"


def test_another_precision_is_evaluated_anew_and_kept_apart(trained):
    before = contents(trained.run)
    trained.evaluate("compute.precision=bfloat16")
    assert trained.events("generate") and trained.events("correct")
    assert contents(trained.run) == before
    assert "Tasks done: 0." in cli("evaluate", trained.run).err


def test_references_examples_near_pairs_and_fresh_drafts_join_the_pool(project):
    examples = [{"id": n, "text": "a cat and a dog"} for n in (*range(1, 21), "nobody")]
    write_rows(project.folder / "examples.jsonl", examples)
    project.configure(
        {"loop.references": True, "loop.examples": "examples.jsonl", "loop.near_pairs": 2}
    )
    result = project.train(
        "loop.explore=fresh", "loop.explore_drafts=4", "loop.samples=1", "loop.feedback=false"
    )
    assert "5 of 21 name no training row" in result.err
    sources = {
        tuple(row.values())
        for row in project.sql("SELECT DISTINCT iteration, source FROM hypotheses")
    }
    assert sources == {
        (0, "generator"),
        (0, "reference"),
        (0, "example"),
        (0, "cut"),
        (2, "generator"),
        (2, "corrector"),
    }
    assert project.sql("SELECT count(feedback) AS n FROM pairs") == [{"n": 0}]


def test_only_recent_texts_are_paired_if_so_set(project):
    assert 'loop.explore = "fresh"' in project.train("loop.recent=1", fails=True).err
    project.train("loop.recent=1", "loop.explore=fresh", "loop.explore_drafts=4", "loop.samples=2")
    found = project.sql(
        "SELECT DISTINCT pairs.iteration AS drawn, hypotheses.iteration AS made FROM pairs "
        "JOIN hypotheses ON hypothesis_id IN (worse_id, better_id) ORDER BY ALL"
    )
    assert found == [{"drawn": 1, "made": 0}, {"drawn": 2, "made": 2}]


def test_the_ablations_and_the_rivals_temperature(project):
    (project.folder / "cold.py").write_text(
        "from plugins import *\nclass Cold(Forgetful):\n"
        "    def generate(self, prompts, decoding, *rest):\n"
        "        cold = decoding.temperature != 0.8\n"
        "        decoding = selfcorrect.Decoding() if cold else decoding\n"
        "        return super().generate(prompts, decoding, *rest)\n"
    )
    project.configure(
        {"generator.kind": "cold.py:Cold", "evaluation.temperatures": [0.2, 0.8, 1.5]}
    )
    project.train("loop.explore=none", "loop.pairing=any")
    assert project.sql("SELECT max(iteration) AS last FROM hypotheses") == [{"last": 0}]
    assert project.sql("SELECT min(gain) AS least FROM pairs")[0]["least"] < 0
    assert project.evaluate()["temperatures"] == {"resampling": 0.8}


def test_rows_with_drafts_need_no_generator_and_odd_values_are_counted(project):
    (project.folder / "checks.py").write_text(
        "def score(prompt, text):\n"
        "    return {'a': -2, 'b': -1, 'c': None, 'd': float('nan')}.get(text, 0)"
    )
    rows = [
        {"prompt": f"Say: {word}", "draft": "a", "references": list("bcd")}
        for word in ("cat", "dog")
    ]
    write_rows(project.folder / "train.jsonl", rows)
    project.configure(
        {"problem.kind": "custom", "problem.value": "checks.py:score", "problem.test": None}
    )
    result = project.train("generator.kind=", "loop.references=true", "loop.iterations=1")
    assert "unscored: 2" in result.err and "no resampling" in result.out
    assert project.sql("SELECT gain FROM improving_pairs") == [{"gain": 1}]
    assert project.sql("SELECT avg(value) AS mean, count(value) AS n FROM hypotheses") == [
        {"mean": -1.5, "n": 2}
    ]


def test_a_gold_answer_steers_only_what_is_labelled_oracle(project):
    (project.folder / "checks.py").write_text(
        "def score(prompt, text, answer):\n    return answer in text, 'add ' + answer"
    )
    rows = [{"concepts": row["concepts"], "answer": row["concepts"][0]} for row in concept_rows()]
    write_rows(project.folder / "train.jsonl", rows[:20])
    test = write_rows(project.folder / "test.jsonl", rows[-8:])
    project.configure(
        {"problem.kind": "custom", "problem.value": "checks.py:score", "problem.target": 1.0}
    )
    project.train("loop.iterations=1")
    metrics = project.evaluate()
    plain, oracle = final(metrics, "corrector"), final(metrics, "corrector (oracle)")
    assert (plain["oracle"], plain["unchanged"], oracle["oracle"], oracle["unchanged"]) == (
        False,
        0,
        True,
        8,
    )
    assert project.sql("SELECT count(feedback) AS n FROM pairs") == [{"n": 0}]
    blanked = write_rows(
        project.folder / "blank.jsonl", [{"concepts": row["concepts"]} for row in rows[-8:]]
    )
    corrected = cli("correct", project.run, test).lines()
    assert corrected == cli("correct", project.run, blanked).lines()
    assert {row["value"] for row in corrected} == {None}
    evaluated = project.sql(
        "SELECT text FROM outputs WHERE split = 'test' AND system = 'corrector' ORDER BY prompt_id"
    )
    assert [row["text"] for row in evaluated] == [row["suggestion"] for row in corrected]
    assert "not promoted" in corrected[0]["declined"], "it gains nothing on the value"
