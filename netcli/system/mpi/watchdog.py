"""A watchdog that ends a job in which a rank goes silent."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import IntEnum
from typing import Any, NamedTuple

import psutil

from netcli.system.interrupts import STOP_SIGNALS
from netcli.system.ranks import Value

HEARTBEAT_SECONDS = 1.0
MIN_HEARTBEATS = 20  # within the timeout
REPORT_DELAY = 3  # in heartbeats, so that one rank reports and the others are only its backup
# After a stop signal, these limits apply too.
MAX_IDLE_SECONDS = 10.0  # with no rank working
MAX_SAVE_SECONDS = 60.0  # for which rank 0 may wait for the disk and count as working
MAX_WAIT_SECONDS = 300.0  # in one collective, since a rank in an endless loop seems to work
MIN_CPU_FRACTION = 0.01  # of a core; a rank that uses less is not working
MIN_BANDWIDTH = 1e7  # bytes a second, at which a large collective still counts as work

# It ends early if its parent does, which closes its input.
_KILLER = """
import os, signal, sys, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
threading.Event().wait(float(sys.argv[1]))
print(sys.argv[3], file=sys.stderr, flush=True)
os.kill(int(sys.argv[2]), signal.SIGTERM)
"""
_IS_STOPPING = b"\0", b"\1"  # they outlive the sends, which nothing waits for


class _State(IntEnum):
    """What a rank is doing. It is the tag of a heartbeat, which says if the job is stopping."""

    WORKING = 0
    WAITING = 1  # in a collective
    BLOCKED = 2  # anywhere else, and using no CPU


class Hang(NamedTuple):
    ranks: list[int]  # that do not respond; none if all wait for each other
    is_after_signal: bool


@contextmanager
def killed_after(seconds: float, message: str) -> Iterator[None]:
    """Kill this process, with a message, if the block lasts so long.

    Another process does it, since MPI holds the GIL while the ranks join.
    """
    command = [sys.executable, "-ISc", _KILLER, str(seconds), str(os.getpid()), message]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as killer:
        try:
            yield
        finally:
            killer.kill()


class _Timers:
    """What one rank has heard of them all, in seconds."""

    def __init__(self, index: int, count: int, timeout: float, beat: float) -> None:
        self._index, self._timeout, self._beat = index, timeout, beat
        self._silent = [0.0] * count  # or blocked
        self._since_waiting = [MAX_IDLE_SECONDS] * count
        self._idle = self._idle_when_stopping = 0.0  # with no rank working

    def advance(self, states: Mapping[int, _State], elapsed: float, is_stopping: bool) -> None:
        for rank in range(len(self._silent)):
            state = states.get(rank, _State.BLOCKED)
            self._silent[rank] = (self._silent[rank] + elapsed) * (state is _State.BLOCKED)
            self._since_waiting[rank] += elapsed
            self._since_waiting[rank] *= state is not _State.WAITING
        is_idle = _State.WORKING not in states.values()
        self._idle = (self._idle + elapsed) * is_idle
        self._idle_when_stopping = (self._idle_when_stopping + elapsed) * (is_idle and is_stopping)

    def silence(self) -> Hang | None:
        """The first rank that is heard reports first, unless it may be the one that is cut off."""
        silent = [rank for rank, seconds in enumerate(self._silent) if seconds >= self._timeout / 2]
        is_first = silent[: self._index] == [*range(self._index)] and self._index not in silent
        is_reporter = is_first and 2 * len(silent) <= len(self._silent)
        limit = self._timeout - (2 + REPORT_DELAY * is_reporter) * self._beat
        return Hang(silent, False) if max(self._idle, *self._silent) >= limit else None

    def hang_after_signal(self, waited: float) -> Hang | None:
        """`waited` is how long this rank has been in one collective."""
        excess = max(self._idle_when_stopping - MAX_IDLE_SECONDS, waited - MAX_WAIT_SECONDS)
        if excess < REPORT_DELAY * self._beat * bool(self._index):
            return None
        since = enumerate(self._since_waiting)
        return Hang([rank for rank, seconds in since if seconds > MAX_IDLE_SECONDS / 2], True)


class Watchdog:
    """A thread that aborts the job if a rank hangs.

    The main thread cannot: it may be blocked in a collective, where no signal handler runs. All
    ranks exchange heartbeats, which tell a slow rank from a hung one. Time is counted in
    heartbeats, so that a job that is suspended as a whole is not hung.
    """

    def __init__(self, mpi: Any) -> None:
        self._mpi, self._world = mpi, mpi.COMM_WORLD.Dup()
        self._index: int = self._world.rank
        self._peers = [rank for rank in range(self._world.size) if rank != self._index]
        self._closed = threading.Event()
        self._progress = 0  # how often the main thread has entered or left a collective
        self._pending_bytes: int | None = None  # the size of the collective in progress
        self._is_stopping = False  # whether any rank has had a stop signal

    def collective(self, call: Callable[..., Value], *arguments: Any, nbytes: int = 0) -> Value:
        """Make a call that waits for the other ranks."""
        self._progress, self._pending_bytes = self._progress + 1, nbytes
        try:
            return call(*arguments)
        finally:
            self._progress, self._pending_bytes = self._progress + 1, None

    @contextmanager
    def running(self, timeout: float, on_hang: Callable[[Hang], object]) -> Iterator[None]:
        """Run the thread during the block. It calls `on_hang` within `timeout` seconds of one."""
        reader, writer = socket.socketpair()
        with reader, writer:
            reader.setblocking(False)
            writer.setblocking(False)
            previous = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
            arguments = reader, timeout, on_hang
            thread = threading.Thread(target=self._watch, args=arguments, daemon=True)
            thread.start()
            try:
                yield
            finally:
                signal.set_wakeup_fd(previous)
                self._closed.set()
                thread.join()
                self._receive()  # some libraries warn of unread messages

    def _watch(
        self, signals: socket.socket, timeout: float, on_hang: Callable[[Hang], object]
    ) -> None:
        beat = min(HEARTBEAT_SECONDS, timeout / MIN_HEARTBEATS)
        timers, unchanged = _Timers(self._index, 1 + len(self._peers), timeout, beat), 0.0
        progress, cpu_seconds, now = self._progress, self._cpu_seconds(), time.monotonic()
        while not self._closed.wait(beat):
            before, now = now, time.monotonic()
            elapsed = min(now - before, 2 * beat)
            unchanged = unchanged + elapsed if self._progress == progress else 0
            progress, cpu_before, cpu_seconds = self._progress, cpu_seconds, self._cpu_seconds()
            with suppress(BlockingIOError):
                self._is_stopping |= any(number in STOP_SIGNALS for number in signals.recv(4096))
            states = self._exchange(self._state(unchanged, (cpu_seconds - cpu_before) / beat))
            timers.advance(states, elapsed, self._is_stopping)
            has_waited = self._is_stopping and states[self._index] is _State.WAITING
            if hang := timers.silence() or timers.hang_after_signal(unchanged * has_waited):
                on_hang(hang)
                return

    def _state(self, unchanged: float, cores: float) -> _State:
        """`unchanged` is the seconds since the main thread entered or left a collective."""
        if (nbytes := self._pending_bytes) is not None:
            return _State.WORKING if unchanged <= nbytes / MIN_BANDWIDTH else _State.WAITING
        may_be_saving = self._is_stopping and self._index == 0 and unchanged < MAX_SAVE_SECONDS
        return _State.WORKING if cores >= MIN_CPU_FRACTION or may_be_saving else _State.BLOCKED

    @staticmethod
    def _cpu_seconds() -> float:
        """Return the CPU time of every other thread, and of the children, which may compile."""
        seconds = time.process_time() - time.thread_time()
        with suppress(psutil.Error):
            children = psutil.Process().children()
            seconds += sum(sum(child.cpu_times()[:2]) for child in children)
        return seconds

    def _exchange(self, state: _State) -> dict[int, _State]:
        """Send a heartbeat, and return the state of each rank that has sent one since the last."""
        for peer in self._peers:
            self._world.Isend(_IS_STOPPING[self._is_stopping], peer, state).Free()
        return self._receive() | {self._index: state}

    def _receive(self) -> dict[int, _State]:
        states, status, is_stopping = {}, self._mpi.Status(), bytearray(1)
        # A probe may only make progress on a message, which the next probe then finds.
        while self._world.Iprobe(status=status) or self._world.Iprobe(status=status):
            self._world.Recv(is_stopping, status.source, status.tag)
            states[status.source] = _State(status.tag)
            self._is_stopping |= bool(is_stopping[0])
        return states
