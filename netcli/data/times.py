"""A column that orders the rows, as dates or numbers; and the times that would follow its last."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

import numpy as np

from netcli.data.clock import Clock
from netcli.data.steps import (
    are_month_ends,
    are_working_days,
    days_of,
    regular_months,
    regular_step,
)
from netcli.encoders.date_formats import COUNTS, split_century
from netcli.encoders.dates import (
    dates_in,
    expected_readings,
    holds_dates,
    most_fitting,
    new_format,
    read_dates,
)
from netcli.errors import input_error, quoted
from netcli.readers.column import Column

MIN_FALLING_FRACTION = 0.75  # of a column's steps; it rises again wherever a new series starts
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def time_format(
    column: Column, trained: str | None = None, others: Iterable[Column] = ()
) -> str | None:
    """Return how dates are written, or None for numbers. New rows keep `trained` if it fits.

    The file's `others` may show which number of a date is the day.
    """
    if trained:
        return new_format(column, trained, others)
    return read_dates(column, None, others).format if expected_readings(column) else None


def read_times(column: Column, format: str | None = None) -> np.ndarray:
    """Return numbers as they are and dates as seconds. Raise if a row has neither."""
    if not format and len(column.word_rows):
        format = time_format(column)
    times = dates_in(column, format).utc if format else column.numbers
    if np.isnan(times).any():
        row = int(np.isnan(times).argmax())
        cell = "no value" if column.missing[row] else quoted(column.cell(row))
        raise input_error(
            f"{quoted(column.name)} gives each row's time, but has {cell} here",
            column.place(row),
            help="write times as numbers, or as dates such as `2024-01-31` or `2024-01-31 18:30`",
        )
    return times


def require_oldest_first(columns: Sequence[Column], is_series: bool) -> None:
    """Raise if a column of dates runs backwards. This is for rows whose order stands for time."""
    for column in filter(holds_dates, columns):
        found = expected_readings(column)
        if found and any(_is_falling(dates.utc) for dates in most_fitting(found)):
            key = "window: {time: %s, ...}" if is_series else "split: {time: %s}"
            raise input_error(
                f"{quoted(column.name)} runs newest first, but the last rows are taken to be "
                "the latest",
                column.place(0),
                help=f"sort the rows by it with `{key % column.name}`",
            )


def _is_falling(times: np.ndarray) -> bool:
    steps = np.diff(times)
    falls = np.count_nonzero(steps < 0)
    return bool(falls and falls >= MIN_FALLING_FRACTION * (falls + np.count_nonzero(steps > 0)))


def next_times(times: np.ndarray, last_text: str, format: str | None, count: int) -> list[str]:
    """Return the next `count` times, written like the last; or none if the step is irregular."""
    ahead, last = np.arange(1, count + 1), float(times[-1])
    if not format:
        leads = step * ahead if (step := regular_step(times)) else ahead[:0]
    else:
        try:
            offset = _to_datetime(last_text, last).utcoffset() or timedelta()
        except (OverflowError, ValueError):  # past the year 9999
            return []
        leads = _leads(times + offset.total_seconds(), ahead)
    texts = [later_text(last_text, last, format, lead) for lead in leads.tolist()]
    return texts if all(texts) else []


def later_text(written: str, seconds: float, format: str | None, lead: float) -> str:
    """Return the time `lead` after one that is `written` so, in the same style; or else nothing."""
    if not format:
        return f"{seconds + lead:.15g}"
    try:
        moment = _to_datetime(written, seconds) + timedelta(seconds=lead)
        return _format_like(written, split_century(format)[0], moment)
    except (OverflowError, ValueError):  # past the year 9999
        return ""


def _leads(seconds: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """Return how long after the last time each of the steps `ahead` comes, if they are regular."""
    days = days_of(seconds)
    if months := regular_months(days):
        clock = Clock(unit="month", size=months)
    elif are_working_days(days):
        clock = Clock(unit="working day")
    elif step := regular_step(seconds):
        clock = Clock(unit="second", size=step)
    else:
        return ahead[:0]
    return clock.leads(seconds[-1:], ahead, are_month_ends(days))


def _to_datetime(written: str, seconds: float) -> datetime:
    """Return the time in the zone that its text names, if it names one."""
    try:
        zone = datetime.fromisoformat(written).tzinfo
    except ValueError:
        zone = None
    moment = EPOCH + timedelta(seconds=seconds)  # on Windows, `fromtimestamp` fails before 1970
    return moment.astimezone(zone or UTC).replace(tzinfo=zone)


def _format_like(written: str, format: str, moment: datetime) -> str:
    """Write `moment` as in ISO, to the precision of `written`, or else as a number or a quarter."""
    year = f"{moment.year:04}"  # only some platforms pad `%Y`
    if format.startswith("unix") and written.isdigit():
        seconds = (moment.replace(tzinfo=UTC) - EPOCH).total_seconds()
        return str(round(seconds * COUNTS[format].per_second))
    if written.isdigit() and re.fullmatch(r"(%[YymdjHMS])+", format):
        return moment.strftime(format.replace("%Y", year))
    if clock := re.search(r"([T ])\d\d?:\d\d(:)?", written):
        text = moment.isoformat(clock[1], "auto" if clock[2] else "minutes")
        return text.replace("+00:00", "Z") if written.endswith("Z") else text
    if moment.time() != datetime.min.time():
        return moment.isoformat(" ")
    if re.search("[Qq][1-4]", written):
        return f"{year}-Q{(moment.month + 2) // 3}"
    is_month = len(re.findall(r"\d+|[^\W\d_]{3,}", written)) == 2 and moment.day == 1
    is_month &= format not in COUNTS
    return f"{year}-{moment.month:02}" if is_month else moment.date().isoformat()
