import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.models import byte_tokenizer, piece_tokenizer

from sc_core.correctors.editing.choosing import Chooser
from sc_core.correctors.editing.explaining import explain, marked_up
from sc_core.correctors.editing.pieces import Pieces, own_pieces, train_pieces
from sc_core.correctors.editing.realizing import Realizer, Style
from sc_core.correctors.editing.refining import Draft, refine
from sc_core.correctors.editing.text import Token, words
from sc_core.correctors.editing.windows import paired_windows, windows
from sc_core.data.records import Decoding

SPLITTERS = [
    words,
    Pieces(piece_tokenizer().backend_tokenizer, 1, range(5)).split,
    Pieces(byte_tokenizer().backend_tokenizer, 0, []).split,
    own_pieces(train_pieces(["the cat's café"], "", 40)).split,
]
any_text = st.one_of(
    st.text(), st.lists(st.sampled_from([*"aé我.'( \n\t", "cat", "[SEP]"])).map("".join)
)


@given(any_text, st.sampled_from(SPLITTERS), st.booleans())
def test_keeping_everything_is_the_text_itself(text, split, repair_case):
    assert Realizer(Style(), repair_case).realize(text, split(text), split(text)) == text


@pytest.mark.parametrize(
    ("draft", "edited", "text"),
    [
        ("She owns two cat.", [0, 1, 2, "cats", 4], "She owns two cats."),
        ("Ann sang. She danced.", [0, 1, "and", 3, 4, 5], "Ann sang and she danced."),
        ("He sang and Ann danced.", [0, 1, ".", "so", 3, 4, 5], "He sang. So Ann danced."),
        ("We met Ann.", [0, 1, 2, "and", "ann", "left", 3], "We met Ann and Ann left."),
        ("  Well, we left ", [2, 3], "  We left "),
        ("a (big) cat", [0, 1, "very", 2, 3, 4], "a (very big) cat"),
        ("a (big) cat", [0, 2, 4], "a big cat"),
        ("one\ntwo three", [0, "four", 2], "one\nfour three"),
        ("press it .", [0, "DEL", "now", 2], "press DEL now ."),
        ("we do not", [0, "don", "'", "t"], "we don't"),
        ("我喜欢苹里", [0, 1, 2, 3, "果"], "我喜欢苹果"),
        ("", ["a", "cat", "."], "A cat."),
    ],
)
def test_spaces_and_capitals_around_an_edit(draft, edited, text):
    source = words(draft)
    tokens = [source[each] if isinstance(each, int) else Token(each) for each in edited]
    assert Realizer(Style.learn([], ()), True).realize(draft, source, tokens) == text


def test_an_initial_keeps_its_capital_in_the_middle_of_a_sentence():
    draft = "Ann sang. O'Brien danced."
    source = words(draft)
    edited = [*source[:2], Token("and"), *source[3:]]
    fused = Realizer(Style(common=["o"]), True).realize(draft, source, edited)
    assert fused == "Ann sang and O'Brien danced."


def test_the_style_of_tokenized_text_is_learned():
    style = Style.learn(["we left , then ate ."] * 2, ())
    source = words("we left")
    assert (
        Realizer(style, True).realize("we left", source, [*source, Token("."), Token("ok")])
        == "we left . ok"
    )


def test_a_trained_vocabulary_is_the_same_every_time_and_writes_its_own_words():
    first, second = (train_pieces(["the cat sat, then the cats ran"], "", 30) for _ in range(2))
    pieces = own_pieces(first)
    split = pieces.split("cats then hat")
    assert first.to_str() == second.to_str()
    assert [pieces.written(t.id).key for t in split] == [t.key for t in split]


@given(any_text, any_text, st.integers(1, 6))
def test_windows_lose_nothing_and_fit(text, better, room):
    parts, pairs = windows(text, lambda _: 1, room), paired_windows(text, better, lambda _: 1, room)
    assert "".join(parts) == text and all(len(words(part)) <= room for part in parts)
    assert [old for old, _ in pairs] == parts and "".join(new for _, new in pairs) == better


def test_windows_end_with_sentences():
    assert paired_windows("A b. C d e. F", "A b. C e. F!", lambda _: 1, 4) == [
        ("A b.", "A b."), (" C d e.", " C e."), (" F", " F!"),
    ]  # fmt: skip


def test_passes_stop_at_the_first_repeat_and_at_the_cap():
    script = {"grey": "gray", "gray": "grey"}
    drafts = [Draft(text, [], Chooser(), cap=7) for text in ("grey", "a b", "")]
    refine(
        drafts, lambda live: [script.get(d.text, d.text and f"{d.text}.") for d in live], len, 99
    )
    assert [(d.text, d.passes) for d in drafts] == [("gray", 2), ("a b....", 5), ("", 1)]


def test_keep_bias_threshold_and_forcing():
    logits = torch.tensor([[0.4, 0.55, 0.05], [0.7, 0.1, 0.2], [0.05, 0.05, 0.9]]).log()
    assert Chooser().choose(logits) == [1, 0, 2]
    assert (
        Chooser(keep_bias=0.2).choose(logits) == Chooser(threshold=0.6).choose(logits) == [0, 0, 2]
    )
    assert [Chooser(forced=n).choose(logits) for n in (1, 2)] == [[1, 2, 2], [1, 1, 2]]
    assert Chooser(threshold=0.6).sees_no_error(torch.zeros(3)) and not Chooser().sees_no_error(
        logits
    )
    sampler = Chooser(decoding=Decoding("sample"), rng=random.Random(0))
    assert {sampler.choose(logits)[1] for _ in range(50)} == {0, 1, 2}


def test_an_explanation_shows_each_kind_of_edit():
    edits = explain("today we all eat fish.", "we all ate fish today.")
    assert marked_up(edits) == "[<today<]we all [-eat-] {+ate+} fish {>today>}."


@given(any_text, any_text)
def test_an_explanation_spells_the_text_and_accounts_for_the_draft(draft, text):
    def spelled(*left_out):
        return "".join(e["text"] for e in explain(draft, text) if e["action"] not in left_out)

    assert spelled("delete", "move_from") == text
    assert "".join(spelled("insert", "move_to").split()) == "".join(draft.split())
