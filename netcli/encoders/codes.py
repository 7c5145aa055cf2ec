"""Telling codes that are written in digits, such as postcodes, from quantities."""

import re
from collections.abc import Mapping

import numpy as np

from netcli.encoders.amounts import is_placeholder, read_amount
from netcli.readers.column import SAMPLE_SIZE, Column

MIN_ROWS = 20
MIN_DIGITS, MAX_DIGITS = 5, 7  # of a code with no telling name; years have 4, and dates 8 or more
MIN_REPEATED_DIGITS = 3  # of codes that repeat, and are named as `store` is
MIN_VALUES = 5
MIN_REPEATS = 4  # rows to a code, on average
MAX_BLOCK = 100  # consecutive codes; a longer run is a count, or the days of a calendar
MAX_ROUND_FRACTION = 0.6  # of the values, that end as prices and salaries do
MAX_CLOCK_VALUE = 60  # of a month, a day, an hour or a minute, which two digits may spell
MIN_PREFIXED_FRACTION = 0.05  # of the cells, for codes such as `C204`
MIN_LETTERED_FRACTION = 0.25  # for those such as `12A`, which a typo may give too
MIN_LETTERED = 3

# Each is matched against the words of a name, as in `ship to zip`.
_CODE_NAME = re.compile(
    r"(?!.*\b(of|by|per|n|num|count|year|month|week|day|date|time)\b).*(\b(zip|postal|plz|cep|fips"
    r"|geoid|naics|isco|icd|sku|ean|upc|isbn|id|code|codigo|cod)"
    r"|(zip|post|postal|pin|bar|area)code|postleitzahl)( \d+)?"
)
_ENTITY_NAME = re.compile(
    r".* (no|nr|num|number|cd)|(.* )?(key|dept|department|cent(er|re)|store|branch|office|site"
    r"|station|district|county|tract|account|customer|product|item|ticket|invoice|phone)"
)
_QUANTITY_NAME = re.compile(
    r"salar|wage|income|earn|price|cost|amount|revenue|sales|budget|spend|balance|value|total|popul"
    r"|count(?![yr])|size|volume|weight|mass|length|height|distance|mileage|pressure|capacity|limit"
    r"|year|month|date|time|enrol|resident|inhabitant|median|mean|average|loan|debt|profit|gross"
    r"|\b(pay|pop|fee|rent|tax|gdp|gnp|avg|sum|min|max|of|per|day|usd|eur|sq\w*|km|miles)\b"
    r"|^(n|num)\b|inc\b|easting|northing|coord|utm"
)
_LETTERED = re.compile(r"(?=.*[A-Za-z])(?=.*\d)[\w ./-]+")


def has_codes(column: Column) -> bool:
    """Whether a column of numbers names things, rather than counting or measuring them."""
    if (column.take(slice(MIN_ROWS)).numbers % 1 > 0).any():  # which is quick to see
        return False
    return has_named_codes(column) or has_padded_codes(column) or _has_unnamed_codes(column)


def has_named_codes(column: Column) -> bool:
    """Whether whole numbers are named as `zip` is; or as `store` is, and have one width."""
    name = name_words(column.name)
    is_code = _CODE_NAME.fullmatch(name)
    if not is_code and (not _ENTITY_NAME.fullmatch(name) or _names_quantity(name)):
        return False
    numbers = _whole_numbers(column)
    if len(numbers) < MIN_ROWS or (distinct := len(np.unique(numbers))) <= 2:
        return False
    if name.endswith("id") and len(np.unique(column.numbers)) == len(column):
        return False  # a row's own number, which the type `id` takes
    digits = MIN_REPEATED_DIGITS if len(numbers) >= MIN_REPEATS * distinct else MIN_DIGITS
    return bool(is_code) or _common_width(numbers) >= digits


def has_padded_codes(column: Column) -> bool:
    """Whether leading zeros, as in `007`, show that these whole numbers are codes."""
    if not column.has_spelling or not len(_whole_numbers(column)):
        return False
    numbers = column.numbers
    # Among codes of one width, the smallest is the likeliest to start with a zero.
    rows = np.union1d(np.arange(min(len(column), SAMPLE_SIZE)), [np.nanargmin(numbers)])
    texts, _ = column.take(rows[~np.isnan(numbers[rows])]).factorize()
    if not all(text.isdigit() for text in texts):
        return False
    is_clock = np.nanmax(numbers) <= MAX_CLOCK_VALUE and all(len(text) == 2 for text in texts)
    return not is_clock and any(text[0] == "0" and text[1:] for text in texts)


def has_lettered_codes(column: Column, words: Mapping[str, int], unit: str) -> bool:
    """Whether whole numbers stand among `words` such as `PC 17599`, which are codes."""
    lettered = [
        word
        for word in words
        if _LETTERED.fullmatch(word) and not read_amount(word, unit) and not is_placeholder(word)
    ]
    if len(lettered) < MIN_LETTERED or not len(numbers := _whole_numbers(column)):
        return False
    if _names_quantity(name_words(column.name)):
        return False
    has_prefixes = sum(word[0].isalpha() for word in lettered) > len(lettered) / 2
    needed = MIN_PREFIXED_FRACTION if has_prefixes else MIN_LETTERED_FRACTION
    is_common = sum(words[word] for word in lettered) >= needed * len(column)
    return is_common or _common_width(numbers) >= MIN_DIGITS


def name_words(name: str) -> str:
    """Return `ship to zip 5` for `shipTo_ZIP5`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _has_unnamed_codes(column: Column) -> bool:
    """Whether long numbers of one width repeat in no order, and are neither round nor months."""
    if not MIN_DIGITS <= _common_width(_whole_numbers(column)) <= MAX_DIGITS:
        return False
    if _names_quantity(name_words(column.name)):
        return False
    numbers = column.sample(10 * SAMPLE_SIZE).numbers
    values, counts = np.unique(numbers := numbers[~np.isnan(numbers)], return_counts=True)
    if len(values) < MIN_VALUES or counts.mean() < MIN_REPEATS or not _common_width(values):
        return False
    is_round = np.mean((values % 5 == 0) | (values % 100 == 99)) > MAX_ROUND_FRACTION
    is_period = ((values >= 190_000) & (values < 210_000) & (values % 100 <= 53)).all()
    steps = np.diff(numbers)
    is_ordered = np.mean(steps[steps != 0] > 0) > 0.9 or np.mean(steps[steps != 0] < 0) > 0.9
    return not (is_round or is_period or is_ordered or _is_histogram(values, counts))


def _is_histogram(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether values repeat only as they fill their range: a long one, or one with thin ends."""
    if len(values) < np.ptp(values) / 2:
        return False
    thirds = [part.mean() for part in np.array_split(counts, 3)]
    return len(values) > MAX_BLOCK or bool(thirds[1] > 2 * max(thirds[0], thirds[2]))


def _names_quantity(name: str) -> bool:
    return bool(_QUANTITY_NAME.search(re.sub(r"account|cost cent", "", name)))


def _whole_numbers(column: Column) -> np.ndarray:
    """Return a sample of the column's numbers; or none, if any has a fraction or a sign."""
    numbers = column.sample().numbers
    numbers = numbers[~np.isnan(numbers)]
    return np.zeros(0) if ((numbers % 1 != 0) | (numbers < 0)).any() else np.asarray(numbers)


def _common_width(numbers: np.ndarray) -> int:
    """Return how many digits these whole numbers have, or 0 if they differ in that."""
    if not len(numbers):
        return 0
    low, high = (len(f"{x:.0f}") for x in (numbers.min(), numbers.max()))
    return low if low == high else 0
