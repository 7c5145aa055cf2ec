"""Finding a column of dates along which the target, or its relation to the inputs, changes.

A model is used on later rows than it learned from. Under drift, random rows are an easier test.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from netcli.data.naming import may_date_rows
from netcli.data.outcomes import design_matrix, indicators, standard_scores, unexplained
from netcli.encoders.dates import (
    dates_in,
    expected_readings,
    holds_dates,
    most_fitting,
    read_dates,
)
from netcli.errors import InputError
from netcli.readers.column import Column, sample_indices

MAX_SAMPLED_ROWS = 5_000
MIN_ROWS, MIN_MOMENTS = 50, 6
MIN_DATED_FRACTION = 0.8
MAX_FEATURES, MIN_ROWS_A_FEATURE = 64, 5
PERIODS = (3, 12)  # into which the rows are cut, to compare the inputs' effects
ROWS_IN_A_SHORT_PERIOD = 8  # to compare the level alone
# Of the variance that a linear model leaves, and of the target's own.
MIN_RESIDUAL_FRACTION, MIN_FRACTION = 0.05, 0.01
MIN_Z = 4
DAYS_IN = (372, 31, 1)  # a year, a month and a day, at most


class TimeIndex(NamedTuple):
    """A column of dates in `format`; or, with no format, a year, a month and perhaps a day."""

    names: Sequence[str]
    format: str | None = None

    def moments(self, column: Callable[[str], Column]) -> np.ndarray:
        """Return numbers in order of time, with NaN for a row with none."""
        parts = list(map(column, self.names))
        if self.format:
            return dates_in(parts[0], self.format).utc
        return np.asarray(sum(x.numbers * days for x, days in zip(parts, DAYS_IN, strict=False)))


def find_drift(
    candidates: Sequence[Column],
    formats: Mapping[str, str | None],
    inputs: Sequence[Column],
    outcomes: Sequence[np.ndarray],
) -> TimeIndex | None:
    """Return the time index that shows the most drift, if any does.

    `formats` has the columns that are typed as dates, each with the format that it is given.
    """
    count, by_name = len(candidates[0]) if candidates else 0, {x.name: x for x in candidates}
    sample, largest, found = sample_indices(count, MAX_SAMPLED_ROWS), 0.0, None
    for index in _time_indexes(candidates, formats):
        moments = index.moments(lambda name: by_name[name].take(sample))
        rows = sample[is_dated := ~np.isnan(moments)]
        if len(rows) < max(MIN_ROWS, MIN_DATED_FRACTION * len(sample)):
            continue
        others = [x.take(rows) for x in inputs if x.name not in index.names]
        width = min(MAX_FEATURES, len(rows) // MIN_ROWS_A_FEATURE)
        design = design_matrix(others, len(rows), width)
        for outcome in (x[rows] for x in outcomes):
            for values in [outcome] if outcome.dtype.kind == "f" else indicators(outcome):
                if (drift := _drift(moments[is_dated], standard_scores(values), design)) > largest:
                    largest, found = drift, index
    return found


def _time_indexes(
    columns: Sequence[Column], formats: Mapping[str, str | None]
) -> Iterator[TimeIndex]:
    for column in columns:
        if may_date_rows(column.name) and (column.name in formats or holds_dates(column)):
            possible = _possible_formats(column.whole, formats.get(column.name), columns)
            yield from (TimeIndex([column.name], format) for format in possible)
    names = {column.name.lower(): column.name for column in columns if not column.cells.has_words}
    if {"year", "month"} <= names.keys():  # a year alone may be that of a car or a film
        yield TimeIndex([names[unit] for unit in ("year", "month", "day") if unit in names])


def _possible_formats(column: Column, given: str | None, others: Sequence[Column]) -> list[str]:
    """Return the one format or, where it is in doubt, each that fits: any may show the drift."""
    try:
        return [read_dates(column, given, others).format]
    except InputError:  # which fitting raises again, if the column is an input
        found = expected_readings(column)
        return [dates.format for dates in most_fitting(found)] if found else []


def _drift(moments: np.ndarray, values: np.ndarray, design: np.ndarray) -> float:
    """Return the fraction of variance that a linear model for each period would explain besides.

    This is a score test of constant coefficients: with no drift, each feature times the residual
    has the same mean in every period. The result is 0 unless the drift is both large and sure.
    """
    ordered, count = np.sort(moments), len(moments)
    if len(np.unique(ordered)) < MIN_MOMENTS:
        return 0.0
    residuals, basis = unexplained(values, design)
    scores = basis * residuals[:, np.newaxis] * math.sqrt(count)
    level, largest = residuals[:, np.newaxis], 0.0
    tests = [(x, periods) for x in (scores, level) for periods in PERIODS]
    for terms, periods in [*tests, (level, count // ROWS_IN_A_SHORT_PERIOD)]:
        starts = np.unique(ordered[np.arange(periods) * count // periods])
        period = starts.searchsorted(moments, "right") - 1
        sums = np.array([np.bincount(period, term) for term in terms.T])
        between, within = (sums**2 / np.bincount(period)).sum(axis=1), terms.var(axis=0)
        # With no drift, `between` is `within` times a chi-squared variable.
        freedom = len(starts) - 1
        excess = float((between - freedom * within).sum())
        is_sure = excess > MIN_Z * (math.sqrt(2 * freedom * (within**2).sum()) + within.max())
        if is_sure and excess / count >= max(MIN_RESIDUAL_FRACTION * residuals.var(), MIN_FRACTION):
            largest = max(largest, excess / count)
    return largest
