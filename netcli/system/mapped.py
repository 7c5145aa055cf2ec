"""Arrays in files that are mapped into memory, read so that they neither stall nor fill it."""

import math
import mmap
from collections.abc import Iterator

import numpy as np

BLOCK_BYTES = 2**24  # that are read or written in order
READ_BYTES = 2**23  # that are asked for at once, in any order
CAN_ADVISE = hasattr(mmap.mmap, "madvise")  # not on Windows


def _mapping(array: object) -> mmap.mmap | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, mmap.mmap) else None


def is_mapped(array: np.ndarray) -> bool:
    return _mapping(array) is not None


def release(array: np.ndarray) -> None:
    """Stop counting a mapped array's pages as this process's. The system may still cache them."""
    if CAN_ADVISE and (mapping := _mapping(array)) is not None:
        mapping.madvise(mmap.MADV_DONTNEED)


def take_mapped(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `array[rows]`. In a matrix of indices, those of each row lie close together.

    Many reads are asked for at once, so that no row waits for the disk by itself; but not so many
    that a small cache would drop the first before they are used.
    """
    if not CAN_ADVISE or not rows.size or (mapping := _mapping(array)) is None:
        return np.asarray(array.take(rows, 0))
    taken = np.empty((*rows.shape, *array.shape[1:]), array.dtype)
    runs = rows.reshape(len(rows), -1)
    offset = array.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data
    starts = offset + runs.min(axis=1).astype(np.int64) * array.strides[0]
    stops = offset + (runs.max(axis=1).astype(np.int64) + 1) * array.strides[0]
    if runs.min() < 0 or runs.max() >= len(array):
        raise IndexError(f"a row lies outside an array of {len(array):,}")
    starts -= starts % mmap.PAGESIZE
    size = max(1, READ_BYTES // (taken[0].nbytes + mmap.PAGESIZE))
    for part in (slice(first, first + size) for first in range(0, len(rows), size)):
        for start, stop in _merged(starts[part], stops[part]):
            mapping.madvise(mmap.MADV_WILLNEED, start, stop - start)
        array.take(rows[part], 0, taken[part], "clip")  # any other mode copies them twice
        release(array)
    return taken


def _merged(starts: np.ndarray, stops: np.ndarray) -> Iterator[tuple[int, int]]:
    """Return the union of some ranges, in order."""
    starts, stops = np.sort(starts), np.sort(stops)
    is_apart = starts[1:] > stops[:-1]
    firsts, lasts = starts[np.append(True, is_apart)], stops[np.append(is_apart, True)]
    return zip(firsts.tolist(), lasts.tolist(), strict=True)


def row_blocks(array: np.ndarray) -> Iterator[slice]:
    """Cut an array's rows into blocks to go through in order, and release each one after it."""
    size = max(1, BLOCK_BYTES // max(1, math.prod(array.shape[1:]) * array.dtype.itemsize))
    for start in range(0, len(array), size):
        yield slice(start, start + size)
        release(array)


def byte_blocks(array: np.ndarray) -> Iterator[memoryview]:
    """Yield an array's bytes in row-major order, without holding them all."""
    for block in (array[rows] for rows in row_blocks(array)) if array.ndim else [array]:
        yield np.ascontiguousarray(block).reshape(-1).view(np.uint8).data
