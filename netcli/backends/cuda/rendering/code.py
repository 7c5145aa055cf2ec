"""Builds a GPU kernel's source. It takes a pointer to each array, then one to the fault word."""

from typing import NamedTuple

import numpy as np

from netcli.backends.rendering.source import NAME, Source, Value
from netcli.compiler.kernels import RenderedKernel
from netcli.graph import DType, Node

FAULT = np.dtype(np.int32)
POINTERS = "POINTERS"  # the name under which a kernel's source lists their dtypes


class Grid(NamedTuple):
    threads: int  # in a block; a power of two
    max_blocks: int

    @property
    def shared_bytes(self) -> int:
        """The shared memory per block: one 8-byte number for each thread."""
        return 8 * self.threads


def storage_dtype(dtype: DType) -> DType:
    """Return the dtype in memory. Bools are bytes, as Numba cannot index a pointer to bools."""
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype


class Code(Source):
    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self.grid = grid
        self.thread = self.let("int64(cuda.threadIdx.x)")
        self.block_number = self.let("int64(cuda.blockIdx.x)")
        self._pointers: dict[Node, Value] = {}

    def pointer(self, node: Node) -> Value:
        return self._pointers.setdefault(node, Value(f"p{len(self._pointers)}"))

    def shared(self, dtype: DType) -> Value:
        """Return the block's shared memory, which is the same area for every dtype."""
        return self.let("cuda.shared.array(0, types.{})", storage_dtype(dtype).name)

    def rendered(self, blocks: int) -> RenderedKernel:
        dtypes = [*(storage_dtype(node.dtype).name for node in self._pointers), FAULT.name]
        head = f"def {NAME}({', '.join([*map(str, self._pointers.values()), 'fault'])}):"
        lines = [f"{POINTERS} = {dtypes}", head, *(f"    {line}" for line in self.lines), ""]
        return RenderedKernel("\n".join(lines), dict.fromkeys(self._pointers, 1), blocks, work=0)
