"""OpenVINO as a peer, under our own speculation and kept prefix.

It runs our graphs, but with its own kind of 8 bits: weights that it expands as it multiplies.
Install `openvino` with pip's `--no-deps`, which leaves out its telemetry.
"""

from unittest import mock

import numpy as np
import torch

from sc_core.models.int8 import llama
from sc_core.models.int8.graph import Graph
from sc_core.models.int8.model import BODY, HEAD, Int8Model


class CompressedGraph(Graph):
    def linear(self, states, weight, bias=None):
        scales = weight.abs().amax(1, keepdim=True).clamp(min=1e-12) / 127
        integers = self.weight((weight / scales).round().to(torch.int8).numpy())
        expanded = self.apply("Cast", integers, to=1)
        expanded = self.apply("Mul", expanded, self.weight(scales.numpy()))
        product = self.apply("MatMul", states, self.apply("Transpose", expanded))
        return product if bias is None else self.apply("Add", product, self.weight(bias.numpy()))


class OpenVinoModel(Int8Model):
    def __init__(self, ours, network, folder):
        """`ours` is the same model on ONNX Runtime, whose first tokens it takes over."""
        from openvino import Core

        with mock.patch.object(llama, "Graph", CompressedGraph):
            llama.write_graphs(network, folder)
        options = {"INFERENCE_NUM_THREADS": torch.get_num_threads(), "ENABLE_CPU_PINNING": False}
        body, head = (Core().compile_model(folder / name, "CPU", options) for name in (BODY, HEAD))
        vars(self).update(vars(ours), _held=[], _states=[], _cache=dict(ours._cache))
        self._body, self._head = body.create_infer_request(), head.create_infer_request()
        self._names = {each.any_name for each in body.inputs}

    def _begin_with(self, token):
        row = self._firsts["ids"].tolist().index(token)
        self._cache = {name: self._firsts[name][row][None] for name in self._cache}
        self._held, self._states = [token], [self._firsts["states"][row]]

    def _read(self, ids, positions, mask):
        total = mask.shape[1]
        inputs = self._inputs(ids, positions, mask)
        inputs |= {name: held[:, :, : total - len(ids)] for name, held in self._cache.items()}
        outputs = self._body.infer({name: inputs[name] for name in self._names})
        self._cache = {name: outputs[f"new_{name}"] for name in self._cache}
        return outputs["states"][0]

    def _logits(self, states):
        return np.asarray(self._head.infer([states[None]])[0][0])
