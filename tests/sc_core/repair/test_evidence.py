"""The test that switches a kind of fault on."""

import random
from dataclasses import replace

import pytest

from sc_core.repair.confidence import most_wrong
from sc_core.repair.evidence import Evidence, Observation
from sc_core.repair.trust import kind_of, shared_words

WORDS = frozenset({"a", "b", "c", "d"})


def evidence_of(is_automatic=True, step="correct", **labels):
    listed = [(kind, label) for kind, own in labels.items() for label in own]
    return Evidence(
        WORDS,
        [Observation(step, kind, n, label, is_automatic) for n, (kind, label) in enumerate(listed)],
    )


def switched_on(evidence, min_right=0.8):
    return {kind for _, kind in evidence.trust(min_right).kinds}


@pytest.mark.parametrize(("labels", "wrong"), [(10, -1), (11, 0), (37, 3), (38, 4)])
def test_the_bound_is_clopper_and_pearsons(labels, wrong):
    assert most_wrong(labels, 0.8, 0.1) == wrong


def test_each_kind_stands_on_its_own_labels():
    assert switched_on(evidence_of(a=[True] * 30, b=[True, False] * 15)) == {"a"}
    assert switched_on(evidence_of(a=[True] * 10)) == set()
    assert switched_on(evidence_of(a=[True] * 11)) == {"a"}


def test_a_kind_that_was_never_seen_is_not_delivered():
    trust = evidence_of(a=[True] * 30).trust(0.8)
    assert trust.allows("correct", "a")
    assert not trust.allows("correct", "b") and not trust.allows("correct", "a; b")
    assert not trust.allows("rules", "a")


def test_a_bar_of_0_delivers_all_and_no_labels_deliver_nothing():
    assert Evidence().trust(0).allows("correct", "anything")
    assert not Evidence().trust(0.8).allows("correct", "anything")
    assert switched_on(evidence_of(is_automatic=False, a=[None] * 100)) == set()


def test_the_drafts_of_one_prompt_count_once():
    repeated = [replace(each, prompt=0) for each in evidence_of(a=[True] * 50).observations]
    assert switched_on(Evidence(WORDS, repeated)) == set()


def test_rare_kinds_are_pooled_but_one_that_is_wrong_does_not_ride_along():
    pooled = evidence_of(a=[True] * 9, b=[True] * 9, c=[True] * 9, d=[False])
    assert switched_on(pooled) == {"a", "b", "c"}


def test_labelling_only_the_easy_cases_proves_nothing():
    assert switched_on(evidence_of(is_automatic=False, a=[True, None] * 40)) == set()


def test_the_labels_that_are_said_to_be_needed_are_enough_and_no_fewer_are():
    def with_labels(count):
        return evidence_of(is_automatic=False, a=[False] + [True] * count + [None] * (59 - count))

    (finding,) = with_labels(0).findings(0.8)
    assert switched_on(with_labels(finding.needed)) == {"a"}
    assert switched_on(with_labels(finding.needed - 1)) == set()


def test_a_rows_own_words_are_no_part_of_a_kind():
    words = shared_words((str(n), f"no such column: c{n}") for n in range(5))
    assert kind_of("no such column: salary", words) == "no such column"
    assert "lovelace" not in kind_of("Lovelace has no such column", words)


SIZES = {"a": 60, "b": 30, "c": 8, "d": 8}


def simulated(seed, rate):
    rng = random.Random(seed)
    return {kind: [rng.random() < rate for _ in range(size)] for kind, size in SIZES.items()}


def test_just_under_the_bar_at_most_a_tenth_of_label_sets_switch_anything_on():
    on = [bool(switched_on(evidence_of(**simulated(seed, 0.79)))) for seed in range(1000)]
    assert 0 < sum(on) <= 100


def test_and_so_if_a_person_stops_labelling_as_soon_as_something_is_on():
    def is_ever_on(labels):
        # A look can only pass just before a wrong label, or at the end, if it passes at all.
        stops = {n for own in labels.values() for n, is_right in enumerate(own) if not is_right}
        for stop in sorted({n for n in stops if n >= 5} | {max(SIZES.values())}):
            so_far = {k: own[:stop] + [None] * (len(own) - stop) for k, own in labels.items()}
            if switched_on(evidence_of(is_automatic=False, **so_far)):
                return True
        return False

    assert 0 < sum(is_ever_on(simulated(seed, 0.79)) for seed in range(100)) <= 10


def test_well_over_the_bar_the_common_kind_is_nearly_always_switched_on():
    assert sum("a" in switched_on(evidence_of(**simulated(seed, 0.97))) for seed in range(100)) > 90
