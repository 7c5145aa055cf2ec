"""The season of a series, for the baseline that repeats it."""

import numpy as np

# In rows: weeks, months and quarters in a year, and shorter steps in a day or a week.
SEASONS = (*range(2, 32), 48, 52, 60, 96, 144, 168, 288, 336, 365)
MAX_ROWS = 100_000
MIN_REPEATS = 2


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
