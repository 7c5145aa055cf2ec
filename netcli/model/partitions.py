"""The ways to divide a model's state among ranks. Its variables' names say what each one is."""

import re
from collections.abc import Sequence

from netcli.compiler.sharding import DataParallel, Partition, Pipeline, mark_batch
from netcli.graph import Node, Program, substitute, topological, variable
from netcli.ops.gather_scatter import gather, positions
from netcli.system.ranks import Ranks

_OPTIMIZER_STATE = re.compile(r"optimizer/(?:phase_\d+/)?(.+)/[^/]+")
_ROW_VARIABLES = ("batch/inputs/", "batch/targets/", "batch/features/")


def data_parallel(ranks: Ranks, states: Sequence[Node], shards_weights: bool) -> Partition:
    """Shard the optimizer's state, and perhaps the weights, with which their averages go."""
    if ranks.count == 1:
        return Partition(ranks)
    sharded = [
        x
        for x in states
        if (name := x.attributes["name"]).startswith(("weights/", "optimizer/"))
        if shards_weights or not (name.startswith("weights/") or name.endswith("/average"))
    ]
    return DataParallel.of(ranks, sharded, shards_weights)


def pipeline(ranks: Ranks, states: Sequence[Node], step: Program, batch: int) -> Pipeline | None:
    """Give each rank some layers, with their optimizer's state, if there are enough of them."""
    names = [x.attributes["name"] for x in states]
    layers = {name: name.rpartition("/")[0] for name in names if name.startswith("weights/")}
    for name in names:
        if (found := _OPTIMIZER_STATE.fullmatch(name)) and f"weights/{found[1]}" in layers:
            layers[name] = layers[f"weights/{found[1]}"]
    return Pipeline.of(ranks, step, batch, layers)


def with_marked_batch(program: Program, batch: int) -> Program:
    """Mark the rows of a program that is given its batch, so that a partition can divide them."""
    rows = mark_batch(positions(batch))
    variables = (x for x in topological(program.results) if x.op is variable)
    given = (x for x in variables if x.attributes["name"].startswith(_ROW_VARIABLES))
    return program.with_results(
        substitute(program.results, {x: gather("batch", x, rows) for x in given})
    )
