"""Dates: a trend, and each date's place in the cycles of the calendar."""

import math
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from netcli import ops
from netcli.documents.section import Label
from netcli.encoders.columns.number import NumberEncoder, NumberOptions, scale_graph
from netcli.encoders.date_formats import DAY
from netcli.encoders.dates import read_dates, read_new_dates, readings
from netcli.encoders.encoder import ColumnOptions, FlaggedEncoder, encoder
from netcli.encoders.ports import Features, Ports
from netcli.encoders.stored import by_kind
from netcli.errors import listed, quoted
from netcli.graph import Node
from netcli.interchange.onnx_export.operators import TEXT, cast, elementwise_operator
from netcli.interchange.onnx_export.strings import concatenate, is_among, require, split, text
from netcli.nn.declare import Doc
from netcli.readers.column import Column

Cycle = Literal["year", "month", "week", "day"]

MIN_DATE_FRACTION = 0.8  # of a column's cells; the others are then mistakes
THURSDAY = 3  # 1 January 1970, counted from Monday
_CALENDAR_UNITS: dict[Cycle, Literal["Y", "M", "D"]] = {"year": "Y", "month": "M", "day": "D"}
_WORDS = {"year": "time of year", "month": "day of month", "week": "weekday", "day": "time of day"}

_GRAPH_FORMAT = "YYYY-MM-DD, perhaps with HH:MM or HH:MM:SS"
_GRAPH_PATTERN = (
    r"[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
    r"([T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?)?"
)
_EPOCH = "1970-01-01"
_DAYS_BEFORE_EPOCH = 719_468  # from the first of March of the year 0


class DateOptions(ColumnOptions):
    owner = "a date column"

    format: Annotated[
        Annotated[Label, Field(min_length=1)] | None,
        Doc("As for strftime, such as `%d/%m/%Y`. By default it is detected."),
    ] = None


@encoder(
    "date",
    samples=[
        ["2023-01-31", "2023-02-01", "2024-02-29", "2024-12-25", ""],
        ["2024-03-01 06:30", "2024-03-02T18:45:10", "2024-03-09 00:00"],
    ],
)
class DateEncoder(FlaggedEncoder):
    """Seconds as a number; then a sine and a cosine for each cycle, or one-hot weekdays."""

    Options: ClassVar[type[ColumnOptions]] = DateOptions
    priority = 60

    format: str
    trend: Annotated[NumberEncoder, by_kind({"number": NumberEncoder})]
    cycles: tuple[Cycle, ...]

    @classmethod
    def detect(cls, column: Column) -> bool:
        if not column.cells.has_words:
            return False
        some = column.present_sample
        return any(1 - x.failures / len(some) >= MIN_DATE_FRACTION for x in readings(some, None))

    @classmethod
    def configure(cls, column: Column, options: DateOptions) -> DateOptions:
        return DateOptions(format=read_dates(column, options.format).format)

    @classmethod
    def fit(cls, column: Column, options: DateOptions) -> Self:
        format, seconds, _ = read_dates(column, options.format)
        trend = NumberEncoder(name=column.name).fit_numbers(seconds, NumberOptions())
        cycles = _useful_cycles(seconds[~np.isnan(seconds)])
        return cls(format=format, trend=trend, cycles=cycles, flagged=trend.flagged)

    @property
    def value_features(self) -> tuple[str, ...]:
        parts = ((cycle, i) for cycle in self.cycles for i in range(7 if cycle == "week" else 2))
        return (self.name, *(f"{self.name} in its {cycle}, {i}" for cycle, i in parts))

    def transform(self, column: Column) -> np.ndarray:
        seconds = read_new_dates(column, self.format).local
        cycles = (_cycle_features(np.nan_to_num(seconds), cycle) for cycle in self.cycles)
        features = np.column_stack([self.trend.scale(seconds), *cycles])
        features[is_missing := np.isnan(seconds)] = 0
        return self.with_flag(features, is_missing)

    def to_graph(self, ports: Ports) -> Features:
        texts = ports.input(
            self.name,
            TEXT,
            f"a date as {_GRAPH_FORMAT}; empty if missing",
            lambda random, shape: random.integers(20_000, size=shape).astype("M8[D]").astype(str),
            kind=self.kind,
            format=self.format,
        )
        is_missing = is_among(texts, ports.missing_spellings())
        filled = elementwise_operator("Where", is_missing, text(_EPOCH), texts)
        dates = _DateGraph(filled, f"{quoted(self.name)} must be a date as {_GRAPH_FORMAT}")
        trend = scale_graph([self.trend], dates.seconds[..., None], is_missing[..., None])
        cycles = (x[..., None] for cycle in self.cycles for x in dates.cycle_features(cycle))
        features = ops.where(is_missing[..., None], 0, ops.concat([trend, *cycles], -1))
        return self.graph_with_flag(Features(features, is_missing))

    @property
    def method(self) -> str:
        return "calendar features"

    def describe_values(self) -> str:
        return f"{listed(['trend', *(_WORDS[cycle] for cycle in self.cycles)])} ({self.format})"

    def is_consistent(self) -> bool:
        return bool(self.format) and self.trend.is_consistent()


