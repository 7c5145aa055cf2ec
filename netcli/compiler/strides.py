"""Resolves strided views (transposes, slices and windows), so that an array is read in place."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from netcli.compiler.access import element_of, source_of
from netcli.compiler.fusion import storage
from netcli.compiler.loop_nests import flat_index
from netcli.graph import Node
from netcli.graph.forms import Read, View
from netcli.graph.index import Counter, Index, unravel


class Axis(NamedTuple):
    extent: int
    stride: int  # in elements


Axes = tuple[Axis, ...]


class Layout(NamedTuple):
    """The strides of a product's operand. `across` is the left's rows or the right's columns."""

    start: int
    stack: Axes
    inner: Axes
    depth: Axes
    across: Axes


class Strided(NamedTuple):
    memory: Node
    start: int
    axes: Axes


def resolve_strides(x: Node) -> Strided:
    """Return the array under the strided views of `x`, with the offset and strides of `x`."""
    counters = [Counter(f"axis{axis}", length) for axis, length in enumerate(x.shape)]
    node, position = storage(x), flat_index(counters)
    while True:
        if node.expansion is not None:
            node = storage(node.expansion)
            continue
        source = source_of(node, position) if isinstance(node.op.form, View) else None
        if not isinstance(source, Read) or not _is_linear(element_of(source)[1]):
            break
        node, position = element_of(source)
    axes = tuple(Axis(each.extent, position.terms.get(each, 0)) for each in counters)
    return Strided(node, position.constant, axes)


def _is_linear(position: Index) -> bool:
    return all(isinstance(term, Counter) for term in position.terms)


def contiguous(lengths: Sequence[int], stride: int = 1) -> Axes:
    """Return row-major axes, the last of which has `stride`."""
    return tuple(Axis(n, stride * math.prod(lengths[i + 1 :])) for i, n in enumerate(lengths))


def coalesce_axes(*operands: Sequence[Axis]) -> tuple[Axes, ...]:
    """Drop unit axes, and merge adjacent axes that are contiguous in every operand."""
    levels: list[Axes] = []
    for axes in (axes for axes in zip(*operands, strict=True) if axes[0].extent > 1):
        outer = levels[-1] if levels else ()
        if outer and all(a.stride == b.extent * b.stride for a, b in zip(outer, axes, strict=True)):
            extent = levels.pop()[0].extent * axes[0].extent
            axes = tuple(Axis(extent, axis.stride) for axis in axes)
        levels.append(axes)
    return tuple(zip(*levels, strict=True)) or ((),) * len(operands)


def extent_of(axes: Sequence[Axis]) -> int:
    return math.prod(axis.extent for axis in axes)


def offset_of(position: Counter | Index, axes: Sequence[Axis]) -> Index:
    """Return the memory offset, in elements, of the row-major `position`."""
    index = position if isinstance(position, Index) else Index.of(position)
    (axes,) = coalesce_axes(axes)
    coordinates = unravel(index, tuple(axis.extent for axis in axes))
    return sum((at * axis.stride for at, axis in zip(coordinates, axes, strict=True)), Index())
