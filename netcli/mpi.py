"""Ranks that a launcher such as `mpiexec` or `srun` started, joined through mpi4py."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import numpy as np

from netcli.errors import input_error
from netcli.extras import from_extra
from netcli.interrupts import uninterrupted
from netcli.machine import allowed_cores, usable_cores
from netcli.ranks import Ranks, Value

# Of MPICH, Intel MPI and `srun --mpi=pmi2`; of Open MPI; and of `srun --mpi=pmix`.
SIZE_VARIABLES = "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"
GRACE_SECONDS = 3.0  # for the other ranks to fail too, as they do at a mistake in the config


class FirstRankFailed(Exception):
    """That rank tells why."""


def launched_ranks() -> int:
    """Known without loading MPI. Tasks that `srun` gave no MPI interface are independent."""
    names = SIZE_VARIABLES if "PMIX_RANK" in os.environ else SIZE_VARIABLES[:2]
    return next((int(os.environ[name]) for name in names if name in os.environ), 1)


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

        host = self._world.Split_type(MPI.COMM_TYPE_SHARED)
        neighbours = host.allgather(allowed_cores())
        self.on_this_host = len(neighbours)
        shared = usable_cores(among=set[int]().union(*neighbours))
        self.cores = max(1, min(usable_cores(), shared // len(neighbours)))

    def add_up(self, array: np.ndarray) -> None:
        self._world.Allreduce(self._mpi.IN_PLACE, array)

    def most(self, number: float) -> float:
        self._world.Allreduce(self._mpi.IN_PLACE, cell := np.array([number], float), self._mpi.MAX)
        return float(cell[0])

    def gathered(self, value: Value) -> list[Value]:
        return self._world.allgather(value)

    def from_first(self, function: Callable[[], Value]) -> Value:
        answers: list[Value] = []
        try:
            answers += [function()] if self.is_first else []
        finally:
            answers = self._world.bcast(answers)
        if not answers:
            raise FirstRankFailed
        return answers[0]

    @contextmanager
    def holding_stops(self) -> Iterator[None]:
        with uninterrupted() as self._stops:
            yield

    def heed_stops(self) -> None:
        if self.most(len(self._stops)):
            self._stops.clear()
            raise KeyboardInterrupt

    def have_all_failed(self) -> bool:
        """Asked by a rank that has. If not, the others are waiting for it, and always will."""
        meeting, deadline = self._failures.Ibarrier(), time.monotonic() + GRACE_SECONDS
        while not (has_met := meeting.Test()) and time.monotonic() < deadline:
            time.sleep(0.01)
        return has_met

    def abort(self, status: int) -> NoReturn:
        self._world.Abort(status)
