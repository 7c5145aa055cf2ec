"""Stages to kernels. Stages that work row by row, such as those of a softmax, share one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from netcli.compiler.fusion import MOST_OPERATIONS, Stage
from netcli.compiler.nests import Nest, nest_by_rows, nest_of, rows_of
from netcli.graph import Node, Origin
from netcli.graph.index import Index

CHUNK_WORK = 4096  # elements: enough to hide a call, few enough to stay in the first-level cache
TINY_WORK = 1024  # elements: not worth sharing among threads


@dataclass(eq=False)
class Kernel:
    """What runs between two barriers: one tuned stage, or loop nests over the same chunks."""

    stages: list[Stage]
    nests: list[Nest] = field(default_factory=list)  # one for each stage, unless it is tuned

    @property
    def results(self) -> list[Node]:
        return [result for stage in self.stages for result in stage.results]

    @property
    def loads(self) -> list[Node]:
        """What it reads that it has not itself written."""
        own = set(self.results)
        return [*{x: None for stage in self.stages for x in stage.loads if x not in own}]

    @property
    def origin(self) -> Origin:
        return self.stages[0].main.origin

    @property
    def is_tiny(self) -> bool:
        return bool(self.nests) and all(nest.work <= TINY_WORK for nest in self.nests)

    @property
    def rows(self) -> int:
        """The extent of the outer loop, which chunks divide."""
        kept = self.nests[0].kept
        return kept[0].extent if kept and not self.is_tiny else 1

    @property
    def grain(self) -> int:
        """The rows in a chunk, a power of two so that vectors fill it."""
        row_work = max(nest.work for nest in self.nests) // self.rows
        return 1 << (max(CHUNK_WORK // row_work, 1).bit_length() - 1)

    @property
    def chunks(self) -> int:
        return -(-self.rows // self.grain)


def group(stages: Sequence[Stage], state: Collection[Node]) -> list[Kernel]:
    """Kernels for `stages`, in a valid order.

    A stage that stores some of the next `state` stays alone, free to wait for the old value's
    last reader.
    """
    kernels: list[Kernel] = []
    sociable: set[int] = set()
    maker: dict[Node, int] = {}
    for stage in stages:
        alone = Kernel([stage], [] if stage.is_tuned else [nest_of(stage)])
        is_sociable = not stage.is_tuned and not any(result in state for result in stage.results)
        latest = max((maker[x] for x in stage.loads if x in maker), default=-1)
        for number in (latest, len(kernels) - 1) if is_sociable else ():
            if number in sociable and (joined := _join(kernels[number], alone)):
                kernels[number] = joined
                break
        else:
            number = len(kernels)
            kernels.append(alone)
            sociable |= {number} if is_sociable else set()
        maker |= dict.fromkeys(stage.results, number)
    return kernels


def _join(kernel: Kernel, newcomer: Kernel) -> Kernel | None:
    stages = kernel.stages + newcomer.stages
    if sum(stage.operations for stage in stages) > MOST_OPERATIONS:
        return None
    if kernel.is_tiny and newcomer.is_tiny:
        return Kernel(stages, kernel.nests + newcomer.nests)
    written = set(kernel.results)
    rows = next((rows_of(stage) for stage in stages if stage.anchor is not None), 1)
    if rows == 1 or written.isdisjoint(newcomer.loads):
        return None
    written.update(newcomer.results)
    nests = [nest for stage in stages if (nest := nest_by_rows(stage, rows))]
    if len(nests) == len(stages) and all(_is_row_local(nest, written) for nest in nests):
        return Kernel(stages, nests)
    return None


def _is_row_local(nest: Nest, written: Collection[Node]) -> bool:
    """Whether the nest reads, of what the kernel writes, only the row that it is in."""
    row = nest.counters[0]
    return all(
        position // (node.size // row.extent) == Index.of(row)
        for node, position in nest.traced[0]
        if node in written
    )
