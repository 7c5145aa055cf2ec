"""Ranks that a launcher such as `mpiexec` or `srun` started, joined through mpi4py."""

import math
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from queue import SimpleQueue
from typing import Any, NoReturn

import numpy as np

from netcli.errors import input_error
from netcli.system.extras import from_extra
from netcli.system.interrupts import STOP_SIGNALS, uninterrupted
from netcli.system.machine import allowed_cores, usable_cores
from netcli.system.mpi.launchers import launched_rank
from netcli.system.mpi.watchdog import Hang, Watchdog, killed_after
from netcli.system.ranks import Ranks, RootRankError, Value

POLL_SECONDS, SPIN_SECONDS = 1e-5, 0.1
GRACE_SECONDS = 3.0  # for the other ranks to fail too, as they do at a mistake in the config
OUTPUT_SECONDS = 0.5  # for the launcher to pass on a last message, which an abort would drop
MAX_MESSAGE_ELEMENTS = 2**30  # before MPI 4, a count is a 32-bit integer


def _wait(request: Any, timeout: float = math.inf, spin: float = 0) -> bool:
    """Poll an MPI request, and return whether it finished within `timeout`.

    After `spin` seconds, it sleeps between polls. MPI's own wait never does, and ignores signals.
    """
    start = time.monotonic()
    while not (is_done := bool(request.Test())) and (spent := time.monotonic() - start) < timeout:
        if spent >= spin:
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


def _messages(array: np.ndarray) -> Iterator[np.ndarray]:
    flat = array.reshape(-1, copy=False)
    return (
        flat[at : at + MAX_MESSAGE_ELEMENTS] for at in range(0, flat.size, MAX_MESSAGE_ELEMENTS)
    )


class MpiRanks(Ranks):
    def __init__(self, min_count: int, timeout: float) -> None:
        """`min_count` is how many ranks the launcher is known to have started."""
        self._timeout = timeout - OUTPUT_SECONDS
        late = (
            f"Some rank has not joined within --rank-timeout, so rank {launched_rank()} gives up."
        )
        with _default_signal_handlers(), killed_after(self._timeout, late):  # nothing is unsaved
            self._join(min_count)

    def _join(self, min_count: int) -> None:
        with from_extra("mpi", "training on several ranks"):
            import mpi4py
        mpi4py.rc.thread_level = "multiple"  # for the watchdog, and to communicate during a step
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

        self._has_threads = MPI.Query_thread() >= MPI.THREAD_MULTIPLE
        self._queue: SimpleQueue[tuple[Callable[[], None], Future[None]]] = SimpleQueue()
        self._started: deque[tuple[Future[None], int]] = deque()  # each with its bytes
        self._background = threading.Thread(target=self._communicate, daemon=True)
        self._background.start()

        self.shares_memory = self._world.Split_type(MPI.COMM_TYPE_SHARED).size == self.count
        host = MPI.Get_processor_name()
        everyone = self._world.allgather((host, allowed_cores()))
        self.hosts: list[str] = [name for name, _ in everyone]
        neighbours = [cores for name, cores in everyone if name == host]
        self.local_count = len(neighbours)
        shared = usable_cores(among=set[int]().union(*neighbours))
        self.cores = max(1, min(usable_cores(), shared // len(neighbours)))
        self._is_oversubscribed = len(neighbours) > shared

    def watch_for_hangs(self, on_hang: Callable[[Hang], object]) -> AbstractContextManager[None]:
        """In the block, a thread calls `on_hang` if a rank is silent for the timeout."""
        if not self._has_threads:
            return nullcontext()
        return self._watchdog.running(self._timeout, on_hang)

    def start(self, communicate: Callable[[], None], nbytes: int) -> None:
        """MPI moves data only while it is being called, so a thread keeps calling it."""
        if self._has_threads:
            self._started.append((future := Future[None](), nbytes))
            self._queue.put((communicate, future))
        else:
            communicate()

    def _communicate(self) -> None:
        while True:
            communicate, future = self._queue.get()
            try:
                future.set_result(communicate())
            except Exception as error:
                future.set_exception(error)

    def wait(self, pending: int = 0) -> None:
        while len(self._started) > pending:
            future, nbytes = self._started.popleft()
            self._watchdog.collective(future.result, nbytes=nbytes)

    def _complete(self, begin: Callable[..., Any], *arguments: Any, nbytes: int) -> None:
        """Make a non-blocking MPI call, and wait for it. Spin only on a core that is spare."""
        if threading.current_thread() is self._background:
            _wait(begin(*arguments))
            return
        self.wait()
        spin = 0 if self._is_oversubscribed else SPIN_SECONDS
        self._watchdog.collective(_wait, begin(*arguments), math.inf, spin, nbytes=nbytes)

    def all_reduce_sum(self, array: np.ndarray) -> None:
        self._all_reduce(array, self._mpi.SUM)

    def all_reduce_max(self, number: float) -> float:
        self._all_reduce(cell := np.array([number], float), self._mpi.MAX)
        return float(cell[0])

    def _all_reduce(self, array: np.ndarray, operation: Any) -> None:
        in_place = self._mpi.IN_PLACE
        for part in _messages(array):
            self._complete(self._world.Iallreduce, in_place, part, operation, nbytes=part.nbytes)

    def reduce_scatter(self, whole: np.ndarray, own: np.ndarray, bounds: Sequence[int]) -> None:
        counts = np.diff(bounds).tolist()
        self._complete(self._world.Ireduce_scatter, whole, own, counts, nbytes=whole.nbytes)

    def all_gather_into(self, own: np.ndarray, whole: np.ndarray, bounds: Sequence[int]) -> None:
        parts = whole, np.diff(bounds).tolist()
        self._complete(self._world.Iallgatherv, own, parts, nbytes=whole.nbytes)

    def all_to_all(self, values: Sequence[Value]) -> list[Value]:
        messages = [
            b"" if index == self.index else pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
            for index, value in enumerate(values)
        ]
        sent, sizes = np.array([*map(len, messages)]), np.empty(self.count, np.int64)
        self._complete(self._world.Ialltoall, sent, sizes, nbytes=0)
        received = np.empty(sizes.sum(), np.uint8)
        buffers = (b"".join(messages), sent.tolist()), (received, sizes.tolist())
        self._complete(self._world.Ialltoallv, *buffers, nbytes=int(sent.sum() + sizes.sum()))
        return [
            values[index] if index == self.index else pickle.loads(message.data)
            for index, message in enumerate(np.split(received, sizes.cumsum()[:-1]))
        ]

    def send(self, array: np.ndarray, rank: int) -> None:
        for part in _messages(array):
            self._complete(self._world.Isend, part, rank, nbytes=part.nbytes)

    def receive(self, array: np.ndarray, rank: int) -> None:
        for part in _messages(array):
            self._complete(self._world.Irecv, part, rank, nbytes=part.nbytes)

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
            raise self.root_failure()
        return (answers or shared)[0]  # rank 0 keeps its own, rather than a copy

    def root_failure(self) -> RootRankError:
        self._is_ending = True
        return RootRankError()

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
