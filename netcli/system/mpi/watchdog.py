"""A watchdog that ends a job in which a rank hangs after a stop signal."""

import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from typing import Any

from netcli.system.interrupts import STOP_SIGNALS
from netcli.system.ranks import Value

# These limits apply only after a stop signal.
HEARTBEAT_SECONDS = 1.0
MAX_IDLE_SECONDS = 10.0  # with no rank working
MAX_SAVE_SECONDS = 60.0  # for which rank 0 may wait for the disk and count as working
MAX_WAIT_SECONDS = 300.0  # in one collective, since a rank in an endless loop seems to work
MIN_CPU_FRACTION = 0.01  # of a core; a rank that uses less is not working
MIN_BANDWIDTH = 1e7  # bytes a second, at which a large collective still counts as work


class _State(IntEnum):
    """What a rank is doing. A heartbeat is an empty message with this as its tag."""

    WORKING = 0
    WAITING = 1  # in a collective
    BLOCKED = 2  # anywhere else, and using no CPU


class Watchdog:
    """A thread that aborts the job if a rank hangs after a stop signal.

    The main thread cannot: it may be blocked in a collective, where no signal handler runs. Once
    any rank has had a signal, all exchange heartbeats, which tell a slow rank from a hung one.
    """

    def __init__(self, mpi: Any) -> None:
        self._mpi, self._world = mpi, mpi.COMM_WORLD.Dup()
        self._index: int = self._world.rank
        self._peers = [rank for rank in range(self._world.size) if rank != self._index]
        self._closed = threading.Event()
        self._progress = 0  # how often the main thread has entered or left a collective
        self._pending_bytes: int | None = None  # the size of the collective in progress

    def collective(self, call: Callable[..., Value], *arguments: Any, nbytes: int = 0) -> Value:
        """Make a call that waits for the other ranks."""
        self._progress, self._pending_bytes = self._progress + 1, nbytes
        try:
            return call(*arguments)
        finally:
            self._progress, self._pending_bytes = self._progress + 1, None

    @contextmanager
    def running(self, on_hang: Callable[[list[int]], object]) -> Iterator[None]:
        """Run the thread during the block. It calls `on_hang` with the ranks that hang."""
        reader, writer = socket.socketpair()
        with reader, writer:
            reader.setblocking(False)
            writer.setblocking(False)
            previous = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
            thread = threading.Thread(target=self._watch, args=[reader, on_hang], daemon=True)
            thread.start()
            try:
                yield
            finally:
                signal.set_wakeup_fd(previous)
                self._closed.set()
                thread.join()
                self._receive()  # some libraries warn of unread messages

    def _watch(self, signals: socket.socket, on_hang: Callable[[list[int]], object]) -> None:
        if not self._wait_for_stop(signals):
            return
        # Time is counted in heartbeats, so that a job that is suspended as a whole is not hung.
        idle = unchanged = 0.0
        delay = 2 * HEARTBEAT_SECONDS if self._index else 0  # so that rank 0 reports first
        last_waited: dict[int, float] = {}
        progress, cpu_seconds = self._progress, self._cpu_seconds()
        while not self._closed.wait(HEARTBEAT_SECONDS):
            unchanged = unchanged + HEARTBEAT_SECONDS if self._progress == progress else 0
            progress, cpu_before, cpu_seconds = self._progress, cpu_seconds, self._cpu_seconds()
            state = self._state(unchanged, cpu_seconds - cpu_before)
            for peer in self._peers:
                self._world.Isend(b"", peer, state).Free()
            states, now = self._receive() | {self._index: state}, time.monotonic()
            last_waited |= {rank: now for rank in states if states[rank] is _State.WAITING}
            idle = 0 if _State.WORKING in states.values() else idle + HEARTBEAT_SECONDS
            has_waited_too_long = state is _State.WAITING and unchanged >= MAX_WAIT_SECONDS + delay
            if idle >= MAX_IDLE_SECONDS + delay or has_waited_too_long:
                recently = now - MAX_IDLE_SECONDS / 2
                waiting = {rank for rank, when in last_waited.items() if when >= recently}
                on_hang(sorted({self._index, *self._peers} - waiting))
                return

    def _wait_for_stop(self, signals: socket.socket) -> bool:
        """Return whether a stop signal came to any rank before the watchdog was closed."""
        while not self._closed.wait(HEARTBEAT_SECONDS):
            with suppress(BlockingIOError):
                if any(number in STOP_SIGNALS for number in signals.recv(4096)):
                    return True
            if self._world.Iprobe():
                return True
        return False

    def _state(self, unchanged: float, cpu_seconds: float) -> _State:
        """`unchanged` is the seconds since the main thread entered or left a collective."""
        if (nbytes := self._pending_bytes) is not None:
            return _State.WORKING if unchanged <= nbytes / MIN_BANDWIDTH else _State.WAITING
        is_computing = cpu_seconds >= MIN_CPU_FRACTION * HEARTBEAT_SECONDS
        may_be_saving = self._index == 0 and unchanged < MAX_SAVE_SECONDS
        return _State.WORKING if is_computing or may_be_saving else _State.BLOCKED

    @staticmethod
    def _cpu_seconds() -> float:
        """Return the CPU time of every thread but the calling one."""
        return time.process_time() - time.thread_time()

    def _receive(self) -> dict[int, _State]:
        """Return the latest state of each rank that has sent one since the last call."""
        states, status = {}, self._mpi.Status()
        # A probe may only make progress on a message, which the next probe then finds.
        while self._world.Iprobe(status=status) or self._world.Iprobe(status=status):
            self._world.Recv(bytearray(), status.source, status.tag)
            states[status.source] = _State(status.tag)
        return states
