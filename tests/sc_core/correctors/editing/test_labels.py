"""The examples and invariants of each model's labels."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import LCSseq

from sc_core.correctors.editing.corrector import Inexpressible
from sc_core.correctors.editing.editnts import programs
from sc_core.correctors.editing.felix import plans
from sc_core.correctors.editing.felix.plans import with_word_starts
from sc_core.correctors.editing.lasertagger.tags import Tags, added_phrases, shared_phrases
from sc_core.correctors.editing.levenshtein.expert import expert
from sc_core.correctors.editing.pie import edits as pie
from sc_core.correctors.editing.pie.noise import Noise
from sc_core.correctors.editing.shared import commonest_shared
from sc_core.correctors.editing.text import Token, words
from sc_core.data.records import Example

# Few different words, so that repeats and empty sides are common.
texts = st.lists(st.sampled_from(["a", "b", "cat", "cats", "."]), max_size=8).map(" ".join)
tokens = texts.map(words)


def said(found):
    return " ".join(token.text for token in found)


def test_levenshtein_example():
    way = expert(words("we is late"), words("we are very late"))
    assert way.deletions == [0, 1, 0] and list(map(said, way.insertions)) == ["", "are very", ""]


@given(tokens, tokens)
def test_one_expert_round_reaches_the_target_at_the_least_cost(draft, target):
    way = expert(draft, target)
    common = LCSseq.similarity(said(draft).split(), said(target).split())
    assert said(way.apply(draft)) == said(target)
    assert sum(way.deletions) + sum(map(len, way.insertions)) == len(draft + target) - 2 * common


KNOWN = ["a", "b", "cat", "cats", ".", "bought", "early"]


def numbered(found):
    return [
        t._replace(id=programs.FIRST_WORD + KNOWN.index(t.text)) if t.text in KNOWN else t
        for t in found
    ]


def test_editnts_example():
    program = programs.write_program(
        words("we purchased milk today"), numbered(words("we bought milk today"))
    )
    assert program == [programs.KEEP, programs.FIRST_WORD + 5, programs.DELETE, programs.STOP]


@given(tokens, tokens)
def test_every_program_round_trips_and_stop_alone_copies(source, target):
    program = programs.write_program(source, numbered(target))
    assert said(programs.interpret(source, program, KNOWN)) == said(target)
    assert programs.interpret(source, [programs.STOP], KNOWN) == source


@given(tokens, st.lists(st.sampled_from([0, 1, 2, 7, 8])))
def test_the_pointer_never_goes_back(source, program):
    places = [t.place for t in programs.interpret(source, program, KNOWN) if t.place is not None]
    assert places == sorted(set(places))


@pytest.mark.parametrize(
    ("source", "target", "names"),
    [
        (
            "Ann sang . She danced .",
            "Ann sang and danced .",
            "KEEP KEEP DELETE|and DELETE KEEP KEEP KEEP",
        ),
        ("we left", "we left early", "KEEP KEEP KEEP|early"),
        ("a ran . b sat .", "b sat and a ran .", "KEEP KEEP SWAP KEEP KEEP DELETE|and KEEP"),
    ],
)
def test_lasertagger_examples(source, target, names):
    tags = Tags([["and"], ["early"]], may_swap=True)
    labels = tags.label(words(source), words(target))
    assert " ".join(map(tags.name, labels)) == names
    assert said(tags.apply(words(source), labels)) == target


def test_an_untaggable_pair_names_its_missing_phrase():
    with pytest.raises(Inexpressible) as fault:
        Tags([["small"]], True).label(words("big big dog"), words("small small dog"))
    assert (fault.value.reason, fault.value.detail) == ("untaggable", "small small")


def test_the_vocabulary_is_the_commonest_runs_that_many_rows_add():
    targets = ["a And b", "a and b", "a and b", "a and b or so", "a b or so"]
    added = [shared_phrases(words("a b"), words(target)) for target in targets]
    assert commonest_shared(enumerate(added), 2) == [("and",)]
    assert commonest_shared([(0, phrases) for phrases in added], 2) == []


@given(tokens, tokens, st.randoms(use_true_random=False))
def test_accepted_pairs_round_trip_and_any_tags_invent_no_word(source, target, rng):
    tags = Tags(dict.fromkeys(added_phrases(source, target)), may_swap=True)
    made = tags.apply(source, [rng.randrange(len(tags)) for _ in range(len(source) + 1)])
    assert {t.text for t in made} <= {t.text for t in source} | {w for p in tags.phrases for w in p}
    try:
        labels = tags.label(source, target)
    except Inexpressible:
        return
    assert said(tags.apply(source, labels)) == said(target)


def test_pie_example():
    source, target = words("she walk at school"), words("she walks to the school .")
    edits = pie.Edits(pie.shared_phrases(source, target))
    assert list(map(said, edits.phrases)) == ["to the", "."] and len(set(pie.TRANSFORMS)) == 58
    plural = 2 + pie.TRANSFORMS.index(("", "s"))
    assert edits.label(source, target) == [0, 0, plural, edits.replace, edits.append + 1, 0]


def test_pie_drops_long_insertions_copies_for_unlisted_ones_and_skips_unfit_transforms():
    edits = pie.Edits([])
    with pytest.raises(Inexpressible, match="long_insertion"):
        edits.label(words("a"), words("a b c d"))
    assert edits.label(words("a cat"), words("a dog")) == [0] * 4
    assert said(edits.apply(words("cat"), [0, 2 + pie.TRANSFORMS.index(("ing", "")), 0])) == "cat"


@given(tokens, tokens)
def test_pairs_that_pie_covers_round_trip(source, target):
    edits = pie.Edits(list(dict.fromkeys(pie.shared_phrases(source, target))))
    if max(len(phrase) for _, phrase in pie.differences(source, target)) <= 2:
        assert said(edits.apply(source, edits.label(source, target))) == said(target)


def test_synthetic_errors_are_of_all_four_kinds():
    pairs = [("go at home", "go to home"), ("see cat", "see the cat"), ("um yes", "yes")]
    noise = Noise([Example("", worse, None, better) for worse, better in pairs])
    made = {noise.spoil("she ate to the", random.Random(seed)) for seed in range(300)}
    assert {
        "she ate to the",
        "she ate to",
        "she eats to the",
        "she ate at the",
        "um she ate to the",
    } <= made


def plan_for(source, target, link):
    chain, inserted = link(said(source).split(), said(target).split())
    plan = plans.Plan(chain, [len(inserted.get(place, [])) for place in range(len(source) + 2)])
    return plan, [Token(target[n].text) for own in inserted.values() for n in own]


def test_felix_example():
    plan, fillings = plan_for(words("today we eat"), words("we ate today"), plans.link)
    assert (plan.chain, plan.successors(), said(fillings)) == ([0, 2, 1, 4], [2, 4, 1, 0, 0], "ate")
    assert plan.layout() == [2, plans.MASK, plans.OPEN, 3, plans.CLOSE, 1]


@given(tokens, tokens, st.sampled_from([plans.link, plans.link_in_order]))
def test_gold_plans_round_trip(source, target, link):
    plan, fillings = plan_for(source, target, link)
    assert said(plan.apply(source, fillings)) == said(target)
    assert link is plans.link or plan.chain == sorted(plan.chain)


def test_a_replacement_hangs_on_the_first_piece_that_it_replaces():
    old, new = ["sang", ".", "She", "danced"], ["sang", "and", "danced"]
    assert plans.link_in_order(old, new) == ([0, 1, 4, 5], {2: [1]})


@given(tokens.flatmap(lambda own: st.tuples(st.just(own), st.permutations(own))))
def test_a_permutation_needs_no_insertion(pair):
    assert plan_for(*pair, plans.link)[1] == []


@given(st.sets(st.integers(1, 8)), st.integers(0, 999), st.integers(1, 15))
def test_any_logits_give_a_permutation_of_the_kept(middle, seed, beams):
    rng, kept = np.random.default_rng(seed), [0, *sorted(middle), 9]
    logits = np.where(rng.random((10, 10)) < 0.3, -np.inf, rng.normal(size=(10, 10)))
    chain = plans.best_chain(logits, kept, beams)
    assert (chain[0], chain[-1], sorted(chain)) == (0, 9, kept)


def test_the_beam_finds_what_greedy_pointing_misses():
    logits = np.array([[0, -1, -2, -9], [0, 0, -9, -1], [0, -1, 0, -9], [0, 0, 0, 0.0]])
    assert [plans.best_chain(logits, [0, 1, 2, 3], n) for n in (1, 2)] == [
        [0, 1, 2, 3],
        [0, 2, 1, 3],
    ]
    assert plans.best_chain(logits * np.nan, [0, 1, 2, 3], 2) is None


def test_an_unlisted_phrase_can_be_cut_to_its_listed_start():
    tags, source = Tags([["."], [".", "she"]], True), words("Ann sang and danced")
    target = tags.nearest(source, words("Ann sang well , . . danced"))
    assert said(target) == "Ann sang danced"
    target = tags.nearest(source, words("Ann sang . She then danced"))
    assert said(tags.apply(source, tags.label(source, target))) == "Ann sang . she danced"


@pytest.mark.parametrize(
    ("kept", "masks", "chain"),
    [
        ([0, 1, 4, 5], [0] * 6, [0, 1, 2, 3, 4, 5]),
        ([0, 3, 5], [0] * 6, [0, 2, 3, 5]),
        ([0, 1, 4, 5], [0, 1, 0, 0, 0, 0], [0, 1, 4, 5]),
        ([0, 1, 2, 4, 5], [0] * 6, [0, 1, 2, 4, 5]),
        ([0, 1, 5], [0] * 6, [0, 1, 5]),
    ],
)
def test_felix_glues_no_word_end_to_another_word(kept, masks, chain):
    source = [Token("more"), Token("wre"), Token("st", True), Token("lers", True)]
    assert with_word_starts(kept, masks, source) == chain
