"""Causal models in 8 bits on ONNX Runtime, against the same models in torch."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from sc_core.correctors import build_corrector
from sc_core.data.records import Decoding, Example, Request
from sc_core.models.decoding.search import Start, decode
from sc_core.models.decoding.shared_prefixes import loss_rises
from sc_core.models.int8 import converting, model
from sc_core.models.int8.converting import FOLDER, pretrained_in_int8, trained_in_int8
from sc_core.models.int8.model import Int8Model
from sc_core.models.loading.device import choose_placement
from sc_core.models.loading.language_model import LanguageModel

TEXT = "the cat sat on a map of the sun, and a dog ran off with her hat"


def in_torch(folder):
    return LanguageModel(Path(folder), choose_placement("cpu", "float32"))


@pytest.fixture(scope="module")
def both(tiny):
    exact = in_torch(tiny("llama"))
    return exact, trained_in_int8(exact, [0])


def divergence(exact, rounded, ids):
    with torch.no_grad():
        wanted = exact.network(torch.tensor([ids])).logits[0].log_softmax(1)
    found = torch.from_numpy(rounded.logits(ids, len(ids))).log_softmax(1)
    return float((wanted.exp() * (wanted - found)).sum(1).mean())


@pytest.mark.parametrize("kind", converting.FAMILIES)
def test_each_family_keeps_its_odds(tiny, kind):
    exact = in_torch(tiny(kind))
    torch.manual_seed(0)
    with torch.no_grad():  # These start as ones and zeros, which would hide their absence.
        for weight in exact.network.parameters():
            if weight.dim() == 1:
                weight.uniform_(0.5, 1.2)
    rounded = trained_in_int8(exact, [0])
    assert divergence(exact, rounded, [0, *exact.tokens.encode(TEXT)]) < 0.02


def test_a_text_reads_the_same_whatever_was_read_before(both, monkeypatch):
    exact, rounded = both
    ids = [0, *exact.tokens.encode(TEXT)]
    rounded.logits([0, 5, 6], 1)
    fresh = rounded.logits(ids, 4)
    rounded.logits([*ids[:9], 7, 7, 7], 1)
    read = []
    real = Int8Model._read
    monkeypatch.setattr(Int8Model, "_read", lambda *given: read.append(given[1]) or real(*given))
    assert np.array_equal(rounded.logits(ids, 4), fresh)
    assert read == [ids[9:]]


def test_a_text_longer_than_a_pass_and_than_the_cache_is_read_whole(tiny, monkeypatch):
    monkeypatch.setattr(model, "PASS_TOKENS", 7)
    monkeypatch.setattr(model, "FIRST_PLACES", 4)
    exact = in_torch(tiny("llama"))
    rounded = trained_in_int8(exact, [0])
    assert divergence(exact, rounded, [0, *exact.tokens.encode(TEXT * 3)]) < 0.02


@pytest.mark.parametrize("prompt", ["", "Where is the dog?"])
def test_a_tree_gives_each_text_its_own_loss(both, prompt):
    exact, rounded = both
    pairs = [("the cat sat", "the cat ran off"), ("a dog", "his hat"), ("a", "b"), ("", "the sun")]
    wanted = loss_rises(exact, pairs, prompt)
    assert loss_rises(rounded, pairs, prompt) == [
        (pytest.approx(rise, abs=0.6), tokens) for rise, tokens in wanted
    ]
    assert (wanted == loss_rises(exact, pairs)) == (not prompt)


def test_a_draft_saves_passes_and_changes_no_token(both, monkeypatch):
    exact, rounded = both
    given = [0, *exact.tokens.encode("the cat")]
    (plain,) = decode(rounded, [Start(given)], Decoding(), 20)
    passes = []
    real = Int8Model._read
    monkeypatch.setattr(Int8Model, "_read", lambda *given: passes.append(1) or real(*given))
    rounded.logits([0, 5, 6], 1)
    assert decode(rounded, [Start(given, draft=[*plain.ids, 0])], Decoding(), 20) == [plain]
    assert len(plain.ids) == 20 and len(passes) < 6
    start = Start(given, seen=[[*plain.ids, 0]])
    assert decode(rounded, [start], Decoding("branch"), 22)[0].ids[:20] != plain.ids


def test_a_pretrained_model_is_converted_once(tiny, both, monkeypatch):
    folder, tokens = Path(tiny("llama")), both[0].tokens
    first = pretrained_in_int8(folder, tokens, [0]).logits([0, 5, 6], 2)
    monkeypatch.setattr(converting, "convert", None)
    assert np.array_equal(pretrained_in_int8(folder, tokens, [0]).logits([0, 5, 6], 2), first)


def test_a_model_that_8_bits_would_change_stays_in_torch(tiny, both, monkeypatch, caplog):
    monkeypatch.setattr(converting, "MOST_DIVERGENCE", 1e-9)
    assert pretrained_in_int8(Path(tiny("llama")), both[0].tokens, [7]) is None
    assert "changes too much in 8 bits" in caplog.text
    assert all(trained_in_int8(in_torch(tiny(kind)), [0]) is None for kind in ("causal", "sliding"))


def test_with_no_writable_cache_a_model_stays_in_torch(tiny, both, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SELFCORRECT_CACHE", str(tmp_path / "file"))
    assert pretrained_in_int8(Path(tiny("llama")), both[0].tokens, [0]) is None
    assert "Set SELFCORRECT_CACHE" in caplog.text


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_causal_corrects_with_what_it_has_learned_and_its_export_holds_that(
    make_settings, tiny, tmp_path, monkeypatch, lora_rank
):
    own = {"kind": "causal", "model": tiny("llama"), "lora_rank": lora_rank, "learning_rate": 0.01}
    settings = make_settings({f"corrector.{key}": value for key, value in own.items()})
    corrector = build_corrector(settings)

    def written(by):
        assert isinstance(by.decoder(Decoding()), Int8Model)
        return by.correct([Request("Say", "cat", None)], Decoding())[0].text

    assert written(corrector) != "dog"
    for step in range(30):
        corrector.learn([Example("Say", "cat", None, "dog")], 1.0, step)
    assert written(corrector) == "dog"

    exported = build_corrector(settings.replace("corrector", **corrector.export(tmp_path)))
    exported.load(tmp_path)
    monkeypatch.setattr(converting, "convert", None)
    assert (tmp_path / FOLDER).is_dir() and written(exported) == "dog"
    exact = build_corrector(settings.replace("compute", precision="float32"))
    assert exact.decoder(Decoding()) is exact.model


def test_onnx_runtime_is_told_not_to_report_before_it_is_imported():
    program = """
import os, sys
class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)
sys.meta_path.insert(0, Watch())
from sc_core.models.int8 import runtime
"""
    env = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert done.stdout == "1\n", done.stderr
