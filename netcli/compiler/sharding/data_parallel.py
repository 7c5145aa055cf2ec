"""Data parallelism: every rank runs all the layers, on its own rows of the batch.

A sum over rows becomes an all-reduce, or a reduce-scatter if it is large. An op that needs all of a
sharded value gets an all-gather. With the optimizer's state sharded, that is stage 1 of ZeRO
(Rajbhandari et al., 2020), and with the weights too it is stage 3.
"""

import functools
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from netcli import ops
from netcli.compiler import collectives
from netcli.compiler.fusion import storage
from netcli.compiler.sharding.axes import KEPT_COMPOSITES
from netcli.compiler.sharding.partition import LocalProgram, Partition
from netcli.compiler.sharding.placement import (
    PARTIAL,
    REPLICATE,
    FlatShard,
    Mesh,
    Placement,
    Shard,
    Strategy,
    body_placements,
    expand_to_primitives,
    infer_strategies,
    output_placement,
    strategy_for_shard,
    with_local_inputs,
)
from netcli.graph import Node, Op, Origin, Program, Shape, made_by, topological, uniform, variable
from netcli.graph.forms import Elementwise, Loop, Part, Reduction, Reshape, Tuned, View
from netcli.graph.loops import Body, fresh_variable
from netcli.ops.arguments import replace_at
from netcli.ops.gather_scatter import (
    bounds_checked,
    gather,
    gather_rows,
    positions,
    put_rows,
    scatter_op,
    scatter_sum,
)
from netcli.system.ranks import Ranks

# This rank's first row. It is a run-time value, so ranks with equal shards have the same kernels.
SHARD_START = variable("settings/shard_start", (), np.int64)
# A replicated value's shard is computed from shards of its inputs to this depth, and then sliced.
MAX_PUSHDOWN_DEPTH = 40
LAG_BYTES = 2**22  # about so much is computed between an update and the all-gather of its result


@dataclass(frozen=True)
class DataParallel(Partition):
    shards_weights: bool = False

    @staticmethod
    def of(ranks: Ranks, variables: Collection[Node], shards_weights: bool) -> "DataParallel":
        """Shard those of `variables` that are large."""
        flat = {x.attributes["name"]: Mesh(0, ranks.count).flat_shard(x) for x in variables}
        bounds = {name: ranks.shard_bounds(each.rows) for name, each in flat.items() if each}
        return DataParallel(ranks, bounds, shards_weights)

    @property
    def name(self) -> str:
        return "weights" if self.shards_weights else "optimizer"

    def local_rows(self, batch: int) -> range:
        return self.ranks.shard_range(batch)

    def local_program(self, program: Program, batch: int) -> LocalProgram:
        """The result also reads `SHARD_START`."""
        results = expand_to_primitives(program.results)
        variables = (x for x in topological([*results, *program.updates]) if x.op is variable)
        local = {x: own for x in variables if (own := self.local_variable(x)) is not x}
        placements = {x: FlatShard(self.bounds[x.attributes["name"]][-1]) for x in local}
        mesh, context = Mesh(batch, self.ranks.count, self.shards_weights), _Context(self.ranks)
        wanted = [REPLICATE] * len(program.outputs)
        wanted += [placements.get(x, REPLICATE) for x in program.updates]  # type: ignore[misc]
        values = _Partitioner(context, mesh, SHARD_START, results, placements, local).build(wanted)
        count, invariant = len(program.outputs), {local.get(x, x) for x in program.invariant}
        updates = dict(zip((local.get(x, x) for x in program.updates), values[count:], strict=True))
        return LocalProgram(Program(values[:count], updates, invariant), context.all_gather_origins)


@dataclass
class _Context:
    """What a program's partitioner shares with those of its loops."""

    ranks: Ranks
    all_gather_origins: list[Origin] = field(default_factory=list)
    tags: Iterator[int] = field(default_factory=itertools.count)


