import json
import sqlite3
from contextlib import closing

import pytest
from support.project import cli

from sc_core.datasets import collie, sources

LAYOUT = {
    "table_names_original": ["owner", "pet"],
    "column_names_original": [[-1, "*"], [0, "id"], [1, "owner id"], [1, "name"]],
    "column_types": ["text", "number", "number", "others"],
    "primary_keys": [1, [2, 3]],
    "foreign_keys": [[2, 1], [2, 1]],
    "db_id": "zoo",
}


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    """Runs `selfcorrect data` on invented files, which stand for all that are published."""

    def run(name, files, **expected):
        for file, content in files.items():
            if file.endswith(".jsonl"):
                content = "\n".join(map(json.dumps, content))
            elif file.endswith(".json"):
                content = json.dumps(content)
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).write_bytes(content.encode() if isinstance(content, str) else content)
        known = {file: sources.Source(file, "owner/name", "commit", file, "") for file in files}
        monkeypatch.setattr(sources, "_sources", lambda: known)
        result = cli("data", name, "--from", tmp_path, "--out", tmp_path / "out", **expected)
        return result.err, {
            path.stem: [json.loads(line) for line in path.read_text().splitlines()]
            for path in (tmp_path / "out").glob("*")
        }

    return run


def spider_files(golds):
    with closing(sqlite3.connect(":memory:")) as german:
        german.executescript(
            "CREATE TABLE halter (nr INT); CREATE TABLE tier (halter INT, rufname TEXT);"
            "INSERT INTO tier VALUES (1, 'Rex');"
        )
        contents = german.serialize()
    logged = {"pred": "SELECT x", "pred_result": 0, "repair_sql": "SELECT 1", "repair_result": 1}
    return {
        "spider/tables.json": [LAYOUT],
        "spider/dev.json": [{"db_id": "zoo", "question": "Who?", "query": gold} for gold in golds],
        "spider/databases/zoo.sqlite": contents,
        "spider/drafts/first_model.json": [logged | {"gold": gold} for gold in golds],
        "spider/drafts/second_model.sql": "SELECT\tname FROM pet \tzoo\n" * len(golds),
    }


