"""The processes that train one model together, and their collective operations.

Every rank must call the collectives, and in the same order.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import numpy as np

Value = TypeVar("Value")


class Ranks:
    """The process group of a single process. `MpiRanks` overrides it for several."""

    index, count = 0, 1
    local_count = 1  # the ranks on this host
    cores: int | None = None  # this rank's part of the host's cores, under MPI

    @property
    def is_root(self) -> bool:
        """Whether this is rank 0, the only one that prints and uses the run's folder."""
        return self.index == 0

    def shard_range(self, rows: int) -> range:
        """Return which of `rows` rows belong to this rank."""
        return range(rows * self.index // self.count, rows * (self.index + 1) // self.count)

    def all_reduce_sum(self, array: np.ndarray) -> None:
        """Sum `array` over the ranks, in place."""

    def all_reduce_max(self, number: float) -> float:
        return number

    def all_gather(self, value: Value) -> list[Value]:
        return [value]

    def run_and_broadcast(self, function: Callable[[], Value]) -> Value:
        """Call `function` on rank 0 and return its result on all. If it raises, all ranks do."""
        return function()

    def defer_interrupts(self) -> AbstractContextManager[object]:
        """Hold stop signals until `check_interrupts`, so that all ranks stop at the same step."""
        return nullcontext()

    def check_interrupts(self) -> None:
        """Raise `KeyboardInterrupt` on every rank if any has a deferred stop signal."""


SINGLE_PROCESS = Ranks()
