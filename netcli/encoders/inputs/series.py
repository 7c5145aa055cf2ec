"""Windows of a series to forecast, each of which is scaled by its own level and spread."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np
from pydantic import PositiveFloat

from netcli import ops
from netcli.encoders.columns.number import NumberEncoder
from netcli.encoders.embedding import embed_columns, select_features
from netcli.encoders.encoder import Encoder, Lookup, OneHot
from netcli.encoders.inputs.base import ColumnSummary, Values, input_kind
from netcli.encoders.inputs.columns import ColumnsInput
from netcli.encoders.ports import Ports
from netcli.encoders.stored import Length, Shape, is_increasing
from netcli.graph import Node, constant
from netcli.interchange.onnx_export.operators import concat
from netcli.nn import Scope
from netcli.nn.layers.seasons import usual_season
from netcli.nn.scope import History, WindowFeatures

MIN_RELATIVE_SCALE = 1e-7  # of a window's level; float32 cannot show less
MIN_SCALE = 1e-12  # to divide by
METHOD = "scaled by each window's own level"
MIN_CHANGES = 2  # to show how noisy a window is
FALLBACK_NOISE = 0.25  # of the level


@input_kind("series")
class SeriesInput(ColumnsInput):
    """Each of the `histories` is a target's past, stored as a value and a flag.

    In a gap, the flag is 1 and the value is the last one before it. The model reads the values
    normalised by window (Kim et al., 2022), and no flag.
    """

    histories: tuple[int, ...]  # indices into `columns`
    horizons: tuple[Length, ...]
    season: Length
    # The stored mean and standard deviation of each target that is a lone series with a steady
    # level. Layers other than the forecasting ones read it standardised by these, so that they
    # can tell a high window from a low one.
    steady: dict[str, tuple[float, PositiveFloat]] = {}  # noqa: RUF012 (pydantic copies it)

    @property
    def history_starts(self) -> dict[str, int]:
        """Where each target's value lies in a stored row. Its flag comes next."""
        return {self.columns[at].name: self._starts[at] for at in self.histories}

    @cached_property
    def _unflagged(self) -> ColumnsInput:
        """The input as the model's layers see it."""
        columns = (
            each.replace(flagged=False) if at in self.histories else each
            for at, each in enumerate(self.columns)
        )
        return ColumnsInput(columns=tuple(columns), steps=self.steps, known=self.known)

    @property
    def feature_shape(self) -> Shape:
        return self._unflagged.feature_shape

    @property
    def features(self) -> tuple[str, ...]:
        return self._unflagged.features

    def continuing(self, earlier: Self, values: Values) -> Self:
        """The weights do not depend on how the targets are stored."""
        kept = super().continuing(earlier, values).columns
        columns = (x if at in self.histories else kept[at] for at, x in enumerate(self.columns))
        steady = {}
        for new, old in zip(self.columns, earlier.columns, strict=True):
            if moments := earlier.steady.get(new.name):
                assert isinstance(new, NumberEncoder) and isinstance(old, NumberEncoder)
                mean = (moments[0] * old.std + old.mean - new.mean) / new.std
                steady[new.name] = mean, moments[1] * old.std / new.std
        return self.replace(columns=tuple(columns), steady=steady)

    def summarise_history(self, rows: np.ndarray, name: str) -> np.ndarray:
        """Return two columns: how much a target changes in each window, and its lowest value.

        The change is from row to row or from season to season, whichever is less.
        """
        start = self.history_starts[name]
        values, is_observed = rows[..., start].astype(np.float64), rows[..., start + 1] == 0
        noise = np.full(len(rows), np.inf)
        for lag in {1, self.season}:
            is_pair = is_observed[:, lag:] & is_observed[:, :-lag]
            weights = is_pair * np.arange(1, is_pair.shape[1] + 1)  # the latest count the most
            total = (np.abs(values[:, lag:] - values[:, :-lag]) * weights).sum(axis=1)
            mean = total / weights.sum(axis=1).clip(1)
            noise = np.where(is_pair.sum(axis=1) < MIN_CHANGES, noise, np.minimum(noise, mean))
        noise = np.where(np.isinf(noise), FALLBACK_NOISE * np.abs(values[:, -1]), noise)
        return np.column_stack([noise, values.min(axis=1, where=is_observed, initial=values.max())])

    def _filled_graph(self, at: int, ports: Ports) -> Node:
        filled = super()._filled_graph(at, ports)
        if at not in self.histories:
            return filled
        return concat([filled[..., :1], self.columns[at].to_graph(ports).values[..., 1:]], -1)

    def embed(self, scope: Scope, values: Node, name: str) -> Node:
        values, stored = ops.astype(values, scope.dtype), self._unflagged._stored
        flags = {start + 1 for start in self.history_starts.values()}
        kept = [at for at in range(values.shape[-1]) if at not in flags]
        features = embed_columns(scope, stored, select_features(values, kept), name)
        places = _feature_places([encoder for _, encoder in stored])
        scaled, histories = features, {}
        for at in self.histories:
            encoder, start = self.columns[at], self._starts[at]
            assert isinstance(encoder, NumberEncoder)
            zero = -encoder.mean / encoder.std
            history = _history(values[..., start], values[..., start + 1] == 0, zero, self.season)
            histories[encoder.name] = history
            if moments := self.steady.get(encoder.name):
                history = _rescaled(history, zero, *moments)
            is_own = constant(np.arange(features.shape[-1]) == places[at][0])
            scaled = ops.where(is_own, history.values[..., None], scaled)
            scope.variables.histories.setdefault(encoder.name, history)
        own = {places[at][0] for at in self.histories}
        others = [at for at in range(features.shape[-1]) if at not in own]
        scope.variables.windows[scaled] = WindowFeatures(
            histories,
            self._known_features(features, places),
            select_features(features[:, -1], others) if others else None,
            self.season,
            self.horizons,
        )
        return scaled

    def _known_features(self, features: Node, places: Sequence[range]) -> Node | None:
        """Return the known columns in the window, and then at each horizon that it shows."""
        present = [place for at in self.known for place in places[at]]
        if not present:
            return None
        ahead = select_features(features, [x for own in places[len(self.columns) :] for x in own])
        last = self.steps[0] - 1 - max(self.horizons)
        future = ops.take(ahead, [max(last + horizon, 0) for horizon in self.horizons], 1)
        return ops.concat([select_features(features, present), future], 1)

    def describe(self) -> str:
        others = [each for at, each in enumerate(self.columns) if at not in self.histories]
        rest = ColumnsInput(columns=tuple(others), known=self.known).describe()
        whose = "target's" if len(self.histories) == 1 else "targets'"
        return ", ".join(filter(None, [f"the {whose} past ({METHOD})", rest]))

    def describe_columns(self, names: Sequence[str]) -> Iterator[ColumnSummary]:
        for at, line in enumerate(super().describe_columns(names)):
            yield line._replace(encoding=METHOD) if at in self.histories else line

    def is_consistent(self, steps: Shape) -> bool:
        numbers = {
            at for at, x in enumerate(self.columns) if type(x) is NumberEncoder and x.flagged
        }
        return (
            bool(steps and self.histories and self.horizons)
            and is_increasing(self.histories)
            and set(self.histories) <= numbers - set(self.known)
            and super().is_consistent(steps)
        )


