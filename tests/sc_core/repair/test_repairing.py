"""The search among a corrector's edits, and the guards on what it may return."""

import math
import time
from concurrent.futures import Future

import pytest

from sc_core.correctors.base import Corrector, Proposal, Proposer
from sc_core.data.records import Completion, Row
from sc_core.models.decoding import shared_prefixes
from sc_core.problems import build_problem
from sc_core.repair import fluency_models, loop
from sc_core.repair.candidates import EarlyRetry, Trajectory
from sc_core.repair.drafts import judged
from sc_core.repair.policy import Policy
from sc_core.repair.racing import LATEST_DRAFTS, TrackRecord
from sc_core.repair.tools import Tools

DRAFT = "Dear Ada, your bill (number 7) has been ready since Monday, and we will send it by post."
GOOD = DRAFT.replace("bill", "invoice")
THREE_TERMS = {"bill": "invoice", "post": "courier", "ready": "due"}
#: Each holds the term, and so passes the value.
HARMFUL = {
    "drops": "Dear Ada, your invoice.",
    "adds": f"{GOOD} Also, every customer who pays late must expect lawyers at the door tomorrow.",
    "garbles": GOOD.replace("7)", "7"),
}


class Rewriter(Corrector):
    """Writes the first text that `edits` gives for the one that it is shown."""

    learn = save = load = None

    def __init__(self, settings, edits):
        super().__init__(settings)
        self.edits, self.requests = edits, []

    def correct(self, requests, decoding):
        self.requests += requests
        return [Completion(next(iter(self.edits(each.text)), each.text)) for each in requests]


class Ranker(Rewriter, Proposer):
    """Proposes them all, with their probabilities."""

    def propose(self, request, most):
        self.requests.append(request)
        return [Proposal(text, math.log(p)) for text, p in self.edits(request.text).items()][:most]


@pytest.fixture
def repair(make_settings):
    def run(edits, changes=None, draft=DRAFT, terms=None, kind=Ranker, **policy):
        settings = make_settings(
            {
                "problem.kind": "custom",
                "problem.values": [{"use": "terms"}],
                "loop.logs": True,
                "loop.feedback": True,
                "inference.fluency_model": "",
            }
            | (changes or {})
        )
        problem, corrector = build_problem(settings), kind(settings, edits)
        row = Row(1, "Write to Ada.", [], draft, {"terms": terms or {"bill": "invoice"}})
        trajectory = Trajectory.begin(row, judged(problem, [row], [Completion(draft)])[0], 0)
        rounds = loop.repair([trajectory], Policy(["correct"], Tools(problem, corrector), **policy))
        return trajectory, rounds, corrector.requests

    return run


def one_term_at_a_time(text):
    return {text.replace(old, new): 0.3 for old, new in THREE_TERMS.items() if old in text}


def only(proposals):
    return lambda text: proposals if text == DRAFT else {}


@pytest.mark.parametrize("kind", [Ranker, Rewriter])
@pytest.mark.parametrize("reason", HARMFUL)
def test_a_harmful_fix_is_declined_with_its_reason(repair, reason, kind):
    edits = only({HARMFUL[reason]: 0.9})
    guarded, _, _ = repair(edits, kind=kind)
    assert (guarded.answer.text, guarded.declined) == (DRAFT, reason)
    unguarded, _, _ = repair(edits, {"inference.guards": False}, kind=kind)
    assert (unguarded.answer.text, unguarded.declined) == (HARMFUL[reason], None)


@pytest.mark.parametrize("kind", [Ranker, Rewriter])
def test_a_small_fix_passes_the_guards(repair, kind):
    found, _, requests = repair(only({GOOD: 0.9}), kind=kind)
    assert (found.answer.text, found.answer.score.value, found.declined) == (GOOD, 1, None)
    assert requests[0].feedback == 'use "invoice" for "bill"'


