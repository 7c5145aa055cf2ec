"""Renders elementwise work, views and reductions.

A thread block runs all the kernel's stages on some of its rows. A thread computes one element or,
in a reduction, is one of the *lanes* whose partial results combine into one element in a fixed
order.
"""

import math

from netcli.backends.cuda.rendering.code import Code, Grid
from netcli.backends.cuda.rendering.elements import Elements
from netcli.backends.cuda.rendering.scalars import Scalar, apply_template
from netcli.backends.rendering.source import Value
from netcli.compiler.kernels import Kernel, RenderedKernel
from netcli.compiler.loop_nests import LoopNest, flat_index
from netcli.graph.forms import Elementwise, Reduction

BUSY_BLOCKS = 256  # that keep a GPU busy
WARP = 32  # threads whose adjacent loads coalesce
MIN_LANE_ELEMENTS = 4  # elements


def render_loops(kernel: Kernel, grid: Grid) -> RenderedKernel:
    nests, code = kernel.nests, Code(grid)
    rows = _size(nests[0]) if len(nests) == 1 else kernel.row.extent if kernel.row else 1
    lanes = [_lanes(nest, grid) for nest in nests]
    widest = max(_size(nest) // rows * count for nest, count in zip(nests, lanes, strict=True))
    rows_in_block = max(1, grid.threads // widest, math.ceil(rows / grid.max_blocks))
    for nest, count in zip(nests, lanes, strict=True):
        if nest is not nests[0]:
            code.line("cuda.syncthreads()")
        span = min(rows, rows_in_block) * (_size(nest) // rows)
        write = _write_in_lanes if count > 1 else _write_by_threads
        write(Elements(code, nest.stage), nest, span, count)
    return code.rendered(math.ceil(rows / rows_in_block))


def _size(nest: LoopNest) -> int:
    return math.prod(counter.extent for counter in nest.kept)


def _length(nest: LoopNest) -> int:
    return math.prod(counter.extent for counter in nest.reduced)


def _lanes(nest: LoopNest, grid: Grid) -> int:
    """Return the threads per reduced element: enough to fill the GPU, and a warp along rows."""
    wanted = max(BUSY_BLOCKS * grid.threads // _size(nest), WARP * nest.loops[-1].is_reduced)
    return (
        1 << max(1, min(wanted, _length(nest) // MIN_LANE_ELEMENTS, grid.threads)).bit_length() - 1
    )


def _bounds(elements: Elements, nest: LoopNest, span: int) -> tuple[Value, Value]:
    """Return the start and stop of the positions that this block computes."""
    first = elements.code.let("{} * {}", elements.code.block_number, span)
    return first, elements.clamp(elements.code.let("{} + {}", first, span), _size(nest) + 1)


def _write_by_threads(elements: Elements, nest: LoopNest, span: int, lanes: int) -> None:
    code, (first, stop) = elements.code, _bounds(elements, nest, span)
    start = code.let("{} + {}", first, code.thread)
    with code.loop("position", start, stop, code.grid.threads) as position:
        elements.count(nest.kept, position)
        total = _write_total(elements, nest, Value("0"), lanes) if nest.reduced else None
        elements.finish(nest.position, total)


def _write_in_lanes(elements: Elements, nest: LoopNest, span: int, lanes: int) -> None:
    """Emit a reduction through shared memory.

    Every thread must reach each barrier, so a thread with no element of its own repeats the last.
    """
    code, (first, stop) = elements.code, _bounds(elements, nest, span)
    slots, dtype = code.grid.threads // lanes, nest.stage.main.dtype
    # Neighbouring threads take neighbouring addresses: along a row, or across the results.
    width = lanes if nest.loops[-1].is_reduced else slots
    outer, inner = (elements.divide(code.thread, x, width, code.grid.threads) for x in ("//", "%"))
    slot, lane, stride = (outer, inner, 1) if nest.loops[-1].is_reduced else (inner, outer, slots)
    shared = code.shared(dtype)
    with code.loop("turn", first, stop, slots) as turn:
        position = code.let("{} + {}", turn, slot)
        last = code.let("{} - 1", stop)
        elements.count(nest.kept, code.let("cuda.selp({0} < {1}, {0}, {1})", position, last))
        total = _write_total(elements, nest, lane, lanes)
        code.line(f"{shared}[{code.thread}] = {total}")
        code.line("cuda.syncthreads()")
        with code.loop("level", 1, lanes.bit_length()) as level:
            half = code.let("{} >> {}", lanes, level)
            with code.block(f"if {lane} < {half}"):
                partner = Value(f"{code.thread} + {half} * {stride}", code.depth)
                _combine(elements, nest, total, elements.load(shared, partner, dtype))
                code.line(f"{shared}[{code.thread}] = {total}")
            code.line("cuda.syncthreads()")
        with code.block(f"if ({lane} == 0) & ({position} < {stop})"):
            elements.finish(nest.position, Value(total.text, code.depth))


def _write_total(elements: Elements, nest: LoopNest, lane: Value, lanes: int) -> Value:
    """Emit the loop that reduces this lane's part of the input, and return its total."""
    code, anchor = elements.code, nest.stage.main
    form = anchor.op.form
    assert isinstance(form, Reduction)
    total = Value(code.name(), code.depth)
    code.line(f"{total} = {elements.literal(form.identity(anchor.dtype), anchor.dtype)}")
    # The compiler unrolls a loop of constant length, which overlaps its loads.
    is_even = _length(nest) % lanes == 0
    with code.loop("along", 0 if is_even else lane, _length(nest), lanes) as along:
        elements.count(nest.reduced, code.let("{} + {}", along, lane) if is_even else along)
        _combine(elements, nest, total, elements.value(anchor.inputs[0], flat_index(nest.counters)))
    return total


def _combine(elements: Elements, nest: LoopNest, total: Value, term: Value) -> None:
    code, anchor = elements.code, nest.stage.main
    form = anchor.op.form
    assert isinstance(form, Reduction) and isinstance(form.combine.form, Elementwise)
    operands = [Scalar(code, x, anchor.dtype) for x in (Value(total.text, code.depth), term)]
    code.line(
        f"{total} = {apply_template(form.combine.form.template, operands, anchor.dtype).value}"
    )
