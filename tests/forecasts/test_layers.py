"""The forecasting layers, against what each must do and against their definitions."""

import numpy as np
import polars as pl
import pytest

from netcli import InputError
from tests.forecasts.support import WEEK, fit, forecast, shops
from tests.support import netcli, saved_arrays

ALONE = {"time": None, "series": None, "known": [], "length": 28, "season": 7}
LAYERS = [
    "theta",
    "seasonal_naive",
    "dlinear",
    {"nbeats": {"units": 8, "blocks": 2}},
    {"patchtst": {"units": 4, "heads": 2, "depth": 1, "patch": 7, "stride": 7, "dropout": 0}},
]


def alone(values):
    return pl.DataFrame({"sales": values})


def one_window(layer):
    """The weights of a layer, a standardised window, and its forecast on that scale."""
    values = np.random.default_rng(0).normal(size=100).cumsum()
    model = fit(alone(values), [layer], steps=5, window=ALONE)
    arrays = saved_arrays(model.checkpoint)
    weights = {key.rpartition("/")[2]: x for key, x in arrays.items() if key.startswith("weights/")}
    past, ahead = values[-28:], forecast(model, alone(values))["prediction"]
    return weights, (past - past.mean()) / past.std(), (ahead - past.mean()) / past.std(), past


@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_gradients_and_several_targets(layer):
    frame = shops(days=60).with_columns(visits=pl.col("sales") * 1000 + 7)
    model = fit(frame, [layer], steps=3, target=["sales", "visits"])
    netcli("gradcheck", model.run / "config.yaml")
    is_past = pl.col("day") < pl.date(2024, 2, 23)
    found = forecast(model, frame.with_columns(pl.when(is_past).then(pl.col("sales", "visits"))))
    ratios = found["visits_prediction"] / found["sales_prediction"]
    assert len(ratios) == 28 and (500 < np.median(ratios) < 2000)


def test_dlinear():
    w, x, ahead, _ = one_window({"dlinear": 5})
    trend = np.pad(np.convolve(x, np.ones(5) / 5, "valid"), 2, "edge")
    wanted = trend @ w["trend_weight"] + w["trend_bias"] + (x - trend) @ w["remainder_weight"]
    np.testing.assert_allclose(ahead, wanted, atol=1e-4)


def test_nbeats():
    w, rest, ahead, past = one_window({"nbeats": {"units": 8, "blocks": 2, "depth": 1}})
    zero, wanted = -past.mean() / past.std(), 0
    facts = np.array([np.sign(zero) / (1 + abs(zero)), 0])
    for name in ("block_1_", "block_2_"):
        hidden = rest @ w[f"{name}1_weight"] + w[f"{name}1_bias"] + facts @ w[f"{name}facts_weight"]
        hidden = np.maximum(hidden, 0)
        wanted += hidden @ w[f"{name}ahead_weight"] + w[f"{name}ahead_bias"]
        if name == "block_1_":
            rest = rest - hidden @ w[f"{name}back_weight"] - w[f"{name}back_bias"]
    np.testing.assert_allclose(ahead, wanted, atol=1e-4)


def test_patchtst():
    w, x, ahead, past = one_window(LAYERS[-1])

    def dense(values, name):
        return values @ w[f"{name}_weight"] + w[f"{name}_bias"]

    def norm(values):
        return (values - values.mean(1, keepdims=True)) / np.sqrt(
            values.var(1, keepdims=True) + 1e-5
        )

    tokens = dense(x.reshape(4, 7), "patch") + w["position"]
    q, k, v = (
        dense(norm(tokens), f"block_1_{name}").reshape(4, 2, 2)
        for name in ("query", "key", "value")
    )
    scores = np.exp(np.einsum("qhd,khd->hqk", q, k) / np.sqrt(2))
    mixed = np.einsum("hqk,khd->qhd", scores / scores.sum(2, keepdims=True), v)
    tokens = tokens + dense(mixed.reshape(4, 4), "block_1_output")
    hidden = dense(norm(tokens), "block_1_hidden")
    hidden *= (1 + np.tanh(0.79788 * (hidden + 0.044715 * hidden**3))) / 2
    tokens = tokens + dense(hidden, "block_1_mixed")
    zero = -past.mean() / past.std()
    flat = np.append(tokens, [np.sign(zero) / (1 + abs(zero)), 0])
    np.testing.assert_allclose(ahead, dense(flat, "ahead"), atol=3e-3)


def test_seasonal_naive():
    w, x, ahead, _ = one_window("seasonal_naive")
    share = 1 / (1 + np.exp(-w["share"]))
    np.testing.assert_allclose(
        ahead, (1 - share) * x[-7:] + share * x.reshape(4, 7).mean(0), atol=1e-4
    )


@pytest.mark.parametrize(
    "values",
    [
        np.arange(107.0) * 2 + 50,
        (np.arange(107.0) * 2 + 50) * np.resize(WEEK, 107),
        np.arange(107.0) * 2 - 300 + 20 * np.resize(WEEK, 107),
    ],
    ids=["trend", "growing season", "negative"],
)
def test_theta_continues_trends_and_seasons(values):
    found = forecast(fit(alone(values[:100]), window=ALONE, validation=0), alone(values[:100]))
    np.testing.assert_allclose(found["prediction"], values[100:], rtol=0.02)


def test_a_forecasting_layer_needs_a_forecast():
    with pytest.raises(InputError, match="forecasts a number from its own past"):
        fit(shops(), window={"plain": True}, validation=0)
