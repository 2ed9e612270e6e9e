"""A gateway with no corrector, in front of a mock upstream. Its value wants the word "cat"."""

import contextlib
import json
import os
import signal
import subprocess

from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from selfcorrect.gateway.app import app_for
from selfcorrect.gateway.correcting.engine import Engine
from selfcorrect.gateway.gateway import Gateway
from selfcorrect.gateway.options import Options
from selfcorrect.gateway.reloading import Source
from selfcorrect.gateway.service import Service
from support.mock_server import choice
from support.project import COMMAND

CHECKS = """
import pathlib, time

def score(prompt, text):
    if "raise" in text:
        raise KeyError("no such table")
    if "hang" in text:
        pathlib.Path(__file__).with_name("hanging").touch()
        time.sleep(60)
    return ("cat" in text) * 1.0, "" if "cat" in text else "say cat"

def redact(text):
    return text.replace("Ada", "NAME")
"""
ASK = {"model": "m", "messages": [{"role": "user", "content": "Name a pet."}]}
CHAT = "/v1/chat/completions"


def configure(folder, upstream):
    (folder / "checks.py").write_text(CHECKS)
    (config := folder / "settings.toml").write_text(
        '[problem]\nkind = "custom"\nvalue = "checks.py:score"\nvalue_retries = 0\n'
        f'[generator]\nmodel = "m"\nbase_url = "{upstream.url}"\n'
    )
    return config


def configure_concepts(folder, upstream):
    """Settings with the checker that the run of `finished` was trained on."""
    (config := folder / "concepts.toml").write_text(
        '[problem]\nkind = "lexical"\ntemplate = "Say: {concepts}"\n'
        f'[generator]\nmodel = "m"\nbase_url = "{upstream.url}"\n'
    )
    return config


def create_app(corrector, key, max_batch, max_waiting):
    options = Options(key, max_batch, max_waiting)
    return app_for(Service(Gateway(options), Engine(corrector, options), options).gateway)


@contextlib.contextmanager
def gateway(config, *overrides, run=None, traffic=None, **options):
    options = Options(**options)
    source = Source(config, run, overrides, options)
    service = Service(Gateway(options), source.first(), options, traffic)
    with TestClient(app_for(service.gateway)) as client:
        client.service, client.source = service, source
        yield client


@contextlib.contextmanager
def serving(*arguments):
    """The real command. Gives its process, with the address as `url`."""
    command = [COMMAND, "serve", *map(str, arguments), "--port", "0"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        said = ""
        while "Serving on" not in said:
            line = process.stderr.readline()
            assert line, said
            said += line
        process.url = said.split()[-1]
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        assert "Traceback" not in process.communicate()[1]


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(
        sample.value
        for sample in samples
        if sample.name == f"selfcorrect_{name}" and labels.items() <= sample.labels.items()
    )


def completion(*texts, **message):
    choices = [choice(text, **message) | {"index": n} for n, text in enumerate(texts)]
    for each in choices:
        del each["text"]
    usage = {"prompt_tokens": 7, "total_tokens": 10, "prompt_tokens_details": {"cached_tokens": 2}}
    return 200, {"id": "theirs", "choices": choices, "usage": usage, "their_own": [1]}, {}


def stream(*events):
    """An event with a `type` is named, as the Responses API does it."""
    lines = [
        (f"event: {each['type']}\n" if "type" in each else "") + f"data: {json.dumps(each)}\n\n"
        for each in events
    ]
    end = "" if "type" in events[0] else "data: [DONE]\n\n"
    return 200, "".join(lines) + end, {"content-type": "text/event-stream"}


def chunks(*deltas, reason="stop"):
    pieces = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    pieces.append({"index": 0, "delta": {}, "finish_reason": reason})
    events = [{"id": "theirs", "choices": [piece]} for piece in pieces]
    return stream(*events, {"id": "theirs", "choices": [], "usage": {"total_tokens": 10}})


def logged(folder):
    files = sorted(folder.glob("*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]
