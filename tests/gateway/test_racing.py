"""A retry that starts while the corrector is at work, in the gateway and in the library."""

import threading
from contextlib import contextmanager

import pytest
from support.gateway import CHAT, completion, configure_concepts, gateway

from sc_core.data.records import Completion
from sc_core.repair.racing import LATEST_DRAFTS
from selfcorrect.api.loaded import LoadedCorrector

FIXED, RETRIED = "cat dog", "a cat and a dog"
UNPROVEN = "inference.min_right=0.8"


@pytest.fixture(params=["gateway", "library"])
def serve(request, server, finished, tmp_path):
    """Gives a function that repairs one draft, and says whether the retry came before the end."""
    config, retried = configure_concepts(tmp_path, server), threading.Event()

    def upstream(body):
        if len(body["messages"]) == 1:
            return completion("cat")
        retried.set()
        return completion(RETRIED)

    def repairing(loaded, ask):
        def repair(text, wait=0.0):
            early = []

            def correct(requests, _):
                early.append(retried.wait(wait if not early else 0))
                return [Completion(text) for _ in requests]

            retried.clear()
            loaded.corrector.correct = correct
            return ask(), early[:1]

        return repair

    @contextmanager
    def run(*overrides):
        server.script = upstream
        overrides = [*overrides, 'inference.policy=["correct", "reask"]']
        if request.param == "library":
            loaded = LoadedCorrector(finished.run, overrides, config)
            row = {"prompt": "Say: cat, dog", "draft": "cat", "concepts": ["cat", "dog"]}
            yield repairing(loaded, lambda: loaded.correct(**row).as_row()), loaded.counts
            return
        body = {"model": "m", "messages": [{"role": "user", "content": "Say: cat, dog"}]}
        body["concepts"] = ["cat", "dog"]
        with gateway(config, *overrides, run=finished.run) as client:

            def ask():
                return client.post(CHAT, json=body).json()["selfcorrect"]

            yield repairing(client.service.engine.loaded, ask), client.service.counts

    return run


def retries(server):
    return sum(len(body["messages"]) > 1 for body in server.requests)


def test_where_a_repair_could_only_be_suggested_the_retry_does_not_wait(serve, server):
    with serve(UNPROVEN) as (repair, counts):
        result, early = repair(FIXED, wait=20)
    assert early == [True] and (result["by"], result["suggestion"]) == ("reask", FIXED)
    assert retries(server) == counts["generator_calls"] == 1 and not counts["unneeded_retries"]


def test_with_no_suggestions_wanted_the_corrector_is_not_called(serve):
    with serve(UNPROVEN, "inference.suggest=false") as (repair, _):
        result, early = repair(FIXED)
    assert early == [] and (result["by"], result["suggestion"]) == ("reask", None)
    with serve("inference.suggest=false") as (repair, _):
        assert repair(FIXED)[0]["by"] == "correct"


def test_a_retry_starts_early_only_once_the_corrector_has_mostly_declined(serve, server):
    with serve() as (repair, counts):
        assert repair(FIXED)[0]["by"] == "correct" and retries(server) == 0
        for _ in range(LATEST_DRAFTS - 1):
            result, early = repair("cat")
            assert (result["by"], early) == ("reask", [False])
        result, early = repair(FIXED, wait=20)
    assert (result["by"], early) == ("correct", [True])
    assert counts["unneeded_retries"] == 1
    assert counts["generator_calls"] == retries(server) == LATEST_DRAFTS
