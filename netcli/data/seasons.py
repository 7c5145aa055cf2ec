"""The seasons of a series, from its dates or its values, and the look-back that they call for."""

import math
from collections.abc import Sequence

import numpy as np

from netcli.data.clock import Clock
from netcli.encoders.date_formats import DAY

# In rows: weeks, months and quarters in a year, and shorter steps in a day or a week.
SEASONS = (*range(2, 32), 48, 52, 60, 96, 144, 168, 288, 336, 365)
MAX_ROWS = 100_000
MIN_REPEATS = 2
YEAR = 365.2425 * DAY
MAX_SEASON = 1500
MAX_SEARCHED = 400  # of the lags, among the values
MIN_PEAK, MIN_EVIDENCE = 0.1, 4.0  # of the autocorrelation: its height; in standard errors
MIN_PEAK_RATIO = 0.6  # of the highest peak, for a shorter season to be taken in its place
MIN_LOOK_BACK, MAX_LOOK_BACK = 24, 512
SEASONS_READ, HORIZONS_READ = 8, 3


def find_seasons(
    clock: Clock, targets: Sequence[np.ndarray], series: np.ndarray, ticks: np.ndarray
) -> tuple[int, ...]:
    """Return the main season in steps, or 1, and then any longer one. The rows are sorted."""
    if clock.unit == "working day":
        return (clock.weekdays.count("1"),) if clock.size == 1 else (1,)
    if step := clock.seconds:
        if step >= 7 * DAY:
            return (max(round(YEAR / step), 1),)
        counts = (period / step for period in (3600 if step < 60 else DAY, 7 * DAY))
        if found := tuple(int(x) for x in counts if x.is_integer() and 1 < x <= MAX_SEASON):
            return found
    peaks = _autocorrelation_peaks(targets, series[-MAX_ROWS:], ticks[-MAX_ROWS:])
    if not peaks.any():
        return (1,)
    best = int(peaks.argmax())
    divisors = (x for x in range(2, best + 1) if best % x == 0)
    season = next(x for x in divisors if peaks[x] >= MIN_PEAK_RATIO * peaks[best])
    is_weekly = 7 * season < len(peaks) and peaks[7 * season] > peaks[6 * season]
    return (season, 7 * season) if is_weekly and season >= 24 else (season,)


def look_back(seasons: Sequence[int], lead: int, sizes: np.ndarray) -> int:
    """Return a window's length, for series with these numbers of rows."""
    wanted = max(SEASONS_READ * seasons[0], MIN_REPEATS * max(seasons), HORIZONS_READ * lead)
    most = max(MAX_LOOK_BACK, MIN_REPEATS * max(seasons))
    return max(min(max(wanted, MIN_LOOK_BACK), most, usual_size(sizes)), seasons[0], lead)


def usual_size(sizes: np.ndarray) -> int:
    """Return the size of the series that the median row is in."""
    ordered = np.sort(sizes)
    return int(ordered[ordered.cumsum().searchsorted(ordered.sum() / 2)])


def _autocorrelation_peaks(
    targets: Sequence[np.ndarray], series: np.ndarray, ticks: np.ndarray
) -> np.ndarray:
    """Return the autocorrelation of all series' changes by lag, or 0 unless it is a clear peak."""
    is_next = (np.diff(ticks) == 1) & (np.diff(series) == 0)
    steps = np.where(np.diff(series), MAX_SEARCHED, np.diff(ticks).clip(max=MAX_SEARCHED))
    slots, owners = np.cumsum(steps), series[1:]
    size = 2 ** math.ceil(math.log2(slots.max(initial=0) + 2 * MAX_SEARCHED))

    def products(at: np.ndarray, values: np.ndarray | float) -> np.ndarray:
        spread = np.zeros(size)
        spread[at] = values
        return np.fft.irfft(np.abs(np.fft.rfft(spread)) ** 2)[:MAX_SEARCHED]

    sums, counts = np.zeros((2, MAX_SEARCHED))
    for values in targets:
        changes = np.diff(values[-len(series) :])
        is_known = is_next & ~np.isnan(changes)
        changes, own = changes[is_known], owners[is_known]
        sizes = np.bincount(own)[own]
        changes -= np.bincount(own, changes)[own] / sizes
        changes /= np.sqrt(np.bincount(own, changes**2)[own] / sizes) + np.finfo(float).tiny
        sums += products(slots[is_known], changes)
        counts += products(slots[is_known], 1)
    # Dividing by all the pairs, and not by those at the lag, discounts lags that few repeat.
    heights = sums / max(counts[0], 1)
    is_peak = (heights > np.roll(heights, 1)) & (heights >= np.roll(heights, -1))
    is_peak &= heights >= max(MIN_PEAK, MIN_EVIDENCE / math.sqrt(max(counts[0], 1)))
    is_peak &= np.minimum.accumulate(heights) < 0
    is_peak[:2] = False
    return np.where(is_peak, heights, 0)


def best_season(values: np.ndarray, series: np.ndarray, horizons: tuple[int, ...]) -> int | None:
    """Return the season whose repetition best predicts `values`, unless they are too few."""
    values, series = values[-MAX_ROWS:], series[-MAX_ROWS:]
    longest = int(np.bincount(series).max())

    def error(season: int) -> float:
        lags = np.unique(
            [seasonal_lag(season, horizon) for horizon in horizons[:: len(horizons) // 8 + 1]],
            return_counts=True,
        )
        return float(np.average([lag_error(int(lag)) for lag in lags[0]], weights=lags[1]))

    def lag_error(lag: int) -> float:
        differences = (values[lag:] - values[:-lag])[series[lag:] == series[:-lag]]
        return float(np.square(differences).mean()) if len(differences) else np.inf

    return min((x for x in SEASONS if MIN_REPEATS * x <= longest), key=error, default=None)


def seasonal_lag(season: int, horizon: int) -> int:
    """Return how far back from a target the latest known row at its point in the season lies."""
    return -(-horizon // season) * season
