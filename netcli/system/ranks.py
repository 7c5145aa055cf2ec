"""The processes that train one model together, and their collective operations.

Every rank must call the collectives, and in the same order.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import numpy as np

Value = TypeVar("Value")


class RootRankError(Exception):
    """Raised on the other ranks when rank 0 fails. Rank 0 reports the cause."""


def places_by_owner(indices: np.ndarray, bounds: Sequence[int]) -> list[np.ndarray]:
    """Return, for each rank, where `indices` name the rows that it holds."""
    owners = np.searchsorted(bounds[1:], indices, "right")
    ends = np.bincount(owners, minlength=len(bounds) - 1).cumsum()
    return np.split(owners.argsort(kind="stable"), ends[:-1])


class Ranks:
    """The process group of a single process. `MpiRanks` overrides it for several."""

    index, count = 0, 1
    local_count = 1  # the ranks on this host
    cores: int | None = None  # this rank's part of the host's cores, under MPI
    shares_memory = True  # with all the others, so that no network lies between them

    @property
    def is_root(self) -> bool:
        """Whether this is rank 0, the only one that prints and uses the run's folder."""
        return self.index == 0

    def shard_bounds(self, rows: int) -> tuple[int, ...]:
        """Divide `rows` rows evenly. Return each rank's first, and then `rows`."""
        return tuple(rows * index // self.count for index in range(self.count + 1))

    def shard_range(self, rows: int) -> range:
        """Return which of `rows` rows belong to this rank."""
        return range(*self.shard_bounds(rows)[self.index :][:2])

    def all_reduce_sum(self, array: np.ndarray) -> None:
        """Sum `array` over the ranks, in place."""

    def reduce_scatter(self, whole: np.ndarray, own: np.ndarray, bounds: Sequence[int]) -> None:
        """Sum the vector `whole` over the ranks, and put this rank's part of it in `own`."""
        own[...] = whole

    def all_gather_into(self, own: np.ndarray, whole: np.ndarray, bounds: Sequence[int]) -> None:
        """Join the ranks' vectors in `whole`."""
        whole[...] = own

    def all_to_all(self, values: Sequence[Value]) -> list[Value]:
        """Send each rank its element of `values`, and return what each has sent to this one."""
        return [*values]

    def send(self, array: np.ndarray, rank: int) -> None:
        raise NotImplementedError

    def receive(self, array: np.ndarray, rank: int) -> None:
        raise NotImplementedError

    def start(self, communicate: Callable[[], None], nbytes: int) -> None:
        """Call a function that communicates, in the background if possible.

        Such calls run in order, and any other communication first waits for them all.
        """
        communicate()

    def wait(self, pending: int = 0) -> None:
        """Wait for the calls that were started, except for the last `pending`."""

    def all_reduce_max(self, number: float) -> float:
        return number

    def all_gather(self, value: Value) -> list[Value]:
        return [value]

    def run_and_broadcast(self, function: Callable[[], Value]) -> Value:
        """Call `function` on rank 0 and return its result on all. If it raises, all ranks do."""
        return function()

    def root_failure(self) -> RootRankError:
        """Return the error for the other ranks to raise, once they know that rank 0 has failed."""
        return RootRankError()

    def defer_interrupts(self) -> AbstractContextManager[object]:
        """Hold stop signals until `check_interrupts`, so that all ranks stop at the same step."""
        return nullcontext()

    def check_interrupts(self) -> None:
        """Raise `KeyboardInterrupt` on every rank if any has a deferred stop signal."""


SINGLE_PROCESS = Ranks()
