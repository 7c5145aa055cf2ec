"""The steps from each time to the next: in seconds, months or working days."""

import numpy as np

from netcli.encoders.date_formats import DAY

ONE_DAY = np.timedelta64(1, "D")
ONE_MONTH = np.timedelta64(1, "M")
MIN_GAP = 1.5  # in usual steps; months and years differ in length by less
MIN_REGULAR_FRACTION = 0.9  # of the steps; a few gaps leave the step clear, and weekends do not


def usual_step(steps: np.ndarray) -> float:
    """Return the usual step, or 0. It lies below the median, as gaps only ever lengthen steps."""
    ordered = np.sort(steps[~np.isnan(steps)])
    return float(f"{ordered[len(ordered) // 3]:.10g}") if len(ordered) else 0.0


def is_near(steps: np.ndarray | float, usual: float) -> np.ndarray:
    return np.asarray((steps > usual / MIN_GAP) & (steps < usual * MIN_GAP))


def regular_step(times: np.ndarray, min_fraction: float = MIN_REGULAR_FRACTION) -> float:
    """Return the usual step if enough are exactly that, and else 0."""
    usual = usual_step(steps := np.diff(times))
    return usual if usual and np.isclose(steps, usual, 1e-6, 0).mean() >= min_fraction else 0.0


def regular_months(days: np.ndarray, min_fraction: float = MIN_REGULAR_FRACTION) -> int:
    """Return the step in months if the days keep to one of the month, or to its end; else 0."""
    months = days.astype("datetime64[M]")
    keeps_day = len(np.unique(days - months)) == 1 or are_month_ends(days)
    return int(regular_step(months.astype(np.int64), min_fraction)) if keeps_day else 0


def days_of(seconds: np.ndarray) -> np.ndarray:
    return np.asarray((seconds // DAY).astype(np.int64).astype("datetime64[D]"))


def are_month_ends(days: np.ndarray) -> bool:
    return bool((days + ONE_DAY == (days + ONE_DAY).astype("datetime64[M]")).all())


def are_working_days(days: np.ndarray) -> bool:
    """Whether they run from day to day, but skip every weekend and at least one."""
    steps = np.diff(days).astype(np.int64)
    is_next = np.busday_count(days[:-1], days[1:]) == 1
    return bool(np.is_busday(days).all() and usual_step(steps) == 1 and (steps[is_next] > 1).any())
