"""Strided slices, and their adjoint, which embeds an array in a larger one."""

import builtins
from collections.abc import Sequence
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Array, Node, Shape, ShapeError, uniform
from netcli.graph.forms import Read, Source, View, guard_bounds
from netcli.graph.index import Index
from netcli.graph.samples import Sample, normal
from netcli.ops.arguments import as_integer
from netcli.ops.declare import composite, primitive
from netcli.ops.shapes import as_update

Ranges = tuple[range, ...]  # the positions that are taken along each axis


def _as_slices(ranges: Ranges) -> tuple[builtins.slice, ...]:
    return tuple(
        builtins.slice(r.start, r.stop if r.stop >= 0 else None, r.step) if r else np.s_[:0]
        for r in ranges
    )


def _covers_all(ranges: Ranges, shape: Shape) -> bool:
    return ranges == tuple(map(range, shape))


@primitive(
    reference=lambda x, ranges: x[_as_slices(ranges)],
    form=View(
        lambda at, x, ranges: Read(
            x, [i * r.step + r.start for i, r in zip(at, ranges, strict=True)]
        )
    ),
    pullback=lambda cotangent, result, x, ranges: [embed_slice(cotangent, 0, ranges, x.shape)],
)
def _select(x: Node, /, ranges: Ranges) -> Node:
    if _covers_all(ranges, x.shape):
        return x
    return Node.of(_select, [x], tuple(map(len, ranges)), x.dtype, ranges=ranges)


def _spread_reference(x: Array, fill: Array, ranges: Ranges, shape: Shape) -> Array:
    result = np.array(fill)
    result[_as_slices(ranges)] = x
    return result


def _spread_source(
    at: Sequence[Index], x: Node, fill: Node, ranges: Ranges, shape: Shape
) -> Source:
    conditions, coordinates = [], []
    for index, taken in zip(at, ranges, strict=True):
        distance = (index - taken.start) * (1 if taken.step > 0 else -1)
        steps, gap = divmod(distance, abs(taken.step))
        conditions += [(steps, len(taken)), (gap, 1)]
        coordinates.append(steps.clamped(len(taken)))
    return guard_bounds(Read(x, coordinates), conditions, Read(fill, at))


@primitive(
    reference=_spread_reference,
    form=View(_spread_source),
    pullback=lambda cotangent, result, x, fill, ranges, shape: [
        _select(cotangent, ranges),
        _spread(uniform(0, x.shape, x.dtype), cotangent, ranges, shape),
    ],
)
def _spread(x: Node, fill: Node, /, ranges: Ranges, shape: Shape) -> Node:
    """`fill` with `x` written at `ranges`: the adjoint of `_select`, used for padding too."""
    if tuple(map(len, ranges)) != x.shape:
        raise ShapeError(f"the shape {x.shape} does not fill the places {ranges}")
    if _covers_all(ranges, shape):
        return x
    fill = ops.broadcast_to(ops.astype(fill, x.dtype), shape)
    return (
        Node.of(_spread, [x, fill], shape, x.dtype, ranges=ranges, shape=shape) if x.size else fill
    )


def embed_slice(x: Node, fill: Node | float, ranges: Sequence[range], shape: Shape) -> Node:
    """Return `fill` broadcast to `shape`, with `x` in place of the elements at `ranges`."""
    return _spread(x, fill, tuple(ranges), tuple(shape))


def pad_or_crop(x: Node, widths: Sequence[tuple[int, int]], fill: Node | float = 0) -> Node:
    """Return `x` with `fill` before and after it along each axis. A negative width crops."""
    pairs = list(zip(x.shape, widths, strict=True))
    shape = tuple(before + n + after for n, (before, after) in pairs)
    kept = tuple(range(max(-before, 0), n - max(-after, 0)) for n, (before, after) in pairs)
    starts = [max(before, 0) for before, _ in widths]
    ranges = [range(start, start + len(part)) for start, part in zip(starts, kept, strict=True)]
    return embed_slice(_select(x, kept), fill, ranges, shape)


def parse_index(name: str, index: Any, shape: Shape) -> tuple[Ranges, Shape]:
    """Return the range that a basic NumPy index selects on each axis, and the result's shape."""
    parts = list(index) if isinstance(index, tuple) else [index]
    ellipses = [i for i, part in enumerate(parts) if part is Ellipsis]
    free = len(shape) - sum(part is not None and part is not Ellipsis for part in parts)
    if free < 0 or len(ellipses) > 1:
        raise ShapeError(f"{name} got the index {index}, which is too long for the shape {shape}")
    gap = ellipses[0] if ellipses else len(parts)
    parts[gap : gap + 1] = [np.s_[:]] * free
    ranges: list[range] = []
    result: list[int] = []
    for part in parts:
        if isinstance(part, Node | np.ndarray | list):
            raise ShapeError(
                f"{name} takes integers and slices; to index by an array, use ops.take"
            )
        if part is None:
            result.append(1)
            continue
        if not isinstance(part, builtins.slice):
            part = as_integer(name, f"an index of the shape {shape}", part)
        try:
            positions = range(shape[len(ranges)])
            if isinstance(part, builtins.slice):
                ranges.append(positions[part])
                result.append(len(ranges[-1]))
            else:
                position = positions[part]
                ranges.append(range(position, position + 1))
        except (IndexError, TypeError, ValueError) as error:
            raise ShapeError(f"{name} cannot take {part} from the shape {shape}: {error}") from None
    return tuple(ranges), tuple(result)


@composite(
    samples=[
        Sample(normal(5, 19), np.s_[1:4, 2:]),
        Sample(normal(3, 7, 4), np.s_[-1, ::-2, None, ..., 1::2]),
    ]
)
def slice(x: Node, /, index: Any) -> Node:
    """`x[index]`, with fixed integers, `start:stop:step`, None and `...`."""
    ranges, shape = parse_index("slice", index, x.shape)
    return ops.reshape(_select(x, ranges), shape)


@composite(
    samples=[
        Sample(normal(5, 19), np.s_[1:4, 2:], normal(17)),
        Sample(normal(3, 7), np.s_[-1, ::-2], normal(4)),
    ]
)
def slice_update(x: Node, /, index: Any, values: Node) -> Node:
    """A copy of `x` with `x[index]` replaced by `values`, which broadcast."""
    ranges, shape = parse_index("slice_update", index, x.shape)
    values = as_update("slice_update", values, shape, x.dtype)
    return embed_slice(ops.reshape(values, [len(taken) for taken in ranges]), x, ranges, x.shape)


def index_axis(x: Node, axis: int, part: int | builtins.slice) -> Node:
    """Return `x` indexed by `part` along one axis."""
    return x[(*[np.s_[:]] * (axis % x.ndim), part)]
