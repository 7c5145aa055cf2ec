"""A plan bound to compiled kernels and to memory."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numba
import numpy as np

from netcli.backends import Arrays, Cost, array_of
from netcli.backends.cpu.code import Rendered
from netcli.backends.cpu.intrinsics.memory import FAULT_BYTES
from netcli.backends.cpu.intrinsics.threads import COUNTER_BYTES
from netcli.backends.cpu.table import Address, calls, locator
from netcli.compiler import Plan
from netcli.compiler.arena import ALIGNMENT
from netcli.compiler.kernels import Kernel
from netcli.graph import Array, Node, variable
from netcli.ops.gathering import IndexFault

SHARE_WORK = 2000  # vector instructions: with less, handing a share to a thread costs more

Runner = Callable[[Array, Array, int, int], None]


def aligned_zeros(nbytes: int) -> Array:
    """Bytes that start on a cache line."""
    memory = np.zeros(nbytes + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:nbytes]


class CompiledProgram:
    def __init__(
        self,
        plan: Plan,
        kernels: Mapping[Kernel, tuple[Rendered, int]],
        runner: Runner,
        threads: int,
    ) -> None:
        """`kernels` gives the rendering and the address of each."""
        self._plan, self._runner, self._locate = plan, runner, locator(plan)
        self._calls: list[tuple[Kernel, Rendered]] = []
        arguments: list[Address] = []
        rows = []
        for kernel, locate in calls(plan, self._locate):
            rendered, address = kernels[kernel]
            shares = max(1, min(threads, rendered.chunks, rendered.work // SHARE_WORK))
            rows.append((address, 8 * len(arguments), rendered.chunks, shares))
            arguments += map(locate, rendered.arguments)
            self._calls.append((kernel, rendered))
        self._table = np.array(rows, np.int64).reshape(-1, 4)
        self.threads = int(self._table[:, 3].max(initial=1))

        self._arena = aligned_zeros(plan.arena.size)
        most_scratch = max((rendered.scratch for rendered, _ in kernels.values()), default=0)
        self._scratches = [aligned_zeros(FAULT_BYTES + most_scratch) for _ in range(self.threads)]
        self._scratch_addresses = np.array([scratch.ctypes.data for scratch in self._scratches])
        self._counters = aligned_zeros(COUNTER_BYTES * (self.threads + 1))
        self._lay_out(arguments)
        self._table[:, 1] += self._arguments.ctypes.data

    def _lay_out(self, arguments: Sequence[Address]) -> None:
        """Fill in every address but those of variables, which may move from run to run."""
        self._arguments = np.array([address.offset for address in arguments], np.int64)
        slots: dict[Node | None, list[int]] = defaultdict(list)
        for slot, address in enumerate(arguments):
            slots[address.leaf].append(slot)
        self._arguments[slots.pop(None, [])] += self._arena.ctypes.data
        self._constants: list[Array] = []
        self._variables: dict[Node, tuple[Array, Array]] = {}  # their slots, and offsets
        for leaf, places in slots.items():
            assert leaf is not None
            if leaf.op is variable:
                self._variables[leaf] = np.array(places), self._arguments[places]
            else:
                self._constants.append(np.full(leaf.shape, leaf.attributes["value"], leaf.dtype))
                self._arguments[places] += self._constants[-1].ctypes.data

    def _output(self, node: Node) -> Array:
        offset = self._locate(node).offset
        return (
            self._arena[offset : offset + node.nbytes].view(node.dtype).reshape(node.shape).copy()
        )

    def run(self, arrays: Arrays, steps: int = 1) -> list[Array]:
        self._bind(arrays)
        self._launch(self._table, steps)
        faults = [scratch[:1] for scratch in self._scratches if scratch[0]]
        for fault in faults:
            fault[0] = 0
        if faults:
            raise IndexFault("an index lies outside its axis")
        return [self._output(output) for output in self._plan.outputs]

    def profile(self, arrays: Arrays) -> list[Cost]:
        self._bind(arrays)
        overhead = min(self._time(self._table[:0]) for _ in range(3))
        return [
            Cost(kernel.origin, max(0, self._time(row[None]) - overhead), rendered.operations)
            for (kernel, rendered), row in zip(self._calls, self._table, strict=True)
        ]

    def _bind(self, arrays: Arrays) -> None:
        for node, (slots, offsets) in self._variables.items():
            self._arguments[slots] = offsets + array_of(node, arrays).ctypes.data

    def _launch(self, table: Array, steps: int) -> None:
        self._counters[:] = 0
        users_threads = numba.get_num_threads()
        numba.set_num_threads(self.threads)
        try:
            self._runner(table, self._scratch_addresses, self._counters.ctypes.data, steps)
        finally:
            numba.set_num_threads(users_threads)

    def _time(self, table: Array) -> float:
        start = time.perf_counter()
        self._launch(table, 1)
        return time.perf_counter() - start
