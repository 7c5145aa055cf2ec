"""Sharding propagation: infers whether each value is replicated, sharded or a partial sum."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from netcli import ops
from netcli.compiler import collectives
from netcli.compiler.loops import merge_loops, trim_loops
from netcli.compiler.sharding.axes import KEPT_COMPOSITES, Labels, axis_labels
from netcli.compiler.simplify import is_uniformly
from netcli.graph import Node, Program, Shape, topological
from netcli.graph.forms import Elementwise, Loop, Part, Reduction, Reshape
from netcli.graph.loops import Body
from netcli.graph.traversal import expand_composites
from netcli.ops.arguments import replace_at
from netcli.ops.conversion import opaque
from netcli.ops.gather_scatter import gather_rows, put_rows, scatter_op
from netcli.ops.random import mix

_BATCH = "the batch"
MIN_ROWS_PER_RANK = 4  # fewer would divide too unevenly


def mark_batch(rows: Node) -> Node:
    """Mark the vector of row indices that selects a batch. Sharding propagates from it."""
    return opaque(rows, _BATCH)


def _is_marked(node: Node) -> bool:
    return node.op is opaque and node.attributes["tag"] is _BATCH


def _draws_batch(body: Body) -> bool:
    nodes = topological(body.results)
    return any(_is_marked(x) or (x.is_tuple and _draws_batch(x.attributes["body"])) for x in nodes)


@dataclass(frozen=True)
class Shard:
    """Each rank holds its own rows along `axis`, whose length is `outer * batch * inner`."""

    axis: int
    outer: int = 1
    inner: int = 1

    def reshaped(self, old: Shape, new: Shape) -> "Shard | None":
        """Return the placement after a reshape, or None if that splits the batch over two axes."""
        before = math.prod(old[: self.axis]) * self.outer
        after = self.inner * math.prod(old[self.axis + 1 :])
        for axis in range(len(new)):
            leading, trailing = math.prod(new[:axis]), math.prod(new[axis + 1 :])
            if before % leading == after % trailing == 0:
                return Shard(axis, before // leading, after // trailing)
        return None

    def local_shape(self, shape: Shape, rows: int) -> Shape:
        """Return the shape of so many of the batch's rows."""
        return replace_at(shape, self.axis, self.outer * rows * self.inner)

    def moved(self, axes: int) -> "Shard":
        return replace(self, axis=self.axis + axes)


@dataclass(frozen=True)
class FlatShard:
    """Each rank holds its own rows of the array, seen as a matrix of so many `rows`.

    Weights, their gradients and the optimizer's state are sharded so, whatever their shape.
    """

    rows: int


@dataclass(frozen=True)
class Mesh:
    """What may be sharded: the rows of a batch, and large arrays among several `ranks`."""

    batch: int
    ranks: int = 1
    shards_weights: bool = False  # if so, no large array is kept whole for long

    def flat_shard(self, x: Node) -> FlatShard | None:
        """Return how to shard `x`, unless it is small. A table's rows stay whole if they can."""
        if self.ranks == 1 or x.nbytes < collectives.LARGE_BYTES or x.size < self.ranks:
            return None
        rows = x.size // x.shape[-1]
        return FlatShard(rows if rows >= MIN_ROWS_PER_RANK * self.ranks else x.size)

    def within(self, body: Body) -> "Mesh":
        """A loop that draws a batch runs the whole model. Any other is part of one layer."""
        return self if _draws_batch(body) else Mesh(self.batch)


class Unsharded(Enum):
    REPLICATE = "every rank has the value"
    PARTIAL = "the value is the sum of the ranks' local values"


REPLICATE, PARTIAL = Unsharded.REPLICATE, Unsharded.PARTIAL
Placement = Shard | FlatShard | Unsharded


class Strategy(NamedTuple):
    """How to compute a node: the placement of its result, and those required of its inputs."""

    result: Placement
    inputs: Sequence[Placement]
    parts: Sequence[Placement] = ()  # the placements of a loop's results


def expand_to_primitives(results: Sequence[Node]) -> Sequence[Node]:
    """Expand composites, then merge and trim loops.

    Duplicate loops must be merged before sharding, which gives each one fresh variables.
    """
    expanded = expand_composites(results, lambda x: x if x.op in KEPT_COMPOSITES else None)
    return trim_loops(merge_loops(Program(expanded))).outputs


