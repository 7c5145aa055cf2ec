"""Updates of state that follow one another within a single step."""

from netcli.graph import Node, substitute
from netcli.ops.gather_scatter import positions
from netcli.ops.loops import repeat

Changes = dict[Node, Node]  # the next value of each variable


def given(changes: Changes, values: Changes) -> Changes:
    """`changes`, were these variables to hold these `values`."""
    return dict(zip(changes, substitute(list(changes.values()), values), strict=True))


def then(first: Changes, second: Changes) -> Changes:
    return first | given(second, first) if first else second


def repeated(changes: Changes, counter: Node, times: int) -> Changes:
    """As a loop, which compiles once. The variable `counter` counts its turns."""
    if times == 1:
        return given(changes, {counter: positions(1)[0]})

    def turn(carries: list[Node], slices: list[Node]) -> tuple[list[Node], list[Node]]:
        values = dict(zip([*changes, counter], [*carries, *slices], strict=True))
        return list(given(changes, values).values()), []

    last, _ = repeat(turn, list(changes), [positions(times)], times, reverse=False)
    return dict(zip(changes, last, strict=True))
