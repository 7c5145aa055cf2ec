"""A column of dates or numbers, as moments that can be put in order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from netcli.datasets.column import Column, quoted
from netcli.datasets.columns.sampling import sample
from netcli.datasets.numeric import without_gaps
from netcli.datasets.reading.steps import days_of, regular_months, regular_step
from netcli.errors import InputError, Place, input_error, listed

MIN_FALLING_SHARE = 0.75  # of a column's steps; it rises again wherever a new series starts
MIN_DATE_SHARE = 0.8  # of a column's cells; the others are then mistakes
MIN_DIGITS_DATE = 180_001  # January 1800
MAX_TRIED = 5  # cells that are asked for their form

_DATE_HINT = "write times as numbers, or as dates such as `2024-01-31` or `2024-01-31 18:30`"
_NEW_DATE_HINT = "save the dates as `2023-04-25`, with the year first"


class Dates(NamedTuple):
    """Seconds since 1970, with NaN where a cell is missing or is no date."""

    form: str
    local: np.ndarray  # on the clock that each is written in
    utc: np.ndarray


class TimeForm(NamedTuple):
    form: str | None  # None for numbers
    is_by_steps: bool = False  # no cell shows which number is the day


def time_form(column: Column, trained: str | None = None, is_new: bool = False) -> TimeForm:
    """How a whole column of times is written. New rows keep the `trained` form if they fit it."""
    readings = _new_readings(column, trained) if trained else _own_readings(column)
    if not readings:
        return TimeForm(None)
    fitting = _most_fitting(readings)
    regular = [dates for dates in fitting if _is_regular(dates)] if len(fitting) > 1 else []
    if len(regular) == 1:
        return TimeForm(regular[0].form, is_by_steps=True)
    return TimeForm(_best(column, fitting, is_new).form)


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
        raise input_error(message, column.place(row), help=_DATE_HINT)
    return times


def read_dates(column: Column, form: str | None) -> Dates:
    """In `form`, or else in the one that the cells show. Any other text is an error."""
    from netcli.datasets.reading.calendar import ISO

    column = without_gaps(column)
    dates = _best(column, _readings(column, form) or _readings(column, ISO))
    if len(rows := np.flatnonzero(np.isnan(dates.local) & ~column.missing)):
        hint = f"or train with another `format`, as in {_format_option(column, '%Y%m%d')}"
        raise _stray_cells(
            column.take(rows), dates.form, f"correct the cell, or list it under `missing`; {hint}"
        )
    return dates


def read_new_dates(column: Column, trained: str) -> Dates:
    """In the `trained` form, or else in one that the cells show beyond doubt."""
    from netcli.datasets.reading.calendar import may_clash

    column = without_gaps(column)
    (dates,) = _readings(column, trained)
    if _misses(dates) > column.missing.sum():
        whole = without_gaps(replace(column, rows=None))  # these rows may be only a block
        # Earlier rows of a stream were read in the trained form, so none may contradict it.
        others = [
            each for each in _new_readings(whole, trained) if not may_clash(trained, each.form)
        ]
        (dates,) = _readings(column, _best(whole, others, is_new=True).form if others else trained)
    if len(rows := np.flatnonzero(np.isnan(dates.local) & ~column.missing)):
        raise _stray_cells(column.take(rows), dates.form, f"correct the cell, or {_NEW_DATE_HINT}")
    return dates


def looks_like_dates(column: Column) -> bool:
    """Whether most cells are, where none is missing."""
    shares = (1 - np.isnan(dates.local).mean() for dates in _readings(column, None))
    return bool(max(shares, default=0) >= MIN_DATE_SHARE)


def require_oldest_first(columns: Sequence[Column], is_series: bool) -> None:
    """Where the rows' own order stands for time, no column of dates may say otherwise."""
    for column in columns:
        for dates in _readings(column, None):
            steps = np.diff(dates.utc)
            falls = np.count_nonzero(steps < 0)
            if falls and falls >= MIN_FALLING_SHARE * (falls + np.count_nonzero(steps > 0)):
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
        tried = column.spell(words[sample(len(words), MAX_TRIED)])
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


def _own_readings(column: Column) -> list[Dates]:
    """Where dates are expected, so that numbers such as 20240131 count too."""
    if len(column.words):
        return _readings(column, None)
    numbers = column.numbers[~column.missing]
    if not len(numbers) or numbers.min() < MIN_DIGITS_DATE:
        return []
    from netcli.datasets.reading.calendar import digits_form

    form = digits_form([text for text in column.coded()[0] if text])
    return _readings(column, form) if form else []


def _new_readings(column: Column, trained: str) -> list[Dates]:
    """Those that fit more cells than the `trained` form, or else that."""
    (usual,) = _readings(column, trained)
    others = _own_readings(column) if _misses(usual) else []
    return [dates for dates in others if _misses(dates) < _misses(usual)] or [usual]


def _misses(dates: Dates) -> int:
    return int(np.isnan(dates.utc).sum())


def _most_fitting(readings: Sequence[Dates]) -> list[Dates]:
    fewest = min(map(_misses, readings))
    return [dates for dates in readings if _misses(dates) == fewest]


def _is_regular(dates: Dates) -> bool:
    """Without exception: months misread as days are regular but for one step a year."""
    seconds = np.unique(dates.local[~np.isnan(dates.local)])
    return len(seconds) > 2 and bool(
        regular_step(seconds, least_share=1) or regular_months(days_of(seconds), least_share=1)
    )


def _best(column: Column, readings: Sequence[Dates], is_new: bool = False) -> Dates:
    """The reading that fits most cells, unless another fits as many and means other days."""
    best, *rivals = _most_fitting(readings)
    for rival in rivals:
        if len(rows := np.flatnonzero(np.abs(rival.utc - best.utc) > 0)):
            hint = f"say which with {_format_option(column, best.form)}, or `{rival.form}`"
            raise input_error(
                f"the dates of {quoted(column.name)} may give the day first, or the month, as in "
                f"{quoted(column.spell(rows[:1])[0])}",
                column.place(int(rows[0])),
                help=_NEW_DATE_HINT if is_new else hint,
            )
    return best


def _stray_cells(strays: Column, form: str, hint: str) -> InputError:
    first = quoted(strays.spell(np.arange(1))[0])
    lines = listed((str(line) for line in strays.lines[1:] if line), most=5)
    return input_error(
        f"{quoted(strays.name)} is a column of dates written as `{form}`, but {first} is not one"
        + (f", nor is line {lines}" if lines else ""),
        strays.place(0),
        help=hint,
    )


def _format_option(column: Column, form: str) -> str:
    return f'`columns: {{{column.name}: {{type: date, format: "{form}"}}}}`'
