import json
import shutil
import weakref
from collections import Counter
from pathlib import Path

import pytest
import torch

from sc_core.base.errors import SelfcorrectError
from sc_core.data.records import Decoding
from sc_core.generators import build_generator
from sc_core.generators.bulk import BulkEngine
from sc_core.models.decoding.branching import branch
from sc_core.models.decoding.search import Start, choose_tokens, decode
from sc_core.models.loading.device import choose_placement
from sc_core.models.loading.language_model import LanguageModel

LONG = "cat dog sun hat cup box " * 6
kinds = pytest.mark.parametrize("kind", ["causal", "seq2seq"])
engines = pytest.mark.parametrize("engine", ["ctranslate2", "transformers"])


@pytest.fixture
def generator(make_settings, tiny):
    def build(kind, engine="auto", **changes):
        own = {"model": tiny(kind), "engine": engine, "max_new_tokens": 8} | changes
        return build_generator(
            make_settings({f"generator.{key}": value for key, value in own.items()})
        )

    return build


def texts(generator, prompts, mode="greedy", samples=1, seed=0):
    drafts = generator.generate(prompts, Decoding(mode, beams=3), samples, [seed] * len(prompts))
    return [[draft.text for draft in own] for own in drafts]


@kinds
@engines
@pytest.mark.parametrize("mode", ["greedy", "beam"])
def test_a_text_does_not_depend_on_its_neighbours(generator, kind, engine, mode):
    model = generator(kind, engine)
    alone = texts(model, ["Go"], mode) + texts(model, [LONG], mode)
    assert texts(model, ["Go", LONG], mode) == alone
    assert any(text for (text,) in alone)


@kinds
def test_both_engines_and_plain_generate_agree(generator, kind):
    ours = generator(kind, "transformers")
    ids = torch.tensor([ours.encode_prompt(LONG)[0]])
    plain = ours.model.network.generate(ids, max_new_tokens=8)[
        0, 1 if kind == "seq2seq" else ids.shape[1] :
    ]
    assert texts(ours, [LONG]) == texts(generator(kind, "ctranslate2"), [LONG])
    assert texts(ours, [LONG]) == [[ours.tokens.decode(plain).rstrip()]]


@kinds
@engines
def test_a_shard_alone_equals_the_same_shard_after_others(generator, kind, engine):
    model = generator(kind, engine)
    first = texts(model, ["Go", LONG], "sample", 3, seed=1)
    assert texts(model, ["Go", LONG], "sample", 3, seed=2) != first
    assert texts(model, ["Go", LONG], "sample", 3, seed=1) == first
    assert len(set(first[0])) > 1


@engines
def test_samples_stay_with_their_prompt_across_batches(generator, engine, monkeypatch):
    model = generator("causal", engine)
    expected = [texts(model, [prompt])[0] * 3 for prompt in ("cat dog", "Go")]
    for module in ("sc_core.models.decoding.search", "sc_core.generators.bulk"):
        monkeypatch.setattr(f"{module}.BATCH_TOKENS", 4 * 32)
    assert expected[0] != expected[1]
    assert texts(model, ["cat dog", "Go"], samples=3) == expected


@engines
@pytest.mark.parametrize("mode", ["greedy", "beam"])
def test_a_checkpoints_own_generation_settings_are_ignored(generator, tiny, tmp_path, engine, mode):
    file = Path(shutil.copytree(tiny("seq2seq"), tmp_path / "own"), "generation_config.json")
    penalties = {"repetition_penalty": 50.0, "no_repeat_ngram_size": 1, "min_length": 6}
    file.write_text(json.dumps(json.loads(file.read_text()) | penalties))
    changed = generator("seq2seq", engine, model=str(file.parent))
    assert texts(changed, [LONG], mode) == texts(generator("seq2seq", engine), [LONG], mode)


def test_an_unsupported_model_falls_back_and_uses_its_chat_template(generator):
    model = generator("unconvertible")
    chat = [{"role": "system", "content": "ok"}, {"role": "user", "content": "Go"}]
    assert model.tokens.decode(model.encode_prompt(chat)[0]) == "<system>ok<user>Go<reply>"
    assert model.engine is None and texts(model, [chat]) != [[""]]
    with pytest.raises(SelfcorrectError, match=r"generator\.engine"):
        texts(generator("unconvertible", "ctranslate2"), ["Go"])


