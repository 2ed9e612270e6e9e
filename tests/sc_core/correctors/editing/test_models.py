"""The five correctors, with tiny networks."""

import itertools
import shutil
from collections import Counter

import pytest
import torch
from safetensors.torch import load_file, save_file
from support.editing import KINDS, as_examples, corrected, edit_settings, fit, prepared
from support.models import WORDS

from sc_core.base.errors import SelfcorrectError
from sc_core.correctors import build_corrector
from sc_core.correctors.editing.pie.edits import TRANSFORMS
from sc_core.data.records import Completion, Decoding, Example, Request

# An insertion, a deletion and a replacement in every pair.
PAIRS = [
    (f"we eat {a} today {b}", f"we ate the {a} {b}")
    for a, b in itertools.permutations(WORDS[:5], 2)
]
ODD = ["Meet ꙮ at noon", "NASA's  café,\tПривет", " [SEP] <s> ", "", "x" * 300, "cat " * 200]


def one_pass(kind):
    """PIE would edit its own output again, having seen no good text among these pairs."""
    return {"inference.passes": 1} if kind == "pie" else {}


@pytest.fixture
def make(make_settings, tiny):
    def make(kind, pairs=PAIRS, changes=None, **options):
        return prepared(
            make_settings(edit_settings(kind, tiny, **options) | (changes or {})), pairs
        )

    return make


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in KINDS),
        ("lasertagger", {"decoder": "autoregressive"}),
        ("felix", {"insertion": "infilling", "reorder": False}),
        ("editnts", {"class_weights": True, "part_of_speech": "dictionary"}),
        ("levenshtein", {"exit_layer": 1}),
    ],
)
def test_it_fits_twenty_pairs_alone_as_in_a_batch(make, kind, options):
    corrector = make(kind, changes=one_pass(kind), **options)
    assert fit(corrector, PAIRS)
    draft, better = PAIRS[0]
    assert corrected(corrector, draft) == [better]
    assert (
        corrected(corrector, draft, "", f"{draft} and a big small cup", draft)[::3] == [better] * 2
    )


@pytest.mark.parametrize("kind", KINDS)
def test_it_reads_the_feedback_and_edits_only_the_draft(make, kind):
    pairs = [
        Example("the pen", draft, word, f"{draft} {word}")
        for draft in ("a cat", "a hat", "a cup")
        for word in ("dog", "sun")
    ]
    assert fit(make(kind, pairs, one_pass(kind)), pairs)


@pytest.mark.parametrize("order_prior", [False, True])
def test_felix_learns_to_reorder(make, order_prior):
    pairs = [(f"today we eat {word}", f"we ate {word} today") for word in WORDS]
    assert fit(make("felix", pairs, order_prior=order_prior), pairs)


def test_levenshtein_writes_from_nothing_and_encodes_once(make):
    pairs = [
        Example(f"{a} {b}", "", None, f"the {b} is on a {a}")
        for a, b in itertools.permutations(WORDS[:3], 2)
    ]
    corrector, calls = make("levenshtein", pairs), []
    assert fit(corrector, pairs)
    corrector.network.encoder[0].register_forward_hook(lambda *_: calls.append(1))
    (made,) = corrector.correct([Request("cat dog", "")], Decoding())
    assert len(calls) == 1 and made.tokens >= 2 * len(corrector.ids(made.text))


def test_levenshtein_learns_from_a_pretrained_start_resumes_and_exports(make, tiny, tmp_path):
    encoder = shutil.copytree(tiny("encoder"), tmp_path / "encoder")
    pairs = [Example(word, "", None, f"the {word} is big") for word in WORDS[:3]] + PAIRS[:3]
    changes = {"corrector.model": str(encoder)}
    first = make("levenshtein", pairs, changes, optimizer="muon", local_attention=True)
    assert fit(first, pairs)
    first.save(tmp_path)
    second, batch = build_corrector(first.settings), as_examples(pairs)
    second.resume(tmp_path)
    assert [first.learn(batch, 0.1, n) for n in (1, 2)] == [
        second.learn(batch, 0.1, n) for n in (1, 2)
    ]

    (export := tmp_path / "export").mkdir()
    exported = first.settings.replace("corrector", **first.export(export))
    shutil.rmtree(encoder)
    third = build_corrector(exported)
    third.load(export)
    assert corrected(third, PAIRS[0][0]) == [PAIRS[0][1]]


