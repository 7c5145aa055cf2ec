"""Larger composites against plain loops and known values, since they have no NumPy reference."""

import itertools

import numpy as np
import pytest

from netcli import ops
from netcli.graph import ShapeError, gradients
from netcli.ops.gather_scatter import IndexFault
from netcli.ops.random import mix
from netcli.ops.streams import random_stream
from tests.support import Inputs


def test_convolution_by_loops(backend):
    inputs = Inputs(np.float64)
    x, kernel = inputs.normal(2, 7, 6, 4), inputs.normal(3, 2, 2, 6)
    options = {"stride": (2, 1), "padding": [(1, 2), (0, 1)], "dilation": (1, 2), "groups": 2}
    (found,) = inputs.run(backend, ops.conv2d(x, kernel, **options))
    images, weights = inputs.values()
    images = np.pad(images, [(0, 0), (1, 2), (0, 1), (0, 0)])
    assert found.shape == (2, 4, 5, 6)
    for n, row, column, out in itertools.product(*map(range, found.shape)):
        window = images[n, 2 * row : 2 * row + 3, column : column + 3 : 2]
        expected = np.sum(window[..., out // 3 * 2 :][..., :2] * weights[..., out])
        assert found[n, row, column, out] == pytest.approx(expected)


def test_pooling_gives_a_tie_to_the_first_and_never_chooses_padding(backend):
    inputs = Inputs()
    x = inputs.of(np.reshape([[-7, -1, -3], [-1, -1, -6]], (1, 2, 3, 1)))
    y = ops.max_pool2d(x, 2, padding="same")
    value, gradient = inputs.run(backend, y, *gradients([y], [x]))
    assert value.ravel().tolist() == [-1, -3]
    assert gradient.reshape(2, 3).tolist() == [[0, 1, 1], [0, 0, 0]]


def test_cross_entropy_of_large_logits(backend):
    inputs = Inputs()
    x = inputs.of([[1000, 0], [1000, 0], [0, np.log(3)]])
    y = ops.cross_entropy(x, inputs.of([0, 1, 1], np.int32))
    value, gradient = inputs.run(backend, y, *gradients([y], [x]))
    np.testing.assert_allclose(value, [0, 1000, np.log(4 / 3)], rtol=1e-6)
    np.testing.assert_allclose(gradient, [[0, 0], [1, -1], [0.25, -0.25]], rtol=1e-6)


@pytest.mark.parametrize("label", [-1, 3, 2**31 - 1])
def test_a_label_out_of_range_is_an_error(label, backend):
    inputs = Inputs()
    loss = ops.cross_entropy(inputs.normal(2, 3), inputs.of([0, label], np.int32))
    with pytest.raises(IndexFault):
        inputs.run(backend, loss)


def test_a_loss_never_broadcasts():
    inputs = Inputs()
    with pytest.raises(ShapeError, match=r"\(5, 1\) and \(5,\)"):
        ops.mse_loss(inputs.normal(5, 1), inputs.normal(5))


def test_the_hash_is_splitmix64(backend):
    inputs = Inputs(np.int64)
    (bits,) = inputs.run(backend, mix(inputs.of(0), inputs.of([0, 1, 2])))
    expected = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert bits.view(np.uint64).tolist() == expected


def test_dropout(backend):
    inputs = Inputs()
    x = inputs.of(np.ones((200, 100)))
    assert ops.dropout(x, 0.25) is x  # outside training
    with random_stream(inputs.of(5, np.int64)):
        first, second = ops.dropout(x, 0.25), ops.dropout(x, 0.25)
    a, b, gradient = inputs.run(backend, first, second, *gradients([first], [x]))
    assert set(np.unique(a)) == {0, np.float32(4 / 3)}
    assert np.mean(a == 0) == pytest.approx(0.25, abs=0.01)
    assert np.mean((a == 0) & (b == 0)) == pytest.approx(0.25**2, abs=0.01)
    np.testing.assert_array_equal(gradient, a)
