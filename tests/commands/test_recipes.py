"""The docs' recipes, run as written but for placeholders and the sizes of models and runs.

Service tests run the deployments and the tutorial.
"""

import itertools
import json
import shutil
import subprocess
import tomllib

import openai
import pytest
from support.mock_server import answer, asked, choice
from support.processes import answers, background, free_port
from support.project import COMMAND, DATA, ROOT, cli, final, needs_data, write_rows
from support.recipes import block_with, blocks, commands, table_rows

import selfcorrect
from sc_core.data.records import Row
from sc_core.evaluation.rightness import Rightness
from sc_core.problems import build_problem
from sc_core.problems.rows import read_rows
from sc_core.settings.file import load_settings
from sc_core.values import READY_MADE
from selfcorrect.cli import build_parser
from selfcorrect.review.session import Session

PAGES = ["../README.md", *sorted(page.name for page in (ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES)
def test_every_block_parses_and_its_commands_and_flags_exist(page):
    """Also for the recipes that take too long to run, such as those of the published results."""
    for block in blocks(page, "toml"):
        tomllib.loads(block)
    for block in blocks(page, "python"):
        compile(block, page, "exec")
    for words in commands(page, {}):
        if words[:1] == ["selfcorrect"]:
            build_parser().parse_args(itertools.takewhile(lambda w: w not in "|>", words[1:]))


def test_shipping(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    (project.folder / "checks.py").write_text("def score(prompt, text): return len(text) / 12")
    project.configure(
        {"problem.kind": "custom", "problem.value": "checks.py:score", "loop.iterations": 1}
    )
    names = {}
    for block in blocks("shipping.md", "python"):
        exec(block, names)
    assert names["figures"]["split"] == "test" and len(names["results"]) == 2
    assert names["result"].text == "A prompt Its draft"

    write_rows(project.folder / "rows.jsonl", [{"prompt": "Say: cat", "draft": "dog"}])
    port = free_port()
    places = {"DIR": "runs/first", "CONFIG": "settings.toml", "8000": port}
    lines = {words[1]: words[1:] for words in commands("shipping.md", places)}
    serve = lines.pop("serve")
    printed = {name: cli(*words) for name, words in lines.items()}
    assert printed["correct"].lines()[0]["text"] == "cat dog"
    assert printed["score"].lines()[0]["value"] == 0.25
    assert all((project.folder / name).exists() for name in ("corrector/README.md", "pairs.jsonl"))
    with background([COMMAND, *serve], lambda _: answers(f"http://127.0.0.1:{port}/health")):
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none")
        messages = [{"role": "user", "content": "Say: cat, dog"}]
        reply = client.chat.completions.create(model="any", messages=messages)
    assert reply.choices[0].message.content == "dog cat"


def test_from_logs(tmp_path, monkeypatch, prefect, tiny):
    monkeypatch.chdir(tmp_path)
    checker, call = blocks("logs.md", "python")
    (tmp_path / "checks.py").write_text(checker)
    shown = json.loads(block_with("logs.md", "steep"))
    cases = itertools.product(
        ["trail", "road", "hill", "path"], ["steep", "long", "wet"], range(10)
    )
    rows = [
        {
            "prompt": f"Describe {place} {number}, which is {quality}, without the word very.",
            "draft": f"The {place} is {'very ' * (number < 4)}{quality}.",
        }
        for place, quality, number in cases
    ]
    write_rows(tmp_path / "logs.jsonl", [shown, *rows])
    small = [f"corrector.model={tiny('encoder')}", "loop.spoiled=200", "loop.iterations=1"]
    small += ["loop.steps=40", "loop.batch_size=8", "inference.min_confidence=0"]
    small += ['inference.fluency_model=""', 'evaluation.fluency_model=""']
    (_, *init, _, file), *others = commands("logs.md", {})
    (tmp_path / file).write_text(cli(*init).out)
    for _, command, *words in others:
        if command != "review":
            cli(command, *words, *(f"--set={each}" for each in small * (command != "evaluate")))
            continue
        session = Session(tmp_path / words[0])
        while not (view := session.view()).switched_on:
            item = view.waiting[0]
            session.label(item.key, right=item.text == item.draft.replace("very ", ""))
    names = {"selfcorrect": selfcorrect, "prompt": shown["prompt"], "draft": shown["draft"]}
    exec(call, names)
    assert names["text"] == "It is steep."


@pytest.fixture
def demo(project, finished, monkeypatch):
    monkeypatch.chdir(project.folder)
    return shutil.copytree(finished.run, project.folder / "runs/demo")


def test_operating(demo):
    pages = ("growing.md", "trust.md", "operating.md")
    lines = [words for page in pages for words in commands(page, {"DIR": demo})]
    online = ("deploy", "runs/live", "review")
    offline = (words for words in lines if not any(each in str(words[1:]) for each in online))
    ours = [words[1:] for words in offline if words[0] == "selfcorrect"]
    printed = {words[0]: cli(*words) for words in ours}
    assert "2 of 2" in printed["status"].out and (demo / "report.html").exists()
    assert "reused from cache" in printed["fork"].err
    assert "value_version" in printed["sql"].out and "is lifted" in printed["rollback"].out
    assert cli("status", "runs/uniform", "--json").json()["finished"] == 2


def test_the_settings_for_scaling_out_load(project):
    block = block_with("operating.md", "runner =")
    project.config.write_text(f'[problem]\nkind = "lexical"\n{block}')
    compute = load_settings(project.config, []).compute
    assert (compute.runner, compute.learn_processes) == ("ray", 4)


@pytest.fixture
def score(tmp_path, monkeypatch):
    """`selfcorrect score` on these rows, with the blocks as the rest of the settings."""
    monkeypatch.chdir(tmp_path)

    def score(settings, *rows, file=None):
        (tmp_path / "s.toml").write_text(f'[problem]\nkind = "custom"\n{settings}')
        lines = cli("score", "s.toml", file or write_rows(tmp_path / "a.jsonl", rows)).lines()
        return [(line["value"], line["feedback"]) for line in lines]

    return score


ECHO = "def score(prompt, text): return 1, f'{prompt} {text}'"
REPLY = {"choices": [{"message": {"role": "assistant", "content": "Plum."}}]}


def test_joining_a_batch(score, tmp_path):
    (tmp_path / "checks.py").write_text(ECHO)
    request = {"custom_id": "a", "body": {"model": "m", "prompt": "Fruit?"}}
    result = {"custom_id": "a", "response": {"status_code": 200, "body": REPLY}}
    write_rows(tmp_path / "requests.jsonl", [request])
    write_rows(tmp_path / "results.jsonl", [result])
    subprocess.run(block_with("your-task.md", "batch.jsonl"), shell=True, check=True)
    assert score('value = "checks.py:score"', file="batch.jsonl") == [(1, "Fruit? Plum.")]


def test_a_value_function_on_mapped_columns(score, tmp_path):
    (tmp_path / "checks.py").write_text(ECHO)
    value = block_with("your-task.md", "checks.py:score").partition('"custom"')[2]
    row = {"input": {"question": "Fruit?"}, "response": REPLY}
    assert score(value + block_with("your-task.md", "[problem.columns]"), row) == [
        (1, "Fruit? Plum.")
    ]


def test_a_sum_of_values(score, tmp_path):
    (tmp_path / "checks.py").write_text("def faithful(text): return 'Oslo' in text")
    (tmp_path / "schema.json").write_text('{"required": ["city"]}')
    rows = [{"prompt": "Where?", "draft": draft} for draft in ('{"city": "Oslo"}', "{}")]
    assert score(block_with("your-task.md", "schema.json"), *rows) == [
        (3, ""),
        (0.5, "'city' is a required property"),
    ]


def test_rules_on_counts(score):
    rows = [{"prompt": "Ask.", "draft": d} for d in ("Come. Many thanks!", "Come very soon.")]
    good, (value, feedback) = score(block_with("your-task.md", '"counts"'), *rows)
    assert good == (1, "") and 0 < value < 1
    assert all(part in feedback for part in ("1 sentence, needs 2", '"very" 1 time', '"thanks"'))


def test_the_readmes_first_repair(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "settings.toml").write_text(block_with("../README.md", "[[problem.values]]"))
    exec(code := block_with("../README.md", "print(result"), {})
    assert capsys.readouterr().out.strip() == code.rpartition("# ")[2].strip()


def test_an_exact_repair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "settings.toml").write_text(block_with("exact.md", "[[problem.values]]"))
    (tmp_path / "rows.jsonl").write_text(block_with("exact.md", '"draft"'))
    (line,) = cli(*commands("exact.md", {})[0][1:]).lines()
    assert (line["text"], line["by"]) == ('{"seats": 107}', "exact")


def test_a_checker_that_offers_a_fix(tmp_path):
    (tmp_path / "checks.py").write_text(block_with("your-task.md", '"fix"'))
    (tmp_path / "s.toml").write_text('[problem]\nkind = "custom"\nvalue = "checks.py:score"')
    repair = selfcorrect.load(tmp_path / "s.toml").correct("Fruit?", " Plum. ")
    assert (repair.text, repair.by) == ("Plum.", "exact")


def test_the_table_of_values_has_every_ready_made_one():
    listed = [name.strip("`") for name, *_ in table_rows("your-task.md", "`use`")]
    assert sorted(listed) == sorted(READY_MADE)


def test_a_served_generator(project, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "mine")
    block = block_with("your-task.md", "MY_KEY").replace("http://localhost:8000/v1", server.url)
    project.configure({"generator.kind": None})
    project.config.write_text(project.config.read_text() + block)
    cli("check", project.config, "--rows", 1)
    sent = server.requests[0]
    assert (sent["top_k"], sent["chat_template_kwargs"]["enable_thinking"]) == (40, False)
    assert set(server.keys) == {"Bearer mine"}


def test_other_generators_for_a_trained_corrector(project, server, tiny):
    server.script = lambda body: answer(choice(asked(body)[: 8 + body.get("seed", 0) % 12]))
    project.configure({"generator.kind": None, "generator.base_url": server.url})
    project.configure({"generator.model": "m", "generator.max_new_tokens": 6, "loop.iterations": 1})
    project.configure({"loop.shard_size": 32})
    project.train()
    server.requests.clear()
    places = {"DIR": project.run, "google/flan-t5-base": tiny("seq2seq")}
    (swap,) = [words for words in commands("your-task.md", places) if words[0] == "selfcorrect"]
    (search,) = [words for words in commands("problems.md", places) if "evaluate" in words]
    plain, searched = (
        cli(*swap[1:], *more, "--set=generator.engine=transformers", "--json").json()
        for more in ([], search[3:])
    )
    assert final(plain, "corrector")["value"] > final(plain, "draft")["value"]
    assert final(searched, "draft")["value"] > final(plain, "draft")["value"]
    assert not server.requests


def test_a_critic(tmp_path, server):
    server.script = lambda body: answer(choice("Add them."))
    block = block_with("problems.md", "critic").replace("http://localhost:8000/v1", server.url)
    (config := tmp_path / "s.toml").write_text(f'[problem]\nkind = "math"\n{block}')
    problem = build_problem(load_settings(config, []))
    rows = read_rows(write_rows(tmp_path / "a.jsonl", [{"question": "2 + 3?"}]), problem)
    assert "Add them." in problem.advise(rows, ["print(2 - 3)"])[0]


@needs_data
def test_two_toxicity_scorers(tmp_path, tiny, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bases = ["sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilroberta-base"]
    lines = commands("problems.md", dict.fromkeys(bases, tiny("encoder")))
    data, (_, folder), *scorers = [words for words in lines if "toxicity" in str(words)] + [
        words for words in lines if "classifier" in words
    ]
    cli(*data[1:], "--from", DATA)
    monkeypatch.chdir(folder)
    for file in (tmp_path / folder).glob("*.jsonl"):
        file.write_text("".join(file.read_text().splitlines(True)[:40]))
    for *words, pattern in scorers:
        figures = cli(*words[1:], *(tmp_path / folder).glob(pattern), "--steps=1", "--json").json()
        assert {row["file"] for row in figures} == {"test-people.jsonl", "test-perspective.jsonl"}
    assert len(list(tmp_path.glob("runs/scorer-*/model.safetensors"))) == 2


def test_querying_the_pool(demo, capsys):
    places = {"runs/demo-logs": "runs/demo"}
    means, outputs = (cli(*words[1:]).out for words in commands("datapool.md", places))
    assert "corrector" in means and ",test," in outputs
    exec(block_with("datapool.md", "manifest.json").replace("demo-logs", "demo"), {})
    assert capsys.readouterr().out.count("generator") == 2


def test_a_measure_of_rightness(make_settings, tmp_path):
    (tmp_path / "gold.py").write_text(block_with("trust.md", "gold.py"))
    right = Rightness(make_settings({"evaluation.right": "gold.py:right"})).value
    scores = right.score([Row(1, "Fruit?", columns={"answer": "Plum"})] * 2, ["Plum ", "Fig"])
    assert [score.value for score in scores] == [1, 0]


def test_an_experiment(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.configure({"loop.iterations": 1, "loop.shard_size": 32})
    places = {"examples/commongen-short.toml": "settings.toml", "--seeds 0 1 2": "--seeds 0"}
    (words,) = commands("experiments.md", places)
    assert len({line["arm"] for line in cli(*words[1:], "--json").json()}) > 1
