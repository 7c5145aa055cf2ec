"""Arrays that no rank need hold whole. They pass through rank 0, a block at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import IO, Any

import numpy as np

from netcli.system.ranks import Ranks

BLOCK_ELEMENTS = 2**20


@dataclass(frozen=True, eq=False)
class StreamedArray:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def blocks(self) -> Iterator[np.ndarray]:
        """Yield the elements in row-major order, as vectors, on rank 0 alone. All must iterate."""
        raise NotImplementedError

    def save(self, file: IO[bytes]) -> None:
        """Write it in the npy format, on rank 0. The others must iterate over its `blocks`."""
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": self.shape}
        np.lib.format.write_array_header_1_0(file, header)
        for block in self.blocks():
            file.write(block.view(np.uint8).data)

    def broadcast_blocks(self, ranks: Ranks) -> Iterator[np.ndarray]:
        """Yield the blocks on every rank, for an array that rank 0 can read by itself."""
        blocks = self.blocks()
        while (block := ranks.run_and_broadcast(lambda: next(blocks, None))) is not None:
            yield block


@dataclass(frozen=True, eq=False)
class ShardedArray(StreamedArray):
    """An array, seen as `bounds[-1]` rows, of which rank `i` holds `bounds[i]:bounds[i + 1]`."""

    local: np.ndarray
    bounds: Sequence[int]
    ranks: Ranks

    @property
    def _element_bounds(self) -> list[int]:
        return [math.prod(self.shape) // self.bounds[-1] * row for row in self.bounds]

    @property
    def start(self) -> int:
        """The index of this rank's first element in the flattened array."""
        return self._element_bounds[self.ranks.index]

    def blocks(self) -> Iterator[np.ndarray]:
        ranks, flat = self.ranks, self.local.reshape(-1)
        for owner, (start, stop) in enumerate(pairwise(self._element_bounds)):
            for at in range(0, stop - start, BLOCK_ELEMENTS):
                if ranks.is_root and owner:
                    block = np.empty(min(BLOCK_ELEMENTS, stop - start - at), self.dtype)
                    ranks.receive(block, owner)
                    yield block
                elif ranks.is_root:
                    yield flat[at : at + BLOCK_ELEMENTS]
                elif ranks.index == owner:
                    ranks.send(flat[at : at + BLOCK_ELEMENTS], 0)


def fill_from_blocks(part: np.ndarray, start: int, blocks: Iterator[np.ndarray]) -> None:
    """Fill `part` with the elements of consecutive blocks, from the index `start` on."""
    flat, at = part.reshape(-1, copy=False), -start
    for block in map(np.ravel, blocks):
        overlap = block[max(-at, 0) : max(flat.size - at, 0)]
        flat[max(at, 0) :][: overlap.size] = overlap
        at += block.size
