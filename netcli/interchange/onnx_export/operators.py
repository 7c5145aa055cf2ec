"""Nodes that represent ONNX operators, and the registry of export rules."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from netcli import ops
from netcli.graph import Node, Op, constant, uniform

TEXT = np.dtype(np.str_)

# Takes (node, *inputs, **attributes); returns an equivalent node, or None if it does not apply.
Rule = Callable[..., Node | None]
RULES: dict[str, Rule] = {}  # by the op's name


def rule(*names: str) -> Callable[[Rule], Rule]:
    def add(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return add


def _operator(
    name: str, inputs: Sequence[Node], shape: Sequence[int], dtype: DTypeLike, /, **settings: Any
) -> Node:
    return Node.of(operator, inputs, tuple(shape), np.dtype(dtype), name=name, settings=settings)


operator: Op[Node] = Op("operator", "One of ONNX's operators, with its attributes.", _operator)


def operator_like(node: Node, name: str, /, *inputs: Node, **settings: Any) -> Node:
    """Return an operator node with the shape and dtype of `node`."""
    return operator(name, inputs, node.shape, node.dtype, **settings)


def elementwise_operator(
    name: str, /, *inputs: Node, dtype: DTypeLike | None = None, **settings: Any
) -> Node:
    """Return an elementwise operator node, leaving it to ONNX to broadcast the operands."""
    small = [_unbroadcast(x) for x in inputs]
    shape = np.broadcast_shapes(*(x.shape for x in small))
    result = operator(name, small, shape, inputs[-1].dtype if dtype is None else dtype, **settings)
    return ops.broadcast_to(result, np.broadcast_shapes(*(x.shape for x in inputs)))


def _unbroadcast(x: Node) -> Node:
    if x.op is uniform:
        return uniform(x.attributes["value"], (), x.dtype)
    return x.inputs[0] if x.op is ops.broadcast_to else x


def cast(x: Node, dtype: DTypeLike) -> Node:
    return elementwise_operator("Cast", x, dtype=dtype, to=np.dtype(dtype).name)


def concat(arrays: Sequence[Node], axis: int) -> Node:
    """Join arrays of one dtype in a single node. `ops.concat` makes several for each array."""
    if len(arrays) == 1:
        return arrays[0]
    shape = list(arrays[0].shape)
    shape[axis] = sum(each.shape[axis] for each in arrays)
    return operator("Concat", arrays, shape, arrays[0].dtype, axis=axis)


def stack_last(arrays: Sequence[Node]) -> Node:
    """Stack arrays along a new last axis, in a few nodes however many they are."""
    stacked = ops.reshape(concat(arrays, 0), (len(arrays), *arrays[0].shape))
    return ops.permute_dims(stacked, (*range(1, stacked.ndim), 0))


def widen(x: Node) -> Node:
    """Cast bools and bytes to int32, since few ONNX operators accept them."""
    return ops.astype(x, np.int32) if x.dtype.itemsize == 1 else x


def integers(values: Any) -> Node:
    """Return an int64 constant. Sizes are inputs, not attributes, so they can follow the batch."""
    return constant(values, np.int64)


def literal(array: np.ndarray) -> Node:
    """Return a constant of a dtype that netcli's own graphs lack, such as strings or uint64."""
    dtype = TEXT if array.dtype.kind == "U" else array.dtype
    return Node.of(constant, [], array.shape, dtype, value=array)
