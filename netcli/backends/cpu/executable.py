"""A plan bound to compiled kernels and to memory."""

import functools
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from netcli.backends import Arrays, Cost, array_of
from netcli.backends.cpu.intrinsics.threads import (
    ARGUMENTS_AT,
    BLOCKS_AT,
    COUNTER_BYTES,
    IS_TIMED_AT,
    OUT_OF_BOUNDS_AT,
)
from netcli.backends.cpu.launcher import launch, shard_runner_address, thread_pool
from netcli.backends.cpu.table import Table
from netcli.backends.cpu.tuner import ThreadTuner
from netcli.compiler import Plan
from netcli.compiler.addresses import locator
from netcli.compiler.all_reduce import AllReduce
from netcli.compiler.arena import ALIGNMENT
from netcli.graph import Array, DType, Node, variable
from netcli.ops.gather_scatter import IndexFault


def aligned_zeros(nbytes: int) -> Array:
    """Return a zeroed byte array that starts on a cache line."""
    memory = np.zeros(nbytes + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:nbytes]


class CompiledProgram:
    def __init__(
        self, plan: Plan, addresses: Mapping[str, int], threads: int, arena: Array | None = None
    ) -> None:
        """`addresses` maps each kernel's source to the address of its machine code."""
        self._plan, self._locate, self._max_threads = plan, locator(plan), threads
        self._table = table = Table(plan, addresses, shard_runner_address(), threads)
        assert all(ARGUMENTS_AT + 8 * len(k.code.arguments) <= BLOCKS_AT for k in table.clocks)
        self._words = np.array(table.words, np.int64)
        barrier_groups = np.array(table.barrier_groups, np.int64).reshape(-1, 2)
        barrier_groups[:, 0] = self._words.ctypes.data + 8 * barrier_groups[:, 0]
        self._setup, self._barrier_groups = np.split(barrier_groups, [table.setup_count])
        self.threads = int(barrier_groups[:, 1].max(initial=1))
        self._tuner = ThreadTuner(self.threads)

        self._arena = aligned_zeros(plan.arena.size) if arena is None else arena
        self._scratches = [
            aligned_zeros(BLOCKS_AT + plan.scratch_bytes) for _ in range(self.threads)
        ]
        self._faults = [scratch[:IS_TIMED_AT].view(np.int64) for scratch in self._scratches]
        self._scratch_addresses = np.array([scratch.ctypes.data for scratch in self._scratches])
        self._counters = aligned_zeros(COUNTER_BYTES * (self.threads + 1))
        self._relocate()
        self._pauses = [  # each all-reduce, with the number of barrier groups before it
            (barrier_group - table.setup_count, self._bind_all_reduce(all_reduce, dtype, offset))
            for barrier_group, all_reduce, offset in table.all_reduces
            for dtype in all_reduce.spans
        ]

    def _bind_all_reduce(
        self, all_reduce: AllReduce, dtype: DType, offset: int
    ) -> Callable[[], None]:
        span = all_reduce.spans[dtype]
        buffer = self._arena[offset + span.start : offset + span.stop].view(dtype)
        return functools.partial(all_reduce.ranks.all_reduce_sum, buffer)

    def _relocate(self) -> None:
        """Fill in every address but those of variables, which may move from run to run."""
        self._constants: list[Array] = []
        self._variables: dict[Node, tuple[Array, Array]] = {}  # table slots and offsets
        for leaf, slots in self._table.slots.items():
            if leaf is None:
                self._words[slots] += self._arena.ctypes.data
            elif leaf.op is variable:
                self._variables[leaf] = np.array(slots), self._words[slots]
            else:
                self._constants.append(np.full(leaf.shape, leaf.attributes["value"], leaf.dtype))
                self._words[slots] += self._constants[-1].ctypes.data

    def _output(self, node: Node) -> Array:
        offset = self._locate(node).offset
        return (
            self._arena[offset : offset + node.nbytes].view(node.dtype).reshape(node.shape).copy()
        )

    def run(self, arrays: Arrays, steps: int = 1, reuse_setup: bool = False) -> list[Array]:
        self._bind(arrays, self._plan.invariants if reuse_setup else ())
        if not reuse_setup:
            self._set_up()
        self._tuner.record(steps, self._run_steps(self._tuner.threads, steps))
        self._raise_any_fault()
        return [self._output(output) for output in self._plan.outputs]

    def _raise_any_fault(self) -> None:
        """Raise the error for a fault word, which a kernel sets because it cannot raise."""
        if not any(words.any() for words in self._faults):
            return
        kernel_ids = {int(words[OUT_OF_BOUNDS_AT // 8]) for words in self._faults} - {0}
        for words in self._faults:
            words[:] = 0
        for kernel in self._plan.distinct_kernels:
            if kernel.code.kernel_id in kernel_ids:
                owner = kernel.origin.layer or "this program"
                message = (
                    f"a kernel of {owner} accessed memory out of bounds, which is a bug in netcli"
                )
                raise AssertionError(f"{message}:\n{kernel.code.source}")
        raise IndexFault("an index is out of range")

    def profile(self, arrays: Arrays, steps: int = 1) -> list[Cost]:
        """Time each kernel inside real steps, so that it finds the caches as it usually does."""
        self._bind(arrays)
        self._set_up()
        clocks, traffic = self._table.clocks, self._table.traffic
        ticks = np.zeros((len(clocks), COUNTER_BYTES // 8), np.int64)
        for slots, clock in zip(clocks.values(), ticks, strict=True):
            self._words[slots] = clock.ctypes.data
        with self._timing_calls():
            seconds = self._run_steps(self._tuner.threads, steps) / steps
        tick = seconds / (int(ticks.sum()) or 1)
        return [
            Cost(k.origin, tick * int(clock[0]), len(slots) * k.code.operations, traffic[k])
            for (k, slots), clock in zip(clocks.items(), ticks, strict=True)
        ]

    @contextmanager
    def _timing_calls(self) -> Iterator[None]:
        try:
            for scratch in self._scratches:
                scratch[IS_TIMED_AT] = 1
            yield
        finally:
            for scratch in self._scratches:
                scratch[IS_TIMED_AT] = 0

    def _bind(self, arrays: Arrays, unmoved: Collection[Node] = ()) -> None:
        for node, (slots, offsets) in self._variables.items():
            if node not in unmoved:
                self._words[slots] = offsets + array_of(node, arrays).ctypes.data

    def _set_up(self) -> None:
        with thread_pool(self.threads, self._max_threads):
            self._launch(self._setup, self.threads)

    def _run_steps(self, threads: int, steps: int) -> float:
        """Run the steps and return their seconds. Without all-reduces they are one launch."""
        start = time.perf_counter()
        with thread_pool(threads, self._max_threads):
            if not self._pauses:
                self._launch(self._barrier_groups, threads, steps)
            for _ in range(steps if self._pauses else 0):
                done = 0
                for barrier_group, all_reduce_sum in self._pauses:
                    self._launch(self._barrier_groups[done:barrier_group], threads)
                    all_reduce_sum()
                    done = barrier_group
                self._launch(self._barrier_groups[done:], threads)
        return time.perf_counter() - start

    def _launch(self, barrier_groups: Array, threads: int, steps: int = 1) -> None:
        if len(barrier_groups):
            self._counters[:] = 0
            scratches, counters = self._scratch_addresses[:threads], self._counters.ctypes.data
            launch(barrier_groups, scratches, counters, steps, self._max_threads)
