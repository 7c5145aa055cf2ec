"""Concatenating, splitting and padding arrays."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Node, ShapeError, constant
from netcli.graph.samples import Sample, normal
from netcli.ops.arguments import (
    MAX_PIECES,
    MAX_STATIC_INDICES,
    as_shape,
    check_choice,
    check_limit,
    normalise_axis,
    replace_at,
)
from netcli.ops.declare import composite
from netcli.ops.gather_scatter import gather
from netcli.ops.promotion import promote
from netcli.ops.slicing import embed_slice, index_axis, pad_or_crop


def _pieces(x: Node, sizes: Sequence[int], axis: int) -> tuple[Node, ...]:
    ends = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return tuple(index_axis(x, axis, slice(start, stop)) for start, stop in ends)


def _concat_balanced(arrays: Sequence[Node], axis: int) -> Node:
    """Concatenate as a balanced tree, so that each element is copied only O(log n) times."""
    if len(arrays) == 1:
        return arrays[0]
    first, second = (
        _concat_balanced(arrays[: len(arrays) // 2], axis),
        _concat_balanced(arrays[len(arrays) // 2 :], axis),
    )
    behind = pad_or_crop(second, replace_at([(0, 0)] * second.ndim, axis, (first.shape[axis], 0)))
    return embed_slice(first, behind, [range(length) for length in first.shape], behind.shape)


@composite(
    pullback=lambda cotangent, result, *arrays, axis: _pieces(
        cotangent, [x.shape[axis] for x in arrays], axis
    )
)
def _concat(arrays: Sequence[Node], /, axis: int) -> Node:
    return _concat_balanced(arrays, axis)


@composite(
    samples=[
        Sample([normal(2, 19), normal(3, 19)]),
        Sample([normal(2, 3), normal(2, 0), normal(2, 1), normal(2, 9)], axis=-1),
    ]
)
def concat(arrays: Sequence[Node], /, axis: int = 0) -> Node:
    """Join along an existing axis."""
    if not arrays:
        raise ShapeError("concat needs at least one array")
    axis = normalise_axis("concat", axis, arrays[0].shape)
    if len({(x.ndim, replace_at(x.shape, axis)) for x in arrays}) > 1:
        shapes = ", ".join(str(x.shape) for x in arrays)
        raise ShapeError(
            f"concat needs shapes that differ only along axis {axis}, but got {shapes}"
        )
    return _concat(promote(arrays), axis)


@composite(
    samples=[Sample([normal(19), normal(19)]), Sample([normal(2), normal(2), normal(2)], -1)]
)
def stack(arrays: Sequence[Node], /, axis: int = 0) -> Node:
    """Join along a new axis."""
    if len({x.shape for x in arrays}) != 1:
        raise ShapeError(f"stack needs arrays of one shape, but got {[x.shape for x in arrays]}")
    axis = normalise_axis("stack", axis, arrays[0].shape, new=True)
    return concat([ops.expand_dims(x, axis) for x in arrays], axis)


@composite(samples=[Sample(normal(3, 19)), Sample(normal(3, 2), axis=-1)])
def unstack(x: Node, /, axis: int = 0) -> tuple[Node, ...]:
    """The slices of `x` along `axis`, as separate results."""
    axis = normalise_axis("unstack", axis, x.shape)
    count = check_limit("unstack", "results", x.shape[axis], MAX_PIECES)
    return tuple(index_axis(x, axis, position) for position in range(count))


@composite(samples=[Sample(normal(5, 19), 3), Sample(normal(2, 6), [1, 0, 5], axis=-1)])
def split(x: Node, /, sections: int | Sequence[int], axis: int = 0) -> tuple[Node, ...]:
    """`x` split along `axis`, as separate results.

    `sections` lists the sizes, or is a count of pieces, the first ones longer by 1 if need be.
    """
    axis = normalise_axis("split", axis, x.shape)
    sizes, length = as_shape("split", sections), x.shape[axis]
    if np.ndim(sections) == 0:
        count = check_limit("split", "results", sizes[0], MAX_PIECES)
        sizes = tuple(length // count + (i < length % count) for i in range(count))
    if not sizes or sum(sizes) != length:
        raise ShapeError(f"split cannot cut axis {axis} of the shape {x.shape} into {sections}")
    return _pieces(x, sizes, axis)


_ZERO: Any = 0  # becomes a node when the op is called


@composite(
    samples=[
        Sample(normal(2, 19), [[1, 0], [2, 3]], value=normal()),
        Sample(normal(3, 2), [[2, 5], [1, 0]], mode="reflect"),
        Sample(normal(3), [[4, 1]], mode="symmetric"),
        Sample(normal(2, 2), 2, mode="edge"),
    ]
)
def pad(x: Node, /, widths: Any, mode: str = "constant", value: Node = _ZERO) -> Node:
    """Pad the ends of each axis: `widths` is a (before, after) pair for each, or one for all.

    `mode` is `constant` (with `value`), `reflect` (the edge is not repeated), `symmetric` (it is)
    or `edge`. A width may exceed the length.
    """
    check_choice("pad", "mode", mode, ("constant", "reflect", "symmetric", "edge"))
    try:
        pairs = [as_shape("pad", pair) for pair in np.broadcast_to(widths, (x.ndim, 2))]
    except ValueError:
        raise ShapeError(f"pad cannot take the widths {widths} for the shape {x.shape}") from None
    if value.ndim:
        raise ShapeError(f"pad needs a scalar value, but got the shape {value.shape}")
    if mode == "constant":
        return pad_or_crop(x, [(before, after) for before, after in pairs], value)
    for axis, pair in enumerate(pairs):
        if any(pair):
            if not x.shape[axis]:
                raise ShapeError(f"pad cannot {mode} an empty axis of the shape {x.shape}")
            check_limit(
                "pad", "elements along an axis", x.shape[axis] + sum(pair), MAX_STATIC_INDICES
            )
            sources = np.pad(np.arange(x.shape[axis]), pair, mode)  # type: ignore[call-overload]
            x = gather("pad", x, constant(sources), axis)
    return x
