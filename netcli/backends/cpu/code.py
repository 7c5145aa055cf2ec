"""Writes a kernel's Python source, putting each statement in the outermost loop that it can."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from netcli.graph import DType, Node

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


@dataclass(frozen=True)
class Rendered:
    """A kernel for the runner. Its source holds only shapes, numbers and ops' templates."""

    source: str
    arguments: list[Node]  # whose addresses it takes
    chunks: int
    work: int  # about as many vector instructions as it runs
    scratch: int = 0  # bytes, for each thread
    operations: int = 0  # floating-point operations in products


@dataclass
class _Block:
    lines: list[str] = field(default_factory=list)
    known: dict[str, Value] = field(default_factory=dict)  # by expression


def type_name(dtype: DType) -> str:
    return "boolean" if dtype.kind == "b" else dtype.name


class Code:
    """The body of `(arguments, start, stop, scratch)`, which runs the chunks from start to stop."""

    def __init__(self) -> None:
        self.pointers: dict[Node, Value] = {}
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

    def pointer(self, node: Node) -> Value:
        if node not in self.pointers:
            number = len(self.pointers)
            self.pointers[node] = Value(f"p{number}")
            self._blocks[0].lines.insert(
                number, f"p{number} = pointer(arguments[{number}], {type_name(node.dtype)})"
            )
        return self.pointers[node]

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

    def source(self) -> str:
        body = [f"    {line}" for line in self._blocks[0].lines]
        head = f"def {NAME}(arguments, start, stop, scratch):"
        return "\n".join([HEADER, *self.preamble, "@kernel", head, *body, ""])