@pytest.mark.parametrize("stutter", ["invoice invoice", "invoice,,", "invoice,."])
def test_a_fix_that_stutters_is_declined(repair, stutter):
    found, _, _ = repair(only({DRAFT.replace("bill", stutter): 0.9}))
    assert found.declined == "garbles"


def test_a_fix_may_not_drop_most_of_a_text_that_has_no_spaces(repair):
    draft = "尊敬的客户，您的账单已于周一准备完毕，我们将通过邮局寄给您。"
    good = draft.replace("账单", "发票")
    for text, returned in (("您的发票。", draft), (good, good)):
        found, _, _ = repair(lambda _, text=text: {text: 0.9}, draft=draft, terms={"账单": "发票"})
        assert found.answer.text == returned


def test_a_less_likely_fix_is_taken_when_the_likelier_ones_do_harm(repair):
    found, _, _ = repair(only(dict.fromkeys(HARMFUL.values(), 0.3) | {GOOD: 0.1}))
    assert (found.answer.text, found.declined) == (GOOD, None)


def test_the_likeliest_fix_that_passes_wins(repair):
    edits = {DRAFT.replace("bill", "note"): 0.6, GOOD: 0.3, f"Invoice: {DRAFT}": 0.1}
    found, _, _ = repair(only(edits))
    # The edit that the value ruled out leaves its probability to the others.
    assert (found.answer.text, found.answer.confidence) == (GOOD, pytest.approx(0.3 / (1 - 0.6)))


@pytest.mark.parametrize(
    ("reason", "loosened"),
    [("drops", {"inference.max_dropped": 10.0}), ("adds", {"inference.max_added": 10.0})],
)
def test_a_limit_can_be_loosened(repair, reason, loosened):
    assert repair(only({HARMFUL[reason]: 0.9}), loosened)[0].answer.text == HARMFUL[reason]


def test_a_long_shot_is_declined(repair):
    edits = only({GOOD: 0.05})
    found, _, _ = repair(edits, {"inference.min_confidence": 0.1})
    assert (found.answer.text, found.declined) == (DRAFT, "unsure")
    assert repair(edits, {"inference.min_confidence": 0.01})[0].answer.text == GOOD


@pytest.mark.parametrize("kind", [Ranker, Rewriter])
def test_with_no_fix_the_draft_comes_back_and_says_so(repair, kind):
    found, _, _ = repair(only({DRAFT.replace("bill", "note"): 0.9}), kind=kind)
    assert (found.answer.text, found.declined) == (DRAFT, "none")


@pytest.mark.parametrize("kind", [Ranker, Rewriter])
def test_a_passing_draft_never_reaches_the_corrector(repair, kind):
    found, _, requests = repair(lambda text: {f"{text}!": 1.0}, draft=GOOD, kind=kind)
    assert (found.answer.text, found.declined, requests) == (GOOD, None, [])


@pytest.mark.parametrize("kind", [Ranker, Rewriter])
def test_several_rounds_mend_several_faults_and_a_half_mended_draft_is_declined(repair, kind):
    edits, terms = one_term_at_a_time, THREE_TERMS
    found, _, requests = repair(edits, {"inference.rounds": 3}, terms=terms, kind=kind)
    assert found.answer.text == GOOD.replace("post", "courier").replace("ready", "due")
    assert [a.score.value for a in found.tried] == pytest.approx([0, 1 / 3, 2 / 3, 1])
    assert {request.feedback.count("use ") for request in requests} == {3, 2, 1}

    short, _, _ = repair(edits, {"inference.rounds": 2}, terms=terms, kind=kind)
    assert (short.answer.text, short.declined) == (DRAFT, "none")


def test_without_guards_the_best_half_mended_text_is_returned(repair):
    changes = {"inference.rounds": 2, "inference.guards": False}
    found, _, _ = repair(one_term_at_a_time, changes, terms=THREE_TERMS)
    assert found.answer.score.value == pytest.approx(2 / 3)