def with_local_inputs(node: Node, strategy: Strategy, inputs: Sequence[Node], shape: Shape) -> Node:
    """Apply the op of `node` to `inputs` that `strategy` places. The result has this `shape`."""
    given = dict(node.attributes)
    if isinstance(node.op.form, Elementwise | Part):
        return Node.of(node.op, inputs, shape, node.dtype, **given)
    is_sharded = any(isinstance(x, Shard) for x in (strategy.result, *strategy.inputs))
    if node.define or not is_sharded:  # a composite's definition finds its own shapes
        return node.with_inputs(inputs)
    if "shape" in given:
        given["shape"] = shape
    if "ranges" in given and isinstance(shard := strategy.result, Shard):
        given["ranges"] = replace_at(given["ranges"], shard.axis, range(shape[shard.axis]))
    result: Node = node.op(*inputs, **given)
    return result


def strategy_for_shard(node: Node, shard: Shard) -> Strategy | None:
    """Return a strategy that computes only this shard of `node`, if there is one."""
    if node.op is ops.reshape:
        source = shard.reshaped(node.shape, node.inputs[0].shape)
        return Strategy(shard, [source]) if source else None
    return _shard_along(node, axis_labels(node)[0], shard)


def _shard_along(node: Node, labels: Labels, shard: Shard) -> Strategy | None:
    """Return the strategy that shards the operand with these `labels`, and the rest to match."""
    if shard.axis >= len(labels) or (label := labels[shard.axis]) is None:
        return None

    def matching(others: Labels, otherwise: Unsharded) -> Placement:
        return replace(shard, axis=others.index(label)) if label in others else otherwise

    result, inputs = axis_labels(node)
    return Strategy(matching(result, PARTIAL), [matching(each, REPLICATE) for each in inputs])


def infer_strategies(
    results: Sequence[Node], mesh: Mesh, variables: Mapping[Node, Placement]
) -> dict[Node, Strategy]:
    """Return every node's strategy, in topological order. Unlisted variables are replicated."""
    strategies: dict[Node, Strategy] = {}
    for node in topological(results):
        given = [strategies[x].result for x in node.inputs]
        if node in variables:
            strategies[node] = Strategy(variables[node], ())
        elif isinstance(node.op.form, Loop):
            strategies[node] = _loop_strategy(node, given, mesh)
        elif isinstance(node.op.form, Part):
            strategies[node] = Strategy(
                strategies[node.inputs[0]].parts[node.attributes["number"]], given
            )
        else:
            replicated = Strategy(REPLICATE, [REPLICATE] * len(given))
            strategies[node] = _op_strategy(node, given, mesh) or replicated
    return strategies


def mixes_rows(results: Sequence[Node], batch: int, variables: Mapping[Node, Placement]) -> bool:
    """Return whether a row's results could depend on other rows, so that ranks would talk."""
    strategies = infer_strategies(expand_to_primitives(results), Mesh(batch), variables)
    for node, strategy in strategies.items():
        given = (strategies[x].result for x in node.inputs)
        pairs = zip(given, strategy.inputs, strict=False)
        if strategy.result is PARTIAL or any(isinstance(a, Shard) and a != b for a, b in pairs):
            return True
        if isinstance(node.op.form, Loop):
            body: Body = node.attributes["body"]
            inputs = [REPLICATE if each is PARTIAL else each for each in strategy.inputs]
            if mixes_rows(body.results, batch, body_placements(body, inputs)):
                return True
    return False


def _op_strategy(node: Node, given: Sequence[Placement], mesh: Mesh) -> Strategy | None:
    if not node.size:
        return None
    if _is_batch_source(node, mesh.batch):
        return strategy_for_shard(node, Shard(0))
    if strategy := _table_strategy(node, given, mesh):
        return strategy
    # Partial sums are added locally first, so a weight with several uses is all-reduced once.
    if node.op in (ops.add, ops.reshape, ops.permute_dims) and set(given) == {PARTIAL}:
        return Strategy(PARTIAL, given)
    for number in sorted(range(len(given)), key=lambda number: -node.inputs[number].size):
        if not isinstance(shard := given[number], Shard):
            continue
        if node.op is ops.reshape:
            result = shard.reshaped(node.inputs[0].shape, node.shape)
            return Strategy(result, given) if result else None
        if strategy := _shard_along(node, axis_labels(node)[1][number], shard):
            return strategy
    return _flat_strategy(node, given, mesh)


