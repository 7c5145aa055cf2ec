"""Plans programs, renders their kernels, and gets them compiled."""

from collections.abc import Sequence
from pathlib import Path

import numba

from netcli.backends.cpu import cache
from netcli.backends.cpu.code import Rendered
from netcli.backends.cpu.executable import CompiledProgram, aligned_zeros
from netcli.backends.cpu.host import Vectors, host_vectors, usable_cores
from netcli.backends.cpu.loops import render_loops
from netcli.backends.cpu.products import TARGET
from netcli.backends.cpu.tiles import render_contraction
from netcli.compiler import make_plan
from netcli.compiler.kernels import Kernel
from netcli.graph import Array, Program


def render(kernel: Kernel, vectors: Vectors) -> Rendered:
    if kernel.nests:
        return render_loops(kernel, vectors)
    return render_contraction(kernel.stages[0], vectors)


class CpuBackend:
    def __init__(self, threads: int, vectors: Vectors) -> None:
        self._threads, self._vectors = threads, vectors

    def compile(self, programs: Sequence[Program]) -> list[CompiledProgram]:
        plans = [make_plan(program, TARGET) for program in programs]
        rendered = [[render(kernel, self._vectors) for kernel in plan.kernels] for plan in plans]
        runner = Path(__file__).with_name("runner.py").read_text("utf-8")
        # The slowest to compile go first, so that the processes finish together.
        sources = dict.fromkeys(kernel.source for kernels in rendered for kernel in kernels)
        paths = {s: cache.module_path(s) for s in [runner, *sorted(sources, key=len, reverse=True)]}
        if missing := [path for path in paths.values() if not cache.is_compiled(path)]:
            from netcli.backends.cpu.workers import compile_all

            compile_all(missing, self._threads)
        loaded = {source: cache.load(path) for source, path in paths.items()}
        return [
            CompiledProgram(
                plan,
                kernels,
                [loaded[k.source].address for k in kernels],
                loaded[runner],
                self._threads,
            )
            for plan, kernels in zip(plans, rendered, strict=True)
        ]

    def store(self, array: Array) -> Array:
        stored = aligned_zeros(array.nbytes).view(array.dtype).reshape(array.shape)
        stored[...] = array
        return stored


def create(threads: int | None) -> CpuBackend:
    """More threads than Numba's pool holds, by default one for each core, would only wait."""
    return CpuBackend(
        min(threads or usable_cores(), numba.config.NUMBA_NUM_THREADS), host_vectors()
    )
