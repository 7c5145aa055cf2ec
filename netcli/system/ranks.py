"""The processes that train one model together. Usually there is one; `mpi` has several.

Every rank must call these methods, and in the same order.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import numpy as np

Value = TypeVar("Value")


class Ranks:
    index, count = 0, 1
    local_count = 1
    cores: int | None = None  # its part of the host's, if it has neighbours

    @property
    def is_root(self) -> bool:
        """That one alone prints, and touches the run's folder."""
        return self.index == 0

    def shard_range(self, rows: int) -> range:
        return range(rows * self.index // self.count, rows * (self.index + 1) // self.count)

    def all_reduce_sum(self, array: np.ndarray) -> None:
        """In place."""

    def all_reduce_max(self, number: float) -> float:
        return number

    def all_gather(self, value: Value) -> list[Value]:
        return [value]

    def run_and_broadcast(self, function: Callable[[], Value]) -> Value:
        """Only the first rank calls it. If it fails there, it fails everywhere."""
        return function()

    def defer_interrupts(self) -> AbstractContextManager[object]:
        """Inside, Ctrl-C and its kin wait for `check_interrupts`, so that all stop at the same step."""
        return nullcontext()

    def check_interrupts(self) -> None:
        """Raises `KeyboardInterrupt` on every rank, if any is holding a stop."""


SINGLE_PROCESS = Ranks()
