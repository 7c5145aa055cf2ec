import numpy as np

from netcli import ops
from netcli.graph import gradients
from tests.support import Inputs, assert_close


def test_the_variance_is_accurate_for_a_large_mean(backend):
    inputs = Inputs()
    x = inputs.of(
        1000 + inputs.random.standard_normal((6, 5, 4, 3)) + np.arange(6)[:, None, None, None]
    )
    exact = inputs["input 0"].astype(np.float64)
    expected = (exact - exact.mean((0, 1, 2))) / exact.std((0, 1, 2))
    (found,) = inputs.run(backend, ops.batch_norm(x, None, None))
    assert_close(found, expected.astype(np.float32), 1e-4)


def test_an_empty_batch_gives_the_scale_a_zero_gradient(reference):
    inputs = Inputs()
    x, scale = inputs.normal(0, 2, 3), inputs.normal(3)
    (gradient,) = inputs.run(reference, *gradients([ops.batch_norm(x, scale, 0.0)], [scale]))
    assert gradient.tolist() == [0, 0, 0]
