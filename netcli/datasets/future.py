"""The times that would follow a series' last, where its step is regular."""

import calendar
import re
from datetime import UTC, datetime, timedelta

import numpy as np

from netcli.datasets.column import Column
from netcli.datasets.reading.times import read_times

LEAST_REGULAR_SHARE = 0.9  # of the steps; a few gaps leave the step clear, and weekends do not
DAY = 86_400
LONGEST_MONTH = 31


def continued(time: Column, form: str | None, count: int) -> list[str]:
    """The next `count` times, or none if the step is irregular. Dates are written as in ISO."""
    moments = read_times(time, form)
    if not np.isnan(time.numbers).any():
        step = _usual_step(moments)
        return [f"{moments[-1] + step * (i + 1):.15g}" for i in range(count)] if step else []
    written = time.spell(np.array([len(time) - 1]))[0]
    last = _moment(written, float(moments[-1]))
    try:
        if months := _usual_months(moments, last):
            dates = [_months_later(last, months * (i + 1), moments) for i in range(count)]
        elif step := _usual_step(moments):
            dates = [last + timedelta(seconds=step * (i + 1)) for i in range(count)]
        else:
            return []
    except (OverflowError, ValueError):  # past the year 9999
        return []
    return [_like(written, date) for date in dates]


def _usual_step(moments: np.ndarray) -> float:
    """Or 0, where there is none."""
    if not len(steps := np.diff(moments)):
        return 0.0
    usual = float(f"{np.median(steps):.10g}")
    return usual if np.isclose(steps, usual, 1e-6, 0).mean() >= LEAST_REGULAR_SHARE else 0.0


def _local_days(moments: np.ndarray, last: datetime) -> np.ndarray:
    offset = (last.utcoffset() or timedelta()).total_seconds()
    return np.asarray(((moments + offset) // DAY).astype(np.int64).astype("datetime64[D]"))


def _usual_months(moments: np.ndarray, last: datetime) -> int:
    """The step of a series that keeps to one day of the month, or to its end; else 0."""
    days = _local_days(moments, last)
    months = days.astype("datetime64[M]")
    keeps_day = len(np.unique(days - months)) == 1 or _are_month_ends(days)
    return int(_usual_step(months.astype(np.int64))) if keeps_day else 0


def _are_month_ends(days: np.ndarray) -> bool:
    return bool((days + 1 == (days + 1).astype("datetime64[M]")).all())


def _months_later(last: datetime, months: int, moments: np.ndarray) -> datetime:
    year, month = divmod(12 * last.year + last.month - 1 + months, 12)
    day = LONGEST_MONTH if _are_month_ends(_local_days(moments, last)) else last.day
    return last.replace(year, month + 1, min(day, calendar.monthrange(year, month + 1)[1]))


def _moment(written: str, seconds: float) -> datetime:
    """In its own zone, if it names one."""
    try:
        return datetime.fromisoformat(written)
    except ValueError:
        return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)


def _like(written: str, moment: datetime) -> str:
    """`moment`, to the precision of `written`."""
    if clock := re.search(r"([T ])\d\d?:\d\d(:)?", written):
        text = moment.isoformat(clock[1], "auto" if clock[2] else "minutes")
        return text.replace("+00:00", "Z") if written.endswith("Z") else text
    if moment.time() != datetime.min.time():
        return moment.isoformat(" ")
    is_month = len(re.findall(r"\d+", written)) == 2
    return f"{moment:%Y-%m}" if is_month else moment.date().isoformat()
