"""Write the demo's log: a model's SQL for questions about the tables of databases.toml.

    python examples/demo_log/make_log.py selfcorrect/demo_files/logs

Each question is asked once, after two worked examples, and the greedy answer is kept as it came.
For the last questions the examples are in Markdown fences, as prompts often show code, and so the
model fences its answer too. It runs in int8, whose rounding differs between processors, so some
answers may differ on another machine.
"""

import argparse
import json
import random
import tomllib
from itertools import count, product
from pathlib import Path

import ctranslate2
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

from sc_core.base.grouping import grouped
from sc_core.generators.bulk import converted

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
TABLE_ROWS = 40
#: How many questions a table gets after plain examples, and how many after fenced ones.
PLAIN, FENCED = 100, 6
#: The ways to ask, and the query that answers. A capital letter is a column: N names a row, L is a
#: label, and X is a number. The small letter is what a question calls that column.
QUESTIONS = [
    (
        ["How many {all} have the {l} {label}?", "Count the {all} whose {l} is {label}."],
        "SELECT COUNT(*) FROM {all} WHERE {L} = '{label}'",
    ),
    (
        ["How many {all} have a {x} above {number}?", "Count the {all} with a {x} over {number}."],
        "SELECT COUNT(*) FROM {all} WHERE {X} > {number}",
    ),
    (
        ["What is the {extreme} {x} of the {all}?", "Find the {extreme} {x} among all {all}."],
        "SELECT {function}({X}) FROM {all}",
    ),
    (
        [
            "What is the {extreme} {x} of the {all} whose {l} is {label}?",
            "Find the {extreme} {x} of the {all} with the {l} {label}.",
        ],
        "SELECT {function}({X}) FROM {all} WHERE {L} = '{label}'",
    ),
    (
        ["What is the {x} of the {one} {name}?", "Show the {x} of the {one} {name}."],
        "SELECT {X} FROM {all} WHERE {N} = '{name}'",
    ),
    (
        ["What is the {l} of the {one} {name}?", "Show the {l} of the {one} {name}."],
        "SELECT {L} FROM {all} WHERE {N} = '{name}'",
    ),
    (
        [
            "List the {n} of each {one} whose {x} is below {number}.",
            "Give the {n} of the {all} with a {x} under {number}.",
        ],
        "SELECT {N} FROM {all} WHERE {X} < {number}",
    ),
    (
        [
            "Show the {n} and {x} of the {all} whose {l} is {label}.",
            "For the {l} {label}, list the {n} and the {x}.",
        ],
        "SELECT {N}, {X} FROM {all} WHERE {L} = '{label}'",
    ),
]
FUNCTIONS = {"average": "AVG", "highest": "MAX", "lowest": "MIN", "total": "SUM"}


def schema(name, table):
    columns = [f"{column} TEXT" for column, _, _ in (table["name"], *table["labels"])]
    columns += [f"{column} INTEGER" for column, _, _ in table["numbers"]]
    return f"CREATE TABLE {name} ({', '.join(columns)});"


def table_rows(table, rng):
    return [
        [rng.choice(values) for _, _, values in (table["name"], *table["labels"])]
        + [rng.randint(*ends) for _, _, ends in table["numbers"]]
        for _ in range(TABLE_ROWS)
    ]


def draw_question(name, table, rng):
    """A question, and its gold query."""
    label = rng.choice(table["labels"])
    number = rng.choice(table["numbers"])
    extreme = rng.choice(list(FUNCTIONS))
    words = {"all": name, "one": table["one"], "extreme": extreme, "function": FUNCTIONS[extreme]}
    for letter, column in zip("nlx", (table["name"], label, number), strict=True):
        words |= {letter.upper(): column[0], letter: column[1]}
    words |= {"name": rng.choice(table["name"][2]), "label": rng.choice(label[2])}
    words["number"] = int(float(f"{rng.randint(*number[2]):.2g}"))
    ways, gold = rng.choice(QUESTIONS)
    return rng.choice(ways).format(**words).replace(" a age", " an age"), gold.format(**words)


def opening(name, table, is_fenced):
    """The turns before each question: the schema, and two examples."""
    label, label_called, values = table["labels"][0]
    number, number_called, _ = table["numbers"][1]
    turns = [
        f"Which {name} have the {label_called} {values[0]}?",
        f"SELECT {table['name'][0]} FROM {name} WHERE {label} = '{values[0]}';",
        f"What is the smallest {number_called}?",
        f"SELECT MIN({number}) FROM {name};",
    ]
    if is_fenced:
        turns[1::2] = [f"```sql\n{query}\n```" for query in turns[1::2]]
    system = f"Answer with one SQLite query on this table.\n{schema(name, table)}"
    return [
        {"role": "system", "content": system},
        *({"role": ("user", "assistant")[n % 2], "content": turn} for n, turn in enumerate(turns)),
    ]


def answers(model, tokenizer, turns, questions):
    def pieces(messages, **options):
        text = tokenizer.apply_chat_template(messages, tokenize=False, **options)
        return tokenizer.tokenize(text)

    shared = pieces(turns)
    asked = {
        question: pieces(
            [*turns, {"role": "user", "content": question}], add_generation_prompt=True
        )
        for question in questions
    }
    # CTranslate2 takes whatever passes a batch's shortest prompt for output.
    for alike in grouped((len(answers), question) for question, answers in asked.items()).values():
        results = model.generate_batch(
            [asked[question][len(shared) :] for question in alike],
            static_prompt=shared,
            max_length=80,
            include_prompt_in_result=False,
        )
        for question, result in zip(alike, results, strict=True):
            yield question, tokenizer.decode(result.sequences_ids[0])


def logged(model, tokenizer, name, table, is_fenced):
    rng, golds = random.Random(name), {}
    while len(golds) < PLAIN + FENCED:
        golds.setdefault(*draw_question(name, table, rng))
    questions = list(golds)[PLAIN:] if is_fenced else list(golds)[:PLAIN]
    drafts = dict(answers(model, tokenizer, opening(name, table, is_fenced), questions))
    for question in questions:
        row = {"question": question, "schema": schema(name, table)}
        yield row | {"draft": drafts[question], "gold": golds[question]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    tables = tomllib.loads(Path(__file__).with_name("databases.toml").read_text())
    folder = Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"]))
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = ctranslate2.Generator(str(converted(folder)), compute_type="int8", intra_threads=1)

    arguments.out.mkdir(parents=True, exist_ok=True)
    contents = {name: table_rows(table, random.Random(name)) for name, table in tables.items()}
    (arguments.out / "tables.json").write_text(json.dumps(contents) + "\n")
    numbers = count(1)
    with (arguments.out / "log.jsonl").open("w", buffering=1) as log:
        for is_fenced, (name, table) in product((False, True), tables.items()):
            for row in logged(model, tokenizer, name, table, is_fenced):
                print(json.dumps({"id": next(numbers)} | row), file=log)


if __name__ == "__main__":
    main()
