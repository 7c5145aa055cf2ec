"""The CUDA backend's entry point: plans programs, and compiles or loads their kernels."""

import functools
from collections.abc import Sequence

import numpy as np

from netcli.backends import Arrays, variables_of
from netcli.backends.cuda import toolchain
from netcli.backends.cuda.device import Device
from netcli.backends.cuda.executable import CudaProgram
from netcli.backends.cuda.resident import Resident
from netcli.backends.cuda.target import cuda_target
from netcli.compiler import Planner
from netcli.graph import Array, Program
from netcli.system.progress import ProgressBar


class CudaBackend:
    def __init__(self, device: Device) -> None:
        self._device, self._plan = device, Planner(cuda_target(device.grid))

    def compile(self, programs: Sequence[Program], share_memory: bool = False) -> list[CudaProgram]:
        plans = list(map(self._plan, programs))
        sources = dict.fromkeys(k.code.source for plan in plans for k in plan.distinct_kernels)
        for source in ProgressBar(sources, "compiling", unit="kernel", delay=1):
            self._device.load(source)
        return [CudaProgram(plan, self._device) for plan in plans]

    def divide(self, programs: Sequence[Program]) -> tuple["CudaBackend", int]:
        return self, 1

    def memory_for(self, program: Program) -> int:
        """Include a device copy of every variable that is only read, such as the training data."""
        read = (x for x in variables_of(program) if x not in program.updates)
        return self._plan(program).bytes_for(threads=0) + sum(x.nbytes for x in read)

    def free_memory(self) -> int:
        return self._device.free_memory()

    def resident(self, arrays: Arrays) -> Arrays:
        return Resident(arrays)

    def store(self, array: Array) -> Array:
        return np.array(array, order="C")


@functools.cache
def _device(uses_tf32: bool) -> Device:
    if toolchain.IS_SIMULATED:
        from netcli.backends.cuda.simulator import Simulator

        return Simulator()
    from netcli.backends.cuda.gpu import Gpu

    return Gpu(uses_tf32)


def create(threads: int | None, precision: str = "") -> CudaBackend:
    return CudaBackend(_device(uses_tf32=precision == "tf32"))
