"""A promotion, a rollback and a label reach a running gateway, under the settings file's rules."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from support.gateway import CHAT, completion, configure_concepts, gateway, logged, metric, serving
from support.mock_server import in_turn
from support.processes import wait_for
from support.project import cli

from sc_core.base.stored import write_json
from sc_core.repair.evidence import Evidence, Observation
from sc_core.repair.trust import kind_of
from selfcorrect.gateway.rotation import taken_in
from selfcorrect.gateway.traffic import TrafficLog

ASK = {"model": "m", "messages": [{"role": "user", "content": "Say: cat, dog"}]}
ASK |= {"concepts": ["cat", "dog"]}


@pytest.fixture(autouse=True)
def _forgetful(server):
    server.script = in_turn(completion("cat"))


def text_of(reply):
    return reply.json()["choices"][0]["message"]["content"]


def test_a_promotion_and_a_rollback_drop_no_request(server, trained, tmp_path):
    run, stop = trained.folder / "served", threading.Event()

    def load(client):
        statuses = set()
        while not stop.is_set():
            statuses.add(client.post(CHAT, json=ASK).status_code)
        return statuses

    def answer_once_serving(iteration):
        wait_for(lambda: client.get("/ready").json()["iteration"] == iteration, 60)
        return text_of(client.post(CHAT, json=ASK))

    with (
        serving(configure_concepts(tmp_path, server), "--run", run) as process,
        httpx.Client(base_url=process.url, timeout=60) as client,
        ThreadPoolExecutor() as pool,
    ):
        loads = [pool.submit(load, client) for _ in range(2)]
        try:
            assert answer_once_serving(None) == "cat"
            shutil.move(trained.run, run)
            assert answer_once_serving(1) == "dog cat"
            cli("rollback", run)
            assert answer_once_serving(None) == "cat"
            cli("rollback", run, "--lift")
            assert answer_once_serving(2) == "dog cat"
            (run / "corrector.json").write_text("{")
            wait_for(lambda: metric(client, "reloads_total", result="failed"))
            assert answer_once_serving(2) == "dog cat"
        finally:
            stop.set()
        assert [each.result() for each in loads] == [{200}, {200}]


def test_labels_switch_a_suggestion_on_with_nothing_loaded_again(server, trained, tmp_path):
    config, traffic = configure_concepts(tmp_path, server), TrafficLog(tmp_path / "log", 10**6)
    with gateway(config, "inference.min_right=0.8", run=trained.run, traffic=traffic) as client:
        engine = client.service.engine
        assert text_of(client.post(CHAT, json=ASK)) == "cat"
        assert traffic.catch_up(30)
        notes = logged(traffic.folder)[0]["selfcorrect"]
        held_back = {"suggestion": "dog cat", "suggested_by": "correct", "iteration": 1}
        assert notes.items() >= held_back.items() and "dog" in notes["suggestion_feedback"]

        kind = kind_of(notes["suggestion_feedback"], frozenset())
        labels = [Observation("correct", kind, prompt, right=True) for prompt in range(40)]
        bundle = json.loads((pointer := trained.run / "corrector.json").read_text())
        write_json(pointer, bundle | {"evidence": Evidence(observations=labels).to_json()})
        client.source.catch_up(client.service)
        assert text_of(client.post(CHAT, json=ASK)) == "dog cat"
        assert client.service.engine is engine


def test_rotation_knows_how_far_a_run_has_read(finished):
    size = (finished.folder / "train.jsonl").stat().st_size
    assert taken_in(finished.run) == {"train.jsonl": size}


def test_after_a_promotion_the_files_checker_and_policy_apply(config, server, finished):
    server.script = in_turn(completion("a dog"), completion("a cat"))
    config.write_text(config.read_text() + '[inference]\npolicy = ["resample"]\n')
    with gateway(config, run=finished.run) as client:
        reply = client.post(CHAT, json={"model": "m", "messages": ASK["messages"]})
        assert client.get("/ready").json()["iteration"] == 1
    assert (text_of(reply), reply.json()["selfcorrect"]["by"]) == ("a cat", "resample")
