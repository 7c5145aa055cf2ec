"""Estimates of time, in vector instructions: rough, and only ever compared with one another."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from netcli.compiler.kernels import Kernel
from netcli.graph import Node

CACHE_BYTES = 256 * 1024  # half of a small second-level cache
THREAD_COST = 1000  # of each thread that is given work, and then waited for
BARRIER_COST = 2000
BYTES_AN_INSTRUCTION = 32  # in passing an array on, for each doubling of its size past the cache


def threads_for(work: int, most: int) -> int:
    """Their cost grows with their number, as each one's share of the work shrinks."""
    return max(1, min(most, math.isqrt(work // THREAD_COST)))


@dataclass(frozen=True)
class Effort:
    """Of some kernels that run together, each thread on its own slabs."""

    work: int = 0
    chunks: int = 1  # the most that any has
    agreed: int = 0  # the slabs that all the arrays passed between them keep to, or 0 for none
    turns: int = 1  # as the whole body of a loop

    @staticmethod
    def of(kernel: Kernel) -> "Effort":
        return Effort(kernel.code.work, kernel.code.chunks)

    @staticmethod
    def of_passing(slabs: Mapping[Node, int]) -> "Effort":
        return Effort(agreed=math.gcd(*slabs.values()))

    def __add__(self, other: "Effort") -> "Effort":
        work, chunks = self.work + other.work, max(self.chunks, other.chunks)
        return Effort(work, chunks, math.gcd(self.agreed, other.agreed))

    @property
    def slabs(self) -> int:
        """Into how many pieces it can be cut."""
        return self.agreed or self.chunks

    def shares(self, threads: int) -> int:
        """How many threads repay their cost, and shorten the longest share."""
        most = threads_for(self.turns * self.work, threads)
        return math.ceil(self.slabs / math.ceil(self.slabs / most))

    def time(self, threads: int, received: Iterable[Node] = ()) -> float:
        """With that of reading the arrays `received` whole from an earlier wave."""
        traffic = sum(x.nbytes * math.log2(1 + x.nbytes / CACHE_BYTES) for x in received)
        work = self.work + traffic / BYTES_AN_INSTRUCTION
        return work * math.ceil(self.slabs / self.shares(threads)) / self.slabs
