"""A plan bound to compiled kernels and to memory."""

import math
import time
import weakref
from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np

from netcli.backends import Arrays, Cost, checked_array
from netcli.backends.cpu import cache
from netcli.backends.cpu.intrinsics.threads import (
    BLOCKS_AT,
    COUNTER_BYTES,
    IS_TIMED_AT,
    OUT_OF_BOUNDS_AT,
    WORKSPACE_AT,
)
from netcli.backends.cpu.launcher import SHARD_RUNNER, Job
from netcli.backends.cpu.pauses import bind_pause
from netcli.backends.cpu.table import ADDRESS_AT, CLOCK_AT, Output, Table
from netcli.backends.cpu.tuner import ThreadTuner
from netcli.compiler.arena import ALIGNMENT, aligned
from netcli.graph import Array, Origin
from netcli.ops.gather_scatter import IndexFault

MIN_POOLED_WORK = 50_000  # vector instructions; a shorter call is over before threads are awake


def aligned_zeros(nbytes: int) -> Array:
    """Return a zeroed byte array that starts on a cache line."""
    memory = np.zeros(nbytes + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:nbytes]


def _nothing() -> None:
    return None


class CompiledProgram:
    def __init__(self, table: Table, arena: Array | None = None) -> None:
        self._table, self.threads = table, table.threads
        self._tuner = ThreadTuner(self.threads)
        self._arena = aligned_zeros(table.arena_bytes) if arena is None else arena
        workspace_at = aligned(BLOCKS_AT + table.scratch_bytes)
        size = aligned(workspace_at + table.workspace_bytes)
        self._scratches = aligned_zeros(self.threads * size).reshape(self.threads, size)
        self._scratches.view(np.int64)[:, WORKSPACE_AT // 8] = workspace_at
        self._faults = self._scratches.view(np.int64)[:, : IS_TIMED_AT // 8]
        self._counters = aligned_zeros(COUNTER_BYTES * (self.threads + 1))
        self._outputs = [self._view(output) for output in table.outputs]
        self._constants = [np.full(x.shape, value, x.dtype) for value, x in table.constants]
        self._words = self._relocated()
        self._moving = table.variables.keys() - table.invariants
        self._bound: dict[str, Callable[[], Array | None]] = dict.fromkeys(
            table.variables, _nothing
        )
        self._setup = self._job(table.setup)
        stops = [pause.barrier_groups for pause in table.pauses]
        spans = pairwise([0, *stops, len(table.barrier_groups)])
        self._jobs = [self._job(table.barrier_groups[start:stop]) for start, stop in spans]
        self._pauses = [bind_pause(pause, self._words) for pause in table.pauses]

    def _view(self, output: Output) -> Array:
        size = math.prod(output.shape) * output.dtype.itemsize
        return self._arena[output.offset :][:size].view(output.dtype).reshape(output.shape)

    def _relocated(self) -> Array:
        """Fill in every address but those of variables, which may move from run to run."""
        table, words = self._table, self._table.words.copy()
        words[table.arena_slots] += self._arena.ctypes.data
        for array, (_, buffer) in zip(self._constants, table.constants, strict=True):
            words[buffer.slots] += array.ctypes.data
        for calls in table.calls:
            words[ADDRESS_AT:][calls.records] = cache.load(calls.source).address
        words[ADDRESS_AT:][table.nested_loops] = cache.load(SHARD_RUNNER).address
        return words

    def _job(self, barrier_groups: Array) -> Job:
        located = barrier_groups * [8, 1] + [self._words.ctypes.data, 0]
        return Job(located, self._counters, list(self._scratches))

    def run(self, arrays: Arrays, steps: int = 1, reuse_setup: bool = False) -> list[Array]:
        self._bind(arrays, self._moving if reuse_setup else self._table.variables)
        if not reuse_setup:
            self._setup.run(self.threads)
        if steps * self._table.work < MIN_POOLED_WORK:
            self._run_steps(1, steps)
        else:
            start = time.perf_counter()
            self._run_steps(self._tuner.threads, steps)
            self._tuner.record(steps, time.perf_counter() - start)
        if np.count_nonzero(self._faults):
            raise self._fault()
        return [output.copy() for output in self._outputs]

    def _fault(self) -> Exception:
        """Return the error for a fault word, which a kernel sets because it cannot raise."""
        kernel_ids = set(self._faults[:, OUT_OF_BOUNDS_AT // 8].tolist()) - {0}
        self._faults[:] = 0
        for calls in (x for x in self._table.calls if x.kernel_id in kernel_ids):
            owner = calls.layer or "this program"
            message = f"a kernel of {owner} accessed memory out of bounds, which is a bug in netcli"
            return AssertionError(f"{message}:\n{calls.source}")
        return IndexFault("an index is out of range")

    def profile(self, arrays: Arrays, steps: int = 1) -> list[Cost]:
        """Time each kernel inside real steps, so that it finds the caches as it usually does."""
        self._bind(arrays, self._table.variables)
        self._setup.run(self.threads)
        calls = self._table.calls
        ticks = np.zeros((len(calls), COUNTER_BYTES // 8), np.int64)
        for each, clock in zip(calls, ticks, strict=True):
            self._words[CLOCK_AT:][each.records] = clock.ctypes.data
        start = time.perf_counter()
        try:
            self._scratches[:, IS_TIMED_AT] = 1
            self._run_steps(self._tuner.threads, steps)
        finally:
            self._scratches[:, IS_TIMED_AT] = 0
        tick = (time.perf_counter() - start) / steps / (int(ticks.sum()) or 1)
        return [
            Cost(Origin(each.layer), tick * int(clock[0]), each.operations, each.traffic)
            for each, clock in zip(calls, ticks, strict=True)
        ]

    def _bind(self, arrays: Arrays, names: Iterable[str]) -> None:
        for name in names:
            if (array := arrays[name]) is not self._bound[name]():
                shape, dtype, slots = self._table.variables[name]
                address = checked_array(name, array, shape, dtype).ctypes.data
                self._words[slots] = self._table.words[slots] + address
                # An array that owns its memory could be resized, which a reference would forbid.
                self._bound[name] = _nothing if array.base is None else weakref.ref(array)

    def _run_steps(self, threads: int, steps: int) -> None:
        """Without exchanges, all the steps are one launch."""
        if not self._pauses:
            self._jobs[0].run(threads, steps)
            return
        for _ in range(steps):
            for job, pause in zip(self._jobs, self._pauses, strict=False):
                job.run(threads)
                pause()
            self._jobs[-1].run(threads)
