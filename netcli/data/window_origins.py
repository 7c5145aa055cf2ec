"""The last rows of plain windows to predict from, and the times that they predict."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

import numpy as np

from netcli.data.preprocessor import Window
from netcli.data.rows import Rows
from netcli.data.series import missing_cells, series_codes
from netcli.data.times import next_times, read_times
from netcli.errors import Place, counted, input_error, listed, quoted
from netcli.readers.places import place_of


@dataclass(frozen=True)
class Origins:
    rows: np.ndarray  # the last row of each window
    times: list[str]  # of those rows
    horizon_times: (
        list[list[str]] | None
    )  # the time of each horizon, unless some series is irregular
    warnings: list[str]
    past: np.ndarray  # the rows that are not of the future


def find_origins(rows: Rows, window: Window, known: Collection[str], history: bool) -> Origins:
    """Find each series' last window, in the order that the file first has them.

    `rows` are sorted by series and time. With `history`, the earlier windows come before the last.
    """
    starts = np.flatnonzero(np.diff(series_codes(rows), prepend=-1))
    ends = np.append(starts[1:], len(rows))
    is_past = _is_past(rows, known)
    past_ends = np.maximum.reduceat(np.where(is_past, np.arange(len(rows)) + 1, 0), starts)
    order = np.argsort(np.minimum.reduceat(rows.lines, starts), kind="stable")
    lacking = {
        column.name: missing_cells(column)
        for values in rows.inputs.values()
        for column in values
        if column.name in known
    }
    time = rows.keys.get("time")
    texts, moments = (
        (time.texts(), read_times(time, rows.time_format)) if time else ([], np.zeros(0))
    )

    @cache  # series mostly share their times
    def continuation(content: bytes, last: str, count: int) -> list[str]:
        return next_times(np.frombuffer(content), last, rows.time_format, count)

    lasts: list[int] = []
    times: list[str] = []
    horizon_times: list[list[str]] = []
    short, is_regular = [], True
    for start, past_end, end in np.column_stack([starts, past_ends, ends])[order].tolist():
        if (past := max(past_end - start, 0)) < window.length:
            short.append((start, past))
            continue
        future = slice(past_end, min(past_end + window.lead, end))
        if absent := [x for x, mask in lacking.items() if (~mask[future]).sum() < window.lead]:
            raise input_error(
                f"a forecast needs {listed(map(quoted, absent))} for the "
                f"{counted(window.lead, 'row')} after this one, where {_name(rows, start)} has its "
                "last target",
                place_of(rows.file, rows.lines[past_end - 1]),
                help="add those rows, with the `known` columns filled and the target empty",
            )
        own = texts[start:end] if time else [str(row + 1) for row in range(past + window.lead)]
        if (wanted := past + window.lead - len(own)) > 0:
            own += continuation(moments[start:end].tobytes(), own[-1], wanted)
        origins = range(past - 1, window.length - 2, -window.stride)[: None if history else 1][::-1]
        lasts += [start + origin for origin in origins]
        times += [own[origin] for origin in origins]
        if is_regular := is_regular and len(own) >= past + window.lead:
            horizon_times += [
                [own[origin + horizon] for horizon in window.horizons] for origin in origins
            ]

    sizes = [f"{_name(rows, start)} has {counted(past, 'row')}" for start, past in short]
    needs = f"a window needs {counted(window.length, 'row')}, but {listed(sizes, most=5)}"
    if not lasts:
        raise input_error(needs, Place(rows.file), help="give more of the past")
    warnings = [f"{len(short):,} series got no forecast: {needs}"] if short else []
    return Origins(
        np.array(lasts),
        times,
        horizon_times if is_regular else None,
        warnings,
        np.flatnonzero(is_past),
    )


def _is_past(rows: Rows, known: Collection[str]) -> np.ndarray:
    """Whether each row holds something that cannot be known ahead."""
    groups = rows.targets if known and rows.targets else rows.inputs
    observed = [x for values in groups.values() for x in values if x.name not in known]
    if not observed:
        raise input_error(
            "this file lacks the target, which shows where each series' past ends",
            Place(rows.file),
            help="add that column, and leave it empty in the rows of the future",
        )
    return np.asarray(~np.all([missing_cells(column) for column in observed], axis=0))


def _name(rows: Rows, row: int) -> str:
    column = rows.keys.get("series")
    return f"series {quoted(column.cell(row))}" if column else "the series"
