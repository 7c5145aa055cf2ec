"""A column of dates or numbers, as moments that can be put in order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netcli.datasets.column import Column, quoted
from netcli.datasets.columns.sampling import sample
from netcli.datasets.numeric import without_gaps
from netcli.errors import InputError, Place, input_error, listed

LEAST_FALLING_SHARE = 0.75  # of a column's steps; it rises again wherever a new series starts
LEAST_DATE_SHARE = 0.8  # of a column's cells; the others are then mistakes
MOST_TRIED = 5  # cells that are asked for their form

_DATE_CURE = "write times as numbers, or as dates such as `2024-01-31` or `2024-01-31 18:30`"


class Dates(NamedTuple):
    """Seconds since 1970, with NaN where a cell is missing or is no date."""

    form: str
    local: np.ndarray  # on the clock that each is written in
    utc: np.ndarray


def read_times(column: Column, form: str | None = None) -> np.ndarray:
    """Numbers as they are, and dates as seconds. Every row must have one."""
    times = column.numbers
    if form or np.isnan(times).any():
        readings = _readings(column, form)
        times = _best(column, readings).utc if readings else times
    if np.isnan(times).any():
        row = int(np.isnan(times).argmax())
        (text,) = column.take(np.array([row])).texts()
        found = quoted(text) if text else "no value"
        message = f"{quoted(column.name)} gives each row's time, but has {found} here"
        raise input_error(message, column.place(row), help=_DATE_CURE)
    return times


def read_dates(column: Column, form: str | None) -> Dates:
    """In `form`, or else in the one that the cells show. Any other text is an error."""
    from netcli.datasets.reading.calendar import ISO

    column = without_gaps(column)
    dates = _best(column, _readings(column, form) or _readings(column, ISO))
    if len(rows := np.flatnonzero(np.isnan(dates.local) & ~column.missing)):
        raise _stray_cells(column.take(rows), dates.form)
    return dates


def looks_like_dates(column: Column) -> bool:
    """Whether most cells are, where none is missing."""
    shares = (1 - np.isnan(dates.local).mean() for dates in _readings(column, None))
    return bool(max(shares, default=0) >= LEAST_DATE_SHARE)


def require_oldest_first(columns: Sequence[Column], is_series: bool) -> None:
    """Where the rows' own order stands for time, no column of dates may say otherwise."""
    for column in columns:
        for dates in _readings(column, None):
            steps = np.diff(dates.utc)
            falls = np.count_nonzero(steps < 0)
            if falls and falls >= LEAST_FALLING_SHARE * (falls + np.count_nonzero(steps > 0)):
                key = "window: {time: %s, ...}" if is_series else "split: {time: %s}"
                raise input_error(
                    f"{quoted(column.name)} runs newest first, but the last rows are taken to be "
                    "the latest",
                    column.place(0),
                    help=f"sort the rows by it with `{key % column.name}`",
                )


def _readings(column: Column, form: str | None) -> list[Dates]:
    """The column in `form`, or else in each form that a few of its words have."""
    if not form and not len(words := column.words):
        return []
    from netcli.datasets.reading import calendar  # Polars is slow to import

    if form:
        forms = [form]
    else:
        tried = column.spell(words[sample(len(words), MOST_TRIED)])
        forms = list(dict.fromkeys(each for text in tried for each in calendar.forms_of(text)))
    texts, codes = column.coded() if forms else ([], np.zeros(0, dtype=np.intp))
    try:
        return [Dates(each, *calendar.parse(texts, each)[codes].T) for each in forms]
    except calendar.FormatError as error:
        raise input_error(
            f"the `format` of {quoted(column.name)} cannot be used: {error}",
            Place(column.file),
            help='write it as for strftime, as in `"%d/%m/%Y %H:%M"`',
        ) from None


def _best(column: Column, readings: Sequence[Dates]) -> Dates:
    """The reading that fits most cells, unless another fits as many and means other days."""
    misses = [int(np.isnan(dates.utc).sum()) for dates in readings]
    best, *rivals = (
        dates for dates, missed in zip(readings, misses, strict=True) if missed == min(misses)
    )
    for rival in rivals:
        if len(rows := np.flatnonzero(np.abs(rival.utc - best.utc) > 0)):
            raise input_error(
                f"the dates of {quoted(column.name)} may give the day first, or the month, as in "
                f"{quoted(column.spell(rows[:1])[0])}",
                column.place(int(rows[0])),
                help=f"say which with {_format_option(column, best.form)}, or `{rival.form}`",
            )
    return best


def _stray_cells(strays: Column, form: str) -> InputError:
    first = quoted(strays.spell(np.arange(1))[0])
    lines = listed((str(line) for line in strays.lines[1:] if line), most=5)
    return input_error(
        f"{quoted(strays.name)} is a column of dates written as `{form}`, but {first} is not one"
        + (f", nor is line {lines}" if lines else ""),
        strays.place(0),
        help=f"correct the cell, or list it under `missing`; or train with another `format`, as in "
        f"{_format_option(strays, '%Y%m%d')}",
    )


def _format_option(column: Column, form: str) -> str:
    return f'`columns: {{{column.name}: {{type: date, format: "{form}"}}}}`'
