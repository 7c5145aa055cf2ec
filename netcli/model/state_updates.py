"""Composes state updates that run one after another within a single step."""

from netcli.graph import Node, substitute
from netcli.ops.gather_scatter import positions
from netcli.ops.loops import repeat

StateUpdates = dict[Node, Node]  # the next value of each variable


def with_values(changes: StateUpdates, values: StateUpdates) -> StateUpdates:
    """Return `changes` with `values` substituted for the variables that they read."""
    return dict(zip(changes, substitute(list(changes.values()), values), strict=True))


def compose(first: StateUpdates, second: StateUpdates) -> StateUpdates:
    """Return the combined effect of applying `first` and then `second`."""
    return first | with_values(second, first) if first else second


def repeated(changes: StateUpdates, counter: Node, times: int) -> StateUpdates:
    """Apply `changes` `times` times, in a loop whose body is compiled once.

    The variable `counter` holds the iteration number.
    """
    if times == 1:
        return with_values(changes, {counter: positions(1)[0]})

    def iteration(carries: list[Node], slices: list[Node]) -> tuple[list[Node], list[Node]]:
        values = dict(zip([*changes, counter], [*carries, *slices], strict=True))
        return list(with_values(changes, values).values()), []

    last, _ = repeat(iteration, list(changes), [positions(times)], times, reverse=False)
    return dict(zip(changes, last, strict=True))
