"""A column of dates or numbers, as moments that can be put in order."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from netcli.datasets.column import Column, quoted
from netcli.errors import input_error

LEAST_FALLING_SHARE = 0.75  # of a column's steps; it rises again wherever a new series starts

_YEAR = r"(?P<year>\d{4})"
_MONTH = r"(?P<month>\d\d?)"
_DAY = r"(?P<day>\d\d?)"
_CLOCK = r"(?:[ T](?P<hour>\d\d?)(?P<rest>:.*))?"
_DATE_FORMS = [
    re.compile(f"{_YEAR}(?:[-/]|\\.(?=\\d+\\.)){_MONTH}(?:[-/.]{_DAY})?{_CLOCK}"),
    re.compile(f"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}{_CLOCK}"),
    re.compile(f"{_MONTH}[-/.]{_DAY}[-/.]{_YEAR}{_CLOCK}"),
]
_DATE_CURE = "write times as numbers, or as dates such as `2024-01-31` or `2024-01-31 18:30`"


def read_times(column: Column) -> np.ndarray:
    """Numbers as they are, and dates as seconds."""
    if not np.isnan(column.numbers).any():
        return column.numbers
    readings = _date_readings(column) or [column.numbers]
    best = min(readings, key=lambda times: np.isnan(times).sum())
    if np.isnan(best).any():
        row = int(np.isnan(best).argmax())
        found = quoted(text) if (text := column.texts()[row]) else "no value"
        message = f"{quoted(column.name)} gives each row's time, but has {found} here"
        raise input_error(message, column.place(row), help=_DATE_CURE)
    if any(not np.isnan(times).any() and (times != best).any() for times in readings):
        message = f"the dates of {quoted(column.name)} may give the day first, or the month"
        raise input_error(message, column.place(0), help=_DATE_CURE)
    return best


def require_oldest_first(columns: Sequence[Column], is_series: bool) -> None:
    """Where the rows' own order stands for time, no column of dates may say otherwise."""
    for column in columns:
        for times in _date_readings(column):
            steps = np.diff(times)
            falls = np.count_nonzero(steps < 0)
            if falls and falls >= LEAST_FALLING_SHARE * (falls + np.count_nonzero(steps > 0)):
                key = "window: {time: %s, ...}" if is_series else "split: {time: %s}"
                raise input_error(
                    f"{quoted(column.name)} runs newest first, but the last rows are taken to be "
                    "the latest",
                    column.place(0),
                    help=f"sort the rows by it with `{key % column.name}`",
                )


def _date_readings(column: Column) -> list[np.ndarray]:
    """The column in each form that its first word has, with NaN for cells in another."""
    first = "".join(column.spell(column.words[:1]))
    forms = [form for form in _DATE_FORMS if not math.isnan(_seconds(first, form))]
    return [np.array([_seconds(text, form) for text in column.texts()]) for form in forms]


def _seconds(text: str, form: re.Pattern[str]) -> float:
    if not (parts := form.fullmatch(text)):
        return math.nan
    day = f"{parts['year']}-{parts['month']:0>2}-{parts['day'] or 1:0>2}"
    try:
        moment = datetime.fromisoformat(f"{day}T{parts['hour'] or 0:0>2}{parts['rest'] or ''}")
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