def test_the_placeholder_penalty_lengthens_and_the_cap_holds(make):
    def length(penalty):
        corrector = make("levenshtein", changes={"inference.placeholder_penalty": penalty})
        corrector.network.deletion.bias.data[0], corrector.network.count.bias.data[0] = 99, 9
        (text,) = corrected(corrector, "we eat")
        assert "<" not in text
        return len(corrector.ids(text))

    assert length(0.0) == 2 < length(20.0) <= 10


def test_distillation_learns_the_teachers_text_and_not_the_target(make, tiny, monkeypatch):
    corrector = make("levenshtein", teacher=tiny("seq2seq"))
    monkeypatch.setattr(
        corrector._teacher, "correct", lambda _, way: [Completion(f"we {way.mode[1:3]}t")]
    )
    assert not fit(corrector, [("cat", "dog")], 60) and corrected(corrector, "cat") == ["we eat"]


def test_pies_plain_stream_is_bert_and_its_replace_stream_is_blind_to_its_token(make):
    network, rows = make("pie", layers=1).network, [[2, 5, 6, 7, 3], [2, 5, 9, 7, 3]]
    plain, replacing, appending = network.streams(rows, 5)
    assert torch.allclose(
        plain, network.encoder.body(torch.tensor(rows)).last_hidden_state, atol=1e-5
    )
    assert torch.allclose(replacing[0, 2], replacing[1, 2], atol=1e-6)
    assert not torch.allclose(appending[0, 2], appending[1, 2], atol=1e-4)


def test_pie_learns_from_synthetic_errors_alone(make, tmp_path):
    (tmp_path / "clean.txt").write_text(
        "".join(f"a {a} and the {b}\n" for a in WORDS for b in WORDS)
    )
    pairs = [(f"{word} hat", f"{word} the hat") for word in WORDS[:3]]
    corrector = make("pie", pairs, pretrain_steps=60, pretrain_text="clean.txt")
    assert corrected(corrector, "a pen and map") == ["a pen and the map"]


def test_a_scripted_plural_is_made_once_even_after_800_words(make, monkeypatch):
    corrector, plural = make("pie"), 2 + TRANSFORMS.index(("", "s"))

    def script(drafts, sources):
        ends = [
            [own[n : n + 1] and own[n].joined for n in range(1, len(own) + 1)] for own in sources
        ]
        labels = [
            [plural * (t.text == "cat" and not e) for t, e in zip(*both, strict=True)]
            for both in zip(sources, ends, strict=True)
        ]
        return [
            corrector.edits.apply(own, [0, *chosen])
            for own, chosen in zip(sources, labels, strict=True)
        ]

    monkeypatch.setattr(corrector, "edit", script)
    long = "We left  early today.\n" * 199
    wrong, right = "She owns two cat.", "She owns two cats."
    assert corrected(corrector, wrong, right, long + wrong) == [right, right, long + right]


@pytest.mark.parametrize("kind", KINDS)
def test_a_pair_is_rebuilt_whole_or_counted(make, kind):
    whole = [
        ("we left", "we left early"),
        ("press it .", "press DEL now ."),
        ("我喜欢苹里", "我喜欢苹果"),
    ]
    pairs = [*whole, ("We gonna leave", "We are going to leave")]
    # A vocabulary keeps only what three rows share.
    rows = [
        (f"{word} {worse}", f"{word} {better}") for word in WORDS[:3] for worse, better in pairs
    ]
    corrector = make(kind, [*pairs, *rows])
    for pair in pairs:
        counts = Counter()
        corrector.lessons(as_examples([pair]), 0, counts)
        if counts["learned"] and not counts["approximated"]:
            source = corrector.split(pair[0])
            made = corrector.label(source, corrector.split(pair[1]))[1]
            assert corrector.realizer.realize(pair[0], source, made) == pair[1]
        else:
            assert pair not in whole[::2] and (+counts).keys() - {"learned"}