def test_two_edits_are_found_where_the_first_alone_gains_nothing(repair):
    half = DRAFT.replace("bill", "sales")
    whole = DRAFT.replace("bill", "sales invoice")
    steps = {DRAFT: {half: 0.5}, half: {whole: 0.5}}
    found, _, _ = repair(lambda text: steps.get(text, {}), terms={"bill": "sales invoice"})
    assert found.answer.text == whole


def test_small_drops_may_not_add_up_over_the_rounds(repair):
    words = [f"word{number}" for number in range(36)]
    terms = ["one", "two", "three", "four"]

    def edits(text):
        missing = next(term for term in terms if term not in text)
        return {" ".join([*text.split()[4:], missing]): 0.9}

    changes = {"inference.max_dropped": 1.0}
    assert repair(edits, changes, " ".join(words), terms[:1])[0].answer.score.value == 1
    found, _, _ = repair(edits, changes, " ".join(words), terms)
    assert found.answer.text == " ".join(words) and found.declined


def test_the_value_checks_no_more_edits_than_it_may(repair):
    def edits(text):
        return {text + " so" * count: 0.01 for count in range(1, 100)}

    _, rounds, _ = repair(edits, {"inference.checks": 8, "inference.rounds": 2})
    assert rounds[0]["checks"] == 8 and 0 < rounds[1]["checks"] <= 8


def test_of_several_corrections_that_pass_the_one_that_reads_best_is_taken(repair, monkeypatch):
    texts = [f"{DRAFT} invoice", HARMFUL["garbles"], GOOD, DRAFT + "!"]
    monkeypatch.setattr(fluency_models, "_loaded", lambda _: None)
    monkeypatch.setattr(
        shared_prefixes,
        "loss_rises",
        lambda _, pairs, __: [(6.0 * (". " in b), 0) for _, b in pairs],
    )

    def answer(candidates):
        written = iter(texts)
        changes = {"corrector.kind": "causal", "inference.candidates": candidates}
        changes |= {"inference.fluency_model": "some/model"}
        trajectory, rounds, _ = repair(lambda _: [next(written)], changes, kind=Rewriter)
        return trajectory.answer.text, rounds[0]["corrector_calls"]

    assert [answer(1), answer(4)] == [(texts[0], 1), (GOOD, 4)]


def test_the_fluency_model_reads_only_what_could_still_win_and_no_passage_twice(
    repair, monkeypatch
):
    read = []

    def rises(_model, pairs, prompt):
        read.extend(pairs if prompt else [])
        return [(4.0 * ("good" not in new and "invoice" in new), 0) for _, new in pairs]

    monkeypatch.setattr(fluency_models, "_loaded", lambda _: None)
    monkeypatch.setattr(shared_prefixes, "loss_rises", rises)
    words = ["odd", "new", "old", "good", *(f"w{n}" for n in range(9))]
    texts = {GOOD.replace("invoice", f"{w} invoice"): 0.5 ** (n + 1) for n, w in enumerate(words)}
    fluent = {"inference.fluency_model": "some/model"}
    assert repair(only(texts), fluent)[0].answer.text == list(texts)[3]
    assert 4 <= len(read) < len(texts)

    read.clear()
    draft = ". ".join(f"Here is the {word} of today" for word in THREE_TERMS)
    assert repair(one_term_at_a_time, fluent, draft, THREE_TERMS)[0].answer.score.value == 1
    assert len(read) == 3


def test_the_prompt_helps_to_rank_but_saves_no_edit_that_reads_badly(repair, monkeypatch):
    texts = {GOOD.replace("invoice", f"{word} invoice"): 0.4 for word in ("odd", "new", "old")}

    def rises(_model, pairs, prompt):
        losses = {"odd": 0, "new": 2, "old": 1} if prompt else {"odd": 50, "new": 0, "old": 3}
        assert prompt in ("", "Write to Ada.")
        return [(sum(losses.get(word, 0) for word in new.split()), 0) for _, new in pairs]

    monkeypatch.setattr(fluency_models, "_loaded", lambda _: None)
    monkeypatch.setattr(shared_prefixes, "loss_rises", rises)
    found, _, _ = repair(only(texts), {"inference.fluency_model": "some/model"})
    assert "old invoice" in found.answer.text


