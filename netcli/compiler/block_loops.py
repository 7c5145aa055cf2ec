"""Cache blocking: a thread runs its shard of a fusion group a few blocks at a time.

An array used only inside the group is never materialised: only its current blocks exist, in the
thread's scratch. If even one block overflows the cache, consecutive kernels that allow finer blocks
get a nested loop.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from netcli.compiler.arena import Arena, plan_memory
from netcli.compiler.cost_model import CACHE_BYTES
from netcli.compiler.fusion_groups import common_block_counts
from netcli.compiler.kernels import Kernel
from netcli.graph import Node


@dataclass(frozen=True, eq=False)
class BlockLoop:
    """A loop over `blocks` that runs all its `parts` on `stride` blocks at a time."""

    parts: Sequence["Kernel | BlockLoop"]
    blocks: int
    stride: int
    scratch: Arena  # for the arrays that only this loop and its nested loops touch

    @property
    def inner(self) -> list["BlockLoop"]:
        return [part for part in self.parts if isinstance(part, BlockLoop)]

    @property
    def size(self) -> int:
        """The bytes of scratch needed. A nested loop's scratch follows this one's."""
        return self.scratch.size + max((loop.size for loop in self.inner), default=0)

    @property
    def arrays(self) -> set[Node]:
        """The arrays in scratch, including those of nested loops."""
        return set(self.scratch.offsets).union(*(loop.arrays for loop in self.inner))


class BlockLoopPlanner:
    def __init__(self, readers: Mapping[Node, int], overwrites: Mapping[Node, Node]) -> None:
        """`readers` has each array that may live in scratch, and how many kernels load it."""
        self._readers, self._overwrites = readers, overwrites

    def plan(self, kernels: Sequence[Kernel], blocks: int, shard_blocks: int) -> BlockLoop:
        """Return the loop for `kernels`, of whose `blocks` one thread runs `shard_blocks`."""
        used = common_block_counts(
            use for kernel in kernels for use in kernel.code.arguments.items()
        )
        unblocked = {x for x, count in used.items() if count % blocks}
        local = {x: x.nbytes // blocks for x in self._local_results(kernels) if x not in unblocked}
        parts: Sequence[Kernel | BlockLoop] = kernels
        uses = [(kernel.results, kernel.loads) for kernel in kernels]
        if plan_memory(uses, local).size > CACHE_BYTES:
            runs = list(self._runs(kernels, blocks))
            parts = [self.plan(run, n, n // blocks) if n > blocks else run[0] for run, n in runs]
            inner = set[Node]().union(*(x.arrays for x in parts if isinstance(x, BlockLoop)))
            local = {x: size for x, size in local.items() if x not in inner}
            uses = [uses_of(run) for run, _ in runs]
        # Weights are reloaded for each stride, so a stride needs enough work to hide that.
        weights = {x for k in kernels if k.code.operations for x in k.loads} & unblocked
        work = sum(kernel.code.work for kernel in kernels)
        min_stride = sum(x.nbytes // used[x] for x in weights) * blocks // (2 * work + 1)
        stride = min(
            blocks, max(1, min_stride, CACHE_BYTES // max(plan_memory(uses, local).size, 1))
        )
        if stride < shard_blocks:  # so that the last stride is as long as the others
            stride = math.ceil(shard_blocks / math.ceil(shard_blocks / stride))
        return BlockLoop(
            parts, blocks, stride, plan_memory(uses, {x: n * stride for x, n in local.items()})
        )

    def _local_results(self, kernels: Sequence[Kernel]) -> list[Node]:
        """Return the results of `kernels` that no other kernel reads."""
        unread = {x: self._readers.get(x) for kernel in kernels for x in kernel.results}
        for x in (x for kernel in kernels for x in kernel.loads):
            if count := unread.get(x):
                unread[x] = count - 1
        return [x for x, count in unread.items() if count == 0]

    def _runs(self, kernels: Sequence[Kernel], blocks: int) -> Iterator[tuple[list[Kernel], int]]:
        """Yield the longest runs of kernels that allow more than `blocks`, and the rest singly."""
        run: list[Kernel] = []
        common_blocks, touched, written = 0, dict[Node, int](), set[Node]()
        for kernel in kernels:
            uses = common_block_counts(
                (self._buffer(x), n) for x, n in kernel.code.arguments.items()
            )
            writes = set(map(self._buffer, kernel.results))
            passed = (x for x in uses if x in touched and (x in written or x in writes))
            finer = math.gcd(common_blocks, *(math.gcd(uses[x], touched[x]) for x in passed))
            if finer == blocks:
                yield from _finish_run(run, common_blocks, blocks)
                run, finer, touched, written = [], 0, {}, set()
            run.append(kernel)
            touched |= {x: math.gcd(count, touched.get(x, 0)) for x, count in uses.items()}
            common_blocks, written = finer, written | writes
        yield from _finish_run(run, common_blocks, blocks)

    def _buffer(self, node: Node) -> Node:
        return self._overwrites.get(node, node)


def _finish_run(
    run: list[Kernel], common_blocks: int, blocks: int
) -> list[tuple[list[Kernel], int]]:
    return [(run, common_blocks)] if common_blocks else [([kernel], blocks) for kernel in run]


def uses_of(kernels: Sequence[Kernel]) -> tuple[list[Node], list[Node]]:
    """Return all that `kernels` write and all that they read, as one step for memory planning."""
    return [x for k in kernels for x in k.results], [x for k in kernels for x in k.loads]
