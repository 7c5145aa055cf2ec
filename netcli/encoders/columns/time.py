"""Times of day, such as `18:30`, `6:30 PM`, `18.30.00` or `18h30`."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from netcli import ops
from netcli.encoders.columns.duration import is_named_as_duration, parse_duration
from netcli.encoders.date_formats import DAY
from netcli.encoders.dates import holds_dates
from netcli.encoders.encoder import ColumnOptions, FlaggedEncoder, encoder
from netcli.encoders.names import name_words
from netcli.encoders.ports import Features, Ports
from netcli.encoders.unreadable import (
    is_mostly_read,
    mistaken_rows,
    require_readable,
    unread_decisions,
    unread_warnings,
)
from netcli.encoders.warnings import DataWarning, Decision
from netcli.errors import quoted
from netcli.interchange.onnx_export.operators import TEXT, cast, elementwise_operator
from netcli.interchange.onnx_export.strings import is_among, matches, require, split, text
from netcli.readers.column import Column, parse_number

HOUR = 3600
_TIME = re.compile(
    r"(?P<hour>[0-9]{1,2})(?:(?P<mark>[:.]| ?h ?)(?P<minute>[0-5][0-9])"
    r"(?:[:.](?P<second>[0-5][0-9](?:\.[0-9]+)?))?|h)?(?:\s?(?P<half>[ap])\.?m\.?| ?(?:h|uhr))?",
    re.IGNORECASE,
)
_CLOCK_NAME = re.compile(
    r"start|begin|\bend|depart|arriv|\b(dep|arr|at|hour|heure|hora|ora)\b|open|clos|clock|of day"
    r"|check ?(in|out)|pick ?up|drop ?off|sunrise|sunset|bed ?time|wake|schedul|uhrzeit"
)
_GRAPH_FORMAT = "HH:MM or HH:MM:SS"
_GRAPH_PATTERN = r"([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?"


@encoder("time", samples=[["06:30", "18:00:15", "23:59", ""], ["0:10", "9:00", "14:45", "22:00"]])
class TimeEncoder(FlaggedEncoder):
    """The sine and cosine of the angle round a 24-hour clock, so that midnight is no jump."""

    priority = 66
    is_strict = True

    @classmethod
    def detect(cls, column: Column) -> bool:
        if not column.cells.has_words or not len(some := column.present_sample):
            return False
        texts = [x for x in some.factorize()[0] if not math.isnan(_parse_spelled(x))]
        if not texts or not is_mostly_read(some, seconds := _parse(some, _parse_spelled)):
            return False
        if any(text[-1] in "mM." for text in texts):
            return True
        others = some.take(mistaken_rows(some, seconds)).factorize()[0]
        if is_named_as_duration(column.name) or any(parse_duration(x, "h:m") > DAY for x in others):
            return False
        if holds_dates(column):  # as `01.03.04` may be
            return False
        is_named = _CLOCK_NAME.search(name_words(column.name))
        return bool(is_named) or _suit_a_clock(texts, seconds[~np.isnan(seconds)])

    @classmethod
    def fit(cls, column: Column, options: ColumnOptions) -> Self:
        return cls(flagged=bool(np.isnan(read_clock(column)).any()))

    @property
    def value_features(self) -> tuple[str, ...]:
        return tuple(f"{self.name} in its day, {i}" for i in range(2))

    def transform(self, column: Column) -> np.ndarray:
        angles = 2 * np.pi * read_clock(column) / DAY
        features = np.nan_to_num(np.column_stack([np.sin(angles), np.cos(angles)]))
        return self.with_flag(features, np.isnan(angles))

    def comparable_values(self, column: Column) -> np.ndarray:
        return np.asarray(24 * read_clock(column) / DAY)

    def to_graph(self, ports: Ports) -> Features:
        texts = ports.input(
            self.name,
            TEXT,
            f"a time of day as {_GRAPH_FORMAT}; empty if missing",
            lambda random, shape: np.char.mod("%02d:30", random.integers(24, size=shape)),
            kind=self.kind,
        )
        is_missing = is_among(texts, ports.missing_spellings()) | matches(texts, "[^0-9]*")
        is_time = matches(texts, _GRAPH_PATTERN)
        parts = split(elementwise_operator("Where", is_time, texts, text("0")), ":", 3, "0")
        hours, minutes, seconds = (cast(part, np.float64) for part in parts)
        error = f"{quoted(self.name)} must be a time of day as {_GRAPH_FORMAT}"
        seconds = require(is_time | is_missing, hours * HOUR + minutes * 60 + seconds, error)
        angles = 2 * math.pi * seconds[..., None] / DAY
        features = ops.concat([ops.sin(angles), ops.cos(angles)], -1)
        return self.graph_with_flag(
            Features(ops.where(is_missing[..., None], 0, features), is_missing)
        )

    @property
    def filling(self) -> str:
        return "zeros"

    @property
    def method(self) -> str:
        return "time of day"

    def decisions(self, column: Column, is_inferred: bool) -> Iterator[Decision]:
        if is_inferred:
            template = "{column}: times of day; `type: duration` under `columns` reads lengths"
            yield Decision(template, self.name)
        yield from unread_decisions(column, read_clock(column), "time")

    def check(self, column: Column) -> Iterator[DataWarning]:
        yield from super().check(column)
        yield from unread_warnings(column, read_clock(column), "time")


def read_clock(column: Column) -> np.ndarray:
    """Return seconds since midnight, with NaN where missing. Raise if many cells are no times."""
    seconds = _parse(column, parse_time)
    if len(mistaken_rows(column, seconds)):
        some, hint = column.whole.present_sample, "write it as in `18:30`, or set another `type`"
        require_readable(some, _parse(some, parse_time), "times of day", hint)
    return seconds


def parse_time(text: str) -> float:
    """Return the seconds since midnight that `text` spells, or NaN.

    A number is a fraction of a day, as a workbook holds it, or else as in `1830` or `18.30`.
    """
    if not 0 <= (number := parse_number(text)) <= 2400:
        return _parse_spelled(text)
    if number < 1:
        return round(number * DAY)
    hours, minutes = divmod(round(number * 100 if number < 24 and "." in text else number), 100)
    return (hours * HOUR + minutes * 60) % DAY if minutes < 60 else math.nan


def _parse_spelled(text: str) -> float:
    if not (match := _TIME.fullmatch(text)) or not math.isnan(parse_number(text)):
        return math.nan
    hour = int(match["hour"])
    if half := match["half"]:
        hour = hour % 12 + 12 * (half in "pP") if hour <= 12 else 25
    seconds = hour * HOUR + 60 * int(match["minute"] or 0) + float(match["second"] or 0)
    return seconds % DAY if seconds <= DAY else math.nan


def _parse(column: Column, parse: Callable[[str], float]) -> np.ndarray:
    texts, codes = column.factorize()
    return np.asarray(np.fromiter(map(parse, texts), np.float64, len(texts))[codes])


def _suit_a_clock(texts: list[str], seconds: np.ndarray) -> bool:
    """Whether these lie as times of day do. Lengths of time crowd towards zero."""
    if not any(re.search("[0-9].{1,3}[0-9]{2}", text) for text in texts):
        return False  # only such as `8h`
    if np.mean(seconds >= 18 * HOUR) >= 0.1:
        return True
    is_padded = all(text[:2].isdigit() for text in texts)
    return bool(np.median(seconds) >= 6 * HOUR and (is_padded or seconds.max() >= 13 * HOUR))
