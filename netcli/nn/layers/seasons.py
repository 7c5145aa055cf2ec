"""What the forecasting layers share: the targets' past, and the effects of known columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from netcli import ops
from netcli.graph import Node, ShapeError
from netcli.nn.layers.weights import linear
from netcli.nn.scope import Scope, WindowFeatures

MAX_EFFECT_UNIT = 20.0  # in a window's standard deviations


@dataclass(frozen=True, eq=False)
class Past:
    """One row for each target of each window, so that all targets share the weights."""

    values: Node  # (rows, length), with a mean of 0 and a standard deviation of 1
    is_observed: Node
    zero: Node  # (rows, 1)
    latest: Node | None  # (rows, features)
    season: int  # 1 if the window does not hold a whole one
    horizons: np.ndarray

    @property
    def facts(self) -> Node:
        """What scaling hides from a network, and the other columns' latest values."""
        variation = ops.sign(self.zero) / (1 + ops.abs(self.zero))
        parts = [variation, 1 - ops.mean(self.is_observed, 1, keepdims=True)]
        return ops.concat(parts if self.latest is None else [*parts, self.latest], 1)


def by_phase(values: Node, season: int) -> Node:
    """Return `(rows, seasons, season)`, padded at the start. The next step is of phase 0."""
    padded = ops.pad(values, [(0, 0), (-values.shape[1] % season, 0)])
    return ops.reshape(padded, (values.shape[0], -1, season))


def usual_season(values: Node, weights: Node, season: int) -> Node:
    """Return the weighted mean of each phase, or 0 where it has no weight."""
    totals, counts = (ops.sum(by_phase(x, season), 1) for x in (values * weights, weights))
    return totals / ops.maximum(counts, 1)


def moving_average(values: Node, width: int) -> Node:
    """Return the centred mean of `width` steps. Near each end, it is that of the end's steps."""
    length, width = values.shape[1], min(width, values.shape[1])
    totals = ops.pad(ops.cumsum(values, 1), [(0, 0), (1, 0)])
    means = (totals[:, width:] - totals[:, :-width]) / width
    starts = (np.arange(length) - reach for reach in (width // 2, (width - 1) // 2))
    early, late = (ops.take(means, x.clip(0, length - width), 1) for x in starts)
    return (early + late) / 2


def forecast(
    scope: Scope,
    x: Node,
    method: Callable[[Past], Node],
    effect_units: int = 0,
    season: int | None = None,
) -> Node:
    """Apply `method` to the past without the known columns' effects, and add those ahead."""
    if not (window := scope.variables.windows.get(x)):
        raise ShapeError(
            "it forecasts a number from its own past, so put it first, give the data a `window` "
            "that is not `plain`, and keep the target among the inputs"
        )
    scope.variables.histories |= window.histories
    past, (batch, length) = _past(window, season or window.season), x.shape[:2]
    if window.known is None:
        output = method(past)
    else:
        if (needed := np.ptp(past.horizons) + 1) > length:
            raise ShapeError(f"to see the known columns at every horizon, it needs {needed} steps")
        effects = _effects(scope, window, past, effect_units)
        adjusted = replace(past, values=past.values - effects[:, :length] * past.is_observed)
        output = method(adjusted) + effects[:, length:]
    targets = len(window.histories)
    return output if targets == 1 else ops.reshape(output, (batch, targets, -1))


def _past(window: WindowFeatures, season: int) -> Past:
    def rows(parts: list[Node]) -> Node:
        if len(parts) == 1:
            return parts[0]
        return ops.reshape(ops.stack(parts, 1), (-1, parts[0].shape[1]))

    histories = window.histories.values()
    return Past(
        values := rows([each.values for each in histories]),
        rows([each.is_observed for each in histories]),
        rows([each.zero for each in histories]),
        None if window.latest is None else rows([window.latest] * len(histories)),
        season if season <= values.shape[1] else 1,
        np.array(window.horizons),
    )


def _effects(scope: Scope, window: WindowFeatures, past: Past, units: int) -> Node:
    """Return each step's effect: a part in proportion to its usual value, and a part to the spread.

    With `units`, a hidden layer lets it depend on facts about the series.
    """
    assert window.known is not None
    known, targets = window.known, len(window.histories)
    if units and window.latest is not None:
        facts = linear(scope, window.latest, units, False, "glorot_uniform", "effect_facts_")
        hidden = linear(scope, known, units, True, "glorot_uniform", "effect_hidden_")
        known = ops.concat([known, ops.relu(hidden + facts[:, None])], -1)
    effects = linear(scope, known, 2 * targets, False, "zeros", "effect_")
    effects = ops.reshape(ops.permute_dims(effects, (0, 2, 1)), (-1, 2, known.shape[1]))
    length = past.values.shape[1]
    phases = np.append(np.arange(-length, 0), past.horizons - 1) % past.season
    levels = ops.take(usual_season(past.values, past.is_observed, past.season), phases, 1)
    levels = ops.abs(levels - past.zero) / ops.maximum(ops.abs(past.zero) / MAX_EFFECT_UNIT, 1)
    total = effects[:, 0] * levels + effects[:, 1]
    usual = ops.sum(total[:, :length] * past.is_observed, 1, keepdims=True)
    return total - usual / ops.maximum(ops.sum(past.is_observed, 1, keepdims=True), 1)
