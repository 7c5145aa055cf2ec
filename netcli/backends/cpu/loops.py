"""Renders the kernels that are plain loops: elementwise work, views and reductions."""

from contextlib import ExitStack

from netcli.backends.cpu.code import Code, Rendered, Value
from netcli.backends.cpu.elements import Elements
from netcli.backends.cpu.host import Vectors
from netcli.compiler.kernels import Kernel
from netcli.compiler.nests import Nest, flat
from netcli.graph.forms import Elementwise, Reduction

SHORT_BODY = 12  # operations; a longer reduction is not held back by its one chain of additions
ACCUMULATORS = 4


def render_loops(kernel: Kernel, vectors: Vectors) -> Rendered:
    code, lanes = Code(), vectors.lanes(4)
    if kernel.chunks == 1:
        for nest in kernel.nests:
            _write_nest(code, nest, lanes, rows=None, grain=None)
    else:
        with code.loop("chunk", Value("start"), Value("stop")) as chunk:
            code.floor = code.depth  # a stage may read what the one before it wrote in this chunk
            first = code.let("{} * {}", chunk, kernel.grain)
            last = code.let("least({} + {}, {})", first, kernel.grain, kernel.rows)
            for nest in kernel.nests:
                _write_nest(code, nest, lanes, (first, last), kernel.grain)
    work = sum(nest.work * nest.stage.operations for nest in kernel.nests) // lanes
    return Rendered(code.source(), list(code.pointers), kernel.chunks, work)


def _power_of_two(number: int) -> int:
    """The least that is at least `number`."""
    return 1 << (number - 1).bit_length()


def _write_nest(
    code: Code, nest: Nest, lanes: int, rows: tuple[Value, Value] | None, grain: int | None
) -> None:
    """Vectors run along the last loop, or across results where a row would not fill one."""
    elements, last = Elements(code, nest.stage), nest.counters[-1]
    along_rows = last in nest.reduced and (last.extent >= lanes or not nest.kept)
    vectored = last if along_rows else nest.kept[-1]
    width = min(lanes, _power_of_two(vectored.extent))
    if nest.reduced and vectored == last and nest.stage.operations <= SHORT_BODY:
        fill = last.extent // (ACCUMULATORS if along_rows else 1)
        width = max(width, min(ACCUMULATORS * lanes, _power_of_two(fill + 1) // 2))
    if grain and vectored == nest.kept[0]:
        width = min(width, grain)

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
