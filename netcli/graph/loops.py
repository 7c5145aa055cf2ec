"""The body of a loop: a closed graph whose only inputs are its own variables."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from netcli.graph.leaves import variable
from netcli.graph.node import DType, Node, Shape, ShapeError
from netcli.graph.traversal import topological

_numbers = itertools.count()


def fresh_variable(shape: Shape, dtype: DType) -> Node:
    """Return a variable with a new, unique name."""
    return variable(f"local {next(_numbers)}", shape, dtype)


@dataclass(frozen=True, eq=False)
class Body:
    """The graph that a loop runs `length` times.

    The loop's inputs are the initial `carries`, the arrays whose rows become `slices`, and the
    loop-invariant values in `shared`. Its result is a tuple, whose elements are called parts: the
    final carries, then each of `outputs` stacked over the iterations.
    """

    length: int
    reverse: bool
    carries: tuple[Node, ...]
    slices: tuple[Node, ...]
    shared: tuple[Node, ...]
    next_carries: tuple[Node, ...]
    outputs: tuple[Node, ...]

    @property
    def variables(self) -> tuple[Node, ...]:
        return self.carries + self.slices + self.shared

    @property
    def results(self) -> tuple[Node, ...]:
        return self.next_carries + self.outputs

    def check(self, inputs: Sequence[Node]) -> None:
        """Raise `ShapeError` unless the body is closed and `inputs` match its variables."""
        stacked = set(self.slices)
        wanted = [
            ((self.length,) * (x in stacked) + x.shape, x.dtype)
            for x in self.variables + self.carries
        ]
        given = [(x.shape, x.dtype) for x in (*inputs, *self.next_carries)]
        own = set(self.variables)
        free = {x for x in topological(self.results) if x.op is variable} | own
        if (
            given != wanted
            or any(x.op is not variable for x in own)
            or len(free) != len(self.variables)
        ):
            raise ShapeError("a loop's inputs do not match its body")

    def needed_for(self, parts: Collection[int]) -> tuple[list[int], list[int]]:
        """Return the numbers of the parts needed to compute `parts`, and of the inputs read."""
        kept = set(parts)
        while True:
            read = set(topological(self.results[number] for number in kept))
            carried = {number for number, carry in enumerate(self.carries) if carry in read}
            if carried <= kept:
                break
            kept |= carried
        read |= {carry for number, carry in enumerate(self.carries) if number in kept}
        return sorted(kept), [number for number, x in enumerate(self.variables) if x in read]
