"""Converts between ONNX's channels-first layout and netcli's channels-last one.

A convolution returns a transpose of its channels-last result. Later operators work on the
untransposed array and transpose their own result. The next convolution then cancels the transpose,
so no activation is ever copied.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Node
from netcli.ops.arguments import normalise_axis


def permute(x: Node, axes: Sequence[int]) -> Node:
    """Permute the axes of `x`, merging with any permutation that produced it."""
    result = ops.permute_dims(x, axes)
    if result is x or x.op is not ops.permute_dims:
        return result
    first, then = x.attributes["axes"], result.attributes["axes"]
    return ops.permute_dims(x.inputs[0], [first[axis] for axis in then])


def _to_first(ndim: int) -> tuple[int, ...]:
    return (0, ndim - 1, *range(1, ndim - 1))


def channels_first(x: Node) -> Node:
    return permute(x, _to_first(x.ndim))


def channels_last(x: Node) -> Node:
    axes = (0, *range(2, x.ndim), 1)
    if x.op is not ops.permute_dims and 1 in (x.shape[1], np.prod(x.shape[2:])):
        return ops.reshape(x, [x.shape[axis] for axis in axes])  # no element moves
    return permute(x, axes)


def is_channels_last(x: object) -> bool:
    """Return whether `x` is a channels-first view of a channels-last array."""
    is_permuted = isinstance(x, Node) and x.op is ops.permute_dims
    return is_permuted and isinstance(x, Node) and x.attributes["axes"] == _to_first(x.ndim)


def in_stored_layout(function: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    """Apply the elementwise `function` in the layout that its inputs are stored in."""
    ndim = max((x.ndim for x in inputs if isinstance(x, Node)), default=0)
    if not any(is_channels_last(x) and x.ndim == ndim for x in inputs):
        return function(*inputs)

    def stored(x: Any) -> Any:
        if not isinstance(x, Node) or not x.ndim:
            return x
        return channels_last(ops.reshape(x, (1,) * (ndim - x.ndim) + x.shape))

    result = function(*map(stored, inputs))
    if isinstance(result, tuple):
        return tuple(map(channels_first, result))
    return channels_first(result)


def on_axis(function: Callable[..., Any], inputs: Sequence[Node], axis: int) -> Any:
    """Call `function(axis, *inputs)` in the inputs' stored layout. It must keep every axis."""
    ndim, axis = inputs[0].ndim, normalise_axis("it", axis, inputs[0].shape)
    if not any(map(is_channels_last, inputs)) or any(x.ndim != ndim for x in inputs):
        return function(axis, *inputs)
    return in_stored_layout(lambda *stored: function(_to_first(ndim)[axis], *stored), inputs)
