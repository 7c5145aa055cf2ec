"""Rows as series: in order of time, with missing past values carried forward."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from netcli.datasets.column import Column, quoted
from netcli.datasets.numeric import is_meant_as_numbers, without_gaps
from netcli.datasets.reading.rows import Rows
from netcli.datasets.reading.times import read_times
from netcli.errors import counted, input_error

LEAST_GAP = 1.5  # in usual steps; months and years differ in length by less


def as_series(rows: Rows) -> Rows:
    """The rows one series after another, each oldest first."""
    series = series_numbers(rows)
    times = (
        read_times(time, rows.time_format)
        if (time := rows.keys.get("time"))
        else np.arange(len(rows))
    )
    order = np.lexsort((times, series))
    rows, series, times = rows.take(order), series[order], times[order]
    if "time" in rows.keys:
        steps = np.where(np.diff(series) == 0, np.diff(times), np.nan)
        _require_distinct(rows.keys["time"], steps)
        rows = rows.warned(*_about_gaps(rows.keys["time"], steps))
    return rows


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


def _about_gaps(time: Column, steps: np.ndarray) -> Iterator[str]:
    within = np.sort(steps[~np.isnan(steps)])
    if len(within) and len(gaps := np.flatnonzero(steps > LEAST_GAP * within[len(within) // 3])):
        before, after = map(quoted, time.spell(gaps[0] + np.arange(2)))
        yield (
            f"{Path(time.file).name}: {quoted(time.name)} has {counted(len(gaps), 'gap')}, first "
            f"from {before} to {after} (line {time.lines[gaps[0] + 1]}); windows count rows, not "
            "time, so add a row with empty cells for each missing time"
        )
