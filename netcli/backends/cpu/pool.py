"""The backend's only `prange`, which starts the runner on each thread of Numba's pool.

This file is compiled through the kernel cache, like a generated kernel, and is not imported.
"""

from numba import prange

from netcli.backends.cpu.intrinsics.decorators import parallel
from netcli.backends.cpu.intrinsics.threads import call_runner


@parallel
def ENTRY(runner: int, job: int, threads: int) -> None:
    for thread in prange(threads):
        call_runner(runner, job, thread, threads)
