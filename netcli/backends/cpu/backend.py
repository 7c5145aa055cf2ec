"""The CPU backend's entry point: plans programs, and compiles or loads their kernels."""

from collections.abc import Sequence

import numba

from netcli.backends import OnHost
from netcli.backends.cpu import cache, launcher
from netcli.backends.cpu.executable import CompiledProgram, aligned_zeros
from netcli.backends.cpu.host import has_bfloat16
from netcli.backends.cpu.plan_cache import PlanCache
from netcli.errors import input_error
from netcli.graph import Array, Program
from netcli.system.machine import usable_cores


class CpuBackend(OnHost):
    def __init__(
        self, threads: int, uses_bfloat16: bool = False, compilers: int | None = None
    ) -> None:
        self._threads, self._plans = threads, PlanCache(threads, uses_bfloat16)
        self._uses_bfloat16 = uses_bfloat16
        self._compilers = compilers or threads  # processes

    def serial(self) -> "CpuBackend":
        """Return one like this whose programs run on the caller's thread alone."""
        return CpuBackend(1, self._uses_bfloat16, self._compilers)

    def divide(self, programs: Sequence[Program]) -> tuple["CpuBackend", int]:
        """Give each program a core, which needs no barriers, unless most cores would be idle."""
        if self._threads == 1 or 2 * len(programs) <= self._threads:
            return self, 1
        serial = self.serial()
        serial.compile(list(dict.fromkeys(programs)))  # on every core
        return serial, self._threads

    def memory_for(self, program: Program) -> int:
        return self._plans.bytes_for(program)

    def compile(
        self, programs: Sequence[Program], share_memory: bool = False
    ) -> list[CompiledProgram]:
        tables = [self._plans.table(program) for program in programs]
        sources = dict.fromkeys(each.source for table in tables for each in table.calls)
        # The slowest to compile go first, so that the processes finish together.
        longest_first = sorted(sources, key=lambda x: ("@routine" in x, len(x)), reverse=True)
        needed = [*launcher.sources(max((x.threads for x in tables), default=1)), *longest_first]
        if missing := [source for source in needed if not cache.restore(source)]:
            from netcli.backends.cpu.workers import compile_all

            compile_all(missing, self._compilers)
        arena = aligned_zeros(max(table.arena_bytes for table in tables)) if share_memory else None
        return [CompiledProgram(table, arena) for table in tables]

    def store(self, array: Array) -> Array:
        stored = aligned_zeros(array.nbytes).view(array.dtype).reshape(array.shape)
        stored[...] = array
        return stored


def create(threads: int | None, precision: str = "") -> CpuBackend:
    """Return a backend with no more threads than Numba's pool, which defaults to one per core."""
    if precision and not has_bfloat16():
        message = "bfloat16 products need a processor with AVX-512 BF16, and this one lacks it"
        raise input_error(message, help="leave the option out, to multiply in float32")
    pool = numba.config.NUMBA_NUM_THREADS if launcher.has_thread_pool() else 1
    return CpuBackend(min(threads or usable_cores(), pool), uses_bfloat16=bool(precision))
