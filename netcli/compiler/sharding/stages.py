"""Cuts a model into stages: which rank holds each layer's variables, and computes each node."""

import functools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from netcli.compiler.sharding.step_time import NOMINAL, compute_seconds, update_seconds
from netcli.graph import Node, Program, topological, variable
from netcli.graph.forms import Reshape, View

Stages = Mapping[str, int]  # by the name of a variable


def is_free_view(node: Node) -> bool:
    """Whether it only reads its one input, all of it. Such a view is made where it is used."""
    is_view = isinstance(node.op.form, View | Reshape) and len(node.inputs) == 1
    return is_view and node.size >= node.inputs[0].size


def assign_stages(program: Program, stages: Stages) -> dict[Node, int]:
    """Return the stage of each node that depends on a variable with one. The rest have none.

    In the forward pass, a node is on the last stage that it reads from. The backward pass mirrors
    that: a node is on the last stage whose variables it reads, or helps to update.
    """
    order, found = topological(program.results), dict[Node, int]()
    held: dict[Node, int] = {}  # the variables, and views of them
    for node in order:
        if node.op is variable and node.attributes["name"] in stages:
            held[node] = found[node] = stages[node.attributes["name"]]
        elif known := [found[x] for x in node.inputs if x in found]:
            found[node] = max(known)
            if is_free_view(node) and node.inputs[0] in held:
                held[node] = found[node]

    updates = {new: stages.get(x.attributes["name"]) for x, new in program.updates.items()}
    shared = [*program.outputs, *(new for new, stage in updates.items() if stage is None)]
    forward = {*topological(shared), *held}
    needed = {new: stage for new, stage in updates.items() if stage is not None}
    for node in (x for x in reversed(order) if x in needed and x in found and x not in forward):
        found[node] = max([needed[node], *(held[x] for x in node.inputs if x in held)])
        # A scalar, such as the norm of all the gradients, is cheap to send anywhere.
        for x in (x for x in node.inputs if x.size > 1 or x.is_tuple):
            needed[x] = max(needed.get(x, 0), found[node])
    for node in (x for x in order if x in found and x not in needed and x not in forward):
        found[node] = max(found[x] for x in node.inputs if x in found)
    return found


def cut_into_stages(program: Program, layers: Mapping[str, str], count: int) -> Stages | None:
    """Give each variable in `layers` the stage of its layer, so that the slowest is fastest.

    Return None if there are fewer layers than stages.
    """
    numbers = {layer: number for number, layer in enumerate(_in_order_of_use(program, layers))}
    if len(numbers) < count:
        return None
    places = {name: numbers[layer] for name, layer in layers.items()}
    found = assign_stages(program, places)
    seconds, readers = np.zeros(len(numbers)), defaultdict[Node, set[int]](set)
    for node, number in found.items():
        seconds[number] += compute_seconds(node, NOMINAL)
        for x in () if is_free_view(node) else map(_viewed, node.inputs):
            readers[x].add(number)
    for x in (x for x in program.updates if x.attributes["name"] in places):
        seconds[places[x.attributes["name"]]] += update_seconds(x, NOMINAL)
    crossing = np.zeros(len(numbers) + 1)  # the seconds of what passes the cut before each layer
    for x in (x for x in readers if x in found):
        low, high = min(found[x], *readers[x]), max(found[x], *readers[x])
        crossing[low + 1 : high + 1] += x.nbytes / NOMINAL.bandwidth
    starts = _best_cuts(seconds, crossing, count)
    return {name: int(np.searchsorted(starts, at, "right")) - 1 for name, at in places.items()}


def _viewed(node: Node) -> Node:
    while is_free_view(node):
        node = node.inputs[0]
    return node


def _in_order_of_use(program: Program, layers: Mapping[str, str]) -> list[str]:
    """Sort the layers by how deep in the graph their variables first meet the data."""
    depths: dict[Node, int] = {}  # of the nodes that depend on the data
    reads: dict[Node, set[str]] = {}  # the layers that each of the others depends on
    first_use = dict.fromkeys(layers.values(), math.inf)
    for node in topological(program.results):
        name = node.attributes["name"] if node.op is variable else ""
        own = {layers[name]} if name in layers else set()
        own = own.union(*(reads.get(x, ()) for x in node.inputs))
        if name.startswith("data/") or any(x in depths for x in node.inputs):
            depths[node] = max((depths.get(x, 0) for x in node.inputs), default=0) + 1
            first_use |= {layer: min(first_use[layer], depths[node]) for layer in own}
        else:
            reads[node] = own
    return sorted(first_use, key=first_use.__getitem__)


def _best_cuts(seconds: np.ndarray, crossing: np.ndarray, count: int) -> Sequence[int]:
    """Return each stage's first layer, by dynamic programming."""
    totals = np.append(0, seconds.cumsum())

    @functools.cache
    def best(start: int, stages: int) -> tuple[float, tuple[int, ...]]:
        def own(stop: int) -> float:
            return float(totals[stop] - totals[start] + crossing[start] + crossing[stop])

        if stages == 1:
            return own(len(seconds)), (start,)
        rests = ((at, *best(at, stages - 1)) for at in range(start + 1, len(seconds) - stages + 2))
        return min((max(own(at), slowest), (start, *cuts)) for at, slowest, cuts in rests)

    return best(0, count)[1]
