"""Runs a model that was exported with a fixed batch size on batches of another size."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
from onnx import ModelProto, NodeProto

from netcli import ops
from netcli.graph import Node, ShapeError, constant
from netcli.graph.loops import fresh_variable
from netcli.interchange.onnx_import.mode import Mode
from netcli.interchange.onnx_import.protos import (
    declared_shape,
    downstream,
    printable,
    reads_values,
    subgraphs_of,
)
from netcli.interchange.onnx_import.registry import Value
from netcli.interchange.onnx_import.translation import translate
from netcli.ops.loops import scan

Nodes = Mapping[str, Node]


def run_on_batch(model: ModelProto, inputs: Nodes, state: Nodes, mode: Mode) -> Node:
    """Return the model's output for `inputs`, whatever batch size the file declares."""
    shapes = (declared_shape(each) for each in model.graph.input if each.name in inputs)
    size = next((shape[0] for shape in shapes if shape and shape[0]), None)
    if size not in (None, _batch_of(inputs)):
        return _run_fixed_batch(size or 1, model, inputs, state, mode)
    try:
        return _output(model, translate(model, {**state, **inputs}, mode), _batch_of(inputs))
    except ShapeError:
        if size is None and _batch_of(inputs) > 1:  # tracing may still have hard-coded a size of 1
            with suppress(ShapeError):
                return _run_fixed_batch(1, model, inputs, state, mode)
        raise


def _batch_of(inputs: Nodes) -> int:
    return next(iter(inputs.values())).shape[0]


def _output(model: ModelProto, values: Mapping[str, Value], rows: int) -> Node:
    output = values[name := model.graph.output[0].name]
    if not isinstance(output, Node) or output.shape[:1] != (rows,):
        found = f"has the shape {output.shape}" if isinstance(output, Node) else "is not a tensor"
        raise ShapeError(
            f"for a batch of {rows}, `{printable(name)}` {found}; "
            "choose an `output` whose first axis is the batch"
        )
    return output


def _run_fixed_batch(size: int, model: ModelProto, inputs: Nodes, state: Nodes, mode: Mode) -> Node:
    samples = {name: fresh_variable((size, *x.shape[1:]), x.dtype) for name, x in inputs.items()}
    exported = translate(model, {**state, **samples}, Mode(mode.float_dtype))
    _output(model, exported, size)
    with suppress(ShapeError):
        return _rewrite_batch_size(size, model, exported, inputs, state, mode)
    mode.updates.clear()
    return _run_in_chunks(size, model, inputs, state, replace(mode, live=frozenset()))


def _rewrite_batch_size(
    size: int,
    model: ModelProto,
    exported: Mapping[str, Value],
    inputs: Nodes,
    state: Nodes,
    mode: Mode,
) -> Node:
    """Translate the model with our batch size written into its `Reshape` and `Resize` nodes.

    Raise `ShapeError` unless every value then differs from the original in its first axis alone.
    """
    wide, batch = ModelProto(), _batch_of(inputs)
    wide.CopyFrom(model)
    varying, given = downstream(model.graph.node, inputs, reads_values), {**state, **inputs}
    shapes = {}
    for name in varying.intersection(exported):
        if not isinstance(x := exported[name], Node) or x.shape[:1] != (size,):
            raise ShapeError("the batch does not stay first")
        shapes[name] = (batch, *x.shape[1:])
    for node in wide.graph.node:
        if model.functions or subgraphs_of(node) or _may_mix_rows(node, varying):
            raise ShapeError("an operator may mix the rows of the batch")
        slot = {"Reshape": 1, "Resize": 3}.get(node.op_type)
        if slot and any(node.input[slot:]) and varying.intersection(node.output):
            if any(each.name == "axes" for each in node.attribute):
                continue
            node.input[slot] = f"the shape of {node.output[0]}"
            given[node.input[slot]] = constant(shapes[node.output[0]], np.int64)
    values = translate(wide, given, mode)
    if any(getattr(values[name], "shape", None) != shape for name, shape in shapes.items()):
        raise ShapeError("the batch does not stay first")
    return _output(model, values, batch)


def _may_mix_rows(node: NodeProto, varying: set[str]) -> bool:
    is_along_batch = any(each.name == "axis" and each.i == 0 for each in node.attribute)
    is_unclear = node.op_type in ("CumSum", "CumProd", "MeanVarianceNormalization")
    return (is_along_batch or is_unclear) and not varying.isdisjoint(node.input[:1])


def _run_in_chunks(size: int, model: ModelProto, inputs: Nodes, state: Nodes, mode: Mode) -> Node:
    """Loop over chunks of the model's own batch size, padding the last with repeated rows."""
    batch = _batch_of(inputs)
    chunks = -(-batch // size)
    order = constant(np.arange(chunks * size).reshape(chunks, size) % batch)

    def split_chunks(x: Node) -> Node:
        """Split `x` into chunks. Size 1 avoids `order`, which would fix an export's batch size."""
        return ops.expand_dims(x, 1) if size == 1 else ops.take(x, order, 0)

    def step(_: None, rows: Nodes) -> tuple[None, Node]:
        return None, _output(model, translate(model, {**state, **rows}, mode), size)

    outputs = scan(step, None, {name: split_chunks(x) for name, x in inputs.items()})[1]
    return ops.reshape(outputs, (chunks * size, *outputs.shape[2:]))[:batch]
