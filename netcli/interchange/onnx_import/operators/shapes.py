"""Operators that rearrange elements or return shapes."""

import math
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Node, ShapeError, constant
from netcli.interchange.onnx_import.layout import on_axis, permute
from netcli.interchange.onnx_import.registry import CallSite, Static, Value, converter
from netcli.ops.arguments import (
    MAX_STATIC_INDICES,
    check_choice,
    check_limit,
    normalise_axes,
    replace_at,
)
from netcli.ops.gather_scatter import gather
from netcli.ops.promotion import common_shape
from netcli.ops.slicing import index_axis, pad_or_crop


@converter("Identity")
def identity(x: Value) -> Value:
    return x


@converter("Shape")
def shape_of(x: Node, start: int = 0, end: int | None = None) -> Node:
    return constant(x.shape[start:end], np.int64)


@converter("Size")
def size(x: Node) -> Node:
    return constant(x.size, np.int64)


@converter("Reshape")
def reshape(x: Node, shape: Static, allowzero: int = 0) -> Node:
    """Reshape `x`. Unless `allowzero` is set, a 0 in `shape` keeps that axis's length."""
    lengths = [n if n or allowzero else x.shape[axis] for axis, n in enumerate(shape)]
    return ops.reshape(x, lengths)


@converter("Flatten")
def flatten(x: Node, axis: int = 1) -> Node:
    return ops.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@converter("Squeeze")
def squeeze(x: Node, axes: Static = None) -> Node:
    return ops.squeeze(x, axes)


@converter("Unsqueeze")
def unsqueeze(x: Node, axes: Static) -> Node:
    ndim, lengths = x.ndim + np.size(axes), iter(x.shape)
    new = normalise_axes("it", axes, (1,) * ndim)
    return ops.reshape(x, [1 if axis in new else next(lengths) for axis in range(ndim)])


@converter("Transpose")
def transpose(x: Node, perm: list[int] | None = None) -> Node:
    return permute(x, perm or range(x.ndim)[::-1])


@converter("Expand")
def expand(x: Node, shape: Static) -> Node:
    return ops.broadcast_to(x, common_shape("it", x.shape, tuple(np.ravel(shape).tolist())))


@converter("Tile")
def tile(x: Node, repeats: Static) -> Node:
    return ops.tile(x, repeats)


@converter("Concat")
def concat(*arrays: Node, axis: int) -> Any:
    return on_axis(lambda axis, *arrays: ops.concat(arrays, axis), arrays, axis)


@converter("Split")
def split(
    x: Node, split: Static = None, axis: int = 0, num_outputs: int = 0, *, site: CallSite
) -> Any:
    """Split `x`. Without sizes, the pieces are equal, except that the last may be shorter."""
    if not split:
        each, count = -(-x.shape[axis] // site.outputs), site.outputs
        split = np.diff(np.minimum(np.arange(count + 1) * each, x.shape[axis])).tolist()
    return on_axis(lambda axis, x: ops.split(x, split, axis), [x], axis)


@converter("Slice")
def slice_(
    x: Node, starts: Static, ends: Static, axes: Static = None, steps: Static = None
) -> Node:
    axes, steps = axes or range(len(starts)), steps or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        part = slice(max(start, -x.shape[axis]), end, step)  # Python would start before the first
        x = on_axis(lambda axis, x, part=part: index_axis(x, axis, part), [x], axis)
    return x


@converter("Pad")
def pad(
    x: Node,
    pads: Static,
    value: Node | float | None = None,
    axes: Static = None,
    mode: str = "constant",
) -> Node:
    """A negative width crops."""
    check_choice("it", "mode", mode, ("constant", "reflect", "edge", "wrap"))
    fill = ops.reshape(ops.astype(0 if value is None else value, x.dtype), ())
    axes = range(x.ndim) if axes is None else axes

    def extended(axis: int, x: Node, widths: tuple[int, int]) -> Node:
        if mode == "constant":
            return pad_or_crop(x, replace_at([(0, 0)] * x.ndim, axis, widths), fill)
        check_limit(
            "it",
            "elements along an axis",
            x.shape[axis] + sum(map(abs, widths)),
            MAX_STATIC_INDICES,
        )
        kept = np.arange(max(-widths[0], 0), x.shape[axis] + min(widths[1], 0))
        sources = np.pad(kept, np.maximum(widths, 0), mode)  # type: ignore[call-overload]
        return gather("Pad", x, constant(sources), axis)

    for axis, *widths in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        if any(widths):
            x = on_axis(lambda axis, x, w=tuple(widths): extended(axis, x, w), [x], axis)
    return x


@converter("DepthToSpace")
def depth_to_space(x: Node, *, blocksize: int, mode: str = "DCR") -> Node:
    (batch, _, height, width), block = x.shape, (blocksize, blocksize)
    depth, order = ((*block, -1), (0, 3, 4, 1, 5, 2))
    if _is_channel_major(mode):
        depth, order = (-1, *block), (0, 1, 4, 2, 5, 3)
    x = ops.permute_dims(ops.reshape(x, (batch, *depth, height, width)), order)
    return ops.reshape(x, (batch, -1, height * blocksize, width * blocksize))


@converter("SpaceToDepth")
def space_to_depth(x: Node, *, blocksize: int, mode: str = "DCR") -> Node:
    batch, channels, height, width = x.shape
    if height % blocksize or width % blocksize:
        raise ShapeError(f"blocks of {blocksize} must divide the image")
    height, width = height // blocksize, width // blocksize
    x = ops.reshape(x, (batch, channels, height, blocksize, width, blocksize))
    order = (0, 1, 3, 5, 2, 4) if _is_channel_major(mode) else (0, 3, 5, 1, 2, 4)
    return ops.reshape(ops.permute_dims(x, order), (batch, -1, height, width))


def _is_channel_major(mode: str) -> bool:
    check_choice("it", "mode", mode, ("DCR", "CRD"))
    return mode == "CRD"
