"""Groups stages into kernels. Stages that work row by row, such as a softmax's, form one kernel."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from netcli.compiler.collectives import tag_of
from netcli.compiler.fusion import MAX_OPERATIONS, Stage
from netcli.compiler.loop_nests import LoopNest, build_nest, build_row_nest, count_rows
from netcli.compiler.signatures import signature
from netcli.graph import Node, Origin
from netcli.graph.forms import Collective, Loop
from netcli.graph.index import Counter, Index

TINY_WORK = 128  # elements; too few to split among threads


@dataclass(frozen=True)
class RenderedKernel:
    """A kernel's generated code. The source holds only shapes, numbers and ops' templates."""

    source: str
    arguments: Mapping[Node, int]  # the arrays that it takes, with the block count of each
    chunks: int  # independent units of work; one call runs a range of them
    work: int  # estimated vector instructions
    operations: int = 0  # floating-point operations in products
    workspace: int = 0  # bytes of its thread's own, which it may use during a call
    kernel_id: int = 0  # in checked mode, what it reports on an out-of-bounds access


@dataclass(eq=False)
class Kernel:
    """One compiled function: a tuned stage, or loop nests over the same rows."""

    stages: list[Stage]
    nests: list[LoopNest] = field(default_factory=list)  # one for each stage, unless it is tuned
    code: RenderedKernel = field(init=False)

    @cached_property
    def results(self) -> list[Node]:
        return [result for stage in self.stages for result in stage.results]

    @cached_property
    def loads(self) -> list[Node]:
        """The arrays that it reads and does not itself write."""
        own = set(self.results)
        return [*{x: None for stage in self.stages for x in stage.loads if x not in own}]

    @property
    def origin(self) -> Origin:
        return self.stages[0].main.origin

    def bytes_of(self, node: Node) -> int:
        """Estimate the bytes of `node` that it touches. A batch's gather reads few of them."""
        elements = max((nest.work for nest in self.nests), default=node.size)
        return min(node.size, elements) * node.dtype.itemsize

    @property
    def is_standalone(self) -> bool:
        """Whether it is a loop or an exchange, which never joins a fusion group."""
        return isinstance(self.stages[0].main.op.form, Loop | Collective)

    @property
    def communicates(self) -> bool:
        """Whether it starts an exchange, waits for one, or is a loop that does."""
        return tag_of(self.stages[0].main) is not None

    @property
    def is_tiny(self) -> bool:
        return bool(self.nests) and all(nest.work <= TINY_WORK for nest in self.nests)

    @property
    def row(self) -> Counter | None:
        """The counter of the outer loop, which is split among threads."""
        return next(iter(self.nests[0].kept), None) if not self.is_tiny else None


Renderer = Callable[[Kernel], RenderedKernel]


def once_per_signature(render: Renderer) -> Renderer:
    """Wrap `render` to reuse an earlier kernel's source, with this one's arrays."""
    known: dict[Hashable, tuple[RenderedKernel, dict[Node, int]]] = {}

    def rendered(kernel: Kernel) -> RenderedKernel:
        key, numbers = signature(kernel.stages)
        if (key := (key, *(nest.loops for nest in kernel.nests))) not in known:
            known[key] = render(kernel), numbers
        (code, first), own = known[key], [*numbers]
        return replace(code, arguments={own[first[x]]: n for x, n in code.arguments.items()})

    return rendered


class _NestCache:
    """Chooses loops once for all the stages of one signature."""

    def __init__(self) -> None:
        self._known: dict[Hashable, list[LoopNest]] = {}

    def get(
        self, stages: Sequence[Stage], build: Callable[[Sequence[Stage]], list[LoopNest]]
    ) -> list[LoopNest]:
        if (key := signature(stages)[0]) not in self._known:
            self._known[key] = build(stages)
            return self._known[key]
        return [LoopNest(x, nest.loops) for x, nest in zip(stages, self._known[key], strict=False)]


def group_stages(stages: Sequence[Stage], state: Collection[Node]) -> list[Kernel]:
    """Return kernels for `stages`, in a valid execution order.

    A stage that stores a next value of `state` gets its own kernel, so that it can be scheduled
    after the old value's last reader.
    """
    kernels: list[Kernel] = []
    mergeable: set[int] = set()
    producer: dict[Node, int] = {}
    nests = _NestCache()
    for stage in stages:
        alone = Kernel([stage], [] if stage.is_tuned else nests.get([stage], _own_nests))
        is_mergeable = not stage.is_tuned and not any(result in state for result in stage.results)
        latest = max((producer[x] for x in stage.loads if x in producer), default=-1)
        for number in (latest, len(kernels) - 1) if is_mergeable else ():
            if number in mergeable and (joined := _join(kernels[number], alone, nests)):
                kernels[number] = joined
                break
        else:
            number = len(kernels)
            kernels.append(alone)
            mergeable |= {number} if is_mergeable else set()
        producer |= dict.fromkeys(stage.results, number)
    return kernels


def _join(kernel: Kernel, other: Kernel, nests: _NestCache) -> Kernel | None:
    """Return the two kernels as one, or None if they cannot be merged."""
    stages = kernel.stages + other.stages
    if sum(stage.operations for stage in stages) > MAX_OPERATIONS:
        return None
    if kernel.is_tiny and other.is_tiny:
        return Kernel(stages, kernel.nests + other.nests)
    if set(kernel.results).isdisjoint(other.loads):
        return None
    return Kernel(stages, found) if (found := nests.get(stages, _row_nests)) else None


def _own_nests(stages: Sequence[Stage]) -> list[LoopNest]:
    return [*map(build_nest, stages)]


def _row_nests(stages: Sequence[Stage]) -> list[LoopNest]:
    """Return nests that share their outer loop, or none if a stage would read another's row."""
    written = {result for stage in stages for result in stage.results}
    rows = next((count_rows(stage) for stage in stages if stage.anchor is not None), 1)
    nests = [nest for stage in stages if rows > 1 and (nest := build_row_nest(stage, rows))]
    is_valid = len(nests) == len(stages) and all(_is_row_local(nest, written) for nest in nests)
    return nests if is_valid else []


def _is_row_local(nest: LoopNest, written: Collection[Node]) -> bool:
    """Return whether the nest reads only its current row of each array in `written`."""
    row = nest.counters[0]
    return all(
        position // (node.size // row.extent) == Index.of(row)
        for node, position in nest.traced[0]
        if node in written
    )