def test_spider_keeps_paraphrases_together_and_answers_out_of_training(prepare):
    golds = [gold for n in range(10) for gold in (f"SELECT {n}", f"select  {n}")]
    _, files = prepare("spider", spider_files(golds))
    train, test = ({row["id"] // 2 for row in files[half]} for half in ("train", "test"))
    assert train and test and not train & test
    columns = {"id", "system", "db_id", "question", "schema", "draft"}
    assert {key for row in files["train"] for key in row} == columns
    assert {key for row in files["test"] for key in row} == columns | {"retries"}
    assert {(row["system"], row["draft"]) for row in files["train"]} == {
        ("first/model", "SELECT x"),
        ("second/model", "SELECT\tname FROM pet"),
    }
    assert [row["gold"] for row in files["measuring"]] == golds * 2
    assert files["train"][0]["schema"] == (
        'CREATE TABLE "owner" ("id" NUMERIC, PRIMARY KEY ("id"));\n'
        'CREATE TABLE "pet" ("owner id" NUMERIC, "name" TEXT, PRIMARY KEY ("owner id", "name"), '
        'FOREIGN KEY ("owner id") REFERENCES "owner" ("id"));'
    )
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(files["databases"][0]["sql"])
        assert database.execute('SELECT "owner id", name FROM pet').fetchall() == [(1, "Rex")]
    _, files = prepare("spider-by-db", spider_files(golds))
    assert sorted(len(files[half]) for half in ("train", "test")) == [0, 40]


@pytest.mark.parametrize("name", ["spider/drafts/second_model.sql", "spider/databases/zoo.sqlite"])
def test_a_cut_file_is_named_and_nothing_is_written(prepare, name):
    error, files = prepare("spider", spider_files(["SELECT 1"] * 2) | {name: "SELECT"}, fails=True)
    assert f"{name} is not laid out as published" in error
    assert not files


def test_birds_rows_have_the_evidence(prepare):
    question = {"db_id": "zoo", "question": "Who?", "evidence": "A hint", "gold": "SELECT 2"}
    logged = {"pred": "SELECT x", "pred_result": 0, "repair_sql": "SELECT 1", "repair_result": 1}
    published = {
        "bird/dev_tables.json": [LAYOUT],
        "bird/drafts/mac-sql_gpt-3.5-turbo.json": [question | logged],
    }
    _, files = prepare("bird", published)
    (row,) = files["train"] + files["test"]
    assert (row["evidence"], "gold" in row) == ("A hint", False)
    assert files["measuring"][0]["retries"] == ["SELECT 1"]


def test_commongen_lite_accepts_inflections_of_words_that_the_dictionary_lacks(prepare):
    logged = {"id": "a", "concept_set": ["catch_V", "frisbee_N"], "output": [" A dog."]}
    _, files = prepare("commongen-lite", {"commongen-lite/model.json": [logged]})
    (row,) = files["train"] + files["test"]
    assert (row["concepts"], row["draft"]) == ("catch, frisbee", " A dog.")
    assert "caught" in row["forms"]["catch_V"]
    assert row["forms"]["frisbee_N"] == ["frisbee", "frisbees"]


def test_wmt25_shows_the_glossary_and_hides_the_reference(prepare):
    item = {"en": "The bill", "de": "Die Rechnung", "proper": {"bill": "Rechnung"}}
    published = {
        "wmt25-terms/full_data.ende.jsonl": [item],
        "wmt25-terms/drafts/model.jsonl": [{"de": "Der Schnabel"}],
    }
    _, files = prepare("wmt25-terms", published)
    key = {"id": "ende-0", "system": "model"}
    assert files["train"] + files["test"] == [
        key | {"lang": "de", "source": "The bill", "terms": item["proper"], "draft": "Der Schnabel"}
    ]
    assert files["measuring"] == [key | {"reference": "Die Rechnung"}]


def test_ifeval_counts_the_rows_with_no_answer(prepare):
    item = {"prompt": "Hi", "instruction_id_list": ["en:punctuation:no_comma"], "kwargs": [{}]}
    published = {
        "ifeval/en_input_data.jsonl": [item | {"key": key} for key in (7, 8)],
        "ifeval/drafts/model.jsonl": [
            {"response": response, "follow_all_instructions": False} for response in ("A, b", None)
        ],
    }
    error, files = prepare("ifeval", published)
    (row,) = files["train"] + files["test"]
    assert (row["id"], row["instructions"]) == (7, [{"id": "punctuation:no_comma", "kwargs": {}}])
    assert "1 rows have no recorded answer" in error


def test_bfcl_has_each_drafts_tools_as_they_were_offered(prepare):
    parameters = {"type": "dict", "properties": {"km": {"type": "float"}, "via": {"type": "any"}}}
    tool = {"name": "trip.plan", "parameters": parameters}
    wanted = {"trip.plan_1": {"km": [3]}, "trip.plan_2": {"km": [4]}}
    results = {
        "gemini-pro": "Internal error occurred.",
        "native-FC": [{"trip_plan": '{"km": 3}'}],
        "prose-FC": "How far?",
        "prompted": "trip.plan(km=3)",
    }
    published = {
        "bfcl_calls/questions/simple.jsonl": [{"id": "a", "question": "Go", "function": tool}],
        "bfcl_calls/answers/simple.jsonl": [{"id": "a", "ground_truth": wanted}],
    }
    for system, result in results.items():
        published[f"bfcl_calls/drafts/{system}/simple.jsonl"] = [{"id": "a", "result": result}]
    error, files = prepare("bfcl_calls", published)
    rows = files["train"] + files["test"]
    assert [(row["call_form"], row["tools"][0]["name"]) for row in rows] == [
        ("json", "trip_plan"),
        ("json", "trip.plan"),
        ("python", "trip.plan"),
    ]
    assert json.loads(rows[0]["draft"]) == [{"name": "trip_plan", "arguments": '{"km": 3}'}]
    assert rows[0]["tools"][0]["parameters"]["properties"] == {"km": {"type": "number"}, "via": {}}
    assert [answer["name"] for answer in files["measuring"][0]["answers"]] == ["trip.plan"] * 2
    assert "answers" not in rows[0] and "1 rows have an API's error" in error


def test_collie_has_gpt_4s_retries_and_the_task(prepare):
    prompts = {"prompts": ["Please generate a word with at least 3 characters."]}
    published = {
        "collie/gpt-4.json": prompts | {key: [key[:3]] for key in collie.ROUNDS["gpt-4"]},
        "collie/vicuna-7b.json": prompts | {"texts": ["a"]},
    }
    assert prepare("collie", published)[1]["measuring"] == [
        {"id": 0, "system": "gpt-4", "task": "c01", "retries": ["2nd", "3rd", "4th"]},
        {"id": 0, "system": "vicuna-7b", "task": "c01"},
    ]


def test_collies_prompts_become_rules():
    clauses = {
        "with all words having at most 6 characters": [
            {"unit": "character", "per": "word", "max": 6}
        ],
        "with the 2nd, 11th words to be 'isn't', '4' respectively": [
            {"unit": "word", "at": 2, "text": "isn't"},
            {"unit": "word", "at": 11, "text": "4"},
        ],
        "with sentences having the last word to be 'a', 'b', respectively": [
            {"unit": "word", "per": "sentence", "at": -1, "text": ["a", "b"]}
        ],
        "not containing the word 'is'": [{"unit": "word", "text": "is", "exactly": 0}],
    }
    listed = ";\n".join(f"{number}) {clause}" for number, clause in enumerate(clauses, 1))
    assert collie.rules(f"Please generate a paragraph:\n{listed}.") == [
        rule for rules in clauses.values() for rule in rules
    ]
    with pytest.raises(ValueError, match="unknown rule 'that rhymes"):
        collie.rules("Please generate a sentence that rhymes.")
