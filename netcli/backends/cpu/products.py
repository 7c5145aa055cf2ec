"""Matrix products and the three faces of convolution, all lowered to one op: `contraction`.

A contraction reads its left operand through strides, so a transpose or the windows of a
convolution cost no copy: there is no im2col buffer.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from netcli import ops
from netcli.compiler import Target
from netcli.compiler.access import element_of, source_of
from netcli.compiler.fusion import storage
from netcli.compiler.nests import flat
from netcli.compiler.partials import blocked, cut
from netcli.graph import Node, Op, Rules, Shape, ShapeError
from netcli.graph.forms import Read, Tuned, View
from netcli.graph.index import Counter, Index
from netcli.ops.convolution import conv_image, conv_kernel, conv_output
from netcli.ops.linear_algebra import batched_product
from netcli.ops.shapes import move_axis
from netcli.ops.slicing import padded, spread
from netcli.ops.windows import Slide, windows

LONGEST_DEPTH = 1024  # so that a panel of the right operand stays in the second-level cache
SHORTEST_DEPTH = 64  # with less, a tile's loop does not repay its start and finish
BATCH_PARTS = 4

lowering = Rules()
TARGET = Target(lowering)


class Axis(NamedTuple):
    extent: int
    stride: int


class Layout(NamedTuple):
    """Where the left operand's elements lie, counted in elements."""

    start: int
    stack: tuple[Axis, ...]
    rows: tuple[Axis, ...]
    depth: tuple[Axis, ...]


def _contraction(left: Node, right: Node, shape: Shape, layout: Layout) -> Node:
    return Node.of(contraction, [left, right], shape, left.dtype, layout=layout)


contraction = Op(
    "_contraction",
    "result[stack, row, column] sums left[stack, row, depth] * right[stack, depth, column].",
    _contraction,
    form=Tuned(stored_inputs=1),
)


