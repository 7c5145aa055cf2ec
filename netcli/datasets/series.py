"""Rows as series: in order of time, with missing past values carried forward."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from netcli.datasets.column import Column, quoted
from netcli.datasets.encoding import Window
from netcli.datasets.numeric import is_meant_as_numbers, without_gaps
from netcli.datasets.reading.rows import Rows
from netcli.datasets.reading.steps import (
    DAY,
    MIN_GAP,
    are_working_days,
    days_of,
    is_near,
    usual_step,
)
from netcli.datasets.reading.times import read_times, time_form
from netcli.errors import counted, input_error

_UNITS = {"day": DAY, "hour": 3600, "minute": 60, "second": 1}


def as_series(rows: Rows, trained: Window | None = None) -> Rows:
    """The rows one series after another, each oldest first. New rows come with `trained`."""
    rows = with_time_format(rows, trained)
    series = series_numbers(rows)
    if "time" not in rows.keys:
        return rows.take(np.argsort(series, kind="stable"))
    times = read_times(rows.keys["time"], rows.time_format)
    order = np.lexsort((times, series))
    rows, series, times = rows.take(order), series[order], times[order]
    time, is_within = rows.keys["time"], np.diff(series) == 0
    steps = np.where(is_within, np.diff(times), np.nan)
    _require_distinct(time, steps)
    rows = replace(rows, step=usual_step(steps) or None)
    if rows.time_format and are_working_days(days := days_of(times)):  # a weekend is no gap
        steps = np.where(is_within, np.busday_count(days[:-1], days[1:]), np.nan)
    return rows.warned(*_about_gaps(time, steps), *_about_step(rows, trained))


def with_time_format(rows: Rows, trained: Window | None = None) -> Rows:
    """The rows with the form of their dates in the layout, which a checkpoint keeps."""
    time = rows.keys.get("time")
    if time is None or rows.layout is None or (rows.time_format and not trained):
        return rows
    if trained and trained.step and not rows.time_format and not len(time.words):
        return rows  # the training times were numbers, whatever these few look like
    form, is_by_steps = time_form(time, rows.time_format, is_new=trained is not None)
    rows = replace(rows, layout=rows.layout.model_copy(update={"time_format": form}))
    note = (
        f"{Path(time.file).name}: {quoted(time.name)} may give the day first, or the month; it is "
        f"read as `{form}`, which alone gives regular steps"
    )
    return rows.warned(note) if is_by_steps else rows


def series_numbers(rows: Rows) -> np.ndarray:
    if "series" not in rows.keys:
        return np.zeros(len(rows), dtype=np.int64)
    return key_numbers(rows.keys["series"], "series")


def key_numbers(column: Column, role: str) -> np.ndarray:
    """A number for each row, shared by the rows with the same value."""
    if column.missing.any():
        raise input_error(
            f"{quoted(column.name)} gives each row's {role}, but has no value here",
            column.place(int(column.missing.argmax())),
            help="fill the cell, or remove the row",
        )
    texts, codes = column.coded()
    return np.asarray(np.unique(texts, return_inverse=True)[1][codes])


def last_present(is_present: np.ndarray, series: np.ndarray) -> np.ndarray:
    """For each row, the latest of its series so far that has a value; with none, the row itself."""
    own = np.arange(len(series))
    latest = np.maximum.accumulate(np.where(is_present, own, -1))
    return np.where((latest >= 0) & (series[latest] == series), latest, own)


def gaps_of(column: Column) -> np.ndarray:
    """Whether each cell is missing, where `NA` and its like count only among numbers."""
    return (without_gaps(column) if is_meant_as_numbers(column) else column).missing


def carried_forward(rows: Rows) -> Rows:
    """The rows with each missing input taken from the row before."""
    series = series_numbers(rows)
    inputs, count = dict(rows.inputs), 0
    for name, cells in rows.inputs.items():
        filled = []
        for column in cells:
            sources = last_present(~gaps_of(column), series)
            carried = int((sources != np.arange(len(rows))).sum())
            filled.append(column.take(sources) if carried else column)
            count += carried
        inputs[name] = filled
    return replace(rows, inputs=inputs, carried=count)


def _require_distinct(time: Column, steps: np.ndarray) -> None:
    if len(repeats := np.flatnonzero(steps == 0)):
        row = int(repeats[0])
        raise input_error(
            f"{quoted(time.name)} is {quoted(time.texts()[row])} both here and on line "
            f"{time.lines[row]}",
            time.place(row + 1),
            help="remove one; or, for several series in a file, name their column as `series`",
        )


def _about_step(rows: Rows, trained: Window | None) -> Iterator[str]:
    if trained and trained.step and rows.step and not is_near(rows.step, trained.step):
        new, old = (_spelled(step, bool(rows.time_format)) for step in (rows.step, trained.step))
        yield (
            f"{Path(rows.file).name}: {quoted(rows.keys['time'].name)} usually steps by {new}, but "
            f"by {old} in training; windows count rows, not time, so give rows at the training step"
        )


def _spelled(step: float, is_seconds: bool) -> str:
    for unit, seconds in _UNITS.items():
        if is_seconds and step % seconds == 0:
            return counted(int(step // seconds), unit)
    return f"{step:g} seconds" if is_seconds else f"{step:g}"


def _about_gaps(time: Column, steps: np.ndarray) -> Iterator[str]:
    if len(gaps := np.flatnonzero(steps > MIN_GAP * usual_step(steps))):
        before, after = map(quoted, time.spell(gaps[0] + np.arange(2)))
        yield (
            f"{Path(time.file).name}: {quoted(time.name)} has {counted(len(gaps), 'gap')}, first "
            f"from {before} to {after} (line {time.lines[gaps[0] + 1]}); windows count rows, not "
            "time, so add a row with empty cells for each missing time"
        )
