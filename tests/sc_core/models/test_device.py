import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from sc_core.base.errors import SelfcorrectError
from sc_core.metrics.perplexity import text_losses
from sc_core.models.decoding.shared_prefixes import loss_rises
from sc_core.models.loading.device import NoAttentionDropout, choose_placement
from sc_core.models.loading.language_model import LanguageModel


@pytest.mark.parametrize(
    ("native", "precision", "learning", "decoding"),
    [
        (True, "auto", torch.bfloat16, torch.float32),
        (False, "auto", torch.float32, torch.float32),
        (True, "float32", torch.float32, torch.float32),
        (False, "bfloat16", torch.bfloat16, torch.bfloat16),
    ],
)
def test_a_cpu_with_bfloat16_learns_in_it_and_decodes_exactly(
    monkeypatch, native, precision, learning, decoding
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    placement, layer = choose_placement("cpu", precision), torch.nn.Linear(2, 2)
    with placement.autocast():
        assert layer(torch.ones(2)).dtype == learning
    with torch.inference_mode(), placement.autocast():
        assert layer(torch.ones(2)).dtype == decoding


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's loader shares such symbols")
def test_ctranslate2_does_not_use_the_threads_of_torch():
    command = [sys.executable, "-c", "import sc_core.models.loading.device, ctranslate2"]
    environment = os.environ | {"LD_DEBUG": "bindings"}
    said = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    bound = re.findall(r"file \S*libctranslate2\S* .* to (\S+) .*`GOMP_parallel'", said)
    assert bound and all("ctranslate2.libs" in library for library in bound)


@pytest.mark.skipif(sys.platform != "linux", reason="only there does torch use GNU OpenMP")
def test_a_command_shortens_the_spinning_of_torchs_threads():
    code = "from selfcorrect.cli import main; main(['init']); import torch"
    environment = os.environ | {"OMP_DISPLAY_ENV": "VERBOSE"}
    environment.pop("GOMP_SPINCOUNT", None)
    command = [sys.executable, "-c", code]
    said = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    assert re.findall(r"GOMP_SPINCOUNT = '(\d+)'", said)[-1] == "10000"


def test_a_weight_is_cast_once_however_many_tokens_are_decoded(tiny):
    model = LanguageModel(Path(tiny("causal")), choose_placement("cpu", "bfloat16"))
    model.network.get_output_embeddings().requires_grad_(False)
    places, casts = {weight.data_ptr() for weight in model.network.parameters()}, Counter()

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if (kwargs or {}).get("dtype") == torch.bfloat16 and torch.is_tensor(args[0]):
                casts[args[0].data_ptr()] += args[0].data_ptr() in places
            return func(*args, **kwargs or {})

    with Counting(), model.inference():
        for _ in range(3):
            model.network(torch.tensor([[1, 2]]))
    assert max(casts.values()) == 1
    assert not model.network.get_output_embeddings().weight.requires_grad


@pytest.mark.parametrize(
    "fault", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory (MPS allocated")]
)
@pytest.mark.parametrize(
    "measure",
    [text_losses, lambda model, texts: loss_rises(model, [("", t) for t in texts])],
    ids=["whole", "rises"],
)
def test_scoring_recovers_from_running_out_of_memory(tiny, fault, measure):
    model, faults = LanguageModel(Path(tiny("causal")), choose_placement("cpu")), [fault] * 2
    texts = ["cat", "cat dog", "sun", "a dog in the sun", "cup"]
    expected = measure(model, texts)

    def fail(*_):
        if faults:
            raise faults.pop()

    model.network.register_forward_pre_hook(fail)
    assert measure(model, texts) == [(pytest.approx(loss, 1e-4), n) for loss, n in expected]
    assert not faults
    faults += [fault] * 9
    with pytest.raises(SelfcorrectError, match="One text alone does not fit"):
        measure(model, texts)


def test_attention_can_do_without_its_dropout():
    attend, states = torch.nn.functional.scaled_dot_product_attention, [torch.rand(1, 9, 4)] * 3
    with NoAttentionDropout():
        found = attend(*states, None, 0.9), attend(*states, dropout_p=0.9)
    assert all(torch.equal(each, attend(*states)) for each in found)
