"""Data parallelism, as a pass: one rank's share of a program that was built for the whole batch.

It follows the batch's rows through the primitives, so it needs nothing of a layer or a loss. A sum
over rows (a gradient, a batch statistic, the loss) becomes a sum over the ranks, and whatever else
mixes rows is given all of them. So every program means what it did in one process.
"""

from netcli.compiler.sharding.partitioner import SHARD_START, Sharding, shard_program
from netcli.compiler.sharding.placement import mark_batch

__all__ = ["SHARD_START", "Sharding", "mark_batch", "shard_program"]
