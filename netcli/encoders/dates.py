"""Reading a column of dates: choosing one format for all its cells."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from netcli.encoders.centuries import infer_first_year, this_year
from netcli.encoders.date_formats import (
    DAY,
    DAY_FIRST,
    ISO,
    MONTH_FIRST,
    SHORT_MONTH,
    YEAR_FIRST,
    FormatError,
    formats_of,
    order_of,
    parse_in_full,
    split_century,
    with_century,
)
from netcli.encoders.date_numbers import is_named_as_date, number_format
from netcli.encoders.unreadable import (
    has_few_mistakes,
    is_mostly_read,
    mistaken_rows,
    require_readable,
    unread_rows,
    unreadable_error,
)
from netcli.errors import InputError, Place, input_error, quoted
from netcli.readers.column import Cells, Column, sample_indices

MAX_TRIED = 12  # cells whose formats are tried on the whole column
MIN_SORTED = 8  # different days; fewer may be in order by chance
MIN_SPELLED_FRACTION = 0.05  # of the cells, for the numbers among them to be dates too
LIKELY_YEARS = range(1500, 2200)
NEW_DATE_HINT = "save the dates as `2023-04-25`, with the year first"

# Choosing a format, fitting and encoding all read the same cells, which are parsed once.
_PARSED: WeakKeyDictionary[Cells, dict[str, tuple[np.ndarray, np.ndarray]]] = WeakKeyDictionary()


class Dates(NamedTuple):
    """A column read in one format, as seconds since 1970. A cell that is no date is NaN."""

    format: str
    local: np.ndarray  # on the clock that each is written in
    utc: np.ndarray
    has_zone: np.ndarray
    has_short_year: np.ndarray

    @property
    def is_read(self) -> np.ndarray:
        return np.asarray(~np.isnan(self.utc))

    @property
    def failures(self) -> int:
        return int(np.isnan(self.utc).sum())

    @property
    def years(self) -> np.ndarray:
        """The year of each cell that is a date."""
        moments = self.local[self.is_read].astype("datetime64[s]")
        return np.asarray(moments.astype("datetime64[Y]").astype(np.int64) + 1970)


def dates_in(column: Column, format: str) -> Dates:
    """Read a column in `format`."""
    known = _PARSED.setdefault(column.cells, {})
    if format not in known:
        texts, codes = column.cells.factorize(slice(None))
        try:
            known[format] = parse_in_full(texts, format), codes
        except FormatError as error:
            raise input_error(
                f"the `format` of {quoted(column.name)} cannot be used: {error}",
                Place(column.file),
                help='write it as for strftime, as in `"%d/%m/%Y %H:%M"`',
            ) from None
    parsed, codes = known[format]
    parsed = parsed[codes if column.rows is None else codes[column.rows]]
    if column.markers:
        parsed[column.missing] = np.nan
    return Dates(format, parsed[:, 0], parsed[:, 1], parsed[:, 2] == 1, parsed[:, 3] == 1)


def holds_dates(column: Column) -> bool:
    """Whether a column is plainly one of dates, even if it is not yet plain in which order."""
    if not column.cells.has_words:
        return number_format(column) is not None
    some = column.present_sample
    if not (formats := _spelled_formats(some)):
        return number_format(column) is not None
    some = Column.from_texts(some.texts(), column.name)  # so that no other cell is parsed
    found = readings(some, formats)
    seconds = np.fmax.reduce([dates.local for dates in found])
    best = most_fitting(found)[0]
    if not is_mostly_read(some, seconds) or int(np.median(best.years)) not in LIKELY_YEARS:
        return False
    if best.format == SHORT_MONTH:
        return _are_months(some.take(np.flatnonzero(best.is_read)))
    is_spelled = np.isnan(some.numbers) & ~np.isnan(seconds)
    if is_spelled.sum() >= (~np.isnan(seconds)).sum() / 2 or is_named_as_date(column.name):
        return True
    # Among numbers, a stray date shows nothing; several, in the same years, do.
    distance = abs(np.median(seconds[is_spelled]) - np.nanmedian(seconds[~is_spelled]))
    reach = np.ptp(seconds[is_spelled]) + 2 * 365 * DAY
    return bool(is_spelled.mean() >= MIN_SPELLED_FRACTION and distance <= reach)


def read_dates(column: Column, format: str | None, others: Iterable[Column] = ()) -> Dates:
    """Read dates in `format`, or else in the one that they show, and settle their century.

    The file's `others` may show which number is the day. Raise if that stays in doubt, or if
    more than a few cells are no dates.
    """
    found = [dates_in(column, format)] if format else expected_readings(column)
    dates = best_reading(column, found or [dates_in(column, ISO)], others)
    hint = (
        "correct the cell, or list it under `missing`; or train with another `format`, as in "
        + _format_option(column, "%Y%m%d")
    )
    if not dates.is_read.any() and len(rows := unread_rows(column, dates.utc)):
        raise unreadable_error(column.take(rows), _holds(dates), hint)
    if format and order_of(format):
        _require_one_order(column, dates, readings(column, [DAY_FIRST, MONTH_FIRST]), False)
    require_readable(column, dates.utc, _holds(dates), hint)
    if not dates.has_short_year.any() or split_century(dates.format)[1]:
        return dates
    short_years = dates.years[dates.has_short_year[dates.is_read]]
    if first_year := infer_first_year(short_years, column.name):
        return dates_in(column, with_century(dates.format, first_year))
    raise _century_error(column, dates)


def new_format(column: Column, trained: str, others: Iterable[Column] = ()) -> str:
    """Return the format for all of another source's dates: `trained`, unless they show another."""
    if fits(column, trained):
        return trained
    usual, first_year = dates_in(column, trained), split_century(trained)[1]
    found = [
        dates_in(column, with_century(dates.format, first_year))
        for dates in expected_readings(column)
        if not order_of(trained) or order_of(dates.format) != order_of(trained)
    ]
    fitting = most_fitting([usual, *found])
    if fitting[0] is not usual:
        usual = best_reading(column, [usual, *found], others, is_new=True)
    elif order_of(trained):
        _require_one_order(column, usual, found, is_new=True)
        usual = next(iter(_in_order_of_others(column, fitting, others)), usual)
    require_readable(column, usual.utc, _holds(usual), f"correct the cell, or {NEW_DATE_HINT}")
    return usual.format


