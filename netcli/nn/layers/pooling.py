"""Pooling and upsampling layers, which have no weights."""

import math
from typing import Annotated, Literal

from netcli import ops
from netcli.graph import Node, ShapeError
from netcli.nn.declare import Doc, layer
from netcli.nn.layers.arguments import Length, Padding, Pair, Window1d, Window2d
from netcli.nn.layers.inputs import require_images, require_positions, require_sequences, visible
from netcli.nn.scope import Scope
from netcli.ops.arguments import per_axis

STRIDE = Doc("Step between windows; by default their size.")

Stride1d = Annotated[Length | None, STRIDE]
Stride2d = Annotated[Pair | None, STRIDE]
Mask = Annotated[
    Node | None, Doc("A formula, true at the positions to pool. A row with none gives zeros.")
]


@layer
def max_pool1d(
    scope: Scope,
    x: Node,
    /,
    size: Window1d = 2,
    stride: Stride1d = None,
    padding: Padding = "valid",
) -> Node:
    """The largest value in each window of a sequence, channel by channel."""
    require_sequences(x)
    return ops.max_pool1d(x, size, stride, padding)


@layer
def max_pool2d(
    scope: Scope,
    x: Node,
    /,
    size: Window2d = 2,
    stride: Stride2d = None,
    padding: Padding = "valid",
) -> Node:
    """The largest value in each window of an image, channel by channel."""
    require_images(x)
    return ops.max_pool2d(x, size, stride, padding)


@layer
def avg_pool1d(
    scope: Scope,
    x: Node,
    /,
    size: Window1d = 2,
    stride: Stride1d = None,
    padding: Padding = "valid",
) -> Node:
    """The mean of each window of a sequence, channel by channel. Padding is not counted."""
    require_sequences(x)
    return ops.avg_pool1d(x, size, stride, padding)


@layer
def avg_pool2d(
    scope: Scope,
    x: Node,
    /,
    size: Window2d = 2,
    stride: Stride2d = None,
    padding: Padding = "valid",
) -> Node:
    """The mean of each window of an image, channel by channel. Padding is not counted."""
    require_images(x)
    return ops.avg_pool2d(x, size, stride, padding)


def _spatial_axes(x: Node) -> range:
    require_positions(x)
    return range(1, x.ndim - 1)


def _position_mask(x: Node, mask: Node) -> Node:
    return ops.expand_dims(visible(mask, x.shape[0], x.shape[1:-1]), -1)


@layer
def global_average_pool(scope: Scope, x: Node, /, mask: Mask = None) -> Node:
    """The mean of each channel over all positions."""
    axes = _spatial_axes(x)
    if mask is None:
        return ops.mean(x, axes)
    counted = _position_mask(x, mask)
    count = ops.sum(ops.astype(counted, scope.dtype), axes)
    return ops.sum(ops.where(counted, x, 0), axes) / ops.maximum(count, 1)


@layer
def global_max_pool(scope: Scope, x: Node, /, mask: Mask = None) -> Node:
    """The largest value of each channel over all positions."""
    axes = _spatial_axes(x)
    if mask is None:
        return ops.max(x, axes)
    counted = _position_mask(x, mask)
    return ops.where(ops.any(counted, axes), ops.max(ops.where(counted, x, -math.inf), axes), 0)


@layer
def upsample(
    scope: Scope,
    x: Node,
    /,
    size: Annotated[Pair, Doc("How many times larger: one number, or [height, width].")] = 2,
    method: Annotated[
        Literal["nearest", "bilinear"],
        Doc("`nearest` repeats each value, and `bilinear` interpolates an image's pixels."),
    ] = "nearest",
) -> Node:
    """Enlarges a sequence or an image by a whole factor."""
    axes = _spatial_axes(x)
    factors = per_axis("upsample", "the size", size, len(axes))
    larger = [x.shape[axis] * factor for axis, factor in zip(axes, factors, strict=True)]
    if method == "bilinear":
        if x.ndim != 4:
            raise ShapeError("`bilinear` is for images of shape (height, width, channels)")
        return ops.resize(x, larger, method)
    # `resize` gathers, so its gradient scatters. That of a broadcast is a plain sum.
    repeated = x
    for axis in reversed(axes):
        shape = (*repeated.shape[: axis + 1], factors[axis - 1], *repeated.shape[axis + 1 :])
        repeated = ops.broadcast_to(ops.expand_dims(repeated, axis + 1), shape)
    return ops.reshape(repeated, (x.shape[0], *larger, x.shape[-1]))
