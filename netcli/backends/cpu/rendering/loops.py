"""Renders the kernels that are plain loops: elementwise work, views and reductions."""

from contextlib import ExitStack

from netcli.backends.cpu.host import host_vectors
from netcli.backends.cpu.rendering.code import Code
from netcli.backends.cpu.rendering.elements import Elements
from netcli.backends.rendering.source import Value
from netcli.compiler.access import Element
from netcli.compiler.cost_model import CACHE_BYTES
from netcli.compiler.kernels import Kernel, RenderedKernel
from netcli.compiler.loop_nests import LoopNest, flat_index
from netcli.graph.forms import Elementwise, Reduction
from netcli.graph.index import Counter, Lookup

SHORT_BODY = 12  # operations; a longer body hides the latency of a single accumulator
ACCUMULATORS = 4
PREFETCH_ELEMENTS = 128  # of each row; the hardware prefetcher does the rest
PASS_WORK = 4096  # elements that one stage hands to the next within the first-level cache


def render_loops(kernel: Kernel) -> RenderedKernel:
    """Render a kernel of loop nests. A chunk is a row of the outer loop, or a vector of rows."""
    lanes, nests = host_vectors().lanes(4), kernel.nests
    vectors = [_choose_vector_loop(nest, lanes) for nest in nests]
    work = sum(nest.work * nest.stage.operations for nest in nests) // lanes
    if (row := kernel.row) is None:
        code = Code([])
        for nest, (vectorised, width) in zip(nests, vectors, strict=True):
            _write_nest(code, nest, vectorised, width, rows=None)
        return code.rendered(work)
    grain = max(width if vectorised == row else 1 for vectorised, width in vectors)
    code = Code([row], grain)
    first = code.let("start * {}", grain)
    last = code.let("index_min(stop * {}, {})", grain, row.extent)
    with ExitStack() as passes:
        if len(nests) > 1 or _gathered_rows(nests[0]):
            rows = grain * max(1, PASS_WORK * row.extent // max(n.work for n in nests) // grain)
            first = passes.enter_context(code.loop("first", first, last, rows))
            last = code.let("index_min({} + {}, {})", first, rows, last)
            # Hoist nothing further: a stage may read what the previous one wrote in this pass.
            code.min_depth = code.depth
        for nest, (vectorised, width) in zip(nests, vectors, strict=True):
            _prefetch_rows(code, nest, (first, last))
            _write_nest(code, nest, vectorised, width, (first, last))
    return code.rendered(work)


def _gathered_rows(nest: LoopNest) -> list[Element]:
    """Return the loads that gather whole rows of a large array by data-dependent indices."""
    if len(nest.kept) != 2 or nest.reduced:
        return []
    return [
        (node, position)
        for node, position in nest.traced[0]
        if node.nbytes > CACHE_BYTES and position.stride(nest.kept[1]) == 1
        if any(isinstance(term, Lookup) for term in position.terms)
    ]


def _prefetch_rows(code: Code, nest: LoopNest, rows: tuple[Value, Value]) -> None:
    """Prefetch the start of every row before reading any, so that the cache misses overlap."""
    for node, position in _gathered_rows(nest):
        elements, (row, along) = Elements(code, nest.stage), nest.kept
        elements.counters[along] = Value("0")
        with elements.loop(row, rows):
            start = f"{code.pointer(node, position)}, {elements.index(position)}"
            code.line(f"prefetch({start}, 0, 1, {min(along.extent, PREFETCH_ELEMENTS)}, 0)")


def _next_power_of_two(number: int) -> int:
    """Return the smallest power of two that is at least `number`."""
    return 1 << (number - 1).bit_length()


def _choose_vector_loop(nest: LoopNest, lanes: int) -> tuple[Counter, int]:
    """Return the loop to vectorise and the width.

    It is the last loop, or the last kept loop if a reduced row would not fill a vector.
    """
    last = nest.counters[-1]
    along_rows = last in nest.reduced and (last.extent >= lanes or not nest.kept)
    vectorised = last if along_rows else nest.kept[-1]
    width = min(lanes, _next_power_of_two(vectorised.extent))
    if nest.reduced and vectorised == last and nest.stage.operations <= SHORT_BODY:
        fill = last.extent // (ACCUMULATORS if along_rows else 1)
        width = max(width, min(ACCUMULATORS * lanes, _next_power_of_two(fill + 1) // 2))
    if vectorised == last and last.extent % (2 * lanes) == 0 and _has_long_chains(nest):
        width = max(width, 2 * lanes)
    return vectorised, width


def _has_long_chains(nest: LoopNest) -> bool:
    """Return whether the nest has expensive ops, whose latency a second vector can hide."""
    forms = (node.op.form for node in nest.stage.computed)
    return any(isinstance(form, Elementwise) and form.expensive for form in forms)


def _write_nest(
    code: Code, nest: LoopNest, vectorised: Counter, width: int, rows: tuple[Value, Value] | None
) -> None:
    elements, along_rows = Elements(code, nest.stage), vectorised in nest.reduced
    with ExitStack() as outer:
        for counter in nest.kept:
            bounds = rows if counter == nest.kept[0] else None
            outer.enter_context(elements.loop(counter, bounds, width * (counter == vectorised)))
        total = _write_reduction(elements, nest, width, along_rows) if nest.reduced else None
        elements.finish(nest.position, total)


def _write_reduction(elements: Elements, nest: LoopNest, width: int, along_rows: bool) -> Value:
    code, anchor = elements.code, nest.stage.main
    form = anchor.op.form
    assert isinstance(form, Reduction) and isinstance(form.combine.form, Elementwise)
    combine = form.combine.form.template
    identity = elements.literal(form.identity(anchor.dtype), anchor.dtype)
    total = Value(code.name(), code.depth, is_vector=not along_rows)
    code.line(f"{total} = widen({identity}, {width})")
    with ExitStack() as inner:
        for counter in nest.reduced:
            vectorised = along_rows and counter == nest.reduced[-1]
            inner.enter_context(elements.loop(counter, width=width * vectorised))
        value = elements.value(anchor.inputs[0], flat_index(nest.counters))
        if along_rows and isinstance(count := elements.lanes.count, Value):
            value = code.let("where(lane_mask({}, {}), {}, {})", width, count, value, identity)
        code.line(f"{total} = {combine.format(total, value)}")
    for _ in range(width.bit_length() - 1 if along_rows else 0):
        total = code.let(combine, code.let("low_half({})", total), code.let("high_half({})", total))
    return total
