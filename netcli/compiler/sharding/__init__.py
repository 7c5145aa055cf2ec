"""Data parallelism as a compiler pass: derives one rank's program from the whole-batch program.

The pass propagates the batch axis through the primitives, so layers and losses need not know of it.
A sum over rows (a gradient, a batch statistic, the loss) becomes an all-reduce, and any other op
that mixes rows gets an all-gather. So every program computes what it does in one process.
"""

from netcli.compiler.sharding.partitioner import SHARD_START, Sharding, shard_program
from netcli.compiler.sharding.placement import mark_batch

__all__ = ["SHARD_START", "Sharding", "mark_batch", "shard_program"]
