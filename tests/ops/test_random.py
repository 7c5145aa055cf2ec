"""The random ops, in distribution. Seeds are fixed, and bounds are about five standard errors."""

import math

import numpy as np
import pytest

import netcli
from netcli import ops
from netcli.graph import gradients

COUNT = 100_000
NOISE = 5 / math.sqrt(COUNT)

DRAWS = {
    "normal": lambda: ops.random_normal(COUNT),
    "uniform": lambda: ops.random_uniform(COUNT),
    "bernoulli": lambda: ops.random_bernoulli(COUNT),
    "integers": lambda: ops.random_integers(COUNT, 0, 1000),
    "dropout": lambda: ops.dropout(ops.ones(COUNT), 0.5),
}

on_both = pytest.mark.parametrize("device", ["reference", "cpu"])
in_both_floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def drawn(function, *arguments, device="reference", **options):
    return netcli.jit(function, device=device, **options)(*arguments)


def assert_distributed(values, distribution):
    """Kolmogorov and Smirnov's test: the largest gap between the two distribution functions."""
    quantiles = (np.arange(values.size) + 0.5) / values.size
    assert np.max(np.abs(distribution(np.sort(values).astype(float)) - quantiles)) < NOISE / 2


def assert_uncorrelated(a, b):
    assert abs(np.corrcoef(a, b)[0, 1]) < NOISE


@on_both
@in_both_floats
def test_normal(device, dtype):
    values = drawn(lambda mean: ops.random_normal(COUNT, mean, 2), dtype(3), device=device)
    assert values.dtype == dtype
    standard = (values.astype(float) - 3) / 2
    for power, moment, deviation in [(1, 0, 1), (2, 1, 2**0.5), (3, 0, 15**0.5), (4, 3, 96**0.5)]:
        assert np.mean(standard**power) == pytest.approx(moment, abs=deviation * NOISE)
    assert_distributed(standard, np.vectorize(lambda x: (1 + math.erf(x / math.sqrt(2))) / 2))


@on_both
@in_both_floats
def test_uniform(device, dtype):
    values = drawn(lambda low: ops.random_uniform(COUNT, low, 3), dtype(-1), device=device)
    assert values.dtype == dtype
    assert -1 <= values.min() <= values.max() < 3
    assert values.mean() == pytest.approx(1, abs=1.2 * NOISE)
    assert values.var() == pytest.approx(4 / 3, abs=1.2 * NOISE)
    assert_distributed(values, lambda x: (x + 1) / 4)


@on_both
@in_both_floats
def test_uniform_never_rounds_up_to_high(device, dtype):
    high = dtype(1) + 2 * np.finfo(dtype).eps  # so near that a quarter of the draws would
    values = drawn(lambda high: ops.random_uniform(1000, 1, high), high, device=device)
    assert np.unique(values).tolist() == [1, np.nextafter(dtype(1), high)]


def test_float64_draws_are_finer_than_float32():
    values = drawn(lambda low: ops.random_uniform(1000, low), np.float64(0))
    assert np.mean(values == values.astype(np.float32)) < 0.01


@on_both
def test_bernoulli(device):
    chances = np.array([0, 0.1, 0.5, 1], np.float32)
    values = drawn(lambda p: ops.random_bernoulli((COUNT, 4), p), chances, device=device)
    assert values.dtype == bool
    np.testing.assert_allclose(values.mean(0), chances, atol=NOISE / 2)
    assert not values[:, 0].any()
    assert values[:, 3].all()


@on_both
def test_integers(device):
    values = drawn(lambda: ops.random_integers(COUNT, -2, 5), device=device)
    assert values.dtype == np.int64
    choices, counts = np.unique(values, return_counts=True)
    assert choices.tolist() == list(range(-2, 5))
    np.testing.assert_allclose(counts / COUNT, 1 / 7, atol=NOISE / 2)


def test_integers_beyond_32_bits():
    values = drawn(lambda: ops.random_integers(COUNT, 2**40, 2**41))
    assert_distributed(values, lambda x: x / 2**40 - 1)


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_draws_are_independent(draw):
    """Compare with a second draw, the next call, another seed, and neighbouring elements."""
    twice = netcli.jit(lambda: (draw(), draw()), device="reference")
    (first, second), (later, _) = twice(), twice()
    for other in (second, later, drawn(draw, seed=1), np.roll(first, 1)):
        assert_uncorrelated(first, other)


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_seed_fixes_the_draws_on_every_backend(draw):
    np.testing.assert_allclose(drawn(draw, device="cpu"), drawn(draw), rtol=1e-5, atol=1e-5)


@on_both
def test_a_gradient_sees_the_same_draw(device):
    def noisy(x):
        value = x * ops.random_normal(x.shape)
        return value, gradients([value], [x])[0]

    value, gradient = drawn(noisy, np.ones(50, np.float32), device=device)
    np.testing.assert_array_equal(value, gradient)


def test_each_iteration_of_a_loop_draws_new_numbers():
    _, rows = drawn(lambda: netcli.scan(lambda *_: (None, DRAWS["normal"]()), None, length=2))
    assert_uncorrelated(*rows)


@pytest.mark.parametrize("rate", [0, 0.3, np.float32(0.5), 1])
def test_dropout_keeps_the_mean(rate):
    values = drawn(lambda x: ops.dropout(x, rate), np.ones(COUNT, np.float32))
    assert values.dtype == np.float32
    assert np.mean(values == 0) == pytest.approx(rate, abs=NOISE / 2)
    np.testing.assert_allclose(values[values != 0] * (1 - rate), 1, rtol=1e-6)


def test_dropout_shares_its_mask_along_an_axis():
    values = drawn(lambda x: ops.dropout(x, 0.5, (20, 1, 30)), np.ones((20, 5, 30)))
    assert np.all(values == values[:, :1])
    assert values.mean() == pytest.approx(1, abs=0.2)


def test_dropout_does_nothing_in_evaluation():
    x = np.arange(100.0)
    np.testing.assert_array_equal(drawn(lambda x: ops.dropout(x, 0.5), x, training=False), x)
