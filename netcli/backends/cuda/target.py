"""The compiler's `Target` for a GPU. Planning for it does not need the `cuda` extra."""

import functools

from netcli.backends.cuda.lowering import lowering
from netcli.backends.cuda.rendering import render
from netcli.backends.cuda.rendering.code import Grid
from netcli.compiler import Target


def cuda_target(grid: Grid) -> Target:
    return Target(lowering, functools.partial(render, grid=grid), threads=None)
