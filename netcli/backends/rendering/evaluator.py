"""Generates the code for one element of a stage. Each backend supplies the syntax."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from netcli.backends.rendering.source import Value
from netcli.compiler.access import Element, element_of, lookups_of, source_of
from netcli.compiler.fusion import Stage, storage
from netcli.graph import DType, Node, uniform
from netcli.graph.forms import Elementwise, Read, Source, Within
from netcli.graph.index import Counter, Index


class Evaluator(ABC):
    """Evaluates the nodes of one stage inside its loops."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.counters: dict[Counter, Value] = {}
        self._known: dict[Element, Value] = {}

    def finish(self, position: Index, anchor: Value | None = None) -> None:
        """Store the stage's results at `position`, given the anchor's value there."""
        if self.stage.anchor is not None and anchor:
            self._known[self.stage.anchor, position] = anchor
        # Every load comes first, since a result may overwrite what another reads.
        values = [self.value(result, position) for result in self.stage.results]
        for result, value in zip(self.stage.results, values, strict=True):
            self.write(result, position, value)

    def value(self, node: Node, position: Index) -> Value:
        element = storage(node), position
        if element not in self._known:
            self._known[element] = self._compute(*element)
        return self._known[element]

    def _compute(self, node: Node, position: Index) -> Value:
        if node.op is uniform:
            return self.literal(node.attributes["value"], node.dtype)
        if node not in self.stage.computed:
            return self.read(node, position)
        if isinstance(form := node.op.form, Elementwise):
            return self.apply(form.template, node, [self.value(x, position) for x in node.inputs])
        return self._follow(source_of(node, position), node.dtype)

    def _follow(self, source: Source, dtype: DType) -> Value:
        match source:
            case Read():
                for lookup in lookups_of(source):
                    self.check(lookup)
                return self.value(*element_of(source))
            case Within(index, extent, inside, outside):
                in_bounds = self.in_bounds(index, extent)
                first, second = self._follow(inside, dtype), self._follow(outside, dtype)
                return self.select(in_bounds, first, second, dtype)
            case _:
                return self.number(source, dtype)

    @abstractmethod
    def literal(self, number: float, dtype: DType) -> Value: ...

    @abstractmethod
    def read(self, node: Node, position: Index) -> Value: ...

    @abstractmethod
    def write(self, node: Node, position: Index, value: Value) -> None: ...

    @abstractmethod
    def apply(self, template: str, node: Node, operands: Sequence[Value]) -> Value: ...

    @abstractmethod
    def number(self, index: Index, dtype: DType) -> Value:
        """Return the value of `index` as a number of `dtype`."""

    @abstractmethod
    def check(self, lookup: Index) -> None:
        """Set the fault word if this data-dependent index is out of range."""

    @abstractmethod
    def in_bounds(self, index: Index, extent: int) -> Value:
        """Return a value that says whether `index` is in `[0, extent)`."""

    @abstractmethod
    def select(self, in_bounds: Value, inside: Value, outside: Value, dtype: DType) -> Value: ...
