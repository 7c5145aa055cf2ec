"""Classical forecasts as layers. Each window is fitted by itself, so they suit short series."""

from typing import Annotated

import numpy as np

from netcli import ops
from netcli.graph import Node, constant
from netcli.nn.declare import Doc, layer
from netcli.nn.initialisers import filled
from netcli.nn.layers.arguments import Length
from netcli.nn.layers.seasons import Past, by_phase, forecast, moving_average, usual_season
from netcli.nn.scope import Scope

SMOOTHING = (0.02, 0.05, 0.1, 0.2, 0.35, 0.6, 0.95)  # the rates that a window chooses among
MAX_SMOOTHED_STEPS = 96
EDGE_WEIGHT = 0.2  # of the steps where the moving average is not centred
SLOPE_PENALTY = 30.0  # so that a few rows give a gentle slope
MIN_FACTOR = 0.05
TINY = 1e-6


Season = Annotated[Length | None, Doc("Steps in a season. By default the window's.")]


@layer
def seasonal_naive(scope: Scope, x: Node, /, season: Season = None) -> Node:
    """Repeats the last season, blended by a learned share with the window's average season."""

    def method(past: Past) -> Node:
        phases = (past.horizons - 1) % past.season
        last, usual = (
            past.values[:, -past.season :],
            usual_season(past.values, past.is_observed, past.season),
        )
        share = ops.sigmoid(scope.parameter("share", (1,), filled(-3)))
        return ops.take(last + share * (usual - last), phases, 1)

    return forecast(scope, x, method, season=season)


@layer
def theta(scope: Scope, x: Node, /, season: Season = None) -> Node:
    """Exponential smoothing with drift, of the seasonally adjusted past (Assimakopoulos and
    Nikolopoulos, 2000). It learns how much drift to keep, and how fast seasons change."""

    def method(past: Past) -> Node:
        if past.season == 1:
            return _smoothed(scope, past.values, past)
        # The seasons of a positive series grow with it.
        is_positive = ops.all(past.values > past.zero, 1, keepdims=True)
        indices = _seasonal_indices(scope, past, is_positive)
        phases = np.arange(-past.values.shape[1], 0), past.horizons - 1
        before, ahead = (ops.take(indices, each % past.season, 1) for each in phases)
        factors = ops.where(is_positive, 1 + before, 1)
        adjusted = (past.values + before * ops.where(is_positive, past.zero, -1)) / factors
        level = _smoothed(scope, adjusted, past)
        return level + ahead * ops.where(is_positive, level - past.zero, 1)

    return forecast(scope, x, method, season=season)


def _total(x: Node) -> Node:
    return ops.sum(x, 1, keepdims=True)


def _seasonal_indices(scope: Scope, past: Past, is_positive: Node) -> Node:
    """Return each phase's mean departure from the trend, shrunk as far as noise explains it."""
    season, length = past.season, past.values.shape[1]
    trend, steps = moving_average(past.values, season), np.arange(length)
    units = ops.where(is_positive, ops.maximum(trend - past.zero, TINY), 1)
    departures = by_phase((past.values - trend) / units, season)
    is_centred = ops.cumsum(past.is_observed, 1) > season // 2
    is_centred &= constant(steps < length - season // 2)
    memory = ops.sigmoid(scope.parameter("season_memory", (1,), filled(1.5)))
    recency = memory ** constant(steps[::-1] / season, trend.dtype)
    weights = by_phase(past.is_observed * ops.where(is_centred, 1, EDGE_WEIGHT) * recency, season)
    totals = ops.sum(weights, 1) + TINY
    means = ops.sum(weights * departures, 1) / totals
    shares = ops.sum(ops.square(weights), 1) / ops.square(totals)  # 1 over the seasons in a mean
    residuals = ops.sum(weights * ops.square(departures - means[:, None]), 1)
    noise = _total(residuals) / (_total(totals * (1 - shares)) + 100 * TINY)
    means -= ops.mean(means, 1, keepdims=True)
    kept = ops.relu(1 - noise * _total(shares) / (_total(ops.square(means)) + TINY**2))
    return ops.where(is_positive, ops.maximum(kept * means, MIN_FACTOR - 1), kept * means)


def _smoothed(scope: Scope, values: Node, past: Past) -> Node:
    """Forecast by exponential smoothing with a damped drift, at each rate by its likelihood."""
    values, weights = (x[:, -MAX_SMOOTHED_STEPS:] for x in (values, past.is_observed))
    (rows, length), dtype = values.shape, values.dtype
    times = constant(np.arange(1 - length, 1), dtype)
    count = _total(weights)
    centred = (times - _total(weights * times) / ops.maximum(count, 1)) * weights
    slope = _total(centred * values) / (_total(ops.square(centred)) + SLOPE_PENALTY)
    drift = slope * scope.parameter("drift", (1,), filled(0.5))
    values -= drift * times

    steps = ops.arange(length, dtype=dtype)
    ages = (steps - steps[:, None])[:, None]  # by the step read, the rate and the step smoothed
    decay = ops.exp(
        ops.clip(ages * constant(np.log1p(-np.array(SMOOTHING))[:, None], dtype), -40, 0)
    )
    kernel = ops.reshape(ops.where(ages >= 0, decay, 0), (length, -1))
    sums, totals = (
        ops.reshape(x @ kernel, (rows, -1, length)) for x in (values * weights, weights)
    )
    levels = sums * (1 / ops.maximum(totals, 1e-20))
    is_scored = weights[:, 1:] * (ops.cumsum(weights, 1)[:, :-1] > 0)
    errors = ops.sum(ops.square(values[:, None, 1:] - levels[..., :-1]) * is_scored[:, None], 2)
    level = _total(ops.softmax(-count / 2 * ops.log(errors + TINY)) * levels[..., -1])
    damping = ops.softplus(scope.parameter("damping", (1,), filled(-4)))
    return level - drift * ops.expm1(-damping * constant(past.horizons, dtype)) / damping
