"""Plans programs, renders their kernels, and gets them compiled."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numba

from netcli.backends.cpu import cache
from netcli.backends.cpu.code import Rendered
from netcli.backends.cpu.executable import CompiledProgram, aligned_zeros
from netcli.backends.cpu.host import Vectors, host_vectors, usable_cores
from netcli.backends.cpu.loops import render_loops
from netcli.backends.cpu.products import TARGET
from netcli.backends.cpu.routines import render_routine
from netcli.backends.cpu.tiles import render_contraction
from netcli.compiler import make_plan
from netcli.compiler.kernels import Kernel
from netcli.graph import Array, Program
from netcli.graph.forms import Routine


def render(kernel: Kernel, vectors: Vectors) -> Rendered:
    if kernel.nests:
        return render_loops(kernel, vectors)
    (stage,) = kernel.stages
    if isinstance(stage.main.op.form, Routine):
        return render_routine(stage)
    return render_contraction(stage, vectors)


class CpuBackend:
    def __init__(self, threads: int, vectors: Vectors) -> None:
        self._threads, self._vectors = threads, vectors

    def compile(self, programs: Sequence[Program]) -> list[CompiledProgram]:
        plans = [make_plan(program, TARGET) for program in programs]
        rendered = [{k: render(k, self._vectors) for k in plan.distinct_kernels} for plan in plans]
        sources = dict.fromkeys(each.source for kernels in rendered for each in kernels.values())
        runner = Path(__file__).with_name("runner.py").read_text("utf-8")
        # The slowest to compile go first, so that the processes finish together.
        loaded = self._load([runner, *sorted(sources, key=len, reverse=True)])
        return [
            CompiledProgram(
                plan,
                {kernel: (each, loaded[each.source].address) for kernel, each in kernels.items()},
                loaded[runner],
                self._threads,
            )
            for plan, kernels in zip(plans, rendered, strict=True)
        ]

    def _load(self, sources: Sequence[str]) -> dict[str, Any]:
        paths = {source: cache.module_path(source) for source in sources}
        if missing := [path for path in paths.values() if not cache.is_compiled(path)]:
            from netcli.backends.cpu.workers import compile_all

            compile_all(missing, self._threads)
        return {source: cache.load(path) for source, path in paths.items()}

    def store(self, array: Array) -> Array:
        stored = aligned_zeros(array.nbytes).view(array.dtype).reshape(array.shape)
        stored[...] = array
        return stored


def create(threads: int | None) -> CpuBackend:
    """More threads than Numba's pool holds, by default one for each core, would only wait."""
    return CpuBackend(
        min(threads or usable_cores(), numba.config.NUMBA_NUM_THREADS), host_vectors()
    )
