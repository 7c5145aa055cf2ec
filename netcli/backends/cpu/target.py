"""The processor, as the compiler sees it. Planning for it does not import Numba."""

from netcli.backends.cpu.lowering import lowering
from netcli.backends.cpu.rendering import render
from netcli.compiler import Target
from netcli.system.machine import usable_cores


def cpu_target(threads: int | None = None) -> Target:
    """One thread follows the plan for two, whose bands are cut so that it stays in its cache."""
    return Target(lowering, render, max(2, threads or usable_cores()))
