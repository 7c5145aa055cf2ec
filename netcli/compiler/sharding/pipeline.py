"""Pipeline parallelism: each rank holds some consecutive layers, and passes activations on.

Whatever has a row for each row of the batch is computed a micro-batch at a time, so that the stages
work at once. Every sum over rows is taken over the whole batch. So batch norm is exact, and a
weight's gradient is one large product, which fills the time in which its stage would be idle
(Qi et al., 2024).
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from netcli import ops
from netcli.compiler import collectives
from netcli.compiler.sharding.partition import LocalProgram, Partition
from netcli.compiler.sharding.placement import (
    Mesh,
    Shard,
    expand_to_primitives,
    infer_strategies,
    with_local_inputs,
)
from netcli.compiler.sharding.stages import Stages, assign_stages, cut_into_stages, is_free_view
from netcli.compiler.sharding.step_time import NOMINAL, Speeds, step_seconds
from netcli.graph import Node, Op, Program, made_by, topological, uniform, variable
from netcli.graph.forms import Part
from netcli.ops.arguments import replace_at
from netcli.ops.slicing import index_axis
from netcli.system.ranks import Ranks

MICRO_BATCHES = (1, 2, 4, 8, 16)
MIN_GAIN = 1.05  # from twice as many micro-batches, each of which adds to the time to compile

_transfer: Op[Node] = Op(
    "_transfer",
    "`x`, moved from the rank `source` to `target`. It becomes a send and a receive.",
    lambda x, **attributes: Node.of(_transfer, [x], x.shape, x.dtype, **attributes),
)


@dataclass(frozen=True)
class Pipeline(Partition):
    stages: Stages = field(default_factory=dict)
    micro_batches: int = 1

    @staticmethod
    def of(
        ranks: Ranks, program: Program, batch: int, layers: Mapping[str, str]
    ) -> "Pipeline | None":
        """`layers` names each variable's layer. Return None if there are fewer than the ranks."""
        expanded = program.with_results(expand_to_primitives(program.results))
        if not (stages := cut_into_stages(expanded, layers, ranks.count)):
            return None
        bounds = {
            name: tuple(int(rank > stage) for rank in range(ranks.count + 1))
            for name, stage in stages.items()
        }
        best = Pipeline(ranks, bounds, stages)
        seconds = best.step_seconds(program, batch, NOMINAL)
        for count in (count for count in MICRO_BATCHES[1:] if count <= batch):
            finer = replace(best, micro_batches=count)
            if MIN_GAIN * (own := finer.step_seconds(program, batch, NOMINAL)) > seconds:
                break
            best, seconds = finer, own
        return best

    @property
    def name(self) -> str:
        return "pipeline"

    def step_seconds(self, program: Program, batch: int, speeds: Speeds) -> float:
        splitter = _Splitter(self, program, batch)
        return step_seconds([*map(splitter.program_of, range(self.ranks.count))], speeds)

    def local_program(self, program: Program, batch: int) -> LocalProgram:
        return LocalProgram(_Splitter(self, program, batch).program_of(self.ranks.index), [])


