"""Renders the packing of an operand into panels. A chunk is one panel."""

import math
from contextlib import ExitStack

from netcli.backends.cpu.rendering.code import Code
from netcli.backends.cpu.rendering.elements import Elements
from netcli.backends.rendering.source import Value
from netcli.compiler.cost_model import CACHE_BYTES
from netcli.compiler.fusion import Stage, storage
from netcli.compiler.kernels import RenderedKernel
from netcli.compiler.loop_nests import flat_index
from netcli.compiler.strides import Axis, Layout, coalesce_axes, contiguous, offset_of
from netcli.graph.index import Counter

WORK_PER_VECTOR = 4
PREFETCH_ROWS = 16  # ahead; the processor does not follow a stride from page to page


def render_panels(stage: Stage) -> RenderedKernel:
    node = stage.main
    layout: Layout = node.attributes["layout"]
    lanes = node.attributes["lanes"]
    (columns,), (depth,) = layout.across, coalesce_axes(layout.depth)
    matrix, panel = Counter("matrix", node.shape[0]), Counter("panel", node.shape[1])
    down = [Counter(f"k{i}", axis.extent) for i, axis in enumerate(depth or [Axis(1, 0)])]
    width, filled = node.shape[-1], math.ceil(columns.extent / lanes)
    code = Code([matrix, panel])
    elements = Elements(code, stage)

    column = Counter("column", columns.extent)
    source = offset_of(matrix, layout.stack + layout.inner) + offset_of(flat_index(down), depth)
    source += offset_of(column, layout.across) + layout.start
    memory = code.pointer(storage(node.inputs[0]), source)
    row = offset_of(flat_index([matrix, *down]), contiguous(node.shape)[::2])
    result = code.pointer(node, row + offset_of(panel, contiguous(node.shape)[1:2]))
    is_transposed = columns.stride != 1 and bool(depth) and depth[-1].stride == 1

    with code.strips(panel.extent) as (strip, first, last), ExitStack() as loops:
        elements.counters[matrix] = strip
        end = code.let("index_min({} * {}, {})", last, width, filled * lanes)
        # Read in memory order. Lanes past the last column are left unset, and are never used.
        for counter in [column, *down] if is_transposed else [*down, column]:
            if counter is column:
                bounds = code.let("{} * {}", first, width), end
                across = loops.enter_context(elements.loop(column, bounds, lanes))
                count = elements.lanes.count
            else:
                step = lanes if is_transposed and counter is down[-1] else 0
                loops.enter_context(elements.loop(counter, width=step))
        place = "quotient({0}, {1}) * {2} + modulo({0}, {1}) + {3}"
        target = code.let(place, across, width, node.shape[2] * width, elements.index(row))
        if is_transposed:
            block: list[Value | int] = [result, target, width, memory, elements.index(source)]
            block += [columns.stride, lanes, count, elements.lanes.count]
            code.line(f"transpose({', '.join(map(str, block))})")
        else:
            if depth and storage(node.inputs[0]).nbytes > 2 * CACHE_BYTES:
                later = elements.index(source + PREFETCH_ROWS * depth[-1].stride)
                code.line(f"prefetch({memory}, {later}, 0, 1, 1, 0)")
            code.line(
                f"store({result}, {target}, {elements.load(memory, source)}, {lanes}, {lanes})"
            )
    return code.rendered(work=WORK_PER_VECTOR * node.size // lanes)
