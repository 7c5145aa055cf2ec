"""A GPU, as the compiler sees it. Planning for it needs no extra."""

import functools

from netcli.backends.cuda.lowering import lowering
from netcli.backends.cuda.rendering import render
from netcli.backends.cuda.rendering.code import Grid
from netcli.compiler import Target


def cuda_target(grid: Grid) -> Target:
    return Target(lowering, functools.partial(render, grid=grid), threads=None)
