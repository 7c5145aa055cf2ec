"""Parsing dates as people write them.

A column's cells differ in their digits, but seldom in anything else. So cells are grouped by
shape, as in `0000-00-00`. A regular expression finds the fields of each shape, and NumPy reads the
digits of all its cells at once.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache

import numpy as np

from netcli.readers.column import factorize

DAY = 86_400  # seconds
ISO = "%Y-%m-%d"
QUARTER = "%Y-Q%q"
MAX_TIMESTAMP = 8 * 10**12  # in seconds; int64 still holds its microseconds
CENTURY_PIVOT = 70  # a year of two digits is from 1970 to 2069

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3])
} | {"sept": 9}

_YEAR, _SHORT_YEAR = "(?P<Y>0000)", "(?P<y>00)"
_MONTH, _NAME, _DAY = "(?P<m>00?)", "(?P<B>[A-Za-z]{3,9})", "(?P<d>00?)"
_MARK, _BREAK = "[-/.]", "[-/., ]+"
_OFFSET = "(?P<sign>[-+])(?P<zH>00):?(?P<zM>00)?"
_CLOCK = (
    r"(?:(?:T|,? +)(?P<H>00?):(?P<M>00?)(?::(?P<S>00?)(?:\.(?P<f>0+))?)?"
    rf"(?: ?(?P<p>[AaPp][Mm]))? ?(?:Z|UTC|GMT|{_OFFSET})?)?"
)
# The formats that are detected. Each fixes only the order of the fields, and may have a time.
_USUAL = {
    ISO: [f"{_YEAR}{_MARK}{_MONTH}{_MARK}{_DAY}", f"{_YEAR}[-/]{_MONTH}"],
    "%d/%m/%Y": [f"{_DAY}{_MARK}{_MONTH}{_MARK}{_YEAR}"],
    "%m/%d/%Y": [f"{_MONTH}{_MARK}{_DAY}{_MARK}{_YEAR}"],
    "%d/%m/%y": [f"{_DAY}/{_MONTH}/{_SHORT_YEAR}", rf"(?P<d>00)\.(?P<m>00)\.{_SHORT_YEAR}"],
    "%m/%d/%y": [f"{_MONTH}/{_DAY}/{_SHORT_YEAR}"],
    "%d %B %Y": [f"{_DAY}{_BREAK}{_NAME}{_BREAK}{_YEAR}"],
    "%B %d %Y": [f"{_NAME}{_BREAK}{_DAY}{_BREAK}{_YEAR}"],
    "%d %B %y": [f"{_DAY}[- ]{_NAME}[- ]{_SHORT_YEAR}"],
    "%B %Y": [f"{_NAME}{_BREAK}{_YEAR}"],
    QUARTER: [f"{_YEAR}[- ]?[Qq](?P<q>0)", f"[Qq](?P<q>0)[- ]{_YEAR}"],
}
_UNAMBIGUOUS = (ISO, "%d %B %Y", "%B %d %Y", "%B %Y", QUARTER)
# Only likely years, so that a counter such as 100001 stays a number.
_ALL_DIGITS = {"%Y%m%d": r"(1[89]|2[01])\d{6}", "%Y%m": r"(1[89]|2[01])\d{4}"}

# Each takes all the digits that it can, so that `9148` is not somehow a day, a month and a year.
_DIRECTIVES = {
    **{letter: f" ?(?P<{letter}>00?+)" for letter in "ymdHMS"},
    **dict.fromkeys("bBh", _NAME),
    **dict.fromkeys("aA", "[A-Za-z]+"),
    **dict.fromkeys("pP", "(?P<p>[AaPp][Mm])"),
    **dict.fromkeys("Ikl", " ?(?P<H>00?+)"),
    "Y": " ?(?P<Y>0{1,4}+)",
    "e": " ?(?P<d>00?+)",
    "j": " ?(?P<j>0{1,3}+)",
    "q": "(?P<q>0)",
    "f": "(?P<f>0+)",
    ".f": r"(?:\.(?P<f>0+))?",
    "N": "(?P<n>0{1,9})",  # a count of nanoseconds, where `%f` is a fraction
    "s": "(?P<s>0{1,13})",
    "Z": r"\S+",
    "z": f" ?(?:Z|{_OFFSET})",
    "t": r"\s*",
    "n": r"\s*",
    "%": "%",
}
_SHORTHANDS = {
    "%F": ISO,
    "%D": "%m/%d/%y",
    "%x": "%m/%d/%y",
    "%v": "%e-%b-%Y",
    "%T": "%H:%M:%S",
    "%X": "%H:%M:%S",
    "%R": "%H:%M",
    "%r": "%I:%M:%S %p",
    "%c": "%a %b %e %H:%M:%S %Y",
    "%+": "%Y-%m-%dT%H:%M:%S%.f%z",
}
_WEEK_DIRECTIVE = re.compile("%[UWVGuw]")
_TO_SHAPE = str.maketrans("123456789", "000000000")


class FormatError(ValueError):
    """A `format` cannot be used. The message says why."""


def formats_of(text: str) -> list[str]:
    """Return the usual formats in which `text` is a date."""
    shape = text.translate(_TO_SHAPE)
    matches = {format: _match(shape, [format]) for format in _USUAL}
    return [
        format
        for format, match in matches.items()
        if match and not np.isnan(_read_fields([text], match, is_usual=True)[0, 0])
    ]


def digits_format(texts: Sequence[str]) -> str | None:
    """Return the format in which every one of these numbers is a date, if there is one."""
    for format, pattern in _ALL_DIGITS.items():
        is_shaped = all(re.fullmatch(pattern, text) for text in texts)
        if is_shaped and not np.isnan(parse_dates(texts, format)).any():
            return format
    return None


def may_conflict(first: str, second: str) -> bool:
    """Whether some text might be one day in the `first` format, and another in the `second`."""
    clear = (*_UNAMBIGUOUS, *_ALL_DIGITS, "%d %B %y")
    return first not in clear and second not in clear and first[:2] != second[:2]


def parse_dates(texts: Sequence[str], format: str) -> np.ndarray:
    """Return each text's seconds since 1970, on its own clock and in UTC, or NaN if it is no date.

    A date that can be read in only one way need not be in `format`.
    """
    seconds = np.full((len(texts), 2), np.nan)
    if by_week := _WEEK_DIRECTIVE.search(format):
        seconds[:] = np.array([_strptime(text, format) for text in texts])[:, np.newaxis]
    else:
        _patterns(format)  # raises, even with nothing to parse
    for shape, rows in _by_shape(texts):
        for formats in ([] if by_week else [format], _UNAMBIGUOUS):
            left = rows[np.isnan(seconds[rows, 0])]
            if len(left) and (match := _match(shape, formats)):
                own = [texts[row] for row in left.tolist()]
                seconds[left] = _read_fields(own, match, is_usual=formats[0] in _USUAL)
    return seconds


def _by_shape(texts: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each shape that has a digit, with the indices of its texts."""
    shapes, codes = factorize("\0".join(texts).translate(_TO_SHAPE).split("\0"))
    order, ends = np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)).tolist()
    for shape, start, end in zip(shapes, [0, *ends], ends, strict=False):
        if "0" in shape:
            yield shape, order[start:end]


