"""Decoding from a draft, and the packed passes, against transformers."""

import copy
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Decoding
from sc_core.models.decoding import search as decoding
from sc_core.models.decoding import stepper
from sc_core.models.decoding.search import Start, choose_tokens, decode
from sc_core.models.decoding.speculative import Speculator, share_of_pass
from sc_core.models.kernels import matrices
from sc_core.models.loading.device import choose_placement
from sc_core.models.loading.language_model import LanguageModel
from sc_core.models.training.language_model import Supervised, Trainer

INPUTS = [[5], [9, 8, 7, 6, 5, 4, 30, 31], [5], [40, 41, 42]]
SAMPLE = Decoding("sample", temperature=2.0, top_k=20)


@pytest.fixture
def load(tiny):
    return lambda kind, precision="float32": LanguageModel(
        Path(tiny(kind)), choose_placement("cpu", precision)
    )


@pytest.fixture
def passes(monkeypatch):
    """How many tokens each pass was fed."""
    fed = []
    for kind in (stepper._T5, stepper._Llama, stepper._AnyModel):

        def counted(self, chunks, wanted, feed=kind.feed):
            fed.append(sum(map(len, chunks)))
            return feed(self, chunks, wanted)

        monkeypatch.setattr(kind, "feed", counted)
    return fed


def spoiled(ids, rng):
    ids = list(ids)
    for _ in range(rng.randint(0, 3)):
        place = rng.randint(0, len(ids))
        ids[place : place + rng.randint(0, 3)] = rng.choices(range(1, 300), k=rng.randint(0, 3))
    return [*ids, 0]


@pytest.mark.parametrize(
    "kind", ["seq2seq", "gated", "causal", "unconvertible", "llama", "bart", "sliding"]
)
@pytest.mark.parametrize("way", [Decoding(), SAMPLE], ids=["greedy", "sample"])
def test_a_draft_changes_no_token(load, kind, way):
    model, rng = load(kind), random.Random(0)
    starts = [Start(ids, seed) for seed, ids in enumerate(INPUTS)]
    plain = decode(model, starts, way, 24)
    for start, own in zip(starts, plain, strict=True) if way.mode == "greedy" else ():
        ids = torch.tensor([start.input])
        made = model.network.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=24)
        assert (
            made[0, 1 if model.tokens.seq2seq else ids.shape[1] :].tolist()[: len(own.ids)]
            == own.ids
        )
    for _ in range(4):
        guided = [
            replace(s, draft=spoiled(own.ids, rng)) for s, own in zip(starts, plain, strict=True)
        ]
        assert decode(model, guided, way, 24) == plain
        assert decode(model, guided[1:2], way, 24) == plain[1:2]


@pytest.mark.parametrize("kind", ["seq2seq", "causal", "llama", "bart"])
def test_a_long_text_with_one_edit_takes_few_passes(load, kind, passes):
    model, way = load(kind), replace(SAMPLE, temperature=20.0, top_k=15)
    (plain,) = decode(model, [Start(INPUTS[1], 1)], way, 36)
    assert len(passes) == len(plain.ids) == 36
    passes.clear()
    draft = [*plain.ids[:20], 1, 2, *plain.ids[21:], 0]
    assert decode(model, [Start(INPUTS[1], 1, draft)], way, 36) == [plain] and len(passes) <= 6


def test_a_useless_draft_is_soon_given_up(load, passes):
    (made,) = decode(load("causal"), [Start(INPUTS[1], draft=[3, 4] * 10)], Decoding(), 24)
    assert len(made.ids) == 24 and passes[0] > 1 and passes[6:] == [1] * 18


def test_a_large_batch_on_a_cpu_speculates_less():
    draft = list(range(20))
    lengths = [
        len(Speculator(draft).propose([], share_of_pass("cpu", rows))) for rows in (1, 16, 512)
    ]
    assert lengths[0] == 18 > lengths[1] > lengths[2] == 0


def test_branching_goes_on_from_its_own_pass(load, passes):
    model = load("seq2seq")
    decode(model, [Start(INPUTS[1], seen=[[7, 8, 9, 0]])], Decoding("branch"), 1)
    assert passes == [4]


def test_a_nucleus_beyond_the_first_width_is_still_exact(monkeypatch):
    logits, way = (
        torch.randn(50, 40, generator=torch.Generator().manual_seed(0)),
        Decoding("sample", top_p=0.8),
    )
    uniforms = [n / 50 for n in range(50)]
    expected = choose_tokens(logits, replace(way, top_k=40), uniforms)
    monkeypatch.setattr(decoding, "NUCLEUS_WIDTH", 17)
    assert choose_tokens(logits, way, uniforms) == expected


