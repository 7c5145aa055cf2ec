"""Stages to kernels. Stages that work row by row, such as those of a softmax, share one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from netcli.compiler.fusion import MAX_OPERATIONS, Stage
from netcli.compiler.loop_nests import LoopNest, build_nest, build_row_nest, count_rows
from netcli.graph import Node, Origin
from netcli.graph.index import Counter, Index

TINY_WORK = 128  # elements: not worth sharing among threads


@dataclass(frozen=True)
class RenderedKernel:
    """A kernel as its device runs it. The source holds only shapes, numbers and ops' templates."""

    source: str
    arguments: Mapping[Node, int]  # the arrays whose addresses it takes, and the slabs of each
    chunks: int  # independent pieces, of which a call runs a range
    work: int  # about as many vector instructions as it runs
    operations: int = 0  # floating-point operations in products
    kernel_id: int = 0  # in checked mode, what it reports if it reaches outside an array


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
        """What it reads that it has not itself written."""
        own = set(self.results)
        return [*{x: None for stage in self.stages for x in stage.loads if x not in own}]

    @property
    def origin(self) -> Origin:
        return self.stages[0].main.origin

    def bytes_of(self, node: Node) -> int:
        """About how much of an array it touches. A batch's gather reads little of its data."""
        elements = max((nest.work for nest in self.nests), default=node.size)
        return min(node.size, elements) * node.dtype.itemsize

    @property
    def is_standalone(self) -> bool:
        """A loop or an exchange, which is in no band with others."""
        return self.stages[0].main.is_tuple

    @property
    def is_tiny(self) -> bool:
        return bool(self.nests) and all(nest.work <= TINY_WORK for nest in self.nests)

    @property
    def row(self) -> Counter | None:
        """The outer loop, which threads divide."""
        return next(iter(self.nests[0].kept), None) if not self.is_tiny else None


def group_stages(stages: Sequence[Stage], state: Collection[Node]) -> list[Kernel]:
    """Kernels for `stages`, in a valid order.

    A stage that stores some of the next `state` stays alone, free to wait for the old value's
    last reader.
    """
    kernels: list[Kernel] = []
    mergeable: set[int] = set()
    producer: dict[Node, int] = {}
    for stage in stages:
        alone = Kernel([stage], [] if stage.is_tuned else [build_nest(stage)])
        is_mergeable = not stage.is_tuned and not any(result in state for result in stage.results)
        latest = max((producer[x] for x in stage.loads if x in producer), default=-1)
        for number in (latest, len(kernels) - 1) if is_mergeable else ():
            if number in mergeable and (joined := _join(kernels[number], alone)):
                kernels[number] = joined
                break
        else:
            number = len(kernels)
            kernels.append(alone)
            mergeable |= {number} if is_mergeable else set()
        producer |= dict.fromkeys(stage.results, number)
    return kernels


def _join(kernel: Kernel, other: Kernel) -> Kernel | None:
    stages = kernel.stages + other.stages
    if sum(stage.operations for stage in stages) > MAX_OPERATIONS:
        return None
    if kernel.is_tiny and other.is_tiny:
        return Kernel(stages, kernel.nests + other.nests)
    written = set(kernel.results)
    rows = next((count_rows(stage) for stage in stages if stage.anchor is not None), 1)
    if rows == 1 or written.isdisjoint(other.loads):
        return None
    written.update(other.results)
    nests = [nest for stage in stages if (nest := build_row_nest(stage, rows))]
    if len(nests) == len(stages) and all(_is_row_local(nest, written) for nest in nests):
        return Kernel(stages, nests)
    return None


def _is_row_local(nest: LoopNest, written: Collection[Node]) -> bool:
    """Whether the nest reads, of what the kernel writes, only the row that it is in."""
    row = nest.counters[0]
    return all(
        position // (node.size // row.extent) == Index.of(row)
        for node, position in nest.traced[0]
        if node in written
    )