@engines
def test_limits_are_flagged_and_a_stop_string_ends_a_draft(generator, engine):
    ((draft,),) = generator("causal", engine, max_input_tokens=5).generate(
        [LONG], Decoding(), 1, [0]
    )
    assert draft.input_cut and draft.cut_off and (draft.input_tokens, draft.tokens) == (5, 8)
    stop = next(letter for letter in draft.text[1:] if letter.isascii())
    ((short,),) = generator("causal", engine, max_input_tokens=5, stop=[stop]).generate(
        [LONG], Decoding(), 1, [0]
    )
    assert short.text == draft.text.partition(stop)[0].rstrip() and not short.cut_off


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [500, 300, 150, 50]),
        ({"top_k": 2}, [625, 375, 0, 0]),
        ({"top_p": 0.9}, [526, 316, 158, 0]),
        ({"temperature": 0.5, "top_k": 2}, [735, 265, 0, 0]),
    ],
)
def test_sampling_has_the_distribution_worked_by_hand(options, expected):
    logits = torch.tensor([[0.5, 0.3, 0.15, 0.05]]).log().expand(1000, -1)
    counts = Counter(
        choose_tokens(
            logits, Decoding("sample", **options), [(n + 0.5) / 1000 for n in range(1000)]
        )
    )
    assert [counts[token] for token in range(4)] == expected


@pytest.mark.parametrize("kind", ["causal", "seq2seq", "bart", "sliding"])
def test_branching_finds_the_likeliest_new_prefix(tiny, kind):
    model = LanguageModel(Path(tiny(kind)), choose_placement("cpu", "float32"))
    source = model.tokens.encode("cat dog")
    seen = [[*decode(model, [Start(source)], Decoding(), 3)[0].ids, 0]]
    for _ in range(3):
        scored = {}
        for target in seen:
            chances = model.target_logits([source], [target]).log_softmax(-1).tolist()
            for place, row in enumerate(chances):
                before = sum(chances[n][target[n]] for n in range(place))
                scored |= {(*target[:place], token): before + own for token, own in enumerate(row)}
        new = [key for key in scored if all(tuple(old[: len(key)]) != key for old in seen)]
        with torch.inference_mode():
            (prefix,), _ = branch(model, [source], [seen])
        assert tuple(prefix) == max(new, key=scored.get)
        start = Start(source, draft=seen[0], seen=seen)
        seen.append([*decode(model, [start], Decoding("branch"), 6)[0].ids, 0])
        greedy = model.target_logits([source], seen[-1:]).argmax(-1).tolist()
        assert seen[-1][:-1] == (prefix + greedy[len(prefix) :])[:-1]


def test_pickled_weights_are_never_loaded(generator, tiny, tmp_path):
    folder = Path(shutil.copytree(tiny("causal"), tmp_path / "old"))
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(SelfcorrectError, match="no safetensors"):
        generator("causal", model=str(folder))


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"), [(1, 1, "cuda"), (0, 1, "mps"), (0, 0, "cpu")]
)
def test_the_best_device_is_picked_with_bfloat16_where_native(monkeypatch, cuda, mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda *version: False)
    placement = choose_placement()
    assert (placement.device.type, placement.bfloat16) == (expected, expected == "cuda")


@engines
def test_limits_shrink_to_the_models_positions(generator, engine):
    model = generator("causal", engine, max_new_tokens=999)
    ((draft,),) = model.generate([LONG * 9], Decoding(), 1, [0])
    assert draft.input_cut and draft.input_tokens == 64 and 0 < draft.tokens <= 192


def test_a_stop_callback_does_not_keep_its_engine_alive(make_settings, tiny, monkeypatch):

    callbacks, run = [], BulkEngine._run

    def noting(self, inputs, limit, options):
        callbacks.append(options.get("callback"))
        return run(self, inputs, limit, options)

    monkeypatch.setattr(BulkEngine, "_run", noting)
    named = {"generator.model": tiny("causal"), "generator.max_new_tokens": 4}
    generator = build_generator(make_settings(named | {"generator.stop": ["."]}))
    generator.generate(["a dog"], Decoding(), 1, [0])
    engine = weakref.ref(generator.engine)
    del generator
    assert callbacks[-1] and engine() is None
