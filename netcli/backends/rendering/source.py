"""A Python source builder that hoists loop-invariant code and reuses common subexpressions."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from netcli.graph.index import Index

NAME = "ENTRY"  # of a kernel's function


@dataclass(frozen=True)
class Value:
    """A name or a literal in the source."""

    text: str
    depth: int = 0  # of the innermost loop in which it varies
    is_vector: bool = False  # whether it differs from lane to lane

    def __str__(self) -> str:
        return self.text


@dataclass
class _Block:
    lines: list[str] = field(default_factory=list)
    known: dict[str, Value] = field(default_factory=dict)  # by expression


class Source:
    def __init__(self) -> None:
        self.min_depth = 0  # nothing is hoisted out of the loop at this depth
        self._blocks = [_Block()]
        self._names = 0

    @property
    def lines(self) -> list[str]:
        return self._blocks[0].lines

    @property
    def depth(self) -> int:
        return len(self._blocks) - 1

    def name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def line(self, text: str) -> None:
        self._blocks[-1].lines.append(text)

    def let(self, template: str, *operands: Value | int | str) -> Value:
        """Assign an expression to a name in the outermost possible loop, or reuse its name."""
        values = [x for x in operands if isinstance(x, Value)]
        depth = max([self.min_depth, *(value.depth for value in values)])
        block, expression = self._blocks[depth], template.format(*operands)
        if expression not in block.known:
            name = self.name()
            block.lines.append(f"{name} = {expression}")
            block.known[expression] = Value(name, depth, any(x.is_vector for x in values))
        return block.known[expression]

    def index(self, index: Index, terms: Sequence[Value]) -> Value:
        """Return the value of `index`, given the values of its terms."""
        parts = ["{}" if factor == 1 else f"{{}} * {factor}" for factor in index.terms.values()]
        if not parts:
            return Value(str(index.constant))
        if index.constant:
            parts.append(str(index.constant))
        return terms[0] if parts == ["{}"] else self.let(" + ".join(parts), *terms)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        """Open an indented block. It is emitted after whatever is hoisted out of it."""
        self._blocks.append(_Block())
        yield
        lines = self._blocks.pop().lines
        self._blocks[-1].lines += [f"{head}:", *(f"    {line}" for line in lines)]

    @contextmanager
    def loop(self, name: str, *bounds: Value | int) -> Iterator[Value]:
        """Open a loop over `range(*bounds)`."""
        with self.block(f"for {name} in range({', '.join(map(str, bounds))})"):
            yield Value(name, self.depth)


def definition_of(function: Callable[..., None]) -> ast.FunctionDef:
    """Parse `function` and strip its annotations, whose names a kernel's module lacks."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(definition, ast.FunctionDef)
    definition.returns = None
    for argument in definition.args.args:
        argument.annotation = None
    return definition