def _flat_strategy(node: Node, given: Sequence[Placement], mesh: Mesh) -> Strategy | None:
    """A large partial sum is reduce-scattered, and the work on it then stays sharded if it can."""
    form, flat = node.op.form, next((x for x in given if isinstance(x, FlatShard)), None)
    if isinstance(form, Elementwise):
        partials = (x for x, each in zip(node.inputs, given, strict=True) if each is PARTIAL)
        flat = flat or next(filter(None, map(mesh.flat_shard, partials)), None)
    if flat and isinstance(form, Elementwise | Reshape):
        return Strategy(flat, [flat] * len(given))
    if flat and isinstance(form, Reduction) and form.combine is ops.add and node.size == 1:
        return Strategy(PARTIAL, [flat])
    return None


def _table_strategy(node: Node, given: Sequence[Placement], mesh: Mesh) -> Strategy | None:
    """Exchange only the rows that are read or written, of a table that has more than those."""

    def in_order(placement: Placement, axis: int) -> Placement:
        is_by_rows = isinstance(placement, Shard) and (placement.axis, placement.outer) == (axis, 1)
        return placement if is_by_rows else REPLICATE

    if node.op is gather_rows:
        (tables, length, _), indices = node.inputs[0].shape, in_order(given[1], 1)
        if given[0] == FlatShard(length) and tables == 1 and node.shape[1] < length:
            return Strategy(indices, [given[0], indices])
    if node.op is scatter_op and isinstance(rows := in_order(given[0], 1), Shard):
        (tables, length, _), count = node.shape, node.inputs[0].shape[1]
        if mesh.flat_shard(node) == FlatShard(length) and tables == 1 and count < length:
            return Strategy(FlatShard(length), [rows, rows])
    if node.op is put_rows and given[0] == FlatShard(node.shape[0]):
        rows = in_order(given[1], 0)
        return Strategy(given[0], [given[0], rows, rows])
    return None


def _is_batch_source(node: Node, batch: int) -> bool:
    """Return whether `node` is the batch's row indices, or noise with one row per example.

    Any sharding gives the right values, so a wrong guess only costs time.
    """
    source = node.inputs[0] if node.op is ops.reshape else node
    is_noise = source.op is mix and node.shape[:1] == (batch,)
    return is_noise or _is_marked(node)


def body_placements(body: Body, inputs: Sequence[Placement]) -> dict[Node, Placement]:
    """Return the placements of the body's variables, given those of the loop's `inputs`.

    A slice has one axis fewer than its input.
    """
    sliced = set(body.slices)
    return {
        x: each.moved(-1) if x in sliced and isinstance(each, Shard) else each
        for x, each in zip(body.variables, inputs, strict=True)
    }


def _loop_strategy(loop: Node, given: Sequence[Placement], outer: Mesh) -> Strategy:
    """Iterate to a fixed point at which each carry has the placement of its next value.

    A carry that starts at zero may be a running sum, so it is first assumed to be partial.
    """
    body: Body = loop.attributes["body"]
    results, count = expand_to_primitives(body.results), len(body.carries)
    mesh, inputs = outer.within(body), [REPLICATE if each is PARTIAL else each for each in given]
    if mesh.ranks == 1:
        inputs = [REPLICATE if isinstance(each, FlatShard) else each for each in inputs]
    for number, first in enumerate(loop.inputs[:count]):
        if first.is_float and is_uniformly(first, 0):
            inputs[number] = (mesh.shards_weights and mesh.flat_shard(first)) or PARTIAL
    for number in range(count, count + len(body.slices)):
        # A loop over the rows needs all of them.
        if not isinstance(shard := inputs[number], Shard) or shard.axis == 0:
            inputs[number] = REPLICATE
    while True:
        strategies = infer_strategies(results, mesh, body_placements(body, inputs))
        found = [strategies[x].result for x in results]
        carries = list(map(_refine_carry, inputs[:count], found))
        if carries == inputs[:count]:
            outputs = map(output_placement, found[count:])
            stacked = (each.moved(1) if isinstance(each, Shard) else each for each in outputs)
            return Strategy(REPLICATE, inputs, [*carries, *stacked])
        inputs[:count] = carries


def output_placement(inferred: Placement) -> Placement:
    """Return the placement of a value that a loop stacks."""
    return REPLICATE if isinstance(inferred, FlatShard) else inferred


def _refine_carry(guess: Placement, following: Placement) -> Placement:
    """Move a carry's placement only from partial to replicated to sharded, so the search ends."""
    return guess if isinstance(guess, Shard | FlatShard) or following is PARTIAL else following