class _Partitioner:
    """Builds the local form of a program or of a loop's body.

    `variables` gives each variable's placement, and `local_variables` its replacement on this rank.
    """

    def __init__(
        self,
        context: _Context,
        mesh: Mesh,
        start_row: Node,
        results: Sequence[Node],
        variables: Mapping[Node, Placement],
        local_variables: Mapping[Node, Node],
    ) -> None:
        self._context, self._ranks, self._mesh = context, context.ranks, mesh
        self._start_row, self._rows = start_row, self._ranks.shard_range(mesh.batch)
        self._results, self.strategies = results, infer_strategies(results, mesh, variables)
        self._values = {(x, variables[x], False): local for x, local in local_variables.items()}
        self._sum = functools.cache(lambda x: self._exchange(collectives.all_reduce, x.shape, x))
        # Sharded weights, and views of them, which the backward pass gathers for itself.
        self._regathered: set[Node] = set()
        self._is_backward = False
        for node, strategy in self.strategies.items() if mesh.shards_weights else ():
            is_view = isinstance(node.op.form, View | Reshape) and len(node.inputs) == 1
            if isinstance(strategy.result, FlatShard) or (
                is_view and node.inputs[0] in self._regathered
            ):
                self._regathered.add(node)

    def build(self, wanted: Sequence[Placement]) -> list[Node]:
        """Return the results under these placements.

        Nodes are built in the order in which they can run, and a collective when the first needs
        it. So the tags follow the layers, forward and then back.
        """
        times = self._times()
        tasks = [(times[x], x, each.result) for x, each in self.strategies.items()]
        # A result is gathered some layers later, so that the exchange before it has time to end.
        for x, each in zip(self._results, wanted, strict=True):
            tasks.append((times[x] + 1.5 + LAG_BYTES // max(x.nbytes, 1), x, each))
        for time, node, placement in sorted(tasks, key=lambda task: task[0]):
            is_on_demand = placement is REPLICATE and node in self._regathered
            if time != times[node] or not is_on_demand:
                self._is_backward = bool(node.origin.work)
                self._value(node, placement)
        return [*map(self._value, self._results, wanted)]

    def _times(self) -> dict[Node, float]:
        """Count the products, loops and exchanges on the longest path to each node."""
        times: dict[Node, float] = {}
        for node, strategy in self.strategies.items():
            pairs = zip(node.inputs, strategy.inputs, strict=True)
            ready = (times[x] + (self.strategies[x].result not in (y, REPLICATE)) for x, y in pairs)
            is_heavy = isinstance(node.op.form, Tuned | Loop) or node.op in KEPT_COMPOSITES
            times[node] = max(ready, default=0) + is_heavy
        return times

    def _value(self, node: Node, placement: Placement, depth: int = 0) -> Node:
        """Return this rank's local value of `node` under `placement`."""
        is_copy = node in self._regathered and not isinstance(placement, FlatShard)
        if (key := (node, placement, is_copy and self._is_backward)) not in self._values:
            with made_by(node.origin):
                if placement == (strategy := self.strategies[node]).result:
                    self._values[key] = self._build_local(node, strategy)
                else:
                    self._values[key] = self._reshard(node, placement, depth)
        return self._values[key]

    def _reshard(self, node: Node, placement: Placement, depth: int) -> Node:
        inferred = self.strategies[node].result
        if node.op is uniform:  # only a zero is ever requested as a partial sum
            return uniform(node.attributes["value"], self._local_shape(node, placement), node.dtype)
        if placement is REPLICATE:
            return self._replicate(node, inferred)
        assert isinstance(placement, Shard | FlatShard)
        if isinstance(placement, FlatShard) and inferred is PARTIAL:
            shape, bounds = self._local_shape(node, placement), self._bounds(node, placement)
            partial = self._value(node, PARTIAL)
            return self._exchange(collectives.reduce_scatter, shape, partial, bounds=bounds)
        if node.op.name == "_positions" and isinstance(placement, Shard) and placement.outer == 1:
            return self._positions(placement.inner, node)
        if depth < MAX_PUSHDOWN_DEPTH and (strategy := self._pushdown(node, placement)):
            return self._build_local(node, strategy, depth + 1)
        return self._take_shard(self._value(node, REPLICATE), placement)

    def _pushdown(self, node: Node, shard: Shard | FlatShard) -> Strategy | None:
        """Return a way to compute just this shard of a value that would be replicated."""
        strategy = self.strategies[node]
        if any(each is not REPLICATE for each in (strategy.result, *strategy.inputs)):
            return None
        if isinstance(shard, Shard):
            return strategy_for_shard(node, shard)
        if node.op is ops.broadcast_to and node.inputs[0].size == 1:
            return Strategy(shard, [REPLICATE])
        is_alike = isinstance(node.op.form, Elementwise | Reshape)
        return Strategy(shard, [shard] * len(node.inputs)) if is_alike else None

    def _build_local(self, node: Node, strategy: Strategy, depth: int = 0) -> Node:
        inputs = [self._value(*x, depth) for x in zip(node.inputs, strategy.inputs, strict=True)]
        shape, form = self._local_shape(node, strategy.result), node.op.form
        if isinstance(form, Loop):
            return self._loop(node, strategy, inputs)
        flat = [x for x in (strategy.result, *strategy.inputs) if isinstance(x, FlatShard)]
        if not flat or isinstance(form, Elementwise | Part):
            return with_local_inputs(node, strategy, inputs, shape)
        if isinstance(form, Reduction):
            return ops.reshape(node.op(inputs[0], (0, 1)), shape)
        if isinstance(form, Reshape):
            return inputs[0]
        if node.op is ops.broadcast_to:
            return ops.broadcast_to(ops.reshape(inputs[0], ()), shape)
        return ops.reshape(self._table_op(node, strategy, inputs, flat[0].rows), shape)

    def _table_op(self, node: Node, strategy: Strategy, inputs: Sequence[Node], rows: int) -> Node:
        """Gather from, scatter to or write to a table that is sharded by its `rows`."""
        bounds, own = self._ranks.shard_bounds(rows), self._ranks.shard_range(rows)
        indices = ops.reshape(inputs[1], -1)
        if node.op is gather_rows:
            shape, checked = (indices.size, node.shape[-1]), bounds_checked("gather", indices, rows)
            return self._exchange(collectives.look_up, shape, inputs[0], checked, bounds=bounds)
        values = ops.reshape(inputs[0 if node.op is scatter_op else 2], (indices.size, -1))
        if isinstance(strategy.inputs[1], Shard):  # each row goes to the rank that holds its index

            def routed(x: Node) -> Node:
                shape = node.inputs[1].size, *x.shape[1:]
                return self._exchange(collectives.route, shape, x, inputs[1], bounds=bounds)

            values, indices = routed(values), routed(indices + 1) - 1
        if node.op is scatter_op:
            return scatter_op(values[None], (indices - own.start)[None], len(own))
        return put_rows(inputs[0], indices - own.start, values)

    def _loop(self, loop: Node, strategy: Strategy, inputs: Sequence[Node]) -> Node:
        body: Body = loop.attributes["body"]
        variables = body_placements(body, strategy.inputs)
        results, count = expand_to_primitives(body.results), len(body.carries)
        local = {x: fresh_variable(self._local_shape(x, y), x.dtype) for x, y in variables.items()}
        start_row, mesh = fresh_variable((), self._start_row.dtype), self._mesh.within(body)
        inner = _Partitioner(self._context, mesh, start_row, results, variables, local)
        outputs = [output_placement(inner.strategies[x].result) for x in results[count:]]
        values = inner.build([*strategy.inputs[:count], *outputs])
        body = replace(
            body,
            carries=tuple(local[x] for x in body.carries),
            slices=tuple(local[x] for x in body.slices),
            shared=(*(local[x] for x in body.shared), start_row),
            next_carries=tuple(values[:count]),
            outputs=tuple(values[count:]),
        )
        result: Node = loop.op(*inputs, self._start_row, body=body)
        return result

    def _local_shape(self, node: Node, placement: Placement) -> Shape:
        if isinstance(placement, FlatShard):
            return len(self._ranks.shard_range(placement.rows)), node.size // placement.rows
        if isinstance(placement, Shard):
            return placement.local_shape(node.shape, len(self._rows))
        return node.shape

    def _bounds(self, node: Node, shard: FlatShard) -> tuple[int, ...]:
        """Return each rank's first element, and then their number."""
        return tuple(node.size // shard.rows * row for row in self._ranks.shard_bounds(shard.rows))

    def _exchange(self, op: Op[Node], shape: Shape, *inputs: Node, **attributes: Any) -> Node:
        """Return a collective whose result has the dtype of its first input."""
        tag, dtype = next(self._context.tags), inputs[0].dtype
        return op(*inputs, shape=shape, dtype=dtype, ranks=self._ranks, tag=tag, **attributes)

    def _replicate(self, node: Node, placement: Placement) -> Node:
        local = self._value(node, placement)
        if isinstance(placement, FlatShard):
            bounds = self._bounds(node, placement)
            return self._exchange(collectives.all_gather, node.shape, local, bounds=bounds)
        if isinstance(placement, Shard):
            return self._gather_rows(local, placement)
        return self._all_reduce(local)

    def _all_reduce(self, partial: Node) -> Node:
        """Sum over the ranks, once per buffer even if it is read in several shapes."""
        return ops.reshape(self._sum(storage(partial)), partial.shape)

    def _positions(self, inner: int = 1, like: Node = SHARD_START) -> Node:
        """Return the global positions of this rank's rows, or of their `inner` elements each."""
        start = ops.astype(self._start_row * inner, like.dtype)
        return positions(len(self._rows) * inner, dtype=like.dtype) + start

    def _take_shard(self, full: Node, shard: Shard | FlatShard) -> Node:
        if isinstance(shard, FlatShard):
            own = self._ranks.shard_range(shard.rows)
            return ops.reshape(full, (shard.rows, -1))[own.start : own.stop]
        by_row = replace_at(full.shape, shard.axis, shard.outer, self._mesh.batch, shard.inner)
        rows = gather("shard", ops.reshape(full, by_row), self._positions(), shard.axis + 1)
        return ops.reshape(rows, self._local_shape(full, shard))

    def _gather_rows(self, rows: Node, shard: Shard) -> Node:
        """Collect every rank's rows: each scatters its own into zeros, and those are summed."""
        self._context.all_gather_origins.append(rows.origin)
        by_row = replace_at(rows.shape, shard.axis, shard.outer, len(self._rows), shard.inner)
        numbers = ops.reshape(rows if rows.dtype != bool else ops.astype(rows, np.uint8), by_row)
        spread = scatter_sum("shard", numbers, self._positions(), self._mesh.batch, shard.axis + 1)
        full = ops.reshape(self._all_reduce(spread), replace_at(rows.shape, shard.axis, -1))
        return ops.astype(full, rows.dtype)
