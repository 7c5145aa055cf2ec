"""Chooses a product's tiling: tiles that fill the registers, and blocks that fill the cache."""

import math
from dataclasses import dataclass

from netcli.backends.cpu.host import host_vectors
from netcli.compiler.cost_model import CACHE_BYTES

MAX_ROWS = 8  # each needs a general register for its address
SUMS_IN_FLIGHT = 8  # two multiply-adds start in each cycle, and each takes four
MIN_BLOCKS = 16  # to split among threads


@dataclass(frozen=True)
class Tiling:
    """The sizes of a product's tiles and blocks. A panel is the columns that one tile spans."""

    lanes: int
    vectors: int  # across a tile
    rows: int  # down a tile
    block: int  # panels per cache block
    by_columns: bool  # whether threads split the blocks, and not the rows

    @property
    def width(self) -> int:
        return self.lanes * self.vectors


def balanced_size(total: int, limit: int) -> int:
    """Return the smallest size that covers `total` in as few pieces as `limit` does."""
    return math.ceil(total / math.ceil(total / limit))


def max_height(registers: int, vectors: int) -> int:
    """The other registers hold a row of the panel, and one element of the left operand."""
    return min(MAX_ROWS, max(1, (registers - vectors - 1) // vectors))


def choose_tiling(rows: int, depth: int, columns: int, inner: int, itemsize: int) -> Tiling:
    """Tile the product of `rows` rows with `inner` matrices of `depth` by `columns` each."""
    host = host_vectors()
    lanes, usual = host.lanes(itemsize), host.across
    across = math.ceil(columns / lanes)
    vectors = balanced_size(across, max(usual, math.ceil(SUMS_IN_FLIGHT / rows)))
    if across % vectors and across % (usual + 1) == 0 and rows >= SUMS_IN_FLIGHT:
        vectors = usual + 1  # a wider tile that fits exactly
    height = min(rows, max_height(host.registers, vectors))
    panels = inner * math.ceil(across / vectors)
    fitting = max(1, CACHE_BYTES // (depth * lanes * vectors * itemsize))
    # Each thread should read only its own part of the larger operand.
    by_columns = inner == 1 and rows < columns and panels > fitting
    if by_columns:
        fitting = min(fitting, math.ceil(panels / MIN_BLOCKS))
    return Tiling(lanes, vectors, height, balanced_size(panels, fitting), by_columns)
