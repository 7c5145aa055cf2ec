"""Telling dates that are written as numbers from other numbers."""

import re

import numpy as np

from netcli.encoders.date_formats import COUNTS, DIGITS, parse_dates
from netcli.encoders.names import name_words
from netcli.encoders.unreadable import MIN_READ_FRACTION, are_placeholders
from netcli.readers.column import Column

MIN_NUMBER = 10_000  # no date is smaller
MIN_DISTINCT = 8  # fewer numbers may all look like dates by chance
FIRST_ROWS = 200
EXPECTED_SERIALS = (30_000, 55_000)  # 1982 to 2050
HALF_HOUR = 1800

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
    first = column.take(slice(FIRST_ROWS)).numbers
    if not is_named and ((first != 0) & (first != -1) & (first < MIN_NUMBER)).any():
        return None  # as for most columns, at little cost
    some = column.present_sample
    some = some.take(np.flatnonzero(~are_placeholders(some)))
    if not (texts := some.factorize()[0]):
        return None
    numbers = some.numbers
    enough = MIN_READ_FRACTION if is_named else 1
    for format, digits in DIGITS.items():
        is_shaped = np.array([bool(re.fullmatch(digits, text)) for text in texts])
        if is_shaped.mean() < enough:
            continue
        seconds = parse_dates(texts, format)[is_shaped, 0]
        if (is_date := ~np.isnan(seconds)).sum() < enough * len(texts):
            continue
        if format == "%Y%m":
            return format if is_named or is_expected or _MONTH.search(words) else None
        months = np.unique(seconds[is_date].astype("datetime64[s]").astype("datetime64[M]"))
        is_plain = len(texts) >= MIN_DISTINCT and len(months) > 1
        return format if is_named or is_expected or is_plain or _TIME.search(words) else None
    for format, count in COUNTS.items():
        if not count.is_likely(numbers).mean() >= enough:
            continue
        if format == "excel":
            low, high = EXPECTED_SERIALS
            is_plain = is_expected and low <= numbers.min() and numbers.max() <= high
        else:
            are_round = (
                len(texts) >= MIN_DISTINCT and not (count.seconds(numbers) % HALF_HOUR).any()
            )
            is_plain = is_expected or are_round or bool(_TIME.search(words))
        return format if is_named or is_plain else None
    return None
