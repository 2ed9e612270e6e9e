"""A real llama.cpp server: its limits and errors, and the tutorial that uses it."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from support.logs import warnings_said
from support.processes import answers, background, free_port
from support.project import COMMAND, ROOT, cli
from support.recipes import blocks, commands

from sc_core.data.records import Decoding, Row
from sc_core.generators import build_generator
from sc_core.problems import build_problem

pytestmark = pytest.mark.services
CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"


def serving(command, port):
    return background(command, lambda _: answers(f"http://127.0.0.1:{port}/health"))


@pytest.fixture(scope="module")
def two_slots(model_file):
    port = free_port()
    command = ["llama-server", "-m", model_file, "--host", "127.0.0.1", "--port", port]
    with serving([*command, "-np", 2, "-c", 1024, "-t", 1], port):
        yield {"model": CHAT, "base_url": f"http://127.0.0.1:{port}/v1"}


@pytest.fixture
def generator(two_slots, make_settings):
    own = two_slots | {"max_new_tokens": 12, "thinking": False}
    return build_generator(make_settings({f"generator.{key}": v for key, v in own.items()}))


def test_more_samples_than_slots(generator):
    with warnings_said() as said:
        drafts = generator.generate(
            ["Tell a story.", "Name a town."], Decoding("sample"), 6, [0, 1]
        )
    assert [len(own) for own in drafts] == [6, 6]
    assert all(len({draft.text for draft in own}) > 2 for own in drafts)
    assert not any(draft.skipped for own in drafts for draft in own)
    assert len(said) == 1 and "refuses `n`" in said[0] and "2 at a time" in said[0]


def test_a_prompt_longer_than_a_slot_is_skipped(generator):
    prompts = ["cat dog " * 600, "What is the capital of France?"]
    (long,), (short,) = generator.generate(prompts, Decoding(), 1, [0, 0])
    assert long.skipped == "too_long" and "Paris" in short.text


def test_a_model_too_small_to_follow_the_form_still_grades_by_schema(two_slots, make_settings):
    judge = {"use": "judge", "criteria": "It is true.", "max_new_tokens": 200, **two_slots}
    problem = build_problem(make_settings({"problem.kind": "custom", "problem.values": [judge]}))
    (score,) = problem.judge([Row(1, "What is the capital of France?")], ["Paris."])
    assert score.value is not None, score.error


def test_the_tutorial(model_file, tiny, prefect, tmp_path, monkeypatch):
    """As written, but for the ports, a few rows and steps, and a tiny corrector."""
    orders = shutil.copytree(ROOT / "examples/orders", tmp_path / "examples/orders")
    monkeypatch.chdir(tmp_path)
    theirs, ours = free_port(), free_port()
    places = {"smollm2.gguf": model_file, "8080": theirs, "8000": ours}
    llama, make_rows, *steps, serve, curl = commands("reference/without-logs.md", places)
    settings = (orders / "orders.toml").read_text()
    assert all(block in settings for block in blocks("reference/without-logs.md", "toml"))
    for before, after in {
        "8080": str(theirs),
        r'(?<="causal"\n)model = .*': f'model = "{tiny("llama")}"',
        "max_new_tokens = 80": "max_new_tokens = 240",  # Its tokens are letters.
        r"\b(iterations|steps) = \d+": r"\1 = 1",
        r"temperatures = .*": "temperatures = [1.0]\n[inference]\nrounds = 1\n",
        'fluency_model = ""\n': "",
        "reask = true": 'reask = true\nfluency_model = ""',
    }.items():
        settings = re.sub(before, after, settings)
    (orders / "orders.toml").write_text(settings)
    subprocess.run([sys.executable, *make_rows[1:]], check=True)
    for file, count in {"train.jsonl": 5, "test.jsonl": 2}.items():
        (orders / file).write_text("".join((orders / file).read_text().splitlines(True)[:count]))

    with serving(llama, theirs):
        printed = {words[1]: cli(*words[1:]).out for words in steps}
        assert "corrector against resampling" in printed["evaluate"]
        with serving([COMMAND, *serve[1:]], ours):
            corrected = json.loads(subprocess.run(curl, capture_output=True, check=True).stdout)
            order = json.loads(curl[-1])["order"]
            names = {"order": order, "prompt": f"Extract JSON.\nOrder: {order}\nJSON:"}
            (program,) = blocks("reference/without-logs.md", "python")
            exec(program.replace("8000", str(ours)), names)
    (shown,) = blocks("reference/without-logs.md", "json")
    assert corrected.keys() == json.loads(shown).keys() and corrected["value"] > 0
    assert names["reply"].selfcorrect["value"] is not None