def contract(left: Node, right: Node, stacked: int) -> Node:
    """(*stack, *rows, *depth) times (*stack, *depth, columns), with `stacked` axes of stack."""
    depth = right.shape[stacked:-1]
    first_depth = left.ndim - len(depth)
    if (
        left.shape[:stacked] + left.shape[first_depth:] != right.shape[:-1]
        or left.dtype != right.dtype
    ):
        raise ShapeError(f"{left} and {right} do not contract")
    shape = (*left.shape[:first_depth], right.shape[-1])
    memory, start, axes = _strided(left)
    groups = axes[:stacked], axes[stacked:first_depth], axes[first_depth:]
    layout = Layout(start, *map(_merged, groups))
    # Partial products must not outweigh the operands.
    parts = min(_parts_wanted(layout), (memory.size + right.size) // (2 * math.prod(shape)))
    if parts > 1:
        return _by_parts(left, right, stacked, parts)
    return contraction(memory, right, shape, layout)


def _parts_wanted(layout: Layout) -> int:
    """Into how many partial products to cut the depth.

    Where it runs over the batch, as in a weight's gradient, a few parts let each thread sum the
    rows that it made itself, instead of fetching the others' from their caches.
    """
    depth = math.prod(axis.extent for axis in layout.depth)
    strides = [axis.stride for axis in layout.rows + layout.depth]
    is_over_batch = not layout.stack and depth > 1 and layout.depth[0].stride == max(strides)
    local = min(BATCH_PARTS, depth // SHORTEST_DEPTH) if is_over_batch else 1
    return max(local, math.ceil(depth / LONGEST_DEPTH))


def _by_parts(left: Node, right: Node, stacked: int, parts: int) -> Node:
    """The contraction as a sum over blocks of its outermost axis of depth."""
    axis = next(i for i in range(stacked, right.ndim) if right.shape[i] > 1)
    left_axis = axis + left.ndim - (right.ndim - 1)
    blocks = cut(right.shape[axis], math.ceil(right.shape[axis] / parts))
    left_blocks, left_rest = blocked(left, left_axis, *blocks)
    right_blocks, right_rest = blocked(right, axis, *blocks)
    partial = contract(
        move_axis(left_blocks, left_axis, 0), move_axis(right_blocks, axis, 0), stacked + 1
    )
    total = ops.sum(partial, 0)
    return total + contract(left_rest, right_rest, stacked) if right_rest.size else total


def _strided(x: Node) -> tuple[Node, int, list[Axis]]:
    """The array beneath the evenly strided views of `x`, with its first element and strides."""
    counters = [Counter(f"axis{axis}", length) for axis, length in enumerate(x.shape)]
    node, position = storage(x), flat(counters)
    while True:
        if node.expansion is not None:
            node = storage(node.expansion)
            continue
        source = source_of(node, position) if isinstance(node.op.form, View) else None
        if not isinstance(source, Read) or not _is_linear(element_of(source)[1]):
            break
        node, position = element_of(source)
    return node, position.constant, [Axis(c.extent, position.terms.get(c, 0)) for c in counters]


def _is_linear(position: Index) -> bool:
    return all(isinstance(term, Counter) for term in position.terms)


def _merged(axes: Sequence[Axis]) -> tuple[Axis, ...]:
    merged: list[Axis] = []
    for axis in (axis for axis in axes if axis.extent > 1):
        if merged and merged[-1].stride == axis.extent * axis.stride:
            axis = Axis(merged.pop().extent * axis.extent, axis.stride)
        merged.append(axis)
    return tuple(merged)


def _by_group(x: Node, groups: int) -> Node:
    """(..., channels) as (group, ..., channels of the group)."""
    return move_axis(ops.reshape(x, (*x.shape[:-1], groups, -1)), -2, 0)


def _joined(x: Node) -> Node:
    """The inverse of `_by_group`."""
    if x.shape[0] > 1:
        return ops.reshape(move_axis(x, 0, -2), (*x.shape[1:-1], -1))
    return ops.reshape(x, x.shape[1:])


def _images(x: Node) -> Node:
    return ops.reshape(x, (1, 4, 6, 1))


_EXAMPLE_GEOMETRY = (Slide(4, 2), Slide(6, 3, stride=2, after=1))


@lowering.rule(example=lambda x: batched_product(x, ops.matrix_transpose(x)))
def lower_product(node: Node) -> Node | None:
    return (
        contract(node.inputs[0], node.inputs[1], node.ndim - 2)
        if node.op is batched_product
        else None
    )


@lowering.rule(
    example=lambda x: conv_output(_images(x), _images(x)[0, :2, :3, None], _EXAMPLE_GEOMETRY, 1)
)
def lower_conv_output(node: Node) -> Node | None:
    """Each window is a row."""
    if node.op is not conv_output:
        return None
    (x, kernel), groups = node.inputs, node.attributes["groups"]
    patches = windows(x, node.attributes["geometry"])
    return _joined(contract(_by_group(patches, groups), _by_group(kernel, groups), stacked=1))


@lowering.rule(
    example=lambda x: conv_kernel(_images(x), _images(x)[:, :3, :3], _EXAMPLE_GEOMETRY, 1)
)
def lower_conv_kernel(node: Node) -> Node | None:
    """Each cell of the kernel is a row, and the windows are the depth."""
    if node.op is not conv_kernel:
        return None
    (x, output), groups = node.inputs, node.attributes["groups"]
    patches = _by_group(windows(x, node.attributes["geometry"]), groups)
    cells = ops.permute_dims(patches, (0, *range(x.ndim, patches.ndim), *range(1, x.ndim)))
    return _joined(contract(cells, _by_group(output, groups), stacked=1))


@lowering.rule(
    example=lambda x: conv_image(
        _images(x)[:, :3, :3], _images(x)[0, :2, :3, None], _EXAMPLE_GEOMETRY, 1
    )
)
def lower_conv_image(node: Node) -> Node | None:
    """Convolve the output, spaced by the stride, with the kernel turned end over end."""
    if node.op is not conv_image:
        return None
    (output, kernel), groups = node.inputs, node.attributes["groups"]
    geometry: Sequence[Slide] = node.attributes["geometry"]
    places = [range(0, slide.count * slide.stride, slide.stride) for slide in geometry]
    ranges = [range(output.shape[0]), *places, range(output.shape[-1])]
    spaced = spread(output, 0, ranges, tuple(positions[-1] + 1 for positions in ranges))
    widths = [
        (slide.reach - 1 - slide.before, slide.before + slide.length - length)
        for slide, length in zip(geometry, spaced.shape[1:-1], strict=True)
    ]
    framed = padded(spaced, [(0, 0), *widths, (0, 0)])
    back = [Slide(s.length + s.reach - 1, s.size, dilation=s.dilation) for s in geometry]
    turned = ops.matrix_transpose(_by_group(ops.flip(kernel, range(len(geometry))), groups))
    return _joined(contract(_by_group(windows(framed, back), groups), turned, stacked=1))
