"""Dates as people write them, parsed by Polars."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

ISO = "%Y-%m-%d"
QUARTER = "%Y-Q%q"

_TWO, _YEAR, _NAME = r"\d\d?", r"\d{4}", r"[A-Za-z]{3,9}"
_BREAK = r"[-/., ]+"
# The forms that need no `format`. Polars alone would take the `24` of `1/2/24` for the year 24.
_DAYS = {
    ISO: rf"{_YEAR}(?:[-/.]{_TWO}[-/.]{_TWO}|[-/]{_TWO})",
    "%d/%m/%Y": rf"{_TWO}[-/.]{_TWO}[-/.]{_YEAR}",
    "%m/%d/%Y": rf"{_TWO}[-/.]{_TWO}[-/.]{_YEAR}",
    "%d/%m/%y": rf"{_TWO}/{_TWO}/\d\d|\d\d\.\d\d\.\d\d",
    "%m/%d/%y": rf"{_TWO}/{_TWO}/\d\d",
    "%d %B %Y": rf"{_TWO}{_BREAK}{_NAME}{_BREAK}{_YEAR}",
    "%B %d %Y": rf"{_NAME}{_BREAK}{_TWO}{_BREAK}{_YEAR}",
    "%d %B %y": rf"{_TWO}[- ]{_NAME}[- ]\d\d",
    "%B %Y": rf"{_NAME}{_BREAK}{_YEAR}",
    QUARTER: rf"{_YEAR}[- ]?[Qq][1-4]|[Qq][1-4][- ]{_YEAR}",
}
# Only likely years, so that a counter such as 100001 stays a number.
_DIGITS = {"%Y%m%d": r"(1[89]|2[01])\d{6}", "%Y%m": r"(1[89]|2[01])\d{4}"}
_PLAIN = (ISO, "%d %B %Y", "%B %d %Y", "%B %Y", QUARTER)  # which can be read in only one way
_QUARTER_PARTS = (r"([0-9]{4})", r"[Qq]([1-4])")
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_PARTS = (
    r"^(?P<day>.+?)(?:(?:T|,? +)(?P<clock>\d\d?:[\d:.]+(?: ?[AaPp][Mm])?) ?"
    r"(?:Z|UTC|GMT|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?$"
)


class FormatError(ValueError):
    """A `format` that Polars cannot use."""


def forms_of(text: str) -> list[str]:
    """The usual forms in which `text` is a date."""
    day = parts["day"] if (parts := re.match(_PARTS, text)) else ""
    shaped = (form for form, shape in _DAYS.items() if re.fullmatch(shape, day))
    return [form for form in shaped if not np.isnan(_parse_usual([text], form)[0, 0])]


def digits_form(texts: Sequence[str]) -> str | None:
    """The form in which every one of these numbers is a date, if any."""
    for form, shape in _DIGITS.items():
        is_shaped = all(re.fullmatch(shape, text) for text in texts)
        if is_shaped and not np.isnan(_parse_exact(texts, form)).any():
            return form
    return None


def may_clash(first: str, second: str) -> bool:
    """Whether some text might be one day in the `first` form, and another in the `second`."""
    is_clear = any(form in (*_PLAIN, *_DIGITS, "%d %B %y") for form in (first, second))
    return not is_clear and first[:2] != second[:2]


def parse(texts: Sequence[str], form: str) -> np.ndarray:
    """For each text, the seconds since 1970 on its own clock and in UTC; NaN if it is no date.

    A date that can be read in only one way need not be in `form`.
    """
    seconds = _parse_usual(texts, form) if form in _DAYS else _parse_exact(texts, form)
    for plain in _PLAIN:
        if left := [at for at in np.flatnonzero(np.isnan(seconds[:, 0])).tolist() if texts[at]]:
            seconds[left] = _parse_usual([texts[at] for at in left], plain)
    return seconds


def _parse_usual(texts: Sequence[str], form: str) -> np.ndarray:
    """`form` gives the order of the day's parts. Separators, a time and a zone are all optional."""
    parts = pl.Series(texts, dtype=pl.String).str.extract_groups(_PARTS).struct.unnest()
    day, clock = pl.col("day"), pl.col("clock").fill_null("0:00")
    date = pl.when(day.str.contains(f"^(?:{_DAYS[form]})$")).then(_date(day, form))
    time = pl.coalesce(clock.str.to_time(each, strict=False) for each in _CLOCKS)
    local = date.dt.epoch("s") + time.cast(pl.Int64) / 1e9
    hours, minutes = (pl.col(part).cast(pl.Int64).fill_null(0) for part in ("hours", "minutes"))
    offset = (3600 * hours + 60 * minutes) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    return parts.select(local=local, utc=local - offset).to_numpy(writable=True)


def _date(day: pl.Expr, form: str) -> pl.Expr:
    """A month or a quarter stands for its first day."""
    if form == QUARTER:
        year, quarter = (day.str.extract(each).cast(pl.Int32) for each in _QUARTER_PARTS)
        return pl.date(year, 3 * quarter - 2, 1)
    if form == "%B %Y":
        day, form = "1 " + day, "%d %B %Y"
    dashed = day.str.replace_all(_BREAK, "-").str.replace(r"^(\d{4}-\d\d?)$", "${1}-1")
    dashed = dashed.str.replace(r"(?i)\bsept\b", "Sep")
    return dashed.str.to_date(re.sub(_BREAK, "-", form), strict=False)


def _parse_exact(texts: Sequence[str], form: str) -> np.ndarray:
    if form == "%Y%m":  # Polars wants a day
        texts, form = [f"{text}01" for text in texts], "%Y%m%d"
    try:
        moments = pl.Series(texts, dtype=pl.String).str.to_datetime(form, strict=False)
    except pl.exceptions.PolarsError as error:
        raise FormatError(str(error).splitlines()[0]) from None
    seconds = (moments.dt.epoch("us") / 1e6).to_numpy()
    return np.column_stack([seconds, seconds])
