"""Renders a contraction around the register tile.

A chunk is one row, of one matrix or of one block of its columns. The stage's other work is an
epilogue, run while a tile's sums are in the first-level cache.
"""

import math

from netcli.backends.cpu.lowering.packing import panels
from netcli.backends.cpu.lowering.tiling import Tiling
from netcli.backends.cpu.rendering.code import Code, type_name
from netcli.backends.cpu.rendering.elements import Elements
from netcli.backends.rendering.source import Value
from netcli.compiler.fusion import Stage, storage
from netcli.compiler.kernels import RenderedKernel
from netcli.compiler.loop_nests import flat_index
from netcli.compiler.strides import Layout, coalesce_axes, extent_of, offset_of
from netcli.graph import variable
from netcli.graph.index import Counter, Index


def render_contraction(stage: Stage) -> RenderedKernel:
    return _Contraction(stage).render()


class _Contraction:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.node = stage, stage.main
        self.left: Layout = self.node.attributes["left"]
        self.right: Layout = self.node.attributes["right"]
        self.tiling: Tiling = self.node.attributes["tiling"]
        self.matrix = Counter("matrix", extent_of(self.left.stack))
        self.inner = Counter("inner", extent_of(self.left.inner))
        self.column = Counter("column", self.node.shape[-1])
        others = self.matrix.extent * self.inner.extent * self.column.extent
        self.row = Counter("row", self.node.size // others)
        self.across = math.ceil(self.column.extent / self.tiling.width)  # panels in a matrix
        self.panels = self.inner.extent * self.across
        self.block = Counter("block", math.ceil(self.panels / self.tiling.block))
        shared = [self.block] if self.tiling.by_columns else []
        self.code = Code([self.matrix, *shared, self.row])
        self.elements = Elements(self.code, stage)
        # The last rows use a shorter tile, since a partly empty tile takes as long as a full one.
        tall = self.tiling.rows
        self.heights = (tall, math.ceil(2 * tall / 3) if tall < self.row.extent else tall)

    def render(self) -> RenderedKernel:
        code, tiling, counters = self.code, self.tiling, self.elements.counters
        steps = zip(*coalesce_axes(self.left.depth, self.right.depth), strict=True)
        depth = tuple((left.extent, left.stride, right.stride) for left, right in steps)
        row_stride = self.inner.extent * self.column.extent
        shape = f"{tiling.lanes}, {tiling.vectors}, {self.heights}, {depth}, {row_stride}"
        code.preamble.append(f"tile = register_tile({shape})\n")
        code.line(f"sums = on_stack({tiling.rows * tiling.width}, {type_name(self.node.dtype)})")
        with code.strips(self.row.extent) as (strip, first, last):
            if tiling.by_columns:
                counters[self.matrix] = code.let("quotient({}, {})", strip, self.block.extent)
                self._block(code.let("modulo({}, {})", strip, self.block.extent), first, last)
            else:
                counters[self.matrix] = strip
                with self.elements.loop(self.block) as block:
                    self._block(block, first, last)
        products = self.node.size * extent_of(self.left.depth)
        work = (products + self.node.size * self.stage.operations) // tiling.lanes
        return code.rendered(work, operations=2 * products)

    def _block(self, block: Value, first: Value, last: Value) -> None:
        """Multiply some rows by a block of panels, one tile of rows against each panel in turn."""
        code, tiling = self.code, self.tiling
        with code.while_loop("top", first, last) as (top, advance):
            height = code.let("tile_height({} - {}, {}, {})", last, top, *self.heights)
            bottom = code.let("index_min({} + {}, {})", top, height, last)
            rows = [self._left_row(top, below, bottom) for below in range(tiling.rows)]
            start = code.let("{} * {}", block, tiling.block)
            stop = code.let("index_min({} + {}, {})", start, tiling.block, self.panels)
            with code.loop("panel", start, stop) as panel:
                self._tile(panel, height, rows, (top, bottom))
            advance(bottom)

    def _left_row(self, top: Value, below: int, bottom: Value) -> Value:
        """Return a row's offset, clamped below `bottom` so nothing outside the chunks is read."""
        row = Counter(f"row{below}", self.row.extent)
        self.elements.counters[row] = self.code.let(
            "index_min({} + {}, {} - 1)", top, below, bottom
        )
        return self.elements.index(offset_of(row, self.left.across))

    def _tile(
        self, panel: Value, height: Value, rows: list[Value], span: tuple[Value, Value]
    ) -> None:
        code, elements, width = self.code, self.elements, self.tiling.width
        elements.counters[self.inner] = code.let("quotient({}, {})", panel, self.across)
        edge = code.let("modulo({}, {}) * {}", panel, self.across, width)
        if self.node.inputs[1].op is panels:
            corner, along = edge, code.let("{} * {}", edge, extent_of(self.right.depth))
        else:  # a ragged last panel moves left to end at the last column
            corner = along = code.let("index_min({}, {})", edge, self.column.extent - width)
        left, right = (elements.index(self._matrix(each)) for each in (self.left, self.right))
        operands = f"{self._right_pointer()} + {right} + {along}, {self._left_pointer()} + {left}"
        lists = (f"[{', '.join(map(str, x))}]" for x in (rows, self._prefetched(span[0], edge)))
        code.line(f"tile(sums, {operands}, {height}, {', '.join(lists)})")
        self._epilogue(span, edge, corner)

    def _epilogue(self, span: tuple[Value, Value], edge: Value, corner: Value) -> None:
        """Emit the epilogue for the columns from `edge`, whose sums start at column `corner`."""
        code, elements, width = self.code, self.elements, self.tiling.width
        end = code.let("{} + {}", edge, width)
        if self.column.extent % width:
            end = code.let("index_min({}, {})", end, self.column.extent)
        lanes = self.tiling.lanes * math.gcd(self.tiling.vectors, 2)  # two chains overlap
        # A visibly small bound stops LLVM from unrolling this loop eight times.
        with code.loop(
            "below", code.let("index_min({1} - {0}, {2})", *span, self.tiling.rows)
        ) as below:
            elements.counters[self.row] = code.let("{} + {}", span[0], below)
            with elements.loop(self.column, (edge, end), lanes) as column:
                cell = code.let("{} * {} + {} - {}", below, width, column, corner)
                count = elements.lanes.count
                total = code.let("load(sums, {}, 1, {}, {})", cell, lanes, count)
                position = flat_index([self.matrix, self.row, self.inner, self.column])
                elements.finish(position, Value(total.text, total.depth, is_vector=True))

    def _prefetched(self, top: Value, edge: Value) -> list[str]:
        """Return the tile's corner in each weight that the epilogue updates."""
        if not any(x.op is variable and alongside for x, alongside in self.stage.loads.items()):
            return []
        position = flat_index([self.matrix, self.row, self.inner, self.column])
        row, column = Counter("top", self.row.extent), Counter("edge", self.column.extent)
        self.elements.counters |= {row: top, column: edge}
        corner = self.elements.index(flat_index([self.matrix, row, self.inner, column]))
        return [f"{self.code.pointer(x, position)} + {corner}" for x in self.stage.results]

    def _matrix(self, layout: Layout) -> Index:
        stack = offset_of(self.matrix, layout.stack)
        return stack + offset_of(self.inner, layout.inner) + layout.start

    def _generic_position(self, layout: Layout) -> Index:
        """Return a symbolic position in an operand's matrix, without its `across` offset."""
        steps = (Index.of(Counter(f"k{i}", n)) * s for i, (n, s) in enumerate(layout.depth))
        return sum(steps, self._matrix(layout))

    def _left_pointer(self) -> Value:
        position = self._generic_position(self.left) + offset_of(self.row, self.left.across)
        return self.code.pointer(storage(self.node.inputs[0]), position)

    def _right_pointer(self) -> Value:
        memory, column = storage(self.node.inputs[1]), Index.of(self.column)
        if memory.op is panels and self.tiling.by_columns:
            column = flat_index(
                [self.block, Counter("within", self.tiling.block * self.tiling.width)]
            )
        return self.code.pointer(
            memory, self._generic_position(self.right) + offset_of(column, self.right.across)
        )
