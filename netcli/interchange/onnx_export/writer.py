"""Serialises an `OnnxGraph` as an ONNX model. This module needs the `onnx` extra."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from netcli import __version__
from netcli.errors import input_error, size
from netcli.graph import DType
from netcli.interchange.onnx_export.graph import Block, OnnxGraph, OnnxNode

OPSETS = {"": 20, "ai.onnx.ml": 2}  # 20 brought the operators on strings
IR_VERSION = 9  # the oldest that has them, which most runtimes can read
MAX_BYTES = 2_000_000_000  # a little below protobuf's limit

# ONNX Runtime has no float64 kernel for these, so a float64 model takes them in float32.
_FLOAT32_ONLY = frozenset(
    {"Conv", "ConvTranspose", "AveragePool", "Erf", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh"}
)

Shapes = Mapping[str, Sequence[int | str]]  # by name, in order; a string is a dynamic axis


def as_onnx(
    onnx_graph: OnnxGraph, inputs: Shapes, outputs: Shapes, metadata: Mapping[str, str]
) -> onnx.ModelProto:
    if (total := sum(array.nbytes for array in onnx_graph.arrays.values())) > MAX_BYTES:
        message = f"an ONNX file holds {size(MAX_BYTES)}, but this model needs {size(total)}"
        raise input_error(message, help="export it to .safetensors")
    block = onnx_graph.block
    prefix = "/"
    while any(name.startswith(prefix) for name in (*inputs, *outputs)):
        prefix += "/"
    names = [
        f"{prefix}{onnx_graph.names.get(value, value)}" for value in range(len(onnx_graph.types))
    ]
    for value, name in zip(block.inputs + block.outputs, (*inputs, *outputs), strict=True):
        names[value] = name
    graph = _Writer(onnx_graph, names, prefix, {**inputs, **outputs}).graph(block, "netcli")
    for value, array in onnx_graph.arrays.items():
        stored = array.astype(object) if array.dtype.kind == "U" else array
        graph.initializer.append(numpy_helper.from_array(stored, names[value]))
    model = helper.make_model(
        graph,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(*pair) for pair in OPSETS.items()],
        producer_name="netcli",
        producer_version=__version__,
    )
    helper.set_model_props(model, dict(metadata))
    onnx.checker.check_model(model, full_check=True)
    return model


def _element_type(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(object) if dtype.kind == "U" else dtype)


@dataclass(frozen=True)
class _Writer:
    onnx_graph: OnnxGraph
    names: list[str]
    prefix: str  # of every name but the model's inputs and outputs
    shapes: Shapes

    def graph(self, block: Block, name: str) -> onnx.GraphProto:
        nodes = [node for step in block.steps for node in self._nodes(step)]
        inputs, outputs = (
            [self._value_info(x) for x in side] for side in (block.inputs, block.outputs)
        )
        return helper.make_graph(nodes, name, inputs, outputs)

    def _value_info(self, value: int) -> onnx.ValueInfoProto:
        (dtype, ndim), name = self.onnx_graph.types[value], self.names[value]
        shape = self.shapes.get(name, [None] * ndim)
        return helper.make_tensor_value_info(name, _element_type(dtype), shape)

    def _nodes(self, step: OnnxNode) -> Iterator[onnx.NodeProto]:
        inputs, outputs = ([self.names[x] for x in side] for side in (step.inputs, step.outputs))
        settings, spare = dict(step.settings), f"{self.prefix}{step.outputs[0]}."
        match step.operator:
            case "Scan":
                settings["body"] = self.graph(settings["body"], f"{spare}body")
            case "Cast":
                settings["to"] = _element_type(np.dtype(settings["to"]))
            case "LabelEncoder":
                settings["domain"] = "ai.onnx.ml"
            case "TopK":
                outputs.insert(0, f"{spare}values")
            case "StringSplit":
                outputs.append(f"{spare}counts")
            case "Gather" if "refusal" in settings:  # a runtime names the node that fails
                settings["name"] = f"{settings.pop('refusal')} ({step.outputs[0]})"
        if (
            step.operator in _FLOAT32_ONLY
            and self.onnx_graph.types[step.outputs[0]][0] == np.float64
        ):
            narrow = [f"{spare}{number}" for number in range(len(inputs))]
            for wide, name in zip(inputs, narrow, strict=True):
                yield helper.make_node("Cast", [wide], [name], to=onnx.TensorProto.FLOAT)
            yield helper.make_node(step.operator, narrow, [spare], **settings)
            yield helper.make_node("Cast", [spare], outputs, to=onnx.TensorProto.DOUBLE)
        else:
            yield helper.make_node(step.operator, inputs, outputs, **settings)
