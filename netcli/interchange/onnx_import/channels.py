"""Infers whether a model's inputs and output have their channels first or last."""

from collections.abc import Sequence

from onnx import GraphProto, NodeProto, ValueInfoProto

from netcli.graph import Node, Shape
from netcli.interchange.onnx_import.protos import declared_shape, downstream, printable, upstream
from netcli.nn.layers.inputs import InputShapeError, written
from netcli.nn.onnx_layer import Channels

# ONNX defines these with channels first.
_SPATIAL = (
    *("Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool", "LRN", "GridSample"),
    *("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", "DepthToSpace", "SpaceToDepth"),
    *("BatchNormalization", "InstanceNormalization", "GroupNormalization"),
)
# Across these, an axis may come to mean something else.
_REARRANGING = (
    *("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Shape", "Size", "Gather"),
    *("MatMul", "Gemm", "Einsum", "RNN", "GRU", "LSTM", "Scan", "Loop"),
)


def _keeps_axes(node: NodeProto) -> bool:
    return node.op_type not in _REARRANGING


def _fits(row: Shape, declared: Sequence[int | None]) -> bool:
    pairs = zip(declared, row, strict=False)
    return len(row) == len(declared) and all(wanted in (None, given) for wanted, given in pairs)


def wants_channels_first(
    graph: GraphProto, value: ValueInfoProto, x: Node, channels: Channels
) -> bool:
    """Return whether an input is channels-first, by its declared shape or else by its consumers."""
    row, reached = x.shape[1:], downstream(graph.node, [value.name], _keeps_axes)
    spatial = (node for node in graph.node if node.op_type in _SPATIAL)
    is_first = any(reached.intersection(node.input[:1]) for node in spatial)
    orders = {"auto": [is_first, not is_first], "first": [True], "last": [False]}[channels]
    if not (shape := declared_shape(value)):
        return orders[0] and x.ndim > 2
    for first in orders:
        if _fits((*row[-1:], *row[:-1]) if first else row, shape[1:]):
            return first and x.ndim > 2
    needed = [*shape[2:], *shape[1:2]] if orders[0] else shape[1:]
    has = written(tuple(length or "any" for length in shape))
    raise InputShapeError(
        written(tuple(length or "any" for length in needed)),
        f"its input `{printable(value.name)}` is {has}, with the batch first: "
        "set `data.shape`, or put `reshape` or `flatten` before it",
    )


def gives_channels_first(graph: GraphProto) -> bool:
    """Return whether the output keeps the axis order of a convolution or a pooling operator."""
    sources = upstream(graph.node, [graph.output[0].name], _keeps_axes)
    return any(
        node.op_type in _SPATIAL and sources.intersection(node.output) for node in graph.node
    )
