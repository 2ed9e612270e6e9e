from dataclasses import replace
from types import SimpleNamespace

import pytest

from sc_core.data.records import Completion, Row, Score
from sc_core.evaluation.outcomes import Outcome, bleu, compare, describe_outcomes
from sc_core.metrics.bootstrap import mean_with_interval
from sc_core.problems import build_problem
from sc_core.repair import loop
from sc_core.repair.candidates import Candidate, Trajectory
from sc_core.repair.drafts import judged
from sc_core.repair.policy import Policy, all_steps
from sc_core.repair.steps.drawing import REDRAWS
from sc_core.repair.tools import Tools

ROW = Row(1, "Say", columns={"concepts": ["cat", "dog", "sun"]})


class Script:
    """A corrector and a generator with fixed answers; the last one repeats."""

    def __init__(self, settings, *texts):
        self.settings, self.texts, self.asked = settings, list(texts), []

    def next(self):
        text = self.texts.pop(0) if len(self.texts) > 1 else self.texts[0]
        return text if isinstance(text, Completion) else Completion(text)

    def correct(self, requests, decoding):
        self.asked += [(request.text, request.feedback, decoding.mode) for request in requests]
        return [self.next() for _ in requests]

    def generate(self, prompts, decoding, samples, seeds):
        self.asked += prompts
        return [[self.next() for _ in range(samples)] for _ in prompts]


def unaided(step, trajectory, script):
    tools = Tools(build_problem(script.settings), script, lambda: script)
    loop.repair([trajectory], Policy([step], tools, steered=False))


@pytest.fixture
def play(make_settings):
    def play(draft, *texts, step="correct", **inference):
        settings = make_settings(
            {"loop.feedback": True} | {f"inference.{k}": v for k, v in inference.items()}
        )
        problem, script = build_problem(settings), Script(settings, *texts)
        trajectory = Trajectory.begin(ROW, judged(problem, [ROW], [Completion(draft)])[0], 0)
        costs = loop.repair([trajectory], Policy([step], Tools(problem, script, lambda: script)))
        return SimpleNamespace(
            answer=trajectory.answer.text,
            texts=[attempt.text for attempt in trajectory.tried[1:]],
            calls=sum(each["corrector_calls"] + each["generator_calls"] for each in costs),
            asked=script.asked,
        )

    return play


def test_the_best_text_is_returned_and_rounds_go_on_from_it(play):
    game = play("cat", "cat dog", "ok", "dog sun")
    assert game.answer == "cat dog"
    assert [asked[:2] for asked in game.asked] == [
        ("cat", "add dog, sun"),
        *[("cat dog", "add sun")] * 2,
    ]
    assert play("cat", "ok", "no", "dog").answer == "cat"


def test_rounds_stop_at_the_target(play):
    assert play("cat dog sun", "ok").calls == 0
    assert play("cat", "cat dog sun", "ok").texts == ["cat dog sun"]


@pytest.mark.parametrize("step", ["correct", "resampling"])
def test_a_seen_text_costs_a_call_but_no_round(play, step):
    game = play("cat", "cat", "dog", "dog", "cat", "sun", "ok", step=step, decode="greedy")
    assert (game.texts, game.calls) == (["dog", "sun", "ok"], 6)
    stuck = play("cat", "cat", step=step)
    assert (stuck.texts, stuck.calls) == ([], REDRAWS + 1)


def test_resampling_gets_a_call_for_each_beam(play):
    game = play("ok", "cat", "cat dog", "sun", step="resampling", decode="beam", beams=3, rounds=1)
    assert (game.answer, game.calls) == ("cat dog", 3)


def test_reasking_shows_the_generator_its_text_and_the_feedback(play):
    (conversation,) = play("cat dog", "cat dog sun", step="reasking").asked
    assert conversation[1]["content"] == "cat dog" and "add sun" in conversation[2]["content"]


@pytest.mark.parametrize(
    ("texts", "answer", "calls"),
    [
        (["grey"], "grey", 1),
        (["gray", "grey"], "gray", 2),
        ([Completion("gr", cut_off=True)], "grey", 1),
    ],
)
def test_without_a_value_it_stops_at_a_repeat_and_takes_no_cut_off_text(
    make_settings, texts, answer, calls
):
    script, trajectory = (
        Script(make_settings(), *texts),
        Trajectory.begin(ROW, Candidate("grey"), 0),
    )
    unaided("correct", trajectory, script)
    assert trajectory.answer.text == answer
    assert [asked[1:] for asked in script.asked] == [(None, "greedy")] * calls


@pytest.mark.parametrize(
    ("texts", "answer", "declined"),
    [(["a cat ("], "a cat", 1), (["a dog", "a dog ("], "a dog", 0), (["a (", "a dog"], "a dog", 0)],
)
def test_without_a_value_the_guards_still_hold(make_settings, texts, answer, declined):
    settings = make_settings({"inference.guards": True, "inference.fluency_model": ""})
    trajectory = Trajectory.begin(ROW, Candidate("a cat"), 0)
    unaided("correct", trajectory, Script(settings, *texts))
    assert (trajectory.answer.text, bool(trajectory.declined)) == (answer, declined)


