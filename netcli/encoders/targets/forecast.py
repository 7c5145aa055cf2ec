"""Forecasting: a number at each horizon, on the scale of the window that it follows."""

import math
from collections.abc import Collection, Iterator
from typing import Self

import numpy as np
from pydantic import NonNegativeInt

from netcli import ops
from netcli.encoders.inputs.base import Values
from netcli.encoders.stored import Length, Shape
from netcli.encoders.targets.base import target
from netcli.encoders.targets.number import FLOAT32_DIGITS, NumberTarget, soft_clip
from netcli.encoders.warnings import DataWarning, Decision
from netcli.errors import Place
from netcli.graph import Node
from netcli.nn import Scope
from netcli.nn.losses import Loss

MAX_LEVEL = 100  # in ranges of the values; from a higher level, float32 would blur their changes
LOG_RATIO_LIMIT = 5.0  # under a log link, to the window's mean


@target("forecast", task="forecasting", samples=[])
class ForecastTarget(NumberTarget):
    """`expected` holds a value and a weight for each horizon.

    The weight is 1 over the series' usual change from season to season, by which its errors are
    scaled (Hyndman and Koehler, 2006). It is 0 where there is no value to compare with.
    """

    index: NonNegativeInt = 0  # among the targets
    horizons: tuple[Length, ...] = (1,)
    is_lone: bool = False  # whether training had one series
    is_floored: bool = False  # whether some training series was never negative

    def fit(self, values: Values, file: str) -> Self:
        """Zero stays exact, and small series precise, unless all values lie far from it."""
        numbers = self._parse(values)
        low, high = float(numbers.min()), float(numbers.max())
        mean = low if min(abs(low), abs(high)) > MAX_LEVEL * (high - low) > 0 else 0.0
        std = float(np.abs(numbers - mean).mean()) or 1.0
        training_mean = float(numbers.mean())
        return self.replace(mean=mean, std=std, extremes=(low, high), training_mean=training_mean)

    def has_scale_of(self, values: Values, file: str) -> bool:
        return True

    def continuing(self, earlier: Self, values: Values, file: str) -> Self:
        return self

    @property
    def stored_shape(self) -> Shape:
        return (*self.shape, 2)

    @property
    def zero(self) -> float:
        """The user's 0, as it is stored."""
        return -self.mean / self.std

    @classmethod
    def has_task(cls, tasks: Collection[str]) -> bool:
        return cls.task in tasks or NumberTarget.task in tasks

    def observed(self, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return expected[..., 0], expected[..., 1] > 0

    def supports(self, loss: Loss) -> bool:
        return NumberTarget.kind in loss.kinds

    def require_valid_values(
        self, loss: Loss, place: Place | None, others: np.ndarray | None = None
    ) -> None:
        plain = NumberTarget(name=self.name, mean=self.training_mean or 0, std=1)
        plain.replace(extremes=self.extremes).require_valid_values(loss, place)

    def inverse_link(self, raw: Node, loss: Loss) -> Node:
        return raw

    def unscaled(self, output: Node, loss: Loss, scope: Scope) -> Node:
        history = scope.variables.histories[self.name]
        if loss.has_log_link:
            level = ops.maximum(-history.zero, 0)
            ratio = soft_clip(output / ops.maximum(level, 1), -LOG_RATIO_LIMIT, LOG_RATIO_LIMIT, 1)
            output = level * ops.expm1(ratio)
        output = output * history.scale + history.location
        if scope.is_training or not self.is_floored:  # below the floor there would be no gradient
            return output
        return ops.where(history.is_non_negative, ops.maximum(output, self.zero), output)

    def loss_terms(self, output: Node, expected: Node, loss: Loss, smoothing: float) -> Node:
        actual, weights = expected[..., 0], expected[..., 1]
        offset = -self.zero * loss.has_log_link
        terms = loss.measure((output + offset) * weights, (actual + offset) * weights)
        is_known = ops.astype(weights > 0, terms.dtype)
        return (
            terms * is_known / ops.maximum(ops.mean(is_known, 1, keepdims=True), 1 / self.shape[0])
        )

    @property
    def default_metrics(self) -> tuple[str, ...]:
        return "mase", "smape", "rmse", "mae", "r2"

    def for_metrics(
        self, outputs: np.ndarray, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A metric of all rows gets those that have a value at every horizon."""
        actual, is_known = self.observed(expected)
        is_whole = is_known.all(axis=1)
        return super().for_metrics(outputs[is_whole], actual[is_whole])

    def naive_outputs(self, usual: np.ndarray, latest: np.ndarray, loss: Loss) -> np.ndarray:
        return self.naive_forecasts(latest)

    def naive_forecasts(self, latest: np.ndarray) -> np.ndarray:
        """`latest` ends with the window's last value, which stands in for any that are NaN."""
        return np.where(np.isnan(latest[:, :-1]), latest[:, -1:], latest[:, :-1]).astype(np.float64)

    def constant_baselines(self, width: int) -> dict[str, np.ndarray]:
        """A lone series may be noise, on which its mean beats the naive forecasts."""
        return {self.baseline: self.baseline_outputs(width)} if self.is_lone else {}

    def row_errors(
        self, outputs: np.ndarray, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        errors = np.abs(outputs - expected[..., 0]) * expected[..., 1]
        return errors, errors != 0

    def decode(self, outputs: np.ndarray, threshold: float | None) -> dict[str, np.ndarray]:
        """Each value keeps the digits that float32 has, whatever the size of its series."""
        with np.errstate(all="ignore"):
            sizes = np.log10(np.abs(outputs, dtype=np.float64) * self.std)
        least = math.log10(self.std) - 2 * FLOAT32_DIGITS
        decimals = FLOAT32_DIGITS - 1 - np.floor(np.where(np.isfinite(sizes), sizes, least))
        factors = 10.0 ** decimals.clip(0, 300)
        values = np.round(self.inverse_transform(outputs) * factors) / factors + 0.0
        return {"prediction": values[:, 0] if self.shape == (1,) else values}

    def describe(self) -> str:
        low, high = self.extremes or (math.nan, math.nan)
        return f"a forecast of a number, which ran from {low:,.6g} to {high:,.6g}"

    def describe_briefly(self) -> str:
        return self.describe()

    def decisions(self, values: Values, is_inferred: bool) -> Iterator[Decision]:
        return iter(())

    def check_training(
        self, values: Values, is_training: np.ndarray, is_inferred: bool, file: str
    ) -> Iterator[DataWarning]:
        """A large series is no outlier."""
        return iter(())

    def is_consistent(self) -> bool:
        return self.shape == (len(self.horizons),) and not self.notation
