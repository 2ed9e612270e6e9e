"""What the guards read off a text, with and without the fluency model."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sc_core.base.errors import TransientError
from sc_core.metrics.perplexity import load_scorer, text_losses
from sc_core.models.decoding import shared_prefixes
from sc_core.problems import build_problem
from sc_core.repair import fluency, fluency_models
from sc_core.repair.fluency import LOST_WORD, REWRITE_REACH, Change, Reader, Window, windows
from sc_core.repair.guards import assess, objection
from sc_core.text.edits import changed_part
from sc_core.text.feedback import faults
from sc_core.text.tokens import split

QUERY = "SELECT name FROM pets"
CHATTER = f"{QUERY} \\end. I hope that this helps you, and do ask me again if it does not."


def surprises(settings, changes):
    return Reader(settings, "").surprises(changes)


@pytest.fixture
def settings(make_settings, tiny):
    changes = {"inference.guards": True, "inference.fluency_model": str(tiny("causal"))}
    return make_settings(changes | {"compute.precision": "float32"})


@pytest.mark.parametrize(
    ("feedback", "text", "reason"),
    [
        ('unrecognized token: "\\"', QUERY, None),
        ('unrecognized token: "\\"', "SELECT name", "drops"),
        ("incomplete input", QUERY, "drops"),
        ('near "FROM": syntax error', "SELECT name", "drops"),
    ],
)
def test_only_chatter_from_the_quoted_mark_on_may_be_cut(settings, feedback, text, reason):
    assert objection(settings, "Which pets?", CHATTER, feedback, text) == reason


PIECES = st.lists(st.sampled_from([*"ab(),'\n我", " ", " ", "cat", "e\u0301"])).map("".join)


@given(PIECES, PIECES, PIECES, PIECES)
def test_the_changed_part_holds_every_token_that_differs(head, old, new, tail):
    whole = split(head + old + tail), split(head + new + tail)
    part = changed_part(whole[0], whole[1].string)
    lost, gained = (Counter(before.keys) for before in whole)
    lost.subtract(part[0].keys)
    gained.subtract(part[1].keys)
    assert lost == gained


def test_a_bracket_is_closed_by_one_far_from_the_edit(settings):
    draft = f"(Note: {'a long way ' * 20}to go."
    assert objection(settings, "", draft, None, draft.replace("go.", "go).")) is None
    assert objection(settings, "", draft, None, draft.replace("go.", "(go.")) == "garbles"


@pytest.mark.parametrize(
    ("text", "feedback", "reason"),
    [
        ("We met at noon It rained all day. We left early.", "too many sentences", "garbles"),
        ("We met at noon. It rained We left early.", "too many sentences", "garbles"),
        ("We met at noon It rained all day We left early", "too many sentences", "garbles"),
        ("We met at noon. We left early.", "too many sentences", None),
        ("We met at noon, and it rained all day. We left early.", "too many sentences", None),
        ("We met at noon. It rained all day. We left early", "too many sentences", None),
        ("We met at noon It rained all day We left early", 'remove every "."', None),
    ],
)
def test_a_full_stop_may_not_simply_be_left_out(settings, text, feedback, reason):
    draft = "We met at noon. It rained all day. We left early."
    assert objection(settings, "", draft, feedback, text) == reason


def test_a_quote_may_hold_a_quote():
    (fault,) = faults('must start with "Say: "good day". Be brief", not "Hello"')
    assert fault.subjects == ('Say: "good day". Be brief', "Hello")


@pytest.mark.parametrize(
    ("kind", "most_nodes"),
    [("llama", 24), *((kind, 384) for kind in ("llama", "causal", "sliding", "lfm2", "mamba"))],
)
def test_any_causal_model_gives_each_text_the_loss_that_it_has_alone(
    settings, tiny, monkeypatch, kind, most_nodes
):
    monkeypatch.setattr(shared_prefixes, "MOST_NODES", most_nodes)
    model = load_scorer(tiny(kind), settings, "inference.fluency_model")
    texts = ["the cat sat", "the cat ran off", "", "the dog sat", "a dog", "the cat sat", "the"]
    texts += ["pens in a box", "maps of the sun", "his hat and her cup"]
    alone = dict(zip(texts, text_losses(model, texts), strict=True))
    pairs = list(pairwise(texts))
    assert shared_prefixes.loss_rises(model, pairs) == [
        (pytest.approx(alone[new][0] - alone[old][0], abs=1e-3), alone[new][1] - alone[old][1])
        for old, new in pairs
    ]


def test_the_fluency_model_reads_about_the_same_in_8_bits(settings, tiny):
    settings = settings.replace("inference", fluency_model=tiny("llama"))
    window = Window("a cat", "a dog")
    exact, rounded = Reader(settings, ""), Reader(settings.replace("compute", precision="auto"), "")
    for reader in (exact, rounded):
        reader.read([window])
    assert 0 < abs(exact.rises[window].loss - rounded.rises[window].loss) < 0.5


@pytest.mark.parametrize(
    ("draft", "is_english"),
    [
        ("Die folgenden Schritte sind in dieser Ansicht nicht enthalten.", False),
        ("Le relevé est envoyé par courrier chaque mois.", False),
        ("Счёт отправляется по почте каждый месяц.", False),
        ("尊敬的客户，您的账单已于周一准备完毕。", False),
        ("Dear Jürgen Müller, your bill for the café is ready.", True),
        ("WRITTEN IN CAPITALS ONLY", True),
        ("", True),
    ],
)
def test_the_default_fluency_model_follows_the_drafts_language(
    make_settings, settings, monkeypatch, draft, is_english
):
    monkeypatch.setattr(fluency_models, "_has_multilingual_model", lambda: True)
    default = make_settings()
    wanted = default.inference.fluency_model if is_english else fluency_models.MULTILINGUAL_MODEL
    assert Reader(default, draft).model.name == wanted
    assert Reader(settings, draft).model.name == settings.inference.fluency_model


def test_with_no_network_a_draft_in_another_language_is_still_read(
    make_settings, monkeypatch, caplog
):
    def fail(*_):
        raise TransientError("could not download")

    monkeypatch.setattr(fluency_models, "find_model", fail)
    uncached = fluency_models._has_multilingual_model.__wrapped__
    monkeypatch.setattr(fluency_models, "_has_multilingual_model", uncached)
    default = make_settings()
    assert Reader(default, "das ist nicht gut so").model.name == default.inference.fluency_model
    assert "Set inference.fluency_model" in caplog.text


def test_a_change_of_words_is_read_at_every_place_and_one_of_marks_at_a_few():
    draft = " ".join(f"On day {day}, the old bird sang in a tree by the road." for day in range(9))
    assert len(Change.of(draft, draft.replace(",", "")).windows) == fluency.MOST_PLACES
    assert len(Change.of(draft, draft.replace("day", "night")).windows) == 9


def test_threads_may_share_the_fluency_model(settings):
    asked = [[Change.of("the cat sat", "the " + "dog " * count)] for count in range(1, 13)]
    alone = [surprises(settings, each) for each in asked]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda each: surprises(settings, each), asked)) == alone


@pytest.fixture
def five_nats_a_word(monkeypatch):
    def losses(_model, pairs, _prompt):
        longer = [len(new.split()) - len(old.split()) for old, new in pairs]
        return [(5.0 * count, count) for count in longer]

    monkeypatch.setattr(fluency_models, "_loaded", lambda _: None)
    monkeypatch.setattr(shared_prefixes, "loss_rises", losses)


def test_losing_a_word_is_never_a_gain_in_fluency(settings, five_nats_a_word):
    assert surprises(settings, [Change.of("a rare bird sang", "a bird sang", None)]) == [LOST_WORD]


def test_a_passage_that_the_feedback_dictates_is_no_surprise(settings, five_nats_a_word):
    old, new = "It rains", "It rains so take your coat"
    told, untold = (Change.of(old, new, said) for said in ('end with "so take your coat"', "go on"))
    assert surprises(settings, [told, untold]) == [0, 10]


def test_a_rewrite_is_read_to_its_last_edit_and_padding_earns_nothing(settings, five_nats_a_word):
    draft = "A dog runs over the wide green field behind the old farm of my aunt"
    short = draft.replace("dog", "big dog")
    found = assess(build_problem(settings), "", draft, None, [short, f"{short} and so on"])
    assert [each.cost for each in found] == [5, 20]


def test_every_edit_of_a_long_rewrite_is_read_in_a_short_passage(settings, five_nats_a_word):
    draft = "A dog runs. " + "The sun is up. " * 200 + "A cat sits."
    text = draft.replace("dog", "big dog").replace("cat", "very, very old cat")
    assert windows(draft, text, REWRITE_REACH) == [
        ("A dog runs.", "A big dog runs."),
        ("A cat sits.", "A very, very old cat sits."),
    ]
    assert assess(build_problem(settings), "", draft, None, [text])[0].cost == 20


@pytest.fixture
def a_needs_a_noun(monkeypatch):
    """`fool` is rare, and `a` is seldom followed by `and`."""

    def loss(text):
        words = text.split()
        return len(words) + 9 * words.count("fool") + 8 * list(pairwise(words)).count(("a", "and"))

    def losses(_model, pairs, _prompt):
        return [(loss(b) - loss(a), len(b.split()) - len(a.split())) for a, b in pairs]

    monkeypatch.setattr(fluency_models, "_loaded", lambda _: None)
    monkeypatch.setattr(shared_prefixes, "loss_rises", losses)


def test_a_gap_is_not_hidden_by_the_rareness_of_the_lost_word(settings, a_needs_a_noun):
    draft = "He is a fool and a fool driver"
    texts = [
        "He is a and a fool driver",
        "He is a fool and a driver",
        "He is a man and a fool driver",
    ]
    found = assess(build_problem(settings), "", draft, None, texts)
    assert [each.objection for each in found] == ["garbles", None, None]


@pytest.mark.parametrize(("continues", "reason"), [(True, "garbles"), (False, None)])
def test_a_continuation_is_read_after_its_prompt(settings, a_needs_a_noun, continues, reason):
    problem = build_problem(settings)
    problem.continues_prompt = continues
    (found,) = assess(problem, "He is a", " fool and so am I", None, [" and so am I"])
    assert found.objection == reason


def test_an_edit_made_in_two_places_is_as_surprising_as_its_worse_place(settings, monkeypatch):
    def losses(_model, pairs, _prompt):
        return [(12.0 * ("a quickly car" in new), 0) for _, new in pairs]

    monkeypatch.setattr(fluency_models, "_loaded", lambda _: None)
    monkeypatch.setattr(shared_prefixes, "loss_rises", losses)
    draft = "He ran fast down the long hill today. It was a fast car."
    once, twice = (Change.of(draft, draft.replace("fast", "quickly", n), None) for n in (1, 2))
    assert surprises(settings, [once, twice]) == [LOST_WORD, 12 + LOST_WORD]
