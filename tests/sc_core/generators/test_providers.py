"""The generator and the judge against each provider's errors and reply shapes."""

import functools

import pytest
from support.logs import warnings_said
from support.mock_server import remote_generator
from support.providers import PROVIDERS, THOUGHT
from support.recipes import table_rows

from sc_core.data.records import Decoding, Row
from sc_core.problems import build_problem

SAMPLE = Decoding("sample", 0.8, top_p=0.9)


@pytest.fixture(params=PROVIDERS)
def provider(request, server):
    server.script = PROVIDERS[request.param]
    return request.param


@pytest.fixture
def remote(provider, server, make_settings):
    return functools.partial(remote_generator, server, make_settings)


@pytest.mark.parametrize(("thinking", "limit"), [(False, 128), (None, 4096), (True, 4096)])
def test_every_prompt_gets_its_samples_and_each_refusal_is_said_once(
    remote, server, thinking, limit
):
    generator = remote(thinking=thinking, max_new_tokens=limit, stop=["END"])
    with warnings_said() as said:
        drafts = generator.generate(list("abc"), SAMPLE, 2, range(3))
        before = len(server.requests)
        generator.generate(["d"], SAMPLE, 1, [0])
    assert [[draft.text for draft in own] for own in drafts] == [["Plum."] * 2] * 3
    assert len(server.requests) == before + 1
    assert len({line.split("`")[1] for line in said}) == len(said)
    last = server.requests[-1]
    assert last.get("max_tokens", last.get("max_completion_tokens")) == limit


def test_a_limit_spent_on_reasoning_is_cut_off_and_explained(remote):
    with warnings_said() as said:
        drafts = remote().generate(["a", "b"], Decoding(), 1, [0, 0])
    assert [(draft.text, draft.cut_off) for (draft,) in drafts] == [("", True)] * 2
    assert sum("generator.max_new_tokens, or set generator.thinking" in s for s in said) == 1


def test_bad_rows_are_skipped_and_the_others_go_on(remote, provider):
    prompts = ["forbidden", "endless", "a"]
    drafts = remote(thinking=False, concurrency=1).generate(prompts, SAMPLE, 2, range(3))
    blocked = {"OpenAI": "refused", "vLLM": None}.get(provider, "filtered")
    assert [[draft.skipped for draft in own] for own in drafts] == [
        [blocked] * 2,
        ["too_long"] * 2,
        [None] * 2,
    ]
    assert all(draft.text == ("" if draft.skipped else "Plum.") for own in drafts for draft in own)


def test_the_judge_grades(provider, server, make_settings):
    judge = {"use": "judge", "criteria": "Be exact.", "model": "m", "base_url": server.url}
    values = [judge | {"thinking": False}]
    problem = build_problem(make_settings({"problem.kind": "custom", "problem.values": values}))
    graded, endless = problem.judge([Row(1, "Plan."), Row(2, "Plan.")], ["Soon.", "endless"])
    assert (graded.value, graded.feedback) == (0.6, "Add a date.")
    assert endless.value is None and "too_long" in endless.error


@pytest.mark.parametrize("provider", ["Gemini"], indirect=True)
def test_reasoning_that_only_the_total_shows_is_counted(remote):
    ((draft,),) = remote(max_new_tokens=4096).generate(["a"], Decoding(), 1, [0])
    assert (draft.input_tokens, draft.tokens) == (7, 3 + THOUGHT)


def test_the_documented_switch_outlives_the_parameters_that_it_conflicts_with(
    remote, server, provider
):
    switches = {
        name: switch for name, _, switch, _ in table_rows("reference/generators.md", "Provider")
    }
    remote(thinking=True, max_new_tokens=4096).generate(["a"], Decoding(), 1, [0])
    assert switches[provider].strip("`") in server.requests[-1]
