"""Generates a kernel's Python source for `numba.cuda`. Nothing here imports Numba."""

from netcli.backends.cuda.lowering import product
from netcli.backends.cuda.rendering.code import Grid
from netcli.backends.cuda.rendering.loops import render_loops
from netcli.backends.cuda.rendering.routines import render_routine
from netcli.compiler.fusion import storage
from netcli.compiler.kernels import Kernel, RenderedKernel


def render(kernel: Kernel, grid: Grid) -> RenderedKernel:
    """Render a kernel, whose chunks are thread blocks. A cuBLAS product has no source."""
    if kernel.nests:
        return render_loops(kernel, grid)
    node = kernel.stages[0].main
    if node.op is not product:
        return render_routine(node, grid)
    arguments = dict.fromkeys(map(storage, (node, *node.inputs)), 1)
    return RenderedKernel("", arguments, 1, 0, operations=2 * node.size * node.attributes["gemm"].k)