class _Splitter:
    """Builds one graph of all the stages and micro-batches, and cuts each rank's out of it."""

    def __init__(self, pipeline: Pipeline, program: Program, batch: int) -> None:
        self._pipeline, self._batch = pipeline, batch
        self._program = program.with_results(expand_to_primitives(program.results))
        self._stages = assign_stages(self._program, pipeline.stages)
        self._strategies = infer_strategies(self._program.results, Mesh(batch), {})
        count = min(pipeline.micro_batches, batch)
        self._micro_batches = [
            range(batch * i // count, batch * (i + 1) // count) for i in range(count)
        ]
        self._values: dict[tuple[Node, int | None, Shard | None, int], Node] = {}
        for node in (x for x in self._strategies if not (x in self._stages and is_free_view(x))):
            shard = self._shard_of(node)
            for number in range(count if shard else 1):
                self._value(node, self._stages.get(node), shard, number)

        # A variable's next value is needed on its stage. Any other result is shared afterwards.
        owners = [pipeline.stages.get(x.attributes["name"]) for x in program.updates]
        self._owners = [None] * len(program.outputs) + owners
        self._homes = [
            self._stages.get(x) if owner is None else owner
            for x, owner in zip(self._program.results, self._owners, strict=True)
        ]
        self._results = [*map(self._value, self._program.results, self._homes)]
        self._tags = _order_transfers(self._results)

    def _shard_of(self, node: Node) -> Shard | None:
        """A loop runs on the whole batch."""
        result = self._strategies[node].result
        return result if isinstance(result, Shard) and not isinstance(node.op.form, Part) else None

    def _value(
        self, node: Node, stage: int | None, shard: Shard | None = None, number: int = 0
    ) -> Node:
        """Return `node` on a stage: all of it, or with a `shard`, its micro-batch `number`."""
        stage = stage if node in self._stages else None
        if (key := (node, stage, shard, number if shard else 0)) not in self._values:
            with made_by(node.origin):
                self._values[key] = self._build(node, stage, shard, number)
        return self._values[key]

    def _build(self, node: Node, stage: int | None, shard: Shard | None, number: int) -> Node:
        own, rows = self._shard_of(node), self._micro_batches[number]
        if shard and shard != own:
            return self._rows_of(self._value(node, stage), shard, rows)
        if own and not shard:
            return self._joined(node, stage, own)
        if isinstance(node.op.form, Part):  # it is where its loop is
            home = self._stages.get(node.inputs[0])
        else:
            home = stage if is_free_view(node) else self._stages.get(node)
        if home != stage:
            moved = self._value(node, home, shard, number)
            return _transfer(moved, source=home, target=stage, micro_batch=number)
        if node.op is variable:
            return ops.reshape(self._pipeline.local_variable(node, stage), node.shape)
        if not shard:
            return node.with_inputs([self._value(x, stage) for x in node.inputs])
        strategy = self._strategies[node]
        inputs = [
            self._value(x, stage, each if isinstance(each, Shard) else None, number)
            for x, each in zip(node.inputs, strategy.inputs, strict=True)
        ]
        return with_local_inputs(node, strategy, inputs, shard.local_shape(node.shape, len(rows)))

    def _rows_of(self, whole: Node, shard: Shard, rows: range) -> Node:
        shape = shard.local_shape(whole.shape, len(rows))
        if whole.op is uniform:
            return uniform(whole.attributes["value"], shape, whole.dtype)
        by_row = replace_at(whole.shape, shard.axis, shard.outer, self._batch, shard.inner)
        own = index_axis(ops.reshape(whole, by_row), shard.axis + 1, slice(rows.start, rows.stop))
        return ops.reshape(own, shape)

    def _joined(self, node: Node, stage: int | None, shard: Shard) -> Node:
        if is_free_view(node):  # so that a product reads its operand transposed, not a copy
            return node.with_inputs([self._value(node.inputs[0], stage)])
        by_row = replace_at(node.shape, shard.axis, shard.outer, -1, shard.inner)
        parts = (self._value(node, stage, shard, i) for i in range(len(self._micro_batches)))
        joined = ops.concat([ops.reshape(x, by_row) for x in parts], shard.axis + 1)
        return ops.reshape(joined, node.shape)

    def program_of(self, rank: int) -> Program:
        ranks, local = self._pipeline.ranks, dict[Node, Node]()
        sends = [x for x in self._tags if x.attributes["source"] == rank]
        own = [
            x for x, home in zip(self._results, self._homes, strict=True) if home in (None, rank)
        ]
        roots = [*own, *(x.inputs[0] for x in sends)]
        for node in topological(roots, lambda x: () if x.op is _transfer else x.inputs):
            if node.op is _transfer:
                like = {"shape": node.shape, "dtype": node.dtype, "tag": self._tags[node]}
                with made_by(node.origin):
                    source = node.attributes["source"]
                    local[node] = collectives.receive(ranks=ranks, source=source, **like)
            else:
                local[node] = node.with_inputs([local[x] for x in node.inputs])
        tokens = [
            collectives.send(
                local[x.inputs[0]],
                shape=(),
                dtype=np.dtype(np.int32),
                ranks=ranks,
                target=x.attributes["target"],
                tag=self._tags[x],
            )
            for x in sends
        ]

        # A receive must outlast any simplification too, since its sender knows of none.
        tokens += [ops.reshape(local[x], -1)[:1] for x in local if x.op is _transfer]

        tags, values = itertools.count(len(self._tags)), list[Node | None]()
        for x, home, owner in zip(self._results, self._homes, self._owners, strict=True):
            value = local[x] if home in (None, rank) else None
            if home is not None and owner is None:  # the sum of the value and the others' zeros
                term = uniform(0, x.shape, x.dtype) if value is None else value
                like = {"shape": x.shape, "dtype": x.dtype, "tag": next(tags)}
                value = collectives.all_reduce(term, ranks=ranks, **like)
            values.append(value)
        count, held = len(self._program.outputs), self._pipeline.local_variable
        updates = {
            held(x, rank): ops.reshape(value, held(x, rank).shape)
            for x, value in zip(self._program.updates, values[count:], strict=True)
            if value is not None
        }
        outputs = [x for x in values[:count] if x is not None]
        return Program(
            [*outputs, *tokens], updates, {held(x, rank) for x in self._program.invariant}
        )


def _order_transfers(results: list[Node]) -> dict[Node, int]:
    """Number the transfers in the order in which a full pipeline makes them.

    Each micro-batch is one hop behind the one before. Within a hop's time, a stage first starts to
    receive its next input, and then sends its last output.
    """
    slots: dict[Node, tuple[int, int]] = {}  # the time of each node's last hop, and their number
    for node in (order := topological(results)):
        time, hops = (max((slots[x][i] for x in node.inputs), default=0) for i in range(2))
        if node.op is _transfer:
            time, hops = max(time, node.attributes["micro_batch"]) + 1, hops + 1
        slots[node] = time, hops
    transfers = (x for x in order if x.op is _transfer)
    ordered = sorted(transfers, key=lambda x: (*slots[x], x.attributes["micro_batch"]))
    return {node: number for number, node in enumerate(ordered)}
