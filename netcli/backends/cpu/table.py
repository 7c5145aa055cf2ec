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
from typing import NamedTuple

import numpy as np

from netcli.backends.cpu.intrinsics.threads import ARGUMENTS_AT, BLOCKS_AT
from netcli.compiler import Plan
from netcli.compiler.addresses import Locate, locator, loop_locator
from netcli.compiler.barrier_groups import BarrierGroup
from netcli.compiler.block_loops import BlockLoop
from netcli.compiler.exchanges import Exchange, Wait
from netcli.compiler.fusion_groups import FusionGroup, assign_shards
from netcli.compiler.kernels import Kernel
from netcli.compiler.plan import LoopKernel
from netcli.graph import Array, DType, Node, Shape, variable

ADDRESS_AT, CLOCK_AT = 1, 3  # in a call's record
NO_CLOCK = -1
MAX_ARGUMENTS = (BLOCKS_AT - ARGUMENTS_AT) // 8  # that a thread's scratch has room for


class Buffer(NamedTuple):
    """An array outside the arena. `slots` are the words to which its address must be added."""

    shape: Shape
    dtype: DType
    slots: list[int]


class Output(NamedTuple):
    offset: int  # in the arena
    shape: Shape
    dtype: DType


class Pause(NamedTuple):
    """The runner returns to Python for this, after so many `barrier_groups`."""

    barrier_groups: int
    kernel: Exchange | Wait
    addresses: slice  # the words that hold those of an exchange's operands


class Calls(NamedTuple):
    """All the calls of one kernel in a step. `records` are their first words."""

    source: str
    kernel_id: int
    layer: str
    records: list[int]
    operations: int
    traffic: int  # in bytes


@dataclass(frozen=True)
class Table:
    """A plan as plain data, without its graph and without addresses, so that it can be cached."""

    words: Array
    setup: Array  # each barrier group's first word and shard count
    barrier_groups: Array  # likewise
    calls: Sequence[Calls]
    nested_loops: list[int]  # the first word of each call to the shard runner
    variables: Mapping[str, Buffer]
    invariants: set[str]
    constants: Sequence[tuple[Array | float, Buffer]]
    arena_slots: list[int]
    outputs: Sequence[Output]
    pauses: Sequence[Pause]
    arena_bytes: int
    scratch_bytes: int  # of each thread
    workspace_bytes: int  # likewise
    total_bytes: int  # besides the variables
    work: int  # estimated vector instructions in a step

    @property
    def threads(self) -> int:
        """The most threads that it can keep busy."""
        return int(max(x[:, 1].max(initial=1) for x in (self.setup, self.barrier_groups)))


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


class TableWriter:
    def __init__(self, plan: Plan, threads: int) -> None:
        self._plan, self._threads = plan, threads
        self.words: list[int] = []
        self.barrier_groups: list[tuple[int, int]] = []
        self.pauses: list[Pause] = []
        self.slots: dict[Node | None, list[int]] = defaultdict(list)  # None is the arena
        self.records: dict[Kernel, list[int]] = defaultdict(list)
        self.traffic: dict[Kernel, int] = defaultdict(int)
        self.nested_loops: list[int] = []

    def write(self) -> Table:
        plan, locate = self._plan, locator(self._plan)
        self._add_barrier_groups(plan.setup, plan, locate)
        setup, self.barrier_groups, once = self.barrier_groups, [], set(self.records)
        self._add_barrier_groups(plan.barrier_groups, plan, locate)
        leaves = {x: Buffer(x.shape, x.dtype, at) for x, at in self.slots.items() if x is not None}
        return Table(
            np.array(self.words, np.int64),
            np.array(setup, np.int64).reshape(-1, 2),
            np.array(self.barrier_groups, np.int64).reshape(-1, 2),
            [self._calls(kernel, records) for kernel, records in self.records.items()],
            self.nested_loops,
            {x.attributes["name"]: each for x, each in leaves.items() if x.op is variable},
            {x.attributes["name"] for x in plan.invariants},
            [(x.attributes["value"], each) for x, each in leaves.items() if x.op is not variable],
            self.slots[None],
            [Output(locate(x).offset, x.shape, x.dtype) for x in plan.outputs],
            self.pauses,
            plan.arena.size,
            plan.scratch_bytes,
            plan.workspace_bytes,
            plan.bytes_for(self._threads),
            sum(len(at) * k.code.work for k, at in self.records.items() if k not in once),
        )

    def _calls(self, kernel: Kernel, records: list[int]) -> Calls:
        code, layer = kernel.code, kernel.origin.layer
        assert len(code.arguments) <= MAX_ARGUMENTS
        operations, traffic = len(records) * code.operations, self.traffic[kernel]
        return Calls(code.source, code.kernel_id, layer, records, operations, traffic)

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
                elif isinstance(kernel, Exchange | Wait):
                    self._add_pause(kernel, locate)

    def _add_pause(self, kernel: Exchange | Wait, locate: Locate) -> None:
        start = len(self.words)
        for leaf, offset in map(locate, kernel.operands if isinstance(kernel, Exchange) else ()):
            self.slots[leaf].append(len(self.words))
            self.words.append(offset)
        self.pauses.append(Pause(len(self.barrier_groups), kernel, slice(start, len(self.words))))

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
                self.nested_loops.append(len(self.words))
                with self._record(0, part.blocks, NO_CLOCK), self._record():
                    self._add_block_loop(part, range(part.blocks), [locate], scratch)

    def _add_call(self, kernel: Kernel, locate: Locate, scratch: _Scratch) -> None:
        self.records[kernel].append(len(self.words))
        with self._record(0, kernel.code.chunks, 0):
            for node in kernel.code.arguments:
                if node in scratch.arguments:
                    self.words += scratch.arguments[node]
                else:
                    leaf, offset = locate(node)
                    self.slots[leaf].append(len(self.words))
                    self.words += [offset, 0, 0]
                    self.traffic[kernel] += kernel.bytes_of(node)
