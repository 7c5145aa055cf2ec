"""Builds a CPU kernel's source, and tracks the block count of each array that it accesses."""

import math
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from netcli.backends.rendering.source import NAME, Source, Value
from netcli.compiler.blocks import count_blocks
from netcli.compiler.kernels import RenderedKernel
from netcli.graph import DType, Node
from netcli.graph.index import Counter, Index

HEADER = "from netcli.backends.cpu.intrinsics import *\n"


def is_checked() -> bool:
    """Return whether kernels should check the bounds of every access."""
    return os.environ.get("NETCLI_CHECKED", "0") not in ("", "0")


def type_name(dtype: DType) -> str:
    return "boolean" if dtype.kind == "b" else dtype.name


class Code(Source):
    """The body of `(arguments, start, stop, scratch)`, which runs the chunks from start to stop."""

    def __init__(self, parallel: Sequence[Counter], grain: int = 1) -> None:
        """A chunk is `grain` iterations of the `parallel` loops, flattened into one."""
        super().__init__()
        self._parallel, iterations = parallel, math.prod(counter.extent for counter in parallel)
        self._chunks, self._is_even = math.ceil(iterations / grain), iterations % grain == 0
        self._block_counts: dict[Node, int] = {}
        self._pointers: dict[Node, Value] = {}
        self.preamble: list[str] = []
        self._workspace: tuple[int, DType] | None = None

    def workspace(self, size: int, dtype: DType) -> Value:
        """Return a pointer to `size` elements that this call has to itself."""
        self._workspace = size, dtype
        return Value("work")

    def pointer(self, node: Node, position: Index | None) -> Value:
        """Return the pointer to `node`, and record an access at `position`, or anywhere if None."""
        if node not in self._pointers:
            self._pointers[node] = Value(f"p{len(self._pointers)}")
            self._block_counts[node] = self._chunks if self._is_even else 1
        blocks = count_blocks(position, node.size, self._parallel) if position else 1
        self._block_counts[node] = math.gcd(self._block_counts[node], blocks)
        return self._pointers[node]

    @contextmanager
    def while_loop(
        self, name: str, start: Value, stop: Value
    ) -> Iterator[tuple[Value, Callable[[Value], None]]]:
        """Open a loop with uneven steps. Yield its counter, and a function that advances it."""
        self.line(f"{name} = {start}")
        with self.block(f"while {name} < {stop}"):
            yield Value(name, self.depth), lambda following: self.line(f"{name} = {following}")

    @contextmanager
    def strips(self, extent: int) -> Iterator[tuple[Value, Value, Value]]:
        """Loop over runs of `extent` chunks. Yield a run's number and this call's bounds in it."""
        start, stop = Value("start"), Value("stop")
        if extent == self._chunks:
            yield Value("0"), start, stop
            return
        last = self.let("quotient({} + {}, {})", stop, extent - 1, extent)
        with self.loop("strip", self.let("quotient({}, {})", start, extent), last) as strip:
            before = self.let("{} * {}", strip, extent)
            first = self.let("index_max({} - {}, 0)", start, before)
            yield strip, first, self.let("index_min({} - {}, {})", stop, before, extent)

    def rendered(self, work: int, operations: int = 0) -> RenderedKernel:
        lines, kernel_id = self.lines, 0
        if is_checked():
            kernel_id = 1 + zlib.crc32("".join(lines).encode())
        pointers = [self._declaration(*pair, kernel_id) for pair in enumerate(self._pointers)]
        size, dtype = self._workspace or (0, np.dtype(np.uint8))
        if size:
            own = f"workspace(scratch, {type_name(dtype)})"
            own = f"bounded({own}, 0, {size}, scratch, {kernel_id})" if kernel_id else own
            pointers.append(f"work = {own}")
        body = [f"    {line}" for line in pointers + lines]
        head = f"def {NAME}(arguments, start, stop, scratch):"
        source = "\n".join([HEADER, *self.preamble, "@kernel", head, *body, ""])
        costs = work, operations, size * dtype.itemsize
        return RenderedKernel(source, self._block_counts, self._chunks, *costs, kernel_id)

    def _declaration(self, number: int, node: Node, kernel_id: int) -> str:
        """Declare a pointer. Checked mode bounds it to this call's blocks, as the plan assumes."""
        pointer = f"pointer(arguments[{number}], {type_name(node.dtype)})"
        if kernel_id:
            blocks = self._block_counts[node]
            chunks, size = self._chunks // blocks, node.size // blocks
            low, high = (
                f"quotient({x}, {chunks}) * {size}" for x in ("start", f"stop + {chunks - 1}")
            )
            pointer = f"bounded({pointer}, {low}, {high}, scratch, {kernel_id})"
        return f"{self._pointers[node]} = {pointer}"
