"""Compiles a kernel's source for the GPU. This is the only module that imports numba-cuda."""

import functools
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from netcli.backends.cuda.rendering.code import POINTERS, Grid
from netcli.backends.cuda.rendering.scalars import LIBRARY
from netcli.backends.rendering.source import NAME
from netcli.system.extras import from_extra

with from_extra("cuda", "--device cuda"):
    import numba_cuda
    from numba import cuda
    from numba.cuda import config, libdevice, types

IS_SIMULATED = bool(config.ENABLE_CUDASIM)
VERSION = numba_cuda.__version__
_DTYPES = "uint8", "int32", "uint32", "int64", "uint64", "float32", "float64"

Capability = tuple[int, int]


def exec_source(source: str, library: Callable[[str], Any]) -> dict[str, Any]:
    """Execute `source` and return its globals. `library` looks up a math function by name."""
    module = {name: getattr(np, name) for name in _DTYPES} | {x: library(x) for x in LIBRARY}
    module |= {"__name__": "kernel", "cuda": cuda, "types": types, "inf": math.inf, "nan": math.nan}
    exec(compile(source, "<kernel>", "exec"), module)
    return module


def compile_ptx(source: str, grid: Grid, capability: Capability) -> str:
    """Compile a kernel to PTX, which needs no GPU."""
    module = exec_source(source, lambda name: getattr(math, name, None) or getattr(libdevice, name))
    signature = types.void(*(types.CPointer(getattr(types, name)) for name in module[POINTERS]))
    ptx, _ = cuda.compile_ptx(module[NAME], signature, cc=capability, launch_bounds=grid.threads)
    return str(ptx)


def compile_cubin(source: str, grid: Grid, capability: Capability) -> tuple[str, bytes]:
    """Return the kernel's name and machine code, as a driver may be too old for this PTX."""
    from cuda.core import Linker, LinkerOptions, ObjectCode

    ptx = compile_ptx(source, grid, capability)
    options = LinkerOptions(arch="sm_{}{}".format(*capability))
    code = Linker(ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin").code
    return re.findall(r"\.entry\s+([\w$]+)", ptx)[0], bytes(code)


def host_function(name: str) -> Any:
    """Return a math function for the simulator, preferring NumPy, which never raises."""
    return (
        np.multiply if name.endswith("mul_rn") else getattr(np, name, None) or getattr(math, name)
    )


@functools.cache
def simulated(source: str) -> Any:
    return cuda.jit(exec_source(source, host_function)[NAME])
