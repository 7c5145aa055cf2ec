"""A rolling backtest: the windows of each split, and what they are scored against.

A window may read any earlier row, but only the targets within its own split count.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netcli.data.dataset import Field, Split
from netcli.data.grid import Grid
from netcli.data.seasons import seasonal_lag
from netcli.data.series import last_present

LAST_VALUE = "the last known value"
MIN_WHOLE_WINDOWS = 30  # with fewer, those that pass the end of the split are scored too
MAX_SCORED_VALUES = 2**20  # of a held-out split, beyond which its origins are thinned
MIN_CHANGES = 5  # for a series' scale
MIN_RELATIVE_CHANGE = 1e-7  # less is only rounding
# Of a series' rows, the share that a window must have read, unless it is full.
TRAINED_HISTORY, SCORED_HISTORY = 0.2, 0.5


@dataclass(frozen=True, eq=False)
class Backtest:
    grid: Grid
    inputs: dict[str, Field]
    values: dict[str, np.ndarray]  # by target and slot, encoded, with NaN where there is none

    def split(self, part: np.ndarray, is_learned: bool) -> Split:
        """Return the windows whose targets are in `part`, some of the grid's rows."""
        is_own = np.zeros(len(self.grid.series), bool)
        is_own[part] = True
        window, is_inside = self.grid.window, self.grid.spread(is_own, False)
        span = tuple(window.length - 1 + horizon for horizon in window.horizons)
        targets, is_scored = {}, np.zeros(len(self.grid), bool)
        for name, values in self.values.items():
            is_known = is_inside & ~np.isnan(values)
            weights = 1 / self._scales(values, is_own, is_learned)[self._series]
            targets[name] = Field(
                np.where(is_known, [values, weights], 0).T.astype(np.float32), span
            )
            is_scored |= is_known
        origins = self._origins(is_own, is_scored, is_learned)
        return Split(
            self.inputs,
            targets,
            self.grid.positions(origins),
            self._earlier,
            origins=Field(self.grid.sources[window.length - 1 :]),
        )

    @cached_property
    def _series(self) -> np.ndarray:
        return np.asarray(self.grid.series[self.grid.sources])

    def _origins(self, is_own: np.ndarray, is_scored: np.ndarray, is_learned: bool) -> np.ndarray:
        """Return the rows that end a window. Every series that has any keeps its last."""
        grid, window, series = self.grid, self.grid.window, self.grid.series
        is_observed = np.any([~np.isnan(x[grid.slots]) for x in self.values.values()], axis=0)
        rows = np.flatnonzero(is_own[1:] & (np.diff(series) == 0) & is_observed[:-1])
        has_target = np.zeros(len(rows), bool)
        for horizon in window.horizons:
            has_target |= is_scored[grid.slots[rows] + horizon]
        rows = rows[has_target]
        sizes = np.bincount(series, is_own if is_learned else None)
        read = grid.slots[rows] - grid.slots[series.searchsorted(series[rows])] + 1
        share = TRAINED_HISTORY if is_learned else SCORED_HISTORY
        is_long = read >= np.minimum(window.length, share * sizes[series[rows]])
        rows = rows[_or_else_all(is_long, series[rows])]
        if not is_learned:
            ends = np.zeros(len(sizes), np.int64)
            np.maximum.at(ends, series[is_own], grid.slots[is_own])
            is_whole = grid.slots[rows] + window.lead <= ends[series[rows]]
            if is_whole.sum() >= MIN_WHOLE_WINDOWS:
                rows = rows[is_whole | (np.diff(series[rows], prepend=-1) != 0)]
        lasts = rows[series[rows].searchsorted(series[rows], "right") - 1]
        is_kept = (lasts - rows) % window.stride == 0
        if not is_learned:  # evenly, and in step with no season
            rate = MAX_SCORED_VALUES / max(is_kept.sum() * len(window.horizons), 1)
            is_kept &= (rows * np.sqrt(2) % 1 < rate) | (rows == lasts)
        return np.asarray(rows[is_kept])

    def _scales(self, values: np.ndarray, is_own: np.ndarray, is_learned: bool) -> np.ndarray:
        """Return each series' mean absolute change from season to season, by which MASE divides.

        It is taken from the rows that are learned, or from those before the held-out ones. If
        those never change, the split's own rows count too, but never later ones.
        """
        grid, season = self.grid, self.grid.window.season or 1
        count = int(grid.series[-1]) + 1
        rows, owners = np.arange(len(is_own)), grid.series[is_own]
        firsts, lasts = np.full(count, len(rows)), np.full(count, -1)
        np.minimum.at(firsts, owners, rows[is_own])
        np.maximum.at(lasts, owners, rows[is_own])
        read, wider = (
            np.where(grid.spread(is_own if is_learned else x, False), values, np.nan)
            for x in (rows < firsts[grid.series], rows <= lasts[grid.series])
        )

        def mean(terms: np.ndarray, least: int) -> np.ndarray:
            series = self._series[len(grid) - len(terms) :][is_known := ~np.isnan(terms)]
            counts = np.bincount(series, minlength=count)
            totals = np.bincount(series, np.abs(terms[is_known]), count)
            return np.where(counts >= least, totals / counts.clip(1), 0)

        def candidates() -> Iterator[np.ndarray]:
            yield mean(read[season:] - read[:-season], MIN_CHANGES)
            yield mean(wider[season:] - wider[:-season], MIN_CHANGES)
            yield mean(np.diff(wider), 1)
            yield levels

        levels, scales = mean(wider, 1), np.zeros(count)
        for found in candidates():
            scales = np.where(scales > MIN_RELATIVE_CHANGE * levels, scales, found)
        return np.where(scales > np.finfo(np.float32).tiny, scales, 1)

    @cached_property
    def _earlier(self) -> dict[tuple[str, str], Field]:
        """The naive forecasts. Each row also has the window's last value, for where they fail."""
        window, earlier = self.grid.window, {}
        for season in sorted({1, window.season or 1, window.long_season or 1}):
            guess = LAST_VALUE if season == 1 else f"a repeat of the last {season:,} rows"
            back = [horizon - seasonal_lag(season, horizon) for horizon in window.horizons]
            span = tuple(window.length - 1 + each for each in (*back, 0))
            order = np.argsort(np.arange(len(self.grid)) % season, kind="stable")
            for name, values in self.values.items():
                repeated = np.empty(len(values), np.float32)
                groups = self._series[order] * season + order % season
                repeated[order] = values[order][last_present(~np.isnan(values[order]), groups)]
                # Only where another target ends the window can this one's last value be missing.
                repeated[self.grid.slots] = np.nan_to_num(repeated[self.grid.slots])
                earlier[name, guess] = Field(repeated, span)
        return earlier


def _or_else_all(is_kept: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Also keep every window of each series that would otherwise have none."""
    return np.asarray(is_kept | ~np.isin(series, series[is_kept]))
