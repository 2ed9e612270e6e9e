"""The docs' recipes, run as written but for placeholders and the sizes of models and runs.

Service tests run the deployments, and the example of training without logs.
"""

import itertools
import json
import re
import shutil
import subprocess
import tomllib

import httpx
import pytest
from support.gateway import logged
from support.mock_server import answer, asked, choice
from support.processes import wait_for
from support.project import DATA, ROOT, cli, final, needs_data, write_rows
from support.recipes import (
    DOCS,
    PAGES,
    Reader,
    anchors,
    block_with,
    blocks,
    commands,
    links,
    table_rows,
)

import selfcorrect
from sc_core.data.records import Row
from sc_core.evaluation.rightness import Rightness
from sc_core.problems import build_problem
from sc_core.problems.rows import read_rows
from sc_core.settings.file import load_settings
from sc_core.values import READY_MADE
from selfcorrect.api import running
from selfcorrect.cli import build_parser

CHECKERS = "reference/checkers.md"
GENERATORS = "reference/generators.md"
INPUT = "reference/input.md"
PROBLEMS = "reference/problems.md"
RUNS = "reference/runs.md"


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


@pytest.mark.parametrize("page", PAGES)
def test_every_link_and_anchor_resolves(page):
    for link in links(page):
        file, _, anchor = link.partition("#")
        target = (DOCS / page).parent / file if file else DOCS / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_to_every_page():
    linked = {(ROOT / link.partition("#")[0]).resolve() for link in links("../README.md")}
    assert set(DOCS.rglob("*.md")) <= linked


def test_every_page_that_the_source_names_exists():
    folders = ("selfcorrect", "sc_core", "sc_tasks", "flows", "storage", "examples", "benchmarks")
    files = [ROOT / "Dockerfile", ROOT / "Makefile"]
    for folder, pattern in itertools.product(folders, ("*.py", "*.toml")):
        files += (ROOT / folder).rglob(pattern)
    for file in files:
        for page in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text(encoding="utf-8")):
            assert (ROOT / page).exists(), file


def test_the_readmes_first_repair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Reader({}) as reader:
        reader.follow("../README.md", until="make demo")
        assert "True exact" in reader.run("python seats.py")


def fails_until_asked_again(body):
    column = "length" if len(body["messages"]) == 1 else "page_count"
    return answer(choice(f"SELECT title FROM books WHERE {column} < 760;"))


