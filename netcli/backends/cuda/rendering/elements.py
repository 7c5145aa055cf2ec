"""Generates the code with which a thread computes one element of a node."""

import math
from collections.abc import Sequence

from netcli.backends.cuda.rendering.code import Code
from netcli.backends.cuda.rendering.scalars import (
    BOOL,
    INT64,
    Scalar,
    apply_template,
    convert,
    literal,
    where,
)
from netcli.backends.rendering.evaluator import Evaluator
from netcli.backends.rendering.source import Value
from netcli.compiler.fusion import Stage
from netcli.graph import DType, Node
from netcli.graph.index import Clamped, Counter, Index, Lookup, Quotient, Remainder, Term


class Elements(Evaluator):
    def __init__(self, code: Code, stage: Stage) -> None:
        super().__init__(stage)
        self.code = code
        self._terms: dict[Term, Value] = {}

    def count(self, counters: Sequence[Counter], position: Value) -> None:
        """Set nested counters to a row-major position."""
        high = math.prod(counter.extent for counter in counters) - 1
        for counter in reversed(counters[1:]):
            self.counters[counter] = self.divide(position, "%", counter.extent, high)
            position = self.divide(position, "//", counter.extent, high)
        self.counters |= dict.fromkeys(counters[:1], position)

    def divide(self, index: Value, symbol: str, divisor: int, high: int) -> Value:
        """Apply `//` or `%` to an index in `[0, high]`, in the cheapest unsigned type that fits."""
        dtype = "uint32" if max(high, divisor) < 2**32 else "uint64"
        return self.code.let(f"int64({dtype}({{}}) {symbol} {dtype}({divisor}))", index)

    def literal(self, number: float, dtype: DType) -> Value:
        return literal(self.code, number, dtype).value

    def read(self, node: Node, position: Index) -> Value:
        return self.load(self.code.pointer(node), self.index(position), node.dtype)

    def load(self, array: Value, at: Value, dtype: DType) -> Value:
        return self.code.let("{}[{}] != 0" if dtype == BOOL else "{}[{}]", array, at)

    def write(self, node: Node, position: Index, value: Value) -> None:
        self.code.line(f"{self.code.pointer(node)}[{self.index(position)}] = {value}")

    def apply(self, template: str, node: Node, operands: Sequence[Value]) -> Value:
        pairs = zip(operands, node.inputs, strict=True)
        return apply_template(
            template, [Scalar(self.code, x, y.dtype) for x, y in pairs], node.dtype
        ).value

    def number(self, index: Index, dtype: DType) -> Value:
        return convert(Scalar(self.code, self.index(index), INT64), dtype).value

    def check(self, lookup: Index) -> None:
        self.index(lookup)

    def in_bounds(self, index: Index, extent: int) -> Value:
        return self.code.let("({0} >= 0) & ({0} < {1})", self.index(index), extent)

    def select(self, in_bounds: Value, inside: Value, outside: Value, dtype: DType) -> Value:
        first, second = (Scalar(self.code, x, dtype) for x in (inside, outside))
        return where(Scalar(self.code, in_bounds, BOOL), first, second).value

    def index(self, index: Index) -> Value:
        for term in index.terms:
            if term not in self._terms:
                self._terms[term] = self._term(term)
        return self.code.index(index, [self._terms[term] for term in index.terms])

    def clamp(self, index: Value, extent: int) -> Value:
        x = convert(Scalar(self.code, index, INT64), INT64)
        return where(x("<", extent), where(x(">", 0), x, 0), extent - 1).value

    def _term(self, term: Term) -> Value:
        match term:
            case Counter():
                return self.counters[term]
            case Quotient(index, divisor):
                return self.divide(self.index(index), "//", divisor, index.high)
            case Remainder(index, divisor):
                return self.divide(self.index(index), "%", divisor, index.high)
            case Clamped(index, extent):
                return self.clamp(self.index(index), extent)
            case Lookup(node, index, extent):
                safe = self.clamp(found := self.value(node, index), extent)
                self.code.line(f"if {safe} != {found}: fault[0] = 1")
                return safe
