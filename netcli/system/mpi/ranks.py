"""Ranks that a launcher such as `mpiexec` or `srun` started, joined through mpi4py."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NoReturn

import numpy as np

from netcli.errors import input_error
from netcli.system.extras import from_extra
from netcli.system.interrupts import STOP_SIGNALS, uninterrupted
from netcli.system.machine import allowed_cores, usable_cores
from netcli.system.mpi.watchdog import Watchdog
from netcli.system.ranks import Ranks, Value

POLL_SECONDS = 1e-5
GRACE_SECONDS = 3.0  # for the other ranks to fail too, as they do at a mistake in the config
OUTPUT_SECONDS = 0.5  # for the launcher to pass on a last message, which an abort would drop
MAX_MESSAGE_ELEMENTS = 2**30  # before MPI 4, a count is a 32-bit integer


class RootRankError(Exception):
    """Raised on the other ranks when rank 0 fails. Rank 0 reports the cause."""


def _wait(request: Any, timeout: float = math.inf) -> bool:
    """Poll an MPI request, sleeping in between. Return whether it finished within `timeout`."""
    deadline = time.monotonic() + timeout
    while not (is_done := bool(request.Test())) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return is_done


@contextmanager
def _default_signal_handlers() -> Iterator[None]:
    """Let stop signals kill the process. A Python handler cannot run while MPI blocks."""
    handled = [number for number in STOP_SIGNALS if callable(signal.getsignal(number))]
    handlers = {number: signal.signal(number, signal.SIG_DFL) for number in handled}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


class MpiRanks(Ranks):
    def __init__(self, min_count: int) -> None:
        """`min_count` is how many ranks the launcher is known to have started."""
        with _default_signal_handlers():  # there is nothing to save yet
            self._join(min_count)

    def _join(self, min_count: int) -> None:
        with from_extra("mpi", "training on several ranks"):
            import mpi4py
        mpi4py.rc.thread_level = "multiple"  # for the watchdog
        try:
            from mpi4py import MPI
            from mpi4py.util.pkl5 import Intracomm  # which lifts the limit of 2 GB on an object
        except (ImportError, RuntimeError) as error:
            hint = "load your cluster's MPI, or run `pip install mpich`"
            raise input_error(f"mpi4py finds no MPI library: {error}", help=hint) from None
        self._mpi, self._world = MPI, Intracomm(MPI.COMM_WORLD)
        self.index, self.count = self._world.rank, self._world.size
        if self.count < min_count:
            message = f"at least {min_count} ranks were launched, but MPI has joined {self.count}"
            raise input_error(message, help="use the mpiexec of the MPI library that mpi4py loads")
        self._failures = self._world.Dup()  # separate, as the others may be in any collective
        self._watchdog = Watchdog(MPI)
        self._pending_signals: list[int] = []
        self._is_ending = False  # set once all ranks agree to stop, so waiting for rank 0 is safe

        host = self._world.Split_type(MPI.COMM_TYPE_SHARED)
        neighbours = host.allgather(allowed_cores())
        self.local_count = len(neighbours)
        shared = usable_cores(among=set[int]().union(*neighbours))
        self.cores = max(1, min(usable_cores(), shared // len(neighbours)))
        self._is_oversubscribed = any(self._world.allgather(len(neighbours) > shared))

    def watch_for_hangs(
        self, on_hang: Callable[[list[int]], object]
    ) -> AbstractContextManager[None]:
        """In the block, a thread calls `on_hang` with any ranks that hang after a stop signal."""
        if self._mpi.Query_thread() < self._mpi.THREAD_MULTIPLE:
            return nullcontext()
        return self._watchdog.running(on_hang)

    def all_reduce_sum(self, array: np.ndarray) -> None:
        self._all_reduce(array, self._mpi.SUM)

    def all_reduce_max(self, number: float) -> float:
        self._all_reduce(cell := np.array([number], float), self._mpi.MAX)
        return float(cell[0])

    def _all_reduce(self, array: np.ndarray, operation: Any) -> None:
        """Reduce in place. MPI busy-waits, so poll instead if there are more ranks than cores."""
        flat = array.reshape(-1, copy=False)
        for start in range(0, flat.size, MAX_MESSAGE_ELEMENTS):
            part = flat[start : start + MAX_MESSAGE_ELEMENTS]
            arguments = self._mpi.IN_PLACE, part, operation
            if self._is_oversubscribed:
                request = self._world.Iallreduce(*arguments)
                self._watchdog.collective(_wait, request, nbytes=part.nbytes)
            else:
                self._watchdog.collective(self._world.Allreduce, *arguments, nbytes=part.nbytes)

    def all_gather(self, value: Value) -> list[Value]:
        self.all_reduce_max(0)  # a barrier, so that a long wait polls if it must
        return self._watchdog.collective(self._world.allgather, value)

    def run_and_broadcast(self, function: Callable[[], Value]) -> Value:
        answers: list[Value] = []
        try:
            answers += [function()] if self.is_root else []
        finally:
            self.all_reduce_max(0)
            shared: list[Value] = self._watchdog.collective(self._world.bcast, answers)
        if not shared:
            self._is_ending = True
            raise RootRankError
        return shared[0]

    @contextmanager
    def defer_interrupts(self) -> Iterator[None]:
        with uninterrupted() as self._pending_signals:
            yield

    def check_interrupts(self) -> None:
        if self.all_reduce_max(len(self._pending_signals)):
            self._pending_signals.clear()
            self._is_ending = True
            raise KeyboardInterrupt

    def have_all_failed(self) -> bool:
        """Return, on a rank that has failed, whether all the others have failed too.

        If not, they are waiting for this rank and will never finish.
        """
        seconds = math.inf if self._is_ending else GRACE_SECONDS
        with uninterrupted() as stops:
            have_failed = self._watchdog.collective(_wait, self._failures.Ibarrier(), seconds)
            stops.clear()  # the job is ending already
        return have_failed

    def abort(self, status: int) -> NoReturn:
        time.sleep(OUTPUT_SECONDS)
        self._world.Abort(status)
