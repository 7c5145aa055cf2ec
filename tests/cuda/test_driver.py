"""The code that calls a real GPU, against mocks of NVIDIA's driver and cuBLAS."""

import os
import shutil
import subprocess
from importlib.metadata import files
from pathlib import Path

import pytest

from tests.cuda.support import needs_compiler
from tests.reliability.support import ended, started
from tests.support import ROOT, config_file, epochs, netcli

pytestmark = [
    needs_compiler,
    pytest.mark.skipif(
        not shutil.which("g++") or "NETCLI_TEST_GPU" in os.environ,
        reason="it builds a driver of its own",
    ),
]

CONFIG = """
data: {train: {random: {rows: 12, shape: [3, 2]}}, validation: 0}
model: [dense: 3, flatten, head]
train: {epochs: 2, batch_size: 4, optimizer: {sgd: 0.1}}
"""
PRELUDE = """
import atexit, ctypes as c
library = c.CDLL("libcuda.so.1")
from netcli.backends.cuda import gpu, lowering
from tests.cuda.support import OneThread

lowering.SMALL_PRODUCT, gpu.Gpu.grid, kernels, load = 0, OneThread.grid, {}, gpu.Gpu.load

def load_and_record(self, source):
    kernels[int(function := load(self, source))] = OneThread().load(source)
    return function

@c.CFUNCTYPE(c.c_int, c.c_void_p)
def count_pointers(function):
    return len(kernels[function].argtypes)

@c.CFUNCTYPE(None, c.c_void_p, c.c_uint, c.c_uint, c.POINTER(c.c_void_p))
def run_kernel(function, blocks, threads, pointers):
    assert blocks == threads == 1
    kernels[function](*pointers[: count_pointers(function)])

gpu.Gpu.load = load_and_record
for name in ("count_pointers", "run_kernel"):
    c.c_void_p.in_dll(library, name).value = c.cast(globals()[name], c.c_void_p).value
names = "replays", "products", "math_mode"
atexit.register(lambda: print(*(f"{x} {c.c_int.in_dll(library, x).value}" for x in names)))
"""


@pytest.fixture
def environment(tmp_path):
    (header,) = (x for x in files("nvidia-cuda-runtime") if x.name == "cuda.h")
    source = Path(__file__).with_name("mock_libraries.cpp")
    options = ["-shared", "-fPIC", f"-I{header.locate().parent}", "-Wl,-soname,libcuda.so.1"]
    subprocess.run(["g++", *options, source, "-o", "libcuda.so.1"], check=True)
    for name in ("libcublas.so.13", "libcublasLt.so.13"):
        Path(name).symlink_to("libcuda.so.1")
    return {"LD_LIBRARY_PATH": tmp_path, "NUMBA_ENABLE_CUDASIM": 0, "PYTHONPATH": ROOT}


def test_a_step_is_captured_and_replayed_and_an_oversized_model_is_rejected(environment):
    train = ["train", config_file(CONFIG), "--device", "cuda"]
    printed = ended(started(*train, "--tf32", "--out", "run", prelude=PRELUDE, **environment))
    netcli(*train[:-1], "reference", "--out", "expected")
    assert epochs("run") == [pytest.approx(row, rel=1e-5) for row in epochs("expected")]
    # Of six steps, the first is launched directly. It and the capture each call two products.
    assert "replays 5 products 4 math_mode 3" in printed

    wide = started(*train, "--set", "model.0.dense=10000000", prelude=PRELUDE, **environment)
    assert "268.4 MB is free" in ended(wide, 2)
