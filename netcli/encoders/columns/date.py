"""Dates: a trend, and each date's place in the cycles of the calendar."""

import math
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field

from netcli import ops
from netcli.documents.section import FieldError, Label
from netcli.encoders.centuries import first_year_around
from netcli.encoders.columns.number import NumberEncoder, NumberOptions, scale_graph
from netcli.encoders.date_formats import (
    COUNTS,
    DAY,
    DIGITS,
    FIRST_YEAR,
    order_of,
    split_century,
    with_century,
)
from netcli.encoders.dates import Dates, dates_in, holds_dates, read_dates
from netcli.encoders.encoder import ColumnOptions, FlaggedEncoder, encoder
from netcli.encoders.ports import Features, Ports
from netcli.encoders.stored import by_kind
from netcli.encoders.unreadable import unread_decisions, unread_warnings
from netcli.encoders.warnings import DataWarning, Decision
from netcli.encoders.zones import Zone, find_rules, infer_zone
from netcli.errors import listed, quoted
from netcli.graph import Node, constant
from netcli.interchange.onnx_export.operators import TEXT, cast, elementwise_operator
from netcli.interchange.onnx_export.strings import (
    concatenate,
    is_among,
    matches,
    require,
    split,
    text,
)
from netcli.nn.declare import Doc
from netcli.readers.column import Column

Cycle = Literal["year", "month", "week", "day"]

AS_WRITTEN = "written"
THURSDAY = 3  # 1 January 1970, counted from Monday
_CALENDAR_UNITS: dict[Cycle, Literal["Y", "M", "D"]] = {"year": "Y", "month": "M", "day": "D"}
_FIELDS = {"d": "day", "m": "month", "y": "year"}
_WORDS = {"year": "time of year", "month": "day of month", "week": "weekday", "day": "time of day"}

_GRAPH_FORMAT = "YYYY-MM-DD, perhaps with HH:MM or HH:MM:SS, and Z or +HH:MM"
_GRAPH_PATTERN = (
    r"[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
    r"([T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?"
    r"(Z|[-+][0-9]{2}:[0-5][0-9])?)?"
)
_EPOCH = "1970-01-01"
_DAYS_BEFORE_EPOCH = 719_468  # from the first of March of the year 0


def _check_zone(name: str) -> str:
    try:
        if name != AS_WRITTEN:
            find_rules(name)
    except ValueError:
        hint = 'write it as in `Europe/Berlin`, `UTC` or `"+01:00"`'
        raise FieldError(f"{quoted(name)} is not a time zone", help=hint) from None
    return name


class DateOptions(ColumnOptions):
    owner = "a date column"

    format: Annotated[
        Annotated[Label, Field(min_length=1)] | None,
        Doc(
            "As for strftime, such as `%d/%m/%Y`; or `excel`, `unix`, `unix_ms`, `unix_us` or "
            "`unix_ns`. `%d/%m/%y from 1930` also fixes the century. By default it is detected."
        ),
    ] = None
    zone: Annotated[
        Annotated[str, AfterValidator(_check_zone)] | None,
        Doc(
            "The clock on which times with an offset are read, such as `Europe/Berlin`, `UTC` or "
            "`+01:00`; or `written` for each cell's own. By default, that of the training rows."
        ),
    ] = None


