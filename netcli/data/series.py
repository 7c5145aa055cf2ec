"""Rows as series: in order of time, with missing past values carried forward."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from netcli.data.layout import AS_NUMBERS
from netcli.data.preprocessor import Window
from netcli.data.rows import Rows
from netcli.data.steps import MIN_GAP, are_working_days, days_of, is_near, usual_step
from netcli.data.times import read_times, time_format
from netcli.encoders.columns.date import format_decisions
from netcli.encoders.date_formats import DAY
from netcli.encoders.dates import dates_in, read_dates
from netcli.encoders.numeric import is_mostly_numbers
from netcli.encoders.warnings import WarningTotals
from netcli.errors import counted, input_error, listed, quoted
from netcli.readers.column import Column

_UNITS = {"day": DAY, "hour": 3600, "minute": 60, "second": 1}


def sort_series(rows: Rows, trained: Window | None = None) -> Rows:
    """Return the rows one series after another, each oldest first. New rows come with `trained`."""
    rows = with_time_format(rows, trained)
    series = series_codes(rows)
    if "time" not in rows.keys:
        return rows.take(np.argsort(series, kind="stable"))
    times = read_times(rows.keys["time"], rows.time_format)
    order = np.lexsort((times, series))
    rows, steps = rows.take(order), _steps(times[order], series[order])
    _require_distinct(rows.keys["time"], steps)
    rows = replace(rows, step=usual_step(steps) or None)
    return rows.with_warnings(*_step_warnings(rows, trained))


def with_gap_warnings(rows: Rows) -> Rows:
    """Warn of missing times in sorted rows, for windows that count rows."""
    if not (time := rows.keys.get("time")):
        return rows
    series = series_codes(rows)
    steps = _steps(read_times(time, rows.time_format), series)
    if format := rows.time_format:
        days = days_of(dates_in(time, format).local)
        if are_working_days(days):  # a weekend is no gap
            steps = np.where(np.isnan(steps), np.nan, np.busday_count(days[:-1], days[1:]))
    return rows.with_warnings(*_gap_warnings(time, steps))


def _steps(times: np.ndarray, series: np.ndarray) -> np.ndarray:
    return np.where(np.diff(series) == 0, np.diff(times), np.nan)


def with_time_format(rows: Rows, trained: Window | None = None) -> Rows:
    """Return the rows with the format of their times in the layout, which a checkpoint keeps."""
    time, given = rows.keys.get("time"), rows.time_format
    if time is None or rows.layout is None or given == AS_NUMBERS:
        return rows
    if trained and trained.step and not given and not len(time.word_rows):
        return rows  # the training times were numbers, whatever these few look like
    if given and not trained:
        format: str | None = read_dates(time, given).format  # which settles the century
    else:
        format = time_format(time, given, rows.columns)
    rows = replace(rows, layout=rows.layout.replace(time_format=format))
    if given or not format:
        return rows
    return rows.with_decisions(*WarningTotals().add(format_decisions(time.name, format)).lines())


def series_codes(rows: Rows) -> np.ndarray:
    if "series" not in rows.keys:
        return np.zeros(len(rows), np.int64)
    return key_codes(rows.keys["series"], "series")


def series_names(rows: Rows, some: np.ndarray) -> str:
    """Name the series of some rows, for a message."""
    if not (column := rows.keys.get("series")):
        return "the series"
    names = listed(map(quoted, column.take(some).texts()), most=5)
    return f"series {names}" if len(some) == 1 else f"{len(some):,} series ({names})"


def key_codes(column: Column, role: str) -> np.ndarray:
    """Return each row's index among the column's sorted values. Raise if one is missing."""
    if (is_missing := column.missing).any():
        raise input_error(
            f"{quoted(column.name)} gives each row's {role}, but has no value here",
            column.place(int(is_missing.argmax())),
            help="fill the cell, or remove the row",
        )
    texts, codes = column.factorize()
    return np.asarray(np.unique(texts, return_inverse=True)[1][codes])


def last_present(is_present: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Return, for each row, the latest of its series so far that has a value, or else itself."""
    own = np.arange(len(series))
    latest = np.maximum.accumulate(np.where(is_present, own, -1))
    return np.where((latest >= 0) & (series[latest] == series), latest, own)


def missing_cells(column: Column) -> np.ndarray:
    """Whether each cell is missing, where `NA` and its like count only among numbers."""
    is_numeric = column.cells.na_words and is_mostly_numbers(column)
    return (column.with_na_missing() if is_numeric else column).missing


def carry_forward(rows: Rows, series: np.ndarray, but: Collection[str] = ()) -> Rows:
    """Return the rows with each missing input taken from the row before in its series."""
    inputs, count = dict(rows.inputs), 0
    for name, values in rows.inputs.items():
        filled = []
        for column in values:
            if column.name not in but and (is_missing := missing_cells(column)).any():
                sources = last_present(~is_missing, series)
                count += int((sources != np.arange(len(rows))).sum())
                column = column.take(sources)
            filled.append(column)
        inputs[name] = filled
    return replace(rows, inputs=inputs, forward_filled=count)


def _require_distinct(time: Column, steps: np.ndarray) -> None:
    if len(repeats := np.flatnonzero(steps == 0)):
        row = int(repeats[0])
        raise input_error(
            f"{quoted(time.name)} is {quoted(time.cell(row))} both here and on line "
            f"{time.line_name(row)}",
            time.place(row + 1),
            help="remove one; or, for several series in a file, name their column as `series`",
        )


def _step_warnings(rows: Rows, trained: Window | None) -> Iterator[str]:
    if trained and trained.step and rows.step and not is_near(rows.step, trained.step):
        new, old = (_format_step(x, bool(rows.time_format)) for x in (rows.step, trained.step))
        yield (
            f"{quoted(rows.keys['time'].name)} usually steps by {new}, but by {old} in training; "
            "give rows at the training step"
        )


def _format_step(step: float, is_seconds: bool) -> str:
    for unit, seconds in _UNITS.items():
        if is_seconds and step % seconds == 0:
            return counted(int(step // seconds), unit)
    return f"{step:g} seconds" if is_seconds else f"{step:g}"


def _gap_warnings(time: Column, steps: np.ndarray) -> Iterator[str]:
    if len(gaps := np.flatnonzero(steps > MIN_GAP * usual_step(steps))):
        before, after = (quoted(time.cell(gaps[0] + at)) for at in (0, 1))
        yield (
            f"{quoted(time.name)} has {counted(len(gaps), 'gap')}, first from {before} to {after} "
            f"(line {time.line_name(gaps[0] + 1)}); windows count rows, not time, so add a row "
            "with empty cells for each missing time"
        )
