"""Compiles kernels in worker processes. Run as a module, this is one worker.

Threads would gain nothing under Numba's lock, and `multiprocessing` reruns the user's script. A
worker reads sources from one pipe and writes machine code to another, so it needs no disk, and it
exits when they close, however its parent ended.
"""

import contextlib
import json
import queue
import subprocess
import sys
import threading
from collections.abc import Sequence

from netcli.backends.cpu import cache
from netcli.backends.store import name_of
from netcli.system.progress import ProgressBar

MIN_KERNELS_PER_PROCESS = 4  # fewer are not worth a process's start-up time
READY = "ready\n"


def compile_all(sources: Sequence[str], processes: int) -> None:
    """Compile here and in workers. A kernel that a worker fails on is left for `cache.load`."""
    waiting: queue.SimpleQueue[str] = queue.SimpleQueue()
    for source in sources:
        waiting.put(source)
    received: dict[str, bytes] = {}
    workers = min(processes, len(sources) // MIN_KERNELS_PER_PROCESS) - 1
    with (
        ProgressBar(total=len(sources), desc="compiling", unit="kernel") as bar,
        contextlib.ExitStack() as running,
    ):
        feeders = []
        for _ in range(workers):
            try:
                running.callback(_stop, process := _start_worker())
            except OSError:  # as past a limit on processes, or under an emulator
                break
            feeders.append(
                threading.Thread(target=_feed, args=(process, waiting, received, bar), daemon=True)
            )
            feeders[-1].start()
        with contextlib.suppress(queue.Empty):
            while True:
                cache.load(waiting.get_nowait())
                bar.update()
        for feeder in feeders:
            feeder.join()
    for source, code in received.items():
        cache.restore(source, code)


def _start_worker() -> "subprocess.Popen[str]":
    # -P keeps the working folder off its path, where a user's `random.py` could shadow a module.
    command = [sys.executable, "-P", "-m", __name__]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)


def _stop(process: "subprocess.Popen[str]") -> None:
    with contextlib.suppress(OSError), process:  # closing flushes to a worker that may be dead
        process.kill()


def _feed(
    process: "subprocess.Popen[str]",
    waiting: "queue.SimpleQueue[str]",
    received: dict[str, bytes],
    bar: ProgressBar,
) -> None:
    assert process.stdin and process.stdout
    with contextlib.suppress(queue.Empty, OSError, ValueError):
        is_healthy = process.stdout.readline() == READY
        while is_healthy:
            print(json.dumps(source := waiting.get_nowait()), file=process.stdin, flush=True)
            payload = bytes.fromhex(process.stdout.readline())
            received[source] = cache.store.verify_checksum(name_of(source), payload)
            is_healthy = bool(received[source])
            bar.update()


def _serve() -> None:
    print(READY, end="", flush=True)
    for source in map(json.loads, sys.stdin):
        cache.load(source)
        print(
            cache.store.add_checksum(name_of(source), cache.machine_code(source)).hex(), flush=True
        )


if __name__ == "__main__":
    _serve()
