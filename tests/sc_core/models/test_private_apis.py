"""What we rely on in private APIs. A failure here means that a new release changed one: mend the
adapter that the test names, and nothing else."""

import ast

import pytest
import torch
from support.project import ROOT
from torch.nn import functional

from sc_core.models.kernels import torch_private, transformers_private

onednn = pytest.mark.skipif(
    not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="x86 only"
)


def test_torch_private_version_rises_with_a_change_in_place():
    weight = torch.nn.Parameter(torch.zeros(2))
    before = torch_private.version(weight)
    weight.sum()
    assert torch_private.version(weight) == before
    weight.detach().copy_(torch.ones(2))
    assert torch_private.version(weight) > before


@onednn
@pytest.mark.parametrize("bias", [None, torch.arange(24.0)])
def test_torch_private_onednn_linear_is_linear(bias):
    states, weight = torch.randn(3, 32), torch.randn(24, 32)
    found = torch_private.onednn_linear(states, torch_private.onednn_prepack(weight, 64), bias)
    torch.testing.assert_close(found, functional.linear(states, weight, bias), atol=1e-4, rtol=0)


@onednn
def test_torch_private_onednn_has_bfloat16_where_it_says_so():
    if not torch_private.onednn_has_bfloat16():
        pytest.skip("this CPU has none")
    weight = torch_private.onednn_prepack(torch.ones(8, 16).bfloat16(), 64)
    found = torch_private.onednn_linear(torch.ones(1, 16).bfloat16(), weight, None)
    assert found.tolist() == [[16] * 8]


def test_torch_private_int8_linear_scales_each_output():
    integers = torch.arange(-32, 32, dtype=torch.int8).view(4, 16)
    scales = torch.tensor([1, 2, 0.5, 4]).bfloat16()
    found = torch_private.int8_linear(torch.eye(16)[:2].bfloat16(), integers, scales)
    assert found.tolist() == [[-32, -32, 0, 64], [-31, -30, 0.5, 68]]


@pytest.mark.parametrize("stack", ["encoder", "decoder"])
def test_transformers_private_buckets_give_t5s_own_bias(tiny, stack):
    import transformers

    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(tiny("seq2seq"))
    attention, places = getattr(network, stack).block[0].layer[0].SelfAttention, torch.arange(200)
    buckets = transformers_private.t5_position_buckets(attention, places - places[:, None])
    ours = attention.relative_attention_bias(buckets).permute(2, 0, 1)
    assert torch.equal(ours, attention.compute_bias(200, 200)[0])


def test_no_other_file_reads_a_private_attribute_of_another_object():
    public = {"_replace", "_asdict", "_exit"}  # Of named tuples and `os`, and documented.
    found = {
        file.name
        for file in ROOT.glob("[fs]*/**/*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not (node.attr.startswith("__") or node.attr in public)
        and ast.unparse(node.value) not in ("self", "cls", "super()")
    }
    assert found == {"torch_private.py", "transformers_private.py"}
