"""The shipped configs, and a simulated GPU that is fast enough to train them for a step."""

import ctypes
import functools
import re

import numba
import numpy as np
import pytest

from netcli.backends.cuda.rendering.code import POINTERS, Grid
from netcli.backends.cuda.simulator import Simulator
from netcli.backends.cuda.toolchain import exec_source, host_function
from netcli.backends.rendering.source import NAME
from netcli.spec import load_config
from netcli.training.project import Project
from tests.support import ROOT

CONFIGS = sorted((ROOT / "configs").glob("*.yaml"))

needs_compiler = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) >= "2.5.0", reason="numba-cuda needs NumPy below 2.5"
)


def project_of(path, *overrides):
    return Project.load(load_config(path, ["train.init_from=null", *overrides]))


@functools.cache
def _compiled(source):
    source = re.sub(r"cuda\.\w+Idx\.x", "0", source).replace("cuda.syncthreads()", "pass")
    source = re.sub(r"cuda\.selp\((.*), (\w+), (\w+)\)", r"(\2 if \1 else \3)", source)
    module = exec_source(source, host_function)
    pointers = [numba.types.CPointer(getattr(numba, name)) for name in module[POINTERS]]
    compiled = numba.cfunc(numba.void(*pointers), error_model="numpy")(module[NAME])
    return compiled, ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(pointers))(compiled.address)


class OneThread(Simulator):
    """Compiles the CUDA sources for the CPU, with a grid of one thread."""

    grid = Grid(threads=1, max_blocks=1)

    def load(self, source):
        return _compiled(source)[1]

    def launch(self, source, blocks, pointers):
        return functools.partial(self.load(source), *(each.address for each in pointers))