@pytest.mark.parametrize(
    "kind", ["seq2seq", "gated", "llama", "mistral", "unconvertible", "olmo2", "qwen2", "qwen3"]
)
def test_packed_rows_have_transformers_logits_and_gradients(load, kind, monkeypatch):
    def measure():
        model = load(kind)
        logits = model.target_logits(INPUTS, [[3, 4, 0], [0], [3] * 20, [8, 0]])
        logits.logsumexp(-1).sum().backward()
        return [logits, *(weight.grad for weight in model.network.parameters())]

    ours = measure()
    monkeypatch.setattr(LanguageModel, "packed", None)
    for own, theirs in zip(ours, measure(), strict=True):
        torch.testing.assert_close(own, theirs, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("most", [1 << 28, 5000, 0], ids=["all", "some", "none"])
def test_blocked_weights_follow_learning_and_loading(load, most, monkeypatch, tmp_path):
    monkeypatch.setattr(matrices, "MOST_NUMBERS", most)
    model, batch = load("gated"), [Supervised([5, 6], [7, 8, 9, 0], [1.0] * 4)]
    trainer = Trainer(model, 0.01)
    trainer.save(tmp_path)

    def logits():
        with torch.inference_mode():
            blocked = model.target_logits([[5, 6]], [[7, 8]])
        plain = model.target_logits([[5, 6]], [[7, 8]])
        torch.testing.assert_close(blocked, plain, atol=1e-4, rtol=1e-4)
        return blocked

    first = logits()
    trainer.step(batch, 1.0, 0)
    assert not torch.allclose(logits(), first, atol=1e-2)
    trainer.load_weights(tmp_path)
    assert torch.equal(logits(), first)


@pytest.mark.parametrize("kind", ["gated", "causal", "llama"])
def test_bfloat16_learns_and_decodes(load, kind):
    model = load(kind, "bfloat16")
    trainer, batch = Trainer(model, 0.01), [Supervised([5, 6], [7, 8, 9, 0], [1.0] * 4)]
    for step in range(25):
        trainer.step(batch, 1.0, step)
    assert decode(model, [Start([5, 6], draft=[7, 1, 9, 0])], Decoding(), 8)[0].ids == [7, 8, 9]


def test_running_out_of_memory_makes_passes_smaller_and_the_step_the_same(load, monkeypatch):
    batch = [Supervised(ids, [7, 8, 0], [1.0] * 3) for ids in INPUTS]
    expected, model = Trainer(load("causal"), 0.01), load("causal")
    losses, real, most = [expected.step(batch, 1.0, n) for n in range(2)], model.target_logits, 1

    def tight(inputs, targets):
        if len(inputs) > most:
            raise torch.OutOfMemoryError
        return real(inputs, targets)

    monkeypatch.setattr(model, "target_logits", tight)
    trainer = Trainer(model, 0.01)
    assert [trainer.step(batch, 1.0, n) for n in range(2)] == pytest.approx(losses, rel=1e-3)
    most = 0
    with pytest.raises(SelfcorrectError, match="does not fit"):
        trainer.step(batch, 1.0, 0)


def test_running_out_of_memory_halves_a_decoding_batch(load, monkeypatch):
    model, starts = load("seq2seq"), [Start(ids) for ids in INPUTS]
    expected, real = decode(model, starts, Decoding(), 4), decoding.start_stepper

    def tight(model, inputs):
        if len(inputs) > 1:
            raise torch.OutOfMemoryError
        return real(model, inputs)

    monkeypatch.setattr(decoding, "start_stepper", tight)
    assert decode(model, starts, Decoding(), 4) == expected


def test_decoding_and_learning_need_only_torch_and_transformers():
    others = ["pydantic", "prefect", "duckdb", "polars", "ctranslate2", "Levenshtein", "sqlalchemy"]
    code = f"import sys; sys.modules.update(dict.fromkeys({others}))\n"
    code += "import sc_core.models.decoding.search, sc_core.models.training.language_model"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_proposals_shorten_where_edits_are_dense():
    sparse, dense = Speculator(list(range(200))), Speculator(list(range(200)))
    sparse.record(40, 40)
    for _ in range(10):
        dense.record(4, 20)
    assert len(sparse.propose([39], 24)) > 2 * len(dense.propose([39], 24)) > 0


def test_after_a_new_token_the_draft_goes_on_past_the_one_it_replaced():
    speculator = Speculator(list(range(20)))
    speculator.record(5, len(speculator.propose([], 24)))
    assert speculator.propose([0, 1, 2, 3, 4, 99], 24)[:2] == [6, 7]


def test_a_quotation_of_the_input_or_of_the_output_is_proposed():
    draft, feedback = list(range(20)), list(range(100, 140))
    speculator = Speculator(draft, feedback + draft)
    short = speculator.propose([0, 1, 110, 111], 24)
    long = speculator.propose([0, 1, *range(110, 118)], 24)
    assert (short[0], long[0]) == (112, 118) and len(long) > len(short)
    assert Speculator(draft).propose([50, 51, 52, 53, 9, 50, 51], 24)[:2] == [52, 53]
    assert not Speculator([], feedback).propose([110, 111], 24)


def test_rows_that_end_apart_keep_their_own_texts(load):
    model, way = load("gated"), replace(SAMPLE, temperature=20.0)
    starts = [Start(INPUTS[seed % 4], seed) for seed in range(12)]

    def stop(ids):
        return ids[-1] % 5 == 0

    together = decode(model, starts, way, 24, stop)
    assert len({len(made.ids) for made in together}) > 3
    assert together == [decode(model, [start], way, 24, stop)[0] for start in starts]


def test_bfloat16_on_a_cpu_gives_nearly_the_same_logits(load):
    models = load("gated"), load("gated", "bfloat16")
    with torch.inference_mode():
        exact, rounded = (model.target_logits(INPUTS, [[3, 4, 0]] * 4) for model in models)
    assert (exact - rounded).norm() < 0.1 * exact.norm()
    assert torch.equal(exact, rounded) == (matrices.Matrices(True).dtype == torch.float32)


def test_a_served_network_gives_its_own_outputs_and_follows_its_weights():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(8, 5), torch.nn.Linear(5, 3, bias=False))
    plain, states = copy.deepcopy(network), torch.randn(2, 8, 4).transpose(1, 2)
    matrices.Matrices().serve(network)
    for _ in range(2):
        with torch.inference_mode():
            for given in (states, states[0, 0], states[:0]):
                torch.testing.assert_close(network(given), plain(given))
        for each in (network, plain):
            each(states).sum().backward()
            torch.optim.SGD(each.parameters(), 0.01).step()
