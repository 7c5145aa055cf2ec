"""Lengths of time, such as `1:30:00`, `1h 30m`, `2 days 04:00:00` or `PT90M`."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Annotated, ClassVar, Literal, Self

import numpy as np

from netcli.encoders.columns.number import NumberEncoder, NumberOptions
from netcli.encoders.encoder import ColumnOptions, encoder
from netcli.encoders.names import name_words
from netcli.encoders.unreadable import (
    is_mostly_read,
    mistaken_rows,
    require_readable,
    unread_decisions,
    unread_warnings,
)
from netcli.encoders.warnings import DataWarning, Decision
from netcli.nn.declare import Doc
from netcli.readers.column import MAX_NUMBER, Column, parse_number

Format = Literal["h:m", "m:s"]

MAX_LABELS = 20  # so few cells, with one such as `10+ years` among them, are categories
_UNITS = {
    "years?|yrs?|y": 31_557_600,  # the mean lengths
    "months?|mos?": 2_629_800,
    "weeks?|wks?|w": 604_800,
    "days?|d": 86_400,
    "hours?|hrs?|h": 3600,
    "minutes?|mins?|m": 60,
    "seconds?|secs?|s": 1,
    "ms": 0.001,
}
_AMOUNT = r"[0-9]+(?:\.[0-9]+)?"
_DURATION = re.compile(
    r"(?P<sign>[-+]?)P?"
    + "".join(rf"(?:T?({_AMOUNT}) ?(?:{names})(?![a-su-z])[, ]*)?" for names in _UNITS)
    + r"(?:(?P<plus>\+)?(?P<clock>[0-9]+(?::[0-5][0-9]){1,2}(?:\.[0-9]+)?))?",
    re.IGNORECASE,
)
# A workbook gives a duration of a day or more as a time since the end of 1899.
_EXCEL = re.compile(r"1900-[0-9]{2}-[0-9]{2} [0-9:.]{8,}")
# A lone letter may mean something else: `5m` is also a length, `1990s` a decade and `3D` a film.
# So may dots: `1.10.12` is a version.
_UNCLEAR = re.compile(rf"[-+]?{_AMOUNT} ?[ywdms]?|[0-9.]+", re.IGNORECASE)
_OTHER_CLOCK = re.compile(r"([0-9]{1,4})(?:h([0-5][0-9])|\.([0-5][0-9])\.([0-5][0-9]))")
_NAME = re.compile(
    r"duration|elapsed|took|taken|spent|delay|wait|run ?time|uptime|timeout|latency|interval|dauer"
    r"|dur[ée]e|duraci|\b(lap|pace|split|ttl|hours|minutes|seconds|worked|total|length)\b"
    r"|\b(finish|net|chip|gun|race|travel|talk|hold|response|play|screen|sleep|cycle|lead) ?time"
)


class DurationOptions(NumberOptions):
    """The seconds are scaled as a number is."""

    owner = "a duration column"

    format: Annotated[
        Format | None, Doc("What two parts mean, as in `12:30`. By default it is inferred.")
    ] = None


@encoder(
    "duration",
    samples=[["0:05:00", "1:30:00", "26:00:00.5", ""], ["PT5M", "1h 30m", "2 days 04:00:00"]],
)
class DurationEncoder(NumberEncoder):
    """Seconds, encoded as a number. A cell that is a plain number is in seconds already."""

    Options: ClassVar[type[ColumnOptions]] = DurationOptions
    priority = 65
    is_strict = False
    unit = "a duration in seconds"

    format: Format

    @classmethod
    def detect(cls, column: Column) -> bool:
        if not column.cells.has_words:
            return False
        texts, codes = (some := column.present_sample).factorize()
        if all(math.isnan(parse_duration(text, "h:m")) for text in texts[:100]):
            return False
        seconds = np.array([parse_duration(text, "h:m") for text in texts])[codes]
        seconds[~np.isnan(some.numbers)] = np.nan  # a number alone shows nothing
        found = some.take(np.flatnonzero(~np.isnan(seconds))).factorize()[0]
        is_named = is_named_as_duration(column.name) and "length" not in column.name.lower()
        if not found or (all(map(_UNCLEAR.fullmatch, found)) and not is_named):
            return False
        others = some.take(mistaken_rows(some, seconds))
        if len(texts) <= MAX_LABELS and len(others.word_rows):
            return False
        return is_mostly_read(some, seconds)

    @classmethod
    def configure(cls, column: Column, options: NumberOptions) -> NumberOptions:
        cls(format="h:m").parse(column)  # either format takes the same cells
        return options

    @classmethod
    def fit(cls, column: Column, options: NumberOptions) -> Self:
        assert isinstance(options, DurationOptions)
        unfitted = cls(format=options.format or _infer_format(column.present_sample.factorize()[0]))
        return unfitted.fit_numbers(unfitted.parse(column), options)

    def parse(self, column: Column) -> np.ndarray:
        seconds = self._seconds(column)
        if len(mistaken_rows(column, seconds)):
            some = column.whole.present_sample
            hint = "write it as in `1h 30m`, list it under `missing`, or set another `type`"
            require_readable(some, self._seconds(some), "durations", hint)
        return seconds

    def _seconds(self, column: Column) -> np.ndarray:
        texts, codes = column.factorize()
        return np.asarray(np.array([parse_duration(text, self.format) for text in texts])[codes])

    def decisions(self, column: Column, is_inferred: bool) -> Iterator[Decision]:
        texts = column.present_sample.factorize()[0]
        if is_inferred and any(text.count(":") == 1 for text in texts):
            template = (
                f"{{column}}: durations, with `12:30` as {self.format}; under `columns`, `format` "
                "changes that, and `type: time` reads times of day"
            )
            yield Decision(template, self.name)
        elif is_inferred and any(":" in text for text in texts):
            template = "{column}: durations; `type: time` under `columns` reads times of day"
            yield Decision(template, self.name)
        yield from unread_decisions(column, self.parse(column), "duration")

    def check(self, column: Column) -> Iterator[DataWarning]:
        yield from super().check(column)
        yield from unread_warnings(column, self.parse(column), "duration")

    def describe_values(self) -> str:
        return f"seconds (`12:30` as {self.format}), {super().describe_values()}"


def is_named_as_duration(name: str) -> bool:
    return bool(_NAME.search(name_words(name)))


def parse_duration(text: str, format: Format) -> float:
    """Return the seconds that `text` spells, or NaN."""
    if _EXCEL.fullmatch(text):
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            leap_day = 86_400 * (moment >= datetime(1900, 3, 1))  # Excel counts a 29 February 1900
            return (moment - datetime(1899, 12, 31)).total_seconds() + leap_day
    if other := _OTHER_CLOCK.fullmatch(text):  # `1h30` or `1.30.00`
        hours, minutes, *rest = filter(None, other.groups())
        return 3600 * float(hours) + 60 * float(minutes) + sum(map(float, rest))
    text = re.sub(r"(?i)^([-+]?P[^T]*[0-9])M(?![a-su-z])", r"\1mo", text)  # minutes follow a `T`
    if not (match := _DURATION.fullmatch(text)):
        return parse_number(text)
    amounts, clock = match.groups()[1 : 1 + len(_UNITS)], match["clock"]
    if not (clock or any(amounts)):
        return math.nan
    seconds = sum(float(x) * unit for x, unit in zip(amounts, _UNITS.values(), strict=True) if x)
    parts = [float(part) for part in clock.split(":")] if clock else []
    units = (60, 1) if len(parts) == 2 and format == "m:s" else (3600, 60, 1)
    on_clock = sum(part * unit for part, unit in zip(parts, units, strict=False))
    if match["sign"] == "-":
        # Python and pandas write an hour ago as `-1 day, 23:00:00`: only the days are negative.
        seconds, on_clock = -seconds, on_clock if seconds else -on_clock
    return seconds + on_clock if abs(seconds + on_clock) <= MAX_NUMBER else math.nan


def _infer_format(texts: Sequence[str]) -> Format:
    """Choose the reading of `12:30` that is nearer to the other cells, or else suits a clock."""
    pairs = [text for text in texts if text.count(":") == 1]
    as_hours, others = (
        np.abs([x for text in group if not math.isnan(x := parse_duration(text, "h:m"))])
        for group in (pairs, set(texts) - set(pairs))
    )
    if len(as_hours) and len(others):
        return "m:s" if np.median(as_hours) > math.sqrt(60) * np.median(others) else "h:m"
    return "m:s" if (as_hours > 86_400).any() or any("." in text for text in pairs) else "h:m"
