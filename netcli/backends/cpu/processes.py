"""Starts the worker processes of `workers.py`. This is quick to import, so one can start early."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from netcli.system.folders import cache_folder

Worker = subprocess.Popen[str]

POOL_FLAG = "--pool"
early_workers: list[Worker] = []  # that compile the thread pool's loop before they take kernels


@contextmanager
def worker(*flags: str) -> Iterator[Worker]:
    # -P keeps the working folder off its path, where a user's `random.py` could shadow a module.
    command = [sys.executable, "-P", "-m", "netcli.backends.cpu.workers", *flags]
    pipe = subprocess.PIPE
    process = Worker(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)
    try:
        yield process
    finally:
        with suppress(OSError), process:  # closing flushes to a worker that may be dead
            process.kill()


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """With an empty cache, compile what every model needs while this process reads its data."""
    with ExitStack() as running:
        running.callback(early_workers.clear)
        with suppress(OSError):
            if not any(cache_folder().glob("*/kernel_*")):
                early_workers.append(running.enter_context(worker(POOL_FLAG)))
        yield
