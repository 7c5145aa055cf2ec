"""Reading a column of dates: choosing its format, and reporting the cells that do not fit it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netcli.encoders.date_formats import (
    ISO,
    FormatError,
    digits_format,
    formats_of,
    may_conflict,
    parse_dates,
)
from netcli.errors import InputError, Place, input_error, listed, quoted
from netcli.readers.column import Column, sample_indices

MIN_DIGITS_DATE = 180_001  # January 1800
MAX_TRIED = 5  # cells whose formats are tried on the whole column
_NEW_DATE_HINT = "save the dates as `2023-04-25`, with the year first"


class Dates(NamedTuple):
    """A column read in one format, as seconds since 1970. A cell that is no date is NaN."""

    format: str
    local: np.ndarray  # on the clock that each is written in
    utc: np.ndarray

    @property
    def failures(self) -> int:
        return int(np.isnan(self.utc).sum())


def read_dates(column: Column, format: str | None) -> Dates:
    """Read dates in `format`, or else in the one that they show. Raise if a cell is no date."""
    column = column.with_na_missing()
    dates = best_reading(column, readings(column, format) or readings(column, ISO))
    if len(rows := np.flatnonzero(np.isnan(dates.local) & ~column.missing)):
        hint = (
            "correct the cell, or list it under `missing`; or train with another `format`, as in "
            + _format_option(column, "%Y%m%d")
        )
        raise _not_dates_error(column.take(rows), dates.format, hint)
    return dates


def read_new_dates(column: Column, trained: str) -> Dates:
    """Read dates in the `trained` format, or else in one that they show beyond doubt."""
    column = column.with_na_missing()
    (dates,) = readings(column, trained)
    if dates.failures > column.missing.sum():
        whole = column.whole.with_na_missing()  # these rows may be only a block
        # Earlier rows of a stream were read in the trained format, so none may contradict it.
        others = [x for x in new_readings(whole, trained) if not may_conflict(trained, x.format)]
        format = best_reading(whole, others, is_new=True).format if others else trained
        (dates,) = readings(column, format)
    if len(rows := np.flatnonzero(np.isnan(dates.local) & ~column.missing)):
        hint = f"correct the cell, or {_NEW_DATE_HINT}"
        raise _not_dates_error(column.take(rows), dates.format, hint)
    return dates


def readings(column: Column, format: str | None) -> list[Dates]:
    """Read the column in `format`, or else in each format that a few of its cells have."""
    if format:
        formats = [format]
    else:
        words = column.word_rows
        tried = map(column.cell, words[sample_indices(len(words), MAX_TRIED)])
        formats = list(dict.fromkeys(each for text in tried for each in formats_of(text)))
    if not formats:
        return []
    texts, codes = column.factorize()
    try:
        return [Dates(each, *parse_dates(texts, each)[codes].T) for each in formats]
    except FormatError as error:
        raise input_error(
            f"the `format` of {quoted(column.name)} cannot be used: {error}",
            Place(column.file),
            help='write it as for strftime, as in `"%d/%m/%Y %H:%M"`',
        ) from None


def expected_readings(column: Column) -> list[Dates]:
    """Return `readings` where dates are expected, so that numbers such as 20240131 count too."""
    if len(column.word_rows):
        return readings(column, None)
    numbers = column.numbers[~column.missing]
    if not len(numbers) or numbers.min() < MIN_DIGITS_DATE:
        return []
    format = digits_format([text for text in column.factorize()[0] if text])
    return readings(column, format) if format else []


def new_readings(column: Column, trained: str) -> list[Dates]:
    """Return the readings that fit more cells than the `trained` format, or else that one."""
    (usual,) = readings(column, trained)
    others = expected_readings(column) if usual.failures else []
    return [dates for dates in others if dates.failures < usual.failures] or [usual]


def most_fitting(candidates: Sequence[Dates]) -> list[Dates]:
    fewest = min(dates.failures for dates in candidates)
    return [dates for dates in candidates if dates.failures == fewest]


def best_reading(column: Column, candidates: Sequence[Dates], is_new: bool = False) -> Dates:
    """Return the reading that fits most cells. Raise if another fits as many, with other days."""
    best, *rivals = most_fitting(candidates)
    for rival in rivals:
        if len(rows := np.flatnonzero(np.abs(rival.utc - best.utc) > 0)):
            hint = f"say which with {_format_option(column, best.format)}, or `{rival.format}`"
            raise input_error(
                f"the dates of {quoted(column.name)} may give the day first, or the month, as in "
                f"{quoted(column.cell(rows[0]))}",
                column.place(rows[0]),
                help=_NEW_DATE_HINT if is_new else hint,
            )
    return best


def _not_dates_error(invalid: Column, format: str, hint: str) -> InputError:
    lines = listed((str(line) for line in invalid.lines[1:] if line), most=5)
    return input_error(
        f"{quoted(invalid.name)} is a column of dates written as `{format}`, but "
        f"{quoted(invalid.cell(0))} is not one" + (f", nor is line {lines}" if lines else ""),
        invalid.place(0),
        help=hint,
    )


def _format_option(column: Column, format: str) -> str:
    return f'`columns: {{{column.name}: {{type: date, format: "{format}"}}}}`'
