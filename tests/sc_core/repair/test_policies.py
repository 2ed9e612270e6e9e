from dataclasses import replace

import pytest

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Completion, Row
from sc_core.evaluation.costs import Measured, choose, describe, matching_retry
from sc_core.evaluation.shipping import verdict
from sc_core.evaluation.trials import Result, Trials, candidates
from sc_core.problems import build_problem
from sc_core.repair import loop
from sc_core.repair.candidates import Trajectory
from sc_core.repair.drafts import judged
from sc_core.repair.policy import Policy, all_steps
from sc_core.repair.tools import Tools
from sc_core.settings.sections import CostSettings
from selfcorrect.report.shipping import shipping_notes

WORDS = ["cat", "dog", "sun"]
CORRECT, RETRY, BOTH = ("correct",), ("resample",), ("correct", "resample")
#: A retry costs 0.002 and takes two seconds; a correction costs 0.0001 and takes a tenth.
PRICES = CostSettings(input_price=1.0, output_price=10.0, machine_price=3.6, retry_seconds=2.0)


class Models:
    """The generator says the words that its seed picks. The corrector can only add `sun`."""

    def __init__(self, settings):
        self.settings, self.calls = settings, 0

    def generate(self, prompts, decoding, samples, seeds):
        self.calls += len(prompts)
        said = (" ".join(w for n, w in enumerate(WORDS) if seed >> 2 * n & 3) for seed in seeds)
        return [[Completion(text or "no", tokens=3, input_tokens=5)] for text in said]

    def correct(self, requests, decoding):
        return [Completion(f"{request.text} sun") for request in requests]


@pytest.fixture
def world(make_settings):
    settings = make_settings({"inference.rounds": 1})
    problem, models = build_problem(settings), Models(settings)

    def drafts(count, **columns):
        rows = [Row(n, f"Say {n}", columns={"concepts": WORDS} | columns) for n in range(count)]
        firsts = judged(
            problem, rows, [Completion(["cat", "cat dog"][n % 2]) for n in range(count)]
        )
        return [Trajectory.begin(row, first, 0) for row, first in zip(rows, firsts, strict=True)]

    return problem, models, drafts


def test_a_trial_gives_what_following_the_policy_gives_and_pays_no_retry_twice(world):
    problem, models, drafts = world
    tools, policies = Tools(problem, models, lambda: models), candidates(["resample"])
    trials = Trials(drafts(40), Policy([], tools))
    results = {policy: trials.results(policy) for policy in policies}
    assert models.calls == trials.costs["generator_calls"]
    assert models.calls == sum(each.calls for each in results[RETRY * 6])
    assert len({sum(each.value for each in found) for found in results.values()}) > 4
    for policy, found in results.items():
        followed = drafts(40)
        spent = loop.repair(followed, Policy(all_steps(policy), tools))
        assert [each.answer.text for each in followed] == [each.text for each in found]
        assert sum(c["generator_tokens"] for c in spent) == sum(r.output_tokens for r in found)


def test_recorded_retries_end_with_the_log_and_their_tokens_are_estimated(world):
    problem, models, drafts = world
    trials = Trials(drafts(1, retries=["dog cat"]), Policy([], Tools(problem, models)))
    (found,) = trials.results(RETRY * 3)
    assert (found.text, found.calls, found.steps) == ("dog cat", 1, RETRY)
    assert (found.input_tokens, found.output_tokens) == (2, 2)
    assert trials.costs["generator_calls"] == 0


def measured(corrects, retries, count=100):
    """A tenth of the drafts fail. Each function says which of them a step mends."""

    def result(n, policy):
        found = Result("", 0.0)
        for step in policy:
            if not found.value:
                mends = corrects(n) if step == "correct" else retries(n)
                found = replace(found, value=float(mends), steps=(*found.steps, step))
        calls, corrections = found.steps.count("resample"), found.steps.count("correct")
        spent = {"input_tokens": 1000 * calls, "output_tokens": 100 * calls}
        return replace(found, calls=calls, other_seconds=0.1 * corrections, **spent)

    results = {p: [result(n, p) for n in range(count)] for p in [(), CORRECT, RETRY, BOTH]}
    ids, passing = list(map(str, range(count))), 9 * count
    seconds = {"correct": [0.1]}
    return Measured(1.0, 10 * count, passing, count, passing, ids, [0.0] * count, results, seconds)


HALF_AND_MOST = measured(lambda n: n % 2, lambda n: n % 5 > 0)


