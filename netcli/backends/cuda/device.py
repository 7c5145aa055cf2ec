"""The interface to a GPU, implemented by `gpu.py` and, for tests, by `simulator.py`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from netcli.backends.cuda.lowering import Gemm
from netcli.backends.cuda.rendering.code import Grid
from netcli.graph import Array, DType

Work = Callable[[], None]  # calling it queues the work on the stream


class Pointer(NamedTuple):
    address: int
    dtype: DType
    size: int

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class Launch(NamedTuple):
    """A kernel or a product, with the memory that it touches."""

    queue: Work
    reads: Sequence[Pointer]
    writes: Sequence[Pointer]


class Buffer(Protocol):
    """Memory on the device, which is freed with this object."""

    address: int

    def write(self, array: Array) -> None: ...

    def read(self, array: Array, offset: int = 0) -> None:
        """Wait for the queued work, then copy into `array` from the byte `offset`."""


class Device(Protocol):
    grid: Grid

    def free_memory(self) -> int: ...

    def allocate(self, nbytes: int) -> Buffer: ...

    def load(self, source: str) -> object:
        """Compile a kernel, if need be."""

    def launch(self, source: str, blocks: int, pointers: Sequence[Pointer]) -> Work: ...

    def multiply(self, gemm: Gemm, a: Pointer, b: Pointer, result: Pointer) -> Launch: ...

    def capture_graph(self, work: Sequence[Work], dependencies: Sequence[Sequence[int]]) -> Work:
        """Capture `work` as one CUDA graph, in which each item waits only for its dependencies."""
