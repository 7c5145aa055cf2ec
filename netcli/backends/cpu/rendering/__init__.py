"""Generates a kernel's Python source for Numba. Nothing here imports Numba."""

from netcli.backends.cpu.lowering.attention import blocked_attention
from netcli.backends.cpu.lowering.packing import panels
from netcli.backends.cpu.lowering.products import contraction
from netcli.backends.cpu.lowering.winograd import transform
from netcli.backends.cpu.rendering.attention import render_attention
from netcli.backends.cpu.rendering.loops import render_loops
from netcli.backends.cpu.rendering.packing import render_panels
from netcli.backends.cpu.rendering.routines import render_routine
from netcli.backends.cpu.rendering.tiles import render_contraction
from netcli.backends.cpu.rendering.transforms import render_transform
from netcli.compiler.kernels import Kernel, RenderedKernel

_TUNED = {
    contraction: render_contraction,
    panels: render_panels,
    transform: render_transform,
    blocked_attention: render_attention,
}


def render(kernel: Kernel) -> RenderedKernel:
    if kernel.nests:
        return render_loops(kernel)
    (stage,) = kernel.stages
    return _TUNED.get(stage.main.op, render_routine)(stage)
