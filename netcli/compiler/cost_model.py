"""The cost model: rough times in vector instructions, only ever compared with one another."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from netcli.compiler.kernels import Kernel
from netcli.graph import Node
from netcli.system.machine import level_two_cache_bytes

# Half of the second-level cache. Blocking follows it, but the order of no sum does.
CACHE_BYTES = min(max((level_two_cache_bytes() or 0) // 2, 256 * 1024), 1024 * 1024)
THREAD_COST = 1000  # of handing work to one more thread and waiting for it
BARRIER_COST = 2000
BYTES_PER_INSTRUCTION = 32  # of memory traffic, per doubling of an array's size past the cache


def useful_threads(work: int, limit: int) -> int:
    """Return the thread count that best trades `THREAD_COST` against the work per thread."""
    return max(1, min(limit, math.isqrt(work // THREAD_COST)))


@dataclass(frozen=True)
class CostEstimate:
    """The cost of kernels that run as one fusion group, each thread on its own blocks."""

    work: int = 0
    chunks: int = 1  # the maximum over the kernels
    common_blocks: int = 0  # the block count common to the intermediates, or 0 if there are none
    iterations: int = 1  # above 1 if the group is the whole body of a loop

    @staticmethod
    def of(kernel: Kernel) -> "CostEstimate":
        return CostEstimate(kernel.code.work, kernel.code.chunks)

    @staticmethod
    def of_intermediates(blocks: Mapping[Node, int]) -> "CostEstimate":
        """Return an estimate with no work, which only constrains the block count."""
        return CostEstimate(common_blocks=math.gcd(*blocks.values()))

    def __add__(self, other: "CostEstimate") -> "CostEstimate":
        work, chunks = self.work + other.work, max(self.chunks, other.chunks)
        return CostEstimate(work, chunks, math.gcd(self.common_blocks, other.common_blocks))

    @property
    def blocks(self) -> int:
        """The number of independent blocks that the group splits into."""
        return self.common_blocks or self.chunks

    def shard_count(self, threads: int) -> int:
        """Return how many threads are worth their overhead and shorten the longest shard."""
        limit = useful_threads(self.iterations * self.work, threads)
        return math.ceil(self.blocks / math.ceil(self.blocks / limit))

    def time(self, threads: int, received: Iterable[Node] = ()) -> float:
        """Return the run time, including reading `received` from an earlier barrier group."""
        traffic = sum(x.nbytes * math.log2(1 + x.nbytes / CACHE_BYTES) for x in received)
        work = self.work + traffic / BYTES_PER_INSTRUCTION
        return work * math.ceil(self.blocks / self.shard_count(threads)) / self.blocks
