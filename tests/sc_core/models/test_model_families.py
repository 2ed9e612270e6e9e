"""Models that start, stop or think in their own ways."""

import pytest
import torch
from support.logs import warnings_said

from sc_core.base.errors import SelfcorrectError
from sc_core.correctors import build_corrector
from sc_core.data.records import Decoding, Request
from sc_core.generators import build_generator
from sc_core.models.training.language_model import Supervised, Trainer

LONG = "cat dog sun hat cup box " * 6
engines = pytest.mark.parametrize("engine", ["ctranslate2", "transformers"])


@pytest.fixture
def generator(make_settings):
    def build(model, **changes):
        own = {"model": str(model), "engine": "transformers", "max_new_tokens": 8} | changes
        exact = {"compute.precision": "float32"}  # Some CPUs would choose bfloat16.
        return build_generator(make_settings(exact | {f"generator.{k}": v for k, v in own.items()}))

    return build


def draft(generator, prompt="Go"):
    return generator.generate([prompt], Decoding(), 1, [0])[0][0]


def test_bart_keeps_its_forced_first_token_when_exported(make_settings, tiny, tmp_path):
    def corrector(model):
        return build_corrector(
            make_settings({"corrector.model": str(model), "corrector.max_new_tokens": 8})
        )

    trained, requests = corrector(tiny("forced")), [Request("Say: cat", "dog"), Request(LONG, "ok")]
    trained.export(tmp_path / "out")
    exported = corrector(tmp_path / "out")
    assert exported.tokens.decoder_start == [0, trained.tokens.tokenizer.bos_token_id]
    for decoding in (Decoding(), Decoding("beam", beams=2)):
        assert exported.correct(requests, decoding) == trained.correct(requests, decoding)


def test_t5gemma_starts_as_it_was_trained_to(generator, tiny):
    ours = generator(tiny("t5gemma"))
    source, target = ours.encode_prompt(LONG)[0], ours.tokens.encode("cat dog")
    network = ours.model.network
    theirs = network(input_ids=torch.tensor([source]), labels=torch.tensor([target])).logits[0]
    assert torch.allclose(ours.model.target_logits([source], [target]), theirs, atol=1e-4)
    bos = ours.tokens.tokenizer.bos_token_id
    plain = network.generate(torch.tensor([source]), decoder_start_token_id=bos, max_new_tokens=8)
    assert draft(ours, LONG).text == ours.tokens.decode(plain[0]).rstrip() != ""


@pytest.mark.parametrize("chat_template", [True, False])
def test_a_prompt_that_is_cut_keeps_its_bos(generator, tiny, chat_template):
    whole, short = (
        generator(tiny("reasoning"), max_input_tokens=room, chat_template=chat_template)
        for room in (999, 6)
    )
    ids, _ = whole.encode_prompt(LONG)
    assert short.encode_prompt(LONG) == ([whole.tokens.tokenizer.bos_token_id, *ids[-5:]], True)


@pytest.mark.parametrize("kind", ["mamba", "rwkv", "openai-gpt"])
def test_a_model_with_no_key_value_cache_is_refused_by_name(generator, make_settings, tiny, kind):
    said = f"is a {kind} model, which has no key-value cache"
    with pytest.raises(SelfcorrectError, match=rf"generator\.model: .* {said}"):
        draft(generator(tiny(kind)))
    with pytest.raises(SelfcorrectError, match=rf"corrector\.model: .* {said}"):
        build_corrector(make_settings({"corrector.kind": "causal", "corrector.model": tiny(kind)}))


def test_a_hybrid_with_some_attention_layers_is_not_refused(generator, tiny):
    assert draft(generator(tiny("lfm2"))).tokens


@pytest.fixture(scope="module")
def thinker(tiny, tmp_path_factory):
    """Taught to reason over two lines and then say `cat`, or to say `dog` with no reasoning."""
    from pathlib import Path

    from sc_core.models.loading.device import choose_placement
    from sc_core.models.loading.language_model import LanguageModel

    model = LanguageModel(Path(tiny("reasoning")), choose_placement("cpu", "float32"))

    def lesson(*texts):
        prompt, target = (
            model.tokens.tokenizer(t, add_special_tokens=False)["input_ids"] for t in texts
        )
        return Supervised(prompt, target, [1.0] * len(target))

    lessons = [
        lesson("<s>Go<think>", "sun\nhat</think>\ncat\nbox</s>"),
        lesson("<s>Go<think></think>", "dog</s>"),
    ]
    trainer = Trainer(model, 5e-3, False)
    for step in range(60):
        trainer.step(lessons, 1.0, step)
    model.save(folder := tmp_path_factory.mktemp("thinker"))
    return folder


@engines
def test_a_local_models_reasoning_is_no_part_of_its_draft(generator, thinker, engine):
    def text(**changes):
        return draft(generator(thinker, engine=engine, max_new_tokens=30, **changes)).text

    assert (text(), text(thinking=False), text(stop=["\n"])) == ("cat\nbox", "dog", "cat")


def test_a_local_limit_spent_on_reasoning_is_cut_off_and_explained(generator, thinker):
    with warnings_said() as said:
        made = draft(generator(thinker, max_new_tokens=2))
    assert (made.text, made.cut_off) == ("", True) and "generator.thinking = false" in said[0]


def test_thinking_is_closed_where_the_template_has_no_switch(generator, tiny):
    model = generator(tiny("reasoning"), thinking=False)
    model.tokens.tokenizer.chat_template = "{{ messages[0].content }}<think>"
    assert model.tokens.tokenizer.decode(model.encode_prompt("Go")[0]) == "Go<think></think>\n\n"


def test_a_switch_that_nothing_reads_is_named(generator, tiny):
    with warnings_said() as said:
        draft(generator(tiny("causal"), thinking=False))
    assert said == ["generator.thinking has no effect: no chat template reads it."]


def test_a_row_that_the_template_refuses_is_skipped_unless_all_are(generator, thinker):
    bad = [{"role": "system", "content": "Go"}]
    drafts = generator(thinker, thinking=False).generate([bad, "Go"], Decoding(), 1, [0, 0])
    assert [(made.text, made.skipped) for (made,) in drafts] == [("", "rejected"), ("dog", None)]
    with pytest.raises(SelfcorrectError, match="no system turns"):
        generator(thinker).generate([bad, bad], Decoding(), 1, [0, 0])
