"""From traffic to a new corrector, with the official client, llama.cpp, Prefect and SeaweedFS."""

import itertools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest
from support.gateway import logged, metric, serving
from support.processes import answers, background, free_port, wait_for
from support.project import COMMAND, cli, contents
from support.recipes import block_with

import selfcorrect
from selfcorrect.review.session import Session

pytestmark = pytest.mark.services
PROMPTS = [
    f"Write a short sentence about {thing} {place}."
    for place, thing in itertools.product(
        ["at home", "in winter", "at night", "by the sea", "in town", "at school"],
        ["a dog", "a cat", "salt", "a king", "music", "bread", "a train", "rain", "tea", "a bird"],
    )
]
#: A short run of a tiny model. The first iteration all but skips learning.
SMALL = """
[loop]
steps = 1
batch_size = 8
spoiled = 300
repairs = 4

[inference]
fluency_model = ""
rounds = 1
checks = 16

[evaluation]
temperatures = [1.0]
fluency_model = ""
"""


def test_the_circle(api, s3, model_file, tiny, prefect, tmp_path):
    bucket, port = s3.bucket(), free_port()
    config, run, logs = (tmp_path / name for name in ("settings.toml", "runs/live", "logs"))
    settings = block_with("reference/deployment.md", "banned_words") + SMALL
    for before, after in {
        "s3://team": bucket,
        "8080": str(port),
        '"smollm2"': '"smollm2"\nmax_new_tokens = 48',
        '"patch"': f'"patch"\nmodel = "{tiny("encoder")}"',
    }.items():
        settings = settings.replace(before, after)
    config.write_text(settings)
    llama = ["llama-server", "-m", model_file, "--host", "127.0.0.1", "--port", port, "-t", 1]
    stop = threading.Event()

    def ask(prompt, tokens=48):
        messages = [{"role": "user", "content": prompt}]
        return client.chat.completions.with_raw_response.create(
            model="smollm2", messages=messages, max_tokens=tokens, temperature=0
        )

    def traffic(prompts):
        held, replies = len(logged(logs)), list(pool.map(ask, prompts))
        wait_for(lambda: len(logged(logs)) == held + len(prompts))
        return replies

    def iterate():
        for file in logs.rglob("*.jsonl"):
            s3.files.put_file(str(file), f"{bucket}/logs/{file.relative_to(logs)}")
        code, flow_run = api.run("iterate/selfcorrect", run=run, config=config)
        assert code == 0, api.state(flow_run)

    def served():
        return plain.get("/ready").json()["iteration"]

    def load():
        iterations = set()
        while not stop.wait(0.3):
            assert ask("Hello.", 2).parse().choices[0].message.content
            iterations.add(served())
        return iterations

    with (
        background([*llama, "-np", 4], lambda _: answers(f"http://127.0.0.1:{port}/health")),
        background([COMMAND, "deploy"], lambda said: "polling" in said, env=api.env | s3.env),
        serving(config, "--run", run, "--log", logs) as gateway,
        httpx.Client(base_url=gateway.url) as plain,
        ThreadPoolExecutor(4) as pool,
    ):
        client = openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="none", max_retries=0)
        first = traffic(PROMPTS[:36])
        assert served() is None and metric(plain, "upstream_requests_total", purpose="retry")
        assert all(reply.parse().usage.total_tokens for reply in first)
        iterate()
        assert "is not promoted" in Session(run).view().serving, "it has no labels"

        second = traffic(PROMPTS[36:])
        for reply in second[:6]:
            verdict = {"id": reply.headers["x-selfcorrect-id"], "verdict": "replace", "text": "Hi."}
            assert plain.post("/v1/verdicts", json=verdict).status_code == 202
        wait_for(lambda: len(logged(logs / "verdicts")) == 6)
        longer = settings.replace("steps = 1\n", "steps = 60\n")
        config.write_text(longer.replace("[inference]", "[inference]\nmin_right = 0"))
        loads = [pool.submit(load) for _ in range(2)]
        try:
            iterate()
            wait_for(lambda: served() == 2, 60)
            mended = plain.post("/v1/correct", json={"prompt": "A dog.", "draft": "A dog and cat."})
            assert mended.json()["value"] == 1
            assert cli("compare", f"{run}@1", f"{run}@2", "--json").json()["difference"] >= 0
            cli("rollback", run)
            wait_for(lambda: served() is None)
        finally:
            stop.set()
        assert set().union(*(each.result() for each in loads)) == {None, 2}
        streamed = client.responses.create(
            model="smollm2", input=PROMPTS[0], max_output_tokens=20, stream=True
        )
        *events, last = streamed
        deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
        assert "".join(deltas) == last.response.output_text != ""
        assert metric(plain, "failures_total") == 0
        assert metric(plain, "requests_total", status="200") + 6 == metric(plain, "requests_total")

    query = (
        "SELECT iteration, count(*) AS n FROM arrivals JOIN prompts USING (prompt_id) "
        "WHERE prompt <> 'Hello.' GROUP BY 1 ORDER BY 1"
    )
    joined = cli("sql", run, query, "--format", "json").json()
    assert joined == [{"iteration": 0, "n": 36}, {"iteration": 2, "n": 24}]
    assert "verdict" in cli("audit", run, "origins").out

    # Another machine has only the settings and the bucket.
    before, other = contents(run), tmp_path / "other"
    shutil.rmtree(run)
    resumed = cli("train", config, "--run", other, "--set", "loop.iterations=2")
    assert "Tasks done: 0." in resumed.err and contents(other) == before
    cli("export", other, "--out", f"{bucket}/export")
    bundle = selfcorrect.load(f"{bucket}/export").bundle
    assert (bundle.iteration, bundle.promoted, bundle.rolled_back) == (2, False, True)
