from collections import Counter

import pytest
import torch
from safetensors.torch import load_file, save_file

from sc_core.base.errors import SelfcorrectError
from sc_core.correctors import build_corrector
from sc_core.data.records import Decoding, Example, Request

kinds = pytest.mark.parametrize("kind", ["causal", "seq2seq"])
PAIRS = [
    Example("Go", "cat", "add ok", "ok"),
    Example("Say", "dog", "add sun", "dog sun hat cup box"),
]


@pytest.fixture
def build(make_settings, tiny):
    def build(kind, feedback=True, precision="auto", **changes):
        own = {"kind": kind, "model": tiny(kind), "max_new_tokens": 24, "learning_rate": 5e-3}
        own |= {"freeze_embeddings": False} | changes
        named = {f"corrector.{key}": value for key, value in own.items()}
        return build_corrector(
            make_settings(named | {"loop.feedback": feedback, "compute.precision": precision})
        )

    return build


@kinds
def test_it_learns_to_stop_though_padding_is_the_end_token(build, kind):
    corrector = build(kind, blind_share=0.5)
    assert corrector.tokens.pad == corrector.tokens.ends[0]
    rows = [corrector.encode_example(pair, 0, Counter()) for pair in PAIRS]
    assert [row.target.count(corrector.tokens.pad) for row in rows] == [1, 1]
    for step in range(60):
        corrector.learn(PAIRS, 1.0, step)
    told = [Request(pair.prompt, pair.worse, pair.feedback) for pair in PAIRS]
    untold = [Request(pair.prompt, pair.worse) for pair in PAIRS]
    made = corrector.correct(told + untold, Decoding())
    assert [(each.text, each.cut_off) for each in made] == [
        (pair.better, False) for pair in PAIRS
    ] * 2


@kinds
def test_the_loss_is_that_of_plain_transformers(build, kind):
    corrector = build(kind, copy_weight=1.0)
    rows, total = [corrector.encode_example(pair, 0, Counter()) for pair in PAIRS], 0.0
    for row in rows:
        causal = kind == "causal"
        ids, labels = row.input + row.target * causal, [-100] * len(row.input) * causal + row.target
        output = corrector.model.network(
            input_ids=torch.tensor([ids]), labels=torch.tensor([labels])
        )
        total += output.loss.item() * len(row.target)
    assert corrector.trainer.mean_loss(rows) == pytest.approx(
        total / sum(len(r.target) for r in rows), rel=1e-4
    )


def test_the_causal_format_is_the_papers(build):
    for feedback, parts in {
        False: ("[START]", "ok"),
        True: ("[FEEDBACK]", "add ok[START]ok"),
    }.items():
        corrector = build("causal", feedback)
        row = corrector.encode_example(PAIRS[0], 0, Counter())
        assert corrector.tokens.decode(row.input) == f"[SC]Go[CURR]cat{parts[0]}"
        assert corrector.tokens.decode(row.target) == parts[1]
    lead = row.target[: -len(corrector.encode_target("ok"))]
    assert corrector.encode_input("Go", "cat", "add ok")[0] == row.input + lead


@kinds
@pytest.mark.parametrize("ending", ["pri", "x ", "</s>"])
def test_no_token_spans_input_and_target(build, kind, ending):
    corrector = build(kind, feedback=False)
    row = corrector.encode_example(Example("Go", ending, None, "nt(7)"), 0, Counter())
    assert corrector.tokens.decode(row.target) == "nt(7)"
    assert row.input == corrector.encode_input("Go", ending, None)[0]
    assert corrector.tokens.ends[0] not in row.input


@kinds
def test_a_long_prompt_is_cut_and_the_target_stays_whole(build, kind):
    corrector, counts = build(kind, feedback=False, max_input_tokens=32), Counter()
    row = corrector.encode_example(Example("cat " * 200, "ok", None, "print(7)"), 0, counts)
    assert (len(row.input), corrector.tokens.decode(row.target), counts["input_cut"]) == (
        32,
        "print(7)",
        1,
    )
    step = corrector.learn(
        [Example("Go", "cat " * 99, None, "ok"), Example("Go", "ok", None, "cat " * 99)], 1, 0
    )
    assert step.loss is None
    assert +step.counts == {"dropped_over_max_input_tokens": 1, "dropped_over_max_new_tokens": 1}
    long, _ = corrector.correct([Request("Go", "cat " * 99), Request("Go", "")], Decoding())
    assert (long.text, long.input_cut, long.calls) == ("cat " * 99, True, 0)


def test_a_lossy_tokenizer_is_refused_with_the_lost_characters(build, tiny):
    program = Example("go", "a", None, "d = {1: 2}\nif d[1] < 3:\n    print(4)")
    with pytest.raises(SelfcorrectError) as raised:
        build("seq2seq", model=tiny("lossy")).prepare([program])
    assert all(repr(character) in str(raised.value) for character in "{}\n<")
    lossless = build("causal")
    assert lossless.tokens.decode(lossless.encode_target(program.better)) == program.better


@kinds
@pytest.mark.parametrize("rank", [0, 2])
def test_a_resumed_corrector_takes_the_same_steps(build, kind, rank, tmp_path):
    unbroken, resumed = (build(kind, lora_rank=rank, dropout=True) for _ in range(2))
    unbroken.learn(PAIRS, 1.0, 0)
    unbroken.save(tmp_path)
    resumed.resume(tmp_path)
    assert [resumed.learn(PAIRS, 1, n).loss for n in (1, 2)] == [
        unbroken.learn(PAIRS, 1, n).loss for n in (1, 2)
    ]
    assert all("lora" in name for name in load_file(tmp_path / "weights.safetensors")) == bool(rank)


@kinds
def test_it_learns_and_corrects_in_bfloat16(build, kind):
    corrector = build(kind, precision="bfloat16")
    first, *_, last = (corrector.learn(PAIRS, 1.0, step).loss for step in range(4))
    assert last < first
    assert (
        corrector.correct([Request("Go", "cat", "add ok", ("cat",))], Decoding("branch"))[0].text
        != "cat"
    )


def test_copied_tokens_weigh_less(build):
    row = build("seq2seq", copy_weight=0.2).encode_example(
        Example("Go", "cat dog hat", None, "cat dog sun hat"), 0, Counter()
    )
    assert row.weights == [0.2, 0.2, 1, 1, 0.2]


def test_a_checkpoint_that_lacks_a_weight_is_named(build, tmp_path):
    corrector = build("causal")
    corrector.save(tmp_path)
    weights = load_file(tmp_path / "weights.safetensors")
    save_file(
        {name: weight.clone() for name, weight in weights.items() if "lm_head" not in name},
        tmp_path / "weights.safetensors",
    )
    with pytest.raises(SelfcorrectError, match="lacks lm_head"):
        corrector.load(tmp_path)


def test_the_wrong_kind_of_model_is_named(build, tiny):
    with pytest.raises(SelfcorrectError, match='kind = "causal"'):
        build("seq2seq", model=tiny("causal"))
