"""Builds one rank's program, once it is known how each value lies."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from netcli import ops
from netcli.compiler.collectives import summed
from netcli.compiler.dividing.placement import (
    WHOLE,
    Cut,
    Placement,
    Way,
    inside,
    primitives,
    way_to,
    ways_of,
)
from netcli.compiler.fusion import storage
from netcli.graph import Node, Origin, Program, Shape, made_by, uniform, variable
from netcli.graph.forms import Elementwise, Loop, Part
from netcli.graph.loops import Body, fresh_variable
from netcli.ops.arguments import replace_at
from netcli.ops.gather_scatter import gather, positions, scatter_sum
from netcli.system.ranks import Ranks

# A run-time value, so that ranks with as many rows have the same kernels.
FIRST_OF_SHARE = variable("settings/first_of_share", (), np.int64)
DEEPEST = 40  # nodes through which a need for some rows is passed back, before they are cut out


@dataclass
class Division:
    batch: int
    ranks: Ranks
    mixers: list[Origin] = field(default_factory=list)  # that needed other ranks' rows
    tags: Iterator[int] = field(default_factory=itertools.count)

    @property
    def share(self) -> range:
        return self.ranks.share_of(self.batch)

    def shape_of(self, shape: Shape, placement: Placement) -> Shape:
        if not isinstance(cut := placement, Cut):
            return shape
        return replace_at(shape, cut.axis, cut.outer * len(self.share) * cut.inner)


def divided(program: Program, division: Division) -> Program:
    """Its variables and results are whole on every rank. It also reads `FIRST_OF_SHARE`."""
    results = primitives(program.results)
    share = _Share(division, FIRST_OF_SHARE, results, {}, {})
    return program.with_results([share.value(x, WHOLE) for x in results])


class _Share:
    """Of a program, or of a loop's body, whose variables lie as given and have these stand-ins."""

    def __init__(
        self,
        division: Division,
        first: Node,
        results: Sequence[Node],
        variables: Mapping[Node, Placement],
        stand_ins: Mapping[Node, Node],
    ) -> None:
        self.division, self.first = division, first
        self.ways = ways_of(results, division.batch, variables)
        self._values = {(x, variables[x]): own for x, own in stand_ins.items()}
        self._sum = functools.cache(lambda x: summed(x, division.ranks, next(division.tags)))
        for node, way in self.ways.items():
            if node not in variables:
                self._values[node, way.result] = self._computed(node, way)

    def value(self, node: Node, placement: Placement, depth: int = 0) -> Node:
        """What this rank has of `node`, were it to lie so."""
        if (node, placement) not in self._values:
            self._values[node, placement] = self._moved(node, placement, depth)
        return self._values[node, placement]

    def _moved(self, node: Node, placement: Placement, depth: int) -> Node:
        usual = self.ways[node].result
        if node.op is uniform:  # only a zero is asked for as a term
            shape = self.division.shape_of(node.shape, placement)
            return uniform(node.attributes["value"], shape, node.dtype)
        if not isinstance(placement, Cut):
            own = self._values[node, usual]
            return self._joined(own, usual) if isinstance(usual, Cut) else self._added(own)
        if node.op.name == "_positions" and placement.outer == 1:
            return self._positions(placement.inner, node)
        if usual is WHOLE and depth < DEEPEST and (way := way_to(node, placement)):
            return self._computed(node, way, depth + 1)
        return self._cut_out(self.value(node, WHOLE), placement)

    def _computed(self, node: Node, way: Way, depth: int = 0) -> Node:
        with made_by(node.origin):
            inputs = [self.value(*x, depth) for x in zip(node.inputs, way.inputs, strict=True)]
            shape, given = self.division.shape_of(node.shape, way.result), dict(node.attributes)
            if isinstance(node.op.form, Loop):
                return self._loop(node, way, inputs)
            if isinstance(node.op.form, Elementwise | Part):
                return Node.of(node.op, inputs, shape, node.dtype, **given)
            if not any(isinstance(each, Cut) for each in (way.result, *way.inputs)):
                return node.with_inputs(inputs)
            if "shape" in given:
                given["shape"] = shape
            if "ranges" in given and isinstance(cut := way.result, Cut):
                given["ranges"] = replace_at(given["ranges"], cut.axis, range(shape[cut.axis]))
            result: Node = node.op(*inputs, **given)
            return result

    def _loop(self, loop: Node, way: Way, inputs: Sequence[Node]) -> Node:
        body: Body = loop.attributes["body"]
        variables, results = inside(body, way.inputs), primitives(body.results)
        own = {
            x: fresh_variable(self.division.shape_of(x.shape, placement), x.dtype)
            for x, placement in variables.items()
        }
        first = fresh_variable((), self.first.dtype)
        share, count = _Share(self.division, first, results, variables, own), len(body.carries)
        body = replace(
            body,
            carries=tuple(own[x] for x in body.carries),
            slices=tuple(own[x] for x in body.slices),
            shared=(*(own[x] for x in body.shared), first),
            next_carries=tuple(map(share.value, results[:count], way.inputs)),
            outputs=tuple(share.value(x, share.ways[x].result) for x in results[count:]),
        )
        result: Node = loop.op(*inputs, self.first, body=body)
        return result

    def _added(self, term: Node) -> Node:
        """An array is sent once, in however many shapes it is read."""
        return ops.reshape(self._sum(storage(term)), term.shape)

    def _positions(self, inner: int = 1, like: Node = FIRST_OF_SHARE) -> Node:
        """Of this rank's rows in the whole batch, or of their elements."""
        start = ops.astype(self.first * inner, like.dtype)
        return positions(len(self.division.share) * inner, dtype=like.dtype) + start

    def _cut_out(self, whole: Node, cut: Cut) -> Node:
        by_row = replace_at(whole.shape, cut.axis, cut.outer, self.division.batch, cut.inner)
        rows = gather("share", ops.reshape(whole, by_row), self._positions(), cut.axis + 1)
        return ops.reshape(rows, self.division.shape_of(whole.shape, cut))

    def _joined(self, rows: Node, cut: Cut) -> Node:
        """Every rank's rows: each lays its own among zeros, and those are summed."""
        self.division.mixers.append(rows.origin)
        by_row = replace_at(rows.shape, cut.axis, cut.outer, len(self.division.share), cut.inner)
        numbers = ops.reshape(rows if rows.dtype != bool else ops.astype(rows, np.uint8), by_row)
        laid = scatter_sum("share", numbers, self._positions(), self.division.batch, cut.axis + 1)
        whole = ops.reshape(self._added(laid), replace_at(rows.shape, cut.axis, -1))
        return ops.astype(whole, rows.dtype)
