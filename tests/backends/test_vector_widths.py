"""Awkward shapes at every vector width. LLVM splits a vector that this processor lacks."""

import numpy as np
import pytest

from netcli import ops
from netcli.backends import load_backend
from netcli.backends.cpu.host import host_vectors
from netcli.backends.cpu.target import cpu_target
from netcli.compiler import make_plan
from netcli.errors import InputError
from netcli.graph import Program, gradients
from tests.support import Inputs, assert_close, slow

GRAPHS = {
    "dense": ([(37, 53), (53, 75), (75,)], lambda x, w, b: ops.tanh(x @ w + b)),
    "long depth": ([(3, 2503), (2503, 5)], ops.matmul),
    "column blocks": ([(7, 900), (900, 203)], ops.matmul),
    "convolution": (
        [(3, 9, 11, 3), (3, 2, 3, 21)],
        lambda x, k: ops.max_pool2d(ops.conv2d(x, k, stride=(1, 2), padding="same"), 3, stride=2),
    ),
    "rows": ([(301, 67)], ops.log_softmax),
    "short rows": ([(1501, 3)], ops.softmax),
    "long sums": ([(1031, 37)], lambda x: ops.sum(x * x) + ops.mean(x, 0)),
}


@pytest.mark.parametrize(
    ("name", "bits"),
    [
        slow(name, 128 << width, unless=width == number % 3)
        for number, name in enumerate(GRAPHS)
        for width in range(3)
    ],
)
def test_values_and_gradients(name, bits, reference, monkeypatch):
    monkeypatch.setenv("NETCLI_VECTOR_BITS", str(bits))
    shapes, build = GRAPHS[name]
    inputs = Inputs()
    xs = [inputs.normal(*shape) for shape in shapes]
    y = build(*xs)
    outputs = [y, *gradients([y], xs, [inputs.normal(*y.shape)])]
    found, expected = inputs.run(load_backend("cpu"), *outputs), inputs.run(reference, *outputs)
    for pair in zip(found, expected, strict=True):
        assert_close(*pair)


@pytest.mark.parametrize(("bits", "lanes"), [(128, 4), (256, 8), (512, 16)])
def test_netcli_vector_bits_sets_the_kernels_width(bits, lanes, monkeypatch):
    monkeypatch.setenv("NETCLI_VECTOR_BITS", str(bits))
    x = Inputs().normal(64, 64)
    *_, kernel = make_plan(Program([x @ x]), cpu_target()).kernels
    assert f"register_tile({lanes}, " in kernel.code.source


def test_an_invalid_width_is_rejected(monkeypatch):
    monkeypatch.setenv("NETCLI_VECTOR_BITS", "100")
    with pytest.raises(InputError, match="128, 256 or 512"):
        host_vectors()


def test_a_partial_vector_store_does_not_touch_adjacent_memory(cpu):
    memory = np.full(64, 7, np.float32)
    inputs = Inputs()
    x = inputs.normal(21)
    cpu.compile([Program(updates={x: x + 1})])[0].run({x.attributes["name"]: memory[20:41]})
    assert memory.tolist() == [7] * 20 + [8] * 21 + [7] * 23