def _feature_places(encoders: Sequence[Encoder]) -> list[range]:
    """Return where each column's plain or one-hot features lie. Learned vectors come after all."""
    sizes = [
        x.size if isinstance(x := each.embedding, OneHot) else each.width * (type(x) is not Lookup)
        for each in encoders
    ]
    return [range(end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)]


def _history(values: Node, is_observed: Node, zero: float, season: int) -> History:
    values, weights = ops.stop_gradient(values), ops.astype(is_observed, values.dtype)
    count = ops.maximum(ops.sum(weights, 1, keepdims=True), 1)
    location = ops.sum(values * weights, 1, keepdims=True) / count
    variance = ops.sum(ops.square(values - location) * weights, 1, keepdims=True) / count
    scale = ops.sqrt(variance)
    divisor = scale + MIN_RELATIVE_SCALE * ops.abs(location) + MIN_SCALE
    filled = _fill_gaps((values - location) / divisor, weights, season)
    is_non_negative = ops.all((values >= zero) | ~is_observed, 1, keepdims=True)
    return History(filled, weights, location, scale, (zero - location) / divisor, is_non_negative)


def _rescaled(own: History, zero: float, mean: float, std: float) -> History:
    values = (own.values * own.scale + own.location - mean) / std
    location, scale, below = (
        ops.zeros_like(own.scale) + x for x in (mean, std, (zero - mean) / std)
    )
    return own._replace(values=values, location=location, scale=scale, zero=below)


def _fill_gaps(values: Node, weights: Node, season: int) -> Node:
    """Fill a gap from the season before, or else the row before, or else the average season."""
    length, has_started = values.shape[1], ops.cumsum(weights, 1) > 0
    if not 1 < season < length:
        return ops.where(has_started, values, 0)
    usual = ops.take(usual_season(values, weights, season), np.arange(-length, 0) % season, 1)
    earlier, was_observed = (
        ops.pad(x[:, :-season], [(0, 0), (season, 0)]) for x in (values, weights)
    )
    return ops.where(has_started, ops.where(was_observed > weights, earlier, values), usual)
