"""An edit keeps every byte outside it, in any script or markup."""

import re

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sc_core.text.edits import Edit, Spacing, differences
from sc_core.text.tokens import split

PIECES = [
    *[
        "cat",
        "Größe",
        "e\u0301te\u0301",
        "кошка",
        "مرحبا",
        "שָׁלוֹם",
        "नमस्ते",
        "猫が",
        "ภาษา",
        "한국어",
    ],
    *["👩‍👩‍👧", "🇩🇪", "1️⃣", "\u200b", "\u200f", "\ufeff", "\0", "don't", "t.name", "3.14"],
    *["<b>", "</b>", "&amp;", "**", "```", "- ", "| ", '"', "{", "}", "\\n", ", ", ". ", "。"],
    *[" ", " ", " ", "  ", "\t", "\n", "\r\n", "\r", "\n \n", "\n    ", "\xa0", "\u3000", "\u2028"],
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=30).map("".join)
SPACING = Spacing([split('He said, "a cat" (t.name) is **big**, he said. 猫が好き。')])


@st.composite
def edited(draw):
    """A text, and up to three edits of it with a token between them."""
    text = split(draw(texts))
    ends = sorted(draw(st.lists(st.integers(0, len(text)), min_size=2, max_size=6)))
    edits = []
    for start, end in zip(ends[::2], ends[1::2], strict=False):
        if not edits or start > edits[-1].end:
            edits.append(Edit(start, end, draw(st.sampled_from(["", "new", "新", ",", "a b"]))))
    return text, edits


@settings(max_examples=300)
@given(texts)
def test_only_white_space_lies_between_tokens(string):
    text = split(string)
    gaps = [text.gap(place) for place in range(len(text) + 1)]
    assert not "".join(gaps).strip()
    tokens = [text.slice(place, place + 1) for place in range(len(text))]
    assert "".join(gap + token for gap, token in zip(gaps, [*tokens, ""], strict=True)) == string


@pytest.mark.parametrize("grapheme", ["👩‍👩‍👧", "🇩🇪", "e\u0301", "שָׁ", "น้ำ"])
def test_no_edit_can_begin_inside_a_character(grapheme):
    assert split(f"a {grapheme} b").tokens == ("a", grapheme, "b")


@settings(max_examples=500)
@given(edited())
def test_only_the_span_and_the_spaces_beside_it_change(case):
    text, edits = case
    pattern, free = "", 0
    for start, end, new in edits:
        kept = text.string[free : text.spans[start - 1][1] if start else 0]
        pattern += rf"{re.escape(kept)}[^\S\n]*{re.escape(new)}[^\S\n]*"
        free = text.spans[end][0] if end < len(text) else len(text.string)
    assert re.fullmatch(pattern + re.escape(text.string[free:]), SPACING.apply(text, edits))


@settings(max_examples=300)
@given(texts, texts)
def test_a_word_for_a_word_keeps_the_spaces_beside_it_too(before, after):
    text = split(f"{before}old{after}")
    assume((span := (len(before), len(before) + 3)) in text.spans)
    place = text.spans.index(span)
    assert SPACING.apply(text, [Edit(place, place + 1, "new")]) == f"{before}new{after}"


@pytest.mark.parametrize(
    ("draft", "edit", "expected"),
    [
        ("a big cat", (1, 2, ""), "a cat"),
        ("a cat.", (2, 2, "sleeps"), "a cat sleeps."),
        ("so he left", (1, 1, ","), "so, he left"),
        ("select name", (1, 1, "t."), "select t.name"),
        ("if a:\n    old b\n", (4, 5, ""), "if a:\n    b\n"),
        ("if a:\r\n\tb", (4, 4, "new"), "if a:\r\n\tnew b"),
        ("猫が好き。", (2, 2, "大"), "猫が大好き。"),
        ("  a cat ", (2, 2, "sleeps"), "  a cat sleeps "),
    ],
)
def test_new_words_are_spaced_as_in_the_logs(draft, edit, expected):
    assert SPACING.apply(split(draft), [Edit(*edit)]) == expected


@given(*[st.lists(st.sampled_from(["a", "b", "B", "猫", ",", "("]), max_size=12).map(" ".join)] * 2)
def test_the_differences_of_two_texts_turn_one_into_the_other(old, new):
    made = SPACING.apply(split(old), differences(split(old), split(new)))
    assert split(made).tokens == split(new).tokens
