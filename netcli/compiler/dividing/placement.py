"""How each value of a program lies among the ranks: whole on each, cut by rows, or as terms."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from netcli import ops
from netcli.compiler.dividing.axes import Labels, labels_of
from netcli.compiler.loops import merge_loops, trim_loops
from netcli.compiler.simplify import is_uniformly
from netcli.graph import Node, Program, Shape, topological
from netcli.graph.forms import Loop, Part
from netcli.graph.loops import Body
from netcli.graph.traversal import expand_composites
from netcli.ops.conversion import opaque
from netcli.ops.random import mix

_BATCH = "the batch"


def as_batch(rows: Node) -> Node:
    """Marks the vector that chooses a batch's rows, which is where the dividing starts."""
    return opaque(rows, _BATCH)


@dataclass(frozen=True)
class Cut:
    """Each rank has its own rows along `axis`, which is `outer` by the batch by `inner` long."""

    axis: int
    outer: int = 1
    inner: int = 1

    def reshaped(self, old: Shape, new: Shape) -> "Cut | None":
        """None if the new shape splits the batch across two axes."""
        before = math.prod(old[: self.axis]) * self.outer
        after = self.inner * math.prod(old[self.axis + 1 :])
        for axis in range(len(new)):
            leading, trailing = math.prod(new[:axis]), math.prod(new[axis + 1 :])
            if before % leading == after % trailing == 0:
                return Cut(axis, before // leading, after // trailing)
        return None

    def moved(self, axes: int) -> "Cut":
        return replace(self, axis=self.axis + axes)


class Uncut(Enum):
    WHOLE = "every rank has the value"
    TERM = "the value is the sum of what the ranks have"


WHOLE, TERM = Uncut.WHOLE, Uncut.TERM
Placement = Cut | Uncut


class Way(NamedTuple):
    """To compute a node: how its result lies, and how each of its inputs must."""

    result: Placement
    inputs: Sequence[Placement]
    parts: Sequence[Placement] = ()  # of a loop, in place of the result


def primitives(results: Sequence[Node]) -> Sequence[Node]:
    """Twin loops are merged now, since each would get variables of its own in being divided."""
    return trim_loops(merge_loops(Program(expand_composites(results)))).outputs


def way_to(node: Node, cut: Cut) -> Way | None:
    """How to compute just these rows of `node`, if that can be done."""
    if node.op is ops.reshape:
        source = cut.reshaped(node.shape, node.inputs[0].shape)
        return Way(cut, [source]) if source else None
    return _along(node, labels_of(node)[0], cut)


def _along(node: Node, labels: Labels, cut: Cut) -> Way | None:
    """With `cut` on the operand or the result that has these `labels`, and the others to match."""
    if cut.axis >= len(labels) or (label := labels[cut.axis]) is None:
        return None

    def matching(others: Labels, otherwise: Uncut) -> Placement:
        return replace(cut, axis=others.index(label)) if label in others else otherwise

    result, inputs = labels_of(node)
    return Way(matching(result, TERM), [matching(each, WHOLE) for each in inputs])


def ways_of(
    results: Sequence[Node], batch: int, variables: Mapping[Node, Placement]
) -> dict[Node, Way]:
    """For every node, each after its inputs. A variable that is not listed is whole."""
    ways: dict[Node, Way] = {}
    for node in topological(results):
        given = [ways[x].result for x in node.inputs]
        if node in variables:
            ways[node] = Way(variables[node], ())
        elif isinstance(node.op.form, Loop):
            ways[node] = _of_loop(node, given, batch)
        elif isinstance(node.op.form, Part):
            ways[node] = Way(ways[node.inputs[0]].parts[node.attributes["number"]], given)
        else:
            ways[node] = _of(node, given, batch) or Way(WHOLE, [WHOLE] * len(given))
    return ways


def _of(node: Node, given: Sequence[Placement], batch: int) -> Way | None:
    if not node.size:
        return None
    if _starts_rows(node, batch):
        return way_to(node, Cut(0))
    # Terms are added on each rank first, so that a weight with several uses is sent once.
    if node.op in (ops.add, ops.reshape, ops.permute_dims) and set(given) == {TERM}:
        return Way(TERM, given)
    for number in sorted(range(len(given)), key=lambda number: -node.inputs[number].size):
        if not isinstance(cut := given[number], Cut):
            continue
        if node.op is ops.reshape:
            result = cut.reshaped(node.inputs[0].shape, node.shape)
            return Way(result, given) if result else None
        if way := _along(node, labels_of(node)[1][number], cut):
            return way
    return None


def _starts_rows(node: Node, batch: int) -> bool:
    """The batch itself, and noise for each row. Any cut is right, so a wrong guess only costs."""
    source = node.inputs[0] if node.op is ops.reshape else node
    is_noise = source.op is mix and node.shape[:1] == (batch,)
    return is_noise or (node.op is opaque and node.attributes["tag"] is _BATCH)


def inside(body: Body, inputs: Sequence[Placement]) -> dict[Node, Placement]:
    """The body's variables, where the loop's `inputs` lie so. A slice has one axis fewer."""
    sliced = set(body.slices)
    return {
        x: each.moved(-1) if x in sliced and isinstance(each, Cut) else each
        for x, each in zip(body.variables, inputs, strict=True)
    }


def _of_loop(loop: Node, given: Sequence[Placement], batch: int) -> Way:
    """A carry lies as its next value does. One that starts at zero may be a running sum."""
    body: Body = loop.attributes["body"]
    results, count = primitives(body.results), len(body.carries)
    inputs = [WHOLE if each is TERM else each for each in given]
    for number, first in enumerate(loop.inputs[:count]):
        if first.is_float and is_uniformly(first, 0):
            inputs[number] = TERM
    for number in range(count, count + len(body.slices)):
        if isinstance(cut := inputs[number], Cut) and cut.axis == 0:  # the loop runs over the rows
            inputs[number] = WHOLE
    while True:
        ways = ways_of(results, batch, inside(body, inputs))
        found = [ways[x].result for x in results]
        carries = list(map(_settled, inputs[:count], found))
        if carries == inputs[:count]:
            stacked = (each.moved(1) if isinstance(each, Cut) else each for each in found[count:])
            return Way(WHOLE, inputs, [*carries, *stacked])
        inputs[:count] = carries


def _settled(guess: Placement, following: Placement) -> Placement:
    """A guess only moves on, from terms to whole to cut, so the search ends."""
    return guess if isinstance(guess, Cut) or following is TERM else following