def fits(column: Column, format: str) -> bool:
    """Whether these cells are in `format`, whatever the rest of their file may show."""
    dates = dates_in(column, format)
    if len(mistaken_rows(column, dates.utc)):
        return False
    if not (order := order_of(format)):
        return True
    swapped = dates_in(column, MONTH_FIRST if order == "d" else DAY_FIRST)
    return swapped.failures > dates.failures or dates_in(column, ISO).failures == dates.failures


def readings(column: Column, formats: Iterable[str]) -> list[Dates]:
    return [dates_in(column, format) for format in formats]


def expected_readings(column: Column) -> list[Dates]:
    """Read the column in each format that its cells have. Here numbers may be dates too."""
    formats = _spelled_formats(column) or filter(None, [number_format(column, is_expected=True)])
    if not (found := readings(column, formats)):
        return []
    rest = column.take(mistaken_rows(column, most_fitting(found)[0].utc))
    found = readings(column, dict.fromkeys([*(x.format for x in found), *_spelled_formats(rest)]))
    year_first = next((dates for dates in found if dates.format == YEAR_FIRST), None)
    others = [dates for dates in found if dates is not year_first]
    if year_first is None or not others:
        return found
    # Most dates such as `01-05-23` could start with the year, but few do.
    rival = most_fitting(others)[0]
    is_likelier = year_first.failures <= rival.failures and _ends_in_days(year_first)
    is_needed = year_first.failures < rival.failures and not has_few_mistakes(column, rival.utc)
    return [year_first] if is_likelier or is_needed else others


def most_fitting(candidates: Sequence[Dates]) -> list[Dates]:
    fewest = min(dates.failures for dates in candidates)
    return [dates for dates in candidates if dates.failures == fewest]


def best_reading(
    column: Column, candidates: Sequence[Dates], others: Iterable[Column] = (), is_new: bool = False
) -> Dates:
    """Return the reading that fits most cells, or that other evidence picks among those."""
    fitting = _best_distinct(candidates)
    _require_one_order(column, fitting[0], candidates, is_new)
    if len(fitting) == 1:
        return fitting[0]
    for chosen in _by_evidence(column, fitting, others):
        if len(chosen) == 1:
            return chosen[0]
    best, rival = fitting[:2]
    row = int(np.argmax(np.abs(rival.utc - best.utc) > 0))
    hint = f"say which with {_format_option(column, best.format)}, or `{rival.format}`"
    raise input_error(
        f"the dates of {quoted(column.name)} may give the day first, or the month, as in "
        f"{quoted(column.cell(row))}",
        column.place(row),
        help=NEW_DATE_HINT if is_new else hint,
    )


def _spelled_formats(column: Column) -> list[str]:
    """Return the formats that a few of the column's different cells have."""
    words = column.take(column.word_rows).sample().factorize()[0]
    texts = [text for text in words if re.search("[1-9]", text)]
    tried = (texts[index] for index in sample_indices(len(texts), MAX_TRIED).tolist())
    return list(dict.fromkeys(format for text in tried for format in formats_of(text)))


def _best_distinct(candidates: Sequence[Dates]) -> list[Dates]:
    """Return the readings that fit most cells, one for each way in which they differ."""
    distinct: list[Dates] = []
    for dates in most_fitting(candidates):
        if not any((np.abs(dates.utc - x.utc) < 1).sum() == x.is_read.sum() for x in distinct):
            distinct.append(dates)
    return distinct


