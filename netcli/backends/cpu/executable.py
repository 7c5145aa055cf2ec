"""A plan bound to compiled kernels and to memory."""

import itertools
import time
from collections.abc import Callable, Sequence

import numba
import numpy as np

from netcli.backends import Arrays, Cost, array_of
from netcli.backends.cpu.code import Rendered
from netcli.backends.cpu.intrinsics.memory import FAULT_BYTES
from netcli.compiler import Plan
from netcli.compiler.arena import ALIGNMENT
from netcli.compiler.fusion import storage
from netcli.graph import Array, Node, variable
from netcli.ops.indexing import IndexFault

SHARE_WORK = 2000  # vector instructions: with less, handing a share to a thread costs more
COUNTER_BYTES = 128  # as `LINE` in the runner

Runner = Callable[[Array, Array, int, int], None]


def aligned_zeros(nbytes: int) -> Array:
    """Bytes that start on a cache line."""
    memory = np.zeros(nbytes + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:nbytes]


class CompiledProgram:
    def __init__(
        self,
        plan: Plan,
        kernels: Sequence[Rendered],
        addresses: Sequence[int],
        runner: Runner,
        threads: int,
    ) -> None:
        self._plan, self._kernels, self._runner = plan, kernels, runner
        shares = [max(1, min(threads, k.chunks, k.work // SHARE_WORK)) for k in kernels]
        self.threads = max(shares, default=1)

        self._arena = aligned_zeros(plan.arena.size)
        scratch_bytes = FAULT_BYTES + max((kernel.scratch for kernel in kernels), default=0)
        self._scratches = [aligned_zeros(scratch_bytes) for _ in range(self.threads)]
        self._scratch_addresses = np.array([scratch.ctypes.data for scratch in self._scratches])
        self._counters = aligned_zeros(COUNTER_BYTES * (self.threads + 1))

        arguments = [plan.overwrites.get(x, x) for kernel in kernels for x in kernel.arguments]
        self._arguments = np.zeros(len(arguments), np.int64)
        self._constants: dict[Node, Array] = {}
        self._slots: dict[Node, list[int]] = {}  # where each variable's address goes
        for slot, node in enumerate(arguments):
            if node.op is variable:
                self._slots.setdefault(node, []).append(slot)
            else:
                self._arguments[slot] = self._array(node).ctypes.data
        starts = itertools.accumulate((len(kernel.arguments) for kernel in kernels), initial=0)
        rows = [
            (address, self._arguments[start:].ctypes.data, kernel.chunks, count)
            for address, start, kernel, count in zip(
                addresses, starts, kernels, shares, strict=False
            )
        ]
        self._table = np.array(rows, np.int64).reshape(-1, 4)

    def _array(self, node: Node) -> Array:
        """The memory of a value that is no variable."""
        if (offset := self._plan.arena.offsets.get(storage(node))) is not None:
            return self._arena[offset : offset + node.nbytes].view(node.dtype).reshape(node.shape)
        if node not in self._constants:
            self._constants[node] = np.full(node.shape, node.attributes["value"], node.dtype)
        return self._constants[node]

    def run(self, arrays: Arrays, steps: int = 1) -> list[Array]:
        self._bind(arrays)
        self._launch(self._table, steps)
        faults = [scratch[:1] for scratch in self._scratches if scratch[0]]
        for fault in faults:
            fault[0] = 0
        if faults:
            raise IndexFault("an index lies outside its axis")
        return [self._array(output).copy() for output in self._plan.outputs]

    def profile(self, arrays: Arrays) -> list[Cost]:
        self._bind(arrays)
        overhead = min(self._time(self._table[:0]) for _ in range(3))
        return [
            Cost(kernel.origin, max(0, self._time(row[None]) - overhead), rendered.operations)
            for kernel, rendered, row in zip(
                self._plan.kernels, self._kernels, self._table, strict=True
            )
        ]

    def _bind(self, arrays: Arrays) -> None:
        for node, slots in self._slots.items():
            self._arguments[slots] = array_of(node, arrays).ctypes.data
        numba.set_num_threads(self.threads)

    def _launch(self, table: Array, steps: int) -> None:
        self._counters[:] = 0
        self._runner(table, self._scratch_addresses, self._counters.ctypes.data, steps)

    def _time(self, table: Array) -> float:
        start = time.perf_counter()
        self._launch(table, 1)
        return time.perf_counter() - start
