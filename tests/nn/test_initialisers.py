import numpy as np
import pytest

from netcli.nn.initialisers import named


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
    weights = named(f"{author}_{distribution}")(np.random.default_rng(0), shape)
    assert np.mean(weights**2) == pytest.approx(variance, rel=0.03)
    assert (np.max(weights**2) <= 3 * variance) == (distribution == "uniform")