def _ends_in_days(dates: Dates) -> bool:
    """Whether the last of three short numbers varies as days do, and the first as years do."""
    days = dates.local[dates.is_read].astype("datetime64[s]").astype("datetime64[D]")
    lasts, firsts = len(np.unique(days - days.astype("datetime64[M]"))), set(dates.years % 100)
    if lasts >= 30:
        return len(firsts) < 25
    # Monthly and yearly dates keep to these days.
    return lasts >= max(7, 3 * len(firsts)) and not firsts <= {1, 15, 28, 29, 30, 31}


def _by_evidence(
    column: Column, fitting: list[Dates], others: Iterable[Column]
) -> Iterator[list[Dates]]:
    """Yield the readings that each kind of evidence favours, the strongest kind first."""
    yield _in_order_of_others(column, fitting, others)
    yield [dates for dates in fitting if _is_regular(dates)]
    in_doubt = column.cell(int(np.argmax(np.abs(fitting[0].utc - fitting[1].utc) > 0)))
    if re.match(r"\D*[0-9]+\.", in_doubt):  # nobody writes the month first with dots
        yield [dates for dates in fitting if order_of(dates.format) == "d"]
    texts = [text for text in column.sample().texts() if text]
    if sorted(texts) not in (texts, texts[::-1]):  # sorted as text, any dates seem month first
        yield [dates for dates in fitting if _is_sorted(dates)]


def _in_order_of_others(
    column: Column, fitting: list[Dates], others: Iterable[Column]
) -> list[Dates]:
    """Return the readings in the one order that the cells of the file's other dates show."""
    shown = set()
    for other in others if len(fitting) > 1 else ():
        if other.name != column.name and other.cells.has_words and holds_dates(other):
            found = expected_readings(other)
            if found and len(best := _best_distinct(found)) == 1:
                shown.add(order_of(best[0].format))
    return [dates for dates in fitting if {order_of(dates.format)} == shown - {""}]


def _is_regular(dates: Dates) -> bool:
    """Whether the dates step evenly. Months misread as days do too, but for one step a year."""
    seconds = np.unique(dates.local[dates.is_read])
    days = np.unique(seconds // DAY).astype("datetime64[D]")
    if len(days) < 2 or len(seconds) < 3:
        return False
    if len(seconds) > 2 * len(days):  # several times a day, on one day after another
        return bool(np.ptp(days).astype(np.int64) < len(days))
    months = days.astype("datetime64[M]")
    if len(np.unique(days - months)) == 1:  # once a month
        in_year = np.unique(months.astype(np.int64) % 12)
        return len(in_year) > 1 and (np.ptp(dates.years) > 0 or not np.ptp(np.diff(months)))
    return len(days) > 2 and not np.ptp(np.diff(days))


def _is_sorted(dates: Dates) -> bool:
    steps = np.diff(dates.local[dates.is_read] // DAY)
    steps = steps[steps != 0]
    return len(steps) + 1 >= MIN_SORTED and bool((steps > 0).all() or (steps < 0).all())


def _are_months(column: Column) -> bool:
    """Whether cells such as `Jan-23` give years, rather than days or the numbers of codes."""
    texts = column.factorize()[0]
    numbers = {int(text[-2:]) for text in texts if text[-2:].isdigit()}
    are_days = len(numbers) > 20 and numbers <= set(range(1, 32)) and max(numbers) >= 30
    return len({text[:3].lower() for text in texts}) > 2 and not are_days


def _require_one_order(
    column: Column, best: Dates, candidates: Sequence[Dates], is_new: bool
) -> None:
    """Raise if a cell is a date only with the day and the month the other way round."""
    for rival in candidates:
        is_swapped = {order_of(best.format), order_of(rival.format)} == {"d", "m"}
        if not is_swapped or not (theirs := rival.is_read & ~best.is_read).any():
            continue
        row, ours = int(theirs.argmax()), best.is_read & ~rival.is_read
        units = {"d": "day", "m": "month"}
        other = f"`{best.format}`"
        if ours.any():
            line = column.place(at := int(ours.argmax())).line
            other = quoted(column.cell(at)) + f" on line {column.line_name(at)}" * bool(line)
        raise input_error(
            f"{quoted(column.name)} gives the {units[order_of(rival.format)]} first in "
            f"{quoted(column.cell(row))}, but the {units[order_of(best.format)]} first in {other}",
            column.place(row),
            help=NEW_DATE_HINT if is_new or ours.any() else f"change `format` to `{rival.format}`",
        )


def _century_error(column: Column, dates: Dates) -> InputError:
    ages = np.where(dates.has_short_year[dates.is_read], (this_year() - dates.years) % 100, 100)
    row = int(np.flatnonzero(dates.is_read)[ages.argmin()])
    option = _format_option(column, with_century(dates.format, this_year() - 99))
    return input_error(
        f"the two-digit years of {quoted(column.name)} fill a century, so "
        f"{quoted(column.cell(row))} may be recent, or a hundred years old",
        column.place(row),
        help=f"write the years in full, or give the earliest, as in {option}",
    )


def _holds(dates: Dates) -> str:
    return f"dates written as `{split_century(dates.format)[0]}`"


def _format_option(column: Column, format: str) -> str:
    return f'`columns: {{{column.name}: {{type: date, format: "{format}"}}}}`'