def test_a_search_that_is_out_of_time_stops_and_says_so(repair):
    def slowly(text):
        time.sleep(0.05)
        return one_term_at_a_time(text)

    assert repair(slowly, terms=THREE_TERMS)[0].answer.score.value == 1
    found, rounds, requests = repair(slowly, terms=THREE_TERMS, search_seconds=0.01)
    assert (found.answer.text, found.declined, len(requests)) == (DRAFT, "late", 1)
    assert sum(costs["out_of_time"] for costs in rounds) == 1


@pytest.mark.parametrize(("rank", "checks"), [(3, 16), (30, 48)])
def test_a_long_draft_gets_further_edits_only_if_none_of_the_first_few_passes(repair, rank, checks):
    draft = DRAFT + " We thank you for your patience." * 10
    texts = [draft + " so" * count for count in range(1, 200)]
    texts[rank] = draft.replace("bill", "invoice")
    found, rounds, _ = repair(lambda _: dict.fromkeys(texts, 0.004), draft=draft)
    assert found.answer.text == texts[rank] and 16 <= rounds[0]["checks"] <= checks


@pytest.mark.parametrize(("whole", "edits"), [(True, 1), (False, 2)])
def test_of_further_edits_only_a_whole_repair_goes_before_a_likelier_step(repair, whole, edits):
    draft = DRAFT + " The client will pay." + " We thank you for your patience." * 10
    step, other_step = draft.replace("bill", "invoice"), draft.replace("client", "customer")
    repaired = step.replace("client", "customer")
    idle = {draft + " so" * count: 0.02 for count in range(1, 20)}
    first = {step: 0.4} | idle | {repaired if whole else other_step: 0.01}
    found, _, _ = repair(
        {draft: first, step: {repaired: 0.9}}.__getitem__,
        draft=draft,
        terms={"bill": "invoice", "client": "customer"},
    )
    assert (found.answer.text, found.answer.edits) == (repaired, edits)


@pytest.mark.parametrize(("passes", "step", "calls"), [(True, "reask", 1), (False, "correct", 2)])
def test_a_search_ends_between_rounds_if_its_early_retry_passes(make_settings, passes, step, calls):
    settings = make_settings(
        {
            "problem.kind": "custom",
            "problem.values": [{"use": "terms"}],
            "inference.fluency_model": "",
            "inference.checks": 16,
        }
    )
    draft, reply = "The client has the bill.", Future()
    half, whole = "The client has the invoice.", "The customer has the invoice."

    def edits(text):
        if text == draft:  # The reply comes during the first round.
            reply.set_result(Completion(whole if passes else draft))
        return {half if text == draft else whole: 0.9}

    class Racing(Tools):
        def start_retries(self, step, trajectories):
            return [EarlyRetry(step, each.current, reply, reply.result) for each in trajectories]

    problem, corrector = build_problem(settings), Ranker(settings, edits)
    row = Row(1, "Write.", [], draft, {"terms": {"bill": "invoice", "client": "customer"}})
    found = Trajectory.begin(row, judged(problem, [row], [Completion(draft)])[0], 0)
    record = TrackRecord(frozenset())
    for _ in range(LATEST_DRAFTS):
        record.add(found.draft.score.feedback, is_delivered=False)
    policy = Policy(["correct", "reask"], Racing(problem, corrector), track_record=record)
    rounds = loop.repair([found], policy)
    assert (found.answer.text, found.answer.step, len(corrector.requests)) == (whole, step, calls)
    assert sum(each["overtaken"] for each in rounds) == passes
