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
from typing import NamedTuple

import numpy as np

from netcli.readers.column import factorize

DAY = 86_400  # seconds
ISO = "%Y-%m-%d"
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "%d/%m/%Y", "%m/%d/%Y", "%y/%m/%d"
SHORT_MONTH = "%B-%y"
MAX_TIMESTAMP = 8 * 10**12  # in seconds; int64 still holds its microseconds
FIRST_YEAR = 1970  # of the century of two-digit years, unless a format ends as in `from 1930`


class Count(NamedTuple):
    """Dates as a count of units since an origin."""

    per_second: float
    at_epoch: int  # the count in 1970
    likely: tuple[float, float]

    def is_likely(self, numbers: np.ndarray) -> np.ndarray:
        return np.asarray((numbers >= self.likely[0]) & (numbers < self.likely[1]))

    def seconds(self, numbers: np.ndarray) -> np.ndarray:
        seconds = (numbers - self.at_epoch) / self.per_second
        # A fraction of a day is seldom written with all its digits.
        return np.asarray(seconds.round() if self.per_second < 1 else seconds)


COUNTS = {
    "excel": Count(1 / DAY, 25_569, (10_000, 80_000)),  # 1927 to 2119
    **{
        f"unix{unit}": Count(10**digits, 0, (6e8 * 10**digits, 2.6e9 * 10**digits))  # 1989 to 2052
        for unit, digits in {"": 0, "_ms": 3, "_us": 6, "_ns": 9}.items()
    },
}
# Dates whose digits run together. Each has two more than its format has characters.
DIGITS = ("%Y%m%d", "%Y%m", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S")

_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
    "januari februari maart april mei juni juli augustus september oktober november december",
)
_MONTHS = {
    spelling: number
    for names in _MONTH_NAMES
    for number, name in enumerate(names.split(), 1)
    for spelling in (name, name[:4], name[:3])
    if spelling != "jui"
} | {"mrz": 3, "mrt": 3}
_ZONE_HOURS = {
    **{"z": 0, "ut": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2},
    **{"eet": 2, "eest": 3, "msk": 3, "jst": 9, "kst": 9, "aest": 10, "aedt": 11},
    **{"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
}

_YEAR, _SHORT_YEAR = "(?P<Y>0000)", "(?P<y>00)"
_ANY_YEAR = f"(?:{_YEAR}|'?{_SHORT_YEAR})"
_MONTH, _NAME, _DAY = "(?P<m>00?)", r"(?P<B>[^\W\d_]{3,10})", "(?P<d>00?)"
_NTH = f"{_DAY}(?:st|nd|rd|th|er)?"
_MARK, _BREAK = r"(?:[-/.]|\. )", r"(?:[-/.,\s]+(?:(?:of|de) )?)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? +)?"
_OFFSET = "(?P<sign>[-+])(?P<zH>00?):?(?P<zM>00)?"
_ZONE = (
    rf"(?:\s?(?P<Z>{'|'.join(_ZONE_HOURS)}))?"
    rf"(?:\s?{_OFFSET}(?: [a-z]{{3,4}}|\s?[(\[].+[)\]])?)?"
)
_TIME = (
    r"(?P<H>00?)(?:(?::|[.h](?=00)|[時时])(?P<M>00?)(?:[:.分](?P<S>00?)(?:[.,](?P<f>0+))?)?[分秒]?"
    rf"|(?=\s?[ap]\.?m)|$)(?:\s?(?P<p>[ap])\.?m\.?)?{_ZONE}"
)
_CLOCK = rf"\.?(?:(?:[T_]|,?\s+(?:at |- )?|(?<=0000):|(?<=日)){_TIME})?"
# The formats that are detected. Each fixes only the order of the fields, and may have a weekday
# before it and a time after it.
_UNAMBIGUOUS = {
    ISO: [
        f"{_YEAR}{_MARK}{_MONTH}{_MARK}{_DAY}",
        f"{_YEAR}[-/M]{_MONTH}(?! 00?$)",
        f"{_MONTH}[-/]{_YEAR}$",
        f"{_YEAR}{_BREAK}{_NAME}(?:{_BREAK}{_DAY})?",
        f"{_YEAR} ?[年년] ?{_MONTH} ?[月월](?: ?{_DAY} ?[日일])?(?: ?[(\uff08].[)\uff09])?",
        f"{_YEAR}(?P<m>00)(?P<d>00)(?=[T ]00:)",
    ],
    "%d %B %Y": [f"{_NTH}{_BREAK}?{_NAME}{_BREAK}?{_YEAR}"],
    "%B %d %Y": [f"{_NAME}{_BREAK}{_NTH}{_BREAK}{_ANY_YEAR}"],
    "%d %B %y": [f"{_NTH}{_BREAK}?{_NAME}{_BREAK}?'?{_SHORT_YEAR}"],
    "%B %Y": [f"{_NAME}{_BREAK}{_YEAR}"],
    "%Y-Q%q": [f"{_YEAR}[- ]?Q(?P<q>0)", f"Q(?P<q>0)[- ]{_YEAR}"],
}
# Such as `1.2.10` are versions, so dots need every digit where the year is short.
_NO_VERSION = r"(?!(?:0\.00?|00\.0)\.00(?!0))"
_DAY_FIRST = [f"{_NO_VERSION}{_DAY}{_MARK}{_MONTH}{_MARK}{_ANY_YEAR}"]
_MONTH_FIRST = [f"{_NO_VERSION}{_MONTH}{_MARK}{_DAY}{_MARK}{_ANY_YEAR}"]
_USUAL = {
    **_UNAMBIGUOUS,
    **dict.fromkeys((DAY_FIRST, "%d/%m/%y"), _DAY_FIRST),
    **dict.fromkeys((MONTH_FIRST, "%m/%d/%y"), _MONTH_FIRST),
    YEAR_FIRST: [f"{_NO_VERSION}(?P<y>00?){_MARK}{_MONTH}{_MARK}{_DAY}"],
    SHORT_MONTH: [f"{_NAME}(?:-| ') ?(?P<y>00?)$"],
}
# Forms whose time does not simply follow the date.
_WHOLE = {
    ISO: [rf"{_YEAR}(?P<m>00)(?P<d>00)[T _](?P<H>00)(?P<M>00)(?P<S>00)?(?:\.(?P<f>0+))?{_ZONE}"],
    "%B %d %Y": [f"{_WEEKDAY}{_NAME} +{_DAY} {_TIME} {_YEAR}"],
}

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
    "z": f" ?(?:(?P<Z>Z)|{_OFFSET})",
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
_NUMBER = re.compile(r"-?0{1,20}(?:[.,]0+)?(?:[eE]\+?00?)?")
_ANYWHERE = ("%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S")  # digits that no other date could be
_MAX_COUNTED = 2.6e11  # seconds, just past the year 9999
_TO_SHAPE = str.maketrans("123456789", "000000000")


class FormatError(ValueError):
    """A `format` cannot be used. The message says why."""


def split_century(format: str) -> tuple[str, int | None]:
    """Return `%d/%m/%y` and 1930 for `%d/%m/%y from 1930`."""
    found = re.fullmatch(r"(.+) from ([0-9]{1,4})", format)
    return (found[1], int(found[2])) if found else (format, None)


def with_century(format: str, first_year: int | None) -> str:
    plain, _ = split_century(format)
    return plain if first_year is None else f"{plain} from {first_year}"


def formats_of(text: str) -> list[str]:
    """Return the usual formats in which `text` is a date."""
    if (shape := text.translate(_TO_SHAPE)).count("0") < 2:  # as in `ward 3`
        return []
    matches = {format: _match(shape, [format]) for format in _USUAL}
    return [
        format
        for format, match in matches.items()
        if match
        and (format in _UNAMBIGUOUS or len(match["y"] or "") == 2 * ("%y" in format))
        and not np.isnan(_read_fields([text], match, True, FIRST_YEAR)[0, 0])
    ]


def order_of(format: str) -> str:
    """Return `d`, `m` or `y` for the first field, or "" where the order cannot be in doubt."""
    plain, _ = split_century(format)
    is_numeric = re.match(r"%-?([dmy])\W+%-?[dm]\W+%-?[dyY]", plain)
    return is_numeric[1] if is_numeric else ""


def parse_dates(texts: Sequence[str], format: str) -> np.ndarray:
    """Return each text's seconds since 1970, on its own clock and in UTC, or else NaN."""
    return parse_in_full(texts, format)[:, :2]


def parse_in_full(texts: Sequence[str], format: str) -> np.ndarray:
    """Return `parse_dates`, and then 1 where a text has a zone, and 1 where its year is short.

    A date that can be read in only one way need not be in `format`.
    """
    format, first_year = split_century(format)
    parsed = np.full((len(texts), 4), np.nan)
    own = [] if format in COUNTS else [format]
    if _WEEK_DIRECTIVE.search(format):
        parsed[:, :2] = np.array([_strptime(text, format) for text in texts])[:, np.newaxis]
        parsed[:, 2:], own = ("%z" in format, False), []
    elif own:
        _patterns(format)  # raises, even with nothing to parse
    # Where a format of the user's own is all digits, another number is a mistake.
    takes_numbers = format in DIGITS or not re.fullmatch("(%[^BbhFDx])+", format)
    for shape, rows in _by_shape(texts):
        for formats in (own, list(_UNAMBIGUOUS)):
            left = rows[np.isnan(parsed[rows, 0])]
            if len(left) and (match := _match(shape, formats)):
                cells = [texts[row] for row in left.tolist()]
                is_usual = formats[0] in _USUAL
                parsed[left] = _read_fields(cells, match, is_usual, first_year or FIRST_YEAR)
        left = rows[np.isnan(parsed[rows, 0])]
        if takes_numbers and len(left) and _NUMBER.fullmatch(shape):
            parsed[left] = _read_numbers([texts[row] for row in left.tolist()], format)
    return parsed


def has_likely_year(numbers: np.ndarray, format: str) -> np.ndarray:
    """Whether whole numbers suit one of `DIGITS`. A counter such as 100001 does not."""
    years = numbers / 10 ** (len(format) - 2)
    return np.asarray((years >= 1800) & (years < 2200) & (numbers % 1 == 0))


def parse_digits(numbers: np.ndarray, format: str) -> np.ndarray:
    """Return `parse_in_full` for numbers that have a likely year in `format`."""
    texts = list(map(str, numbers.astype(np.int64).tolist()))
    match = _match("0" * len(texts[0]), [format])
    assert match
    return _read_fields(texts, match, False, FIRST_YEAR)


def _read_numbers(texts: list[str], format: str) -> np.ndarray:
    """Read numbers as whatever dates are likely, and the rest in `format`."""
    numbers = np.array([float(text.replace(",", ".")) for text in texts])
    parsed = np.full((len(texts), 4), np.nan)
    for each in {*_ANYWHERE, format}.intersection(DIGITS):
        if (is_taken := has_likely_year(numbers, each)).any():
            parsed[is_taken] = parse_digits(numbers[is_taken], each)
    likely = [(name, count.is_likely(numbers)) for name, count in COUNTS.items()]
    for name, is_taken in likely + [(format, numbers != 0)] * (format in COUNTS):
        seconds = COUNTS[name].seconds(numbers)
        is_taken &= np.isnan(parsed[:, 0]) & (np.abs(seconds) < _MAX_COUNTED)
        parsed[is_taken, :2] = seconds[is_taken, np.newaxis]
        parsed[is_taken, 2:] = name != "excel", False
    return parsed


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
        forms = [_WEEKDAY + day + _CLOCK for day in _USUAL[format]] + _WHOLE.get(format, [])
        return [re.compile(form, re.I) for form in forms]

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


def _read_fields(
    texts: Sequence[str], match: re.Match[str], is_usual: bool, first_year: int
) -> np.ndarray:
    """Return `parse_in_full` for texts that all have the shape that `match` found."""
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
        year = first_year + (number("y") - first_year) % 100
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
        hour = hour % 12 + 12 * (found["p"][0] in "pP")
    is_valid &= (hour < 24) | ((hour == 24) & (minute + second == 0))
    is_valid &= (minute < 60) & (second <= 60) & (number("s") <= MAX_TIMESTAMP)
    nanoseconds = (3600 * hour + 60 * minute + second) * 10**9 + number("n")
    nanoseconds += number("f", max_digits=9) * 10 ** max(9 - len(found.get("f", "")), 0)
    whole = (start + day - 1) * DAY + number("s")
    offset = (3600 * number("zH") + 60 * number("zM")) * (-1 if found.get("sign") == "-" else 1)
    if "Z" in found and "sign" not in found:
        offset += 3600 * _ZONE_HOURS[found["Z"].casefold()]
    # Stored encoders depend on exactly these roundings.
    if is_usual:
        utc = (local := whole + nanoseconds * 1e-9) - offset
    else:  # with a format of the user's own, a zone converts the time to UTC
        local = utc = ((whole - offset) * 10**6 + nanoseconds // 1000) * 1e-6
    flags = np.tile([bool(found.keys() & {"Z", "sign", "s"}), "y" in found], (len(texts), 1))
    return np.where(is_valid[:, np.newaxis], np.column_stack([local, utc, flags]), np.nan)


def _strptime(text: str, format: str) -> float:
    with suppress(ValueError, re.error):
        moment = datetime.strptime(text, format)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return np.nan
