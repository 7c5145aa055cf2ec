"""A plan bound to a device. Every address is fixed, so a step can be captured as a CUDA graph."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from netcli.backends import Arrays, Cost
from netcli.backends.cuda.dependencies import dependencies
from netcli.backends.cuda.device import Buffer, Device, Launch, Pointer, Work
from netcli.backends.cuda.rendering.code import FAULT, storage_dtype
from netcli.backends.cuda.resident import Resident
from netcli.compiler import Plan
from netcli.compiler.addresses import Locate, locator, loop_locator
from netcli.compiler.barrier_groups import BarrierGroup
from netcli.compiler.fusion import storage
from netcli.compiler.kernels import Kernel
from netcli.compiler.plan import LoopKernel
from netcli.graph import Array, Node, variable
from netcli.ops.gather_scatter import IndexFault

# Loops are unrolled, and a graph takes memory on the device for each of its nodes.
MAX_GRAPH_NODES = 2**14


class CudaProgram:
    threads = 0

    def __init__(self, plan: Plan, device: Device) -> None:
        self._plan, self._device, self._locate = plan, device, locator(plan)
        self._buffers: dict[Node | None, Buffer] = {None: device.allocate(plan.arena.size)}
        self._fault = device.allocate(FAULT.itemsize)
        self._fault.write(np.zeros((), FAULT))
        self._setup, self._step = (
            list(self._work(x, self._locate)) for x in (plan.setup, plan.barrier_groups)
        )
        self._has_run = False
        self._replay: list[Work] = []

    def _work(
        self, barrier_groups: Sequence[BarrierGroup], locate: Locate
    ) -> Iterator[tuple[Kernel, Launch]]:
        """Yield each kernel with its launch, unrolling loops."""
        for kernel in (
            kernel for groups in barrier_groups for group in groups for kernel in group.kernels
        ):
            if not isinstance(loop := kernel, LoopKernel):
                yield kernel, self._launch(kernel, locate)
                continue
            yield from self._work(loop.start.barrier_groups, loop_locator(loop, loop.start, locate))
            yield from self._work(loop.body.setup, loop_locator(loop, loop.body, locate))
            for iteration in loop.iterations:
                yield from self._work(
                    loop.body.barrier_groups, loop_locator(loop, loop.body, locate, iteration)
                )

    def _launch(self, kernel: Kernel, locate: Locate) -> Launch:
        code, node = kernel.code, kernel.stages[0].main
        if not code.source:
            a, b, result = (self._pointer(x, locate) for x in (*node.inputs, node))
            return self._device.multiply(node.attributes["gemm"], a, b, result)
        pointers = {x: self._pointer(x, locate) for x in code.arguments}
        fault = Pointer(self._fault.address, FAULT, 1)
        work = self._device.launch(code.source, code.chunks, [*pointers.values(), fault])
        results = set(map(storage, kernel.results))
        writes = [pointer for x, pointer in pointers.items() if storage(x) in results]
        return Launch(work, list(pointers.values()), writes)

    def _pointer(self, node: Node, locate: Locate) -> Pointer:
        leaf, offset = locate(node)
        if leaf is not None and leaf not in self._buffers:
            buffer = self._buffers[leaf] = self._device.allocate(leaf.nbytes)
            if leaf.op is not variable:
                buffer.write(np.full(leaf.shape, leaf.attributes["value"], leaf.dtype))
        return Pointer(self._buffers[leaf].address + offset, storage_dtype(node.dtype), node.size)

    def run(self, arrays: Arrays, steps: int = 1, reuse_setup: bool = False) -> list[Array]:
        with self._on_device(arrays, reuse_setup):
            for _ in range(steps):
                self._run_step()
        return list(map(self._output, self._plan.outputs))

    def _run_step(self) -> None:
        """Run one step, as a graph from the second on.

        The first is not captured: cuBLAS loads its kernels then, and many programs run only once.
        """
        if self._has_run and self._step and not self._replay:
            self._replay = self._capture([launch for _, launch in self._step])
        for work in self._replay or [launch.queue for _, launch in self._step]:
            work()
        self._has_run = True

    def _capture(self, launches: Sequence[Launch]) -> list[Work]:
        """Return one graph, followed by any launches that exceed its size limit."""
        first, rest = launches[:MAX_GRAPH_NODES], launches[MAX_GRAPH_NODES:]
        graph = self._device.capture_graph([launch.queue for launch in first], dependencies(first))
        return [graph, *(launch.queue for launch in rest)]

    def profile(self, arrays: Arrays, steps: int = 1) -> list[Cost]:
        """Launch and wait for each kernel alone, which overstates the time of short ones."""
        seconds: dict[Kernel, list[float]] = defaultdict(list)
        with self._on_device(arrays, reuse_setup=False):
            for kernel, launch in self._step * steps:
                start = time.perf_counter()
                launch.queue()
                self._wait()
                seconds[kernel].append(time.perf_counter() - start)
        costs = []
        for kernel, times in seconds.items():
            calls, traffic = len(times) // steps, sum(map(kernel.bytes_of, kernel.code.arguments))
            operations = calls * kernel.code.operations
            costs.append(Cost(kernel.origin, sum(times) / steps, operations, calls * traffic))
        return costs

    @contextmanager
    def _on_device(self, arrays: Arrays, reuse_setup: bool) -> Iterator[None]:
        resident = arrays if isinstance(arrays, Resident) else Resident(arrays)
        updated = set(self._plan.overwrites.values())
        kept = self._plan.invariants if reuse_setup else ()
        for leaf, buffer in self._buffers.items():
            if leaf is not None and leaf.op is variable and leaf not in kept:
                resident.upload(leaf, buffer, leaf in updated)
        for _, launch in () if reuse_setup else self._setup:
            launch.queue()
        yield
        if resident is not arrays:
            resident.download_all()
        self._wait()

    def _wait(self) -> None:
        self._fault.read(fault := np.zeros((), FAULT))
        if fault:
            self._fault.write(np.zeros((), FAULT))
            raise IndexFault("an index is out of range")

    def _output(self, node: Node) -> Array:
        output = np.empty(node.shape, node.dtype)
        self._buffers[None].read(output, self._locate(node).offset)
        return output
