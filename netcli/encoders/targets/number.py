"""Regression: each row has a number, or an array of them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from pydantic import PositiveFloat

from netcli import ops
from netcli.encoders.columns.number import QUANTILE_SAMPLE, NumberEncoder
from netcli.encoders.encoder import ENCODERS, AnyEncoder
from netcli.encoders.inputs.base import Values
from netcli.encoders.numeric import (
    describe_moments,
    is_mostly_numbers,
    mean_and_std,
    read_numbers,
    standardise,
)
from netcli.encoders.ports import Port
from netcli.encoders.stored import Shape
from netcli.encoders.targets.base import Target, target
from netcli.encoders.warnings import DataWarning, Decision
from netcli.errors import Place, input_error, quoted
from netcli.graph import Node
from netcli.nn import losses
from netcli.nn.losses import MIN_RATIO, Loss
from netcli.readers.column import Column, sample_indices

MIN_ROWS_TO_JUDGE = 20
TRIMMED_FRACTION = 0.01  # of the values, at each end
# Of the standard deviation, what must be left after trimming: to standardise by it; not to warn.
MIN_TRIMMED_STD, MIN_QUIET_STD = 0.01, 0.2
MAX_SCORE = 1e9  # whose square, even in a gradient's own square, float32 still holds
FLOAT32_DIGITS = 7
MAX_SCALE_CHANGE = 5.0  # within which a warm start keeps the earlier run's standardisation
SHOWN_DIGITS = 4  # for a value the size of the standard deviation
MAX_SHOWN_VALUES = 4  # of a row with more, only the mean error is shown
# Under a log link, a prediction passes the largest training value by at most this factor.
MAX_OVERSHOOT = 2.0
MIN_LINKED_RATIO = 20 * MIN_RATIO  # to the mean; well above the floor in the deviance


@target("number", task="regression", samples=[[["1.5", "-2", "30", "NA"]]])
class NumberTarget(Target):
    """float32. The user's value is `stored * std + mean`."""

    baseline = "mean"
    worst_rows = "the largest errors"

    mean: float
    std: PositiveFloat
    shape: Shape = (1,)
    median: float | None = None
    extremes: tuple[float, float] | None = None  # of the training rows; from format 5
    training_mean: float | None = None  # if `mean` is that of an earlier run; from format 6
    latest_mean: float | None = None  # of the last tenth of the training rows, in a split by time
    notation: AnyEncoder | None = None  # a `NumberEncoder` that parses cells such as `1:30:00`

    @classmethod
    def from_columns(cls, name: str, columns: Sequence[Column], horizons: int) -> Self:
        return cls(
            name=name, mean=0, std=1, shape=(horizons,), notation=quantity_encoder(columns[0])
        )

    @classmethod
    def from_array(cls, name: str, array: np.ndarray, file: str) -> Self:
        return cls(name=name, mean=0, std=1, shape=array.shape[1:])

    def fit(self, values: Values, file: str) -> Self:
        mean, std = mean_and_std(numbers := self._parse(values))
        trimmed = _trimmed_moments(numbers) if isinstance(values, list) else None
        # Standardised beside a wild value, the others would be too alike for any loss to learn.
        if trimmed and trimmed[1] <= MIN_TRIMMED_STD * std:
            mean, std = trimmed
            std = max(std, float(np.abs(numbers - mean).max()) / MAX_SCORE)
        median = float(np.median(numbers[sample_indices(len(numbers), QUANTILE_SAMPLE)]))
        extremes = float(numbers.min()), float(numbers.max())
        return self.replace(mean=mean, std=std, median=median, extremes=extremes)

    def has_scale_of(self, values: Values, file: str) -> bool:
        numbers = self._parse(values)
        mean, std = mean_and_std(numbers[~np.isnan(numbers)])
        is_near = abs(mean - self.mean) <= MAX_SCALE_CHANGE * self.std
        return is_near and 1 / MAX_SCALE_CHANGE <= std / self.std <= MAX_SCALE_CHANGE

    def continuing(self, earlier: Self, values: Values, file: str) -> Self:
        ends = (*(self.extremes or ()), *(earlier.extremes or ()))
        return self.replace(
            mean=earlier.mean,
            std=earlier.std,
            training_mean=self.mean,
            extremes=(min(ends), max(ends)),
        )

    def is_present(self, values: Values, file: str) -> np.ndarray:
        is_present = super().is_present(values, file)
        return is_present & ~np.isnan(self._parse(values)) if self.notation else is_present

    @property
    def row_shape(self) -> Shape:
        return self.shape

    def transform(self, values: Values, file: str) -> np.ndarray:
        scores = standardise(self._parse(values), self.mean, self.std)
        if isinstance(values, list):
            return scores.reshape(-1, 1)
        self.require_shape(values.shape[1:], file)
        return np.ascontiguousarray(scores)

    def _parse(self, values: Values) -> np.ndarray:
        if isinstance(values, np.ndarray):
            return values.astype(np.float64)
        if isinstance(self.notation, NumberEncoder):
            return self.notation.parse(values[0])
        return read_numbers(values[0])

    def observed(self, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the actual values, as stored, and whether each is known."""
        return expected, np.ones(expected.shape, bool)

    def inverse_transform(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(scores.astype(np.float64) * self.std + self.mean)

    def default_loss(self) -> Loss:
        return losses.mse()

    def require_valid_values(
        self, loss: Loss, place: Place | None, others: np.ndarray | None = None
    ) -> None:
        if not loss.has_log_link:
            return
        smallest = self.extremes[0] if self.extremes else self.mean
        if others is not None:
            least = float(self.inverse_transform(others.min()))
            smallest = least if least < -MIN_RATIO * self.mean else smallest  # else a rounded 0
        if smallest < 0 or self.mean <= 0:
            found = f"goes down to {smallest:g}" if smallest < 0 else "is always 0"
            raise input_error(
                f"this loss is for counts and amounts from 0 up, but {quoted(self.name)} {found}",
                place,
                help="correct the data, or use `mse` or `huber`",
            )

    def inverse_link(self, raw: Node, loss: Loss) -> Node:
        """Under a log link, return `mean * exp(raw)`, bounded and standardised."""
        if not loss.has_log_link:
            return raw
        variation = self.std / self.mean
        largest = self.extremes[1] / self.mean if self.extremes else MAX_SCORE
        # Values that vary little around their mean would otherwise need tiny raw outputs.
        log_ratio = soft_clip(
            raw * min(variation, 1.0),
            math.log(MIN_LINKED_RATIO),
            math.log(max(largest, 1.0)),
            math.log(MAX_OVERSHOOT),
        )
        return ops.expm1(log_ratio) / variation

    def loss_outputs(self, output: Node, loss: Loss) -> Node:
        return output * (self.std / self.mean) + 1 if loss.has_log_link else output

    def loss_targets(self, expected: Node, output: Node, loss: Loss, smoothing: float) -> Node:
        return self.loss_outputs(expected, loss)

    @property
    def default_metrics(self) -> tuple[str, ...]:
        return "rmse", "mae", "r2"

    def for_metrics(
        self, outputs: np.ndarray, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        shape = (len(expected),) if self.shape == (1,) else expected.shape
        actual, predicted = (self.inverse_transform(x).reshape(shape) for x in (expected, outputs))
        return actual, predicted

    def baseline_outputs(self, width: int) -> np.ndarray:
        mean = self.mean if self.training_mean is None else self.training_mean
        return np.full(width, (mean - self.mean) / self.std)

    def with_latest(self, values: Values) -> Self:
        return self.replace(latest_mean=float(self._parse(values).mean()))

    def other_baselines(self) -> dict[str, np.ndarray]:
        found = {"median": self.median, "latest mean": self.latest_mean}
        return {
            name: np.array((x - self.mean) / self.std) for name, x in found.items() if x is not None
        }

    def naive_outputs(self, usual: np.ndarray, latest: np.ndarray, loss: Loss) -> np.ndarray:
        return np.full(usual.shape, latest, np.float64)

    def row_errors(
        self, outputs: np.ndarray, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        errors = np.abs(outputs.reshape(expected.shape) - expected)
        return errors, errors != 0

    def describe_outcome(self, output: np.ndarray, expected: np.ndarray) -> dict[str, str]:
        actual, predicted = (self.inverse_transform(x).ravel() for x in (expected, output))
        style = f",.{max(0, SHOWN_DIGITS - 1 - math.floor(math.log10(self.std)))}f"
        if actual.size > MAX_SHOWN_VALUES:
            return {"mean error": format(np.abs(predicted - actual).mean(), style)}
        sides = {"actual": actual, "predicted": predicted, "error": predicted - actual}
        return {name: "; ".join(format(x, style) for x in side) for name, side in sides.items()}

    def decode(self, outputs: np.ndarray, threshold: float | None) -> dict[str, np.ndarray]:
        decimals = min(FLOAT32_DIGITS - math.floor(math.log10(self.std)), 300)
        values = self.inverse_transform(outputs).round(decimals)
        return {"prediction": values[:, 0] if self.shape == (1,) else values}

    def explained_values(self, outputs: np.ndarray) -> np.ndarray:
        return self.inverse_transform(outputs)

    def explained_index(self, outputs: np.ndarray) -> np.ndarray | None:
        return np.zeros(len(outputs), np.intp) if self.shape == (1,) else None

    def to_graph(self, outputs: Node) -> dict[str, Port]:
        values = ops.astype(outputs, np.float64) * self.std + self.mean
        values = values[:, 0] if self.shape == (1,) else values
        return {"prediction": Port(values, f"{quoted(self.name)}, in its own units")}

    def describe(self) -> str:
        size = "a number" if self.shape == (1,) else f"{' x '.join(map(str, self.shape))} numbers"
        if isinstance(self.notation, NumberEncoder):
            size += f", {self.notation.unit}"
        return f"{size} (regression): {describe_moments(self.mean, self.std)}"

    def describe_briefly(self) -> str:
        size = "a number" if self.shape == (1,) else f"numbers of shape {self.shape}"
        return f"{size}: mean {self.mean:.4g}, standard deviation {self.std:.4g}"

    def decisions(self, values: Values, is_inferred: bool) -> Iterator[Decision]:
        if not is_inferred or isinstance(values, np.ndarray) or self.notation:
            return
        numbers = values[0].numbers
        distinct = np.unique(numbers[~np.isnan(numbers)])
        if distinct[0] in (0, 1) and (np.diff(distinct) == 1).all():
            template = (
                f"{{column}} takes each whole value from {distinct[0]:.0f} to {distinct[-1]:.0f}, "
                "and is a number; for classes, set `task: classification`"
            )
            yield Decision(template, self.name, joins_columns=False)

    def check_training(
        self, values: Values, is_training: np.ndarray, is_inferred: bool, file: str
    ) -> Iterator[DataWarning]:
        if isinstance(values, np.ndarray):
            return
        (column,) = values
        numbers = self._parse(values)
        if (trimmed := _trimmed_moments(numbers)) and trimmed[1] < MIN_QUIET_STD * numbers.std():
            line = column.place(row := int(np.abs(numbers - trimmed[0]).argmax())).line
            yield DataWarning(
                "the target {column} has outliers, such as {example}, that would dominate a "
                "squared error; correct them, or set `loss: huber`",
                self.name,
                example=quoted(column.cell(row))
                + (f" on line {column.line_name(row)}" * bool(line)),
            )

    def is_consistent(self) -> bool:
        return bool(self.shape) and isinstance(self.notation, NumberEncoder | None)


def quantity_encoder(column: Column) -> NumberEncoder | None:
    """Return an encoder that parses the column, if it holds a quantity in a notation of its own."""
    quantities = (x for x in ENCODERS.values() if issubclass(x, NumberEncoder) and x.detect(column))
    if is_mostly_numbers(column) or not (found := next(quantities, None)):
        return None
    options: Any = found.Options.model_construct()
    return found.fit(column, found.configure(column, options)).unfitted()


def soft_clip(x: Node, low: float, high: float, margin: float) -> Node:
    """Return `x` between the limits, and less than `margin` past them elsewhere.

    The derivative falls only as the square of the excess, so training can always come back.
    """
    excess = x - (clipped := ops.clip(x, low, high))
    return clipped + margin * excess / (margin + ops.abs(excess))


def _trimmed_moments(numbers: np.ndarray) -> tuple[float, float] | None:
    """Return the mean and standard deviation without the extremes, unless too little is left."""
    ordered = np.sort(numbers[sample_indices(len(numbers), QUANTILE_SAMPLE)])
    ends = math.ceil(TRIMMED_FRACTION * len(ordered))
    if len(ordered) < MIN_ROWS_TO_JUDGE or ordered[ends] == ordered[-ends - 1]:
        return None
    return mean_and_std(ordered[ends:-ends])