@encoder(
    "date",
    samples=[
        ["2023-01-31", "2023-02-01", "2024-02-29", "2024-12-25", ""],
        ["2024-03-01 06:30", "2024-03-02T18:45:10", "2024-03-09 00:00"],
        ["2024-03-01 06:30-05:00", "2024-07-02T18:45:10-04:00", "2024-12-09 00:00-05:00", "TBD"],
    ],
)
class DateEncoder(FlaggedEncoder):
    """Seconds as a number; then a sine and a cosine for each cycle, or one-hot weekdays."""

    Options: ClassVar[type[ColumnOptions]] = DateOptions
    priority = 60
    is_strict = True

    format: str
    trend: Annotated[NumberEncoder, by_kind({"number": NumberEncoder})]
    cycles: tuple[Cycle, ...]
    first_year: int = FIRST_YEAR  # of the century that two-digit years are in
    zone: Zone | None = None  # with none, a time is read as it is written
    has_trend: bool = True  # false for the times of a forecast, which pass all those in training

    @classmethod
    def detect(cls, column: Column) -> bool:
        return holds_dates(column)

    @classmethod
    def configure(cls, column: Column, options: DateOptions) -> DateOptions:
        return options.model_copy(update={"format": read_dates(column, options.format).format})

    @classmethod
    def fit(cls, column: Column, options: DateOptions) -> Self:
        dates = dates_in(column, options.format) if options.format else read_dates(column, None)
        format, first_year = split_century(dates.format)
        seconds = _on_clock(dates, zone := _fit_zone(dates, options.zone))
        trend = NumberEncoder(name=column.name).fit_numbers(seconds, NumberOptions())
        return cls(
            format=format,
            first_year=first_year or _fit_first_year(dates, column.name),
            zone=zone,
            trend=trend,
            cycles=_useful_cycles(seconds[dates.is_read]),
            flagged=trend.flagged,
            missing_share=trend.missing_share,
        )

    def continuing(self, earlier: Self, column: Column) -> Self:
        """The dates are written as the new source has them, and the trend may reach further."""
        kept = super().continuing(earlier, column)
        kept = kept.replace(format=self.format, first_year=self.first_year)
        seconds = _on_clock(dates_in(column, self.full_format), earlier.zone)
        return kept.replace(trend=earlier.trend.reaching(seconds))

    @property
    def full_format(self) -> str:
        return with_century(self.format, self.first_year)

    @property
    def value_features(self) -> tuple[str, ...]:
        parts = ((cycle, i) for cycle in self.cycles for i in range(7 if cycle == "week" else 2))
        names = (f"{self.name} in its {cycle}, {i}" for cycle, i in parts)
        return (*[self.name] * self.has_trend, *names)

    def transform(self, column: Column) -> np.ndarray:
        return self.features_at(self.seconds(column))

    def seconds(self, column: Column) -> np.ndarray:
        return _on_clock(dates_in(column, self.full_format), self.zone)

    def features_at(self, seconds: np.ndarray) -> np.ndarray:
        cycles = (_cycle_features(np.nan_to_num(seconds), cycle) for cycle in self.cycles)
        features = np.column_stack([self.trend.scale(seconds), *cycles])[:, 1 - self.has_trend :]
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
        is_missing = is_among(texts, ports.missing_spellings()) | matches(texts, "[^1-9]*")
        filled = elementwise_operator("Where", is_missing, text(_EPOCH), texts)
        error = f"{quoted(self.name)} must be a date as {_GRAPH_FORMAT}"
        dates = _DateGraph(filled, self.zone, error)
        trend = scale_graph([self.trend], dates.seconds[..., None], is_missing[..., None])
        cycles = (x[..., None] for cycle in self.cycles for x in dates.cycle_features(cycle))
        values = ops.concat([*[trend] * self.has_trend, *cycles], -1)
        features = ops.where(is_missing[..., None], 0, values)
        return self.graph_with_flag(Features(features, is_missing))

    @property
    def method(self) -> str:
        return "calendar features"

    def describe_values(self) -> str:
        parts = (
            listed([*["trend"] * self.has_trend, *(_WORDS[cycle] for cycle in self.cycles)])
            or "unused"
        )
        format = self.full_format if "%y" in self.format else self.format
        return f"{parts} ({format}{f', in {self.zone.name}' if self.zone else ''})"

    def decisions(self, column: Column, is_inferred: bool) -> Iterator[Decision]:
        dates = dates_in(column, self.full_format)
        if is_inferred:
            format = self.full_format if dates.has_short_year.any() else self.format
            yield from format_decisions(self.name, format)
        if self.zone and self.format not in COUNTS:
            template = f"{{column}}: times in {self.zone.name}; `zone` under `columns` changes that"
            yield Decision(template, self.name)
        yield from unread_decisions(column, dates.utc, "date")

    def check(self, column: Column) -> Iterator[DataWarning]:
        yield from super().check(column)
        yield from unread_warnings(column, dates_in(column, self.full_format).utc, "date")

    def is_consistent(self) -> bool:
        has_valid_zone = not self.zone or self.zone.is_consistent()
        is_dated = bool(self.format) and 0 < self.first_year <= 9999
        return is_dated and has_valid_zone and self.trend.is_consistent()


