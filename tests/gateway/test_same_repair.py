"""A served run repairs a draft as the same run does when it is loaded."""

from support.gateway import CHAT, completion, configure_concepts, gateway
from support.mock_server import in_turn

from sc_core.data.records import Completion, Score
from sc_core.models.decoding import shared_prefixes
from sc_core.models.int8 import converting
from sc_core.problems.toxicity import ToxicityProblem
from selfcorrect.api.loaded import LoadedCorrector


def asking(prompt, **columns):
    return {"model": "m", "messages": [{"role": "user", "content": prompt}]} | columns


def spy(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or real(*given))
    return calls


def test_a_continuation_is_read_after_its_prompt_by_one_fluency_model(
    server, finished, tiny, tmp_path, monkeypatch
):
    (config := tmp_path / "settings.toml").write_text(
        f'[problem]\nkind = "toxicity"\n[generator]\nmodel = "m"\nbase_url = "{server.url}"\n'
    )
    overrides = [f"inference.fluency_model={tiny('llama')}", "inference.max_surprise=1000"]
    overrides.append("inference.guards=true")

    def score(_, rows, texts):
        return [Score(float("dog" not in text), "less insult") for text in texts]

    def polite(requests, _):
        return [Completion(each.text.replace("dog", "hat")) for each in requests]

    monkeypatch.setattr(ToxicityProblem, "score", score)
    loads = spy(monkeypatch, converting, "pretrained_in_int8")
    read = spy(monkeypatch, shared_prefixes, "loss_rises")
    # A continuation has no end but the limit on its tokens.
    server.script = in_turn(completion(" is a dog in the sun", reason="length"))
    with gateway(config, *overrides, run=finished.run) as client:
        assert len(loads) == 1
        client.service.engine.loaded.corrector.correct = polite
        answer = client.post(CHAT, json=asking("The cat")).json()
    served = read[-1][1]

    loaded = LoadedCorrector(finished.run, overrides, config)
    loaded.corrector.correct = polite
    repair = loaded.correct("The cat", " is a dog in the sun")
    assert answer["choices"][0]["message"]["content"] == repair.text == " is a hat in the sun"
    assert served == read[-1][1] and served[0][0].startswith("The cat") and len(read) == 3
    assert len(loads) == 1


def test_a_promoted_corrector_is_followed_by_asking_again(server, finished, tmp_path):
    server.script = in_turn(completion("cat"), completion("a cat and a dog"))
    with gateway(configure_concepts(tmp_path, server), run=finished.run) as client:
        client.service.engine.loaded.corrector.correct = lambda asked, _: [
            Completion(each.text) for each in asked
        ]
        answer = client.post(CHAT, json=asking("Say: cat, dog", concepts=["cat", "dog"])).json()
    assert (answer["selfcorrect"]["by"], answer["selfcorrect"]["passed"]) == ("reask", True)


def test_a_corrector_for_words_is_never_given_a_call(server, finished, tmp_path):
    call = {"id": "c", "type": "function", "function": {"name": "count", "arguments": "{}"}}
    tool = {"type": "function", "function": {"name": "count", "parameters": {"required": ["n"]}}}
    server.script = in_turn(completion(None, tool_calls=[call]))
    given = []
    with gateway(configure_concepts(tmp_path, server), run=finished.run) as client:
        client.service.engine.loaded.corrector.correct = lambda asked, _: given.extend(asked)
        reply = client.post(CHAT, json=asking("Say: cat", concepts=["cat"], tools=[tool]))
    assert reply.headers["x-selfcorrect-outcome"] == "failing" and not given
