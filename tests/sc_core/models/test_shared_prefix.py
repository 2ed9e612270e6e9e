"""A repeated system prompt is read once by Llama-shaped models, and changes no result."""

from pathlib import Path

import pytest
import torch

from sc_core.correctors import build_corrector
from sc_core.data.records import Decoding, Example, Request
from sc_core.models.decoding.search import Start, decode
from sc_core.models.loading.device import choose_placement
from sc_core.models.loading.language_model import LanguageModel
from sc_core.models.training.language_model import Supervised, Trainer

SYSTEM = list(range(10, 50))
STARTS = [Start([*SYSTEM, *rest]) for rest in ([1, 2, 3], [4, 5], [], [1, 2, 6, 7])]


def load(tiny, kind="llama"):
    return LanguageModel(Path(tiny(kind)), choose_placement("cpu", "float32"))


def tokens_read(model):
    read = []
    model.network.get_input_embeddings().register_forward_hook(
        lambda _, ids, __: read.append(ids[0].numel())
    )
    return read


def generated(model, start):
    ids = torch.tensor([start.input])
    made = model.network.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=6)
    return [token for token in made[0, ids.shape[1] :].tolist() if token]


@pytest.mark.parametrize("kind", ["llama", "qwen2", "qwen3"])
def test_it_is_read_once_in_a_batch_and_not_again_in_the_next(tiny, kind):
    model = load(tiny, kind)
    expected, read = [generated(model, start) for start in STARTS], tokens_read(model)
    assert [made.ids for made in decode(model, STARTS, Decoding(), 6)] == expected
    assert read[0] == len(SYSTEM) + 4
    for start, ids in zip(STARTS, expected, strict=True):
        read.clear()
        assert decode(model, [start], Decoding(), 6)[0].ids == ids
        assert max(read) <= 4


def test_it_is_read_once_in_a_learning_pass(tiny):
    model = load(tiny)
    read = tokens_read(model)
    Trainer(model, 0.01).step([Supervised(s.input, [8, 0], [1.0] * 2) for s in STARTS], 1.0, 0)
    assert read == [len(SYSTEM) + 7 + len(STARTS)]


def test_it_is_read_again_once_the_weights_have_changed(tiny):
    model = load(tiny)
    before, trainer = decode(model, STARTS, Decoding(), 6), Trainer(model, 0.02)
    trainer.step([Supervised(SYSTEM, [8, 9, 0], [1.0] * 3)], 1.0, 0)
    read = tokens_read(model)
    after = decode(model, STARTS, Decoding(), 6)
    assert after != before and read[0] > len(SYSTEM)
    assert [made.ids for made in after] == [generated(model, start) for start in STARTS]


def test_beam_search_on_padded_rows_is_that_of_plain_transformers(tiny):
    ours, plain = load(tiny), load(tiny)
    assert ours.packed
    vars(plain)["packed"] = None
    beams = Decoding("beam", beams=3)
    assert decode(ours, STARTS, beams, 6) == decode(plain, STARTS, beams, 6)


def test_adapters_still_count_once_they_are_merged(make_settings, tiny, tmp_path):
    own = {"kind": "causal", "model": str(tiny("llama")), "lora_rank": 4, "max_new_tokens": 8}
    own |= {"learning_rate": 0.02}
    corrector = build_corrector(make_settings({f"corrector.{k}": v for k, v in own.items()}))
    asked = [Request("Say: cat", "dog")]
    untrained = corrector.correct(asked, Decoding())
    for step in range(5):
        corrector.learn([Example("Say: cat", "dog", None, "cat")], 1.0, step)
    trained = corrector.correct(asked, Decoding())
    corrector.export(tmp_path / "out")
    assert corrector.correct(asked, Decoding()) == trained != untrained
    assert "selfcorrect" not in (tmp_path / "out/config.json").read_text()
