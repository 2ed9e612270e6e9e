"""A retry that starts while the corrector is at work, in the gateway and in the library."""

import threading
import time
from contextlib import contextmanager

import pytest
from support.gateway import CHAT, completion, configure_concepts, gateway
from support.mock_server import refusal

from sc_core.data.records import Completion
from sc_core.repair.racing import LATEST_DRAFTS
from selfcorrect.api.loaded import LoadedCorrector

FIXED, RETRIED = "cat dog", "a cat and a dog"
UNPROVEN = "inference.min_right=0.8"


@pytest.fixture(params=["gateway", "library"])
def serve(request, server, finished, tmp_path):
    """Gives a function that repairs one draft, and says whether the retry came before the end."""
    config, retried = configure_concepts(tmp_path, server), threading.Event()

    plan = {}

    def upstream(body):
        if len(body["messages"]) == 1:
            return completion("cat")
        reply, hold = plan["retry"], plan["hold"]
        retried.set()
        hold("retry")
        return reply

    def repairing(loaded, ask):
        def repair(text, wait=0.0, held=None, retry=None, seconds=0.0):
            """What is `held` goes on only once the draft has its answer."""
            early, answered = [], threading.Event()

            def hold(what):
                assert what != held or answered.wait(20)

            def correct(requests, _):
                early.append(retried.wait(wait if not early else 0))
                time.sleep(seconds)
                hold("corrector")
                return [Completion(text) for _ in requests]

            retried.clear()
            plan.update(retry=retry or completion(RETRIED), hold=hold)
            loaded.corrector.correct = correct
            result = ask()
            answered.set()
            for thread in threading.enumerate():  # The loser of a race outlives it.
                if thread.name.startswith("racing"):
                    thread.join()
            return result, early[:1]

        return repair

    @contextmanager
    def run(*overrides, is_remote=False):
        server.script = upstream
        overrides = [*overrides, 'inference.policy=["correct", "reask"]']
        if request.param == "library":
            loaded = LoadedCorrector(finished.run, overrides, config)
            if is_remote:
                tools = loaded.policy.tools
                tools.settings = tools.settings.model_copy(deep=True)
                vars(tools.settings.corrector)["base_url"] = server.url
            row = {"prompt": "Say: cat, dog", "draft": "cat", "concepts": ["cat", "dog"]}
            yield repairing(loaded, lambda: loaded.correct(**row).as_row()), loaded.counts
            return
        body = {"model": "m", "messages": [{"role": "user", "content": "Say: cat, dog"}]}
        body["concepts"] = ["cat", "dog"]
        with gateway(config, *overrides, run=finished.run) as client:
            client.service.engine.has_remote_corrector = is_remote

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


def decline_often(repair):
    for _ in range(LATEST_DRAFTS):
        result, early = repair("cat")
        assert (result["by"], early) == ("reask", [False])


def test_a_retry_starts_early_only_once_the_corrector_has_mostly_declined(serve, server):
    with serve() as (repair, counts):
        assert repair(FIXED)[0]["by"] == "correct" and retries(server) == 0
        for _ in range(LATEST_DRAFTS - 1):
            result, early = repair("cat")
            assert (result["by"], early) == ("reask", [False])
        result, early = repair(FIXED, wait=20, held="retry")
    assert (result["by"], early) == ("correct", [True])
    assert counts["unneeded_retries"] == 1 and not counts["overtaken"]
    assert counts["generator_calls"] == retries(server) == LATEST_DRAFTS


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_retry_that_passes_does_not_wait_for_the_corrector(serve, server, is_remote):
    with serve(is_remote=is_remote) as (repair, counts):
        decline_often(repair)
        for _ in range(2):
            result, _ = repair(FIXED, held="corrector")
            assert (result["by"], result["passed"], result["rounds"]) == ("reask", True, 1)
    assert counts["overtaken"] == 2 and not counts["unneeded_retries"]
    assert counts["generator_calls"] == retries(server) == LATEST_DRAFTS + 2


@pytest.mark.parametrize("retry", [completion("only a cat"), refusal(400)])
def test_a_retry_that_fails_leaves_the_corrector_to_finish(serve, server, retry):
    with serve() as (repair, counts):
        decline_often(repair)
        result, early = repair(FIXED, wait=20, retry=retry, seconds=0.3)
    assert (result["by"], result["passed"], early) == ("correct", True, [True])
    assert retries(server) == LATEST_DRAFTS + 1 and not counts["overtaken"]


def test_a_suggestion_that_is_wanted_is_waited_for(serve):
    with serve(UNPROVEN) as (repair, _):
        result, _ = repair(FIXED, wait=20, seconds=0.3)
    assert (result["by"], result["suggestion"]) == ("reask", FIXED)
