"""The compiler's `Target` for the CPU. Planning for it does not import Numba."""

from netcli.backends.cpu.lowering import fused, lowering, reused
from netcli.backends.cpu.lowering.bfloat16 import bfloat16
from netcli.backends.cpu.rendering import render
from netcli.compiler import Target
from netcli.graph import Rules
from netcli.system.machine import usable_cores


def cpu_target(threads: int | None = None, uses_bfloat16: bool = False) -> Target:
    """Plan for at least two threads, since that plan's blocking also keeps one thread in cache."""
    first, threads = bfloat16 if uses_bfloat16 else Rules(), max(2, threads or usable_cores())
    return Target(first | lowering, render, threads, fused, first | reused)
