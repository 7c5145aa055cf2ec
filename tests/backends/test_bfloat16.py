"""Products in bfloat16 are those of the rounded operands, summed in float32."""

import numpy as np
import pytest

from netcli import ops
from netcli.backends import load_backend
from netcli.backends.cpu import backend
from netcli.backends.cpu.host import has_bfloat16
from tests.support import Inputs, assert_close, netcli

needs_bfloat16 = pytest.mark.skipif(not has_bfloat16(), reason="needs AVX-512 BF16")


def rounded(x):
    mantissa, exponent = np.frexp(x.astype(np.float64))
    return np.ldexp(np.rint(mantissa * 256) / 256, exponent)


@needs_bfloat16
@pytest.mark.parametrize("bits", [256, 512])
@pytest.mark.parametrize("flips", [(False, False), (True, False), (False, True), (True, True)])
def test_a_large_product_rounds_its_operands(flips, bits, monkeypatch, checked):
    monkeypatch.setenv("NETCLI_VECTOR_BITS", str(bits))
    inputs = Inputs(seed=bits + 2 * flips[0] + flips[1])
    rows, half, columns = inputs.random.integers([64, 32, 64], [200, 1200, 200])
    shapes = (2, rows, 2 * half), (2, 2 * half, columns)
    arrays = [inputs.random.standard_normal(shape, np.float32) for shape in shapes]
    arrays[0][1, 5, 7] = np.array(0x7FFFFFFF, np.uint32).view(np.float32)  # a NaN that would carry
    a, b = (inputs.of(x.mT.copy() if flip else x) for x, flip in zip(arrays, flips, strict=True))
    product = ops.matmul(a, b, *flips)
    found, serial = (inputs.run(load_backend("cpu:bf16", x), product)[0] for x in (2, 1))
    assert_close(found, (rounded(arrays[0]) @ rounded(arrays[1])).astype(np.float32), 1e-5)
    np.testing.assert_array_equal(found, serial)


@needs_bfloat16
def test_small_products_and_float64_stay_exact(cpu):
    for inputs, depth in [(Inputs(), 62), (Inputs(), 65), (Inputs(np.float64), 64)]:
        product = inputs.normal(64, depth) @ inputs.normal(depth, 64)
        found = inputs.run(load_backend("cpu:bf16"), product)
        np.testing.assert_equal(found, inputs.run(cpu, product))


def test_it_is_refused_where_it_cannot_run(monkeypatch):
    monkeypatch.setattr(backend, "has_bfloat16", lambda: False)
    assert "AVX-512 BF16" in netcli("gradcheck", "exp", "--bf16", status=2).stderr
    refused = netcli("gradcheck", "exp", "--bf16", "--device", "reference", status=2)
    assert "is for --device cpu" in refused.stderr