def _useful_cycles(seconds: np.ndarray) -> tuple[Cycle, ...]:
    """Return the cycles that the dates vary in, and cover whole."""
    if not len(seconds):
        return ()
    days = np.ptp(seconds) / DAY
    months = seconds.astype("datetime64[s]").astype("datetime64[M]")
    # Dates a month or more apart fall on days that mean nothing.
    is_daily = len(np.unique(seconds // DAY)) > len(np.unique(months))
    is_useful: dict[Cycle, bool | np.bool] = {
        "year": days >= 330 and (is_daily or np.ptp(months.astype(np.int64) % 12) > 0),
        "month": days >= 56 and is_daily,
        "week": days >= 6 and is_daily,
        "day": days >= 0.9 and np.ptp(seconds % DAY) > 0,
    }
    return tuple(cycle for cycle, useful in is_useful.items() if useful)


def _cycle_features(seconds: np.ndarray, cycle: Cycle) -> np.ndarray:
    if cycle == "week":  # a weekend is a step, not a wave
        return np.asarray(((seconds // DAY + THURSDAY) % 7)[:, np.newaxis] == np.arange(7))
    unit = _CALENDAR_UNITS[cycle]
    period = seconds.astype("datetime64[s]").astype(f"datetime64[{unit}]")
    following = period + np.timedelta64(1, unit)
    start, end = (each.astype("datetime64[s]").astype(np.int64) for each in (period, following))
    angles = 2 * np.pi * (seconds - start) / (end - start)
    return np.column_stack([np.sin(angles), np.cos(angles)])


class _DateGraph:
    """ISO dates, parsed by an exported graph. Every number is a float64."""

    def __init__(self, texts: Node, error: str) -> None:
        is_shaped = elementwise_operator(
            "RegexFullMatch", texts, dtype=bool, pattern=_GRAPH_PATTERN
        )
        shaped = elementwise_operator("Where", is_shaped, texts, text(_EPOCH))
        before, after = split(shaped, "T", 2, "0")
        date, clock = split(concatenate(concatenate(before, text(" ")), after), " ", 2, "0")
        self.year, self.month, day = (cast(x, np.float64) for x in split(date, "-", 3, "1"))
        hours, minutes, seconds = (cast(x, np.float64) for x in split(clock, ":", 3, "0"))
        self.midnight = _month_start(self.year, self.month) + (day - 1) * DAY
        exists = is_shaped & (self.midnight < _month_start(self.year, self.month + 1))
        self.seconds = require(exists, self.midnight + hours * 3600 + minutes * 60 + seconds, error)

    def cycle_features(self, cycle: Cycle) -> list[Node]:
        year, month = self.year, self.month
        match cycle:
            case "week":
                weekday = (ops.astype(self.midnight / DAY, np.int64) + THURSDAY) % 7
                return [ops.astype(weekday == day, np.float64) for day in range(7)]
            case "year":
                january = ops.ones_like(month)
                start, end = _month_start(year, january), _month_start(year + 1, january)
            case "month":
                start, end = _month_start(year, month), _month_start(year, month + 1)
            case "day":
                start, end = self.midnight, self.midnight + DAY
        angles = 2 * math.pi * (self.seconds - start) / (end - start)
        return [ops.sin(angles), ops.cos(angles)]


def _month_start(year: Node, month: Node) -> Node:
    """Return the seconds at which a month, up to the 13th, starts."""
    # Years are counted from March, so that they end on their leap day.
    year, month = ops.where(month < 3, year - 1, year), ops.where(month < 3, month + 9, month - 3)
    leaps = ops.floor(year / 4) - ops.floor(year / 100) + ops.floor(year / 400)
    return (365 * year + leaps + ops.floor((153 * month + 2) / 5) - _DAYS_BEFORE_EPOCH) * DAY
