"""Telling dates that are written as numbers from other numbers."""

import re

import numpy as np

from netcli.encoders.date_formats import COUNTS, DIGITS, has_likely_year, parse_digits
from netcli.encoders.names import name_words
from netcli.encoders.unreadable import MIN_READ_FRACTION
from netcli.readers.column import Column

MIN_DISTINCT = 8  # fewer numbers may all look like dates by chance
FEW_CELLS = 100
EXPECTED_SERIALS = (30_000, 55_000)  # 1982 to 2050
HALF_HOUR = 1800
_PLACEHOLDERS = (0, -1, 99_999, 999_999, 99_991_231, 99_999_999)

_DATE = re.compile(
    r"(?<!up)(?<!candi)(?<!vali)(?<!\bman)(?<!ommo)(?<!soli)(?<!\bse)dates?\b|\bdate(key|id|time)"
    r"|timestamp|birthday|\b(dob|dt|fecha|дата)\b|datum|yyyymm|日期|日付"
    r"|^(day|week|month|period|when|born|created|updated|modified)$|ed (at|on)$"
)
_TIME = re.compile(
    r"time\b|\b(ts|epoch|unix|utc|created|updated|modified|last (seen|login))\b| at$"
)
_MONTH = re.compile(r"month|period|\bym\b")
_QUANTITY = re.compile(
    r"\b(amount|balance|cost|count|days|price|revenue|sales|sum|total)\b(?! date)"
    r"|\b(delta|diff|duration|elapsed|latency|per|since|cpu|run ?time)\b"
    r"|\b(at|by|(?<!valid )(?<=\w )to) date$"
)
_CODE = re.compile(
    r"\b(id|key|no|nr|num|number|code|ref|sku|account|phone|step|index|row|iter\w*)\b"
)


def is_named_as_date(name: str) -> bool:
    words = name_words(name)
    return bool(_DATE.search(words)) and not _QUANTITY.search(words)


def number_format(column: Column, is_expected: bool = False) -> str | None:
    """Return the format in which a column of numbers plainly holds dates, if it does.

    Less will do where dates are expected, as in a column that orders the rows.
    """
    words, is_named = name_words(column.name), is_named_as_date(column.name)
    if _QUANTITY.search(words) or (_CODE.search(words) and not is_named):
        return None
    # A few cells clear most columns at little cost.
    if not is_named and not _likely_format(_values(column.sample(FEW_CELLS)), 1):
        return None
    some = column.present_sample
    numbers = np.unique(_values(some))
    format = _likely_format(numbers, MIN_READ_FRACTION if is_named else 1)
    if not format or len(some.word_rows) > len(some) / 2:
        return None
    return format if is_named or _is_plain(numbers, format, words, is_expected) else None


def _values(column: Column) -> np.ndarray:
    numbers = column.numbers
    return np.asarray(numbers[~np.isnan(numbers) & ~np.isin(numbers, _PLACEHOLDERS)])


def _likely_format(numbers: np.ndarray, min_fraction: float) -> str | None:
    """Return a format in which enough of these numbers are dates in likely years."""
    if not len(numbers):
        return None
    for format in DIGITS:
        is_likely = has_likely_year(numbers, format)
        if is_likely.mean() >= min_fraction:
            read = np.count_nonzero(~np.isnan(parse_digits(numbers[is_likely], format)[:, 0]))
            if read >= min_fraction * len(numbers):
                return format
    likely = (x for x, count in COUNTS.items() if count.is_likely(numbers).mean() >= min_fraction)
    return next(likely, None)


def _is_plain(numbers: np.ndarray, format: str, words: str, is_expected: bool) -> bool:
    """Whether numbers that could be dates are, though their name does not say `date`."""
    if format == "excel":
        low, high = EXPECTED_SERIALS
        return bool(is_expected and low <= numbers.min() and numbers.max() <= high)
    if is_expected or (_MONTH if format == "%Y%m" else _TIME).search(words):
        return True
    if format == "%Y%m" or len(numbers) < MIN_DISTINCT:
        return False
    if format in COUNTS:
        return not (COUNTS[format].seconds(numbers) % HALF_HOUR).any()
    # Within a month, they may only be counting.
    return bool(np.ptp(numbers // 10 ** (len(format) - 4)))
