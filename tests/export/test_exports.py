"""Exports to an address and to a hub, and the gateway's image."""

import json
import os
import re
import shlex
import tomllib

import pytest
from support.mock_hub import MockHub
from support.project import ROOT, cli, spawn

import selfcorrect
from selfcorrect.cli import build_parser

OWN_CLASSES = ["--set=generator.kind=plugins.py:Forgetful", "--set=corrector.kind=plugins.py:Adder"]


@pytest.fixture
def hub(tmp_path, finished):
    """huggingface_hub reads its address when it is imported, so commands get their own process."""
    hub = MockHub()
    own = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "home"), "HF_TOKEN": "none"}
    environment = os.environ | own | {"HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1"}
    hub.run = lambda *arguments: spawn(*arguments, env=environment, cwd=finished.folder)
    yield hub
    hub.shutdown()
    hub.server_close()


def test_an_export_at_an_address_loads_and_is_not_overwritten(finished, tmp_path):
    url = f"file://{tmp_path}/bucket/fixer"
    cli("export", finished.run, "--out", url, "--pairs", f"file://{tmp_path}/pairs.jsonl")
    assert selfcorrect.load(url).correct(concepts=["cat", "dog"]).text == "dog cat"
    assert "chosen" in (tmp_path / "pairs.jsonl").read_text()
    assert "is not empty" in cli("export", finished.run, "--out", url, fails=True).err


def test_an_export_on_a_hub_is_private_and_its_code_runs_only_if_trusted(hub, finished):
    assert "HF_TOKEN" in hub.run("correct", "hf://team/fixer", "test.jsonl").err
    exported = hub.run("export", "run", "--out", "hf://team/fixer")
    assert (exported.out.strip(), hub.private) == (f"hf://team/fixer@{hub.head}", True), (
        exported.err
    )
    correct = "correct", exported.out.strip(), "test.jsonl"
    expected = cli("correct", finished.run, finished.folder / "test.jsonl").lines()

    refused = hub.run(*correct)
    assert refused.code and "--trust-remote-code" in refused.err
    own = hub.run(*correct, *OWN_CLASSES)
    assert own.lines() == expected, own.err
    assert not any(name.endswith(".py") for name in hub.fetched)
    assert hub.run(*correct, "--trust-remote-code").lines() == expected


def test_nothing_goes_to_a_public_repository_unasked(hub):
    hub.private = False
    assert "is public" in hub.run("export", "run", "--out", "hf://team/fixer").err
    assert not hub.files


def test_the_image_has_all_that_the_wheel_needs_and_a_valid_command():
    lines = (ROOT / "Dockerfile").read_text().splitlines()
    copied = {name for line in lines if line.startswith("COPY") for name in line.split()[1:-1]}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {name.split("/")[0] for name in packages} | {project["project"]["readme"], "LICENSE"}
    assert needed <= copied and all((ROOT / name).exists() for name in copied)
    (install,) = (shlex.split(line)[-1] for line in lines if "'.[" in line)
    assert set(re.findall(r"\w+", install)) <= project["project"]["optional-dependencies"].keys()
    _, *words = (word for line in lines[-2:] for word in json.loads(line.partition(" ")[2]))
    assert build_parser().parse_args(words).host == "0.0.0.0"
