"""Compiles kernels in worker processes. Run as a module, this is one worker.

Threads would gain nothing under Numba's lock, and `multiprocessing` reruns the user's script. A
worker reads sources from one pipe and writes machine code to another, so it needs no disk, and it
exits when they close, however its parent ended.
"""

import contextlib
import gc
import json
import queue
import sys
import threading
from collections.abc import Sequence

from netcli.backends.cpu import cache, launcher
from netcli.backends.cpu.processes import POOL_FLAG, Worker, early_workers, worker
from netcli.backends.store import name_of
from netcli.system.progress import ProgressBar

MIN_KERNELS_PER_PROCESS = 8  # fewer are not worth a process's start-up time
READY = "ready\n"


def compile_all(sources: Sequence[str], processes: int) -> None:
    """Compile here and in workers. A kernel that a worker fails on is left for `cache.load`."""
    started = [early_workers.pop()] if early_workers else []
    sources = [source for source in sources if not (started and source == launcher.POOL)]
    waiting: queue.SimpleQueue[str] = queue.SimpleQueue()
    for source in sources:
        waiting.put(source)
    received: dict[str, bytes] = {}
    with (
        ProgressBar(total=len(sources), desc="compiling", unit="kernel") as bar,
        contextlib.ExitStack() as running,
    ):
        with contextlib.suppress(OSError):  # as past a limit on processes, or under an emulator
            while len(started) < min(processes, len(sources) // MIN_KERNELS_PER_PROCESS) - 1:
                started.append(running.enter_context(worker()))
        feeders = [
            threading.Thread(target=_feed, args=(process, waiting, received, bar), daemon=True)
            for process in started
        ]
        for feeder in feeders:
            feeder.start()
        with contextlib.suppress(queue.Empty):
            while True:
                cache.load(waiting.get_nowait())
                bar.update()
        for feeder, process in zip(feeders, started, strict=True):
            feeder.join()
            process.kill()
    for source, code in received.items():
        cache.restore(source, code)


def _feed(
    process: Worker,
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
    gc.disable()  # it ends with the compilation
    launcher.load_threading_layer()
    if POOL_FLAG in sys.argv:
        cache.load(launcher.POOL)
    print(READY, end="", flush=True)
    for source in map(json.loads, sys.stdin):
        print(cache.store.add_checksum(name_of(source), cache.load(source).code).hex(), flush=True)


if __name__ == "__main__":
    _serve()
