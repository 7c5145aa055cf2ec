"""Lengths of time, such as `1:30:00`, `1h 30m`, `2 days 04:00:00` or `PT90M`."""

import math
import re
from contextlib import suppress
from datetime import datetime
from typing import Annotated, ClassVar, Literal, Self

import numpy as np

from netcli.encoders.columns.number import NumberEncoder, NumberOptions
from netcli.encoders.encoder import ColumnOptions, InvalidCellError, encoder
from netcli.errors import Problem, quoted
from netcli.nn.declare import Doc
from netcli.readers.column import MAX_NUMBER, Column, parse_number

Format = Literal["h:m", "m:s"]

MIN_DURATION_FRACTION = 0.9  # of a column's cells; the others are then mistakes
_UNITS = {
    "weeks?|wks?|w": 604_800,
    "days?|d": 86_400,
    "hours?|hrs?|h": 3600,
    "minutes?|mins?|m": 60,
    "seconds?|secs?|s": 1,
    "ms": 0.001,
}
_AMOUNT = r"[0-9]+(?:\.[0-9]+)?"
_DURATION = re.compile(
    r"(?P<sign>[-+]?)(?P<iso>P)?"
    + "".join(rf"(?:T?({_AMOUNT}) ?(?:{names})(?![a-su-z])[, ]*)?" for names in _UNITS)
    + r"(?:(?P<plus>\+)?(?P<clock>[0-9]+(?::[0-5][0-9]){1,2}(?:\.[0-9]+)?))?",
    re.IGNORECASE,
)
# A workbook gives a duration of a day or more as a time since the end of 1899.
_EXCEL = re.compile(r"1900-[0-9]{2}-[0-9]{2} [0-9:.]{8,}")
# A lone letter may mean something else: `5m` is also a length, `1990s` a decade and `3D` a film.
_UNCLEAR = re.compile(rf"[-+]?{_AMOUNT} ?[wdms]?", re.IGNORECASE)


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
        texts = column.present_sample.texts()
        if all(math.isnan(parse_duration(text, "h:m")) for text in texts[:100]):
            return False
        found = [
            text
            for text in texts
            if math.isnan(parse_number(text)) and not math.isnan(parse_duration(text, "h:m"))
        ]
        is_clear = not all(map(_UNCLEAR.fullmatch, found))
        return is_clear and len(found) >= MIN_DURATION_FRACTION * len(texts)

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
        column = column.with_na_missing()
        texts, codes = column.factorize()
        seconds = np.array([parse_duration(text, self.format) for text in texts])[codes]
        if (is_invalid := np.isnan(seconds) & ~column.missing).any():
            cell = quoted(column.cell(row := int(is_invalid.argmax())))
            message = f"{quoted(column.name)} is a column of durations, but {cell} is not one"
            hint = f"write it as in `1h 30m`, list {cell} under `missing`, or set another `type`"
            raise InvalidCellError(Problem(message, column.place(row), help=hint))
        return np.asarray(seconds)

    def describe_values(self) -> str:
        return f"seconds (`12:30` as {self.format}), {super().describe_values()}"


def parse_duration(text: str, format: Format) -> float:
    """Return the seconds that `text` spells, or NaN."""
    if _EXCEL.fullmatch(text):
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            leap_day = 86_400 * (moment >= datetime(1900, 3, 1))  # Excel counts a 29 February 1900
            return (moment - datetime(1899, 12, 31)).total_seconds() + leap_day
    if not (match := _DURATION.fullmatch(text)):
        return parse_number(text)
    amounts, clock = match.groups()[2 : 2 + len(_UNITS)], match["clock"]
    has_months = match["iso"] and re.match("(?i)[^T]*M", text)  # which differ in length
    if has_months or not (clock or any(amounts)):
        return math.nan
    seconds = sum(float(x) * unit for x, unit in zip(amounts, _UNITS.values(), strict=True) if x)
    parts = [float(part) for part in clock.split(":")] if clock else []
    units = (60, 1) if len(parts) == 2 and format == "m:s" else (3600, 60, 1)
    on_clock = sum(part * unit for part, unit in zip(parts, units, strict=False))
    if match["sign"] == "-":
        # Python and pandas write an hour ago as `-1 day, 23:00:00`: only the days are negative.
        seconds, on_clock = -seconds, on_clock if seconds else -on_clock
    return seconds + on_clock if abs(seconds + on_clock) <= MAX_NUMBER else math.nan


def _infer_format(texts: list[str]) -> Format:
    """Choose the reading of `12:30` that is nearer to the other cells, or else suits a clock."""
    pairs = [text for text in texts if text.count(":") == 1]
    as_hours, others = (
        np.abs([x for text in group if not math.isnan(x := parse_duration(text, "h:m"))])
        for group in (pairs, set(texts) - set(pairs))
    )
    if len(as_hours) and len(others):
        return "m:s" if np.median(as_hours) > math.sqrt(60) * np.median(others) else "h:m"
    return "m:s" if (as_hours > 86_400).any() or any("." in text for text in pairs) else "h:m"
