"""Real failures: cutting a retry down to its fix, guessing a fix, and learning the fault back."""

import json
import random
import re

import pytest

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Row, Score
from sc_core.pairs.base import Draft, Logs, Pair
from sc_core.pairs.corruptions.kinds import Corrupter
from sc_core.pairs.corruptions.source import corrupt, study_failures
from sc_core.pairs.sources import text_makers
from sc_core.pairs.verdicts import Verdicts
from sc_core.problems.base import Problem
from sc_core.text.tokens import split

THINGS = ["trail", "road", "hill", "path", "track", "lane"]
PASSING = [f"The {thing} is {how} today." for thing in THINGS for how in ("wet", "long", "dry")]


def bans(phrase, feedback='remove the word "{}"'):
    def check(text):
        count = len(re.findall(rf"\b{phrase}\b", text, re.IGNORECASE))
        return 1 / (1 + count), feedback.format(phrase) if count else ""

    return check


def needs(*words):
    def check(text):
        missing = [word for word in words if word not in text]
        return 1 / (1 + len(missing)), "; ".join(f'add "{word}"' for word in missing)

    return check


@pytest.fixture
def logs_of(make_settings):
    def logs_of(check, failing, passing=PASSING, sources=()):
        """A failing row is a draft, or a draft and its retries."""

        class Checked(Problem):
            def score(self, rows, texts):
                return [Score(*check(text)) for text in texts]

        changes = {"loop.logs": True, "loop.spoiled": 60, "problem.target": 1}
        changes |= {"corrector.kind": "causal", "inference.fluency_model": ""}
        changes["loop.sources"] = list(sources)
        problem = Checked(make_settings(changes))
        logged = [[each] if isinstance(each, str) else each for each in (*failing, *passing)]
        rows = [
            Row(n, f"Answer request {n}.", [], draft, {"retries": retries})
            for n, (draft, *retries) in enumerate(logged)
        ]
        scores = problem.judge(rows, [row.draft for row in rows])
        return Logs.of(problem, [Draft(r, r.draft, s) for r, s in zip(rows, scores, strict=True)])

    return logs_of


def made_from(logs):
    """The texts of all sources, by how they were made."""
    texts = {}
    for source in text_makers(logs.problem.settings):
        surveyed = json.loads(json.dumps(source.survey(logs)))
        for made in source.texts(logs, surveyed, 0):
            texts.setdefault(made.source, []).append(made.text)
    return texts


def undone(logs, text):
    """All that the real fixes, in reverse, make of a text."""
    faults = study_failures(logs).faults
    corrupters = (
        Corrupter(logs.corpus, {}, "", split(text), random.Random(seed), faults)
        for seed in range(20)
    )
    return {each.corrupt("undo_fix") for each in corrupters} - {None}


@pytest.mark.parametrize(
    ("check", "draft", "retry", "fix"),
    [
        (
            needs("invoice"),
            "Dear friend, your bill has been ready since the start of the week.",
            "Hello friend, your invoice has been ready since the end of the week!",
            "Dear friend, your invoice has been ready since the start of the week.",
        ),
        (
            needs("invoice", "parcel"),
            "Dear friend, your bill is in the big box that we sent to you.",
            "Hello friend, your invoice is in the big parcel that we mailed to you.",
            "Dear friend, your invoice is in the big parcel that we sent to you.",
        ),
        (
            needs("PAID"),
            "Dear friend, your bill is paid in full.",
            "Hello friend, your bill is PAID in full.",
            "Dear friend, your bill is PAID in full.",
        ),
    ],
)
def test_a_retry_is_cut_down_to_what_the_checker_needs(logs_of, check, draft, retry, fix):
    made = made_from(logs_of(check, [(draft, retry)], ["The invoice is PAID, as is the parcel."]))
    assert (made["retry"], made["fix"]) == ([retry], [fix])
    assert not {"borrowed", "search"} & made.keys()


@pytest.mark.parametrize(
    "retry", ["Your invoice is ready.", "We have just sent an invoice by post, so look out for it."]
)
def test_a_retry_that_is_all_fix_or_another_answer_stays_whole(logs_of, retry):
    made = made_from(logs_of(needs("invoice"), [("Your bill is ready.", retry)], ["An invoice."]))
    assert made["retry"] == [retry] and "fix" not in made


def test_one_retry_teaches_its_fault_in_other_rows(logs_of):
    def check(text):
        return (0, "near TOP: syntax error") if "TOP" in text else (1, "")

    passing = [f"SELECT name FROM {thing} ORDER BY size LIMIT all" for thing in THINGS]
    draft = "SELECT TOP all name FROM pet ORDER BY age"
    logs = logs_of(check, [(draft, "SELECT name FROM pet ORDER BY age LIMIT all")], passing)
    assert undone(logs, passing[1]) == {"SELECT TOP all name FROM road ORDER BY size LIMIT all"}


