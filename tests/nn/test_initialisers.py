import numpy as np
import pytest

from netcli.graph import ShapeError
from netcli.nn.initialisers import get_initialiser


@pytest.mark.parametrize("distribution", ["uniform", "normal"])
@pytest.mark.parametrize(
    ("author", "shape", "variance"),
    [
        ("glorot", (100, 300), 2 / 400),
        ("he", (100, 300), 2 / 100),
        ("lecun", (100, 300), 1 / 100),
        ("glorot", (3, 3, 40, 80), 2 / (9 * 120)),
        ("he", (3, 3, 40, 80), 2 / (9 * 40)),
    ],
)
def test_variance(author, shape, variance, distribution):
    weights = get_initialiser(f"{author}_{distribution}")(np.random.default_rng(0), shape)
    assert np.mean(weights**2) == pytest.approx(variance, rel=0.03)
    assert (np.max(weights**2) <= 3 * variance) == (distribution == "uniform")


@pytest.mark.parametrize("shape", [(6, 6), (9, 4), (4, 9), (3, 3, 2, 5), (7,)])
def test_orthogonal(shape):
    weights = get_initialiser("orthogonal")(np.random.default_rng(0), shape)
    assert weights.shape == shape and weights.flags.c_contiguous
    np.testing.assert_allclose(np.linalg.svdvals(weights.reshape(-1, shape[-1])), 1)


def test_orthogonal_favours_no_sign():
    random = np.random.default_rng(0)
    draws = [get_initialiser("orthogonal")(random, (3, 3)) for _ in range(400)]
    assert np.abs(np.mean(draws, axis=0)).max() < 0.15


def test_a_number_is_the_deviation_of_a_normal_distribution():
    weights = get_initialiser(0.02)(np.random.default_rng(0), (100, 300))
    assert np.std(weights) == pytest.approx(0.02, rel=0.03)
    assert np.max(weights) > 3 * 0.02


@pytest.mark.parametrize(("name", "value"), [("zeros", 0), ("ones", 1)])
def test_constants(name, value):
    assert get_initialiser(name)(np.random.default_rng(0), (2,)).tolist() == [value, value]


def test_an_unknown_name_is_an_error():
    with pytest.raises(ShapeError, match="no initialiser `xavier`"):
        get_initialiser("xavier")