def test_metrics_match_those_worked_by_hand():
    found = describe(HALF_AND_MOST, BOTH, PRICES)
    assert (found["at_target"], found["calls"]) == pytest.approx((0.99, 0.05))
    assert found["money"] == pytest.approx(100 * 0.0001 + 50 * 0.002)
    assert found["money_interval"][0] < found["money"] < found["money_interval"][1]
    assert (found["p50"], describe(HALF_AND_MOST, RETRY, PRICES)["p95"]) == (0, 2)
    assert found["p95_interval"] == pytest.approx([0.1, 2.1])
    assert "p95" not in describe(HALF_AND_MOST, RETRY, CostSettings())


@pytest.mark.parametrize(
    "budget, policy",
    [
        ({}, BOTH),
        ({"max_calls": 0.04}, CORRECT),
        ({"max_money": 0.1}, CORRECT),
        ({"max_money": 0.12}, BOTH),
        ({"max_seconds": 0.05}, ()),
    ],
)
def test_the_most_value_within_the_budget_is_chosen(budget, policy):
    cost = PRICES.model_copy(update=budget)
    tried = replace(HALF_AND_MOST, with_intervals=False)
    described = [describe(tried, each, cost) for each in tried.results]
    ours = choose(described, cost)
    assert (tuple(ours["policy"]), matching_retry(described, ours)["policy"]) == (policy, [*RETRY])


def test_a_corrector_that_adds_nothing_loses_to_plain_retrying():
    useless = replace(measured(lambda n: False, lambda n: n % 2), with_intervals=False)
    for cost in (PRICES, CostSettings(max_calls=1.0)):
        described = [describe(useless, policy, cost) for policy in useless.results]
        assert choose(described, cost)["policy"] == [*RETRY]


@pytest.mark.parametrize(
    "tried, ours, said, why",
    [
        (HALF_AND_MOST, BOTH, "ship", "better"),
        (HALF_AND_MOST, CORRECT, "do not ship", "worse"),
        (HALF_AND_MOST, RETRY, "do not ship", "unused"),
        (measured(lambda n: n % 2, lambda n: True), BOTH, "ship", "cheaper"),
        (measured(lambda n: False, lambda n: n % 2), BOTH, "do not ship", "no cheaper"),
        (measured(lambda n: n % 2, lambda n: n % 4 < 2), CORRECT, "cannot tell", "unclear"),
        (measured(lambda n: True, lambda n: False, 29), CORRECT, "cannot tell", "too few"),
    ],
)
def test_verdicts(tried, ours, said, why):
    found = verdict(tried, ours, RETRY, PRICES, 4.5)
    assert (found["verdict"], found["why"]) == (said, why)
    notes = shipping_notes(found | {"policy": [*ours], "rival": [*RETRY], "recorded": False})
    assert notes[-1].startswith(f"Verdict: {said}: ")


@pytest.mark.parametrize(
    "ours, tried, is_said", [(BOTH, 60, True), (BOTH, 100, False), (CORRECT, 60, False)]
)
def test_metrics_that_want_more_recorded_retries_are_said_to_be_left_out(ours, tried, is_said):
    found = verdict(HALF_AND_MOST, ours, RETRY, PRICES, 4.5)
    found |= {"policy": ours, "rival": RETRY, "recorded": True, "tried": tried, "short": 100}
    assert any("left out" in line for line in shipping_notes(found)) == is_said


def test_the_saving_and_the_payback_match_those_worked_by_hand():
    found = verdict(HALF_AND_MOST, BOTH, RETRY, PRICES, 4.5)
    assert (found["saving"], found["payback_requests"]) == (pytest.approx(0.09), 50_000)
    unpriced = verdict(HALF_AND_MOST, BOTH, RETRY, CostSettings(), 0.0)
    assert (unpriced["saving"], unpriced["payback_requests"]) == (pytest.approx(50), None)


def test_repairs_that_pass_but_are_wrong_are_not_shipped():
    rights = {BOTH: [n % 2 == 0 and n % 5 > 0 for n in range(100)]}
    rights[RETRY] = [n % 5 > 0 for n in range(100)]
    found = verdict(HALF_AND_MOST, BOTH, RETRY, PRICES, 4.5, rights)
    assert (found["verdict"], found["measure"], found["lead"]) == ("do not ship", "right", -0.4)


@pytest.mark.parametrize(
    "keys, fault",
    [
        ({"cost.input_price": 1, "cost.output_price": 1}, "cost.machine_price"),
        ({"cost.max_money": 1}, "cost.machine_price"),
        ({"cost.machine_price": 1}, "cost.input_price"),
        ({"cost.machine_price": 1, "cost.input_price": 1, "generator.model": "m"}, "set both"),
    ],
)
def test_prices_that_would_make_one_side_free_are_refused(make_settings, keys, fault):
    with pytest.raises(SelfcorrectError, match=fault):
        make_settings(keys)
