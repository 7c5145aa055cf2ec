"""Ranks that a launcher such as `mpiexec` or `srun` started, joined through mpi4py."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from netcli.errors import input_error
from netcli.extras import from_extra
from netcli.interrupts import uninterrupted
from netcli.machine import allowed_cores, usable_cores
from netcli.ranks import Ranks, Value

# Of MPICH, Intel MPI and `srun --mpi=pmi2`; of Open MPI; and of `srun --mpi=pmix`.
SIZE_VARIABLES = "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"
NAP_SECONDS = 1e-5
GRACE_SECONDS = 3.0  # for the other ranks to fail too, as they do at a mistake in the config


class FirstRankFailed(Exception):
    """That rank tells why."""


def launched_ranks() -> int:
    """Known without loading MPI. Tasks that `srun` gave no MPI interface are independent."""
    names = SIZE_VARIABLES if "PMIX_RANK" in os.environ else SIZE_VARIABLES[:2]
    return next((int(os.environ[name]) for name in names if name in os.environ), 1)


def _wait(request: Any, most_seconds: float = math.inf) -> bool:
    """Whether it finished in time."""
    deadline = time.monotonic() + most_seconds
    while not (is_done := bool(request.Test())) and time.monotonic() < deadline:
        time.sleep(NAP_SECONDS)
    return is_done


class MpiRanks(Ranks):
    def __init__(self) -> None:
        with from_extra("mpi", "training on several ranks"):
            import mpi4py
        mpi4py.rc.thread_level = "funneled"  # only the main thread calls it
        try:
            from mpi4py import MPI
            from mpi4py.util.pkl5 import Intracomm  # which lifts the limit of 2 GB on an object
        except (ImportError, RuntimeError) as error:
            cure = "load your cluster's MPI, or run `pip install mpich`"
            raise input_error(f"mpi4py finds no MPI library: {error}", help=cure) from None
        self._mpi, self._world = MPI, Intracomm(MPI.COMM_WORLD)
        self.index, self.count = self._world.rank, self._world.size
        if self.count != launched_ranks():
            message = f"{launched_ranks()} ranks were launched, but MPI has joined {self.count}"
            raise input_error(message, help="use the mpiexec of the MPI library that mpi4py loads")
        self._failures = self._world.Dup()  # apart, since the others may be in any collective
        self._stops: list[int] = []
        self._is_ending = False  # as all have agreed, so any wait for the first rank will end

        host = self._world.Split_type(MPI.COMM_TYPE_SHARED)
        neighbours = host.allgather(allowed_cores())
        self.on_this_host = len(neighbours)
        shared = usable_cores(among=set[int]().union(*neighbours))
        self.cores = max(1, min(usable_cores(), shared // len(neighbours)))
        self._is_crowded = any(self._world.allgather(len(neighbours) > shared))

    def add_up(self, array: np.ndarray) -> None:
        self._combine(array, self._mpi.SUM)

    def most(self, number: float) -> float:
        self._combine(cell := np.array([number], float), self._mpi.MAX)
        return float(cell[0])

    def _combine(self, array: np.ndarray, operation: Any) -> None:
        """MPI waits by spinning, which would starve the very rank that it waits for of a core."""
        if self._is_crowded:
            _wait(self._world.Iallreduce(self._mpi.IN_PLACE, array, operation))
        else:
            self._world.Allreduce(self._mpi.IN_PLACE, array, operation)

    def gathered(self, value: Value) -> list[Value]:
        self.most(0)  # so that any long wait is a polite one
        return self._world.allgather(value)

    def from_first(self, function: Callable[[], Value]) -> Value:
        answers: list[Value] = []
        try:
            answers += [function()] if self.is_first else []
        finally:
            self.most(0)
            shared: list[Value] = self._world.bcast(answers)
        if not shared:
            self._is_ending = True
            raise FirstRankFailed
        return shared[0]

    @contextmanager
    def holding_stops(self) -> Iterator[None]:
        with uninterrupted() as self._stops:
            yield

    def heed_stops(self) -> None:
        if self.most(len(self._stops)):
            self._stops.clear()
            self._is_ending = True
            raise KeyboardInterrupt

    def have_all_failed(self) -> bool:
        """Asked by a rank that has. If not, the others are waiting for it, and always will."""
        return _wait(self._failures.Ibarrier(), math.inf if self._is_ending else GRACE_SECONDS)

    def abort(self, status: int) -> NoReturn:
        self._world.Abort(status)
