"""Numba's CUDA simulator as a device, with NumPy in place of cuBLAS. It is slow."""

import ctypes
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from netcli.backends.cuda import toolchain
from netcli.backends.cuda.device import Launch, Pointer, Work
from netcli.backends.cuda.lowering import Gemm, Operand
from netcli.backends.cuda.rendering.code import Grid
from netcli.graph import Array
from netcli.system import machine

SWITCH_SECONDS = 2e-5  # between Python's threads, since the simulator polls at each barrier


class _Buffer:
    def __init__(self, nbytes: int) -> None:
        self._bytes = np.full(nbytes, 255, np.uint8)  # NaN, to expose uninitialised reads
        self.address = self._bytes.ctypes.data

    def write(self, array: Array) -> None:
        self._bytes.view(array.dtype)[:] = array.ravel()

    def read(self, array: Array, offset: int = 0) -> None:
        array[...] = self._bytes[offset:][: array.nbytes].view(array.dtype).reshape(array.shape)


def _array_at(pointer: Pointer) -> Array:
    memory = ctypes.c_char * pointer.nbytes
    return np.frombuffer(memoryview(memory.from_address(pointer.address)), pointer.dtype)


class _Checked:
    """A kernel's pointer, which rejects the negative indices that an array would accept."""

    def __init__(self, pointer: Pointer) -> None:
        self._array = _array_at(pointer)

    def __getitem__(self, index: int) -> Any:
        return self._array[index if index >= 0 else len(self._array)]

    def __setitem__(self, index: int, value: Any) -> None:
        self._array[index if index >= 0 else len(self._array)] = value


def _as_matrices(pointer: Pointer, operand: Operand, count: int, rows: int, columns: int) -> Array:
    """Read an operand as cuBLAS documents it, failing if that leaves the array."""
    if operand.is_transposed:
        return _as_matrices(pointer, operand._replace(is_transposed=False), count, columns, rows).mT
    assert operand.leading >= rows
    matrix, row, column = np.ogrid[:count, :rows, :columns]
    offsets = operand.start + matrix * operand.stride + row + column * operand.leading
    return np.asarray(_array_at(pointer)[offsets])


class Simulator:
    grid = Grid(threads=4, max_blocks=2)  # small, as each is a Python thread

    def load(self, source: str) -> Any:
        return toolchain.simulated(source)

    def free_memory(self) -> int:
        return machine.free_memory()

    def allocate(self, nbytes: int) -> _Buffer:
        return _Buffer(nbytes)

    def launch(self, source: str, blocks: int, pointers: Sequence[Pointer]) -> Work:
        kernel, arguments = self.load(source), list(map(_Checked, pointers))

        def work() -> None:
            usual = sys.getswitchinterval()
            sys.setswitchinterval(SWITCH_SECONDS)
            try:
                with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                    kernel[blocks, self.grid.threads, 0, self.grid.shared_bytes](*arguments)
            finally:
                sys.setswitchinterval(usual)

        return work

    def multiply(self, gemm: Gemm, a: Pointer, b: Pointer, result: Pointer) -> Launch:
        @np.errstate(all="ignore")
        def work() -> None:
            left = _as_matrices(a, gemm.a, gemm.products, gemm.m, gemm.k)
            right = _as_matrices(b, gemm.b, gemm.products, gemm.k, gemm.n)
            _array_at(result)[:] = (left @ right).mT.ravel()

        return Launch(work, [a, b], [result])

    def capture_graph(self, work: Sequence[Work], dependencies: Sequence[Sequence[int]]) -> Work:
        """Replay in the most reversed order allowed, to expose a missing dependency."""
        depths: list[int] = []
        for earlier in dependencies:
            depths.append(max((depths[number] + 1 for number in earlier), default=0))
        order = sorted(range(len(work)), key=lambda number: (depths[number], -number))

        def replay() -> None:
            for number in order:
                work[number]()

        return replay
