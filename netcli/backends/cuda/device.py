"""What the backend needs of a GPU. `gpu.py` is a real one, and `simulator.py` stands in for it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from netcli.backends.cuda.lowering import Gemm
from netcli.backends.cuda.rendering.code import Grid
from netcli.graph import Array, DType

Work = Callable[[], None]  # is queued when called


class Pointer(NamedTuple):
    address: int
    dtype: DType
    size: int


class Buffer(Protocol):
    """Memory on the device, which is freed with this object."""

    address: int

    def write(self, array: Array) -> None: ...

    def read(self, array: Array, offset: int = 0) -> None:
        """From so many bytes in, into `array`, once the queued work is done."""


class Device(Protocol):
    grid: Grid

    def free_memory(self) -> int: ...

    def allocate(self, nbytes: int) -> Buffer: ...

    def load(self, source: str) -> object:
        """Compile a kernel, if need be."""

    def launch(self, source: str, blocks: int, pointers: Sequence[Pointer]) -> Work: ...

    def multiply(self, gemm: Gemm, a: Pointer, b: Pointer, result: Pointer) -> Work: ...

    def recorded(self, work: Sequence[Work]) -> Work:
        """All of it, in order, as one launch."""
