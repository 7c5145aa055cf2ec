"""The ops by which ranks communicate.

Each has a `tag`. Every rank runs its collectives in the order of their tags, whatever its own
shapes and schedule are, so none waits for one that another has yet to reach.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from netcli.graph import Array, DType, Node, Op, Shape, topological
from netcli.graph.forms import Collective, Loop
from netcli.system.ranks import Ranks, places_by_owner

# From this size, the time of an exchange is that of its bytes, and no longer its latency.
LARGE_BYTES = 2**18


def _collective(run: Callable[..., None]) -> Op[Node]:
    """Declare an op from a function that takes its result's array, and then its inputs'."""

    def build(*inputs: Node, shape: Shape, dtype: DType, **attributes: Any) -> Node:
        return Node.of(op, inputs, shape, dtype, shape=shape, dtype=dtype, **attributes)

    def run_node(*arrays: Array, shape: Shape, dtype: DType, tag: int, **attributes: Any) -> None:
        run(*arrays, **attributes)

    def reference(*inputs: Array, **attributes: Any) -> Array:
        result = np.empty(attributes["shape"], attributes["dtype"])
        run_node(result, *(np.asarray(x, order="C") for x in inputs), **attributes)
        return result

    op: Op[Node] = Op(f"_{run.__name__}", run.__doc__ or "", build, reference, Collective(run_node))
    return op


@_collective
def all_reduce(total: Array, x: Array, ranks: Ranks) -> None:
    """The sum of `x` over all ranks."""
    total[...] = x
    ranks.all_reduce_sum(total)


@_collective
def reduce_scatter(own: Array, x: Array, ranks: Ranks, bounds: Sequence[int]) -> None:
    """This rank's elements, by `bounds`, of the sum of `x` over all ranks."""
    ranks.reduce_scatter(x.reshape(-1), own.reshape(-1), bounds)


@_collective
def all_gather(whole: Array, own: Array, ranks: Ranks, bounds: Sequence[int]) -> None:
    """Every rank's elements, one after another."""
    ranks.all_gather_into(own.reshape(-1), whole.reshape(-1), bounds)


@_collective
def look_up(rows: Array, table: Array, indices: Array, ranks: Ranks, bounds: Sequence[int]) -> None:
    """The rows at `indices` of a table whose rows the ranks hold by `bounds`."""
    places = places_by_owner(indices, bounds)
    wanted = ranks.all_to_all([indices[at] for at in places])
    answers = ranks.all_to_all([table.take(each - bounds[ranks.index], 0) for each in wanted])
    for at, found in zip(places, answers, strict=True):
        rows[at] = found


@_collective
def route(received: Array, x: Array, indices: Array, ranks: Ranks, bounds: Sequence[int]) -> None:
    """The rows of every rank's `x` whose `indices` lie within this rank's `bounds`, then zeros."""
    parts = ranks.all_to_all([x[at] for at in places_by_owner(indices.ravel(), bounds)])
    count = sum(map(len, parts))
    np.concatenate(parts, out=received[:count])
    received[count:] = 0


@_collective
def send(token: Array, x: Array, ranks: Ranks, target: int) -> None:
    """Sends `x`. The result is a zero, which a program outputs so that the op is not dropped."""
    ranks.send(x, target)
    token[...] = 0


@_collective
def receive(x: Array, ranks: Ranks, source: int) -> None:
    """What `source` sends under the same tag."""
    ranks.receive(x, source)


def tag_of(node: Node) -> float | None:
    """Return a collective's tag, or the smallest in a loop's body, or None if there is none."""
    if not isinstance(node.op.form, Loop):
        return node.attributes["tag"] if isinstance(node.op.form, Collective) else None
    tags = map(tag_of, topological(node.attributes["body"].results))
    return min((tag for tag in tags if tag is not None), default=None)


def communicating(nodes: Sequence[Node]) -> list[Node]:
    """Return those of `nodes` that communicate, in the order in which they must run."""
    tags = {node: tag for node in nodes if (tag := tag_of(node)) is not None}
    return sorted(tags, key=tags.__getitem__)
