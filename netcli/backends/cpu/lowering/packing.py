"""Decides when to pack a product's operand into panels, so that tiles read contiguous memory.

Packing is an op of its own. So packing of weights is hoisted out of a loop or an evaluation's
batches, and a fusion group keeps a panel that is used once in cache.
"""

import math

from netcli.backends.cpu.lowering.tiling import Tiling
from netcli.compiler.cost_model import CACHE_BYTES
from netcli.compiler.strides import Axis, Layout, coalesce_axes, contiguous, extent_of
from netcli.graph import Node, Op
from netcli.graph.forms import Tuned

MIN_REUSE = 32  # uses of each element; fewer are not worth the copy
MAX_ROW_DISTANCE_BYTES = 256  # between the rows of a panel; further apart, they slow a tile down
L1_BUDGET_BYTES = 24 * 1024  # most of a first-level cache
HIDING_SUMS = 24  # a tile with so many multiply-adds a line hides the second-level cache's delay
LEFT_WIDTH = 16  # rows in a panel of the left operand


def _panels(x: Node, layout: Layout, count: int, width: int, lanes: int) -> Node:
    shape = extent_of(layout.stack + layout.inner), count, extent_of(layout.depth), width
    return Node.of(panels, [x], shape, x.dtype, layout=layout, lanes=lanes)


panels = Op("_panels", "An operand as (matrix, panel, depth, across).", _panels, form=Tuned())


def pack_right(
    x: Node, layout: Layout, tiling: Tiling, rows: int, is_reused: bool
) -> tuple[Node, Layout]:
    """Pack the right operand if it lacks whole vectors of columns, or its rows are far apart.

    One that is packed once for many runs is always worth it.
    """
    (columns,) = layout.across
    stride = next((abs(axis.stride) for axis in reversed(layout.depth) if axis.extent > 1), 0)
    is_scattered = stride > tiling.width and stride * x.dtype.itemsize > MAX_ROW_DISTANCE_BYTES
    is_worthwhile = is_scattered and min(rows, extent_of(layout.depth)) > MIN_REUSE
    if columns.stride == 1 and columns.extent >= tiling.width and not (is_worthwhile or is_reused):
        return x, layout
    block = tiling.block if tiling.by_columns else 1
    return _pack_panels(x, layout, tiling.width, tiling.lanes, block)


def pack_left(x: Node, layout: Layout, tiling: Tiling, columns: int) -> tuple[Node, Layout]:
    """Pack a transposed left operand if the lines that a tile reads would overflow L1.

    With few columns or a large tile, they must overflow L2 as well.
    """
    (rows,), (depth,) = coalesce_axes(layout.across), coalesce_axes(layout.depth)
    if not rows or not depth or extent_of(layout.inner) > 1:
        return x, layout
    *runs, run = rows
    fills_panels = run.extent % LEFT_WIDTH == 0 or (not runs and run.extent > LEFT_WIDTH)
    # Lines that lie a power of two apart compete for a few of the cache's sets.
    footprint = extent_of(depth) * max(64, math.gcd(depth[-1].stride * x.dtype.itemsize, 4096))
    is_slow = columns >= 2 * MIN_REUSE and tiling.rows * tiling.vectors < HIDING_SUMS
    is_worthwhile = footprint > L1_BUDGET_BYTES if is_slow else footprint >= CACHE_BYTES
    if run.stride != 1 or not fills_panels or not is_worthwhile or columns < LEFT_WIDTH:
        return x, layout
    source = layout._replace(inner=tuple(runs), across=(run,))
    x, layout = _pack_panels(x, source, LEFT_WIDTH, tiling.lanes)
    return x, layout._replace(inner=(), across=layout.inner + layout.across)


def _pack_panels(
    x: Node, source: Layout, width: int, lanes: int, block: int = 1
) -> tuple[Node, Layout]:
    """Pack `x`, rounding the panels up to whole blocks so that all blocks have one size."""
    depth = extent_of(source.depth)
    count = block * math.ceil(extent_of(source.across) / (block * width))
    outer = contiguous([axis.extent for axis in source.stack + source.inner], count * depth * width)
    down = contiguous([axis.extent for axis in source.depth], width)
    across = Axis(count, depth * width), Axis(width, 1)
    layout = Layout(0, outer[: len(source.stack)], outer[len(source.stack) :], down, across)
    return panels(x, source, count, width, lanes), layout