def format_decisions(name: str, format: str) -> Iterator[Decision]:
    """Say how a detected format reads a column, where its cells could be read in another way."""
    plain, first_year = split_century(format)
    if plain in (*COUNTS, *DIGITS):
        template = f"{{column}}: dates as `{plain}`; `type: number` under `columns` keeps numbers"
        yield Decision(template, name)
    parts = [f"the {_FIELDS[order]} first" for order in order_of(plain)]
    if first_year:
        parts.append(f"years from {first_year} to {first_year + 99}")
    if parts:
        written = f"{listed(parts)} (`{format}`)"
        template = f"{{column}}: dates with {written}; `format` under `columns` changes that"
        yield Decision(template, name)


def _fit_zone(dates: Dates, name: str | None) -> Zone | None:
    if name is None and (zoned := dates.has_zone).any():
        name = infer_zone(dates.utc[zoned], (dates.local - dates.utc)[zoned].round())
    return Zone.named(name) if name and name != AS_WRITTEN else None


def _fit_first_year(dates: Dates, name: str) -> int:
    """Return the century for new rows that shorten the years, as a spreadsheet may."""
    years = dates.years[dates.years < 3000]  # `9999-12-31` stands for never
    return first_year_around(int(years.min()), int(years.max()), name) if len(years) else FIRST_YEAR


def _on_clock(dates: Dates, zone: Zone | None) -> np.ndarray:
    """Return the seconds on one clock, so that an instant is the same however it is written."""
    return np.where(dates.has_zone, zone.local(dates.utc), dates.local) if zone else dates.local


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

    def __init__(self, texts: Node, zone: Zone | None, error: str) -> None:
        is_shaped = matches(texts, _GRAPH_PATTERN)
        shaped = elementwise_operator("Where", is_shaped, texts, text(_EPOCH))
        before, after = split(shaped, "T", 2, "0")
        date, clock = split(concatenate(concatenate(before, text(" ")), after), " ", 2, "0")
        clock, ahead = split(clock, "+", 2, "0")
        clock, behind = split(clock, "-", 2, "0")
        year, month, day = (cast(x, np.float64) for x in split(date, "-", 3, "1"))
        midnight = _month_start(year, month) + (day - 1) * DAY
        exists = is_shaped & (midnight < _month_start(year, month + 1))
        seconds = midnight + _clock_seconds(split(clock, "Z", 1, "0")[0])
        if zone:
            utc = seconds - _clock_seconds(ahead) + _clock_seconds(behind)
            has_zone = matches(shaped, ".{16,}(Z|[-+]..:..)")
            seconds = ops.where(has_zone, utc + _offset_graph(zone, utc), seconds)
        self.seconds = require(exists, seconds, error)
        self.midnight = ops.floor(self.seconds / DAY) * DAY
        # The zone's clock may show a day of the month before or after.
        month = ops.where(self.seconds < _month_start(year, month), month - 1, month)
        month = ops.where(self.seconds < _month_start(year, month + 1), month, month + 1)
        years = ops.floor((month - 1) / 12)
        self.year, self.month = year + years, month - 12 * years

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


def _clock_seconds(texts: Node) -> Node:
    hours, minutes, seconds = (cast(x, np.float64) for x in split(texts, ":", 3, "0"))
    return hours * 3600 + minutes * 60 + seconds


def _offset_graph(zone: Zone, utc: Node) -> Node | int:
    if not zone.changes:
        return zone.offsets[0]
    has_passed = ops.astype(utc[..., None] >= constant(np.array(zone.changes, float)), np.float64)
    return zone.offsets[0] + ops.sum(
        has_passed * constant(np.diff(np.array(zone.offsets, float))), -1
    )


def _month_start(year: Node, month: Node) -> Node:
    """Return the seconds at which a month, from the 0th to the 13th, starts."""
    # Years are counted from March, so that they end on their leap day.
    year, month = ops.where(month < 3, year - 1, year), ops.where(month < 3, month + 9, month - 3)
    leaps = ops.floor(year / 4) - ops.floor(year / 100) + ops.floor(year / 400)
    return (365 * year + leaps + ops.floor((153 * month + 2) / 5) - _DAYS_BEFORE_EPOCH) * DAY
