"""Finds the tensors of a file that are weights or running statistics, and names them.

ONNX does not mark them, so the role is inferred from how each is used. In the stored structure such
a tensor has no data, and its `doc_string` is its role and name, as in `kernel conv1_weight`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from netcli.graph import Array, Shape
from netcli.interchange.onnx_import.functions import Functions
from netcli.interchange.onnx_import.operators import CONVERTERS
from netcli.interchange.onnx_import.operators.convolution import kernel_order
from netcli.interchange.onnx_import.protos import (
    MAX_NAME_LENGTH,
    all_nodes,
    array_of,
    is_float,
    operator_of,
    printable,
    reads_values,
    upstream,
)

Use = tuple[str, int]  # an operator, and which of its inputs

KERNELS = {("Conv", 1), ("ConvTranspose", 1)}
STATISTICS = {("BatchNormalization", 3), ("BatchNormalization", 4)}
_WITH_WEIGHTS = (
    *("Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu", "RNN", "GRU", "LSTM"),
    *(f"{kind}Normalization" for kind in ("Batch", "Instance", "Group", "Layer", "RMS")),
)
WEIGHTS = {(operator, number) for operator in _WITH_WEIGHTS for number in (1, 2, 3)} - STATISTICS
# Uses that mark a constant: input scaling, an exponent, a bound, a mask's fill or an initial state.
CONSTANT_USES = {
    *((operator, 1) for operator in ("Sub", "Div", "Pow")),
    *((op, n) for op in ("Clip", "Where", "Equal", "Less", "Greater") for n in range(3)),
    *((operator, number) for operator in ("RNN", "GRU", "LSTM") for number in (5, 6)),
    *((operator, number) for operator in ("RotaryEmbedding", "Pad") for number in (1, 2)),
    ("OneHot", 2),
    ("Shape", 0),
}


class State(NamedTuple):
    value: str  # what the graph calls it
    role: str  # a `weight`, a `statistic`, or a `kernel`, which is stored with netcli's axes
    name: str
    shape: Shape


def state_of(graph: GraphProto) -> Iterator[State]:
    for tensor in graph.initializer:
        if tensor.doc_string:
            marks = re.fullmatch(r"(weight|statistic|kernel) (\w+)", tensor.doc_string, re.ASCII)
            if not marks or min(tensor.dims, default=1) < 1:
                raise ValueError(f"`{printable(tensor.name)}` is neither a weight nor a constant")
            yield State(tensor.name, marks[1], marks[2], tuple(tensor.dims))


def _direct_uses(nodes: Iterable[NodeProto]) -> dict[str, list[Use]]:
    uses = defaultdict(list)
    for node in all_nodes(nodes):
        for number, name in enumerate(node.input):
            uses[name].append((operator_of(node), number))
    return uses


def extract_tensors(graph: GraphProto) -> dict[str, TensorProto]:
    """Return the initialisers by name, and move weights held in nodes out of `graph` to join them.

    Exporters may write a weight as a `Constant`, or merge equal weights by way of `Identity`.
    """
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    uses, standing = _direct_uses(graph.node), []
    for number, node in enumerate(graph.node):
        if node.op_type == "Identity" and node.input[0] in tensors:
            tensors[node.output[0]] = tensors[node.input[0]]
        elif node.op_type == "Constant" and set(uses[node.output[0]]) & (WEIGHTS | STATISTICS):
            for value in (each.t for each in node.attribute if each.name == "value"):
                tensors[node.output[0]] = TensorProto.FromString(value.SerializeToString())
        for slot, name in enumerate(node.input):
            if (node.op_type, slot) in STATISTICS and name in tensors and len(uses[name]) > 1:
                node.input[slot] = f"{node.output[0]}.{'mean' if slot == 3 else 'variance'}"
                tensors[node.input[slot]] = tensors[name]
        standing += [number] * any(name in tensors for name in node.output)
    for number in reversed(standing):
        del graph.node[number]
    return tensors


def state_names(values: Iterable[str]) -> dict[str, str]:
    """Return a unique identifier for each value, safe to use in checkpoints and formulas."""
    names, taken = {}, Counter[str]()
    for value in values:
        word = "_".join(re.findall("[A-Za-z0-9]+", str(value)))[:MAX_NAME_LENGTH]
        word = word if word[:1].isalpha() else f"tensor_{word}".rstrip("_")
        taken[word] += 1
        names[value] = word if taken[word] == 1 else f"{word}__{taken[word]}"
    return names


def separate_state(
    model: ModelProto, tensors: Mapping[str, TensorProto], names: Mapping[str, str]
) -> dict[str, Array]:
    """Add `tensors` to the model, but return the data of weights and statistics separately."""
    graph, arrays = model.graph, {}
    uses, settings = _uses(model), _static_values(graph)
    products = {x for node in graph.node if node.op_type == "MatMul" for x in node.output}
    sums = [node for node in all_nodes(graph.node) if node.op_type == "Add"]
    biases = {x for node in sums if products.intersection(node.input) for x in node.input}
    # The variances of unfused batch norms. Training could push a small one below zero.
    variances = {x for node in sums if uses[node.output[0]] == {("Sqrt", 0)} for x in node.input}
    for value, tensor in tensors.items():
        role = None
        if is_float(tensor.data_type) and value not in settings and value not in variances:
            array = _floats_of(tensor)
            role = _role(array, uses[value], value in biases)
        if role:
            array = array.transpose(kernel_order(array.ndim)) if role == "kernel" else array
            arrays[names[value]] = np.ascontiguousarray(array).reshape(array.shape)
            tensor = TensorProto(dims=array.shape, data_type=tensor.data_type)
        graph.initializer.append(tensor)
        graph.initializer[-1].name = value
        graph.initializer[-1].doc_string = f"{role} {names[value]}" if role else ""
    return arrays


def _floats_of(tensor: TensorProto) -> Array:
    try:
        array = array_of(tensor)
    except ValueError:
        raise ValueError(
            f"the data of `{printable(tensor.name)}` does not fill its shape"
        ) from None
    return array if array.itemsize >= 4 else array.astype(np.float32)


def _uses(model: ModelProto) -> dict[str, set[Use]]:
    """Return the uses of each value, following arguments into the file's own functions."""
    functions, found = Functions(model), dict[int, dict[str, set[Use]]]()

    def within(nodes: Iterable[NodeProto], uses: dict[str, set[Use]]) -> dict[str, set[Use]]:
        for node in all_nodes(nodes):
            function = functions.own(node)
            if function is not None and id(function) not in found:
                within(function.node, found.setdefault(id(function), defaultdict(set)))
            for number, name in enumerate(node.input):
                if function is None:
                    uses[name].add((operator_of(node), number))
                else:
                    uses[name] |= found[id(function)][function.input[number]]
        return uses

    return within(model.graph.node, defaultdict(set))


def _static_values(graph: GraphProto) -> set[str]:
    """Return the values that a shape or a setting is computed from."""
    nodes = list(all_nodes(graph.node))
    known = ((node, CONVERTERS.get(operator_of(node))) for node in nodes)
    fixed = {
        name
        for node, converter in known
        for number, name in enumerate(node.input)
        if node.op_type == "Range" or (converter and number in converter.static_inputs)
    }
    return upstream(nodes, fixed - {""}, reads_values)


def _role(array: Array, uses: set[Use], is_bias: bool) -> str | None:
    if not array.size or not np.isfinite(array).all():
        return None
    if uses & STATISTICS:
        return "statistic"
    if uses & KERNELS and array.ndim > 2:
        return "kernel"
    if uses & WEIGHTS:
        return "weight"
    if uses <= CONSTANT_USES or _is_mask(array):
        return None
    return "weight" if array.size > 1 or (is_bias and array.ndim) else None


def _is_mask(array: Array) -> bool:
    """Return whether `array` is a matrix that holds only zeros and one other value."""
    others = array[array != 0] if np.squeeze(array).ndim > 1 else array
    return 0 < others.size < array.size and bool((others == others[0]).all())
