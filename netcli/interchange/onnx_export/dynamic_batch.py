"""Gives an exported graph a dynamic batch axis, although netcli's shapes are static.

Graphs for three batch sizes have the same nodes, and differ only in some constants. Two of them
determine each such constant as `slope * batch + offset`, and the third must confirm it.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from netcli.errors import InputError, input_error
from netcli.graph import Array
from netcli.interchange.onnx_export.graph import OnnxGraph, OnnxNode

# A size that equals one of the model's widths may merge two nodes, so there are spare sizes to try.
PROBE_BATCH_SIZES = (101, 103, 107, 109, 113, 131, 137, 139, 149, 151)


def with_dynamic_batch(build: Callable[[int], OnnxGraph]) -> OnnxGraph:
    """Return a graph for any batch size, given `build(size)`, whose first input is batch-first."""
    built: dict[int, OnnxGraph] = {}
    for size in PROBE_BATCH_SIZES:
        built[size] = build(size)
        alike = {each: x for each, x in built.items() if x.block == built[size].block}
        if len(alike) == 3:
            return _make_dynamic(alike)
    raise _fixed_batch_error("its operators change with the number of rows")


def _fixed_batch_error(cause: str) -> InputError:
    hint = "its formulas must treat each row alone, and an `onnx` file have a batch of 1 or of any"
    return input_error(f"this model cannot have a dynamic batch dimension: {cause}", help=hint)


def _make_dynamic(graphs: Mapping[int, OnnxGraph]) -> OnnxGraph:
    first = next(iter(graphs.values()))
    arrays, types, steps = dict(first.arrays), list(first.types), list[OnnxNode]()

    def add_constant(array: Array) -> int:
        types.append((array.dtype, array.ndim))
        arrays[len(types) - 1] = array
        return len(types) - 1

    def add_node(operator: str, inputs: list[int], ndim: int, **settings: int) -> int:
        types.append((np.dtype(np.int64), ndim))
        steps.append(OnnxNode(operator, inputs, [len(types) - 1], settings))
        return len(types) - 1

    lengths = add_node("Shape", first.block.inputs[:1], 1)
    batch = add_node("Gather", [lengths, add_constant(np.array(0, np.int64))], 0, axis=0)
    for value, array in first.arrays.items():
        seen = {size: graph.arrays[value] for size, graph in graphs.items()}
        if all(_is_same(array, other) for other in seen.values()):
            continue
        slope, offset = _fit_linear(seen)
        del arrays[value]
        product = add_node("Mul", [batch, add_constant(slope)], array.ndim)
        if array.dtype == np.int64:
            steps.append(OnnxNode("Add", [product, add_constant(offset)], [value], {}))
        else:
            total = add_node("Add", [product, add_constant(offset)], array.ndim)
            steps.append(OnnxNode("Cast", [total], [value], {"to": array.dtype.name}))
    block = first.block._replace(steps=steps + first.block.steps)
    return replace(first, block=block, arrays=arrays, types=types)


def _is_same(a: Array, b: Array) -> bool:
    return a is b or (a.shape == b.shape and a.tobytes() == b.tobytes())


def _fit_linear(seen: Mapping[int, Array]) -> tuple[Array, Array]:
    """Return the integer slope and offset that give each array from its batch size."""
    if len({array.shape for array in seen.values()}) == 1:
        with np.errstate(invalid="ignore"):
            (size, a), (other, b), _ = ((n, x.astype(np.int64)) for n, x in seen.items())
        slope = np.asarray((b - a) // (other - size))
        offset = np.asarray(a - slope * size)
        if all(np.array_equal(slope * n + offset, array) for n, array in seen.items()):
            return slope, offset
    raise _fixed_batch_error("one of its constants is not linear in the number of rows")
