"""Estimates of time, in vector instructions: rough, and only ever compared with one another."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from netcli.compiler.kernels import Kernel
from netcli.graph import Node

CACHE_BYTES = 256 * 1024  # half of a small second-level cache
THREAD_COST = 1000  # of each thread that is given work, and then waited for
BARRIER_COST = 2000
BYTES_PER_INSTRUCTION = 32  # in passing an array on, for each doubling of its size past the cache


def useful_threads(work: int, limit: int) -> int:
    """Their cost grows with their number, as each one's share of the work shrinks."""
    return max(1, min(limit, math.isqrt(work // THREAD_COST)))


@dataclass(frozen=True)
class CostEstimate:
    """Of some kernels that run together, each thread on its own slabs."""

    work: int = 0
    chunks: int = 1  # the most that any has
    common_blocks: int = (
        0  # the slabs that all the arrays passed between them keep to, or 0 for none
    )
    iterations: int = 1  # as the whole body of a loop

    @staticmethod
    def of(kernel: Kernel) -> "CostEstimate":
        return CostEstimate(kernel.code.work, kernel.code.chunks)

    @staticmethod
    def of_intermediates(blocks: Mapping[Node, int]) -> "CostEstimate":
        return CostEstimate(common_blocks=math.gcd(*blocks.values()))

    def __add__(self, other: "CostEstimate") -> "CostEstimate":
        work, chunks = self.work + other.work, max(self.chunks, other.chunks)
        return CostEstimate(work, chunks, math.gcd(self.common_blocks, other.common_blocks))

    @property
    def blocks(self) -> int:
        """Into how many pieces it can be cut."""
        return self.common_blocks or self.chunks

    def shard_count(self, threads: int) -> int:
        """How many threads repay their cost, and shorten the longest share."""
        limit = useful_threads(self.iterations * self.work, threads)
        return math.ceil(self.blocks / math.ceil(self.blocks / limit))

    def time(self, threads: int, received: Iterable[Node] = ()) -> float:
        """With that of reading the arrays `received` whole from an earlier wave."""
        traffic = sum(x.nbytes * math.log2(1 + x.nbytes / CACHE_BYTES) for x in received)
        work = self.work + traffic / BYTES_PER_INSTRUCTION
        return work * math.ceil(self.blocks / self.shard_count(threads)) / self.blocks
