"""Renders the kernels that are plain loops: elementwise work, views and reductions."""

from contextlib import ExitStack

from netcli.backends.cpu.host import host_vectors
from netcli.backends.cpu.rendering.code import Code
from netcli.backends.cpu.rendering.elements import Elements
from netcli.backends.rendering.source import Value
from netcli.compiler.access import Element
from netcli.compiler.effort import CACHE_BYTES
from netcli.compiler.kernels import Kernel, Rendered
from netcli.compiler.nests import Nest, flat
from netcli.graph.forms import Elementwise, Reduction
from netcli.graph.index import Counter, Lookup

SHORT_BODY = 12  # operations; a longer reduction is not held back by its one chain of additions
ACCUMULATORS = 4
ROW_START = 128  # elements; past them, the processor sees for itself where a row leads
PASS_WORK = 4096  # elements that one stage hands to the next within the first-level cache


def render_loops(kernel: Kernel) -> Rendered:
    """A chunk is a row of the outer loop, or a vector of them."""
    lanes, nests = host_vectors().lanes(4), kernel.nests
    vectors = [_vectors(nest, lanes) for nest in nests]
    work = sum(nest.work * nest.stage.operations for nest in nests) // lanes
    if (row := kernel.row) is None:
        code = Code([])
        for nest, (vectored, width) in zip(nests, vectors, strict=True):
            _write_nest(code, nest, vectored, width, rows=None)
        return code.rendered(work)
    grain = max(width if vectored == row else 1 for vectored, width in vectors)
    code = Code([row], grain)
    first = code.let("start * {}", grain)
    last = code.let("least(stop * {}, {})", grain, row.extent)
    with ExitStack() as passes:
        if len(nests) > 1 or _scattered_rows(nests[0]):
            rows = grain * max(1, PASS_WORK * row.extent // max(n.work for n in nests) // grain)
            first = passes.enter_context(code.loop("first", first, last, rows))
            last = code.let("least({} + {}, {})", first, rows, last)
            code.floor = code.depth  # a stage may read what the one before it wrote in this pass
        for nest, (vectored, width) in zip(nests, vectors, strict=True):
            _prefetch_rows(code, nest, (first, last))
            _write_nest(code, nest, vectored, width, (first, last))
    return code.rendered(work)


def _scattered_rows(nest: Nest) -> list[Element]:
    """The loads that take whole rows of a large array, by indices from the data."""
    if len(nest.kept) != 2 or nest.reduced:
        return []
    return [
        (node, position)
        for node, position in nest.traced[0]
        if node.nbytes > CACHE_BYTES and position.stride(nest.kept[1]) == 1
        if any(isinstance(term, Lookup) for term in position.terms)
    ]


def _prefetch_rows(code: Code, nest: Nest, rows: tuple[Value, Value]) -> None:
    """Ask for the start of every row before reading any, so that their waits overlap."""
    for node, position in _scattered_rows(nest):
        elements, (row, along) = Elements(code, nest.stage), nest.kept
        elements.counters[along] = Value("0")
        with elements.loop(row, rows):
            start = f"{code.pointer(node, position)}, {elements.index(position)}"
            code.line(f"prefetch({start}, 0, 1, {min(along.extent, ROW_START)}, 0)")


def _power_of_two(number: int) -> int:
    """The least that is at least `number`."""
    return 1 << (number - 1).bit_length()


def _vectors(nest: Nest, lanes: int) -> tuple[Counter, int]:
    """Vectors run along the last loop, or across results where a row would not fill one."""
    last = nest.counters[-1]
    along_rows = last in nest.reduced and (last.extent >= lanes or not nest.kept)
    vectored = last if along_rows else nest.kept[-1]
    width = min(lanes, _power_of_two(vectored.extent))
    if nest.reduced and vectored == last and nest.stage.operations <= SHORT_BODY:
        fill = last.extent // (ACCUMULATORS if along_rows else 1)
        width = max(width, min(ACCUMULATORS * lanes, _power_of_two(fill + 1) // 2))
    if vectored == last and last.extent % (2 * lanes) == 0 and _has_long_chains(nest):
        width = max(width, 2 * lanes)
    return vectored, width


def _has_long_chains(nest: Nest) -> bool:
    """Then two vectors at a time overlap, where the processor would wait on one."""
    forms = (node.op.form for node in nest.stage.computed)
    return any(isinstance(form, Elementwise) and form.expensive for form in forms)


def _write_nest(
    code: Code, nest: Nest, vectored: Counter, width: int, rows: tuple[Value, Value] | None
) -> None:
    elements, along_rows = Elements(code, nest.stage), vectored in nest.reduced
    with ExitStack() as outer:
        for counter in nest.kept:
            bounds = rows if counter == nest.kept[0] else None
            outer.enter_context(elements.loop(counter, bounds, width * (counter == vectored)))
        total = _write_reduction(elements, nest, width, along_rows) if nest.reduced else None
        elements.finish(nest.position, total)


def _write_reduction(elements: Elements, nest: Nest, width: int, along_rows: bool) -> Value:
    code, anchor = elements.code, nest.stage.main
    form = anchor.op.form
    assert isinstance(form, Reduction) and isinstance(form.combine.form, Elementwise)
    combine = form.combine.form.template
    identity = elements.literal(form.identity(anchor.dtype), anchor.dtype)
    total = Value(code.name(), code.depth, is_vector=not along_rows)
    code.line(f"{total} = widen({identity}, {width})")
    with ExitStack() as inner:
        for counter in nest.reduced:
            vectored = along_rows and counter == nest.reduced[-1]
            inner.enter_context(elements.loop(counter, width=width * vectored))
        value = elements.value(anchor.inputs[0], flat(nest.counters))
        if along_rows and isinstance(count := elements.lanes.count, Value):
            value = code.let("where(real_lanes({}, {}), {}, {})", width, count, value, identity)
        code.line(f"{total} = {combine.format(total, value)}")
    for _ in range(width.bit_length() - 1 if along_rows else 0):
        total = code.let(combine, code.let("low_half({})", total), code.let("high_half({})", total))
    return total
