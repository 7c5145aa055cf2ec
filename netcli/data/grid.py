"""Sorted series laid out with a slot for every step in time, whether it has a row or not."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from netcli.data.preprocessor import Preprocessor, Window
from netcli.data.rows import Rows
from netcli.data.series import last_present, series_codes
from netcli.data.steps import are_month_ends, days_of
from netcli.data.times import later_text, read_times
from netcli.encoders import ColumnsInput, SeriesInput
from netcli.encoders.columns.date import DateEncoder
from netcli.encoders.date_formats import DAY
from netcli.encoders.dates import dates_in
from netcli.errors import Place, input_error
from netcli.readers.table import Allocate

MAX_SLOTS = 2**28


def clock_times(rows: Rows, is_daily: bool) -> np.ndarray:
    """Return each row's time. Days and months are those of its own zone; hours are not."""
    if not (time := rows.keys.get("time")):
        return np.zeros(len(rows))
    if is_daily and rows.time_format:
        return dates_in(time, rows.time_format).local
    return read_times(time, rows.time_format)


def row_times(rows: Rows) -> np.ndarray:
    assert rows.clock
    return clock_times(rows, (rows.clock.seconds or 0) >= DAY)


def row_ticks(rows: Rows) -> np.ndarray:
    """Return numbers that grow by the steps from each row to the next of its series."""
    assert rows.clock
    return np.append(0, np.cumsum(rows.clock.steps(row_times(rows))))


@dataclass(frozen=True, eq=False)
class Grid:
    """Every series has room for a window before its first row, and for a forecast after its last.

    A gap that no window could bridge is shortened, by whole seasons.
    """

    rows: Rows
    window: Window
    series: np.ndarray  # this and the next are by row
    slots: np.ndarray
    sources: np.ndarray  # by slot: its series' latest row so far, or else the first

    @staticmethod
    def of(rows: Rows, window: Window) -> "Grid":
        series, season = series_codes(rows), window.season or 1
        before, steps = max(window.length, season) - 1, np.diff(row_ticks(rows))
        longest = before + 1 + window.lead
        steps = np.where(steps > longest, longest + (steps - longest) % season, steps)
        is_last = np.diff(series) != 0
        slots = before + np.append(0, np.cumsum(np.where(is_last, longest, steps)))
        if (size := int(slots[-1]) + 1 + window.lead) > MAX_SLOTS:
            raise input_error(
                f"with their gaps and windows, these series take {size:,} steps, and at most "
                f"{MAX_SLOTS:,} can be held",
                Place(rows.file),
                help="shorten the window, or give fewer series",
            )
        starts = slots - before * np.append(True, is_last)
        sources = np.arange(len(rows), dtype=np.int32).repeat(np.diff(starts, append=size))
        return Grid(rows, window, series, slots, sources)

    def __len__(self) -> int:
        return len(self.sources)

    @cached_property
    def offsets(self) -> np.ndarray:
        """The steps from each slot's source row to it; 0 where it has a row."""
        return np.asarray(np.arange(len(self)) - self.slots[self.sources])

    def positions(self, origins: np.ndarray) -> np.ndarray:
        """Return the first slot of the window that ends with each of these rows."""
        return np.asarray(self.slots[origins] - (self.window.length - 1), np.int32)

    def spread(self, values: np.ndarray, blank: float) -> np.ndarray:
        """Return the rows' values by slot."""
        spread = np.full((len(self), *values.shape[1:]), blank, values.dtype)
        spread[self.slots] = values
        return spread

    def encode(self, preprocessor: Preprocessor, allocate: Allocate) -> dict[str, np.ndarray]:
        """Return the inputs by slot. In a gap, the calendar runs on and the targets are missing."""
        encoded, gaps = {}, np.flatnonzero(self.offsets)
        for name, by_row in preprocessor.transform_inputs(self.rows, allocate).items():
            values = allocate((len(self), *by_row.shape[1:]), by_row.dtype.type)
            encoded[name] = by_row.take(self.sources, 0, out=values, mode="clip")
            fitted = preprocessor.inputs[name]
            for start in fitted.history_starts.values() if isinstance(fitted, SeriesInput) else ():
                values[gaps, start + 1] = 1
            for encoder, span in fitted.column_spans if isinstance(fitted, ColumnsInput) else ():
                if isinstance(encoder, DateEncoder) and not encoder.has_trend:
                    seconds = encoder.seconds(self.rows.column(encoder.name))[self.sources[gaps]]
                    values[gaps, span] = encoder.features_at(seconds + self._leads(gaps))
        fill_histories(preprocessor, encoded, self.series[self.sources])
        return encoded

    def times(self, slots: np.ndarray) -> np.ndarray:
        """Return the times of slots as text: as written, or in that style, or empty if unknown.

        With no column of times, they count each series' rows from 1.
        """
        distinct, inverse = np.unique(slots, return_inverse=True)
        sources, offsets = self.sources[distinct], self.offsets[distinct]
        if not (time := self.rows.keys.get("time")):
            firsts = self.series.searchsorted(self.series[sources])
            texts = (sources - firsts + offsets + 1).astype(np.str_).astype(object)
            return np.reshape(texts[inverse], slots.shape)
        texts, gaps = np.array(time.take(sources).texts(), object), np.flatnonzero(offsets)
        if self.window.clock and self.window.clock.unit == "row":
            texts[gaps] = ""
        else:
            format, write = self.rows.time_format, cache(later_text)  # series share their times
            seconds = read_times(time, format)[sources[gaps]].tolist()
            triples = zip(texts[gaps], seconds, self._leads(distinct[gaps]).tolist(), strict=True)
            texts[gaps] = [write(text, start, format, lead) for text, start, lead in triples]
        return np.reshape(texts[inverse], slots.shape)

    @cached_property
    def _clock_times(self) -> np.ndarray:
        return row_times(self.rows)

    def _leads(self, slots: np.ndarray) -> np.ndarray:
        clock, times = self.rows.clock, self._clock_times
        assert clock
        at_month_ends = clock.unit == "month" and are_month_ends(days_of(times))
        return clock.leads(times[self.sources[slots]], self.offsets[slots], at_month_ends)


def fill_histories(
    preprocessor: Preprocessor, encoded: dict[str, np.ndarray], series: np.ndarray
) -> None:
    """Give each missing target the last value of its series, in place. Its flag stays."""
    for name, fitted in preprocessor.inputs.items():
        for start in fitted.history_starts.values() if isinstance(fitted, SeriesInput) else ():
            values = encoded[name]
            values[:, start] = values[last_present(values[:, start + 1] == 0, series), start]