def test_a_dropped_phrase_is_dropped_whatever_its_rare_words(logs_of):
    passing = [f"SELECT name FROM a JOIN {thing} USING (id) WHERE old" for thing in THINGS]
    failing = "SELECT name FROM a WHERE old", "SELECT name FROM a JOIN pet USING (id) WHERE old"
    logs = logs_of(needs("JOIN"), [failing], passing)
    other = "SELECT size FROM b JOIN lane USING (id) WHERE young"
    assert undone(logs, other) == {"SELECT size FROM b WHERE young"}


def test_a_persons_rewrite_teaches_its_fault_too(logs_of):
    logs = logs_of(bans("soaked"), ["The river path is soaked today."])
    assert undone(logs, PASSING[0]) == set()
    logs.rewrites = {logs.failing[0]: ["The river path is wet today!"]}
    assert undone(logs, PASSING[0]) == {"The trail is soaked today."}


@pytest.mark.parametrize("fact", ["48213907", "Priya Raman", "ada@example.com"])
def test_a_learned_fault_carries_no_fact_to_another_row(logs_of, fact):
    failing = [(f"The {t} is wet today for {fact}.", f"The {t} is wet today.") for t in THINGS]
    logs = logs_of(bans(fact), failing)
    stored = repr(study_failures(logs))
    corrupted = " ".join(made_from(logs).get("spoiled", []))
    for word in split(fact).words:
        assert word not in (stored + corrupted).lower()


@pytest.mark.parametrize(
    ("banned", "draft", "fixed"),
    [
        ("very", "It is very steep.", "It is steep."),
        ("very", "Very steep is the way.", "Steep is the way."),
        ("very", "It is very, very steep.", "It is steep."),
        ("very", "It is very steep and very far.", "It is steep and far."),
        ("frankly", "Frankly, it is steep.", "It is steep."),
        ("frankly", "It is, frankly, steep.", "It is steep."),
        ("of course", "It is steep, of course.", "It is steep."),
        ("kind of", "It is kind of steep.", "It is steep."),
    ],
)
def test_a_banned_word_that_nothing_else_has_is_deleted_and_planted(logs_of, banned, draft, fixed):
    made = made_from(logs_of(bans(banned), [draft]))
    assert made["search"] == [fixed]
    assert len(made["spoiled"]) >= len(PASSING)
    assert all(banned in text.lower() for text in made["spoiled"])


def test_a_banned_word_is_found_without_a_quote_once_several_rows_fail_by_it(logs_of):
    check = bans("very", "has a banned word")
    failing = [f"The {thing} is very wet today." for thing in THINGS[:3]]
    made = made_from(logs_of(check, failing))
    assert made["search"] == [text.replace("very ", "") for text in failing]
    assert "The path is very wet today." in made["spoiled"]
    assert "search" not in made_from(logs_of(check, failing[:2]))


@pytest.mark.parametrize("draft", ["SELECT count(*) nme FROM a", '{"name": "nme"}'])
def test_a_name_in_a_query_or_a_value_is_never_just_deleted(logs_of, draft):
    assert "search" not in made_from(logs_of(bans("nme"), [draft]))


def test_a_failing_draft_with_partial_credit_is_corrupted_only_by_a_new_first_fault(logs_of):
    failing = ["Your invoice came today.", "Your bill came today."]
    logs = logs_of(needs("invoice", "parcel"), failing, ["The invoice is in the parcel."])
    made, _ = corrupt(logs, study_failures(logs), {}, 60, 0)
    assert {each.parent for each in made} == {logs.failing[0], *logs.passing}
    assert all(each.parent.score.beats(each.score) for each in made)


@pytest.mark.parametrize(
    ("word", "second"),
    [("bill", "Your invoice is late now."), ("invoice", "Your invoice is late today!")],
)
def test_a_rewrite_is_taught_whole_and_as_its_fix_if_the_draft_failed(logs_of, word, second):
    logs = logs_of(needs("invoice"), [f"Your {word} is late now."], ["An invoice."])
    draft, rewrite = logs.drafts[0], "Your invoice is late today!"
    pair = Pair(0, "improve", "p", "w", "b", 0, 0, False, draft.text, rewrite, None)
    taught = Verdicts().teach(logs.problem, [(draft.row, pair)] * 4)
    assert [each.better for each in taught] == [rewrite, second] * 2


OWN = """
def swap(row, text):
    return [text.replace("wet", "soaked"), text.replace("soaked", "wet"), text + " "]

def broken(row, text):
    return [len(text)]
"""


def test_a_users_own_function_makes_faults_and_fixes(logs_of, tmp_path):
    (file := tmp_path / "own.py").write_text(OWN)
    check, failing = bans("soaked"), ["It is soaked."]
    logs = logs_of(check, failing, ["We are wet.", "We are dry."], [f"{file}:swap"])
    made = made_from(logs)
    assert (made["own_fault"], made["own_fix"]) == (["We are soaked."], ["It is wet."])
    assert logs.dropped["dropped_own_texts_neither_fault_nor_fix"] == 3
    with pytest.raises(SelfcorrectError, match=r"loop.sources: .*broken, on row 1, returned"):
        made_from(logs_of(check, failing, sources=[f"{file}:broken"]))