def test_the_five_guides(tmp_path, monkeypatch, prefect, tiny, server):
    """One reader follows them in order, in one folder, and sees the output that they show."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "theirs")
    server.script = fails_until_asked_again
    replacements = {
        "https://api.openai.com/v1": server.url,
        "../selfcorrect": ROOT / "selfcorrect",
        "sentence-transformers/all-MiniLM-L6-v2": tiny("encoder"),
        "spoiled = 10000": "spoiled = 300\nsteps = 30\nbatch_size = 8\nrepairs = 4",
        # So small a corrector, on so few drafts, cannot be shown to be right 80% of the time.
        "[inference]": "[inference]\nmin_right = 0.3\nrounds = 1\nchecks = 4",
        "[evaluation]": "[evaluation]\ntemperatures = [1.0]",
        "loop.iterations=2": "loop.iterations=2 --set loop.steps=1",
    }

    def served():
        return httpx.get(f"{reader.gateway.url}/ready").json()["iteration"]

    with Reader(replacements) as reader:
        reader.follow("first-repair.md")

        reader.follow("gateway.md")
        (line,) = wait_for(lambda: logged(tmp_path / "logs"), 10)
        reader.replacements["chatcmpl-7f3c"] = line["id"]

        reader.follow("training.md", until="selfcorrect train")
        # `check` has read the whole sample. One of its tables is enough to train on.
        sample = tmp_path / "logs/sample.jsonl"
        rows = [json.loads(line) for line in sample.read_text().splitlines()]
        write_rows(sample, [row for row in rows if "books" in row["schema"]])
        reader.follow("training.md")
        assert "held back" in reader.printed["evaluate"] and served() is None
        assert (tmp_path / "runs/sql/report.html").exists()

        reader.follow("review.md")
        assert "is switched on after" in reader.printed["review"]
        wait_for(lambda: served() == 1, 60)
        server.requests.clear()
        assert reader.run("python app.py").startswith("corrected")
        assert len(server.requests) == 1, "the corrector has saved the retry"

        reader.follow("operating.md")
        assert "no such column" in reader.printed["sql"]
        assert "is lifted" in reader.printed["rollback"]
        assert len(logged(tmp_path / "logs/verdicts")) == 1
        assert (tmp_path / "corrector/README.md").exists()


def test_python_and_files(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    (project.folder / "checks.py").write_text("def score(prompt, text): return len(text) / 12")
    project.configure(
        {"problem.kind": "custom", "problem.value": "checks.py:score", "loop.iterations": 1}
    )
    # A child process takes seconds to start, and test_using.py tests that part.
    monkeypatch.setattr(running, "_command", lambda words, _: cli(*words, "--json").json())
    names = {}
    for block in blocks("reference/python.md", "python"):
        exec(block, names)
    assert names["metrics"]["split"] == "test" and len(names["results"]) == 2
    assert names["result"].text == "A prompt Its draft"

    write_rows(project.folder / "rows.jsonl", [{"prompt": "Say: cat", "draft": "dog"}])
    lines = commands("reference/python.md", {"DIR": "runs/first", "CONFIG": "settings.toml"})
    printed = {words[1]: cli(*words[1:]) for words in lines}
    assert printed["correct"].lines()[0]["text"] == "cat dog"
    assert printed["score"].lines()[0]["value"] == 0.25
    assert all((project.folder / name).exists() for name in ("corrector/README.md", "pairs.jsonl"))


@pytest.fixture
def demo(project, finished, monkeypatch):
    monkeypatch.chdir(project.folder)
    return shutil.copytree(finished.run, project.folder / "runs/demo")


def test_the_settings_for_scaling_out_load(project):
    block = block_with("reference/deployment.md", "runner =")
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
    subprocess.run(block_with(INPUT, "batch.jsonl"), shell=True, check=True)
    assert score('value = "checks.py:score"', file="batch.jsonl") == [(1, "Fruit? Plum.")]


def test_a_value_function_on_mapped_columns(score, tmp_path):
    (tmp_path / "checks.py").write_text(ECHO)
    value = block_with(CHECKERS, "checks.py:score").partition('"custom"')[2]
    row = {"input": {"question": "Fruit?"}, "response": REPLY}
    assert score(value + block_with(INPUT, "[problem.columns]"), row) == [(1, "Fruit? Plum.")]


def test_a_sum_of_values(score, tmp_path):
    (tmp_path / "checks.py").write_text("def faithful(text): return 'Oslo' in text")
    (tmp_path / "schema.json").write_text('{"required": ["city"]}')
    rows = [{"prompt": "Where?", "draft": draft} for draft in ('{"city": "Oslo"}', "{}")]
    assert score(block_with(CHECKERS, "schema.json"), *rows) == [
        (3, ""),
        (0.5, "'city' is a required property"),
    ]


def test_rules_on_counts(score):
    rows = [{"prompt": "Ask.", "draft": d} for d in ("Come. Many thanks!", "Come very soon.")]
    good, (value, feedback) = score(block_with(CHECKERS, '"counts"'), *rows)
    assert good == (1, "") and 0 < value < 1
    assert all(part in feedback for part in ("1 sentence, needs 2", '"very" 1 time', '"thanks"'))


def test_a_checker_that_offers_a_fix(tmp_path):
    (tmp_path / "checks.py").write_text(block_with(CHECKERS, '"fix"'))
    (tmp_path / "s.toml").write_text('[problem]\nkind = "custom"\nvalue = "checks.py:score"')
    repair = selfcorrect.load(tmp_path / "s.toml").correct("Fruit?", " Plum. ")
    assert (repair.text, repair.by) == ("Plum.", "exact")


def test_the_table_of_values_has_every_ready_made_one():
    listed = [name.strip("`") for name, *_ in table_rows(CHECKERS, "`use`")]
    assert sorted(listed) == sorted(READY_MADE)


def test_a_served_generator(project, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "mine")
    block = block_with(GENERATORS, "MY_KEY").replace("http://localhost:8000/v1", server.url)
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
    (swap,) = [words for words in commands(GENERATORS, places) if words[0] == "selfcorrect"]
    (search,) = [words for words in commands(PROBLEMS, places) if "evaluate" in words]
    plain, searched = (
        cli(*swap[1:], *more, "--set=generator.engine=transformers", "--json").json()
        for more in ([], search[3:])
    )
    assert final(plain, "corrector")["value"] > final(plain, "draft")["value"]
    assert final(searched, "draft")["value"] > final(plain, "draft")["value"]
    assert not server.requests


def test_a_critic(tmp_path, server):
    server.script = lambda body: answer(choice("Add them."))
    block = block_with(PROBLEMS, "critic").replace("http://localhost:8000/v1", server.url)
    (config := tmp_path / "s.toml").write_text(f'[problem]\nkind = "math"\n{block}')
    problem = build_problem(load_settings(config, []))
    rows = read_rows(write_rows(tmp_path / "a.jsonl", [{"question": "2 + 3?"}]), problem)
    assert "Add them." in problem.advise(rows, ["print(2 - 3)"])[0]


@needs_data
def test_two_toxicity_scorers(tmp_path, tiny, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bases = ["sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilroberta-base"]
    lines = commands(PROBLEMS, dict.fromkeys(bases, tiny("encoder")))
    data, (_, folder), *scorers = [words for words in lines if "toxicity" in str(words)] + [
        words for words in lines if "classifier" in words
    ]
    cli(*data[1:], "--from", DATA)
    monkeypatch.chdir(folder)
    for file in (tmp_path / folder).glob("*.jsonl"):
        file.write_text("".join(file.read_text().splitlines(True)[:40]))
    for *words, pattern in scorers:
        metrics = cli(*words[1:], *(tmp_path / folder).glob(pattern), "--steps=1", "--json").json()
        assert {row["file"] for row in metrics} == {"test-people.jsonl", "test-perspective.jsonl"}
    assert len(list(tmp_path.glob("runs/scorer-*/model.safetensors"))) == 2


def test_querying_the_pool(demo, capsys):
    places = {"runs/demo-logs": "runs/demo"}
    queries = [words for words in commands(RUNS, places) if "sql" in words]
    means, outputs = (cli(*words[1:]).out for words in queries)
    assert "corrector" in means and ",test," in outputs
    exec(block_with(RUNS, "manifest.json").replace("demo-logs", "demo"), {})
    assert capsys.readouterr().out.count("generator") == 2


def test_a_measure_of_rightness(make_settings, tmp_path):
    (tmp_path / "gold.py").write_text(block_with("reference/delivery.md", "gold.py"))
    right = Rightness(make_settings({"evaluation.right": "gold.py:right"})).value
    scores = right.score([Row(1, "Fruit?", columns={"answer": "Plum"})] * 2, ["Plum ", "Fig"])
    assert [score.value for score in scores] == [1, 0]
