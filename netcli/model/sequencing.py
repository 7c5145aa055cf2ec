"""Composes state updates that run one after another within a single step."""

from netcli.graph import Node, substitute
from netcli.ops.gather_scatter import positions
from netcli.ops.loops import repeat

Changes = dict[Node, Node]  # the next value of each variable


def given(changes: Changes, values: Changes) -> Changes:
    """Return `changes` with `values` substituted for the variables that they read."""
    return dict(zip(changes, substitute(list(changes.values()), values), strict=True))


def then(first: Changes, second: Changes) -> Changes:
    """Return the combined effect of applying `first` and then `second`."""
    return first | given(second, first) if first else second


def repeated(changes: Changes, counter: Node, times: int) -> Changes:
    """Apply `changes` `times` times, in a loop whose body is compiled once.

    The variable `counter` holds the iteration number.
    """
    if times == 1:
        return given(changes, {counter: positions(1)[0]})

    def turn(carries: list[Node], slices: list[Node]) -> tuple[list[Node], list[Node]]:
        values = dict(zip([*changes, counter], [*carries, *slices], strict=True))
        return list(given(changes, values).values()), []

    last, _ = repeat(turn, list(changes), [positions(times)], times, reverse=False)
    return dict(zip(changes, last, strict=True))
