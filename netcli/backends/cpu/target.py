"""The compiler's `Target` for the CPU. Planning for it does not import Numba."""

from netcli.backends.cpu.lowering import fused, lowering
from netcli.backends.cpu.rendering import render
from netcli.compiler import Target
from netcli.system.machine import usable_cores


def cpu_target(threads: int | None = None) -> Target:
    """Plan for at least two threads, since that plan's blocking also keeps one thread in cache."""
    return Target(lowering, render, max(2, threads or usable_cores()), fused)
