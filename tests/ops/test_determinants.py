"""`det` and `inv` against LAPACK, since their reference and their kernel are the same routine."""

import itertools

import numpy as np
import pytest

from netcli import ops
from netcli.graph import gradients
from tests.support import Inputs, assert_close


def cofactors(x):
    result = np.empty_like(x)
    for i, j in itertools.product(range(x.shape[-1]), repeat=2):
        minor = np.delete(np.delete(x, i, -2), j, -1)
        result[..., i, j] = (-1) ** (i + j) * np.linalg.det(minor)
    return result


def results(backend, matrices, dtype=np.float64):
    """The determinants, their gradients and the inverses."""
    inputs = Inputs(dtype)
    x = inputs.of(matrices)
    return inputs.run(backend, ops.det(x), *gradients([ops.det(x)], [x]), ops.inv(x))


def assert_like_lapack(backend, matrices, dtype=np.float64, tolerance=1e-11):
    expected = np.linalg.det(matrices), cofactors(matrices), np.linalg.inv(matrices)
    for ours, theirs in zip(results(backend, matrices, dtype), expected, strict=True):
        assert_close(ours, np.asarray(theirs, dtype), tolerance)


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 2, 5, 5), (17, 17)], ids=str)
def test_random_matrices(shape, reference):
    assert_like_lapack(reference, np.random.default_rng(0).standard_normal(shape))


@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 3, 3)], ids=str)
def test_empty_matrices(shape, backend):
    assert_like_lapack(backend, np.zeros(shape))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-12)])
def test_every_order_of_rows(dtype, tolerance, backend):
    matrix = np.diag([1.0, -2, 3, 4]) + np.random.default_rng(0).uniform(-0.1, 0.1, (4, 4))
    orders = np.array(list(itertools.permutations(range(4))))
    assert_like_lapack(backend, matrix[orders], dtype, tolerance)


def test_a_tiny_diagonal_element_is_not_chosen_as_pivot(reference):
    assert_like_lapack(reference, np.array([[1e-20, 1], [1, 1]]))


def test_singular_matrices(backend):
    matrices = np.array(
        [
            [[1, 2, 4], [2, 4, 8], [1, 0, 1]],  # rank 2
            [[0, 1, 2], [0, 3, 4], [0, 5, 8]],
            [[1, 2, 4], [2, 4, 8], [-1, -2, -4]],  # rank 1
            [[0, 0, 0], [0, 0, 0], [0, 0, 0]],
        ],
        float,
    )
    determinants, grads, inverses = results(backend, matrices)
    assert determinants.tolist() == [0, 0, 0, 0]
    assert_close(grads, cofactors(matrices))
    assert not np.isfinite(inverses).all((1, 2)).any()


def test_nan_anywhere_gives_a_nan_determinant(reference):
    matrices = np.where(np.eye(9).reshape(9, 3, 3), np.nan, np.eye(3))
    assert np.isnan(results(reference, matrices)[0]).all()
