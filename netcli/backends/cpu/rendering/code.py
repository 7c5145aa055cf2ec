"""Writes a kernel's Python source, putting each statement in the outermost loop that it can."""

import math
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from netcli.compiler.kernels import Rendered
from netcli.compiler.slabs import slabs_of
from netcli.graph import DType, Node
from netcli.graph.index import Counter, Index

HEADER = "from netcli.backends.cpu.intrinsics import *\n"
NAME = "ENTRY"  # the cache puts a name made from the source in its place


@dataclass(frozen=True)
class Value:
    """A name or a literal in the source."""

    text: str
    depth: int = 0  # of the loop that it changes in
    is_vector: bool = False  # whether it differs from lane to lane

    def __str__(self) -> str:
        return self.text


@dataclass
class _Block:
    lines: list[str] = field(default_factory=list)
    known: dict[str, Value] = field(default_factory=dict)  # by expression


def type_name(dtype: DType) -> str:
    return "boolean" if dtype.kind == "b" else dtype.name


class Code:
    """The body of `(arguments, start, stop, scratch)`, which runs the chunks from start to stop."""

    def __init__(self, divided: Sequence[Counter], grain: int = 1) -> None:
        """A chunk is `grain` turns of the `divided` loops, taken together."""
        self._divided, turns = divided, math.prod(counter.extent for counter in divided)
        self._chunks, self._is_even = math.ceil(turns / grain), turns % grain == 0
        self._slabs: dict[Node, int] = {}
        self._pointers: dict[Node, Value] = {}
        self.preamble: list[str] = []
        self.floor = 0  # nothing is hoisted out of the loop at this depth
        self._blocks = [_Block()]
        self._names = 0

    @property
    def depth(self) -> int:
        return len(self._blocks) - 1

    def name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def line(self, text: str) -> None:
        self._blocks[-1].lines.append(text)

    def let(self, template: str, *operands: Value | int | str) -> Value:
        """Name an expression, unless it has a name already."""
        values = [x for x in operands if isinstance(x, Value)]
        depth = max([self.floor, *(value.depth for value in values)])
        block, expression = self._blocks[depth], template.format(*operands)
        if expression not in block.known:
            name = self.name()
            block.lines.append(f"{name} = {expression}")
            block.known[expression] = Value(name, depth, any(x.is_vector for x in values))
        return block.known[expression]

    def pointer(self, node: Node, position: Index | None) -> Value:
        """For an access at `position`, or else anywhere."""
        if node not in self._pointers:
            self._pointers[node] = Value(f"p{len(self._pointers)}")
            self._slabs[node] = self._chunks if self._is_even else 1
        slabs = slabs_of(position, node.size, self._divided) if position else 1
        self._slabs[node] = math.gcd(self._slabs[node], slabs)
        return self._pointers[node]

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        """An indented block. It joins its parent last, after whatever was hoisted out of it."""
        self._blocks.append(_Block())
        yield
        lines = self._blocks.pop().lines
        self._blocks[-1].lines += [f"{head}:", *(f"    {line}" for line in lines)]

    @contextmanager
    def loop(self, name: str, *bounds: Value | int) -> Iterator[Value]:
        """A loop over `range(*bounds)`."""
        with self.block(f"for {name} in range({', '.join(map(str, bounds))})"):
            yield Value(name, self.depth)

    @contextmanager
    def stepping(
        self, name: str, start: Value, stop: Value
    ) -> Iterator[tuple[Value, Callable[[Value], None]]]:
        """A loop of uneven steps, and the function that gives its next value."""
        self.line(f"{name} = {start}")
        with self.block(f"while {name} < {stop}"):
            yield Value(name, self.depth), lambda following: self.line(f"{name} = {following}")

    @contextmanager
    def strips(self, extent: int) -> Iterator[tuple[Value, Value, Value]]:
        """The chunks in runs of `extent`: each run's number, and the bounds of our part of it."""
        start, stop = Value("start"), Value("stop")
        if extent == self._chunks:
            yield Value("0"), start, stop
            return
        last = self.let("quotient({} + {}, {})", stop, extent - 1, extent)
        with self.loop("strip", self.let("quotient({}, {})", start, extent), last) as strip:
            before = self.let("{} * {}", strip, extent)
            first = self.let("most({} - {}, 0)", start, before)
            yield strip, first, self.let("least({} - {}, {})", stop, before, extent)

    def rendered(self, work: int, operations: int = 0) -> Rendered:
        lines, mark = self._blocks[0].lines, 0
        if os.environ.get("NETCLI_CHECKED", "0") not in ("", "0"):
            mark = 1 + zlib.crc32("".join(lines).encode())
        pointers = [self._declaration(*pair, mark) for pair in enumerate(self._pointers)]
        body = [f"    {line}" for line in pointers + lines]
        head = f"def {NAME}(arguments, start, stop, scratch):"
        source = "\n".join([HEADER, *self.preamble, "@kernel", head, *body, ""])
        return Rendered(source, self._slabs, self._chunks, work, operations, mark)

    def _declaration(self, number: int, node: Node, mark: int) -> str:
        """A checked pointer reaches only the slabs of the chunks in hand, as plans assume."""
        pointer = f"pointer(arguments[{number}], {type_name(node.dtype)})"
        if mark:
            chunks, size = self._chunks // self._slabs[node], node.size // self._slabs[node]
            low, high = (
                f"quotient({x}, {chunks}) * {size}" for x in ("start", f"stop + {chunks - 1}")
            )
            pointer = f"bounded({pointer}, {low}, {high}, scratch, {mark})"
        return f"{self._pointers[node]} = {pointer}"
