"""The unit that a backend compiles."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from netcli.graph.node import Node, ShapeError
from netcli.graph.stability import stabilised
from netcli.graph.traversal import Rule, rewrite


@dataclass(frozen=True, eq=False)
class Program:
    """A pure function from variables to outputs and to the next values of some variables.

    Every node reads the variables' old values; the updates are applied together at the end.
    `invariant` variables seldom change between runs, so values that depend only on them are cached.
    """

    outputs: Sequence[Node] = ()
    updates: Mapping[Node, Node] = field(default_factory=dict)
    invariant: Set[Node] = frozenset()

    def __post_init__(self) -> None:
        for old, new in self.updates.items():
            if (old.shape, old.dtype) != (new.shape, new.dtype):
                raise ShapeError(f"{new} cannot be the next value of {old}")

    @property
    def results(self) -> list[Node]:
        return [*self.outputs, *self.updates.values()]

    def with_results(self, results: Sequence[Node]) -> Program:
        count = len(self.outputs)
        updates = dict(zip(self.updates, results[count:], strict=True))
        return Program(results[:count], updates, self.invariant)

    def stabilised(self) -> Program:
        return self.with_results(stabilised(self.results))

    def rewritten(self, rule: Rule) -> Program:
        return self.with_results(rewrite(self.results, rule))
