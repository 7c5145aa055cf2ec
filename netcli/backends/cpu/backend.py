"""The CPU backend's entry point: plans programs, and compiles or loads their kernels."""

from collections.abc import Sequence
from typing import Any

import numba

from netcli.backends import OnHost
from netcli.backends.cpu import cache, launcher
from netcli.backends.cpu.executable import CompiledProgram, aligned_zeros
from netcli.backends.cpu.target import cpu_target
from netcli.compiler import Planner
from netcli.graph import Array, Program
from netcli.system.machine import usable_cores


class CpuBackend(OnHost):
    def __init__(self, threads: int, compilers: int | None = None) -> None:
        self._threads, self._plan = threads, Planner(cpu_target(threads))
        self._compilers = compilers or threads  # processes

    def divide(self, programs: Sequence[Program]) -> tuple["CpuBackend", int]:
        """Give each program a core, which needs no barriers, unless most cores would be idle."""
        if self._threads == 1 or 2 * len(programs) <= self._threads:
            return self, 1
        serial = CpuBackend(1, self._compilers)
        serial.compile(list(dict.fromkeys(programs)))  # on every core
        return serial, self._threads

    def memory_for(self, program: Program) -> int:
        return self._plan(program).bytes_for(self._threads)

    def compile(
        self, programs: Sequence[Program], share_memory: bool = False
    ) -> list[CompiledProgram]:
        plans = [self._plan(program) for program in programs]
        sources = dict.fromkeys(k.code.source for plan in plans for k in plan.distinct_kernels)
        # The slowest to compile go first, so that the processes finish together.
        longest_first = sorted(sources, key=len, reverse=True)
        loaded = self._load([*launcher.sources(self._threads), *longest_first])
        addresses = {source: loaded[source].address for source in sources}
        arena = aligned_zeros(max(plan.arena.size for plan in plans)) if share_memory else None
        return [CompiledProgram(plan, addresses, self._threads, arena) for plan in plans]

    def _load(self, sources: Sequence[str]) -> dict[str, Any]:
        if missing := [source for source in sources if not cache.restore(source)]:
            from netcli.backends.cpu.workers import compile_all

            compile_all(missing, self._compilers)
        return {source: cache.load(source) for source in sources}

    def store(self, array: Array) -> Array:
        stored = aligned_zeros(array.nbytes).view(array.dtype).reshape(array.shape)
        stored[...] = array
        return stored


def create(threads: int | None) -> CpuBackend:
    """Return a backend with no more threads than Numba's pool, which defaults to one per core."""
    pool = numba.config.NUMBA_NUM_THREADS if launcher.has_thread_pool() else 1
    return CpuBackend(min(threads or usable_cores(), pool))
