"""An ONNX graph under construction. Its weights go straight to a file, so few are in memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from sc_core.models.int8.quantizing import quantize, rotation

#: The domain of ONNX Runtime's own operators.
RUNTIME = "com.microsoft"
OPSETS = {"": 23, RUNTIME: 1}
IR_VERSION = 11
#: An input is stored in a byte, as this plus up to `LARGEST_INPUT` either way.
ZERO, LARGEST_INPUT = 128, 127
#: A weight starts at a multiple of this many bytes, so that it can be mapped into memory.
ALIGNMENT = 64


class Graph:
    """Values are known by their names, which the methods take and return."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._weights_file = file.with_suffix(".data")
        self._weights_file.write_bytes(b"")
        self._nodes: list[onnx.NodeProto] = []
        self._tensors: dict[str, onnx.TensorProto] = {}
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[tuple[Any, ...], str] = {}

    def input(self, name: str, dtype: type, shape: Sequence[int | str]) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, values: Any, dtype: type = np.int64) -> str:
        """A small array. Equal ones are stored once."""
        array: np.ndarray = np.asarray(values, dtype)
        name = self._constants.setdefault(
            (dtype, array.shape, array.tobytes()), f"constant_{len(self._constants)}"
        )
        self._tensors[name] = numpy_helper.from_array(array, name)
        return name

    def weight(self, array: np.ndarray) -> str:
        with self._weights_file.open("ab") as file:
            file.write(bytes(-file.tell() % ALIGNMENT))
            place = {"location": self._weights_file.name, "offset": file.tell()}
            place["length"] = file.write(np.ascontiguousarray(array).data)
        name = f"weight_{len(self._tensors)}"
        self._tensors[name] = onnx.TensorProto(
            name=name,
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
            external_data=[{"key": key, "value": str(value)} for key, value in place.items()],
        )
        return name

    def node(self, operator: str, inputs: list[str], outputs: list[str], **attributes: Any) -> None:
        self._nodes.append(helper.make_node(operator, inputs, outputs, **attributes))

    def apply(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"value_{len(self._nodes)}"
        self.node(operator, list(inputs), [output], **attributes)
        return output

    def reshape(self, value: str, *shape: int) -> str:
        return self.apply("Reshape", value, self.constant(shape))

    def split(self, value: str, widths: Sequence[int]) -> list[str]:
        parts = [f"value_{len(self._nodes)}_{number}" for number in range(len(widths))]
        self.node("Split", [value, self.constant(widths)], parts, axis=-1)
        return parts

    def linear(self, states: str, weight: torch.Tensor, bias: torch.Tensor | None = None) -> str:
        """From [1, tokens, inputs] to [1, tokens, outputs], by a product of integers."""
        width = weight.shape[1]
        turn = rotation(width)
        blocks = self.reshape(states, -1, len(turn))
        turned = self.apply("MatMul", blocks, self.constant(turn.numpy(), np.float32))
        turned = self.reshape(turned, 1, -1, width)
        # Each token has its own scale, so that it does not depend on the others of its pass.
        peak = self.apply("ReduceMax", self.apply("Abs", turned), self.constant([-1]))
        peak = self.apply("Add", peak, self.constant(1e-12, np.float32))
        step = self.constant(1 / LARGEST_INPUT, np.float32)
        zero = self.constant(ZERO, np.uint8)
        rounded = self.apply("QuantizeLinear", self.apply("Div", turned, peak), step, zero)
        integers, scales = map(self.weight, quantize(weight))
        product = self.apply(
            "MatMulIntegerToFloat", rounded, integers, step, scales, zero, domain=RUNTIME
        )
        product = self.apply("Mul", product, peak)
        return product if bias is None else self.apply("Add", product, self.weight(bias.numpy()))

    def write(self, outputs: Sequence[str]) -> None:
        """All outputs are float32."""
        described = [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs
        ]
        tensors = list(self._tensors.values())
        graph = helper.make_graph(self._nodes, self.file.stem, self._inputs, described, tensors)
        opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION), self.file)