def test_without_a_value_resampling_is_a_majority_vote(make_settings):
    settings, trajectory = make_settings(), Trajectory.begin(ROW, Candidate("a"), 0)
    unaided("voting", trajectory, Script(settings, "b", "c", "b"))
    assert [trajectory.tried[place].text for place in trajectory.chosen] == list("aaab")


def outcomes(before, after):
    return [
        Outcome(
            str(n),
            Row(n, ROW.prompt, columns=ROW.columns),
            "a b",
            Score(old),
            "a b" if old == new else "a c",
            Score(new),
            Score(0),
        )
        for n, (old, new) in enumerate(zip(before, after, strict=True))
    ]


def test_metrics_worked_by_hand(make_settings):
    listed = outcomes([0, 1, 1, 0.5], [1, 0.25, 1, float("nan")])
    metrics = describe_outcomes(listed, build_problem(make_settings()), [(2.0, 2)] * 4)
    expected = {
        "value": 0.75,
        "at_target": 0.5,
        "fixed": 1,
        "broken": 1,
        "unchanged": 1,
        "unscored": 1,
    }
    assert {key: metrics[key] for key in expected} == expected
    assert (metrics["similarity"], metrics["perplexity"]) == (0.625, pytest.approx(2.71828))
    assert bleu(["a b c d e", "x"], [["a b c d e", "f"], []]) == pytest.approx(100)


def test_the_interval_is_paired():
    spread = [n / 40 for n in range(30)]
    ours, theirs = outcomes(spread, [v + 0.01 for v in spread]), outcomes(spread, spread)
    assert [
        compare(a, b, 1.0)["verdict"] for a, b in [(ours, theirs), (theirs, ours), (ours, ours)]
    ] == [
        "ahead",
        "behind",
        "no clear difference",
    ]
    mean, (low, high) = mean_with_interval((str(n), n % 2) for n in range(400))
    assert (mean, high - low) == (0.5, pytest.approx(2 * 1.96 * 0.025, abs=0.01))


@pytest.fixture
def by_policy(make_settings):
    def by_policy(draft, steps, corrections, retries, steered=True, row=ROW, **inference):
        changes = {f"inference.{k}": v for k, v in ({"rounds": 1} | inference).items()}
        settings = make_settings({"loop.feedback": True} | changes)
        problem = build_problem(settings)
        corrector, generator = Script(settings, *corrections), Script(settings, *retries)
        first = judged(problem, [row], [Completion(draft)])[0] if draft else Candidate("")
        each = Trajectory.begin(row, first, 0)
        tools = Tools(problem, corrector, lambda: generator)
        spent = loop.repair([each], Policy(all_steps(steps), tools, steered))
        return SimpleNamespace(
            answer=each.answer.text,
            declined=each.declined,
            corrected=[asked[0] for asked in corrector.asked],
            asked=generator.asked,
            calls=sum(costs["generator_calls"] for costs in spent),
        )

    return by_policy


def test_a_policy_stops_at_the_step_that_reaches_the_target(by_policy):
    steps = ["correct", "reask", "resample"]
    assert by_policy("cat", steps, ["cat dog sun"], ["no"]).calls == 0
    game = by_policy("cat", steps, ["cat dog"], ["sun dog cat", "no"])
    assert (game.answer, game.calls) == ("sun dog cat", 1)
    assert [turn["content"] for turn in game.asked[0]][1:] == [
        "cat dog",
        "Feedback: add sun\nGive only the corrected answer.",
    ]


def test_a_policy_keeps_the_best_text_and_pays_one_call_a_retry(by_policy):
    game = by_policy("cat dog", ["resample", "resample"], [], ["no"], decode="beam")
    assert (game.answer, game.calls, game.asked) == ("cat dog", 2, ["Say", "Say"])


def test_a_retry_is_corrected_but_no_text_twice(by_policy):
    steps = ["correct", "resample", "correct"]
    game = by_policy("cat", steps, ["no", "dog sun cat"], ["dog sun"])
    assert (game.answer, game.corrected) == ("dog sun cat", ["cat", "dog sun"])
    assert by_policy("cat", steps, ["no"], ["ok"]).corrected == ["cat"]


def test_what_the_guards_decline_goes_to_the_generator_as_it_was(by_policy):
    guards = {"guards": True, "fluency_model": ""}
    game = by_policy("cat", ["correct", "reask"], ["cat dog"], ["cat dog sun"], **guards)
    assert (game.asked[0][1]["content"], game.answer, game.declined) == ("cat", "cat dog sun", None)
    game = by_policy("cat", ["correct", "reask"], ["cat dog"], ["no"], **guards)
    assert (game.answer, game.declined) == ("cat", "none")


def test_nothing_is_paid_where_no_value_could_choose(by_policy):
    assert by_policy("cat", ["correct", "reask"], ["no"], ["ok"], steered=False).calls == 0
    assert by_policy(None, ["resample"], [], ["cat dog sun"]).calls == 0


def test_a_retry_hears_the_whole_conversation(by_policy):
    chat = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Say"}]
    game = by_policy("cat", ["resample", "reask"], [], ["no"], row=replace(ROW, conversation=chat))
    assert game.asked[0] == chat == game.asked[1][:2]
