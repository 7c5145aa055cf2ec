"""Parallelism as compiler passes, which derive one rank's program from that of a single process.

They propagate the batch axis through the primitives, so layers and losses need not know of ranks,
and every program computes what it does in one process.
"""

from netcli.compiler.sharding.data_parallel import SHARD_START, DataParallel
from netcli.compiler.sharding.partition import Partition
from netcli.compiler.sharding.pipeline import Pipeline
from netcli.compiler.sharding.placement import mark_batch

__all__ = ["SHARD_START", "DataParallel", "Partition", "Pipeline", "mark_batch"]