@pytest.mark.parametrize("kind", KINDS)
def test_odd_texts_are_kept_byte_for_byte_and_never_gain_a_special_token(make, kind):
    keeper = make(kind, changes={"inference.keep_bias": 1.0, "inference.edit_threshold": 1.0})
    assert corrected(keeper, *ODD) == ODD
    untrained = make(kind)
    for mode in ("greedy", "sample"):
        made = corrected(untrained, *ODD[:2], "", mode=mode)
        assert not any(
            mark in text for text in made for mark in ("[UNK]", "[MASK]", "<plh>", "<unk>", "##")
        )
    assert untrained.learn(as_examples([(text, f"{text} cat") for text in ODD]), 1.0, 0).counts[
        "learned"
    ] >= len(ODD)


@pytest.mark.parametrize("kind", KINDS)
def test_branching_leaves_the_texts_already_seen(make, kind):
    corrector = make(kind)
    (first,) = corrected(corrector, "we eat cat")
    seen = ("we eat cat", first)
    assert corrected(corrector, "we eat cat", mode="branch", seen=seen)[0] not in seen


@pytest.mark.parametrize("kind", KINDS)
def test_resuming_is_exact_and_a_missing_head_is_named(make, kind, tmp_path):
    first, batch = make(kind, changes={"corrector.dropout": True}), as_examples(PAIRS[:4])
    first.learn(batch, 1.0, 0)
    first.save(tmp_path)
    second = build_corrector(first.settings)
    second.resume(tmp_path)
    assert [first.learn(batch, 1.0, n) for n in (1, 2)] == [
        second.learn(batch, 1.0, n) for n in (1, 2)
    ]
    weights = load_file(tmp_path / "weights.safetensors")
    head = next(
        name for name in weights if name.startswith(("head", "decoder.head", "mix", "count"))
    )
    save_file(
        {k: v.clone() for k, v in weights.items() if k != head}, tmp_path / "weights.safetensors"
    )
    with pytest.raises(SelfcorrectError, match=f"lacks {head}"):
        second.load(tmp_path)


def test_word_vectors_are_read_and_a_wrong_width_is_named(make, tmp_path):
    (tmp_path / "glove.txt").write_text("the 1 2\ncat 3 4\nzebra 5 6\n")
    corrector = make("editnts", glove="glove.txt", word_width=2)
    assert corrector.network.words.weight[corrector.ids("cat")].tolist() == [[3, 4]]
    with pytest.raises(SelfcorrectError, match=r"glove.txt, line 1.*word_width"):
        make("editnts", glove="glove.txt")
    (tmp_path / "glove.txt").write_text("cat\t3\t4\n")
    with pytest.raises(SelfcorrectError, match="none of the training words"):
        make("editnts", glove="glove.txt", word_width=2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"corrector.kind": "pie", "corrector.options": {"phrase": 1}}, "Did you mean 'phrases'"),
        ({"corrector.kind": "editnts", "corrector.model": "x"}, "trained from nothing"),
        ({"corrector.kind": "levenshtein", "corrector.options.heads": 7}, "must divide"),
        ({"inference.keep_bias": 0.1}, "only an edit model"),
    ],
)
def test_bad_settings_are_explained(make_settings, changes, message):
    with pytest.raises(SelfcorrectError, match=message):
        make_settings(changes)


def test_a_model_that_is_no_encoder_is_refused(make, tiny):
    with pytest.raises(SelfcorrectError, match="BERT-like"):
        make("felix", changes={"corrector.model": tiny("seq2seq")})


def test_pie_starts_out_copying(make):
    assert corrected(make("pie"), PAIRS[0][0]) == [PAIRS[0][0]]


def test_lasertagger_approximates_only_when_asked(make):
    for approximate, name in ((False, "dropped_untaggable"), (True, "approximated")):
        step = make("lasertagger", approximate=approximate).learn(
            as_examples([("a cat", "a big small")]), 1.0, 0
        )
        assert step.counts[name] == 1


def test_frozen_layers_stay_as_they_are(make):
    corrector = make("lasertagger", frozen_layers=1)
    body = corrector.network.encoder.body
    before = {name: weight.clone() for name, weight in body.named_parameters()}
    corrector.learn(as_examples(PAIRS), 1.0, 0)
    moved = {name for name, weight in body.named_parameters() if not weight.equal(before[name])}
    assert moved and all(".layer.1." in name for name in moved)
