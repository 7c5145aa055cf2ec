"""Renders a contraction around the register tile.

A chunk is one tile's rows by one block of columns. A thread packs a block of the right operand
into panels in its own scratch, computing any inlined views as it goes, and reuses them for every
tile of rows. The stage's other work is an epilogue, run while a tile is in the first-level cache.
"""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from netcli.backends.cpu.code import Code, Rendered, Value, type_name
from netcli.backends.cpu.elements import Elements
from netcli.backends.cpu.host import Vectors
from netcli.backends.cpu.products import Axis, Layout
from netcli.compiler.access import trace
from netcli.compiler.fusion import Stage, storage
from netcli.compiler.nests import flat
from netcli.graph.index import Counter, Index, unravel

PANEL_BYTES = 256 * 1024  # a block of panels: about half of a small second-level cache
MOST_ROWS = 8  # each needs a general register for its address


@dataclass(frozen=True)
class Tiling:
    lanes: int
    vectors: int  # across a tile
    rows: int  # down a tile
    panels: int  # in a block

    @property
    def width(self) -> int:
        return self.lanes * self.vectors


def _even_share(total: int, most: int) -> int:
    """The least size that covers `total` in as few pieces as `most` does."""
    return math.ceil(total / math.ceil(total / most))


def choose_tiling(rows: int, depth: int, columns: int, itemsize: int, host: Vectors) -> Tiling:
    """Fill the registers with sums, leaving room for a row of the panel and one left element."""
    lanes = host.lanes(itemsize)
    vectors = _even_share(math.ceil(columns / lanes), host.registers // 8)
    tile_rows = _even_share(rows, min(MOST_ROWS, (host.registers - vectors - 1) // vectors))
    fitting = max(1, PANEL_BYTES // (depth * lanes * vectors * itemsize))
    return Tiling(
        lanes, vectors, tile_rows, _even_share(math.ceil(columns / (lanes * vectors)), fitting)
    )


def _extent(axes: Sequence[Axis]) -> int:
    return math.prod(axis.extent for axis in axes)


def _offset(position: Index, axes: Sequence[Axis]) -> Index:
    coordinates = unravel(position, tuple(axis.extent for axis in axes))
    return sum((at * axis.stride for at, axis in zip(coordinates, axes, strict=True)), Index())


def render_contraction(stage: Stage, host: Vectors) -> Rendered:
    return _Contraction(stage, host).render()


class _Contraction:
    def __init__(self, stage: Stage, host: Vectors) -> None:
        self.stage, self.node = stage, stage.main
        self.left, self.right = self.node.inputs
        self.layout: Layout = self.node.attributes["layout"]
        self.stack = Counter("matrix", _extent(self.layout.stack))
        self.row = Counter("row", _extent(self.layout.rows))
        self.column = Counter("column", self.node.shape[-1])
        self.depth = _extent(self.layout.depth)
        self.tiling = choose_tiling(
            self.row.extent, self.depth, self.column.extent, self.node.dtype.itemsize, host
        )
        self.code = Code()
        self.elements = Elements(self.code, stage)

    def render(self) -> Rendered:
        code, tiling, dtype = self.code, self.tiling, type_name(self.node.dtype)
        block_width = tiling.panels * tiling.width
        tiles = math.ceil(self.row.extent / tiling.rows)
        blocks = math.ceil(self.column.extent / block_width)
        steps = tuple(map(tuple, self.layout.depth))
        code.preamble.append(f"tile = register_tile({tiling.lanes}, {tiling.vectors}, {steps})\n")
        code.line(f"panels = workspace(scratch, {dtype})")
        code.line(f"sums = on_stack({tiling.rows * tiling.width}, {dtype})")
        with code.loop("chunk", Value("start"), Value("stop")) as chunk:
            top = code.let("modulo({}, {}) * {}", chunk, tiles, tiling.rows)
            first = code.let("modulo(quotient({}, {}), {}) * {}", chunk, tiles, blocks, block_width)
            block = first, code.let("least({} + {}, {})", first, block_width, self.column.extent)
            self.elements.counters[self.stack] = code.let("quotient({}, {})", chunk, tiles * blocks)
            with code.block(f"if chunk == start or {top} == 0"):
                code.floor = code.depth
                self._pack(block)
                code.floor = 0
            self._multiply(top, block)
        products = self.node.size * self.depth
        return Rendered(
            code.source(),
            list(code.pointers),
            chunks=self.stack.extent * blocks * tiles,
            work=(products + self.node.size * self.stage.operations) // tiling.lanes,
            scratch=self.depth * block_width * self.node.dtype.itemsize,
            operations=2 * products,
        )

    def _depth_counters(self) -> list[Counter]:
        """One for each of the right operand's axes of depth, which keeps its views simple."""
        lengths: list[int] = []
        for length in reversed(self.right.shape[:-1]):
            if length > 1 and math.prod(lengths) < self.depth:
                lengths.insert(0, length)
        return [Counter(f"k{number}", length) for number, length in enumerate(lengths)]

    def _pack(self, block: tuple[Value, Value]) -> None:
        """Lay the block out as (panel, depth, column of the panel), reading along memory."""
        code, elements, width = self.code, self.elements, self.tiling.width
        depth = self._depth_counters()
        position = flat([self.stack, *depth, self.column])
        loads, _ = trace(self.stage, [(self.right, position)])
        by_rows = all(index.stride(self.column) in (0, 1) for _, index in loads)
        with ExitStack() as loops:
            for counter in [*depth, self.column] if by_rows else [self.column, *depth]:
                if counter is self.column:
                    column = loops.enter_context(elements.loop(counter, block, self.tiling.lanes))
                else:
                    loops.enter_context(elements.loop(counter))
            across = code.let("{} - {}", column, block[0])
            panel = code.let(
                "quotient({0}, {1}) * {2} + modulo({0}, {1})", across, width, self.depth * width
            )
            offset = code.let("{} + {}", panel, elements.index(flat(depth) * width))
            value = elements.value(self.right, position)
            code.line(f"store(panels, {offset}, {value}, {self.tiling.lanes}, {self.tiling.lanes})")

    def _multiply(self, top: Value, block: tuple[Value, Value]) -> None:
        code, elements, tiling = self.code, self.elements, self.tiling
        # A ragged last tile moves up to end at the last row, and its epilogue skips the overlap.
        corner = Counter("corner", self.row.extent - tiling.rows + 1)
        highest = elements.counters[corner] = code.let("least({}, {})", top, corner.extent - 1)
        start = _offset(Index.of(self.stack), self.layout.stack) + self.layout.start
        rows = [start + _offset(Index.of(corner) + i, self.layout.rows) for i in range(tiling.rows)]
        offsets = ", ".join(str(elements.index(row)) for row in rows)
        left = code.pointer(storage(self.left))
        with code.loop("edge", *block, tiling.width) as edge:
            panel = code.let("({} - {}) * {}", edge, block[0], self.depth)
            code.line(f"tile(sums, panels, {panel}, {left}, {offsets})")
            bottom = code.let("{} + {}", highest, tiling.rows)
            end = code.let("least({} + {}, {})", edge, tiling.width, self.column.extent)
            with (
                elements.loop(self.row, (top, bottom)) as row,
                elements.loop(self.column, (edge, end), tiling.lanes) as column,
            ):
                cell = code.let(
                    "({} - {}) * {} + {} - {}", row, highest, tiling.width, column, edge
                )
                total = code.let("load(sums, {0}, 1, {1}, {1})", cell, tiling.lanes)
                position = flat([self.stack, self.row, self.column])
                elements.finish(position, Value(total.text, total.depth, is_vector=True))
