"""The `onnx` layer: creates an imported graph's weights, and adapts its inputs and output."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from onnx import GraphProto, ValueInfoProto

from netcli import ops
from netcli.errors import counted, listed
from netcli.graph import Array, Node, ShapeError
from netcli.interchange.onnx_import.channels import gives_channels_first, wants_channels_first
from netcli.interchange.onnx_import.files import Imported
from netcli.interchange.onnx_import.fixed_batch import run_on_batch
from netcli.interchange.onnx_import.layout import channels_first, channels_last
from netcli.interchange.onnx_import.mode import Mode
from netcli.interchange.onnx_import.operators.convolution import kernel_order
from netcli.interchange.onnx_import.protos import MALFORMED, printable, upstream
from netcli.interchange.onnx_import.reader import parse_model
from netcli.interchange.onnx_import.state import state_of
from netcli.nn import Scope
from netcli.nn.initialisers import Initialiser, filled
from netcli.nn.layers.inputs import InputShapeError
from netcli.nn.onnx_layer import Onnx


@contextmanager
def name_file_in_errors(path: Path) -> Iterator[None]:
    """Turn errors from a malformed graph into a `ShapeError` that names the file.

    A graph from a checkpoint has not been validated, so any step may fail.
    """
    try:
        yield
    except InputShapeError:
        raise
    except MALFORMED as error:
        raise ShapeError(f"in {printable(path.name)}, {error}") from None


def apply_onnx(
    layer: Onnx,
    imported: Imported,
    scope: Scope,
    inputs: Sequence[Node],
    is_frozen: Callable[[str], bool],
) -> Node:
    """Apply an imported model to `inputs`. `is_frozen(name)` says whether a weight is frozen."""
    graph, state, live = (model := parse_model(imported.structure)).graph, {}, set()
    is_tuning = scope.is_training and layer.trainable and not scope.is_frozen
    for each in state_of(graph):
        make = scope.parameter if layer.trainable and each.role != "statistic" else scope.state
        state[each.value] = x = make(
            each.name, each.shape, _initialiser(imported.arrays.get(each.name))
        )
        if is_tuning and not is_frozen(each.name):
            live.add(x)
        if each.role == "kernel":
            state[each.value] = ops.permute_dims(x, np.argsort(kernel_order(x.ndim)).tolist())
    mode, given, moved = Mode(scope.dtype, is_tuning, live), {}, set()
    for value, x in _pair_inputs(graph, inputs):
        x = _convert_input(x, value, scope, mode)
        if wants_channels_first(graph, value, x, layer.channels):
            moved.add((x := channels_first(x)).ndim)
        given[value.name] = x
    output = run_on_batch(model, given, state, mode)
    for statistic, following in mode.updates.items():
        scope.carry(statistic, following)
    if output.ndim < 3 or layer.channels == "last":
        return output
    is_like_the_image = output.ndim in moved and (output.ndim > 3 or layer.channels == "first")
    return channels_last(output) if is_like_the_image or gives_channels_first(graph) else output


def _initialiser(array: Array | None) -> Initialiser:
    """Initialise from `array`, or with zeros where a checkpoint is about to supply the values."""
    return filled(0) if array is None else lambda random, shape: array.copy()


def _pair_inputs(graph: GraphProto, inputs: Sequence[Node]) -> list[tuple[ValueInfoProto, Node]]:
    """Pair `inputs` with the graph's, in order. Those that pruning left unused may be omitted."""
    read = upstream(graph.node, [graph.output[0].name])
    needed = [each for each in graph.input if each.name in read]
    if not needed:
        raise ShapeError(f"`{printable(graph.output[0].name)}` depends on none of the inputs")
    for values in (needed, list(graph.input)):
        if len(values) == len(inputs):
            return [pair for pair in zip(values, inputs, strict=True) if pair[0].name in read]
    names = listed(f"`{printable(each.name)}`" for each in needed)
    raise ShapeError(
        f"the model takes {counted(len(needed), 'input')}, {names}, but is given {len(inputs)}; "
        "list them in that order in `from`"
    )


def _convert_input(x: Node, value: ValueInfoProto, scope: Scope, mode: Mode) -> Node:
    if not x.ndim:
        raise ShapeError("the model needs rows, but an input is one number for the whole batch")
    dtype = mode.dtype(value.type.tensor_type.elem_type)
    if dtype.kind in "iu" and (tokens := scope.variables.tokens.get(x)):
        x = tokens.indices
    elif dtype.kind in "iu" and x.is_float:  # a cast alone would hide non-integer indices
        x = ops.where(x == ops.floor(x), x, np.inf)
    return ops.astype(x, dtype)
