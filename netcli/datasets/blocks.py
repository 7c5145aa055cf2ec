"""Encoding a table's input a block of rows at a time, to keep the working memory small."""

import math
from itertools import chain

import numpy as np

from netcli.datasets.encoding import Input
from netcli.datasets.inputs import encode_input
from netcli.datasets.prefetching import prefetched
from netcli.datasets.reading.rows import Cells, take_cells
from netcli.datasets.shelf import Shelf

MAX_ROWS = 32_768
MAX_VALUES = 2**23  # so that a block of wide rows is no larger


def row_blocks(count: int, width: int) -> list[np.ndarray]:
    """The indices of `count` rows of `width` values each, in blocks."""
    size = max(1, min(MAX_ROWS, MAX_VALUES // max(width, 1)))
    return np.split(np.arange(count), range(size, count, size))


def encode_in_blocks(cells: Cells, fitted: Input, file: str, shelf: Shelf) -> np.ndarray:
    # A tensor's dtype depends on all its rows, and broken images are named all at once.
    if isinstance(cells, np.ndarray) or fitted.kind in ("tensor", "image"):
        return encode_input(cells, fitted, file)
    count = len(cells[0])
    blocks = (
        encode_input(take_cells(cells, rows), fitted, file)
        for rows in row_blocks(count, math.prod(fitted.shape[-1:]))
    )
    first = next(blocks)
    rest = prefetched(blocks) if count > len(first) else blocks
    return shelf.join(chain([first], rest), (count, *first.shape[1:]), first.dtype)
