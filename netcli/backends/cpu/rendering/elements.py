"""Generates the code for one element of a node, or for a vector of adjacent elements."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from netcli.backends.cpu.rendering.code import Code, type_name
from netcli.backends.cpu.rendering.lanes import Clamps, Lanes
from netcli.backends.rendering.evaluator import Evaluator
from netcli.backends.rendering.source import Value
from netcli.compiler.fusion import Stage
from netcli.graph import DType, Node
from netcli.graph.index import Clamped, Counter, Index, Lookup, Quotient, Remainder, Term


class Elements(Evaluator):
    def __init__(self, code: Code, stage: Stage) -> None:
        super().__init__(stage)
        self.code = code
        self.lanes = Lanes()
        self._terms: dict[tuple[Term, bool], Value] = {}

    @contextmanager
    def loop(
        self, counter: Counter, bounds: tuple[Value, Value] | None = None, width: int = 0
    ) -> Iterator[Value]:
        """Open a loop over `counter`, vectorised if given a `width`.

        The width must divide the `bounds`, unless they end at the counter's extent.
        """
        if counter.extent == 1 and not width:
            yield self.counters.setdefault(counter, Value("0"))
            return
        outer = self.lanes
        with self.code.loop(counter.name, *(bounds or (0, counter.extent)), width or 1) as value:
            self.counters[counter] = value
            if width:
                ragged = counter.extent % width
                count = self.code.let("{} - {}", counter.extent, value) if ragged else width
                self.lanes = Lanes(counter, width, count)
            yield value
        self.lanes = outer
        self._known.clear()
        self._terms.clear()

    def write(self, node: Node, position: Index, value: Value) -> None:
        self.store(self.code.pointer(node, position), self.index(position), value)

    def store(self, pointer: Value, offset: Value, value: Value) -> None:
        lanes = self.lanes
        tail = f", {lanes.tail}" if lanes.tail else ""
        self.code.line(f"store({pointer}, {offset}, {value}, {lanes.width}, {lanes.count}{tail})")

    def literal(self, number: float, dtype: DType) -> Value:
        return self.code.let("convert({}, {})", repr(number), type_name(dtype))

    def read(self, node: Node, position: Index) -> Value:
        return self.load(self.code.pointer(node, position), position)

    def apply(self, template: str, node: Node, operands: Sequence[Value]) -> Value:
        return self.code.let(template.replace("{dtype}", type_name(node.dtype)), *operands)

    def number(self, index: Index, dtype: DType) -> Value:
        return self.code.let("convert({}, {})", self._by_lane(index), type_name(dtype))

    def check(self, lookup: Index) -> None:
        self._by_lane(lookup)

    def in_bounds(self, index: Index, extent: int) -> Value:
        at = self.index(index, by_lane=not self.lanes.fits(index, extent))
        return self.code.let("inside({}, {})", at, extent)

    def select(self, in_bounds: Value, inside: Value, outside: Value, dtype: DType) -> Value:
        return self.code.let("where({}, {}, {})", in_bounds, inside, outside)

    def load(self, pointer: Value, position: Index) -> Value:
        lanes = self.lanes
        stride = position.stride(lanes.counter) if lanes.counter else 0
        if stride is None and lanes.is_contiguous(position):
            stride = 1
        if stride not in (0, 1) and (distances := lanes.distances(position)):
            return self._vector("load_near({}, {}, {})", pointer, self.index(position), distances)
        if stride is None and (clamps := lanes.clamps(position)):
            return self._load_between(pointer, position, clamps)
        if stride is None:
            return self.code.let("gather({}, {})", pointer, self._by_lane(position))
        if stride == 0:
            return self.code.let("load({}, {}, 0, 1, 1)", pointer, self.index(position))
        arguments = pointer, self.index(position), stride, lanes.width, lanes.count
        return self._vector("load({}, {}, {}, {}, {})", *arguments)

    def _vector(self, template: str, *operands: Value | int | str) -> Value:
        return replace(self.code.let(template, *operands), is_vector=True)

    def _load_between(self, pointer: Value, position: Index, clamps: Clamps) -> Value:
        """Load only the lanes that no clamp moves, since the others are never used."""
        let, low, high = self.code.let, Value("0"), self.lanes.count
        for index, extent in clamps:
            low = let("index_max({}, -{})", low, first := self.index(index))
            high = let("index_min({}, {} - {})", high, extent, first)
        arguments = pointer, self._first_lane(position), low, high, self.lanes.width
        return self._vector("load_between({}, {}, {}, {}, {})", *arguments)

    def _first_lane(self, index: Index) -> Value:
        """Like `index`, but never moves a clamped vector whole."""
        lanes, terms, self.lanes, self._terms = self.lanes, self._terms, Lanes(), {}
        value = self.index(index)
        self.lanes, self._terms = lanes, terms
        return value

    def _by_lane(self, index: Index) -> Value:
        return self.index(index, by_lane=True)

    def index(self, index: Index, by_lane: bool = False) -> Value:
        """Return the value of `index` in the first lane or, with `by_lane`, in every lane."""
        for term in index.terms:
            if (term, by_lane) not in self._terms:
                self._terms[term, by_lane] = self._term(term, by_lane)
        return self.code.index(index, [self._terms[term, by_lane] for term in index.terms])

    def _term(self, term: Term, by_lane: bool) -> Value:
        lanes, let = self.lanes, self.code.let
        match term:
            case Counter() if by_lane and term == lanes.counter:
                arguments = self.counters[term], lanes.width, lanes.count
                return self._vector("lane_positions({}, {}, {})", *arguments)
            case Counter():
                return self.counters[term]
            case Quotient(index, divisor):
                return let("quotient({}, {})", self.index(index, by_lane), divisor)
            case Remainder(index, divisor):
                return let("modulo({}, {})", self.index(index, by_lane), divisor)
            case Clamped(index, extent) if not by_lane and lanes.fits(index, extent):
                return let("clamp({}, {})", self.index(index), extent - lanes.width + 1)
            case Clamped(index, extent):
                return let("clamp({}, {})", self.index(index, by_lane), extent)
            case Lookup(node, index, extent):
                found = self.value(node, index)
                count = lanes.count if found.is_vector else 1
                return let("checked({}, {}, {}, scratch)", found, extent, count)
