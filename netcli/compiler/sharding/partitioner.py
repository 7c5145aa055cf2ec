"""The SPMD partitioner: builds one rank's program from the inferred placements."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from netcli import ops
from netcli.compiler.collectives import all_reduce
from netcli.compiler.fusion import storage
from netcli.compiler.sharding.placement import (
    REPLICATE,
    Placement,
    Shard,
    Strategy,
    body_placements,
    expand_to_primitives,
    infer_strategies,
    strategy_for_shard,
)
from netcli.graph import Node, Origin, Program, Shape, made_by, uniform, variable
from netcli.graph.forms import Elementwise, Loop, Part
from netcli.graph.loops import Body, fresh_variable
from netcli.ops.arguments import replace_at
from netcli.ops.gather_scatter import gather, positions, scatter_sum
from netcli.system.ranks import Ranks

# This rank's first row. It is a run-time value, so ranks with equal shards have the same kernels.
SHARD_START = variable("settings/shard_start", (), np.int64)
# A replicated value's shard is computed from shards of its inputs to this depth, and then sliced.
MAX_PUSHDOWN_DEPTH = 40


@dataclass
class Sharding:
    """How a batch is split among ranks, and what `shard_program` records along the way."""

    batch: int
    ranks: Ranks
    all_gather_origins: list[Origin] = field(default_factory=list)  # of ops that mix rows
    tags: Iterator[int] = field(default_factory=itertools.count)

    @property
    def rows(self) -> range:
        """The rows of the batch that this rank computes."""
        return self.ranks.shard_range(self.batch)

    def local_shape(self, shape: Shape, placement: Placement) -> Shape:
        if not isinstance(shard := placement, Shard):
            return shape
        return replace_at(shape, shard.axis, shard.outer * len(self.rows) * shard.inner)


def shard_program(program: Program, sharding: Sharding) -> Program:
    """Return this rank's program.

    Its variables and results are replicated. It also reads `SHARD_START`.
    """
    results = expand_to_primitives(program.results)
    partitioner = _Partitioner(sharding, SHARD_START, results, {}, {})
    return program.with_results([partitioner.value(x, REPLICATE) for x in results])


class _Partitioner:
    """Builds the local form of a program or of a loop's body.

    `variables` gives each variable's placement, and `local_variables` its replacement on this rank.
    """

    def __init__(
        self,
        sharding: Sharding,
        start_row: Node,
        results: Sequence[Node],
        variables: Mapping[Node, Placement],
        local_variables: Mapping[Node, Node],
    ) -> None:
        self.sharding, self.start_row = sharding, start_row
        self.strategies = infer_strategies(results, sharding.batch, variables)
        self._values = {(x, variables[x]): local for x, local in local_variables.items()}
        self._sum = functools.cache(lambda x: all_reduce(x, sharding.ranks, next(sharding.tags)))
        for node, strategy in self.strategies.items():
            if node not in variables:
                self._values[node, strategy.result] = self._build_local(node, strategy)

    def value(self, node: Node, placement: Placement, depth: int = 0) -> Node:
        """Return this rank's local value of `node` under `placement`."""
        if (node, placement) not in self._values:
            self._values[node, placement] = self._reshard(node, placement, depth)
        return self._values[node, placement]

    def _reshard(self, node: Node, placement: Placement, depth: int) -> Node:
        inferred = self.strategies[node].result
        if node.op is uniform:  # only a zero is ever requested as a partial sum
            shape = self.sharding.local_shape(node.shape, placement)
            return uniform(node.attributes["value"], shape, node.dtype)
        if not isinstance(placement, Shard):
            local = self._values[node, inferred]
            if isinstance(inferred, Shard):
                return self._all_gather(local, inferred)
            return self._all_reduce(local)
        if node.op.name == "_positions" and placement.outer == 1:
            return self._positions(placement.inner, node)
        if (
            inferred is REPLICATE
            and depth < MAX_PUSHDOWN_DEPTH
            and (strategy := strategy_for_shard(node, placement))
        ):
            return self._build_local(node, strategy, depth + 1)
        return self._take_shard(self.value(node, REPLICATE), placement)

    def _build_local(self, node: Node, strategy: Strategy, depth: int = 0) -> Node:
        with made_by(node.origin):
            inputs = [self.value(*x, depth) for x in zip(node.inputs, strategy.inputs, strict=True)]
            shape = self.sharding.local_shape(node.shape, strategy.result)
            given = dict(node.attributes)
            if isinstance(node.op.form, Loop):
                return self._loop(node, strategy, inputs)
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

    def _loop(self, loop: Node, strategy: Strategy, inputs: Sequence[Node]) -> Node:
        body: Body = loop.attributes["body"]
        variables = body_placements(body, strategy.inputs)
        results, count = expand_to_primitives(body.results), len(body.carries)
        local = {
            x: fresh_variable(self.sharding.local_shape(x.shape, placement), x.dtype)
            for x, placement in variables.items()
        }
        start_row = fresh_variable((), self.start_row.dtype)
        partitioner = _Partitioner(self.sharding, start_row, results, variables, local)
        body = replace(
            body,
            carries=tuple(local[x] for x in body.carries),
            slices=tuple(local[x] for x in body.slices),
            shared=(*(local[x] for x in body.shared), start_row),
            next_carries=tuple(map(partitioner.value, results[:count], strategy.inputs)),
            outputs=tuple(
                partitioner.value(x, partitioner.strategies[x].result) for x in results[count:]
            ),
        )
        result: Node = loop.op(*inputs, self.start_row, body=body)
        return result

    def _all_reduce(self, partial: Node) -> Node:
        """Sum over the ranks, once per buffer even if it is read in several shapes."""
        return ops.reshape(self._sum(storage(partial)), partial.shape)

    def _positions(self, inner: int = 1, like: Node = SHARD_START) -> Node:
        """Return the global positions of this rank's rows, or of their `inner` elements each."""
        start = ops.astype(self.start_row * inner, like.dtype)
        return positions(len(self.sharding.rows) * inner, dtype=like.dtype) + start

    def _take_shard(self, full: Node, shard: Shard) -> Node:
        by_row = replace_at(full.shape, shard.axis, shard.outer, self.sharding.batch, shard.inner)
        rows = gather("shard", ops.reshape(full, by_row), self._positions(), shard.axis + 1)
        return ops.reshape(rows, self.sharding.local_shape(full.shape, shard))

    def _all_gather(self, rows: Node, shard: Shard) -> Node:
        """Collect every rank's rows: each scatters its own into zeros, and those are summed."""
        self.sharding.all_gather_origins.append(rows.origin)
        by_row = replace_at(
            rows.shape, shard.axis, shard.outer, len(self.sharding.rows), shard.inner
        )
        numbers = ops.reshape(rows if rows.dtype != bool else ops.astype(rows, np.uint8), by_row)
        spread = scatter_sum(
            "shard", numbers, self._positions(), self.sharding.batch, shard.axis + 1
        )
        full = ops.reshape(self._all_reduce(spread), replace_at(rows.shape, shard.axis, -1))
        return ops.astype(full, rows.dtype)
