"""Serialises a plan to a table of 64-bit words for the runner, unrolling `scan` loops.

    barrier group:  length, then its block loops
    block loop:     length, blocks, stride, first shard, shards, depth, then its calls
    call:           length, the kernel's address, chunks, its clock's address, then arguments
    argument:       an address, 0 and 0; or a scratch offset, a block's bytes and its loop's depth

A length is that of the whole record, in words. A nested block loop is a call to the shard runner
with no clock, followed by a barrier group in place of arguments.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from netcli.compiler import Plan
from netcli.compiler.addresses import Locate, locator, loop_locator
from netcli.compiler.all_reduce import AllReduce
from netcli.compiler.barrier_groups import BarrierGroup
from netcli.compiler.block_loops import BlockLoop
from netcli.compiler.fusion_groups import FusionGroup, assign_shards
from netcli.compiler.kernels import Kernel
from netcli.compiler.plan import LoopKernel
from netcli.graph import Node

NO_CLOCK = -1


@dataclass(frozen=True)
class _Scratch:
    """The scratch layout of the enclosing block loops, outermost first."""

    arguments: Mapping[Node, tuple[int, int, int]] = field(default_factory=dict)
    size: int = 0
    depth: int = 0

    def extended_by(self, block_loop: BlockLoop) -> "_Scratch":
        own = {
            x: (self.size + offset, x.nbytes // block_loop.blocks, self.depth)
            for x, offset in block_loop.scratch.offsets.items()
        }
        return _Scratch(
            {**self.arguments, **own}, self.size + block_loop.scratch.size, self.depth + 1
        )


class Table:
    def __init__(
        self, plan: Plan, addresses: Mapping[str, int], run_shards: int, threads: int
    ) -> None:
        """`addresses` maps each kernel's source to the address of its machine code."""
        self._addresses, self._run_shards, self._threads = addresses, run_shards, threads
        self.words: list[int] = []
        self.barrier_groups: list[tuple[int, int]] = []  # each one's first word and shard count
        # Each with the index of the next barrier group, and its offset in the arena.
        self.all_reduces: list[tuple[int, AllReduce, int]] = []
        # The words to which each leaf's address, or else the arena's, must be added.
        self.slots: dict[Node | None, list[int]] = defaultdict(list)
        # The words for its timer's address.
        self.clocks: dict[Kernel, list[int]] = defaultdict(list)
        self.traffic: dict[Kernel, int] = defaultdict(int)  # bytes, in all its calls
        self._add_barrier_groups(plan.setup, plan, locator(plan))
        self.setup_count = len(self.barrier_groups)
        self._add_barrier_groups(plan.barrier_groups, plan, locator(plan))

    @contextmanager
    def _record(self, *fields: int) -> Iterator[None]:
        start = len(self.words)
        self.words += [0, *fields]
        yield
        self.words[start] = len(self.words) - start

    def _add_barrier_groups(
        self, barrier_groups: Sequence[BarrierGroup], plan: Plan, locate: Locate
    ) -> None:
        for barrier_group in barrier_groups:
            if groups := [group for group in barrier_group if not group.is_standalone]:
                self._add_barrier_group(groups, plan, [locate])
            for kernel in (group.kernels[0] for group in barrier_group):
                if isinstance(kernel, LoopKernel):
                    self._add_loop(kernel, locate)
                elif isinstance(kernel, AllReduce):
                    self.all_reduces.append(
                        (len(self.barrier_groups), kernel, locate(kernel.buffer).offset)
                    )

    def _add_loop(self, loop: LoopKernel, outside: Locate) -> None:
        self._add_barrier_groups(
            loop.start.barrier_groups, loop.start, loop_locator(loop, loop.start, outside)
        )
        self._add_barrier_groups(loop.body.setup, loop.body, loop_locator(loop, loop.body, outside))
        iterations = [
            loop_locator(loop, loop.body, outside, iteration) for iteration in loop.iterations
        ]
        if loop.is_one_fusion_group:
            self._add_barrier_group(loop.body.barrier_groups[0], loop.body, iterations)
        for locate in () if loop.is_one_fusion_group else iterations:
            self._add_barrier_groups(loop.body.barrier_groups, loop.body, locate)

    def _add_barrier_group(
        self, groups: Sequence[FusionGroup], plan: Plan, iterations: Sequence[Locate]
    ) -> None:
        shards = assign_shards(groups, self._threads)
        self.barrier_groups.append((len(self.words), max(each.stop for each in shards.values())))
        with self._record():
            for group in groups:
                self._add_block_loop(plan.block_loops[group], shards[group], iterations, _Scratch())

    def _add_block_loop(
        self, block_loop: BlockLoop, shards: range, iterations: Sequence[Locate], outer: _Scratch
    ) -> None:
        scratch = outer.extended_by(block_loop)
        with self._record(
            block_loop.blocks, block_loop.stride, shards.start, len(shards), outer.depth
        ):
            for locate, part in (
                (locate, part) for locate in iterations for part in block_loop.parts
            ):
                if isinstance(part, Kernel):
                    self._add_call(part, locate, scratch)
                    continue
                with self._record(self._run_shards, part.blocks, NO_CLOCK), self._record():
                    self._add_block_loop(part, range(part.blocks), [locate], scratch)

    def _add_call(self, kernel: Kernel, locate: Locate, scratch: _Scratch) -> None:
        with self._record(self._addresses[kernel.code.source], kernel.code.chunks, 0):
            self.clocks[kernel].append(len(self.words) - 1)
            for node in kernel.code.arguments:
                if node in scratch.arguments:
                    self.words += scratch.arguments[node]
                else:
                    leaf, offset = locate(node)
                    self.slots[leaf].append(len(self.words))
                    self.words += [offset, 0, 0]
                    self.traffic[kernel] += kernel.bytes_of(node)
