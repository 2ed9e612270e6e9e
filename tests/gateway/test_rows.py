import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest
from fastapi.testclient import TestClient
from support.gateway import create_app
from support.processes import background, wait_for
from support.project import COMMAND, concept_rows

import selfcorrect
from selfcorrect.gateway.batcher import Batcher

KEY = {"authorization": "Bearer hunter2"}
MESSAGES = [{"role": "system", "content": "Hello"}, {"role": "user", "content": "Say: cat, dog"}]


@pytest.fixture(scope="module")
def url(finished):
    command, environment = (
        [COMMAND, "serve", finished.run, "--port", 0],
        os.environ | {"SELFCORRECT_API_KEY": "hunter2"},
    )
    with background(command, lambda output: "Serving on" in output, env=environment) as output:
        yield output().split()[-1]
        assert "Traceback" not in output()


def test_many_clients_get_each_their_own_answer(url, finished):
    assert url.startswith("http://127.0.0.1:")
    rows = [{"id": n, **row} for n, row in enumerate(concept_rows() * 2)]
    with httpx.Client(headers=KEY, timeout=60) as client, ThreadPoolExecutor(32) as pool:
        replies = list(
            pool.map(lambda row: client.post(f"{url}/v1/correct", json=row).json(), rows)
        )
    assert replies == [
        result.as_row() for result in selfcorrect.load(finished.run).correct_batch(rows)
    ]


def test_the_official_client_needs_only_a_base_url(url):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="hunter2")
    chat = client.chat.completions
    plain = chat.create(model="any", messages=MESSAGES[1:], temperature=0.3)
    assert (plain.choices[0].message.content, plain.selfcorrect["value"]) == ("dog cat", None)
    valued = chat.create(
        model="any", messages=MESSAGES[1:], extra_body={"concepts": ["cat", "dog"]}
    )
    repaired = {"passed": True, "by": "correct", "declined": None, "suggestion": None}
    assert valued.selfcorrect == {"draft": "cat", "value": 1, "rounds": 1} | repaired
    chunks = [
        chunk.choices[0] for chunk in chat.create(model="any", messages=MESSAGES[1:], stream=True)
    ]
    assert ("".join(c.delta.content or "" for c in chunks), chunks[-1].finish_reason) == (
        "dog cat",
        "stop",
    )
    assert [model.id for model in client.models.list()] == ["selfcorrect"]
    with pytest.raises(openai.UnprocessableEntityError, match="`n` is not supported"):
        chat.create(model="any", messages=MESSAGES, n=2)
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="guess").chat.completions.create(model="any", messages=MESSAGES)


@pytest.mark.parametrize("route", ["correct", "chat/completions"])
@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"x" * 2_000_000, 413),
        (b"{", 422),
        (b"[]", 422),
        (b"[" * 9999, 422),
        (b"\xff", 422),
        (b'{"messages": [5]}', 422),
        (rb'{"concepts": "\ud800"}', 422),
    ],
    ids=range(7),
)
def test_bad_requests_are_answered(url, route, body, status):
    reply = httpx.post(f"{url}/v1/{route}", content=body, headers=KEY)
    assert reply.status_code == status and reply.json()["error"]["message"]
    assert httpx.get(f"{url}/health").json()["status"] == "ok"


def test_the_generator_hears_the_whole_conversation(finished, server):
    remote = {"generator.kind": None, "generator.model": "m", "generator.base_url": server.url}
    client = TestClient(create_app(selfcorrect.load(finished.run, remote), None, 4, 4))
    assert client.post("/v1/chat/completions", json={"messages": MESSAGES}).status_code == 200
    assert server.requests[0]["messages"] == MESSAGES


def test_a_full_queue_answers_429(finished):
    loaded = selfcorrect.load(finished.run)
    entered, release = threading.Event(), threading.Event()
    correct = loaded.corrector.correct

    def slowly(*arguments):
        entered.set()
        release.wait(30)
        return correct(*arguments)

    loaded.corrector.correct = slowly
    with TestClient(create_app(loaded, None, 1, 1)) as client, ThreadPoolExecutor() as pool:

        def post():
            return client.post("/v1/correct", json={"concepts": ["cat", "dog"]})

        first = pool.submit(post)
        entered.wait(30)
        second = pool.submit(post)
        wait_for(lambda: client.get("/health").json()["waiting"], 30)
        refused = post()
        release.set()
        assert [first.result().status_code, second.result().status_code, refused.status_code] == [
            200,
            200,
            429,
        ]
        assert refused.headers["retry-after"]


def test_waiting_rows_share_a_batch_and_a_bad_one_fails_alone():
    batches, entered, release = [], threading.Event(), threading.Event()

    def correct(rows, unaided):
        batches.append(rows)
        entered.set()
        release.wait(30)
        return [1 / row for row in rows]

    async def submit_all():
        batcher = Batcher(correct, 8, 8)
        tasks = [asyncio.create_task(batcher.submit(1))]
        await asyncio.to_thread(entered.wait, 30)
        tasks += [asyncio.create_task(batcher.submit(row)) for row in (2, 0, 4)]
        await asyncio.sleep(0)
        release.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    one, half, failure, quarter = asyncio.run(submit_all())
    assert (one, half, type(failure), quarter, batches[1]) == (
        1,
        0.5,
        ZeroDivisionError,
        0.25,
        [2, 0, 4],
    )
