"""Fills the kernel cache from several processes. Run as a module, this is one of them.

Threads would gain nothing under Numba's lock, and `multiprocessing` reruns the user's script.
"""

import contextlib
import queue
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from netcli.backends.cpu import cache

KERNELS_A_PROCESS = 4  # fewer do not repay a process's start


def compile_all(paths: Sequence[Path], processes: int) -> None:
    """Compile here and in other processes. What one of those fails at, loading tries again."""
    waiting: queue.SimpleQueue[Path] = queue.SimpleQueue()
    for path in paths:
        waiting.put(path)
    helpers = min(processes, len(paths) // KERNELS_A_PROCESS) - 1
    with (
        tqdm(total=len(paths), desc="compiling", unit="kernel", leave=False, disable=None) as bar,
        contextlib.ExitStack() as running,
    ):
        feeders = []
        for _ in range(helpers):
            process = running.enter_context(_start_helper())
            running.callback(process.kill)
            feeders.append(
                threading.Thread(target=_feed, args=(process, waiting, bar), daemon=True)
            )
            feeders[-1].start()
        with contextlib.suppress(queue.Empty):
            while True:
                cache.load(waiting.get_nowait())
                bar.update()
        for feeder in feeders:
            feeder.join()


def _start_helper() -> "subprocess.Popen[str]":
    # -P keeps the working folder off its path, where a user's `random.py` could shadow a module.
    command = [sys.executable, "-P", "-m", __name__]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)


def _feed(
    process: "subprocess.Popen[str]", waiting: "queue.SimpleQueue[Path]", bar: "tqdm[None]"
) -> None:
    assert process.stdin and process.stdout
    with contextlib.suppress(queue.Empty, OSError, ValueError):
        is_ready = process.stdout.readline()
        while is_ready:
            print(waiting.get_nowait(), file=process.stdin, flush=True)
            is_ready = process.stdout.readline()
            bar.update()


if __name__ == "__main__":
    print("ready", flush=True)
    for line in sys.stdin:
        cache.load(Path(line.rstrip("\n")))
        print("ready", flush=True)