def _match(shape: str, formats: Sequence[str]) -> re.Match[str] | None:
    patterns = (pattern for format in formats for pattern in _patterns(format))
    return next(filter(None, (pattern.fullmatch(shape) for pattern in patterns)), None)


@cache
def _patterns(format: str) -> list[re.Pattern[str]]:
    if format in _USUAL:
        return [re.compile(day + _CLOCK) for day in _USUAL[format]]

    def translate(piece: re.Match[str]) -> str:
        if (text := piece[0])[0] != "%":
            return r"\s*" if text.isspace() else re.escape(text.translate(_TO_SHAPE))
        if (directive := re.sub(r"[-_:#0-9]", "", text[1:])) not in _DIRECTIVES:
            raise FormatError(f"`{text}` is not a directive")
        return _DIRECTIVES[directive]

    expanded = re.sub("%.", lambda piece: _SHORTHANDS.get(piece[0], piece[0]), format)
    try:
        pattern = re.compile(re.sub(r"(?s)%[-_:#.0-9]*.?|\s+|.", translate, expanded), re.I)
    except re.error:
        raise FormatError("it has a field twice") from None
    if pattern.groupindex.keys() <= {"H", "p"}:
        raise FormatError("it has neither a date nor hours and minutes")
    return [pattern]


def _read_fields(texts: Sequence[str], match: re.Match[str], is_usual: bool) -> np.ndarray:
    """Return the local and UTC seconds of texts that all have the shape that `match` found."""
    joined = "".join(texts).encode("utf-32-le", "replace")
    letters = np.frombuffer(joined, "<u4").reshape(len(texts), -1)
    found = {name: text for name, text in match.groupdict().items() if text}

    def number(name: str, default: int = 0, max_digits: int = 18) -> np.ndarray:
        if name not in found:
            return np.full(len(texts), default)
        digits = letters[:, slice(*match.span(name))][:, :max_digits].astype(np.int64) - ord("0")
        return np.asarray(digits @ 10 ** np.arange(digits.shape[1])[::-1])

    year, month = number("Y", 1970 if "s" in found else 1), number("m", 1)
    if "y" in found:
        year = (number("y") - CENTURY_PIVOT) % 100 + 1900 + CENTURY_PIVOT
    if "B" in found:
        month = np.full(len(texts), _MONTHS.get(found["B"].lower(), 0))
    if "q" in found:
        month = 3 * number("q") - 2
    months = 12 * (year - 1970) + month - 1
    day, span = (number("j"), 12) if "j" in found else (number("d", 1), 1)
    start, end = (
        each.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
        for each in (months, months + span)
    )
    hour, minute, second = number("H"), number("M"), number("S")
    is_valid = (month >= 1) & (month <= 12) & (day >= 1) & (start + day <= end)
    if "p" in found:
        is_valid &= (hour >= 1) & (hour <= 12)
        hour = hour % 12 + 12 * (found["p"].lower() == "pm")
    is_valid &= (hour < 24) & (minute < 60) & (second <= 60) & (number("s") <= MAX_TIMESTAMP)
    nanoseconds = (3600 * hour + 60 * minute + second) * 10**9 + number("n")
    nanoseconds += number("f", max_digits=9) * 10 ** max(9 - len(found.get("f", "")), 0)
    whole = (start + day - 1) * DAY + number("s")
    offset = (3600 * number("zH") + 60 * number("zM")) * (-1 if found.get("sign") == "-" else 1)
    # Stored encoders depend on exactly these roundings.
    if is_usual:
        utc = (local := whole + nanoseconds * 1e-9) - offset
    else:  # with a format of the user's own, a zone converts the time to UTC
        local = utc = ((whole - offset) * 10**6 + nanoseconds // 1000) * 1e-6
    return np.where(is_valid[:, np.newaxis], np.column_stack([local, utc]), np.nan)


def _strptime(text: str, format: str) -> float:
    with suppress(ValueError, re.error):
        moment = datetime.strptime(text, format)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return np.nan
